import { html } from "../core/html.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// Strokes on a grid of 24.
const PATHS = {
  overview: "M12 3 3 7.5l9 4.5 9-4.5zM3 12l9 4.5 9-4.5M3 16.5 12 21l9-4.5",
  map: "M9 4 3 6.5V20l6-2.5 6 2.5 6-2.5V4l-6 2.5zM9 4v13.5M15 6.5V20",
  tasks: "M9 6h12M9 12h12M9 18h12M3.5 6h1M3.5 12h1M3.5 18h1",
  alarms: "M6 10a6 6 0 0 1 12 0c0 5 2 7 2 7H4s2-2 2-7M10 20.5h4",
  safety: "M12 3 4.5 6v6c0 4.5 3.2 7.5 7.5 9 4.3-1.5 7.5-4.5 7.5-9V6zM9 12l2.2 2.2L15.2 10",
  device: "M6 6h12v12H6zM10 10h4v4h-4zM9.5 3v3M14.5 3v3M9.5 18v3M14.5 18v3M3 9.5h3M3 14.5h3M18 9.5h3M18 14.5h3",
  figures: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  vehicle: `M3 11h18v5H3zM8 11V5h8v6${ring(7, 18.5, 1.5)}${ring(17, 18.5, 1.5)}`,
  lift: "M5 3h14v18H5zM9.5 10 12 7l2.5 3M9.5 14l2.5 3 2.5-3",
  conveyor: "M6 13h12a3 3 0 0 1 0 6H6a3 3 0 0 1 0-6M9 13V6h6v7M7 16h.1M12 16h.1M17 16h.1",
  pallet: "M6 4h12v11H6zM12 4v4M3 18h18M5 18v2.5M12 18v2.5M19 18v2.5",
  station: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5M9.5 9.5h5v5h-5z",
  lane: "M7 3 4 21M17 3l3 18M12 4v3M12 10.5v3M12 17v3",
  stop: "M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM8 12h8",
  play: "M7 4.5v15L19 12z",
  pause: "M8.5 5v14M15.5 5v14",
  check: "m5 12.5 4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6 6 18",
  clock: `${ring(12, 12, 9)}M12 7v5l3 2`,
  arrow: "M4 12h16M14 6l6 6-6 6",
  up: "M12 20V4M6 10l6-6 6 6",
  warning: "M12 4 2.5 20h19zM12 10v4.5M12 17.2v.1",
  info: `${ring(12, 12, 9)}M12 11v5.5M12 7.8v.1`,
  lock: "M5 11h14v9.5H5zM8 11V7.5a4 4 0 0 1 8 0V11",
  refresh: "M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 3.5v5h-5",
  wrench: "M14 4.2a5 5 0 0 0-3.6 6.4L3.5 17.5l3 3 6.9-6.9A5 5 0 0 0 19.8 8l-3.3 3-2.5-1-1-2.5z",
  offline:
    "M3 3l18 18M5 12a10 10 0 0 1 4-2.5M14 9.2a10 10 0 0 1 5 2.8M8.5 15.5a5 5 0 0 1 6-.8M12 19v.1M2 8.5a15 15 0 0 1 3.5-2.3M10.5 5a15 15 0 0 1 11.5 3.5",
  scan: "M3 8V4h4M17 4h4v4M21 16v4h-4M7 20H3v-4M7.5 8.5v7M11 8.5v7M13.5 8.5v7M16.5 8.5v7",
  search: `${ring(11, 11, 6.5)}M16 16l4.5 4.5`,
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M4 15v5h16v-5",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M4 15v5h16v-5",
  user: `${ring(12, 8, 4)}M4.5 20.5a7.5 6 0 0 1 15 0`,
  globe: `${ring(12, 12, 9)}M3 12h18M12 3c-5 5-5 13 0 18M12 3c5 5 5 13 0 18`,
  leave: "M10 4H4v16h6M9 12h12M17 8l4 4-4 4",
  bolt: "M13 3 5 13.5h6.5L11 21l8-10.5h-6.5z",
  pin: `M12 21s7-6 7-11.5a7 7 0 0 0-14 0C5 15 12 21 12 21${ring(12, 9.5, 2.2)}`,
};

export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>
`;
