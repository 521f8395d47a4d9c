import { giveBack } from "../actions/devices.js";
import { lock, resume, stopPart, unlock } from "../actions/safety.js";
import { closeLanes, openLanes } from "../actions/stations.js";
import { useRead } from "../core/api.js";
import { brief, list, time } from "../core/format.js";
import { html } from "../core/html.js";
import { said, t, text } from "../core/language.js";
import { useTopic } from "../core/live.js";
import { refine } from "../core/route.js";
import { site } from "../core/session.js";
import { GATE, gateState, reasonName } from "../core/words.js";
import { Fact, FACTS, lookOf } from "../panels/device.js";
import { Actions } from "../ui/action.js";
import { Icon } from "../ui/icon.js";
import { Badge, Card, Empty, Name, Notice, PageHead, Pending, Table, Tabs } from "../ui/parts.js";
import { Audit, Events } from "./logs.js";
import { Recovery } from "./recovery.js";

const MEANING = {
  starting: text("The gate opens once the devices have reported."),
  open: text("Each command is checked against fresh facts from its device."),
  held: text("No command leaves until a person resumes dispatch. Tasks are kept."),
  stopping: text("Waiting for every device to prove that it stands still."),
  latched: text("Nothing is commanded until a person has checked the cause and cleared the latch."),
  recovering: text("The devices are being checked."),
  shutting_down: text("The server stops all devices, and then itself."),
};

function Gate({ safety }) {
  const state = gateState(safety);
  const [label, tone, icon] = GATE[state];
  return html`
    <${Card} kind="gate-state ${tone}">
      <span class="symbol"><${Icon} name=${state === "open" ? "safety" : icon} /></span>
      <div>
        <h2>${t(label)}</h2>
        <p>${t(MEANING[state])}</p>
      </div>
      <p class="muted">
        ${t("Stop all is software, and needs the network. It does not replace the hard-wired emergency stop.")}
      </p>
    <//>
  `;
}

function Restrictions({ safety }) {
  const row = (kind, action) => (one) => ({ ...one, kind, action: action(one.name) });
  const rows = [
    ...safety.holds.filter((hold) => hold.name).map(row([text("Stopped"), "warn", "pause"], resume)),
    ...safety.locks.map(row([text("Locked"), "warn", "lock"], unlock)),
    ...safety.out_of_service.map(row([text("Out of service"), "quiet", "wrench"], giveBack)),
    ...(useTopic("lanes") ?? []).map(row([text("Closed lane"), "warn", "lane"], openLanes)),
  ];
  if (!rows.length) return null;
  const columns = [
    [
      t("Kind"),
      (one) => html`
        <${Badge} look=${one.kind} />
      `,
    ],
    [
      t("Name"),
      (one) => html`
        <${Name} name=${one.name} kind=${one.edges?.length ? null : undefined} />
      `,
    ],
    [
      t("Devices"),
      (one) => one.devices && list(one.devices.slice(0, 3)) + (one.devices.length > 3 ? " …" : ""),
      "extra",
    ],
    [t("Reason"), (one) => said(one.reason) || null, "wraps minor"],
    [t("Who"), (one) => one.principal, "extra"],
    [t("Since"), (one) => time(one.since_unix_s), "number minor"],
    [
      "",
      (one) => html`
        <${Actions} key=${one.name} of=${[one.action]} />
      `,
      "number",
    ],
  ];
  return html`
    <${Card} title=${t("Restrictions")}><${Table} columns=${columns} rows=${rows} /><//>
  `;
}

function DeviceFacts({ devices }) {
  if (!devices)
    return html`
      <${Pending} />
    `;
  if (!devices.length)
    return html`
      <${Empty} icon="device" title=${t("This site has no devices")} />
    `;
  const facts = Object.entries(FACTS).map(([name, [label]]) => [
    t(label),
    (device) => html`
      <${Fact} device=${device} name=${name} />
    `,
    ["ready", "protective_stop"].includes(name) ? "extra" : name === "connected" ? "minor" : "",
  ]);
  const columns = [
    [
      t("Device"),
      (device) => html`
        <${Name} name=${device.name} kind="device" />
      `,
    ],
    [
      t("State"),
      (device) => html`
        <${Badge} look=${lookOf(device)} />
      `,
    ],
    ...facts,
    [
      t("Age of facts"),
      (device) => html`
        <span class=${device.fresh ? "muted" : "fault"}>${brief(device.age_s)}</span>
      `,
      "number",
    ],
  ];
  const rows = devices.toSorted((a, b) => (a.state === "open") - (b.state === "open"));
  return html`
    <${Table} columns=${columns} rows=${rows} opens=${(device) => ["device", device.name]} />
  `;
}

