// The colours and marks that both scenes draw with. Positions are on the screen.
import { topics } from "../core/live.js";
import { route } from "../core/route.js";

const style = getComputedStyle(document.documentElement);
const NAMES = "ink muted paper plate plate-edge lane station vehicle pallet route warn-mark bad".split(" ");
export const COLOUR = Object.fromEntries(
  NAMES.map((name) => [
    name.replace(/-(\w)/, (_, letter) => letter.toUpperCase()),
    style.getPropertyValue(`--${name}`),
  ]),
);
export const font = (sizePx, weight = 500) => `${weight} ${sizePx}px ${style.fontFamily}`;
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export function trace(pen, points) {
  points.forEach(([x, y], at) => (at ? pen.lineTo(x, y) : pen.moveTo(x, y)));
}

export function stroke(pen, colour, widthPx, dash = []) {
  [pen.strokeStyle, pen.lineWidth] = [colour, widthPx];
  pen.setLineDash(dash);
  pen.stroke();
}

export function fill(pen, colour) {
  pen.fillStyle = colour;
  pen.fill();
}

export function square(pen, x, y, sidePx) {
  pen.roundRect(x - sidePx / 2, y - sidePx / 2, sidePx, sidePx, sidePx / 7);
}

export function pallet(pen, x, y, sidePx) {
  pen.beginPath();
  square(pen, x, y, sidePx);
  stroke(pen, COLOUR.paper, 2);
  fill(pen, COLOUR.pallet);
}

export function cross(pen, x, y, reachPx, colour) {
  pen.beginPath();
  for (const side of [-1, 1])
    trace(pen, [
      [x - reachPx, y - side * reachPx],
      [x + reachPx, y + side * reachPx],
    ]);
  stroke(pen, colour, 2);
}

/** For a station whose sensor says nothing: it must not look empty. */
export function unknown(pen, x, y, sidePx) {
  [pen.font, pen.textAlign, pen.textBaseline, pen.fillStyle] = [
    font(Math.max(0.8 * sidePx, 10), 700),
    "center",
    "middle",
    COLOUR.muted,
  ];
  pen.fillText("?", x, y + 1);
}

/** A triangle with an exclamation mark, standing on the point. */
export function warning(pen, x, y, colour) {
  pen.beginPath();
  trace(pen, [
    [x, y - 15],
    [x + 8.5, y],
    [x - 8.5, y],
  ]);
  pen.closePath();
  pen.lineJoin = "round";
  stroke(pen, COLOUR.paper, 3);
  fill(pen, colour);
  pen.fillStyle = colour === COLOUR.bad ? COLOUR.paper : COLOUR.ink;
  pen.fillRect(x - 0.9, y - 10, 1.8, 5);
  pen.fillRect(x - 0.9, y - 3.6, 1.8, 1.8);
}

export function ring(pen, x, y, radiusPx) {
  pen.beginPath();
  pen.arc(x, y, radiusPx, 0, 2 * Math.PI);
  fill(pen, `${COLOUR.pallet}22`);
  stroke(pen, COLOUR.pallet, 2);
}

/** A name on a light plate, which hides the label of a station beneath. */
export function tag(pen, x, y, name) {
  [pen.font, pen.textAlign, pen.textBaseline] = [font(11, 600), "center", "middle"];
  const widthPx = pen.measureText(name).width + 8;
  pen.beginPath();
  pen.roundRect(x - widthPx / 2, y - 8, widthPx, 15, 4);
  fill(pen, COLOUR.paper);
  pen.fillStyle = COLOUR.ink;
  pen.fillText(name, x, y);
}

/** A name on a dark plate, above the point. */
export function callout(pen, x, y, name) {
  [pen.font, pen.textAlign, pen.textBaseline] = [font(12, 600), "center", "middle"];
  const widthPx = pen.measureText(name).width + 14;
  pen.beginPath();
  pen.roundRect(x - widthPx / 2, y - 26, widthPx, 21, 5);
  trace(pen, [
    [x - 5, y - 6],
    [x + 5, y - 6],
    [x, y],
  ]);
  fill(pen, COLOUR.ink);
  pen.fillStyle = COLOUR.paper;
  pen.fillText(name, x, y - 15);
}

/** Writes labels, and leaves out those that would cover an earlier one. */
export function labeller(pen, sizePx, colour, weight) {
  const taken = [];
  [pen.font, pen.textAlign, pen.textBaseline, pen.fillStyle] = [font(sizePx, weight), "center", "middle", colour];
  return (name, x, y) => {
    const halfPx = pen.measureText(name).width / 2 + 1.5;
    if (taken.some((one) => Math.abs(one.y - y) < sizePx && Math.abs(one.x - x) < one.halfPx + halfPx)) return;
    taken.push({ x, y, halfPx });
    pen.fillText(name, x, y);
  };
}

/** The colour of a device that needs attention. */
export function troubleOf(name) {
  const trouble = topics.safety.value?.troubled[name];
  if (!trouble || trouble.state === "removed") return null;
  const grave =
    trouble.state === "quarantined" ||
    trouble.reasons.some((one) => one === "EMERGENCY_STOP_ACTIVE" || one === "DEVICE_FAULT");
  return grave ? COLOUR.bad : COLOUR.warnMark;
}

export const selectedTask = () => topics.tasks.value?.placed.find((task) => task.id === route.value.task);
export const selectedName = () => route.value.device ?? route.value.station ?? selectedTask()?.location;

/** Of candidates [kind, name, x, y], the nearest to the point within reach. */
export function nearest(candidates, x, y, reachPx) {
  let best = null;
  for (const [kind, name, atX, atY] of candidates) {
    const apartPx = Math.hypot(atX - x, atY - y);
    if (apartPx < reachPx) [best, reachPx] = [[kind, name], apartPx];
  }
  return best;
}
