import { html } from "../core/html.js";
import { t } from "../core/language.js";
import { useTopic } from "../core/live.js";
import { Alarm } from "../ui/alarm.js";
import { Card, Empty, PageHead, Pending } from "../ui/parts.js";

export function AlarmsPage() {
  const alarms = useTopic("alarms");
  return html`
    <${PageHead} title=${t("Alarms")}>
      ${
        alarms?.length > 0 &&
        html`
          <span class="muted">${t("Oldest first. Each clears by itself once its cause is gone.")}</span>
        `
      }
    <//>
    ${
      !alarms &&
      html`
        <${Pending} />
      `
    }
    ${
      alarms?.length === 0 &&
      html`
        <${Card} kind="fills">
          <${Empty} icon="check" title=${t("No alarms")}>
            ${t("When something needs a person, it shows here with the steps that put it right.")}
          <//>
        <//>
      `
    }
    ${alarms?.map(
      (alarm) => html`
        <${Alarm} key=${alarm.id} alarm=${alarm} />
      `,
    )}
  `;
}
