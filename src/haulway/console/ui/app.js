// The frame around every page: Stop all, the gate's state, the way to the other pages, and the panel.
import { useCell } from "../core/cell.js";
import { time } from "../core/format.js";
import { classes, html, useEffect, useErrorBoundary } from "../core/html.js";
import { inChinese, language, setLanguage, t, text } from "../core/language.js";
import { clockSpeed, staleSince, useNowS, useTopic } from "../core/live.js";
import { href, inspect, PANELS, route } from "../core/route.js";
import { isDemo, session, signOut, site } from "../core/session.js";
import { explain, GATE, gateState, ROLES } from "../core/words.js";
import { AlarmsPage } from "../pages/alarms.js";
import { DevicesPage } from "../pages/devices.js";
import { FiguresPage } from "../pages/figures.js";
import { MapPage } from "../pages/map.js";
import { OverviewPage } from "../pages/overview.js";
import { SafetyPage } from "../pages/safety.js";
import { TasksPage } from "../pages/tasks.js";
import { DevicePanel } from "../panels/device.js";
import { LanePanel } from "../panels/lane.js";
import { StationPanel } from "../panels/station.js";
import { TaskPanel } from "../panels/task.js";
import { asking } from "./action.js";
import { Banners } from "./banners.js";
import { DemoBar } from "./demo.js";
import { Dialog } from "./dialog.js";
import { Find } from "./find.js";
import { Icon } from "./icon.js";
import { Badge, Empty, Pending } from "./parts.js";
import { SignIn } from "./sign-in.js";
import { StopAll } from "./stop.js";
import { toast, Toasts } from "./toasts.js";

const PAGES = new Map([
  ["overview", [text("Overview"), "overview", OverviewPage]],
  ["map", [text("Map"), "map", MapPage]],
  ["tasks", [text("Tasks"), "tasks", TasksPage]],
  ["alarms", [text("Alarms"), "alarms", AlarmsPage]],
  ["safety", [text("Safety"), "safety", SafetyPage]],
  ["devices", [text("Devices"), "device", DevicesPage]],
  ["figures", [text("Figures"), "figures", FiguresPage]],
]);
const PANEL_OF = { task: TaskPanel, station: StationPanel, device: DevicePanel, lane: LanePanel };

function Navigation({ page, inert }) {
  const alarms = useTopic("alarms") ?? [];
  const who = session.value;
  useEffect(() => {
    document.title = `${alarms.length ? `(${alarms.length}) ` : ""}${t(PAGES.get(page)[0])} · ${site.value.name} · Haulway`;
  });
  const count = html`
    <span class=${classes("count", alarms.some((alarm) => !alarm.acknowledged_by) && "new")}>${alarms.length}</span>
  `;
  return html`
    <nav inert=${inert} aria-label=${t("Pages")}>
      ${[...PAGES].map(
        ([name, [label, icon]]) => html`
          <a href=${href({ page: name })} aria-current=${name === page ? "page" : null}>
            <${Icon} name=${icon} />
            <span>${t(label)}</span>
            ${name === "alarms" && alarms.length > 0 && count}
          </a>
        `,
      )}
      <div class="who">
        <${Icon} name="user" />
        ${
          who.authentication === "none"
            ? html`
                <span>${t("No sign-in")}</span>
              `
            : html`
                <span>
                  ${who.principal}
                  <small>${t(ROLES[who.roles.at(-1)])}</small>
                </span>
              `
        }
      </div>
      ${
        ["token", "jwt"].includes(who.authentication) &&
        html`
          <button onClick=${() => signOut().catch((error) => toast(explain(error), "bad"))}>
            <${Icon} name="leave" />
            <span>${t("Sign out")}</span>
          </button>
        `
      }
    </nav>
  `;
}

function Status() {
  const [safety, stale, nowS] = [useTopic("safety"), useCell(staleSince) !== null, useNowS()];
  return html`
    ${
      safety &&
      !stale &&
      html`
        <time class="clock">
          ${time(nowS)}${
            clockSpeed() !== 1 &&
            html`
              <small>${clockSpeed()}×</small>
            `
          }
        </time>
      `
    }
    ${
      safety &&
      html`
        <a class="gate" href=${href({ page: "safety" })}>
          <${Badge} look=${GATE[stale ? "unknown" : gateState(safety)]} />
        </a>
      `
    }
  `;
}

/** A fault in one view must not take Stop all off the screen. */
function Contained({ children }) {
  const [error] = useErrorBoundary(reportError);
  return error
    ? html`
        <${Empty} icon="warning" title=${t("This view could not be shown")}>
          ${t("Reload the page. Stop all still works.")}
        <//>
      `
    : children;
}

function Workspace({ page, where, inert }) {
  const kind = PANELS.find((each) => where[each]);
  return html`
    <div class="workspace" inert=${inert}>
      <main class="page ${page}-page">
        <${Contained} key=${page}><${PAGES.get(page)[2]} where=${where} /><//>
      </main>
      ${
        kind &&
        html`
          <${Contained} key="${kind} ${where[kind]}"><${PANEL_OF[kind]} name=${where[kind]} /><//>
        `
      }
    </div>
  `;
}

function TopBar({ who, code }) {
  const layout = useCell(site);
  return html`
    <header class="top">
      <a class="brand" href="#/overview" aria-label="Haulway">
        <img src="/console/logo.svg" alt="" />
        <span>Haulway</span>
      </a>
      <span class="site-name">${who && layout.name}</span>
      ${
        who &&
        html`
          <${Find} key=${code} />
          <${Status} key="status ${code}" />
        `
      }
      <button
        class="plain language"
        lang=${inChinese() ? "en" : "zh-CN"}
        onClick=${() => setLanguage(inChinese() ? "en" : "zh-CN")}
      >
        <${Icon} name="globe" />
        ${inChinese() ? "English" : "中文"}
      </button>
      <${StopAll} code=${code} />
    </header>
  `;
}

function closeOnEscape(event) {
  if (event.key !== "Escape") return;
  if (asking.value) asking.set(null);
  else inspect(null);
}

export function App() {
  const [who, where, action, code] = [useCell(session), useCell(route), useCell(asking), useCell(language)];
  const [stale, demo] = [useCell(staleSince) !== null, useCell(isDemo)];
  useCell(site); // the pages read it
  const page = PAGES.has(where.page) ? where.page : "overview";
  const modal = Boolean(action);
  useEffect(() => addEventListener("keydown", closeOnEscape), []);
  useEffect(() => void (document.documentElement.lang = code), [code]);
  return html`
    <${TopBar} who=${who} code=${code} />
    <div class="below" key=${code}>
      ${
        who &&
        html`
          <${Navigation} page=${page} inert=${modal} />
        `
      }
      <div class=${classes("content", who && stale && "stale")}>
        <${Contained}><${Banners} /><//>
        <div class="stage">
          ${
            who === undefined &&
            html`
              <${Pending} />
            `
          }
          ${
            who === null &&
            html`
              <${SignIn} />
            `
          }
          ${
            who &&
            html`
              <${Workspace} page=${page} where=${where} inert=${modal} />
            `
          }
          ${
            who &&
            demo &&
            html`
              <${Contained}><${DemoBar} inert=${modal} /><//>
            `
          }
          ${
            who &&
            action &&
            html`
              <${Dialog} key=${action} action=${action} />
            `
          }
          <${Toasts} />
        </div>
      </div>
    </div>
  `;
}
