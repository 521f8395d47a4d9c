// What a vehicle's panel has beyond that of any device.
import * as devices from "../actions/devices.js";
import { path, useRead } from "../core/api.js";
import { floorName, percent, time } from "../core/format.js";
import { classes, html, useState } from "../core/html.js";
import { said, t, text } from "../core/language.js";
import { site } from "../core/session.js";
import { Actions } from "../ui/action.js";
import { Facts, Name, Notice, Pending, Section } from "../ui/parts.js";
import { ShowOnMap } from "./panel.js";

const MOST_MESSAGES = 30;
const DOING = {
  pick: text("Picking up"),
  drop: text("Setting down"),
  drive: text("Driving"),
  charge: text("Charging"),
  wait: text("Waiting"),
  idle: text("Idle"),
  halted: text("Halted"),
  gone: text("Off the lanes"),
};
const MODES = { automatic: text("Automatic"), manual: text("Manual"), service: text("Service") };

export const doingName = ({ doing, pallet }) => t(DOING[doing === "idle" && pallet ? "wait" : doing] ?? doing);
export const battery = (vehicle) => (vehicle.battery_percent == null ? null : percent(vehicle.battery_percent / 100));

function placeOf({ map, x, y, theta }) {
  if (x == null) return t("Unknown");
  const heading = theta == null ? "" : `, ${Math.round((theta * 180) / Math.PI)}°`;
  return `${floorName(map)} · ${x.toFixed(2)}, ${y.toFixed(2)}${heading}`;
}

export function Vehicle({ name, explained }) {
  const read = useRead(path`vehicles/${name}`, {}, 0.5);
  const vehicle = read.data;
  if (!vehicle || read.error)
    return html`
      <${Pending} read=${read} />
    `;
  const moves = [
    vehicle.paused ? devices.unpause(name) : devices.pause(name),
    devices.send(name, vehicle.map),
    site.value.fleetOf.get(name).chargers.length > 0 && devices.charge(name),
    devices.setPosition(name),
    !vehicle.online && vehicle.doing !== "gone" && devices.confirmGone(name),
  ];
  return html`
    ${
      vehicle.waiting_for &&
      !explained &&
      html`
        <${Notice}>${said(vehicle.waiting_for)}<//>
      `
    }
    <${Facts}
      rows=${[
        [t("Doing"), doingName(vehicle)],
        vehicle.errors.length > 0 && [
          t("It reports"),
          vehicle.errors.map(
            (error) => html`
              <p>${error}</p>
            `,
          ),
        ],
        [
          t("Heading for"),
          html`
            <${Name} name=${vehicle.goal} />
          `,
        ],
        [
          t("Pallet"),
          vehicle.pallet &&
            html`
              <strong>${vehicle.pallet}</strong>
            `,
        ],
        [t("Position"), placeOf(vehicle)],
        [t("Last node"), vehicle.node],
        [t("Battery"), battery(vehicle)],
        [t("Mode"), vehicle.mode && t(MODES[vehicle.mode] ?? vehicle.mode)],
        [t("Fleet"), vehicle.fleet],
      ]}
    />
    <${ShowOnMap} kind="device" name=${name} />
    <${Actions} of=${moves} />
  `;
}

function indented(payload) {
  try {
    return JSON.stringify(JSON.parse(payload), null, 1);
  } catch {
    return payload; // cut off, or the very fault that somebody is looking for
  }
}

/** While one message is open the list stands still, or it would scroll away as it is read. */
export function Messages({ name }) {
  const read = useRead(path`vehicles/${name}/messages`, {}, 1);
  const [open, setOpen] = useState(null);
  const messages = open?.messages ?? read.data?.items.slice(-MOST_MESSAGES).reverse();
  return html`
    <${Section} title=${t("Recent messages")}>
      <${Pending} read=${read} />
      ${
        messages?.length === 0 &&
        html`
          <p class="muted">${t("None yet.")}</p>
        `
      }
      <ol class="messages">
        ${messages?.map(
          (message) => html`
            <li class=${classes(message.fault && "faulty")}>
              <button
                aria-expanded=${open?.message === message}
                onClick=${() => setOpen(open?.message === message ? null : { message, messages })}
              >
                <time>${time(message.at_unix_s)}</time>
                <span class="muted">${message.to_vehicle ? t("sent") : t("received")}</span>
                <code>${message.topic.split("/").at(-1)}</code>
                ${
                  message.fault &&
                  html`
                    <span class="fault">${message.fault}</span>
                  `
                }
              </button>
              ${
                open?.message === message &&
                html`
                  <pre tabindex="0">${indented(message.payload)}</pre>
                `
              }
            </li>
          `,
        )}
      </ol>
    <//>
  `;
}
