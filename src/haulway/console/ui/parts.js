// The pieces that every page is made of.
import { NOTHING, number } from "../core/format.js";
import { classes, html, useState } from "../core/html.js";
import { t } from "../core/language.js";
import { href, inspect, route, withPanel } from "../core/route.js";
import { site } from "../core/session.js";
import { explain } from "../core/words.js";
import { Icon } from "./icon.js";

const ROWS_AT_ONCE = 100;

/** A state is always a word and a shape too, never a colour alone. */
export const Badge = ({ look: [label, tone, icon] }) => html`
  <span class="badge ${tone}">
    <${Icon} name=${icon} />
    ${t(label)}
  </span>
`;

export const PageHead = ({ title, children }) => html`
  <div class="page-head">
    <h1>${title}</h1>
    ${children}
  </div>
`;

export const Card = ({ title, note, tools, kind, children }) => html`
  <section class=${classes("card", kind)} aria-label=${title}>
    ${
      title &&
      html`
        <header>
          <h2>${title}</h2>
          ${
            note &&
            html`
              <span class="muted">${note}</span>
            `
          }
          <div class="tools">${tools}</div>
        </header>
      `
    }
    ${children}
  </section>
`;

export const Section = ({ title, children }) => html`
  <section class="section">
    <h3>${title}</h3>
    ${children}
  </section>
`;

export const Empty = ({ icon, title, children }) => html`
  <div class="empty">
    <${Icon} name=${icon} />
    <strong>${title}</strong>
    ${
      children &&
      html`
        <p>${children}</p>
      `
    }
  </div>
`;

export const Notice = ({ tone = "quiet", children }) => html`
  <div class="notice ${tone}">
    <${Icon} name=${tone === "quiet" ? "info" : "warning"} />
    <div>${children}</div>
  </div>
`;

/** What stands in for data that has not come, or above data that could not be read again. */
export function Pending({ read = {} }) {
  if (read.error?.reason === "NO_ANSWER")
    return html`
      <${Notice} tone="warn">${t("This could not be read from the server.")}<//>
    `;
  if (read.error)
    return html`
      <${Notice} tone="warn">${explain(read.error)}<//>
    `;
  return read.data
    ? null
    : html`
        <div class="empty muted">${t("Loading…")}</div>
      `;
}

export const Facts = ({ rows }) => html`
  <dl class="facts">
    ${rows.filter(Boolean).map(
      ([name, value]) => html`
        <dt>${name}</dt>
        <dd>${value ?? NOTHING}</dd>
      `,
    )}
  </dl>
`;

export function Stat({ label, value, unit, note, tone, to }) {
  return html`
    <${to ? "a" : "div"} class=${classes("stat", tone)} href=${to && href(to)}>
      <span class="label">
        ${
          tone &&
          html`
            <${Icon} name="warning" />
          `
        }${label}
      </span>
      <span class="value">
        ${value ?? NOTHING}${
          unit &&
          html`
            <small>${unit}</small>
          `
        }
      </span>
      ${
        note &&
        html`
          <span class="muted">${note}</span>
        `
      }
    <//>
  `;
}

/** A name that opens its panel, if it has one. */
export function Name({ name, kind = site.value.kindOf(name) }) {
  if (!name) return NOTHING;
  return kind
    ? html`
        <a class="name" href=${href(withPanel(kind, name))}>${name}</a>
      `
    : html`
        <span class="name">${name}</span>
      `;
}

export const Trip = ({ from, to }) => html`
  <span class="trip">
    <span>${from}</span>
    <${Icon} name="arrow" />
    <span>${to}</span>
  </span>
`;

export const Tabs = ({ label, options, value, onChange }) => html`
  <div class="tabs" role="group" aria-label=${label}>
    ${options.map(
      ([key, name]) => html`
        <button type="button" aria-pressed=${key === value} onClick=${() => onChange(key)}>${name}</button>
      `,
    )}
  </div>
`;

export const SearchBox = ({ label, value, onInput }) => html`
  <label class="search">
    <${Icon} name="search" />
    <input
      type="search"
      aria-label=${label}
      placeholder=${label}
      maxlength="64"
      value=${value}
      onInput=${(event) => onInput(event.target.value)}
    />
  </label>
`;

/** Columns are [title, cell, class]. `opens` gives the panel that a click on a row opens, as [kind, name]. */
export function Table({ columns, rows, opens, atOnce = ROWS_AT_ONCE }) {
  const [shown, setShown] = useState(atOnce);
  columns = columns.filter(Boolean);
  const line = (row, at) => {
    const [kind, name] = opens?.(row) ?? [];
    const onClick = (event) => kind && !event.target.closest("a, button") && inspect(kind, name);
    return html`
      <tr
        key=${name ?? at}
        class=${classes(kind && "opens", kind && route.value[kind] === name && "selected")}
        onClick=${onClick}
      >
        ${columns.map(
          ([, cell, style]) => html`
            <td class=${style}>${cell(row) ?? NOTHING}</td>
          `,
        )}
      </tr>
    `;
  };
  return html`
    <div class="table">
      <table>
        <thead>
          <tr>
            ${columns.map(
              ([title, , style]) => html`
                <th scope="col" class=${style}>${title}</th>
              `,
            )}
          </tr>
        </thead>
        <tbody>${rows.slice(0, shown).map(line)}</tbody>
      </table>
      ${
        rows.length > shown &&
        html`
          <button class="more" onClick=${() => setShown(shown + ROWS_AT_ONCE)}>
            ${t("Show more ({count} left)", { count: number(rows.length - shown) })}
          </button>
        `
      }
    </div>
  `;
}

/** Pages by cursor. `trail` holds the cursors of the pages that were passed. */
export function Pager({ trail, next, onChange }) {
  if (!trail.length && !next) return null;
  return html`
    <footer class="pager">
      <span class="muted">${t("Page {page}", { page: trail.length + 1 })}</span>
      <button class="button" disabled=${!trail.length} onClick=${() => onChange(trail.slice(0, -1))}>
        ${t("Newer")}
      </button>
      <button class="button" disabled=${!next} onClick=${() => onChange([...trail, next])}>${t("Older")}</button>
    </footer>
  `;
}
