import { useLayoutEffect, useState } from "./html.js";

/** One value that components and canvases can follow. */
export class Cell {
  watchers = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of [...this.watchers]) watcher(value);
  }

  /** Returns the call that ends the watch. */
  watch(watcher) {
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }
}

export function useCell(cell) {
  const [, redraw] = useState();
  const seen = cell.value;
  useLayoutEffect(() => {
    if (cell.value !== seen) redraw({});
    return cell.watch(() => redraw({}));
  }, [cell]);
  return seen;
}
