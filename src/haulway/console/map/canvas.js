// Shows a scene in three layers, and paints each only when it is old: the ground changes with the view, the
// back with the stations, and the front with every frame.
//
// A scene has `frame(view)`, which gives the box to fit, `padding`, `pick(x, y, view)`, `paintGround`,
// `paintBack` and `paintFront`, and `follows`: the topics that its back shows.
import { useCell } from "../core/cell.js";
import { html, useEffect, useRef } from "../core/html.js";
import { t } from "../core/language.js";
import { hurry, staleSince, topics, useTopic } from "../core/live.js";
import { inspect, route } from "../core/route.js";
import { Icon } from "../ui/icon.js";
import { COLOUR } from "./marks.js";
import { steer, View } from "./view.js";

const [FRONT, BACK, GROUND] = [0, 1, 2];
const FRONT_TOPICS = ["vehicles", "carriers", "safety", "tasks", "alarms"];
const RETURN_MARGIN_PX = 24;

class Stage {
  view = new View();
  fitted = true;
  ground = document.createElement("canvas");
  oldFrom = GROUND;

  constructor(back, front, scene) {
    Object.assign(this, { back, front, scene });
    const { view } = this;
    steer(front, view, {
      moved: () => this.moved(),
      reset: () => this.fit(),
      clicked: (x, y) => inspect(...(scene.pick(x, y, view) ?? [null])),
      hovered(x, y) {
        const picked = scene.pick(x, y, view);
        front.style.cursor = picked ? "pointer" : "";
        front.title = picked?.[1] ?? "";
      },
    });
    const resizes = new ResizeObserver(() => this.resize());
    resizes.observe(front);
    scene.changed = () => this.repaint(GROUND);
    this.endings = [
      () => resizes.disconnect(),
      route.watch(() => this.repaint(BACK)),
      ...scene.follows.map((name) => topics[name].watch(() => this.repaint(BACK))),
      ...FRONT_TOPICS.map((name) => topics[name].watch(() => this.repaint(FRONT))),
    ];
    document.fonts.ready.then(scene.changed);
    hurry();
  }

  close() {
    for (const end of this.endings) end();
    cancelAnimationFrame(this.request);
    this.scene.changed = () => {};
  }

  resize() {
    const { view, front, back } = this;
    view.pan((front.clientWidth - view.width) / 2, (front.clientHeight - view.height) / 2);
    [view.width, view.height] = [front.clientWidth, front.clientHeight];
    for (const canvas of [this.ground, back, front]) {
      [canvas.width, canvas.height] = [view.width * devicePixelRatio, view.height * devicePixelRatio].map(Math.round);
    }
    if (this.fitted) this.fit(this.box);
    this.oldFrom = GROUND;
    this.paint(); // at once, since a resized canvas is blank
  }

  fit(box) {
    const { view, scene } = this;
    [this.box, this.fitted] = [box, true];
    view.fit(scene.frame(view), scene.padding);
    view.leastScale = view.scale / 2;
    if (box) view.fit(box, scene.padding);
    this.repaint(GROUND);
  }

  zoom(factor) {
    this.view.zoom(factor);
    this.moved();
  }

  moved() {
    this.fitted = false;
    this.repaint(GROUND);
  }

  /** Brings what was just selected into sight, if it is not. */
  reveal({ x, y }) {
    const { view } = this;
    if (!view.width || view.shows(view.x(x), view.y(y), -RETURN_MARGIN_PX)) return;
    view.pan(view.width / 2 - view.x(x), view.height / 2 - view.y(y));
    this.moved();
  }

  repaint(layer) {
    this.oldFrom = Math.max(this.oldFrom, layer);
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      this.paint();
    });
  }

  paint() {
    if (!this.view.width || !this.view.height) return;
    const { width, height } = this.view;
    if (this.oldFrom >= GROUND) {
      const pen = this.#cleared(this.ground);
      pen.fillStyle = COLOUR.paper;
      pen.fillRect(0, 0, width, height);
      this.scene.paintGround(pen, this.view);
    }
    if (this.oldFrom >= BACK) {
      const pen = this.#cleared(this.back, { alpha: false });
      pen.drawImage(this.ground, 0, 0, width, height);
      this.scene.paintBack(pen, this.view);
    }
    this.oldFrom = FRONT;
    const moving = this.scene.paintFront(this.#cleared(this.front), this.view);
    if (moving) this.repaint(FRONT);
  }

  #cleared(canvas, options) {
    const pen = canvas.getContext("2d", options);
    pen.reset();
    pen.scale(canvas.width / this.view.width, canvas.height / this.view.height);
    return pen;
  }
}

/** A drawing without its data would pass for an empty plant. */
function Unknown() {
  const [vehicles, stale] = [useTopic("vehicles"), useCell(staleSince) !== null];
  if (vehicles || !stale) return null;
  return html`
    <p class="unknown">${t("Where pallets and vehicles are is not known.")}</p>
  `;
}

/** `box` is the part to show, and `spot` a point to keep in sight. */
export function Canvas({ scene, label, box, spot }) {
  const [back, front, stage] = [useRef(), useRef(), useRef()];
  useEffect(() => {
    const own = (stage.current = new Stage(back.current, front.current, scene));
    return () => own.close();
  }, [scene]);
  useEffect(() => stage.current.fit(box), [scene, box]);
  useEffect(() => void (spot && stage.current.reveal(spot)), [spot]);
  const tool = (icon, name, onClick) => html`
    <button aria-label=${name} title=${name} onClick=${onClick}><${Icon} name=${icon} /></button>
  `;
  return html`
    <div class="canvas">
      <canvas ref=${back} aria-hidden="true" />
      <canvas ref=${front} tabindex="0" role="img" aria-label=${label} />
      <${Unknown} />
      <div class="zoom">
        ${tool("plus", t("Zoom in"), () => stage.current.zoom(1.5))}
        ${tool("minus", t("Zoom out"), () => stage.current.zoom(1 / 1.5))}
        ${tool("fit", t("Show all"), () => stage.current.fit(box))}
      </div>
    </div>
  `;
}

/** Items are [the class of a mark, its meaning]. */
export const Legend = ({ items }) => html`
  <ul class="legend">
    ${items.map(
      ([mark, meaning]) => html`
        <li>
          <i class="mark-${mark}" />
          ${meaning}
        </li>
      `,
    )}
  </ul>
`;
