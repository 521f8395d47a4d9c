// The way out of a latch: look, verify, clear. Each step names the epoch that the person saw, so a
// change in the plant meanwhile sends them back to the first.
import { newId, post } from "../core/api.js";
import { reason } from "../actions/fields.js";
import { html, useState } from "../core/html.js";
import { t } from "../core/language.js";
import { session } from "../core/session.js";
import { RECOVERY } from "../core/words.js";
import { Blockers } from "../panels/device.js";
import { Actions } from "../ui/action.js";
import { Badge, Card, Notice } from "../ui/parts.js";

function actionsOf(safety, last, setLast, passed) {
  const ask = (route, more) => async (values) => {
    const body = { recovery_id: newId(), expected_epoch: safety.epoch, reason: values.reason ?? last.reason, ...more };
    const report = await post(route, body);
    setLast({ report, reason: body.reason, verifying: more?.mode === "verify" });
    return report;
  };
  const cleared = (report) => report.result === "recovered" && t("The latch is cleared.");
  const verify = {
    label: t("Verify"),
    icon: "search",
    recovers: true,
    text: t("Say what you found and did. It goes into the audit log."),
    fields: [{ ...reason(), value: last?.reason }],
    run: ask("safety/recover", { mode: "verify" }),
  };
  const clear = {
    label: t("Clear the latch"),
    icon: "check",
    recovers: true,
    blocked: passed ? undefined : t("Verify first."),
    text: safety.dispatch_held
      ? t("Nothing moves until dispatch is resumed.")
      : t("Dispatch is not held, so the devices may get work at once."),
    run: ask("safety/recover", { mode: "clear" }),
    done: cleared,
  };
  const restore = {
    label: t("Restore devices"),
    recovers: true,
    blocked: clear.blocked,
    text: t("Also resets, powers and enables every device that is at rest. It clears all latches or none."),
    run: ask("safety/restore"),
    done: cleared,
  };
  return { verify, clear, restore };
}

export function Recovery({ safety, blockers }) {
  const [last, setLast] = useState(null);
  const { epoch } = safety;
  const current = last?.report.epoch === epoch ? last : null;
  const passed = current?.verifying && current.report.result === "verified_but_still_blocked";
  const { verify, clear, restore } = actionsOf(safety, last, setLast, passed);
  const remaining = current?.report.targets
    .filter((target) => target.result === "blocker_remains")
    .flatMap((target) => target.blockers);
  const result =
    current && (passed || current.report.result !== "verified_but_still_blocked")
      ? current.report.result
      : current && "blocker_remains";
  return html`
    <${Card} title=${t("Recovery")} note=${t("Epoch {epoch}", { epoch })} kind="recovery">
      ${
        !session.value.may_recover &&
        html`
          <${Notice}>
            ${t("You may not recover from here. That takes a safety administrator, and a server whose access settings allow it.")}
          <//>
        `
      }
      <ol class="steps">
        <li>
          <strong>${t("Go and look at each device, and deal with the cause")}</strong>
          <div class="blockers">
            <${Blockers} of=${blockers} />
          </div>
        </li>
        <li>
          <strong>${t("Verify")}</strong>
          <span class="muted">${t("Asks each device for fresh facts, and changes nothing.")}</span>
          <${Actions} of=${[verify]} lead=${!passed} />
          ${
            result &&
            html`
              <${Badge} look=${RECOVERY[result]} />
            `
          }
          ${
            remaining?.length > 0 &&
            html`
              <div class="blockers">
                <${Blockers} of=${remaining} />
              </div>
            `
          }
        </li>
        <li>
          <strong>${t("Clear the latch")}</strong>
          <span class="muted">${t("It powers, enables and moves nothing.")}</span>
          <${Actions} of=${[clear, restore]} lead=${passed} />
        </li>
      </ol>
    <//>
  `;
}
