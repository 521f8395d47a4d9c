import * as stations from "../actions/stations.js";
import * as tasks from "../actions/tasks.js";
import { path, useRead } from "../core/api.js";
import { duration, time } from "../core/format.js";
import { html } from "../core/html.js";
import { said, t } from "../core/language.js";
import { nowS, useTopic } from "../core/live.js";
import { kindIcon, taskLook } from "../core/words.js";
import { Actions } from "../ui/action.js";
import { AlarmsOf } from "../ui/alarm.js";
import { Icon } from "../ui/icon.js";
import { Facts, Name, Pending, Section } from "../ui/parts.js";
import { Panel, ShowOnMap } from "./panel.js";

const Stop = ({ name, at, reached }) => html`
  <li class="stop ${reached ? "done" : "pending"}">
    <${Name} name=${name} />
    <time>${at && time(at)}</time>
  </li>
`;

function Leg({ leg, readyS }) {
  const waitedS = leg.picked_unix_s && readyS ? leg.picked_unix_s - readyS : 0;
  const carriedS = leg.picked_unix_s && (leg.finished_unix_s ?? nowS()) - leg.picked_unix_s;
  const spans = carriedS
    ? t("waited {waited}, carried {carried}", { waited: duration(waitedS), carried: duration(carriedS) })
    : "";
  return html`
    <li class="leg ${leg.status}">
      <${Icon} name=${kindIcon(leg.kind)} />
      <${Name} name=${leg.vehicle ?? leg.carrier} />
      <small>${spans || (leg.status === "running" && t("fetching"))}</small>
    </li>
  `;
}

function Timeline({ task }) {
  const { legs, placed_unix_s: placedS } = task;
  const lines = [
    html`
      <${Stop} name=${task.from} at=${placedS} reached=${placedS} />
    `,
  ];
  legs.forEach((leg, at) => {
    if (leg.from !== (legs[at - 1]?.to ?? task.from))
      lines.push(html`
        <${Stop} name=${leg.from} reached />
      `); // moved by hand
    lines.push(html`
      <${Leg} leg=${leg} readyS=${legs[at - 1]?.finished_unix_s ?? placedS} />
    `);
    lines.push(html`
      <${Stop} name=${leg.to} at=${leg.finished_unix_s} reached=${leg.status === "done"} />
    `);
  });
  return html`
    <ol class="timeline">
      ${lines}
    </ol>
  `;
}

function TaskFacts({ task }) {
  const { location, cancelling, finished_unix_s: finishedS } = task;
  return html`
    <${Facts}
      rows=${[
        [
          t("Pallet"),
          html`
            <strong>${task.pallet}</strong>
          `,
        ],
        task.status !== "done" && [
          finishedS ? t("Left on") : t("Now on"),
          location
            ? html`
                <${Name} name=${location} />
              `
            : !finishedS
              ? t("Not yet in the plant")
              : null,
        ],
        !cancelling && [
          t("Destination"),
          html`
            <${Name} name=${task.to} />
          `,
        ],
        !finishedS &&
          !cancelling && [t("Expected"), task.eta_unix_s ? time(task.eta_unix_s) : t("Depends on a person or a repair")],
        [t("Created"), time(task.created_unix_s)],
        task.status === "done" && [t("Lead time"), duration(finishedS - task.created_unix_s)],
        task.priority !== 0 && [t("Priority"), task.priority],
        task.type && [t("Direction"), task.type === "inbound" ? t("Inbound") : t("Outbound")],
        task.category && [t("Category"), task.category],
        task.material && [t("Material"), task.material],
        task.note && [t("Note"), said(task.note)],
      ]}
    />
  `;
}

function Details({ task }) {
  const { id, location, cancelling, finished_unix_s: finishedS } = task;
  const unsensed = useTopic("stations")?.find((station) => station.name === task.from)?.sensing === "none";
  const actions = [
    !location && unsensed && stations.keyIn(task.from),
    task.status === "held" ? tasks.release(id) : tasks.hold(id),
    tasks.redirect(id),
    tasks.reprioritise(id, task.priority),
    tasks.locate(id),
    tasks.cancel(id),
  ];
  return html`
    <${AlarmsOf} task=${id} />
    <${TaskFacts} task=${task} />
    ${
      !finishedS &&
      location &&
      html`
        <${ShowOnMap} kind="task" name=${id} />
      `
    }
    ${
      !finishedS &&
      html`
        <${Actions} of=${cancelling ? [tasks.locate(id)] : actions} />
      `
    }
    ${
      task.waiting_chain.length > 0 &&
      html`
        <${Section} title=${t("Right now")}>
          <ol class="chain">
            ${task.waiting_chain.map(
              (link, at) => html`
                <li>
                  ${
                    at
                      ? html`
                          <${Name} name=${link.task} kind="task" />
                          ${` ${said(link.says)}`}
                        `
                      : t("This task {says}", { says: said(link.says) })
                  }
                </li>
              `,
            )}
          </ol>
        <//>
      `
    }
    <${Section} title=${t("Trip")}><${Timeline} task=${task} /><//>
  `;
}

export function TaskPanel({ name }) {
  const read = useRead(path`tasks/${name}`, {}, 1);
  return html`
    <${Panel} kind=${t("Task")} icon="pallet" name=${name} look=${read.data && taskLook(read.data)}>
      <${Pending} read=${read} />
      ${
        read.data &&
        html`
          <${Details} task=${read.data} />
        `
      }
    <//>
  `;
}
