import { html, render } from "./core/html.js";
import { startFeed } from "./core/live.js";
import { App } from "./ui/app.js";

render(html`<${App} />`, document.getElementById("app"));
startFeed();
