// The report of one run.

const { figures } = data;
const SHOWN = { slowest: 6, stops: 5 };
const quantile = (sorted, share) => sorted[Math.max(Math.ceil(sorted.length * share) - 1, 0)];
const leadsS = deliveries.map((one) => one.deliveredS - one.releaseS).sort((a, b) => a - b);

function summary() {
  const { bottleneck, ceiling_per_hour: ceiling, pallets_per_hour: reached } = figures;
  const note = `Even if nothing ever had to wait, ${figures.ceiling_set_by} would limit this mix of trips to ${rate(ceiling)} pallets an hour. That is the ceiling.`;
  return [
    verdict([bottleneck.sentence], note, bottleneck.kind === "stall"),
    el(
      "div",
      { class: "stats" },
      stat("Delivered", number(deliveries.length), `of ${number(data.releases_s.length)}`),
      stat("Time taken", duration(data.end_s)),
      stat("Pallets an hour", rate(reached), `${percent(reached / ceiling)} of ceiling`),
      stat("Lead time, median", duration(quantile(leadsS, 0.5))),
      stat("Lead time, 95% within", duration(deliveries.length ? figures.p95_lead_s : null)),
    ),
  ];
}

function throughput() {
  const periodS = Math.max(stepFor(END_S, clamp(deliveries.length / 12, 4, 18), TIME_STEPS_S), 60);
  // A sliver of a period at the end would show a wild rate, so it joins the one before.
  const count = Math.max(Math.round(END_S / periodS), 1);
  const periods = range(count).map((at) => {
    const [fromS, toS] = [at * periodS, at === count - 1 ? END_S : (at + 1) * periodS];
    const pallets =
      (at === count - 1 ? deliveries.length : countUntil(deliveredTimes, toS)) - countUntil(deliveredTimes, fromS);
    return { fromS, toS, pallets, perHour: (pallets * 3600) / (toS - fromS) };
  });
  const ceiling = figures.ceiling_per_hour;
  const up = axis(largest([ceiling * 1.05, ...periods.map((one) => one.perHour)]), COUNT_STEPS, number);
  return card(
    "throughput",
    "Throughput",
    `pallets an hour, in each ${duration(periodS)}`,
    null,
    chart("Throughput against the ceiling", timeAxis(0, END_S), up, (x, y) => [
      periods.map(({ fromS, toS, pallets, perHour }) =>
        bar(
          x(fromS),
          x(toS),
          y(perHour),
          y(0),
          `${hourAndMinute(fromS)} to ${hourAndMinute(toS)}: ${counted(pallets, "pallet")}, ${rate(perHour)} an hour`,
        ),
      ),
      line(
        [
          [x(0), y(figures.pallets_per_hour)],
          [x(END_S), y(figures.pallets_per_hour)],
        ],
        { class: "main" },
      ),
      line(
        [
          [x(0), y(ceiling)],
          [x(END_S), y(ceiling)],
        ],
        { class: "ceiling" },
      ),
    ]),
    legend([
      ["line", `Whole run: ${rate(figures.pallets_per_hour)}`],
      ["ceiling", `Ceiling for the whole run: ${rate(ceiling)}`],
    ]),
  );
}

function backlog() {
  const timesS = range(401).map((at) => (at * END_S) / 400);
  const open = timesS.map((timeS) => countUntil(data.releases_s, timeS) - countUntil(deliveredTimes, timeS + 0.05));
  return card(
    "backlog",
    "Open tasks",
    "released, and not yet delivered",
    null,
    chart("Open tasks over time", timeAxis(0, END_S), axis(largest(open), COUNT_STEPS, number), (x, y) => {
      const points = timesS.map((timeS, at) => [x(timeS), y(open[at])]);
      return [
        line([[x(0), y(0)], ...points, [x(END_S), y(0)]], { class: "area" }),
        line(points, { class: "main thin" }),
      ];
    }),
    el("p", { class: "foot muted" }, "If this line keeps climbing, the plant is not keeping up."),
  );
}

function leadTimes() {
  if (!deliveries.length) return [];
  const [box, facts] = [el("div"), el("p", { class: "foot muted" })];
  function draw(since) {
    const spansS = deliveries.map((one) => one.deliveredS - one[since]).sort((a, b) => a - b);
    const binS = stepFor(spansS.at(-1), 30, TIME_STEPS_S);
    const counts = range(Math.floor(spansS.at(-1) / binS) + 1).fill(0);
    for (const spanS of spansS) counts[Math.floor(spanS / binS)]++;
    const across = axis(counts.length * binS, TIME_STEPS_S, duration, 6);
    box.replaceChildren(
      chart("Pallets by lead time", across, axis(largest(counts), COUNT_STEPS, number), (x, y) =>
        counts.map((count, at) =>
          bar(
            x(at * binS),
            x((at + 1) * binS),
            y(count),
            y(0),
            `${duration(at * binS)} to ${duration((at + 1) * binS)}: ${counted(count, "pallet")}`,
          ),
        ),
      ),
    );
    facts.textContent = `Shortest ${duration(spansS[0])}, mean ${duration(sum(spansS) / spansS.length)}, longest ${duration(spansS.at(-1))}.`;
  }
  draw("releaseS");
  const slowest = deliveries
    .toSorted((a, b) => b.deliveredS - b.releaseS - (a.deliveredS - a.releaseS))
    .slice(0, SHOWN.slowest);
  return el(
    "div",
    { class: "pair" },
    card(
      "lead-times",
      "Lead times",
      "pallets",
      tabs(
        "Counted from",
        [
          ["releaseS", "From release"],
          ["pickedS", "From pick-up"],
        ],
        "releaseS",
        draw,
      ),
      box,
      facts,
    ),
    card(
      "slowest",
      "Slowest pallets",
      "",
      null,
      table(
        [
          ["Pallet", "code"],
          ["Trip", "code"],
          ["Waited", "number"],
          ["Travelled", "number"],
        ],
        slowest.map((one) => [
          one.pallet,
          `${one.from} → ${one.to}`,
          duration(one.pickedS - one.releaseS),
          duration(one.deliveredS - one.pickedS),
        ]),
      ),
    ),
  );
}

