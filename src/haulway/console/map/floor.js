// One floor from above, to scale.
import { url } from "../core/api.js";
import { t } from "../core/language.js";
import { topics } from "../core/live.js";
import { route } from "../core/route.js";
import { boxOf } from "../core/site.js";
import { toast } from "../ui/toasts.js";
import { survey } from "./buildings.js";
import { MOST_LABELS, paintFittings, paintLanes, paintScaleBar, paintStations, stationPx } from "./ground.js";
import {
  callout,
  COLOUR,
  cross,
  nearest,
  pallet,
  ring,
  selectedName,
  stroke,
  tag,
  trace,
  troubleOf,
  unknown,
  warning,
} from "./marks.js";
import { Motion } from "./motion.js";

const PALLET_SHARE = 0.6; // of a station's side
const LEAST_VEHICLE_PX = 6; // smaller than this, it is drawn larger than it is
const NAMES_FROM_PX_PER_M = 16;
const MOST_HORIZONS = 60; // in a larger crowd they hide each other, and only the selected vehicle's is drawn
const REACH_PX = 18;

export class FloorScene {
  follows = ["stations", "alarms", "lanes"];
  padding = { left: 24, right: 60, top: 36, bottom: 44 };
  changed = () => {}; // until it is shown

  constructor(site, floor) {
    survey(site);
    Object.assign(this, { site, floor, motion: new Motion(site) });
    if (!floor.plan) return;
    const image = Object.assign(new Image(), { src: url("floor-plan", { map: floor.name }) });
    image.onerror = () => toast(t("The floor plan of {name} could not be loaded.", { name: floor.name }), "warn");
    image.onload = () => {
      this.image = image;
      this.changed();
    };
  }

  frame() {
    return boxOf([...this.floor.nodes, ...this.floor.stations], 2.5);
  }

  paintGround(pen, view) {
    paintLanes(pen, view, this);
    paintFittings(pen, view, this);
    paintStations(pen, view, this);
    if (this.floor.toScale) paintScaleBar(pen, view);
  }

  paintBack(pen, view) {
    this.#paintClosures(pen, view);
    this.#paintStationStates(pen, view);
  }

