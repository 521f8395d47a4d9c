// Fields that several actions ask for.
import { t } from "../core/language.js";
import { site } from "../core/session.js";

export const reason = (optional = false) => ({ name: "reason", label: t("Reason"), optional });
export const station = (name, label, more) => ({ name, label, suggestions: site.value.stationNames, ...more });
export const code = (name, label, more) => ({ name, label, maxlength: 64, ...more });
export const tick = (name, label, optional = false) => ({ name, label, type: "checkbox", optional });
export const priority = (value, more) => ({
  ...{ name: "priority", label: t("Priority"), type: "number", min: -1000, max: 1000, value },
  hint: t("A higher one goes first."),
  ...more,
});