function utilisation() {
  const what = (one) =>
    one.kind === "vehicles" ? counted(one.carriers, "vehicle") : one.kind === "lift" ? "hoist" : one.kind;
  return card(
    "usage",
    "The busiest parts",
    "time in use, while any task was open",
    null,
    el(
      "ul",
      { class: "usage" },
      data.usages.map((one) =>
        el(
          "li",
          { class: groupName(one) === figures.bottleneck.name ? "limit" : null },
          el("span", { title: groupName(one) }, groupName(one), " ", el("small", { class: "muted" }, what(one))),
          el("span", { class: "share" }, el("i", { style: `width: ${one.share * 100}%` })),
          el("strong", { class: "number" }, percent(one.share)),
        ),
      ),
    ),
  );
}

function congestion() {
  if (!data.floors.some((floor) => floor.lanes.length)) return [];
  const stops = data.floors
    .flatMap((floor) => floor.stops.map((stop) => ({ ...stop, floor })))
    .filter((stop) => stop.count)
    .sort((a, b) => b.stood_s - a.stood_s);
  const mostPasses = Math.max(largest(data.floors.flatMap((floor) => floor.lanes.map((lane) => lane.passes))), 1);
  // Where nobody stood for long, the worst spot must not look grave.
  const fullS = Math.max(stops[0]?.stood_s ?? 0, END_S / 4);
  const floors = plan("Where vehicles drove and stood", (pen, view, floor) => {
    paintLanes(pen, view, floor);
    pen.lineCap = "round";
    for (const { points, passes } of floor.lanes.filter((lane) => lane.passes)) {
      pen.beginPath();
      traceLane(pen, view, points);
      paint(pen, null, INK.route, 0.8 + (passes / mostPasses) * clamp(view.scale * 0.7, 3, 8));
    }
    paintStations(pen, view, floor);
    const here = stops.filter((stop) => stop.floor === floor);
    for (const { x, y, stood_s: stoodS } of here) {
      pen.beginPath();
      pen.arc(view.x(x), view.y(y), Math.sqrt(stoodS / fullS) * clamp(view.scale * 2.4, 14, 26), 0, 2 * Math.PI);
      paint(pen, `${INK["warn-mark"]}b0`, stoodS > fullS / 50 && `${INK.warn}80`);
    }
    return [
      ...here.map((stop) => [
        view.x(stop.x),
        view.y(stop.y),
        `${stop.name}: ${duration(stop.stood_s)} in ${counted(stop.count, "stop")}`,
      ]),
      ...floor.stations.map(({ name, x, y }) => [view.x(x), view.y(y), name]),
    ];
  });
  const worst = (title, spans) =>
    spans.length > 0 && [
      el("h3", {}, title),
      el(
        "dl",
        { class: "tallies" },
        spans
          .slice(0, SHOWN.stops)
          .map(([name, spanS]) => [el("dt", { title: name }, name), el("dd", { class: "number" }, duration(spanS))]),
      ),
    ];
  const side = el(
    "aside",
    {},
    worst(
      "Loaded vehicles queued for",
      data.queues.toSorted((a, b) => b[1] - a[1]),
    ),
    worst(
      "Vehicles stood longest at",
      stops.map((stop) => [stop.name, stop.stood_s]),
    ) || el("p", { class: "muted" }, "No vehicle was held up."),
  );
  return card(
    "congestion",
    "Congestion",
    "where vehicles stood although they had somewhere to go",
    floors.tools,
    el("div", { class: "beside" }, floors.box, side),
    legend([
      ["stood", "Time stood, by area"],
      ["passes", `Traffic, by width: up to ${number(mostPasses)} passes`],
      ["station", "Station"],
      ...LANDING_MARKS,
    ]),
  );
}

show(
  about(),
  troubles(data.troubles),
  summary(),
  el("div", { class: "pair" }, throughput(), backlog()),
  utilisation(),
  leadTimes(),
  congestion(),
  replay(),
  timelines(),
);
moment.set(Math.round(END_S / 3)); // at the start nothing moves yet
