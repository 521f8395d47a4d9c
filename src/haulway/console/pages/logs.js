// The gate's events and the audit log. Their codes are shown as they are stored, to be quoted and searched.
import { useRead } from "../core/api.js";
import { time } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { said, t } from "../core/language.js";
import { topics } from "../core/live.js";
import { mayOperate } from "../core/session.js";
import { Empty, Pager, Pending, Table } from "../ui/parts.js";

const PAGE_SIZE = 50;
const code = (value) =>
  value
    ? html`
        <code>${value}</code>
      `
    : null;

export function Events() {
  const recent = () => ({ after: Math.max(topics.safety.value.last_event - 2 * PAGE_SIZE, 0) });
  const read = useRead("safety/events", recent, 2, "recent");
  const events = read.data?.items.toReversed();
  const columns = [
    [t("Time"), (event) => time(event.at_unix_s), "time"],
    [t("Event"), (event) => code(event.kind)],
    [t("Subject"), (event) => event.subject || null],
    [t("Reason"), (event) => code(event.reason), "minor"],
    [t("Detail"), (event) => said(event.detail) || null, "wraps"],
    [t("Who"), (event) => event.principal || null, "extra"],
  ];
  return html`
    <${Pending} read=${read} />
    ${
      events &&
      html`
        <${Table} columns=${columns} rows=${events} />
      `
    }
  `;
}

function outcome(entry) {
  const value = entry.outcome ?? entry.reason;
  return entry.outcome && !["OK", "BEGUN"].includes(value)
    ? html`
        <code class="fault">${value}</code>
      `
    : code(value);
}

function detail({ detail, request }) {
  const given = Object.entries(request ?? {}).filter(([, value]) => value);
  return (
    said(detail) ||
    given
      .map(([name, value]) => `${name}: ${value}`)
      .join(", ")
      .slice(0, 300) ||
    null
  );
}

export function Audit() {
  const [trail, setTrail] = useState([]);
  const read = useRead(mayOperate() && "audit", { limit: PAGE_SIZE, after: trail.at(-1) }, trail.length ? 0 : 3);
  if (!mayOperate())
    return html`
      <${Empty} icon="lock" title=${t("This needs the role Operator.")} />
    `;
  const columns = [
    [t("Time"), (entry) => time(entry.at_unix_s), "time"],
    [t("Who"), (entry) => entry.principal || null],
    [t("What"), (entry) => code(entry.method ?? entry.kind)],
    [t("Subject"), (entry) => entry.subject || null],
    [t("Outcome"), outcome],
    [t("Detail"), detail, "wraps minor"],
    [t("Address"), (entry) => entry.peer, "extra"],
  ];
  return html`
    <${Pending} read=${read} />
    ${
      read.data &&
      html`
        <${Table} columns=${columns} rows=${read.data.items} />
      `
    }
    <${Pager} trail=${trail} next=${read.data?.next} onChange=${setTrail} />
  `;
}
