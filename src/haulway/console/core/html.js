// Templates make elements and text nodes, never markup: whatever a user typed stays text.
// They drop white space at the ends of lines, so a space that matters goes inside a string.
import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export { render } from "../vendor/preact.js";
export { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";
export const html = htm.bind(h);

export const classes = (...names) => names.filter(Boolean).join(" ");
