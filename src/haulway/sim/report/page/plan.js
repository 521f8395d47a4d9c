// Floor plans side by side or one at a time, with zoom and drag. The congestion map and the replay draw on them.

const PLAN = { marginM: 3, gapPx: 10, mostHeightPx: 660, mostScale: 26, mostFloors: 12 };
const stations = new Map(
  data.floors.flatMap((floor) => floor.stations.map((station) => [station.name, { ...station, floor }])),
);
const INK = Object.fromEntries(
  [
    "ink",
    "muted",
    "paper",
    "plate",
    "plate-edge",
    "lane",
    "station",
    "vehicle",
    "pallet",
    "route",
    "warn",
    "warn-mark",
    "bad",
  ].map((name) => [name, colour(name)]),
);

function boundsOf(floors) {
  const points = floors.flatMap((floor) => [
    ...floor.lanes.flatMap((lane) => lane.points),
    ...floor.stations.map(({ x, y }) => [x, y]),
  ]);
  const [xs, ys] = [0, 1].map((at) => points.map((point) => point[at]));
  const [left, right, bottom, top] = [smallest(xs), largest(xs), smallest(ys), largest(ys)];
  return {
    x: (left + right) / 2,
    y: (bottom + top) / 2,
    widthM: right - left + 2 * PLAN.marginM,
    heightM: top - bottom + 2 * PLAN.marginM,
  };
}

/** The number of columns that draws the floors largest. */
function layOut(count, { widthM, heightM }, widthPx) {
  return range(count)
    .map((at) => {
      const [columns, rows] = [at + 1, Math.ceil(count / (at + 1))];
      const cellPx = (widthPx - at * PLAN.gapPx) / columns;
      const scale = Math.min(
        cellPx / widthM,
        Math.max(PLAN.mostHeightPx / rows - PLAN.gapPx, 60) / heightM,
        PLAN.mostScale,
      );
      const rowPx = Math.max(heightM * scale, count === 1 ? 300 : 0);
      return { columns, cellPx, rowPx, scale, heightPx: rows * (rowPx + PLAN.gapPx) - PLAN.gapPx };
    })
    .reduce((best, one) => (one.scale > best.scale ? one : best));
}

function paint(pen, fill, stroke, widthPx = 1) {
  if (fill) ((pen.fillStyle = fill), pen.fill());
  if (stroke) ((pen.strokeStyle = stroke), (pen.lineWidth = widthPx), pen.stroke());
}

function traceLane(pen, view, points) {
  points.forEach(([x, y], at) => pen[at ? "lineTo" : "moveTo"](view.x(x), view.y(y)));
}

function square(pen, x, y, sidePx, fill, stroke) {
  pen.beginPath();
  pen.roundRect(x - sidePx / 2, y - sidePx / 2, sidePx, sidePx, sidePx / 7);
  paint(pen, fill, stroke);
}

function paintLanes(pen, view, floor) {
  pen.beginPath();
  for (const lane of floor.lanes) traceLane(pen, view, lane.points);
  pen.lineCap = "round";
  paint(pen, null, INK.lane, 1);
  for (const [, ...ends] of data.conveyors) {
    const [from, to] = ends.slice(0, 2).map((name) => stations.get(name));
    if (from?.floor !== floor || to?.floor !== floor) continue;
    pen.beginPath();
    traceLane(
      pen,
      view,
      [from, to].map(({ x, y }) => [x, y]),
    );
    pen.lineCap = "butt";
    pen.setLineDash([1.5, 2.5]);
    paint(pen, null, INK.station, Math.max(view.scale, 4));
    pen.setLineDash([]);
  }
}

const landings = new Set(data.lifts.flatMap(([, its]) => its));
const LANDING_MARKS = landings.size ? [["landing", "Hoist landing"]] : [];
const stationPx = (view) => Math.max(1.4 * view.scale, 6);

function paintStations(pen, view, floor) {
  for (const { name, x, y } of floor.stations) {
    square(pen, view.x(x), view.y(y), stationPx(view), INK.paper, INK.station);
    if (landings.has(name)) square(pen, view.x(x), view.y(y), stationPx(view) + 5, null, INK.vehicle);
  }
}

