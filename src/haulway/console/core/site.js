// The site's layout, indexed for drawing and for look-ups.
import { sketch } from "./sketch.js";

const by = (key, items) => new Map(items.map((item) => [item[key], item]));
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

export function boxOf(points, marginM = 0) {
  const box = { left: Infinity, right: -Infinity, bottom: Infinity, top: -Infinity };
  for (const { x, y } of points.length ? points : [{ x: 0, y: 0 }]) {
    box.left = Math.min(box.left, x - marginM);
    box.right = Math.max(box.right, x + marginM);
    box.bottom = Math.min(box.bottom, y - marginM);
    box.top = Math.max(box.top, y + marginM);
  }
  return box;
}

export class Site {
  constructor(layout) {
    this.name = layout.name;
    this.nodes = by("id", layout.nodes);
    this.edges = by("id", layout.edges);
    this.stations = by("name", layout.stations);
    this.lifts = by("name", layout.lifts);
    this.conveyors = by("name", layout.conveyors);
    this.vendorFleets = by("name", layout.vendor_fleets);
    this.doors = by("name", layout.doors);
    this.areas = by("name", layout.areas);
    this.fleets = layout.fleets;
    this.fleetOf = new Map(layout.fleets.flatMap((fleet) => fleet.vehicles.map((serial) => [serial, fleet])));
    sketch(layout);
    this.#labelStations(layout);
    this.floors = by("name", this.#fromBottomToTop(layout.maps));
    for (const floor of this.floors.values()) Object.assign(floor, { nodes: [], lanes: [], stations: [] });
    for (const node of layout.nodes) this.floors.get(node.map).nodes.push(node);
    for (const station of layout.stations) this.floors.get(station.map).stations.push(station);
    this.#joinLanes(layout.edges);
  }

  #labelStations(layout) {
    // Where a row of stations share a beginning, the rest is label enough.
    const stemsOf = ({ name }) =>
      [...name.matchAll(/[-_./ ](?=[^-_./ ])/g)].map(({ index }) => name.slice(0, index + 1));
    const sharing = Map.groupBy(layout.stations.flatMap(stemsOf), (stem) => stem);
    for (const station of layout.stations) {
      station.handover = station.carriers.length > 1;
      station.short = station.name.slice(stemsOf(station).findLast((stem) => sharing.get(stem).length > 2)?.length);
    }
  }

  /** Only lifts know which floor is above which. */
  #fromBottomToTop(maps) {
    const level = new Map(maps.map((map) => [map.name, 0]));
    for (let round = 0; round < maps.length; round++) {
      for (const lift of this.lifts.values()) {
        const landings = lift.stations.map((name) => this.stations.get(name).map);
        landings.slice(1).forEach((map, at) => {
          if (map !== landings[at]) level.set(map, Math.max(level.get(map), level.get(landings[at]) + 1));
        });
      }
    }
    return maps.toSorted((a, b) => level.get(a.name) - level.get(b.name));
  }

  /** A lane is what people see: the edges between two nodes, whichever way they run. */
  #joinLanes(edges) {
    this.laneOf = new Map();
    this.between = new Map();
    this.before = new Map();
    for (const edge of edges) {
      const [start, end] = [this.nodes.get(edge.start), this.nodes.get(edge.end)];
      edge.points = edge.curve?.map(([x, y]) => ({ x, y })) ?? [start, end];
      this.between.set(`${edge.start}\n${edge.end}`, edge);
      this.before.set(edge.end, start);
      const back = this.between.get(`${edge.end}\n${edge.start}`);
      let lane = back && this.laneOf.get(back.id);
      if (!lane) {
        lane = { id: edge.id, start, end, points: edge.points, edges: [] };
        if (start.map === end.map) this.floors.get(start.map).lanes.push(lane);
      }
      lane.edges.push(edge.id);
      this.laneOf.set(edge.id, lane);
    }
  }

  /** A node from which vehicles come to the station. */
  approachTo(station) {
    return this.before.get(station.nodes[0]);
  }

  /** The line through nodes, with its curves. */
  lineThrough(ids) {
    return ids.flatMap(
      (id, at) => this.between.get(`${ids[at - 1]}\n${id}`)?.points.slice(1) ?? this.nodes.get(id) ?? [],
    );
  }

  /** The panel that a name belongs in. Stations and devices share one space of names. */
  kindOf(name) {
    if (this.stations.has(name)) return "station";
    const kinds = [this.fleetOf, this.lifts, this.conveyors, this.vendorFleets, this.doors];
    return kinds.some((kind) => kind.has(name)) ? "device" : null;
  }

  get stationNames() {
    return (this.sorted ??= [...this.stations.keys()].sort(naturally));
  }
}
