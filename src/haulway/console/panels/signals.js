import { useRead } from "../core/api.js";
import { html } from "../core/html.js";
import { t } from "../core/language.js";
import { Section } from "../ui/parts.js";

/** Keyed by its value, so that it flashes once with each change: that is what an I/O checkout looks for. */
export function SignalValue({ value }) {
  if (value === null)
    return html`
      <span class="signal unknown">${t("Unknown")}</span>
    `;
  if (typeof value !== "boolean")
    return html`
      <code key=${value} class="signal">${value === "" ? "–" : value}</code>
    `;
  return html`
    <span key=${value} class="signal lamp ${value ? "on" : "off"}">${value ? t("On") : t("Off")}</span>
  `;
}

export function SignalsOf({ device }) {
  const { data, error } = useRead("signals", { device }, 0.5);
  if (!data?.items.length) return null;
  return html`
    <${Section} title=${t("Signals")}>
      <dl class="facts signals">
        ${data.items.map(
          (one) => html`
            <dt title=${one.meaning}><code>${one.signal}</code></dt>
            <dd><${SignalValue} value=${error ? null : one.value} /></dd>
          `,
        )}
      </dl>
    <//>
  `;
}
