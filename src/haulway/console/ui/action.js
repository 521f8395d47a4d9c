// An action is data: { label, icon, run(values), done }. With `text` or `fields` it asks first.
// `recovers` needs the right to recover; `stops` stays usable while the feed is down.
import { Cell, useCell } from "../core/cell.js";
import { classes, html, useState } from "../core/html.js";
import { t } from "../core/language.js";
import { staleSince } from "../core/live.js";
import { mayOperate, session } from "../core/session.js";
import { explain } from "../core/words.js";
import { Icon } from "./icon.js";
import { toast } from "./toasts.js";

/** The action whose dialog is open. */
export const asking = new Cell(null);

export function whyNot(action) {
  if (!mayOperate()) return t("This needs the role Operator.");
  if (action.recovers && !session.value.may_recover) return t("This needs the right to recover.");
  if (staleSince.value !== null && !action.stops) return t("Not while the live data is missing.");
  return action.blocked;
}

export async function carryOut(action, values) {
  const result = await action.run(values);
  const done = typeof action.done === "function" ? action.done(result) : action.done;
  if (done) toast(done);
}

export function Do({ action, kind }) {
  const [busy, setBusy] = useState(false);
  useCell(staleSince);
  const refusal = whyNot(action);
  async function onClick() {
    if (action.text || action.fields) return asking.set(action);
    if (busy) return;
    setBusy(true);
    await carryOut(action, {}).catch((error) => toast(explain(error), "bad"));
    setBusy(false);
  }
  return html`
    <button
      type="button"
      class=${classes("button", kind)}
      disabled=${Boolean(refusal)}
      aria-busy=${busy}
      title=${refusal}
      onClick=${onClick}
    >
      ${
        action.icon &&
        html`
          <${Icon} name=${action.icon} />
        `
      }${action.label}
    </button>
  `;
}

/** Keyed, so that a button never turns into another one under a finger. */
export const Actions = ({ of, lead }) => html`
  <div class="actions">
    ${of.filter(Boolean).map(
      (action, at) => html`
        <${Do} key=${action.label} action=${action} kind=${lead && !at && "primary"} />
      `,
    )}
  </div>
`;
