import { get, path, post } from "../core/api.js";
import { t } from "../core/language.js";
import { topics } from "../core/live.js";
import * as field from "./fields.js";

/** The hold after Stop all is named "". A stop that came while this was being confirmed is not undone. */
export const resume = (scope, seenEpoch = topics.safety.value.epoch) => ({
  label: t("Resume"),
  title: scope ? t("Resume {name}?", { name: scope }) : t("Resume dispatch?"),
  confirm: t("Resume now"),
  icon: "play",
  text: t("Vehicles and machines start to move at once. Make sure that everybody is clear of them."),
  async run() {
    if ((await get("safety")).epoch !== seenEpoch) throw new Error(t("Something has changed: look again"));
    return post("dispatch/resume", { scope });
  },
  done: t("Resumed."),
});

/** `what` is { area } or { devices }. */
export const stopPart = (what) => ({
  label: t("Stop"),
  icon: "stop",
  stops: true,
  async run() {
    const report = await post("safety/stop", what);
    if (!report.proved)
      throw new Error(
        `${t("The stop is NOT confirmed.")} ${t("If anyone is in danger, press the hard-wired emergency stop.")}`,
      );
    return report;
  },
  done: (report) => t("{name} has proved that it stands still.", { name: report.scope }),
});

export const lock = (what) => ({
  label: t("Lock"),
  title: t("Lock {name} for maintenance", { name: what.area ?? what.devices[0] }),
  icon: "lock",
  text: t(
    "Nobody can command it until the lock is released. Stop it first: a lock does not, and it does not replace locking out the power.",
  ),
  fields: [field.code("name", t("Name of the lock, such as a work order")), field.reason()],
  run: (values) => post("safety/locks", { ...values, ...what }),
  done: t("Locked."),
});

export const unlock = (name) => ({
  label: t("Release lock"),
  title: t("Release the lock {name}?", { name }),
  icon: "lock",
  text: t("Make sure that nobody is still working behind it."),
  run: () => post(path`safety/locks/${name}/release`),
  done: t("The lock is released."),
});

export const acknowledge = (id) => ({
  label: t("Acknowledge"),
  icon: "check",
  run: () => post(path`alarms/${id}/acknowledge`),
});
