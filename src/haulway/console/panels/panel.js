// The frame of a panel, which opens beside any page.
import { html, useEffect, useRef } from "../core/html.js";
import { t } from "../core/language.js";
import { href, route, withPanel } from "../core/route.js";
import { Icon } from "../ui/icon.js";
import { Badge } from "../ui/parts.js";

export function Panel({ kind, icon, name, look, children }) {
  const panel = useRef();
  useEffect(() => {
    const opener = document.activeElement;
    // A scanner may be half way through its next code.
    if (!opener.matches("input")) panel.current.focus();
    return () => setTimeout(() => document.activeElement === document.body && opener.focus());
  }, []);
  return html`
    <aside class="panel" ref=${panel} tabindex="-1" aria-label="${kind} ${name}">
      <header>
        <span class="kind">
          <${Icon} name=${icon} />
          ${kind}
        </span>
        <a class="plain" href=${href(withPanel(null))} aria-label=${t("Close")}><${Icon} name="close" /></a>
        <h2>${name}</h2>
        ${
          look &&
          html`
            <${Badge} look=${look} />
          `
        }
      </header>
      <div class="body">${children}</div>
    </aside>
  `;
}

export function ShowOnMap({ kind, name }) {
  if (route.value.page === "map") return null;
  return html`
    <a class="with-icon" href=${href({ page: "map", [kind]: name })}>
      <${Icon} name="map" />
      ${t("Show on the map")}
    </a>
  `;
}
