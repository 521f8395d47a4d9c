import { path, post } from "../core/api.js";
import { t } from "../core/language.js";
import * as field from "./fields.js";

const change = (name, what) => (values) => post(path`stations/${name}/${what}`, values);

export const readAgain = (name) => ({
  label: t("Read the tag again"),
  icon: "refresh",
  run: change(name, "read-again"),
  done: t("The reader was asked to read again."),
});

export const keyIn = (name) => ({
  label: t("Key in the pallet"),
  title: t("Which pallet is on {name}?", { name }),
  confirm: t("Confirm pallet"),
  icon: "scan",
  text: t("Scan or type the code on the pallet itself. It counts in place of the reader until the station is empty."),
  fields: [field.code("pallet", t("Pallet code"))],
  run: ({ pallet }) => post("arrivals", { station: name, pallet }),
  done: t("The pallet is recorded."),
});

export const reportRemoval = (name) => ({
  label: t("Report it removed"),
  title: t("Is {name} empty?", { name }),
  icon: "check",
  text: t("This station has no sensor. Once you confirm, another pallet may be brought to it."),
  run: () => post("removals", { station: name }),
  done: t("{name} is empty.", { name }),
});

export const reject = (name) => ({
  label: t("Send it away"),
  title: t("Send away the pallet on {name}", { name }),
  icon: "arrow",
  text: t("A new task takes it to a reject station. A task that expected its own pallet here ends as lost."),
  fields: [field.station("to", t("To"), { optional: true, hint: t("The nearest reject station, if left empty.") })],
  run: change(name, "reject"),
  done: (task) => t("Task {id} is created.", { id: task.id }),
});

export const takeOut = (name) => ({
  label: t("Take out of service"),
  title: t("Take {name} out of service", { name }),
  icon: "wrench",
  text: t("No more pallets are brought to it."),
  fields: [field.reason(true), field.tick("drain", t("Let the pallet that is on it leave"), true)],
  run: change(name, "out-of-service"),
  done: t("{name} is out of service.", { name }),
});

export const giveBack = (name) => ({
  label: t("Return to service"),
  icon: "play",
  run: change(name, "in-service"),
  done: t("{name} is back in service.", { name }),
});

/** `what` is { edges } or { area }. */
export const closeLanes = (what, value) => ({
  label: what.area ? t("Close its lanes") : t("Close lane"),
  icon: "lane",
  text: t(
    "Vehicles go round, or wait. One that has already been given the lane still drives it: closing is not a stop.",
  ),
  fields: [{ name: "name", label: t("Reason"), value }],
  run: (values) => post("closures", { ...values, ...what }),
  done: t("Closed."),
});

export const openLanes = (name) => ({
  label: t("Open again"),
  title: t("Open the lanes of “{name}”?", { name }),
  icon: "check",
  text: t("Make sure that they are clear. Vehicles may drive onto them at once."),
  blocked: name.startsWith("safety: ") ? t("This closure ends with its stop or lock.") : undefined,
  run: () => post(path`closures/${name}/open`),
  done: t("Opened."),
});
