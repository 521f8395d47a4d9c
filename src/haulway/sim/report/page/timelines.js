// What each carrier did when. Where a pixel covers several spans, their shares are stacked in it.

const DOINGS = ["running loaded", "handling", "running empty", "waiting loaded", "fault", "idle"]; // from the bottom up
const WORKING = DOINGS.slice(0, 3);
const ROW_PX = 16;
const markOf = (doing) => doing.replace(" ", "-");
const DOING_COLOURS = DOINGS.map((doing) => colour(markOf(doing)));
const STACKED_AT = data.replay.doings.map((doing) => DOINGS.indexOf(doing));

/** For each of `count` equal parts of the window, the share of each doing. */
function sharesOf({ spans: [starts, doings] }, fromS, toS, count) {
  const shares = new Float64Array(count * DOINGS.length);
  const partOf = (timeS) => clamp(((timeS - fromS) / (toS - fromS)) * count, 0, count);
  for (let at = Math.max(countUntil(starts, fromS) - 1, 0); at < starts.length && starts[at] < toS; at++) {
    const [first, last] = [partOf(starts[at]), partOf(starts[at + 1] ?? END_S)];
    for (let part = Math.floor(first); part < last; part++) {
      shares[part * DOINGS.length + STACKED_AT[doings[at]]] += Math.min(last, part + 1) - Math.max(first, part);
    }
  }
  return shares;
}

function paintTimeline(canvas, carrier, fromS, toS, widthPx) {
  const pen = penOf(canvas, widthPx, ROW_PX);
  // Where a trip is a few pixels long, single spans would be only noise.
  const partPx = (toS - fromS) / widthPx > 10 ? 10 : 1;
  const count = Math.round(widthPx / partPx);
  const shares = sharesOf(carrier, fromS, toS, count);
  for (let part = 0; part < count; part++) {
    let floorPx = ROW_PX;
    for (let at = 0; at < DOINGS.length - 1; at++) {
      const heightPx = shares[part * DOINGS.length + at] * ROW_PX;
      if (!heightPx) continue;
      pen.fillStyle = DOING_COLOURS[at];
      const [left, right] = [part, part + 1].map((edge) => Math.round((edge * widthPx) / count));
      pen.fillRect(left, (floorPx -= heightPx), right - left, heightPx);
    }
  }
}

function timelines() {
  let [fromS, lengthS] = [0, END_S];
  const [scale, cursor, rows] = [el("div", { class: "scale" }), el("i", { class: "cursor" }), []];

  function row(name, title = name) {
    const [carrier, canvas] = [carriers.get(name), el("canvas")];
    canvas.onclick = (event) => moment.set(fromS + (event.offsetX / canvas.clientWidth) * lengthS);
    rows.push([canvas, carrier]);
    const worked = sum([...sharesOf(carrier, 0, END_S, 1).slice(0, WORKING.length)]);
    return el(
      "li",
      { class: "timeline" },
      el("span", { title }, title),
      canvas,
      el("span", { class: "number" }, percent(worked)),
    );
  }

  function redraw() {
    const { ticks } = timeAxis(fromS, fromS + lengthS, Math.ceil(scale.clientWidth / 90));
    scale.replaceChildren(
      ...ticks.map((tick) => el("span", { style: `left: ${((tick - fromS) / lengthS) * 100}%` }, hourAndMinute(tick))),
    );
    for (const [canvas, carrier] of rows) paintTimeline(canvas, carrier, fromS, fromS + lengthS, scale.clientWidth);
  }

  function follow(always) {
    if (always || moment.timeS < fromS || moment.timeS > fromS + lengthS) {
      fromS = clamp(moment.timeS - lengthS / 4, 0, END_S - lengthS);
      redraw();
    }
    cursor.style.setProperty("--at", (moment.timeS - fromS) / lengthS);
  }

  const section = (title, items) => items.length > 0 && [el("li", { class: "group" }, title), items];
  const machines = (kind) => data.groups.filter((group) => group.kind === kind).map((group) => row(group.name));
  const fleets = data.groups.filter((group) => group.kind === "vehicles");
  const list = el(
    "ul",
    {},
    section("Hoists", machines("lift")),
    section("Conveyors", machines("conveyor")),
    fleets.map((group) =>
      section(
        groupName(group),
        group.carriers.map((name) => row(name)),
      ),
    ),
  );
  const lengths = [
    [END_S, "Whole run"],
    ...[
      [3600, "1 hour"],
      [600, "10 min"],
    ].filter(([spanS]) => spanS < END_S),
  ];
  const tools = lengths.length > 1 && tabs("Span", lengths, END_S, (chosenS) => ((lengthS = chosenS), follow(true)));
  moment.watchers.push(follow);
  onWidth(scale, redraw);
  const head = el("div", { class: "timeline head" }, el("span"), scale, el("span", { class: "number" }, "Works"));
  return card(
    "timelines",
    "Timelines",
    "a click sets the time of the replay",
    tools,
    legend(DOINGS.map((doing) => [markOf(doing), doing[0].toUpperCase() + doing.slice(1)])),
    el("div", { class: "timelines" }, head, el("div", { class: "rows" }, list, cursor)),
  );
}
