// Stop all: one press, with no question asked. It needs neither the live feed nor a loaded site.
import { post } from "../core/api.js";
import { Cell, useCell } from "../core/cell.js";
import { html } from "../core/html.js";
import { t } from "../core/language.js";
import { mayOperate, session } from "../core/session.js";
import { Icon } from "./icon.js";

/** Of the last press here: { sending }, { report } or { error }. */
export const pressed = new Cell(null);

async function stopAll() {
  const sending = { sending: true };
  pressed.set(sending);
  const outcome = await post("safety/stop-all", { reason: "Stop all pressed in the console" }).then(
    (report) => ({ report }),
    (error) => ({ error }),
  );
  if (pressed.value === sending) pressed.set(outcome);
}

export function StopAll() {
  // Until the server has said who this is, let it be the one to refuse.
  const refused = useCell(session) !== undefined && !mayOperate();
  return html`
    <button
      class="stop-all"
      disabled=${refused}
      title=${refused ? t("This needs the role Operator.") : null}
      onClick=${stopAll}
    >
      <${Icon} name="stop" />
      ${t("Stop all")}
    </button>
  `;
}
