// Axes and frames for the charts, in SVG, so that they print well.

const TIME_STEPS_S = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400, 604800, 2592000];
const COUNT_STEPS = range(8).flatMap((power) => [1, 2, 5].map((times) => times * 10 ** power));

/** The smallest step that covers `most` in `count` steps. */
const stepFor = (most, count, steps) => steps.find((step) => step * count >= most) ?? steps.at(-1);

/** From 0 to a round number at or above `most`. */
function axis(most, steps, format, count = 5) {
  const step = stepFor(most, count, steps);
  const ticks = range(Math.max(Math.ceil(most / step), 1) + 1).map((at) => at * step);
  return { least: 0, most: ticks.at(-1), ticks, format };
}

function timeAxis(fromS, toS, count = 8) {
  const stepS = Math.max(stepFor(toS - fromS, count, TIME_STEPS_S), 60);
  const ticks = range(count + 1)
    .map((at) => (Math.ceil(fromS / stepS) + at) * stepS)
    .filter((tick) => tick <= toS);
  return { least: fromS, most: toS, ticks, format: hourAndMinute };
}

/** `marks` gets the two scales, and returns what goes inside the frame. */
function chart(label, across, up, marks, heightPx = 220) {
  const box = el("div", { class: "chart", style: `height: ${heightPx}px` });
  onWidth(box, () => {
    const left = 24 + 6.2 * largest(up.ticks.map((tick) => up.format(tick).length));
    const [right, top, bottom] = [
      box.clientWidth - Math.max(20, 8 + 3.1 * across.format(across.ticks.at(-1)).length),
      18,
      heightPx - (across.title ? 50 : 32),
    ];
    const x = (value) => left + ((value - across.least) / (across.most - across.least || 1)) * (right - left);
    const y = (value) => bottom - (value / up.most) * (bottom - top);
    const every = Math.ceil(
      (across.ticks.length * (14 + 6.2 * largest(across.ticks.map((tick) => across.format(tick).length)))) /
        (right - left),
    );
    box.replaceChildren(
      svg(
        "svg",
        { viewBox: `0 0 ${box.clientWidth} ${heightPx}`, role: "img", "aria-label": label },
        up.ticks.map((tick) => [
          svg("line", { class: tick ? "grid" : "floor", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
          svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, up.format(tick)),
        ]),
        across.ticks.map(
          (tick, at) =>
            at % every === 0 &&
            svg("text", { x: x(tick), y: bottom + 18, "text-anchor": "middle" }, across.format(tick)),
        ),
        across.title &&
          svg("text", { class: "title", x: (left + right) / 2, y: bottom + 38, "text-anchor": "middle" }, across.title),
        marks(x, y),
      ),
    );
  });
  return box;
}

const line = (points, attributes) =>
  svg("polyline", { points: points.map((point) => point.map((px) => px.toFixed(1))).join(" "), ...attributes });

function bar(fromPx, toPx, topPx, floorPx, title) {
  const gapPx = Math.min((toPx - fromPx) * 0.12, 5);
  return svg(
    "rect",
    { class: "bar", x: fromPx + gapPx, width: toPx - fromPx - 2 * gapPx, y: topPx, height: floorPx - topPx, rx: 2 },
    svg("title", {}, title),
  );
}
