import { useRead } from "../core/api.js";
import { day, duration, hourAndMinute, number, percent } from "../core/format.js";
import { html } from "../core/html.js";
import { t, text } from "../core/language.js";
import { nowS, useTopic } from "../core/live.js";
import { refine } from "../core/route.js";
import { kindIcon } from "../core/words.js";
import { Legend } from "../map/canvas.js";
import { Bars } from "../ui/bars.js";
import { Icon } from "../ui/icon.js";
import { Card, Empty, Name, PageHead, Pending, Stat, Tabs } from "../ui/parts.js";

// Each is [its name, the seconds in a bar, the number of bars].
const SPANS = new Map([
  ["hour", [text("1 hour"), 300, 12]],
  ["shift", [text("8 hours"), 1800, 16]],
  ["day", [text("24 hours"), 3600, 24]],
  ["week", [text("7 days"), 86400, 7]],
]);
const COUNT_STEPS = [1, 10, 100, 1000, 10000].flatMap((tens) => [1, 2, 3, 5].map((times) => times * tens));
const TIME_STEPS_S = [15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 21600];
const SHARES = {
  working: text("Working"),
  waiting: text("Waiting, loaded"),
  unavailable: text("Unavailable"),
  idle: text("Idle"),
};

/** Bars begin on round local times, so the last one is still filling. */
function spanQuery(periodS, count) {
  const offsetS = -new Date(nowS() * 1000).getTimezoneOffset() * 60;
  const lastS = Math.floor((nowS() + offsetS) / periodS) * periodS - offsetS;
  return { since_unix_s: lastS - (count - 1) * periodS, period_s: periodS };
}

const groupName = ({ name, map }) => (map ? t("{name} on {map}", { name, map }) : name);

function Bottleneck({ bottleneck }) {
  const values = bottleneck && {
    name: groupName(bottleneck),
    count: bottleneck.pallets,
    share: percent(bottleneck.working),
  };
  const [title, detail] = {
    none: () => [t("No bottleneck"), t("No carrier that pallets still need is near its limit.")],
    dispatch: () => [t("Dispatch is held"), t("Nothing moves until it is resumed.")],
    unavailable: () => [
      t("The bottleneck is {name}", values),
      t("It is unavailable, and {count} pallet needs it.|It is unavailable, and {count} pallets need it.", values),
    ],
    station: () => [
      t("The bottleneck is {name}", values),
      t("It takes no pallet, and {count} is bound for it.|It takes no pallet, and {count} are bound for it.", values),
    ],
    busy: () => [
      t("The bottleneck is {name}", values),
      t(
        "Lately it worked {share} of the time, and {count} pallet still needs it.|Lately it worked {share} of the time, and {count} pallets still need it.",
        values,
      ),
    ],
  }[bottleneck?.cause ?? "none"]();
  const stuck = bottleneck && bottleneck.cause !== "busy";
  return html`
    <${Card} kind="gate-state ${stuck ? "warn" : "quiet"}">
      <span class="symbol"><${Icon} name=${stuck ? "warning" : "figures"} /></span>
      <div>
        <h2>${title}</h2>
        <p>${detail}</p>
      </div>
    <//>
  `;
}

function Utilisation({ usage }) {
  const legend = html`
    <${Legend} items=${Object.entries(SHARES).map(([key, label]) => [key, t(label)])} />
  `;
  return html`
    <${Card}
      title=${t("Utilisation")}
      note=${t("last {span}", { span: duration(Math.ceil(usage.span_s / 60) * 60) })}
      tools=${legend}
    >
      ${
        !usage.groups.length &&
        html`
          <${Empty} icon="clock" title=${t("Not measured yet")} />
        `
      }
      <ul class="usage">
        ${usage.groups.map(
          (group) => html`
            <li key="${group.name} ${group.map}">
              <span class="with-icon">
                <${Icon} name=${kindIcon(group.kind)} />
                ${
                  group.map
                    ? groupName(group)
                    : html`
                        <${Name} name=${group.name} />
                      `
                }
                ${
                  group.carriers > 1 &&
                  html`
                    <small class="muted">×${group.carriers}</small>
                  `
                }
              </span>
              <span class="shares">
                ${Object.entries(SHARES).map(
                  ([key, label]) => html`
                    <i
                      class="mark-${key}"
                      title="${t(label)} ${percent(group[key])}"
                      style=${{ width: `${100 * group[key]}%` }}
                    />
                  `,
                )}
              </span>
              <strong>${percent(group.working)}</strong>
            </li>
          `,
        )}
      </ul>
    <//>
  `;
}

function History({ figures, periodS }) {
  const labelOf = (period) =>
    periodS < 86400 ? hourAndMinute(period.start_unix_s) : day(period.start_unix_s).slice(5);
  const bars = (key, format) =>
    figures.periods.map((period) => ({
      label: labelOf(period),
      value: period[key],
      title: `${labelOf(period)}  ${format(period[key])}`,
    }));
  const chart = (key, steps, format) =>
    figures.done
      ? html`
          <${Bars} bars=${bars(key, format)} steps=${steps} format=${format} />
        `
      : html`
          <${Empty} icon="figures" title=${t("Nothing was delivered in this span")} />
        `;
  const each = periodS < 86400 ? t("pallets in each {span}", { span: duration(periodS) }) : t("pallets each day");
  return html`
    <div class="stats">
      <${Stat} label=${t("Delivered")} value=${number(figures.done)} />
      <${Stat}
        label=${t("Pallets an hour")}
        value=${figures.pallets_per_hour.toFixed(figures.pallets_per_hour < 10 ? 1 : 0)}
      />
      <${Stat} label=${t("Lead time, median")} value=${duration(figures.median_lead_time_s)} />
      <${Stat} label=${t("Lead time, 95%")} value=${duration(figures.p95_lead_time_s)} />
      <${Stat} label=${t("Cancelled")} value=${number(figures.cancelled)} />
    </div>
    <div class="charts">
      <${Card} title=${t("Throughput")} note=${each}>${chart("done", COUNT_STEPS, number)}<//>
      <${Card} title=${t("Lead time")} note=${t("mean, from creation to delivery")}>
        ${chart("mean_lead_time_s", TIME_STEPS_S, duration)}
      <//>
    </div>
  `;
}

export function FiguresPage({ where }) {
  const span = SPANS.has(where.span) ? where.span : "hour";
  const [, periodS, count] = SPANS.get(span);
  const [read, usage] = [useRead("figures", () => spanQuery(periodS, count), 5, span), useTopic("usage")];
  return html`
    <${PageHead} title=${t("Figures")}>
      <${Tabs}
        label=${t("Span")}
        value=${span}
        options=${[...SPANS].map(([key, [label]]) => [key, t(label)])}
        onChange=${(key) => refine({ span: key })}
      />
    <//>
    ${
      usage &&
      html`
        <${Bottleneck} bottleneck=${usage.bottleneck} />
      `
    }
    <${Pending} read=${read} />
    ${
      read.data &&
      html`
        <${History} figures=${read.data} periodS=${periodS} />
      `
    }
    ${
      usage &&
      html`
        <${Utilisation} usage=${usage} />
      `
    }
  `;
}
