import { useRead } from "../core/api.js";
import { floorName, list } from "../core/format.js";
import { html } from "../core/html.js";
import { said, t, text } from "../core/language.js";
import { useTopic } from "../core/live.js";
import { refine } from "../core/route.js";
import { site } from "../core/session.js";
import { naturally } from "../core/site.js";
import { deviceLook, kindName } from "../core/words.js";
import { lookOf } from "../panels/device.js";
import { SignalValue } from "../panels/signals.js";
import { SENSING, stationLook } from "../panels/station.js";
import { battery, doingName } from "../panels/vehicle.js";
import { Badge, Card, Empty, Name, PageHead, Pending, SearchBox, Table, Tabs } from "../ui/parts.js";

const byName = (a, b) => naturally(a.name, b.name);

/** `none` is what to say of a site that has no such thing. */
function Listing({ rows, matches, none, ...table }) {
  if (!rows)
    return html`
      <${Pending} />
    `;
  if (!rows.length)
    return html`
      <${Empty} icon="device" title=${none} />
    `;
  const found = rows.filter(matches);
  return found.length
    ? html`
        <${Table} rows=${found} ...${table} />
      `
    : html`
        <${Empty} icon="search" title=${t("Nothing matches")} />
      `;
}

function Vehicles({ has }) {
  const [vehicles, { troubled = {} } = {}] = [useTopic("vehicles"), useTopic("safety")];
  const look = ({ name }) => deviceLook(troubled[name]?.state ?? "open", troubled[name]?.reasons ?? []);
  const columns = [
    [
      t("Vehicle"),
      (one) => html`
        <${Name} name=${one.name} />
      `,
    ],
    [
      t("State"),
      (one) => html`
        <${Badge} look=${look(one)} />
      `,
    ],
    [t("Doing"), doingName, "steady"],
    [t("Pallet"), (one) => one.pallet, "steady minor"],
    [t("Heading for"), (one) => one.goal, "steady extra"],
    [t("Floor"), (one) => floorName(one.map)],
    [t("Fleet"), (one) => site.value.fleetOf.get(one.name).name, "extra"],
    [t("Battery"), battery, "number minor"],
  ];
  const rows = vehicles?.toSorted((a, b) => !troubled[a.name] - !troubled[b.name] || byName(a, b));
  return html`
    <${Listing}
      rows=${rows}
      columns=${columns}
      matches=${(one) => has(one.name, one.map, one.pallet)}
      opens=${(one) => ["device", one.name]}
      none=${t("This site has no vehicles")}
    />
  `;
}

function Machines({ has }) {
  const carriers = new Map(useTopic("carriers")?.map((one) => [one.name, one]));
  const rows = useTopic("devices")?.filter((one) => !site.value.fleetOf.has(one.name));
  const columns = [
    [
      t("Device"),
      (one) => html`
        <${Name} name=${one.name} kind="device" />
      `,
    ],
    [t("Kind"), (one) => kindName(one.kind)],
    [
      t("State"),
      (one) => html`
        <${Badge} look=${lookOf(one)} />
      `,
    ],
    [t("Pallet"), (one) => list(carriers.get(one.name)?.pallets ?? []) || null, "steady minor"],
    [t("Doing"), (one) => said(carriers.get(one.name)?.waiting_for), "wraps half minor"],
  ];
  return html`
    <${Listing}
      rows=${rows}
      columns=${columns}
      matches=${(one) => has(one.name)}
      opens=${(one) => ["device", one.name]}
      none=${t("This site has no machines")}
    />
  `;
}

function Stations({ has }) {
  const columns = [
    [
      t("Station"),
      (one) => html`
        <${Name} name=${one.name} />
      `,
    ],
    [
      t("State"),
      (one) => html`
        <${Badge} look=${stationLook(one)} />
      `,
      "steady",
    ],
    [t("Pallet"), (one) => one.pallet, "steady"],
    [
      t("Task"),
      (one) => html`
        <${Name} name=${one.task} kind="task" />
      `,
      "steady minor",
    ],
    [t("Sensing"), (one) => t(SENSING[one.sensing]), "extra"],
    [t("Booked"), (one) => one.booked.length || null, "number minor"],
  ];
  const rows = useTopic("stations")?.toSorted(byName);
  return html`
    <${Listing}
      rows=${rows}
      columns=${columns}
      matches=${(one) => has(one.name, one.pallet)}
      opens=${(one) => ["station", one.name]}
      none=${t("This site has no stations")}
    />
  `;
}

function Signals({ has }) {
  const [signals, plcs] = [useTopic("signals"), useRead("plcs", {}, 2).data?.items ?? []];
  const columns = [
    [
      t("Device"),
      (one) => html`
        <${Name} name=${one.device} />
      `,
    ],
    [
      t("Signal"),
      (one) => html`
        <code>${one.signal}</code>
      `,
    ],
    [
      t("Value"),
      (one) => html`
        <${SignalValue} value=${one.value} />
      `,
      "steady",
    ],
    [t("Direction"), (one) => (one.direction === "in" ? t("From the PLC") : t("To the PLC")), "minor"],
    [
      t("Address"),
      (one) =>
        one.address &&
        html`
          <code>${one.address}</code>
        `,
    ],
    [t("Meaning"), (one) => said(one.meaning), "wraps extra muted"],
  ];
  const look = (plc) => (plc.online ? [text("Online"), "quiet", "check"] : [text("Offline"), "bad", "offline"]);
  return html`
    ${
      plcs.length > 0 &&
      html`
        <ul class="plcs">
          ${plcs.map(
            (plc) => html`
              <li>
                <strong>${plc.name}</strong>
                <code>${plc.url}</code>
                <${Badge} look=${look(plc)} />
                ${!plc.online && said(plc.why)}
              </li>
            `,
          )}
        </ul>
      `
    }
    <${Listing}
      rows=${signals}
      columns=${columns}
      matches=${(one) => has(one.device, one.signal, one.address, one.plc)}
      none=${t("No PLC is connected")}
    />
  `;
}

const VIEWS = new Map([
  ["vehicles", [text("Vehicles"), Vehicles]],
  ["machines", [text("Machines"), Machines]],
  ["stations", [text("Stations"), Stations]],
  ["signals", [text("Signals"), Signals]],
]);

export function DevicesPage({ where }) {
  const view = VIEWS.has(where.view) ? where.view : site.value.fleetOf.size ? "vehicles" : "machines";
  const wanted = (where.text ?? "").trim().toLowerCase();
  const has = (...texts) => texts.some((one) => one?.toLowerCase().includes(wanted));
  return html`
    <${PageHead} title=${t("Devices")} />
    <${Card} kind="fills">
      <div class="filters">
        <${Tabs}
          label=${t("Kind")}
          value=${view}
          options=${[...VIEWS].map(([key, [label]]) => [key, t(label)])}
          onChange=${(key) => refine({ view: key })}
        />
        <${SearchBox} label=${t("Filter")} value=${where.text ?? ""} onInput=${(typed) => refine({ text: typed })} />
      </div>
      <${VIEWS.get(view)[1]} has=${has} />
    <//>
  `;
}
