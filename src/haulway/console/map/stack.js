// The whole site at a glance: its floors stacked and seen from the side, with the hoists between them.
import { floorName } from "../core/format.js";
import { topics } from "../core/live.js";
import { boxOf } from "../core/site.js";
import { survey } from "./buildings.js";
import { outdoors } from "./ground.js";
import {
  callout,
  clamp,
  COLOUR,
  cross,
  fill,
  font,
  nearest,
  pallet,
  ring,
  selectedName,
  selectedTask,
  stroke,
  trace,
  troubleOf,
  unknown,
  warning,
} from "./marks.js";
import { Motion } from "./motion.js";

const PLATE_SHARE = 0.6; // of the height between two floors
const SLANT = 0.55;
const SLAB_PX = 4;
const CABIN_EASE_MS = 220;
const REACH_PX = 16;

export class StackScene {
  follows = ["stations"];
  padding = { left: 56, right: 52, top: 44, bottom: 38 };
  cabins = new Map();

  constructor(site) {
    survey(site);
    this.site = site;
    this.motion = new Motion(site);
    this.level = new Map([...site.floors.keys()].map((name, at) => [name, at]));
    this.box = boxOf([...site.nodes.values(), ...site.stations.values()], 2);
    // The site's longer side runs across the screen.
    this.turned = this.box.top - this.box.bottom > 1.2 * (this.box.right - this.box.left);
  }

  /** Also tilts the floors, as far as is needed for them to fit above each other. */
  frame(view) {
    const { box, padding, level } = this;
    const sides = [box.right - box.left, box.top - box.bottom];
    const [lengthM, depthM] = this.turned ? sides.reverse() : sides;
    const shape = (view.height - padding.top - padding.bottom) / (view.width - padding.left - padding.right);
    const pitchM = (lengthM * clamp(shape || 1, 0.2, 2)) / (level.size - 1 + PLATE_SHARE);
    this.tilt = level.size === 1 ? 1 : Math.min((pitchM * PLATE_SHARE) / depthM, 0.8);
    this.slant = level.size === 1 ? 0 : SLANT * this.tilt;
    this.pitchM = Math.min(pitchM, 2.2 * depthM * this.tilt);
    this.plateM = depthM * this.tilt;
    return {
      left: 0,
      right: lengthM + depthM * this.slant,
      bottom: 0,
      top: (level.size - 1) * this.pitchM + this.plateM,
    };
  }

  /** A point of a floor, on the screen. */
  at(view, map, { x, y }) {
    const { box } = this;
    const [along, deep] = this.turned ? [y - box.bottom, box.right - x] : [x - box.left, y - box.bottom];
    return [view.x(along + deep * this.slant), view.y(this.level.get(map) * this.pitchM + deep * this.tilt)];
  }

  stationAt(view, name) {
    const station = this.site.stations.get(name);
    return this.at(view, station.map, station);
  }

  markPx = (view) => clamp(1.6 * view.scale, 7, 22);

  paintGround(pen, view) {
    pen.lineJoin = "round";
    this.#paintShafts(pen, view);
    for (const floor of this.site.floors.values()) this.#paintFloor(pen, view, floor);
    this.#paintConveyors(pen, view);
    this.#paintNames(pen, view);
    this.#paintStations(pen, view);
  }

