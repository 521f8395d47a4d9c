// What both reports are built from. The files of this folder are joined into one script, this one first.

const packed = Uint8Array.from(atob(document.getElementById("data").textContent), (letter) => letter.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
await document.fonts.load("500 12px Inter"); // a canvas does not wait for it

const rootStyle = getComputedStyle(document.documentElement);
const colour = (name) => rootStyle.getPropertyValue(`--${name}`).trim();
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const smallest = (values) => -largest(values.map((value) => -value));
const range = (count) => Array.from({ length: count }, (_, at) => at);

/** Children that are strings become text nodes, never markup: whatever a user typed stays text. */
function fillIn(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node[key] = value;
    else if (value != null) node.setAttribute(key, value);
  }
  for (const child of children.flat(3)) if (child || child === 0) node.append(child);
  return node;
}
const el = (tag, attributes = {}, ...children) => fillIn(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fillIn(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value) => Math.round(value).toLocaleString("en");
const rate = (value) => (value < 10 && value % 1 ? value.toFixed(1) : number(value));
const percent = (share) => `${Math.round(share * 100)}%`;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const two = (value) => String(Math.floor(value)).padStart(2, "0");
const hourAndMinute = (timeS) => `${Math.floor(timeS / 3600)}:${two((timeS / 60) % 60)}`;
const clock = (timeS) => `${hourAndMinute(timeS)}:${two(timeS % 60)}`;

function duration(spanS) {
  if (spanS == null) return "–";
  const s = Math.round(spanS);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min${s % 60 ? ` ${s % 60} s` : ""}`;
  return `${Math.floor(s / 3600)} h${s % 3600 < 60 ? "" : ` ${Math.floor(s / 60) % 60} min`}`;
}

const card = (id, title, note, tools, ...content) =>
  el(
    "section",
    { class: "card", id },
    el(
      "header",
      {},
      el("h2", {}, title),
      el("span", { class: "muted" }, note),
      tools && el("div", { class: "tools" }, tools),
    ),
    content,
  );

const stat = (label, value, unit) =>
  el(
    "div",
    { class: "stat" },
    el("span", { class: "label" }, label),
    el("span", { class: "value" }, value, unit && el("small", {}, unit)),
  );

const legend = (items) =>
  el(
    "ul",
    { class: "legend" },
    items.map(([mark, label, style]) => el("li", {}, el("i", { class: `mark-${mark}`, style }), label)),
  );

const about = () =>
  el(
    "p",
    { class: "about muted" },
    data.about.map((fact) => el("span", {}, fact)),
  );

const ICONS = {
  figures: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  play: "M8 5l11 7-11 7z",
  pause: "M8 5v14M16 5v14",
};
const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));

const verdict = (sentences, note, grave) =>
  el(
    "section",
    { class: `card verdict${grave ? " warn" : ""}`, id: "verdict" },
    el("span", { class: "symbol" }, icon(grave ? "warning" : "figures")),
    el(
      "div",
      {},
      sentences.map((sentence) => el("h1", {}, sentence)),
      el("p", { class: "muted" }, note),
    ),
  );

const troubles = (lines) =>
  lines.length > 0 &&
  el(
    "div",
    { class: "notice bad", role: "alert" },
    icon("warning"),
    el(
      "div",
      {},
      lines.map((line) => el("p", {}, line)),
    ),
  );

/** Columns are [title, class]. */
const table = (columns, rows, marked = () => false) =>
  el(
    "div",
    { class: "table" },
    el(
      "table",
      {},
      el(
        "thead",
        {},
        el(
          "tr",
          {},
          columns.map(([title, kind]) => el("th", { class: kind }, title)),
        ),
      ),
      el(
        "tbody",
        {},
        rows.map((row, index) =>
          el(
            "tr",
            { class: marked(index) ? "selected" : null },
            row.map((cell, at) => el("td", { class: columns[at][1] }, cell)),
          ),
        ),
      ),
    ),
  );

/** Options are [value, label]. */
function tabs(label, options, chosen, choose) {
  const press = (value) =>
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", options[at][0] === value));
  const buttons = options.map(([value, text]) => el("button", { onclick: () => (press(value), choose(value)) }, text));
  press(chosen);
  return el("div", { class: "tabs", role: "group", "aria-label": label }, buttons);
}

/** Calls `draw` once the node has a width, and whenever that changes. */
function onWidth(node, draw) {
  let drawnPx = 0;
  new ResizeObserver(() => node.clientWidth !== drawnPx && (drawnPx = node.clientWidth) > 0 && draw()).observe(node);
}

/** A pen that draws in CSS pixels on the cleared canvas. */
function penOf(canvas, widthPx, heightPx) {
  const [ratio, pen] = [devicePixelRatio, canvas.getContext("2d")];
  const size = [Math.round(widthPx * ratio), Math.round(heightPx * ratio)];
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  pen.reset();
  pen.scale(ratio, ratio);
  return pen;
}

const show = (...sections) => document.querySelector("main").replaceChildren(...sections.flat().filter(Boolean));
