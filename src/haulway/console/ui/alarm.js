import { stepsOf, titleOf } from "../actions/remedies.js";
import { acknowledge } from "../actions/safety.js";
import { duration, time } from "../core/format.js";
import { classes, html } from "../core/html.js";
import { said, t } from "../core/language.js";
import { useNowS, useTopic } from "../core/live.js";
import { person } from "../core/words.js";
import { Actions, Do } from "./action.js";
import { Icon } from "./icon.js";
import { Name } from "./parts.js";

const Age = ({ since }) => html`
  <span title=${time(since)}>${t("for {span}", { span: duration(useNowS() - since) })}</span>
`;

export function Alarm({ alarm }) {
  const { subject, task, acknowledged_by: who } = alarm;
  return html`
    <article class=${classes("alarm", !who && "new")} aria-label=${titleOf(alarm)}>
      <div class="what">
        <h3>
          <${Icon} name="warning" />
          ${titleOf(alarm)}
        </h3>
        <p>${said(alarm.cause)}</p>
        <div class="about">
          ${
            subject !== task &&
            html`
              <${Name} name=${subject} />
            `
          }
          ${
            task &&
            html`
              <${Name} name=${task} kind="task" />
            `
          }
          <${Age} since=${alarm.raised_unix_s} />
        </div>
        ${
          who
            ? html`
                <span class="muted">${t("{who} is seeing to it.", { who: person(who) })}</span>
              `
            : html`
                <${Do} action=${acknowledge(alarm.id)} />
              `
        }
      </div>
      <ol class="steps">
        ${stepsOf(alarm).map(
          ([step, ...actions]) => html`
            <li>
              <span>${step}</span>
              ${
                actions.length > 0 &&
                html`
                  <${Actions} of=${actions} />
                `
              }
            </li>
          `,
        )}
      </ol>
    </article>
  `;
}

export function AlarmsOf({ name, task }) {
  const own = (useTopic("alarms") ?? []).filter((alarm) => (task ? alarm.task === task : alarm.subject === name));
  return own.map(
    (alarm) => html`
      <${Alarm} key=${alarm.id} alarm=${alarm} />
    `,
  );
}
