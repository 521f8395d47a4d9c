import { useRead } from "../core/api.js";
import { number } from "../core/format.js";
import { classes, html, useMemo } from "../core/html.js";
import { t } from "../core/language.js";
import { nowS, useTopic } from "../core/live.js";
import { href, withPanel } from "../core/route.js";
import { site } from "../core/session.js";
import { naturally } from "../core/site.js";
import { TASK } from "../core/words.js";
import { Canvas, Legend } from "../map/canvas.js";
import { StackScene } from "../map/stack.js";
import { Badge, Card, Empty, Stat, Trip } from "../ui/parts.js";

const MOST_PALLETS = 60;

function Stats() {
  const [tasks, safety, alarms] = [useTopic("tasks"), useTopic("safety"), useTopic("alarms")];
  const figures = useRead("figures", () => ({ since_unix_s: nowS() - 3600, period_s: 7200 }), 5, "last hour").data;
  const troubled = Object.values(safety?.troubled ?? {});
  const needy = troubled.some((device) => device.state !== "removed");
  return html`
    <div class="stats">
      <${Stat} label=${t("Pallets in the plant")} value=${number(tasks?.placed.length)} to=${{ page: "tasks" }} />
      <${Stat}
        label=${t("Awaiting their pallet")}
        value=${number(tasks?.awaited)}
        to=${{ page: "tasks", status: "pending" }}
      />
      <${Stat} label=${t("Delivered, last hour")} value=${number(figures?.done)} to=${{ page: "figures" }} />
      <${Stat}
        label=${t("Devices ready")}
        value=${safety && safety.devices - troubled.length}
        unit=${safety && `/ ${safety.devices}`}
        tone=${needy && "warn"}
        to=${{ page: "devices" }}
      />
      <${Stat}
        label=${t("Alarms")}
        value=${alarms?.length}
        tone=${alarms?.length > 0 && "warn"}
        to=${{ page: "alarms" }}
      />
    </div>
  `;
}

export const Progress = ({ legs }) => html`
  <span
    class="progress"
    role="img"
    aria-label=${t("{done} of {all} legs done", { done: legs.filter((leg) => leg.status === "done").length, all: legs.length })}
  >
    ${legs.map(
      (leg) => html`
        <i class=${leg.status} />
      `,
    )}
  </span>
`;

function Pallets({ selected }) {
  const placed = useTopic("tasks")?.placed.toSorted((a, b) => naturally(a.id, b.id));
  return html`
    <${Card} title=${t("Pallets in the plant")} kind="pallets">
      ${
        placed?.length === 0 &&
        html`
          <${Empty} icon="pallet" title=${t("No pallet is under way")}>
            ${t("A pallet shows here once it is read at the source of its task.")}
          <//>
        `
      }
      <ul>
        ${placed?.slice(0, MOST_PALLETS).map(
          (task) => html`
            <li key=${task.id}>
              <a href=${href(withPanel("task", task.id))} class=${classes(task.id === selected && "selected")}>
                <strong>${task.pallet}</strong>
                ${
                  task.status === "held"
                    ? html`
                        <${Badge} look=${TASK.held} />
                      `
                    : html`
                        <${Progress} legs=${task.legs} />
                      `
                }
                <${Trip} from=${task.from} to=${task.to} />
              </a>
            </li>
          `,
        )}
        ${
          placed?.length > MOST_PALLETS &&
          html`
            <li>
              <a href=${href({ page: "tasks" })}>${t("and {count} more", { count: placed.length - MOST_PALLETS })}</a>
            </li>
          `
        }
      </ul>
    <//>
  `;
}

export function OverviewPage({ where }) {
  const scene = useMemo(() => new StackScene(site.value), [site.value]);
  const legend = [
    ["pallet", t("Pallet")],
    ["vehicle", t("Vehicle")],
    ["station", t("Station")],
    ["handover", t("Hand-over")],
    site.value.lifts.size > 0 && ["cabin", t("Hoist")],
    ["warning", t("Needs attention")],
  ];
  return html`
    <h1 class="unseen">${t("Overview")}</h1>
    <${Stats} />
    <div class="site">
      <${Card} kind="drawing">
        <${Canvas} scene=${scene} label=${t("All floors of the site, with their pallets")} />
        <${Legend} items=${legend.filter(Boolean)} />
      <//>
      <${Pallets} selected=${where.task} />
    </div>
  `;
}