  #paintClosures(pen, view) {
    const closures = topics.lanes.value ?? [];
    const [edges, nodes] = ["edges", "nodes"].map((key) => new Set(closures.flatMap((closure) => closure[key])));
    const onScreen = (lane) => lane.points.map(({ x, y }) => [view.x(x), view.y(y)]);
    const selected = this.site.laneOf.get(route.value.lane);
    if (selected?.start.map === this.floor.name) {
      pen.beginPath();
      trace(pen, onScreen(selected));
      stroke(pen, `${COLOUR.pallet}66`, 10);
    }
    const closed = this.floor.lanes.filter(
      (lane) => nodes.has(lane.start.id) || nodes.has(lane.end.id) || lane.edges.some((id) => edges.has(id)),
    );
    pen.lineCap = "butt";
    pen.beginPath();
    for (const lane of closed) trace(pen, onScreen(lane));
    stroke(pen, COLOUR.warnMark, 6);
    stroke(pen, COLOUR.ink, 6, [3, 5]);
  }

  #paintStationStates(pen, view) {
    const sidePx = stationPx(view);
    const alarmed = new Set(topics.alarms.value?.map((alarm) => alarm.subject));
    this.occupied = new Set();
    for (const { name, occupied, outage } of topics.stations.value ?? []) {
      const station = this.site.stations.get(name);
      if (station.map !== this.floor.name) continue;
      const [x, y] = [view.x(station.x), view.y(station.y)];
      if (occupied) this.occupied.add(name);
      if (occupied) pallet(pen, x, y, sidePx * PALLET_SHARE);
      if (occupied === null) unknown(pen, x, y, sidePx);
      if (outage) cross(pen, x, y, sidePx / 2, COLOUR.muted);
      if (alarmed.has(name)) warning(pen, x + sidePx / 2 + 3, y - sidePx / 2 + 4, COLOUR.warnMark);
    }
  }

  paintFront(pen, view) {
    const gliding = this.motion.advance(topics.vehicles.value);
    const shown = this.#posesInSight(view);
    const selected = selectedName();
    this.#paintRoutes(pen, view, shown, selected);
    const spot = this.motion.poses.get(selected) ?? this.site.stations.get(selected);
    const here = (spot?.vehicle ?? spot)?.map === this.floor.name;
    const ringPx = Math.max(1.25 * view.scale, 13);
    if (here) ring(pen, view.x(spot.x), view.y(spot.y), ringPx);
    this.#paintVehicles(pen, view, shown, selected);
    this.#paintPalletsAbove(pen, view, shown);
    this.#paintBelts(pen, view);
    if (here) callout(pen, view.x(spot.x), view.y(spot.y) - ringPx - 2, selected);
    return gliding;
  }

  /** A vehicle that has driven under a pallet must not hide it. */
  #paintPalletsAbove(pen, view, shown) {
    for (const { vehicle } of shown) {
      const station =
        vehicle.doing === "pick" && this.occupied?.has(vehicle.goal) && this.site.stations.get(vehicle.goal);
      if (station) pallet(pen, view.x(station.x), view.y(station.y), stationPx(view) * PALLET_SHARE);
    }
  }

  /** A belt does not say where on it its pallets are. */
  #paintBelts(pen, view) {
    for (const { name, kind, pallets } of topics.carriers.value ?? []) {
      const [from, to] =
        kind === "conveyor" ? this.site.conveyors.get(name).stations.map((end) => this.site.stations.get(end)) : [];
      if (from?.map !== this.floor.name || to.map !== from.map) continue;
      pallets.forEach((_, at) => {
        const share = (at + 1) / (pallets.length + 1);
        pallet(
          pen,
          view.x(from.x + (to.x - from.x) * share),
          view.y(from.y + (to.y - from.y) * share),
          stationPx(view) * PALLET_SHARE,
        );
      });
    }
  }

  #posesInSight(view) {
    const marginPx = 10 * view.scale;
    return [...this.motion.poses.values()].filter(
      ({ vehicle, x, y }) => vehicle.map === this.floor.name && view.shows(view.x(x), view.y(y), marginPx),
    );
  }

  #paintRoutes(pen, view, shown, selected) {
    const crowd = shown.length > MOST_HORIZONS;
    const through = (points) => points.forEach(({ x, y }) => pen.lineTo(view.x(x), view.y(y)));
    const paint = (poses, colour, withHorizon) => {
      pen.beginPath();
      for (const { vehicle } of withHorizon ? poses : []) {
        const from = this.site.nodes.get(vehicle.base.at(-1)) ?? vehicle;
        pen.moveTo(view.x(from.x), view.y(from.y));
        through((vehicle.horizonLine ??= this.site.lineThrough([...vehicle.base.slice(-1), ...vehicle.horizon])));
      }
      stroke(pen, colour, 1.5, [3, 4]);
      pen.beginPath();
      for (const { vehicle, x, y, way } of poses) {
        pen.moveTo(view.x(x), view.y(y));
        through(way);
        through((vehicle.baseLine ??= this.site.lineThrough(vehicle.base)));
      }
      stroke(pen, colour, withHorizon ? Math.max(view.scale * 0.3, 3) : 1); // a hairline is far cheaper to draw
    };
    pen.lineJoin = crowd ? "bevel" : "round";
    paint(shown, COLOUR.route, !crowd);
    const own = this.motion.poses.get(selected);
    if (own?.vehicle.map === this.floor.name) paint([own], COLOUR.pallet, true);
  }

  #paintVehicles(pen, view, shown, selected) {
    const screen = pen.getTransform();
    const marked = [];
    for (const { vehicle, x, y, theta } of shown) {
      const fleet = this.site.fleetOf.get(vehicle.name);
      const [lengthM, widthM] = fleet.size_m;
      const scale = Math.max(view.scale, LEAST_VEHICLE_PX / lengthM);
      const [cos, sin] = [Math.cos(theta) * scale * screen.a, Math.sin(theta) * scale * screen.a];
      const trouble = troubleOf(vehicle.name);
      pen.setTransform(cos, -sin, sin, cos, view.x(x) * screen.a, view.y(y) * screen.d);
      pen.fillStyle = trouble ?? (vehicle.online ? COLOUR.vehicle : COLOUR.station);
      if (scale * lengthM < 10) pen.fillRect(-lengthM / 2, -widthM / 2, lengthM, widthM);
      else {
        pen.beginPath();
        pen.roundRect(
          -lengthM / 2,
          -widthM / 2,
          lengthM,
          widthM,
          [0.08, 0.42, 0.42, 0.08].map((share) => share * widthM),
        );
        pen.fill();
      }
      if (vehicle.loaded) this.#paintLoad(pen, fleet);
      if (trouble) marked.push([view.x(x), view.y(y) - (scale * lengthM) / 2 - 2, trouble]);
    }
    pen.setTransform(screen);
    if (view.scale >= NAMES_FROM_PX_PER_M && shown.length <= MOST_LABELS) {
      for (const { vehicle, x, y } of shown) {
        if (vehicle.name !== selected) tag(pen, view.x(x), view.y(y) + 0.75 * view.scale + 10, vehicle.name);
      }
    }
    for (const mark of marked) warning(pen, ...mark);
  }

  /** At its true size where it overhangs; else small enough to leave the vehicle's nose in sight. */
  #paintLoad(pen, { size_m: size, loaded_size_m: loaded }) {
    const overhangs = loaded[0] > size[0] || loaded[1] > size[1];
    const [lengthM, widthM] = overhangs ? loaded : [0.6 * size[0], size[1]];
    pen.fillStyle = COLOUR.pallet;
    pen.fillRect(-lengthM / 2, -widthM / 2, lengthM, widthM);
  }

  pick(x, y, view) {
    const vehicles = this.#posesInSight(view).map((pose) => [
      "device",
      pose.vehicle.name,
      view.x(pose.x),
      view.y(pose.y),
    ]);
    const stations = this.floor.stations.map((one) => ["station", one.name, view.x(one.x), view.y(one.y)]);
    return (
      nearest([...vehicles, ...stations], x, y, Math.max(REACH_PX, 0.8 * view.scale)) ??
      this.#laneAt(view.world(x, y), view)
    );
  }

  #laneAt(point, view) {
    const feet = this.floor.lanes.flatMap((lane) =>
      lane.points.slice(1).map((end, at) => {
        const start = lane.points[at];
        const [alongX, alongY] = [end.x - start.x, end.y - start.y];
        const share = ((point.x - start.x) * alongX + (point.y - start.y) * alongY) / (alongX ** 2 + alongY ** 2 || 1);
        const within = Math.min(Math.max(share, 0), 1);
        return ["lane", lane.id, start.x + within * alongX, start.y + within * alongY];
      }),
    );
    return nearest(feet, point.x, point.y, REACH_PX / 2 / view.scale);
  }
}
