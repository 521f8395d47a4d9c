// What never moves on a floor: its plan or its plates, lanes, conveyors, doors, chargers and stations.
import { t } from "../core/language.js";
import { holds } from "./buildings.js";
import { COLOUR, fill, font, labeller, square, stroke, trace } from "./marks.js";

export const MOST_LABELS = 400;
const LABELS_FROM_PX_PER_M = 4;
const WHOLE_NAMES_FROM_PX_PER_M = 28;
const STATION_M = 1.5;
const LANE_BED_M = 3;
const ARROWS_FROM_PX = 22; // of a lane's length

export const stationPx = (view) => Math.max(STATION_M * view.scale, 5);

export function paintLanes(pen, view, { site, floor, image }) {
  const inSight = floor.lanes.filter(({ start, end }) => {
    const marginPx = 20 + 2 * view.scale * Math.hypot(end.x - start.x, end.y - start.y);
    return view.shows(view.x(start.x), view.y(start.y), marginPx);
  });
  if (image) {
    const { x, y, width_m: widthM } = floor.plan;
    const heightM = (widthM * image.naturalHeight) / image.naturalWidth;
    pen.globalAlpha = 0.55;
    pen.drawImage(image, view.x(x), view.y(y + heightM), widthM * view.scale, heightM * view.scale);
    pen.globalAlpha = 1;
  } else {
    paintPlates(pen, view, site, floor);
  }
  pen.beginPath();
  for (const lane of inSight)
    trace(
      pen,
      lane.points.map(({ x, y }) => [view.x(x), view.y(y)]),
    );
  pen.lineCap = "square";
  stroke(pen, image ? COLOUR.station : COLOUR.lane, view.scale > 6 ? 1.5 : 1);
  pen.beginPath();
  for (const lane of inSight) if (lane.edges.length === 1) traceArrow(pen, view, lane.points);
  pen.lineCap = "round";
  stroke(pen, COLOUR.station, 1.2);
}

/** The lanes that lie on no plate: corridors and bridges. */
export function outdoors(floor) {
  const inside = (node) => floor.plates.some((box) => holds(box, node));
  return (floor.outdoors ??= floor.lanes.filter((lane) => !inside(lane.start) || !inside(lane.end)));
}

function paintPlates(pen, view, site, floor) {
  pen.beginPath();
  for (const lane of outdoors(floor))
    trace(
      pen,
      lane.points.map(({ x, y }) => [view.x(x), view.y(y)]),
    );
  pen.lineCap = "square";
  stroke(pen, COLOUR.plateEdge, LANE_BED_M * view.scale + 2);
  stroke(pen, COLOUR.plate, LANE_BED_M * view.scale);
  const roomPx = view.scale >= LABELS_FROM_PX_PER_M ? 12 : 0; // for the stations' labels
  [pen.font, pen.textBaseline] = [font(13, 600), "bottom"];
  for (const box of floor.plates) {
    const [x, y] = [view.x(box.left), view.y(box.top) - roomPx];
    pen.beginPath();
    pen.roundRect(x, y, (box.right - box.left) * view.scale, (box.top - box.bottom) * view.scale + 2 * roomPx, 6);
    fill(pen, COLOUR.plate);
    stroke(pen, COLOUR.plateEdge, 1);
    pen.fillStyle = COLOUR.muted;
    pen.fillText(site.buildings.find((building) => building.box === box).name, x + 2, y - 5);
  }
}

function traceArrow(pen, view, points) {
  const middle = Math.floor((points.length - 1) / 2);
  const [from, to] = [points[middle], points[middle + 1] ?? points[middle]];
  if (Math.hypot(points.at(-1).x - points[0].x, points.at(-1).y - points[0].y) * view.scale < ARROWS_FROM_PX) return;
  const [x, y] = [view.x((from.x + to.x) / 2), view.y((from.y + to.y) / 2)];
  const heading = Math.atan2(from.y - to.y, to.x - from.x);
  const wing = (side) => [x - 4 * Math.cos(heading + side * 0.7), y - 4 * Math.sin(heading + side * 0.7)];
  trace(pen, [wing(-1), [x, y], wing(1)]);
}

