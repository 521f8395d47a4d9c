import { html, useState } from "../core/html.js";
import { t } from "../core/language.js";
import { signIn } from "../core/session.js";
import { explain } from "../core/words.js";
import { Notice } from "./parts.js";

export function SignIn() {
  const [error, setError] = useState();
  function onSubmit(event) {
    event.preventDefault();
    const token = event.target.elements.token.value.trim();
    // A header cannot even carry any other character.
    if (/^[!-~]+$/.test(token)) signIn(token).catch(setError);
    else setError({ reason: "UNAUTHENTICATED" });
  }
  return html`
    <form class="dialog sign-in" onSubmit=${onSubmit}>
      <h1>${t("Sign in")}</h1>
      <p>
        ${t("Enter the access token that your administrator gave you. You stay signed in until this browser is closed.")}
      </p>
      <div class="field">
        <label for="token">${t("Access token")}</label>
        <input id="token" name="token" type="password" autocomplete="current-password" required autofocus />
      </div>
      <div role="alert">
        ${
          error &&
          html`
            <${Notice} tone="bad">
              ${error.reason === "UNAUTHENTICATED" ? t("This token is wrong, or is no longer valid.") : explain(error)}
            <//>
          `
        }
      </div>
      <button class="button primary">${t("Sign in")}</button>
    </form>
  `;
}
