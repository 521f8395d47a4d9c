// What everybody must know, whichever page they are on.
import { resume } from "../actions/safety.js";
import { useCell } from "../core/cell.js";
import { list, time } from "../core/format.js";
import { html, useEffect } from "../core/html.js";
import { said, t } from "../core/language.js";
import { staleSince, useTopic } from "../core/live.js";
import { href, route } from "../core/route.js";
import { session } from "../core/session.js";
import { explain, person } from "../core/words.js";
import { Do } from "./action.js";
import { Icon } from "./icon.js";
import { pressed } from "./stop.js";

const Banner = ({ tone, icon, title, detail, children }) => html`
  <div class="banner ${tone}">
    <${Icon} name=${icon} />
    <p>
      <strong>${title}</strong>
      ${` ${detail}`}
    </p>
    ${children}
  </div>
`;

const toSafety = (label) =>
  route.value.page !== "safety" &&
  html`
    <a class="button" href=${href({ page: "safety" })}>${label}</a>
  `;

/** What the server answered to a press here, for as long as the feed cannot tell it. */
function Press({ press, stale }) {
  const inDanger = t("If anyone is in danger, press the hard-wired emergency stop.");
  if (press.error) {
    const why = press.error.reason === "NO_ANSWER" ? t("The server did not answer.") : explain(press.error);
    return html`
      <${Banner} tone="grave" icon="stop" title=${t("The stop is NOT confirmed.")} detail="${why} ${inDanger}">
        <button class="button" onClick=${() => pressed.set(null)}>${t("Close")}</button>
      <//>
    `;
  }
  // Without the feed, nothing says that the press has even arrived.
  if (press.sending && stale) {
    const detail = `${t("The server has not answered yet.")} ${inDanger}`;
    return html`
      <${Banner} tone="grave" icon="stop" title=${t("The stop is NOT confirmed.")} detail=${detail} />
    `;
  }
  if (press.sending)
    return html`
      <${Banner}
        tone="bad"
        icon="stop"
        title=${t("Stopping…")}
        detail="${t("Waiting for every device to prove that it stands still.")} ${inDanger}"
      />
    `;
  if (!stale) return null;
  return press.report.proved
    ? html`
        <${Banner}
          tone="warn"
          icon="pause"
          title=${t("Stopped.")}
          detail=${t("Every device has proved that it stands still.")}
        />
      `
    : html`
        <${Banner} tone="grave" icon="stop" title=${t("The stop is NOT confirmed.")} detail=${inDanger} />
      `;
}

function Gate({ safety }) {
  const hold = safety.holds.find((one) => one.name === "");
  if (safety.state === "stopping") {
    return html`
      <${Banner}
        tone="bad"
        icon="stop"
        title=${t("Stopping…")}
        detail=${t("Waiting for every device to prove that it stands still.")}
      />
    `;
  }
  if (safety.blockers.some((blocker) => blocker.reason === "STOP_UNCONFIRMED")) {
    const detail = t("If anyone is in danger, press the hard-wired emergency stop.");
    return html`
      <${Banner} tone="grave" icon="stop" title=${t("The stop is NOT confirmed.")} detail=${detail}>
        ${toSafety(t("Recover"))}
      <//>
    `;
  }
  if (safety.state === "latched" || safety.state === "recovering") {
    const detail = t("Nothing is commanded until a person has checked the cause and cleared the latch.");
    return html`
      <${Banner} tone="bad" icon="lock" title=${t("The safety gate is latched.")} detail=${detail}>
        ${toSafety(t("Recover"))}
      <//>
    `;
  }
  if (hold) {
    const detail = t("Held by {who} at {time}. No command leaves until dispatch is resumed.", {
      time: time(hold.since_unix_s),
      who: person(hold.principal),
    });
    return html`
      <${Banner} tone="warn" icon="pause" title=${t("Stopped.")} detail=${detail}>
        ${toSafety(t("Details"))}
        <${Do} action=${resume("")} kind="primary" />
      <//>
    `;
  }
  if (!safety.holds.length) return null;
  return html`
    <${Banner}
      tone="warn"
      icon="pause"
      title=${t("A part of the site is stopped:")}
      detail=${list(safety.holds.map((one) => said(one.name)))}
    >
      ${toSafety(t("Details"))}
    <//>
  `;
}

function Quarantine({ safety }) {
  const names = Object.keys(safety.troubled).filter((name) => safety.troubled[name].state === "quarantined");
  if (!names.length || safety.state !== "open") return null;
  const detail = list(names.slice(0, 5)) + (names.length > 5 ? " …" : "");
  return html`
    <${Banner} tone="bad" icon="lock" title=${t("In quarantine until a person has checked:")} detail=${detail}>
      ${toSafety(t("Recover"))}
    <//>
  `;
}

export function Banners() {
  const [safety, since, press, who] = [useTopic("safety"), useCell(staleSince), useCell(pressed), useCell(session)];
  const stale = since !== null && who !== null;
  useCell(route);
  useEffect(() => void (press?.report && !stale && pressed.set(null)), [press, stale]);
  const lost = since ? t("What you see is from {time}. Reconnecting…", { time: time(since) }) : t("Reconnecting…");
  return html`
    <div class="banners" role="alert">
      ${
        stale &&
        html`
          <${Banner} tone="grave" icon="offline" title=${t("No live data.")} detail=${lost} />
        `
      }
      ${
        press &&
        html`
          <${Press} press=${press} stale=${stale} />
        `
      }
      ${
        who &&
        safety &&
        !stale &&
        !press?.sending &&
        html`
          <${Gate} safety=${safety} />
          <${Quarantine} safety=${safety} />
        `
      }
      ${
        who &&
        safety?.store_writable === false &&
        html`
          <${Banner}
            tone="bad"
            icon="warning"
            title=${t("The database cannot be written.")}
            detail=${t("No new command leaves. Stops still work.")}
          />
        `
      }
    </div>
  `;
}
