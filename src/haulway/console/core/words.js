// The server's codes as people read them. A tone says how much attention one needs: none, "warn" or "bad".
import { said, t, text } from "./language.js";

export const TASK = {
  pending: [text("Waiting"), "quiet", "clock"],
  running: [text("Under way"), "active", "arrow"],
  held: [text("Held"), "warn", "pause"],
  done: [text("Delivered"), "quiet", "check"],
  cancelled: [text("Cancelled"), "quiet", "close"],
};

const CANCELLING = [text("Cancelling"), "active", "close"];
export const taskLook = (task) => (task.cancelling ? CANCELLING : TASK[task.status]);

export const GATE = {
  starting: [text("Starting"), "quiet", "clock"],
  open: [text("Running"), "quiet", "play"],
  held: [text("Stopped"), "warn", "pause"],
  stopping: [text("Stopping"), "bad", "stop"],
  latched: [text("Latched"), "bad", "lock"],
  recovering: [text("Recovering"), "warn", "refresh"],
  shutting_down: [text("Shutting down"), "warn", "stop"],
  unknown: [text("Unknown"), "bad", "offline"],
};
export const gateState = (safety) => (safety.state === "open" && safety.dispatch_held ? "held" : safety.state);

export const DEVICE = {
  open: [text("Ready"), "quiet", "check"],
  observing: [text("Not yet seen"), "warn", "clock"],
  blocked: [text("Blocked"), "warn", "warning"],
  quarantined: [text("In quarantine"), "bad", "lock"],
  recovering: [text("Recovering"), "warn", "refresh"],
  removed: [text("Out of service"), "quiet", "wrench"],
};

export const RECOVERY = {
  recovered: [text("Cleared"), "quiet", "check"],
  verified_but_still_blocked: [text("Passed"), "quiet", "check"],
  blocker_remains: [text("Still blocked"), "bad", "warning"],
  epoch_mismatch: [text("Something has changed: look again"), "warn", "warning"],
  nothing_to_recover: [text("Nothing to recover"), "quiet", "check"],
};

const KINDS = {
  agv: text("Vehicle"),
  vehicle: text("Vehicle"),
  lift: text("Hoist"),
  conveyor: text("Conveyor"),
  door: text("Door"),
  fleet: text("Vendor fleet"),
  cell: text("Work cell"),
  stop_input: text("Stop input"),
};
export const kindName = (kind) => t(KINDS[kind.endsWith(" fleet") ? "fleet" : kind] ?? kind);
export const kindIcon = (kind) =>
  ({ agv: "vehicle", vehicle: "vehicle", lift: "lift", conveyor: "conveyor" })[kind] ?? "device";

export const ROLES = {
  observer: text("Observer"),
  operator: text("Operator"),
  "safety-admin": text("Safety administrator"),
};

export const person = (principal) => (principal === "anonymous" ? t("someone") : principal);

const CHECK_LINK = text("Check its power and its network.");
const FIND_MOVER = text("Find out who moves it, and stop it.");
const REASONS = {
  EMERGENCY_STOP_ACTIVE: [text("Emergency stop"), text("Remove the danger, and release the stop on the spot.")],
  PROTECTIVE_STOP_ACTIVE: [text("Protective stop"), text("Clear its protective field or close its guard.")],
  STOP_UNCONFIRMED: [text("Stop not proved"), text("Make sure that it stands still, and bring its link back.")],
  OUTCOME_UNKNOWN: [
    text("Outcome unknown"),
    text("See what it did. If it was handling a pallet, confirm where that is."),
  ],
  UNACCOUNTED_ACTIVITY: [text("Moved without a command"), FIND_MOVER],
  STILL_MOVING: [text("Still moving"), FIND_MOVER],
  DEVICE_FAULT: [text("Fault"), text("Remove the cause, then reset the fault.")],
  DEVICE_DISCONNECTED: [text("Disconnected"), CHECK_LINK],
  SAFETY_STATE_STALE: [text("Silent"), CHECK_LINK],
  SAFETY_STATE_UNKNOWN: [text("State unknown"), text("Find out why it does not report.")],
  DEVICE_NOT_READY: [text("Not ready"), text("Enable it, or set it to automatic.")],
  DEVICE_UNAVAILABLE: [text("Driver not running"), text("Read the server's log.")],
  HARDWARE_UNSAFE: [text("Unsafe"), text("Attend to the hardware.")],
  MAINTENANCE_LOCK: [text("Locked"), text("Have the lock released.")],
  OUT_OF_SERVICE: [text("Out of service"), text("Return it to service when it is fit.")],
  WORKER_RUNNING: [text("A command is still running"), text("Stop again, or take it out of service.")],
};
export const reasonName = (reason) => (REASONS[reason] ? t(REASONS[reason][0]) : reason);
export const reasonRemedy = (reason) => REASONS[reason] && t(REASONS[reason][1]);

/** A device's badge, from its state and its blockers' reasons. The first reason says most. */
export function deviceLook(state, reasons) {
  const [label, tone, icon] = DEVICE[state];
  if (state !== "blocked" || !REASONS[reasons[0]]) return [label, tone, icon];
  const grave = ["EMERGENCY_STOP_ACTIVE", "DEVICE_FAULT", "HARDWARE_UNSAFE"].includes(reasons[0]);
  return [REASONS[reasons[0]][0], grave ? "bad" : tone, icon];
}

export function explain(error) {
  if (error.reason === "NO_ANSWER")
    return t("The server did not answer. If this was a command, check whether it was carried out.");
  return said(error.message) || error.reason;
}
