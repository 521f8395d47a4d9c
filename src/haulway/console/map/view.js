// Pan and zoom. The world is in metres with y up; the screen is in CSS pixels with y down.
const MAX_PX_PER_M = 160;
const CLICK_SLIP_PX = 6;
const KEY_STEP_PX = 80;

export class View {
  width = 0;
  height = 0;
  scale = 1; // pixels for a metre
  left = 0; // where the world's origin is on the screen
  top = 0;

  x = (worldX) => this.left + worldX * this.scale;
  y = (worldY) => this.top - worldY * this.scale;
  world = (x, y) => ({ x: (x - this.left) / this.scale, y: (this.top - y) / this.scale });
  shows = (x, y, margin) => x > -margin && y > -margin && x < this.width + margin && y < this.height + margin;

  fit(box, padding) {
    const [width, height] = [this.width - padding.left - padding.right, this.height - padding.top - padding.bottom];
    this.scale = Math.max(
      Math.min(width / (box.right - box.left), height / (box.top - box.bottom), MAX_PX_PER_M / 3),
      1e-6,
    );
    this.left = padding.left + width / 2 - ((box.left + box.right) / 2) * this.scale;
    this.top = padding.top + height / 2 + ((box.top + box.bottom) / 2) * this.scale;
  }

  pan(byX, byY) {
    this.left += byX;
    this.top += byY;
  }

  zoom(factor, x = this.width / 2, y = this.height / 2) {
    factor = Math.min(Math.max(factor, this.leastScale / this.scale), MAX_PX_PER_M / this.scale);
    this.scale *= factor;
    this.left = x + (this.left - x) * factor;
    this.top = y + (this.top - y) * factor;
  }
}

/** Lets mouse, fingers and keys move a view. */
export function steer(element, view, { moved, clicked, hovered, reset }) {
  const pointers = new Map();
  let slipPx = 0;
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    slipPx = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  };
  element.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!pointers.has(pointerId)) return hovered(x, y);
    const [oldX, oldY] = pointers.get(pointerId);
    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, [x, y]);
    slipPx += Math.hypot(x - oldX, y - oldY);
    if (slipPx < CLICK_SLIP_PX) return;
    view.pan((x - oldX) / pointers.size, (y - oldY) / pointers.size);
    if (other) {
      const apart = (atX, atY) => Math.hypot(atX - other[0], atY - other[1]) || 1;
      view.zoom(apart(x, y) / apart(oldX, oldY), (x + other[0]) / 2, (y + other[1]) / 2);
    }
    moved();
  };
  element.onpointerup = (event) => {
    if (pointers.delete(event.pointerId) && slipPx < CLICK_SLIP_PX) clicked(event.offsetX, event.offsetY);
  };
  element.onpointercancel = (event) => pointers.delete(event.pointerId);
  element.onwheel = (event) => {
    event.preventDefault();
    view.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
    moved();
  };
  element.onkeydown = (event) => {
    const step = {
      ArrowLeft: () => view.pan(KEY_STEP_PX, 0),
      ArrowRight: () => view.pan(-KEY_STEP_PX, 0),
      ArrowUp: () => view.pan(0, KEY_STEP_PX),
      ArrowDown: () => view.pan(0, -KEY_STEP_PX),
      PageUp: () => view.zoom(1.5), // not a character: those belong to the scanner
      PageDown: () => view.zoom(1 / 1.5),
      Home: reset,
    }[event.key];
    if (!step) return;
    event.preventDefault();
    step();
    if (step !== reset) moved();
  };
}
