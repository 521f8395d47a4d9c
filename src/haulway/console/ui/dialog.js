// The form of an action. It is not the browser's modal dialog, which would put Stop all out of reach.
import { useCell } from "../core/cell.js";
import { classes, html, useLayoutEffect, useRef, useState } from "../core/html.js";
import { t } from "../core/language.js";
import { staleSince } from "../core/live.js";
import { explain } from "../core/words.js";
import { asking, carryOut, whyNot } from "./action.js";
import { Notice } from "./parts.js";

const MAX_SUGGESTIONS = 2000;

/** A field is { name, label, type, value, optional, hint, half }, with `options` or `suggestions`. */
function Field({ name, label, type = "text", value, optional, hint, half, options, suggestions, ...limits }) {
  if (type === "checkbox") {
    return html`
      <label class="tick">
        <input type="checkbox" name=${name} required=${!optional} />
        <span>${label}</span>
      </label>
    `;
  }
  const id = `field-${name}`;
  const shared = { id, name, required: !optional, "aria-describedby": hint && `${id}-hint` };
  const control = options
    ? html`
        <select ...${shared}>
          ${options.map(
            ([key, shown]) => html`
              <option value=${key}>${shown ?? key}</option>
            `,
          )}
        </select>
      `
    : html`
        <input
          ...${shared}
          type=${type}
          defaultValue=${value}
          maxlength="200"
          list=${suggestions && `${id}-list`}
          autocomplete="off"
          spellcheck=${false}
          ...${limits}
        />
      `;
  return html`
    <div class=${classes("field", half && "half")}>
      <div>
        <label for=${id}>${label}</label>
        ${
          optional &&
          !options &&
          html`
            <span class="muted">${t("optional")}</span>
          `
        }
      </div>
      ${control}
      ${
        suggestions &&
        html`
          <datalist id="${id}-list">
            ${suggestions.slice(0, MAX_SUGGESTIONS).map(
              (one) => html`
                <option value=${one} />
              `,
            )}
          </datalist>
        `
      }
      ${
        hint &&
        html`
          <small id="${id}-hint">${hint}</small>
        `
      }
    </div>
  `;
}

function valueOf(input) {
  if (input.type === "checkbox") return input.checked;
  if (input.type === "file") return input.files[0];
  if (input.value.trim() === "") return undefined;
  return input.type === "number" ? input.valueAsNumber : input.value.trim();
}

/** Several faults come as a heading and one line for each. */
function Refused({ error }) {
  const [first, ...lines] = error.message.split("\n");
  if (!lines.length)
    return html`
      <${Notice} tone="bad">${explain(error)}<//>
    `;
  const each = (line) => explain({ message: line.trim() });
  return html`
    <${Notice} tone="bad">
      <strong>${each(first)}</strong>
      <ul>
        ${lines.map(
          (line) => html`
            <li>${each(line)}</li>
          `,
        )}
      </ul>
    <//>
  `;
}

/** Enter goes on to a field that is still needed, since a scanner ends each code with it. */
function nextOnEnter(event) {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input") || !event.target.value) return;
  const needed = event.currentTarget.querySelector("input:invalid");
  if (!needed || needed === event.target) return;
  event.preventDefault();
  needed.focus();
}

function Footer({ action, busy, close }) {
  useCell(staleSince);
  const refusal = whyNot(action);
  return html`
    <footer>
      <button type="button" class="button" onClick=${close}>${t("Back")}</button>
      <button
        class="button ${action.danger ? "danger" : "primary"}"
        disabled=${Boolean(refusal)}
        title=${refusal}
        aria-busy=${Boolean(busy)}
      >
        ${action.confirm ?? action.label}
      </button>
    </footer>
  `;
}

export function Dialog({ action }) {
  const form = useRef();
  const [{ busy, error }, setState] = useState({});
  const fields = (action.fields ?? []).filter(Boolean);
  const close = () => asking.value === action && asking.set(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    form.current.querySelector("input, select, button").focus();
    return () => setTimeout(() => document.activeElement === document.body && opener.focus());
  }, []);

  async function onSubmit(event) {
    event.preventDefault();
    if (busy) return;
    const values = Object.fromEntries(fields.map(({ name }) => [name, valueOf(form.current.elements[name])]));
    setState({ busy: true });
    await carryOut(action, values).then(close, (error) => setState({ error }));
  }

  return html`
    <div class="veil">
      <form
        class="dialog"
        role="dialog"
        aria-labelledby="dialog-title"
        ref=${form}
        onSubmit=${onSubmit}
        onKeyDown=${nextOnEnter}
      >
        <h2 id="dialog-title">${action.title ?? action.label}</h2>
        ${
          action.text &&
          html`
            <p>${action.text}</p>
          `
        }
        ${
          fields.length > 0 &&
          html`
            <div class="fields">
              ${fields.map(
                (field) => html`
                  <${Field} ...${field} />
                `,
              )}
            </div>
          `
        }
        <div role="alert">
          ${
            error &&
            html`
              <${Refused} error=${error} />
            `
          }
        </div>
        <${Footer} action=${action} busy=${busy} close=${close} />
      </form>
    </div>
  `;
}