export function paintFittings(pen, view, { site, floor }) {
  const at = ({ x, y }) => [view.x(x), view.y(y)];
  for (const conveyor of site.conveyors.values()) {
    const ends = conveyor.stations.map((name) => site.stations.get(name));
    if (ends.some((station) => station.map !== floor.name)) continue;
    pen.beginPath();
    trace(pen, ends.map(at));
    pen.lineCap = "butt";
    stroke(pen, COLOUR.station, view.scale + 2);
    stroke(pen, COLOUR.paper, view.scale, [3, 1.5]);
  }
  pen.beginPath();
  for (const edge of [...site.doors.values()].flatMap((door) => door.edges).map((id) => site.laneOf.get(id))) {
    if (edge.start.map !== floor.name) continue;
    const [[startX, startY], [endX, endY]] = [at(edge.start), at(edge.end)];
    const across = Math.atan2(endY - startY, endX - startX) + Math.PI / 2;
    const post = (side) => [
      (startX + endX) / 2 + side * view.scale * Math.cos(across),
      (startY + endY) / 2 + side * view.scale * Math.sin(across),
    ];
    trace(pen, [post(-1), post(1)]);
  }
  stroke(pen, COLOUR.muted, 3);
  pen.beginPath();
  const sizePx = Math.max(0.12 * view.scale, 1.2);
  for (const node of site.fleets.flatMap((fleet) => fleet.chargers).map((id) => site.nodes.get(id))) {
    const [x, y] = at(node);
    const bolt = [
      [1, -5],
      [-3, 1],
      [0, 1],
      [-1, 5],
      [3, -1],
      [0, -1],
    ];
    if (node.map === floor.name)
      trace(
        pen,
        bolt.map(([byX, byY]) => [x + byX * sizePx, y + byY * sizePx]),
      );
  }
  fill(pen, COLOUR.muted);
}

export function paintStations(pen, view, { site, floor }) {
  const sidePx = stationPx(view);
  const shown = floor.stations.filter(({ x, y }) => view.shows(view.x(x), view.y(y), sidePx + 40));
  for (const { x, y, landing } of shown) {
    pen.beginPath();
    square(pen, view.x(x), view.y(y), sidePx);
    fill(pen, COLOUR.paper);
    stroke(pen, landing ? COLOUR.ink : COLOUR.station, landing ? 1.6 : 1.2);
  }
  if (view.scale < LABELS_FROM_PX_PER_M || shown.length > MOST_LABELS) return;
  const label = labeller(pen, 11, COLOUR.muted);
  for (const station of shown) {
    // On the side away from its lane, unless a belt lies there.
    const lane = site.approachTo(station) ?? station;
    const [awayX, awayY] = [station.x - lane.x, station.y - lane.y];
    const [x, y] = [view.x(station.x), view.y(station.y)];
    const name = view.scale >= WHOLE_NAMES_FROM_PX_PER_M ? station.name : station.short;
    if (Math.abs(awayX) > Math.abs(awayY) && !station.handover) {
      label(name, x + Math.sign(awayX) * (sidePx / 2 + 4 + pen.measureText(name).width / 2), y);
    } else label(name, x, y + (awayY > 0 ? -1 : 1) * (sidePx / 2 + 10));
  }
}

export function paintScaleBar(pen, view) {
  const roughM = 110 / view.scale;
  const tensM = 10 ** Math.floor(Math.log10(roughM));
  const lengthM = [5, 2, 1].map((times) => times * tensM).find((one) => one <= roughM);
  const [left, right, y] = [16, 16 + lengthM * view.scale, view.height - 14];
  pen.beginPath();
  trace(pen, [
    [left, y - 5],
    [left, y],
    [right, y],
    [right, y - 5],
  ]);
  stroke(pen, COLOUR.muted, 1);
  [pen.font, pen.textAlign, pen.textBaseline, pen.fillStyle] = [font(11), "center", "bottom", COLOUR.muted];
  pen.fillText(t("{length} m", { length: lengthM }), (left + right) / 2, y - 3);
}
