import { Cell, useCell } from "../core/cell.js";
import { html } from "../core/html.js";
import { t } from "../core/language.js";
import { Icon } from "./icon.js";

const SHOWN_S = { quiet: 4, warn: 8, bad: 15 };
const MOST = 3;

const toasts = new Cell([]);
const dismiss = (one) => toasts.set(toasts.value.filter((other) => other !== one));

export function toast(message, tone = "quiet") {
  const one = { message, tone };
  toasts.set([...toasts.value, one].slice(-MOST));
  setTimeout(() => dismiss(one), SHOWN_S[tone] * 1000);
}

export const Toasts = () => html`
  <div class="toasts" role="status">
    ${useCell(toasts).map(
      (one) => html`
        <div class="toast ${one.tone}">
          <${Icon} name=${one.tone === "quiet" ? "check" : "warning"} />
          <span>${one.message}</span>
          <button class="plain" aria-label=${t("Close")} onClick=${() => dismiss(one)}><${Icon} name="close" /></button>
        </div>
      `,
    )}
  </div>
`;