  #paintFloor(pen, view, floor) {
    const traceLanes = (lanes, dropPx = 0) => {
      pen.beginPath();
      for (const lane of lanes)
        trace(
          pen,
          lane.points.map((point) => this.at(view, floor.name, point)).map(([x, y]) => [x, y + dropPx]),
        );
    };
    const bedPx = Math.max(2.4 * view.scale * this.tilt, 6);
    pen.lineCap = "round";
    traceLanes(outdoors(floor));
    stroke(pen, COLOUR.plateEdge, bedPx + 2);
    stroke(pen, COLOUR.plate, bedPx);
    for (const { left, right, bottom, top } of floor.plates) {
      const corners = [
        [left, bottom],
        [right, bottom],
        [right, top],
        [left, top],
      ].map(([x, y]) => this.at(view, floor.name, { x, y }));
      for (const dropPx of this.slant ? [SLAB_PX, SLAB_PX / 2, 0] : [0]) {
        pen.beginPath();
        trace(
          pen,
          corners.map(([x, y]) => [x, y + dropPx]),
        );
        pen.closePath();
        fill(pen, dropPx ? COLOUR.plateEdge : COLOUR.plate);
        stroke(pen, COLOUR.plateEdge, 1);
      }
    }
    traceLanes(floor.lanes);
    stroke(pen, COLOUR.lane, 1);
  }

  #paintShafts(pen, view) {
    const widthPx = this.markPx(view) + 6;
    for (const lift of this.site.lifts.values()) {
      const landings = lift.stations.map((name) => this.#cabinAt(view, name));
      pen.beginPath();
      trace(pen, landings);
      pen.lineCap = "square";
      stroke(pen, COLOUR.lane, widthPx + 2);
      stroke(pen, COLOUR.paper, widthPx);
      pen.lineCap = "butt";
      stroke(pen, COLOUR.plateEdge, widthPx, [1, 5]);
      const [x, y] = landings.at(-1);
      [pen.font, pen.textAlign, pen.textBaseline, pen.fillStyle] = [font(11), "center", "bottom", COLOUR.muted];
      pen.fillText(lift.name, x, y - widthPx / 2 - 5);
    }
  }

  #paintConveyors(pen, view) {
    for (const conveyor of this.site.conveyors.values()) {
      pen.beginPath();
      trace(
        pen,
        conveyor.stations.map((name) => this.stationAt(view, name)),
      );
      pen.lineCap = "butt";
      stroke(pen, COLOUR.station, 7);
      stroke(pen, COLOUR.paper, 5, [3, 1.5]);
    }
  }

  /** Just behind the landing, so that a pallet in the cabin and one on the landing are both seen. */
  #cabinAt(view, landing) {
    const [x, y] = this.stationAt(view, landing);
    const offPx = this.markPx(view) + 5;
    return [x + offPx * SLANT, y - offPx - 2];
  }

  #paintNames(pen, view) {
    [pen.font, pen.textAlign, pen.textBaseline, pen.fillStyle] = [font(13, 600), "right", "middle", COLOUR.muted];
    for (const [name, level] of this.level) {
      const shown = floorName(name);
      pen.fillText(
        shown,
        Math.max(view.x(0) - 8, pen.measureText(shown).width + 10),
        view.y(level * this.pitchM + this.plateM / 2),
      );
    }
    pen.textAlign = "center";
    for (const { name, box } of this.site.buildings) {
      const lowest = [...this.site.floors.values()].find((floor) => floor.plates.includes(box));
      const front = this.turned
        ? { x: box.right, y: (box.bottom + box.top) / 2 }
        : { x: (box.left + box.right) / 2, y: box.bottom };
      const [x, y] = this.at(view, lowest.name, front);
      pen.fillText(name, x, y + 20);
    }
  }

  #paintStations(pen, view) {
    const sidePx = this.markPx(view);
    const halfM = 0.8;
    for (const station of this.site.stations.values()) {
      const [x, y] = this.stationAt(view, station.name);
      const corner = ([byX, byY]) =>
        this.at(view, station.map, { x: station.x + byX * halfM, y: station.y + byY * halfM });
      pen.beginPath();
      if (station.handover)
        pen.ellipse(x, y, 0.75 * sidePx, 0.75 * sidePx * Math.max(this.tilt, 0.6), 0, 0, 2 * Math.PI);
      else
        trace(
          pen,
          [
            [-1, -1],
            [1, -1],
            [1, 1],
            [-1, 1],
            [-1, -1],
          ].map(corner),
        );
      fill(pen, COLOUR.paper);
      stroke(pen, station.handover ? COLOUR.muted : COLOUR.station, 1);
    }
  }

  paintBack(pen, view) {
    const sidePx = this.markPx(view);
    for (const { name, occupied, outage } of topics.stations.value ?? []) {
      const [x, y] = this.stationAt(view, name);
      if (occupied) pallet(pen, x, y - 0.45 * sidePx, sidePx * 0.9);
      if (occupied === null) unknown(pen, x, y - 0.3 * sidePx, sidePx);
      if (outage) cross(pen, x, y, sidePx / 2, COLOUR.muted);
    }
  }

  paintFront(pen, view) {
    const gliding = this.motion.advance(topics.vehicles.value);
    const riding = this.#moveCabins();
    const sidePx = this.markPx(view);
    const devices = this.#devices(view);
    const selected = selectedName();
    const spot = this.site.stations.has(selected)
      ? this.stationAt(view, selected)
      : devices.find(({ name }) => name === selected)?.spot;
    if (spot) this.#paintTrip(pen, view, spot);
    for (const {
      name,
      kind,
      spot: [x, y],
      pallets,
    } of devices) {
      const colour = troubleOf(name) ?? COLOUR.vehicle;
      pen.beginPath();
      if (kind === "agv") {
        pen.roundRect(x - 0.5 * sidePx, y - 0.25 * sidePx, sidePx, 0.5 * sidePx, sidePx / 5);
        fill(pen, colour);
        if (pallets) pallet(pen, x, y - 0.75 * sidePx, sidePx * 0.9);
      } else if (kind === "lift") {
        pen.roundRect(x - sidePx / 2 - 3, y - sidePx / 2 - 3, sidePx + 6, sidePx + 6, 2);
        fill(pen, COLOUR.paper);
        stroke(pen, colour, 1.8);
        if (pallets) pallet(pen, x, y, sidePx);
      } else {
        for (let at = 0; at < pallets; at++) pallet(pen, x + (at - (pallets - 1) / 2) * (sidePx + 2), y - 3, sidePx);
      }
      if (troubleOf(name))
        warning(pen, ...(kind === "lift" ? [x + sidePx / 2 + 14, y + 7] : [x, y - sidePx - 4]), colour);
    }
    for (const { subject } of topics.alarms.value ?? []) {
      const [x, y] = this.site.stations.has(subject) ? this.stationAt(view, subject) : [];
      if (x !== undefined) warning(pen, x, y - sidePx - 3, COLOUR.warnMark);
    }
    if (spot) callout(pen, spot[0], spot[1] - sidePx - 9, selectedTask()?.pallet ?? selected);
    return gliding || riding;
  }

  /** The rest of the selected pallet's trip, from hand-over to hand-over. */
  #paintTrip(pen, view, spot) {
    const ahead = (selectedTask()?.legs ?? [])
      .filter((leg) => leg.status !== "done")
      .map((leg) => this.stationAt(view, leg.to));
    pen.beginPath();
    trace(pen, [spot, ...ahead]);
    [pen.lineJoin, pen.lineCap] = ["round", "round"];
    stroke(pen, COLOUR.paper, 5);
    stroke(pen, COLOUR.pallet, 2.2, [1, 5]);
    for (const stop of ahead) ring(pen, ...stop, stop === ahead.at(-1) ? 8 : 4);
    ring(pen, ...spot, this.markPx(view) + 6);
  }

  /** A cabin's `floor` counts landings, and eases towards the one that the lift is at or bound for. */
  #moveCabins() {
    const nowMs = performance.now();
    const share = 1 - Math.exp(-Math.min(nowMs - (this.movedMs ?? 0), 50) / CABIN_EASE_MS);
    let riding = false;
    this.movedMs = nowMs;
    for (const { name, landing } of topics.carriers.value ?? []) {
      if (!landing) continue;
      const goal = this.site.lifts.get(name).stations.indexOf(landing);
      const floor = this.cabins.get(name) ?? goal;
      const far = Math.abs(goal - floor) > 0.005;
      this.cabins.set(name, far ? floor + (goal - floor) * share : goal);
      riding ||= far;
    }
    return riding;
  }

  #devices(view) {
    const between = (a, b, share) => a.map((value, axis) => value + (b[axis] - value) * share);
    const devices = [...this.motion.poses.values()]
      .filter(({ vehicle }) => this.level.has(vehicle.map))
      .map((pose) => ({
        name: pose.vehicle.name,
        kind: "agv",
        spot: this.at(view, pose.vehicle.map, pose),
        pallets: pose.vehicle.loaded ? 1 : 0,
      }));
    for (const { name, kind, pallets } of topics.carriers.value ?? []) {
      const floor = this.cabins.get(name);
      if (floor !== undefined) {
        const ends = [Math.floor(floor), Math.ceil(floor)].map((at) =>
          this.#cabinAt(view, this.site.lifts.get(name).stations[at]),
        );
        devices.push({ name, kind, spot: between(...ends, floor % 1), pallets: pallets.length });
      } else if (kind === "conveyor") {
        const ends = this.site.conveyors.get(name).stations.map((station) => this.stationAt(view, station));
        devices.push({ name, kind, spot: between(...ends, 0.5), pallets: pallets.length });
      }
    }
    return devices;
  }

  /** What carries a task's pallet opens that task: here people follow pallets. */
  pick(x, y, view) {
    const stations = [...this.site.stations.keys()].map((name) => ["station", name, ...this.stationAt(view, name)]);
    const picked = nearest(
      [...this.#devices(view).map(({ name, spot }) => ["device", name, ...spot]), ...stations],
      x,
      y,
      REACH_PX,
    );
    const needsLook =
      picked && (troubleOf(picked[1]) || topics.alarms.value?.some((alarm) => alarm.subject === picked[1]));
    const task = picked && !needsLook && topics.tasks.value?.placed.find((one) => one.location === picked[1]);
    return task ? ["task", task.id] : picked;
  }
}
