import { inChinese, t, text } from "./language.js";
import { nowS } from "./live.js";
import { sketchedLevel } from "./sketch.js";

export const NOTHING = "–";

const two = (number) => String(number).padStart(2, "0");
const dayOf = (date) => `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;

export function hourAndMinute(unixS) {
  const date = new Date(unixS * 1000);
  return `${two(date.getHours())}:${two(date.getMinutes())}`;
}

export const day = (unixS) => dayOf(new Date(unixS * 1000));

/** In the browser's time zone, with the date unless it is today. */
export function time(unixS) {
  if (!unixS) return NOTHING;
  if (day(unixS) !== day(nowS())) return `${day(unixS)} ${hourAndMinute(unixS)}`;
  return `${hourAndMinute(unixS)}:${two(Math.floor(unixS % 60))}`;
}

export function duration(spanS) {
  if (spanS == null) return NOTHING;
  const s = Math.max(Math.round(spanS), 0);
  if (s < 60) return t("{s} s", { s });
  if (s < 3600) return t(s % 60 ? text("{min} min {s} s") : text("{min} min"), { min: Math.floor(s / 60), s: s % 60 });
  if (s < 172800)
    return t(s % 3600 < 60 ? text("{h} h") : text("{h} h {min} min"), {
      h: Math.floor(s / 3600),
      min: Math.floor(s / 60) % 60,
    });
  return t("{count} days", { count: Math.floor(s / 86400) });
}

/** For ages and reaction times, where tenths count. */
export const brief = (spanS) => (spanS != null && spanS < 10 ? t("{s} s", { s: spanS.toFixed(1) }) : duration(spanS));

export const number = (value) => (value == null ? NOTHING : Math.round(value).toLocaleString("en"));
export const percent = (share) => `${Math.round(share * 100)}%`;
export const list = (items) => items.join(inChinese() ? "、" : ", ");

export function floorName(map) {
  const level = sketchedLevel(map);
  if (level === null) return map;
  return level ? t("Level {level}", { level }) : t("Other");
}
