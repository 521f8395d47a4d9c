import * as stations from "../actions/stations.js";
import { create } from "../actions/tasks.js";
import { floorName } from "../core/format.js";
import { html } from "../core/html.js";
import { said, t, text } from "../core/language.js";
import { useTopic } from "../core/live.js";
import { site } from "../core/session.js";
import { Actions } from "../ui/action.js";
import { AlarmsOf } from "../ui/alarm.js";
import { Facts, Name, Notice, Pending, Section } from "../ui/parts.js";
import { Panel, ShowOnMap } from "./panel.js";
import { SignalsOf } from "./signals.js";

const MOST_BOOKINGS = 8;
export const SENSING = {
  reader: text("Sensor and tag reader"),
  sensor: text("Sensor"),
  none: text("None: people report"),
};

export function stationLook(state) {
  if (state.outage) return [text("Out of service"), "quiet", "wrench"];
  if (state.occupied === null) return [text("Unknown"), "warn", "offline"];
  if (state.closed) return [text("Blocked"), "warn", "warning"];
  return state.occupied ? [text("Occupied"), "active", "pallet"] : [text("Empty"), "quiet", "station"];
}

export const Names = ({ names, kind }) => html`
  <span class="names">
    ${names.map(
      (name) => html`
        <${Name} name=${name} kind=${kind} />
      `,
    )}
  </span>
`;

export function Bookings({ tasks }) {
  if (!tasks?.length) return null;
  return html`
    <${Section} title=${t("Booked next, in order")}>
      <${Names} names=${tasks.slice(0, MOST_BOOKINGS)} kind="task" />
      ${
        tasks.length > MOST_BOOKINGS &&
        html`
          <span class="muted">${t("and {count} more", { count: tasks.length - MOST_BOOKINGS })}</span>
        `
      }
    <//>
  `;
}

function Details({ station, state }) {
  const { name, occupied, sensing } = state;
  const actions = [
    !state.task && {
      ...create({ pallet: state.pallet, from: name }),
      label: t("New task from here"),
      title: t("New task"),
    },
    (sensing === "none" ? !occupied : occupied) && stations.keyIn(name),
    occupied && sensing === "reader" && stations.readAgain(name),
    occupied && sensing === "none" && stations.reportRemoval(name),
    occupied && !state.task && stations.reject(name),
    state.outage ? stations.giveBack(name) : stations.takeOut(name),
  ];
  return html`
    <${AlarmsOf} name=${name} />
    ${
      state.closed &&
      html`
        <${Notice}>${`${name} ${said(state.closed)}`}<//>
      `
    }
    <${Facts}
      rows=${[
        [
          t("Pallet"),
          state.pallet &&
            html`
              <strong>${state.pallet}</strong>
            `,
        ],
        [
          t("Task"),
          html`
            <${Name} name=${state.task} kind="task" />
          `,
        ],
        [t("Floor"), floorName(station.map)],
        [
          t("Served by"),
          html`
            <${Names} names=${station.carriers} />
          `,
        ],
        [t("Sensing"), t(SENSING[sensing])],
        station.nodes.length > 0 && [
          t("Node"),
          html`
            <${Names} names=${station.nodes} kind=${null} />
          `,
        ],
      ]}
    />
    <${ShowOnMap} kind="station" name=${name} />
    <${Actions} of=${actions} />
    <${Bookings} tasks=${state.booked} />
    ${
      sensing !== "none" &&
      html`
        <${SignalsOf} device=${name} />
      `
    }
  `;
}

export function StationPanel({ name }) {
  const [station, state] = [site.value.stations.get(name), useTopic("stations")?.find((one) => one.name === name)];
  return html`
    <${Panel} kind=${t("Station")} icon="station" name=${name} look=${state && stationLook(state)}>
      ${
        !station &&
        html`
          <${Notice} tone="warn">${t("Nothing is known by the name {code}.", { code: name })}<//>
        `
      }
      ${
        station &&
        (state
          ? html`
              <${Details} station=${station} state=${state} />
            `
          : html`
              <${Pending} />
            `)
      }
    <//>
  `;
}