function LastStop() {
  const stops = useTopic("stops")?.toSorted((a, b) => a.proved - b.proved);
  if (!stops)
    return html`
      <${Pending} />
    `;
  if (!stops.length)
    return html`
      <${Empty} icon="stop" title=${t("No stop since the server started")}>
        ${t("After a stop, this shows which device proved it, and how soon.")}
      <//>
    `;
  function result(stop) {
    if (stop.proved) return [text("Proved"), "quiet", "check"];
    return stop.required ? [text("Not proved"), "bad", "warning"] : [text("Out of service"), "quiet", "wrench"];
  }
  const columns = [
    [
      t("Device"),
      (stop) => html`
        <${Name} name=${stop.name} />
      `,
    ],
    [
      t("Result"),
      (stop) => html`
        <${Badge} look=${result(stop)} />
      `,
    ],
    [t("Detail"), (stop) => said(stop.detail) || (stop.reason && reasonName(stop.reason)), "wraps"],
    [t("Took"), (stop) => brief(stop.duration_s), "number"],
  ];
  return html`
    <${Table} columns=${columns} rows=${stops} />
  `;
}

function Areas() {
  const columns = [
    [
      t("Area"),
      (area) => html`
        <strong>${area.name}</strong>
      `,
    ],
    [t("Stations"), (area) => area.stations.length],
    [t("Machines"), (area) => list(area.devices) || null, "wraps minor"],
    [
      "",
      ({ name: area }) => html`
        <${Actions} of=${[stopPart({ area }), lock({ area }), closeLanes({ area })]} />
      `,
      "number",
    ],
  ];
  return html`
    <${Table} columns=${columns} rows=${[...site.value.areas.values()]} />
  `;
}

function viewsOf(devices) {
  return {
    devices: [
      t("Device facts"),
      html`
        <${DeviceFacts} devices=${devices} />
      `,
    ],
    stop: [
      t("Last stop"),
      html`
        <${LastStop} />
      `,
    ],
    ...(site.value.areas.size && {
      areas: [
        t("Areas"),
        html`
          <${Areas} />
        `,
      ],
    }),
    events: [
      t("Events"),
      html`
        <${Events} />
      `,
    ],
    audit: [
      t("Audit log"),
      html`
        <${Audit} />
      `,
    ],
  };
}

export function SafetyPage({ where }) {
  const [safety, devices] = [useTopic("safety"), useTopic("devices")];
  const warnings = useRead("system", {}, 60).data?.access.warnings ?? [];
  if (!safety)
    return html`
      <${Pending} />
    `;
  const quarantined = devices?.filter((device) => ["quarantined", "recovering"].includes(device.state)) ?? [];
  const blockers = [...safety.blockers, ...[...quarantined, ...safety.participants].flatMap((one) => one.blockers)];
  const views = viewsOf(devices);
  const view = Object.hasOwn(views, where.view) ? where.view : safety.dispatch_held ? "stop" : "devices";
  const latched = ["latched", "recovering"].includes(safety.state) || blockers.length > 0;
  return html`
    <${PageHead} title=${t("Safety")} />
    ${warnings.map(
      (warning) => html`
        <${Notice} tone="warn">${said(warning)}<//>
      `,
    )}
    <${Gate} safety=${safety} />
    ${
      latched &&
      html`
        <${Recovery} safety=${safety} blockers=${blockers} />
      `
    }
    <${Restrictions} safety=${safety} />
    <${Card} kind="fills">
      <div class="filters">
        <${Tabs}
          label=${t("Safety")}
          value=${view}
          options=${Object.entries(views).map(([key, [label]]) => [key, label])}
          onChange=${(key) => refine({ view: key })}
        />
      </div>
      ${views[view][1]}
    <//>
  `;
}
