// The report of several settings.

const { setting, seeds, curves } = data.comparison;
const rows = curves.flatMap((curve) => curve.rows.map((row) => ({ ...row, curve, value: row.values[setting] })));
const SERIES = ["#2f74d0", "#465262", "#c27c00", "#2a8a74", "#8a5bb5", "#b5483c"];
const DASHES = ["", "", "", "7 4", "7 4", "7 4"];
const inkOf = (at) => `color: ${SERIES[at % SERIES.length]}`;
const signed = (share) => `${share < -0.0005 ? "−" : "+"}${Math.abs(share * 100).toFixed(1)}%`;

function plot(id, title, note, key, steps, format) {
  const values = [...new Set(rows.map((row) => row.value))];
  const margin = (values.at(-1) - values[0] || 1) * 0.05;
  const across = {
    least: values[0] - margin,
    most: values.at(-1) + margin,
    ticks: values,
    format: String,
    title: setting,
  };
  const done = rows.filter((row) => row[key]);
  const reached = largest([1, ...done.map((row) => row[key].most)]);
  // A ceiling far above the curve would flatten it, so it may run off the top.
  const near = done.map((row) => row.ceiling_per_hour).filter((ceiling) => ceiling < 1.5 * reached);
  const capped = key === "pallets_per_hour" && curves.length === 1 && near.length > 0;
  const up = axis(largest([reached * 1.1, ...(capped ? near : [])]), steps, format, 8);

  function marks(curve, at, x, y) {
    const its = done.filter((row) => row.curve === curve);
    const points = (of) => its.map((row) => [x(row.value), y(of(row))]);
    const enough = its.find((row) => row.value === curve.enough);
    return svg(
      "g",
      { class: "series", style: inkOf(at) },
      line([...points((row) => row[key].least), ...points((row) => row[key].most).reverse()], { class: "band" }),
      capped &&
        line(
          points((row) => row.ceiling_per_hour),
          { class: "ceiling", style: `clip-path: inset(${y(up.most)}px 0 0) view-box` },
        ),
      line(
        points((row) => row[key].mean),
        { class: "mean", "stroke-dasharray": DASHES[at % DASHES.length] },
      ),
      enough && svg("circle", { class: "enough", cx: x(enough.value), cy: y(enough[key].mean), r: 9 }),
      its.map((row) =>
        svg(
          "circle",
          { class: "point", cx: x(row.value), cy: y(row[key].mean), r: 3.5 },
          svg("title", {}, `${row.value}: ${format(row[key].mean)}`),
        ),
      ),
      enough &&
        curves.length === 1 &&
        svg(
          "text",
          {
            class: "flag",
            x: x(enough.value),
            y: y(enough[key].mean) + (y(enough[key].mean) > y(up.most / 6) ? -16 : 27),
            "text-anchor": "middle",
          },
          "enough",
        ),
    );
  }

  const names = curves.map((curve, at) => [
    "line",
    curve.label || `Mean of ${counted(seeds.length, "seed")}`,
    inkOf(at),
  ]);
  return card(
    id,
    title,
    note,
    null,
    chart(`${title} by ${setting}`, across, up, (x, y) => curves.map((curve, at) => marks(curve, at, x, y)), 330),
    legend([
      ...names,
      ["band", "Least to most"],
      ...(capped ? [["ceiling", "Ceiling"]] : []),
      ...(curves.some((one) => one.enough != null) ? [["enough", "Stops paying"]] : []),
    ]),
  );
}

function cells(row, at) {
  const [values, perHour, before] = [Object.values(row.values), row.pallets_per_hour, rows[at - 1]];
  const limit = row.bottleneck + (row.without_parking ? ` (${row.without_parking} without a parking place)` : "");
  if (!perHour) return [...values, ...range(6).fill("–"), limit];
  const step =
    before?.curve === row.curve && before.pallets_per_hour
      ? signed(perHour.mean / before.pallets_per_hour.mean - 1)
      : "";
  const rates = [
    perHour.mean.toFixed(1),
    `${perHour.least.toFixed(1)} to ${perHour.most.toFixed(1)}`,
    step,
    row.ceiling_per_hour.toFixed(1),
  ];
  return [...values, ...rates, duration(row.mean_lead_s.mean), duration(row.p95_lead_s.mean), limit];
}

const labelOf = (row) =>
  Object.entries(row.values)
    .map(([name, value]) => `${name} = ${value}`)
    .join(", ");
const failures = rows.flatMap((row) =>
  row.runs.filter((run) => run.failure).map((run) => `${labelOf(row)}, seed ${run.seed}: ${run.failure}`),
);
const heads = [
  ...Object.keys(rows[0].values),
  "Pallets an hour",
  "Least to most",
  "Step",
  "Ceiling",
  "Lead time, mean",
  "95% within",
];
const rule = `A value pays if it gives over ${percent(data.gains[0])} more pallets an hour, or an over ${percent(data.gains[1])} shorter lead time, and the gain stands clear of the scatter between seeds.`;

show(
  about(),
  troubles(failures),
  verdict(
    curves.map(({ label, sentence }) => (label ? `With ${label}: ${sentence}` : sentence)),
    rule,
  ),
  el(
    "div",
    { class: "pair" },
    plot("throughput", "Throughput", "pallets an hour", "pallets_per_hour", COUNT_STEPS, rate),
    plot("lead-times", "Lead time", "mean, from release to delivery", "mean_lead_s", TIME_STEPS_S, duration),
  ),
  card(
    "runs",
    "All values",
    `${counted(seeds.length, "seed")} each; a seed deals the same trips in another order`,
    null,
    table(
      [...heads.map((title) => [title, "number"]), ["Bottleneck", "wraps"]],
      rows.map(cells),
      (at) => rows[at].value === rows[at].curve.enough,
    ),
  ),
);
