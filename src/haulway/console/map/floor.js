// One floor from above, to scale.
import { url } from "../core/api.js";
import { t } from "../core/language.js";
import { topics } from "../core/live.js";
import { route } from "../core/route.js";
import { boxOf } from "../core/site.js";
import { toast } from "../ui/toasts.js";
import { survey } from "./buildings.js";
import { paintFittings, paintGround, paintScaleBar } from "./ground.js";
import { callout, COLOUR, cross, fill, font, labeller, nearest, pallet, ring, selectedName, square, stroke, trace, troubleOf, warning } from "./marks.js";
import { Motion } from "./motion.js";

const STATION_M = 1.5;
const PALLET_SHARE = 0.6; // of a station's side
const LEAST_VEHICLE_PX = 6; // smaller than this, it is drawn larger than it is
const NAMES_FROM_PX_PER_M = 16;
const MOST_LABELS = 400;
const MOST_HORIZONS = 60; // in a larger crowd they hide each other, and only the selected vehicle's is drawn
const REACH_PX = 18;

export class FloorScene {
  follows = ["stations", "alarms", "lanes", "tasks"];
  padding = { left: 24, right: 60, top: 36, bottom: 44 };
  motion = new Motion();
  changed = () => {}; // until it is shown

  constructor(site, floor) {
    survey(site);
    Object.assign(this, { site, floor });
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

  paintBack(pen, view) {
    paintGround(pen, view, this);
    paintFittings(pen, view, this);
    this.#paintClosures(pen, view);
    this.#paintStations(pen, view);
    paintScaleBar(pen, view);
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
    const closed = this.floor.lanes.filter((lane) => nodes.has(lane.start.id) || nodes.has(lane.end.id) || lane.edges.some((id) => edges.has(id)));
    pen.lineCap = "butt";
    pen.beginPath();
    for (const lane of closed) trace(pen, onScreen(lane));
    stroke(pen, COLOUR.warnMark, 6);
    stroke(pen, COLOUR.ink, 6, [3, 5]);
  }

  #paintStations(pen, view) {
    const sidePx = Math.max(STATION_M * view.scale, 5);
    const states = new Map(topics.stations.value?.map((state) => [state.name, state]));
    const alarmed = new Set(topics.alarms.value?.map((alarm) => alarm.subject));
    const shown = this.floor.stations
      .map((station) => ({ station, state: states.get(station.name), x: view.x(station.x), y: view.y(station.y) }))
      .filter(({ x, y }) => view.shows(x, y, sidePx + 40));
    this.occupied = new Set(shown.filter(({ state }) => state?.occupied).map(({ station }) => station.name));
    for (const { station, state, x, y } of shown) {
      pen.beginPath();
      square(pen, x, y, sidePx);
      fill(pen, COLOUR.paper);
      stroke(pen, station.landing ? COLOUR.ink : COLOUR.station, station.landing ? 1.6 : 1.2, state?.occupied === null ? [2, 2] : []);
      if (state?.occupied) pallet(pen, x, y, sidePx * PALLET_SHARE);
      if (state?.outage) cross(pen, x, y, sidePx / 2, COLOUR.muted);
    }
    if (shown.length <= MOST_LABELS) {
      const label = labeller(pen, 11, COLOUR.muted);
      for (const { station, x, y } of shown) {
        // On the side that its lane does not come from.
        const lane = this.site.approachTo(station);
        const side = lane && lane.y < station.y ? -1 : 1;
        label(view.scale > 28 ? station.name : station.short, x, y + side * (sidePx / 2 + 10));
      }
    }
    for (const { station, x, y } of shown) {
      if (alarmed.has(station.name)) warning(pen, x + sidePx / 2 + 3, y - sidePx / 2 + 4, COLOUR.warnMark);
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
    if (here) callout(pen, view.x(spot.x), view.y(spot.y) - ringPx - 2, selected);
    return gliding;
  }

  /** A vehicle that has driven under a pallet must not hide it. */
  #paintPalletsAbove(pen, view, shown) {
    for (const { vehicle } of shown) {
      const station = vehicle.doing === "pick" && this.occupied?.has(vehicle.goal) && this.site.stations.get(vehicle.goal);
      if (station) pallet(pen, view.x(station.x), view.y(station.y), Math.max(STATION_M * view.scale, 5) * PALLET_SHARE);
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
      for (const { vehicle, x, y } of withHorizon ? poses : []) {
        const from = this.site.nodes.get(vehicle.base.at(-1)) ?? { x, y };
        pen.moveTo(view.x(from.x), view.y(from.y));
        through((vehicle.horizonLine ??= this.site.lineThrough([...vehicle.base.slice(-1), ...vehicle.horizon])));
      }
      stroke(pen, colour, 1.5, [3, 4]);
      pen.beginPath();
      for (const { vehicle, x, y } of poses) {
        pen.moveTo(view.x(x), view.y(y));
        through((vehicle.baseLine ??= this.site.lineThrough(vehicle.base)));
      }
      stroke(pen, colour, Math.max(view.scale * 0.3, crowd ? 1 : 3));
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
        pen.roundRect(-lengthM / 2, -widthM / 2, lengthM, widthM, [0.08, 0.42, 0.42, 0.08].map((share) => share * widthM));
        pen.fill();
      }
      if (vehicle.loaded) this.#paintLoad(pen, fleet);
      if (trouble) marked.push([view.x(x), view.y(y) - (scale * lengthM) / 2 - 2, trouble]);
    }
    pen.setTransform(screen);
    if (view.scale >= NAMES_FROM_PX_PER_M && shown.length <= MOST_LABELS) {
      [pen.font, pen.textAlign, pen.textBaseline, pen.fillStyle] = [font(11, 600), "center", "middle", COLOUR.ink];
      for (const { vehicle, x, y } of shown) {
        if (vehicle.name !== selected) pen.fillText(vehicle.name, view.x(x), view.y(y) + 0.75 * view.scale + 7);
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
    const vehicles = this.#posesInSight(view).map((pose) => ["device", pose.vehicle.name, view.x(pose.x), view.y(pose.y)]);
    const stations = this.floor.stations.map((one) => ["station", one.name, view.x(one.x), view.y(one.y)]);
    return nearest([...vehicles, ...stations], x, y, Math.max(REACH_PX, 0.8 * view.scale)) ?? this.#laneAt(view.world(x, y), view);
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
