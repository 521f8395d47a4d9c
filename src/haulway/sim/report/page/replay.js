// Plays the run back: vehicles and pallets on the floors, and hoists and conveyors beside them.

const SIZES_M = new Map(data.fleets.map(([name, ...size]) => [name, size]));
const holding = (name, pallets) => (pallets ? `${name}: ${pallets.join(", ")}` : name);

function paintVehicle(pen, view, [x, y, heading], [lengthM, widthM], doing, loaded) {
  const scale = Math.max(view.scale, 10 / lengthM); // or it could not be seen on a wide site
  const [lengthPx, widthPx] = [lengthM * scale, widthM * scale];
  pen.save();
  pen.translate(view.x(x), view.y(y));
  pen.rotate(-heading);
  pen.beginPath();
  pen.roundRect(-lengthPx / 2, -widthPx / 2, lengthPx, widthPx, [1, widthPx / 2.5, widthPx / 2.5, 1]);
  paint(pen, doing === "idle" ? INK.station : INK.vehicle, doing === "waiting loaded" && INK["warn-mark"], 2);
  if (loaded) square(pen, -lengthPx / 12, 0, widthPx, INK.pallet, INK.paper);
  pen.restore();
}

function paintMoment(pen, view, floor, on) {
  const spots = [];
  paintLanes(pen, view, floor);
  paintStations(pen, view, floor);
  for (const { name, x, y } of floor.stations) {
    if (on.has(name)) square(pen, view.x(x), view.y(y), stationPx(view) - 2, INK.pallet);
    spots.push([view.x(x), view.y(y), holding(name, on.get(name))]);
  }
  for (const group of data.groups.filter(({ name, map }) => map === floor.name && SIZES_M.has(name))) {
    for (const carrier of group.carriers.map((name) => carriers.get(name))) {
      const [pose, doing] = [valuesAt(carrier.track, moment.timeS), doingAt(carrier, moment.timeS)];
      paintVehicle(pen, view, pose, SIZES_M.get(group.name), doing, on.has(carrier.name));
      spots.unshift([view.x(pose[0]), view.y(pose[1]), holding(`${carrier.name}, ${doing}`, on.get(carrier.name))]);
    }
  }
  return spots;
}

/** Each of these three returns its element, and a function that brings it up to date. */
function shaft([name, its]) {
  const [car, marks] = [el("i", { class: "car" }), its.map((station) => el("i", { class: "landing", title: station }))];
  const node = el(
    "li",
    { class: "shaft", style: `--landings: ${its.length}` },
    el("div", {}, car, marks),
    el("span", { title: name }, name),
  );
  return [
    node,
    (on) => {
      car.style.setProperty("--height", valuesAt(carriers.get(name).heights, moment.timeS)[0]);
      car.classList.toggle("loaded", on.has(name));
      car.title = holding(name, on.get(name));
      marks.forEach((mark, at) => mark.classList.toggle("loaded", on.has(its[at])));
    },
  ];
}

function tally(label, countOf) {
  const value = el("dd", { class: "number" });
  return [[el("dt", {}, label), value], (on) => (value.textContent = countOf(on))];
}

/** For carriers whose position nobody knows. */
const loadOf = (label, names, places) =>
  tally(label, (on) => `${sum(names.map((name) => on.get(name)?.length ?? 0))} of ${places}`);

function player() {
  let speed = END_S > 7200 ? 60 : 10;
  let frame = null;
  const time = el("time");
  const slider = el("input", {
    type: "range",
    min: 0,
    max: Math.ceil(END_S),
    "aria-label": "Time",
    oninput: () => moment.set(slider.valueAsNumber),
  });
  const button = el("button", { class: "button primary", onclick: () => play(frame === null) });

  function play(playing) {
    cancelAnimationFrame(frame);
    frame = null;
    button.replaceChildren(icon(playing ? "pause" : "play"), playing ? "Pause" : "Play");
    if (!playing) return;
    if (moment.timeS >= END_S) moment.set(0);
    let lastMs = performance.now();
    frame = requestAnimationFrame(function advance() {
      const nowMs = performance.now();
      moment.set(moment.timeS + (Math.min(nowMs - lastMs, 250) / 1000) * speed);
      lastMs = nowMs;
      if (moment.timeS < END_S) frame = requestAnimationFrame(advance);
      else play(false);
    });
  }

  play(false);
  moment.watchers.push(() => {
    slider.value = moment.timeS < END_S ? moment.timeS : slider.max;
    time.textContent = clock(moment.timeS);
    slider.setAttribute("aria-valuetext", time.textContent);
  });
  const speeds = tabs(
    "Speed",
    [1, 10, 60, 300].map((times) => [times, `${times}×`]),
    speed,
    (chosen) => (speed = chosen),
  );
  return el("div", { class: "player" }, button, time, slider, speeds);
}

function replay() {
  let on = new Map();
  const floors =
    data.floors.length > 0 &&
    plan("Vehicles and pallets at the chosen time", (pen, view, floor) => paintMoment(pen, view, floor, on));
  const delivered = () => (moment.timeS < END_S ? countUntil(deliveredTimes, moment.timeS) : deliveries.length);
  const vendors = data.groups.filter((group) => group.kind === "vehicles" && !SIZES_M.has(group.name));
  const tallies = [
    tally("Delivered", () => number(delivered())),
    tally("Open tasks", () => number(countUntil(data.releases_s, moment.timeS) - delivered())),
    tally("Pallets on carriers", () =>
      number(sum([...on].map(([place, pallets]) => (carriers.has(place) ? pallets.length : 0)))),
    ),
    ...data.conveyors.map(([name, , , capacity]) => loadOf(name, [name], capacity)),
    ...vendors.map((group) => loadOf(groupName(group), group.carriers, group.carriers.length)),
  ];
  const shafts = data.lifts.map(shaft);
  moment.watchers.push(() => {
    on = palletsAt(moment.timeS < END_S ? moment.timeS : END_S + 0.1); // times are rounded to tenths
    for (const [, update] of [...tallies, ...shafts]) update(on);
    if (floors) floors.redraw();
  });
  const side = el(
    "aside",
    {},
    el(
      "dl",
      { class: "tallies" },
      tallies.map(([node]) => node),
    ),
    el(
      "ul",
      { class: "shafts" },
      shafts.map(([node]) => node),
    ),
  );
  const marks = [
    ["pallet", "Pallet"],
    ["vehicle", "Vehicle"],
    ["resting", "Idle"],
    ["held", "Waiting loaded"],
    ["station", "Station"],
    ...LANDING_MARKS,
  ];
  return card(
    "replay",
    "Replay",
    "point at a vehicle or a station to see its pallet",
    floors && floors.tools,
    player(),
    el("div", { class: floors ? "beside" : "alone" }, floors && floors.box, side),
    floors && legend(marks),
  );
}
