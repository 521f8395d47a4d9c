// Only in `haulway demo`: breaks something in the simulated plant, so that a newcomer can watch the recovery.
import { get, post, useRead } from "../core/api.js";
import { html } from "../core/html.js";
import { t, text } from "../core/language.js";
import { inspect } from "../core/route.js";
import { site } from "../core/session.js";
import { Do } from "./action.js";

const any = (items) => items[Math.floor(Math.random() * items.length)];

async function busyVehicle() {
  const vehicles = (await get("vehicles")).items.filter((vehicle) => vehicle.available);
  return (
    any(vehicles.filter((one) => one.driving && one.loaded)) ??
    any(vehicles.filter((one) => one.driving)) ??
    any(vehicles)
  )?.serial;
}

/** A hand-over that a pallet will reach soon. One in a hoist is nearest to its next. */
async function nextStop() {
  const legs = (await get("tasks", { status: "running" })).items.flatMap((task) => task.legs.slice(0, -1));
  const running = legs.filter((leg) => leg.status === "running");
  return (any(running.filter((leg) => leg.kind === "lift")) ?? any(running))?.to ?? any(site.value.stationNames);
}

// Each is [its button, the button that ends it, what the visitor is told, how its target is chosen].
const FAULTS = {
  stall: [
    text("Stall a vehicle"),
    text("Free {name}"),
    text("{name} has stalled. Watch the others go round or wait."),
    busyVehicle,
  ],
  estop: [
    text("Press an e-stop"),
    text("Release {name}"),
    text("The emergency stop of {name} is pressed."),
    busyVehicle,
  ],
  misread: [text("Misread a tag"), null, text("The next tag at {name} will read wrong, and raise an alarm."), nextStop],
  lift_fault: [
    text("Break a hoist"),
    text("Repair {name}"),
    text("{name} has a fault. Repair it, then reset the fault."),
    () => any([...site.value.lifts.keys()]),
  ],
};

function cause(kind) {
  const [label, , news, choose] = FAULTS[kind];
  async function run() {
    const name = await choose();
    await post("demo/faults", { kind, target: name });
    inspect(site.value.kindOf(name), name);
    return name;
  }
  return { label: t(label), run, done: (name) => t(news, { name }) };
}

const mend = ({ kind, target }) => ({
  label: t(FAULTS[kind][1], { name: target }),
  icon: "wrench",
  run: () => post("demo/faults", { kind, target, active: false }),
});

export function DemoBar({ inert }) {
  const faults = (useRead("demo", {}, 3).data?.faults ?? []).filter(({ kind }) => FAULTS[kind]?.[1]);
  return html`
    <section class="demo" inert=${inert} aria-label=${t("Demo")}>
      <strong>${t("Demo")}</strong>
      <span class="muted">${t("Cause a fault, and watch the recovery:")}</span>
      ${Object.keys(FAULTS).map(
        (kind) => html`
          <${Do} key=${kind} action=${cause(kind)} />
        `,
      )}
      ${faults.map(
        (fault) => html`
          <${Do} key="${fault.kind} ${fault.target}" action=${mend(fault)} kind="primary" />
        `,
      )}
    </section>
  `;
}
