// A site file names no buildings, so they are read from the roadmap: a building is where floors lie above
// each other. A floor that reaches into a second one is a corridor, and does not make the two one.
import { boxOf } from "../core/site.js";

const MARGIN_M = 2;
const WIDER_FLOOR = 1.6; // times the size of the smallest floor

const sizeOf = (box) => (box.right - box.left) * (box.top - box.bottom);
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.bottom < b.top && b.bottom < a.top;
const corners = (box) => [
  { x: box.left, y: box.bottom },
  { x: box.right, y: box.top },
];
export const holds = (box, { x, y }) => x >= box.left && x <= box.right && y >= box.bottom && y <= box.top;

/** The boxes around a floor's connected parts. */
function partsOf(floor) {
  const parent = new Map();
  function root(id) {
    let top = id;
    while (parent.has(top)) top = parent.get(top);
    if (top !== id) parent.set(id, top);
    return top;
  }
  for (const lane of floor.lanes) {
    const [a, b] = [root(lane.start.id), root(lane.end.id)];
    if (a !== b) parent.set(b, a);
  }
  const parts = floor.nodes.length
    ? Map.groupBy(floor.nodes, (node) => root(node.id)).values()
    : Map.groupBy(floor.stations, (station) => station.column).values();
  return [...parts].map((points) => ({ floor, box: boxOf(points, MARGIN_M) }));
}

/** What most of its stations' names begin with, such as "13#". */
function nameOf(building, site) {
  const inside = [...site.stations.values()].filter((station) => holds(building.box, station));
  const stems = Map.groupBy(inside, (station) => /^[^-_./ ]+(?=[-_./ ])/.exec(station.name)?.[0] ?? "");
  return [...stems].find(([, stations]) => stations.length > inside.length / 2)?.[0] ?? "";
}

/** Gives the site `buildings`, and each floor its `plates`: the boxes to draw under its lanes. */
export function survey(site) {
  if (site.buildings) return;
  const parts = [...site.floors.values()].flatMap(partsOf).sort((a, b) => sizeOf(a.box) - sizeOf(b.box));
  const buildings = [];
  for (const part of parts) {
    part.within = buildings.filter((building) => overlap(building.box, part.box));
    if (!part.within.length) buildings.push((part.within[0] = { box: part.box, least: sizeOf(part.box) }));
    const [only, second] = part.within;
    if (second) continue;
    // A spur that leads out of the building, as to a bridge, is no reason to widen it.
    if (sizeOf(part.box) > WIDER_FLOOR * only.least) only.box = boxOf([only.box, part.box].flatMap(corners));
  }
  for (const floor of site.floors.values()) {
    const within = parts.filter((part) => part.floor === floor).flatMap((part) => part.within);
    floor.plates = [...new Set(within)].map((building) => building.box);
  }
  for (const building of buildings) building.name = nameOf(building, site);
  const distinct = new Set(buildings.map((building) => building.name)).size === buildings.length;
  if (!distinct || buildings.length < 2) for (const building of buildings) building.name = "";
  site.buildings = buildings.sort((a, b) => a.box.left - b.box.left || a.box.bottom - b.box.bottom);
}