/** `draw(pen, view, floor)` paints a floor, and returns [x, y, text] for whatever explains itself under the pointer. */
function plan(label, draw) {
  const all = data.floors.length <= PLAN.mostFloors ? data.floors.toReversed() : null; // the top floor on top
  const [canvas, tip] = [el("canvas", { role: "img", "aria-label": label }), el("span", { class: "tip", hidden: "" })];
  let floors,
    bounds,
    layout,
    eye,
    spots = [];

  function redraw() {
    if (!box.clientWidth) return;
    layout = layOut(floors.length, bounds, box.clientWidth);
    canvas.style.height = `${layout.heightPx}px`;
    canvas.classList.toggle("zoomed", eye.zoom > 1);
    const pen = penOf(canvas, box.clientWidth, layout.heightPx);
    spots = floors.flatMap((floor, at) => {
      const [left, top] = [
        (at % layout.columns) * (layout.cellPx + PLAN.gapPx),
        Math.floor(at / layout.columns) * (layout.rowPx + PLAN.gapPx),
      ];
      const scale = layout.scale * eye.zoom;
      const view = {
        scale,
        x: (x) => left + layout.cellPx / 2 + (x - eye.x) * scale,
        y: (y) => top + layout.rowPx / 2 - (y - eye.y) * scale,
      };
      pen.save();
      pen.beginPath();
      pen.roundRect(left + 0.5, top + 0.5, layout.cellPx - 1, layout.rowPx - 1, 7);
      paint(pen, INK.plate, INK["plate-edge"]);
      pen.clip();
      const found = draw(pen, view, floor);
      [pen.font, pen.fillStyle, pen.textAlign] = ["600 12px Inter, sans-serif", INK.muted, "left"];
      pen.fillText(floor.name, left + 9, top + 17);
      pen.restore();
      return found.filter(([x, y]) => x >= left && x <= left + layout.cellPx && y >= top && y <= top + layout.rowPx);
    });
  }

  function choose(chosen) {
    [floors, bounds] = [chosen, boundsOf(chosen)];
    eye = { x: bounds.x, y: bounds.y, zoom: 1 };
  }

  function look(byXM, byYM, times) {
    const zoom = clamp(eye.zoom * times, 1, 64);
    const within = (value, middle, sizeM) =>
      clamp(value, middle - (sizeM / 2) * (1 - 1 / zoom), middle + (sizeM / 2) * (1 - 1 / zoom));
    eye = { x: within(eye.x + byXM, bounds.x, bounds.widthM), y: within(eye.y + byYM, bounds.y, bounds.heightM), zoom };
    redraw();
  }

  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.onpointermove = canvas.onpointerdown = (event) => {
    const scale = layout.scale * eye.zoom;
    if (event.buttons && eye.zoom > 1) look(-event.movementX / scale, event.movementY / scale, 1);
    const apartPx = ([x, y]) => Math.hypot(x - event.offsetX, y - event.offsetY);
    const near = spots.filter((spot) => apartPx(spot) < 14).sort((one, other) => apartPx(one) - apartPx(other))[0];
    tip.hidden = !near;
    if (!near) return;
    tip.textContent = near[2];
    tip.style.translate = `${clamp(near[0] - tip.offsetWidth / 2, 0, box.clientWidth - tip.offsetWidth)}px ${near[1] - 36}px`;
  };

  const box = el("div", { class: "plan" }, canvas, tip);
  const options = [
    ...(all && all.length > 1 ? [[all, "All floors"]] : []),
    ...data.floors.map((floor) => [[floor], floor.name]),
  ];
  const zoomer = (sign, name, times) =>
    el("button", { class: "button", "aria-label": name, onclick: () => look(0, 0, times) }, sign);
  choose(options[0][0]);
  onWidth(box, () => requestAnimationFrame(redraw));
  const tools = [
    options.length > 1 && tabs("Floor", options, floors, (chosen) => (choose(chosen), redraw())),
    zoomer("−", "Zoom out", 0.5),
    zoomer("+", "Zoom in", 2),
  ];
  return { box, tools, redraw };
}
