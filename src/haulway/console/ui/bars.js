import { html } from "../core/html.js";

const GRID_LINES = 4;
const MOST_LABELS = 6;

/** Bars are { label, value, title }. `steps` are the values that may lie between two grid lines. */
export function Bars({ bars, steps, format }) {
  const most = Math.max(...bars.map((bar) => bar.value ?? 0));
  const step = steps.find((one) => one * GRID_LINES >= most) ?? Math.ceil(most / GRID_LINES);
  const every = Math.ceil(bars.length / MOST_LABELS);
  const lines = Array.from({ length: GRID_LINES + 1 }, (_, at) => (GRID_LINES - at) * step);
  return html`
    <div class="bars">
      <div class="grid" aria-hidden="true">
        ${lines.map(
          (value) => html`
            <div><span>${value ? format(value) : 0}</span></div>
          `,
        )}
      </div>
      <ol>
        ${bars.map(
          (bar, at) => html`
            <li title=${bar.title} aria-label=${bar.title}>
              <i style=${{ height: `${(100 * (bar.value ?? 0)) / (step * GRID_LINES)}%` }} />
              ${
                at % every === 0 &&
                html`
                  <span>${bar.label}</span>
                `
              }
            </li>
          `,
        )}
      </ol>
    </div>
  `;
}
