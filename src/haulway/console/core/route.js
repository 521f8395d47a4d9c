// The address holds the page and what is selected, so any view can be bookmarked or sent to a colleague.
import { Cell } from "./cell.js";

export const PANELS = ["task", "station", "device", "lane"];

function read() {
  const [page, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), page: page || "overview" };
}

export const route = new Cell(read());
addEventListener("hashchange", () => route.set(read()));

export function href({ page, ...query }) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return `#/${page}${String(given) && `?${given}`}`;
}

// Both read the address back at once: the browser tells of it too late for a field that is being typed in.
export function go(to) {
  location.hash = href(to);
  route.set(read());
}

/** Changes a filter, with no step in the browser's history. */
export function refine(changes) {
  location.replace(href({ ...route.value, ...changes }));
  route.set(read());
}

/** This page with one panel open, or with none. */
export function withPanel(kind, name) {
  const none = Object.fromEntries(PANELS.map((each) => [each, null]));
  return { ...route.value, ...none, ...(kind && { [kind]: name }) };
}

export const inspect = (kind, name) => go(withPanel(kind, name));
