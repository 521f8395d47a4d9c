import * as devices from "../actions/devices.js";
import { lock, resume, stopPart, unlock } from "../actions/safety.js";
import { brief, list } from "../core/format.js";
import { html } from "../core/html.js";
import { said, t, text } from "../core/language.js";
import { useTopic } from "../core/live.js";
import { mayOperate, site } from "../core/session.js";
import { deviceLook, kindIcon, kindName, reasonName, reasonRemedy } from "../core/words.js";
import { Actions } from "../ui/action.js";
import { AlarmsOf } from "../ui/alarm.js";
import { Facts, Name, Notice, Pending, Section } from "../ui/parts.js";
import { Panel } from "./panel.js";
import { SignalsOf } from "./signals.js";
import { Bookings, Names } from "./station.js";
import { Messages, Vehicle } from "./vehicle.js";

// Each fact's name, and the value that needs attention.
export const FACTS = {
  connected: [text("Connected"), false],
  ready: [text("Ready"), false],
  quiescent: [text("At rest")],
  emergency_stop: [text("E-stop"), true],
  protective_stop: [text("Protective stop"), true],
  fault: [text("Fault"), true],
};

/** An old sample proves nothing, so its facts are shown as unknown. */
export function Fact({ device, name }) {
  const value = device.fresh ? device.facts[name] : null;
  if (value === null)
    return html`
      <span class="fact unknown">${t("Unknown")}</span>
    `;
  return html`
    <span class="fact ${value === FACTS[name][1] ? "bad" : value ? "" : "muted"}">${value ? t("Yes") : t("No")}</span>
  `;
}

export function lookOf(device) {
  if (device.state === "open" && device.held) return [text("Stopped"), "quiet", "pause"];
  return deviceLook(
    device.state,
    device.blockers.map((blocker) => blocker.reason),
  );
}

/** Those with the same cause stand together. */
export function Blockers({ of }) {
  const alike = Map.groupBy(of, ({ reason, detail }) => `${reason} ${detail}`);
  return [...alike.values()].map((blockers) => {
    const [{ reason, detail }] = blockers;
    return html`
      <${Notice} tone="warn">
        <strong>${reasonName(reason)}</strong>
        <p>
          <${Names} names=${[...new Set(blockers.map(({ source }) => source))]} />
          ${` ${said(detail)}`}
        </p>
        <p>${reasonRemedy(reason)}</p>
      <//>
    `;
  });
}

function Machine({ name, carrier, explained }) {
  return html`
    ${
      !explained &&
      html`
        <${Notice}>${said(carrier.waiting_for)}<//>
      `
    }
    <${Facts}
      rows=${[
        carrier.kind === "lift" && [
          t("At or bound for"),
          html`
            <${Name} name=${carrier.landing} />
          `,
        ],
        [
          t("Pallet"),
          carrier.pallets.length
            ? html`
                <strong>${list(carrier.pallets)}</strong>
              `
            : null,
        ],
      ]}
    />
    ${
      carrier.kind === "lift" &&
      html`
        <${Actions} of=${[devices.callLift(name)]} />
      `
    }
  `;
}

function Details({ name, device }) {
  const [carrier, safety] = [useTopic("carriers")?.find((one) => one.name === name), useTopic("safety")];
  const isVehicle = site.value.fleetOf.has(name);
  const isMachine = site.value.lifts.has(name) || site.value.conveyors.has(name);
  // An alarm says the same as the blockers of a blocked device, and says it better.
  const alarmed = useTopic("alarms")?.some((alarm) => alarm.subject === name);
  const blockers = alarmed && device.state === "blocked" ? [] : device.blockers;
  const explained = device.blockers.length > 0;
  const only = { devices: [name] };
  const actions = [
    safety.holds.some((hold) => hold.name === name) ? resume(name) : stopPart(only),
    device.facts.fault && isMachine && devices.resetFault(name),
    lock(only),
    ...safety.locks.filter((one) => one.devices.includes(name)).map((one) => unlock(one.name)),
    device.state === "removed" || carrier?.outage ? devices.giveBack(name) : devices.takeOut(name, Boolean(carrier)),
  ];
  return html`
    <${AlarmsOf} name=${name} />
    <${Blockers} of=${blockers} />
    ${
      device.shadow &&
      html`
        <${Notice} tone="warn">${t("In shadow mode: its facts do not block commands.")}<//>
      `
    }
    ${
      carrier?.outage === "draining" &&
      html`
        <${Notice}>${t("It delivers what it has, and gets no more work.")}<//>
      `
    }
    ${
      isVehicle
        ? html`
            <${Vehicle} name=${name} explained=${explained} />
          `
        : carrier &&
          html`
            <${Machine} name=${name} carrier=${carrier} explained=${explained} />
          `
    }
    <${Bookings} tasks=${carrier?.booked} />
    <${Section} title=${t("Safety")}>
      <${Facts}
        rows=${[
          ...Object.entries(FACTS).map(([fact, [label]]) => [
            t(label),
            html`
              <${Fact} device=${device} name=${fact} />
            `,
          ]),
          [t("Age of facts"), brief(device.age_s)],
        ]}
      />
      <${Actions} of=${actions} />
    <//>
    ${
      isVehicle
        ? mayOperate() &&
          html`
            <${Messages} name=${name} />
          `
        : html`
            <${SignalsOf} device=${name} />
          `
    }
  `;
}

export function DevicePanel({ name }) {
  const all = useTopic("devices");
  const device = all?.find((one) => one.name === name);
  return html`
    <${Panel}
      kind=${device ? kindName(device.kind) : t("Device")}
      icon=${kindIcon(device?.kind)}
      name=${name}
      look=${device && lookOf(device)}
    >
      ${
        !all &&
        html`
          <${Pending} />
        `
      }
      ${
        all &&
        !device &&
        html`
          <${Notice} tone="warn">${t("No driver runs a device named {name}.", { name })}<//>
        `
      }
      ${
        device &&
        html`
          <${Details} name=${name} device=${device} />
        `
      }
    <//>
  `;
}
