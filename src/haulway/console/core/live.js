// The live feed. It asks for the topics that are on the screen, and gets those that have changed.
//
// - What nobody watches is forgotten, so an old value can never come back looking live.
// - With no answer for STALE_S, the whole console says so. It keeps asking, and needs no reload.
import { commands, get } from "./api.js";
import { Cell, useCell } from "./cell.js";
import { useEffect } from "./html.js";
import { connect, session } from "./session.js";

const STALE_S = 3;
const ANSWER_LIMIT_S = 5;
const RETRY_S = 1;
const LEAST_PAUSE_S = 0.1;
const HIDDEN_PAUSE_S = 2;
const NAMES = [
  "safety",
  "alarms",
  "vehicles",
  "stations",
  "tasks",
  "carriers",
  "lanes",
  "devices",
  "signals",
  "stops",
  "usage",
];

export const topics = Object.fromEntries(NAMES.map((name) => [name, new Cell()]));
/** Null while the feed is live; else the server's time at its last answer, or 0 if there was none. */
export const staleSince = new Cell(null);
export const seconds = new Cell(0);

const tags = {};
let last = { instance: null, now_unix_s: 0, speed: 1, heardMs: performance.now() };
let hurried = false;
let wake = () => {};

/** On the server's clock, which a tablet's may be far from, and which runs fast in the demo. */
export const nowS = () => last.now_unix_s + ((performance.now() - last.heardMs) / 1000) * last.speed;
export const clockSpeed = () => last.speed;

export function hurry() {
  hurried = true;
  wake();
}

export function useTopic(name) {
  useEffect(() => void (topics[name].value === undefined && hurry()), [name]);
  return useCell(topics[name]);
}

export function useNowS() {
  useCell(seconds);
  return nowS();
}

async function ask() {
  const wanted = { safety: tags.safety ?? "-" };
  for (const name of NAMES) {
    if (topics[name].watchers.size) wanted[name] = tags[name] ?? "-";
    else if (name !== "safety") tags[name] = topics[name].value = undefined;
  }
  const frame = await get("live", wanted, ANSWER_LIMIT_S);
  // A restart may have brought another site file, and other rights.
  if (frame.instance !== last.instance || !session.value) await connect();
  last = { ...frame, parts: null, heardMs: performance.now() };
  for (const [name, part] of Object.entries(frame.parts)) {
    tags[name] = part.tag;
    topics[name].set(part.data);
  }
  staleSince.set(null);
  return frame.again_in_s;
}

export async function startFeed() {
  setInterval(() => {
    if (performance.now() - last.heardMs > STALE_S * 1000) staleSince.set(last.now_unix_s);
    seconds.set(seconds.value + 1);
  }, 1000);
  document.addEventListener("visibilitychange", hurry);
  commands.watch(hurry);
  for (;;) {
    let pauseS = RETRY_S;
    hurried = false;
    try {
      pauseS = Math.max(await ask(), document.hidden ? HIDDEN_PAUSE_S : LEAST_PAUSE_S);
    } catch (error) {
      if (["UNAUTHENTICATED", "PERMISSION_DENIED"].includes(error.reason)) {
        session.set(null);
        pauseS = 60; // each refusal is audited, and signing in ends the pause
      } else if (!error.reason) reportError(error);
    }
    if (hurried) continue;
    await new Promise((resolve) => setTimeout((wake = resolve), pauseS * 1000));
  }
}
