// For each kind of alarm: its title, and the steps of its remedy. A step is [what to do or see, ...actions].
import { said, t, text } from "../core/language.js";
import { site } from "../core/session.js";
import * as devices from "./devices.js";
import * as stations from "./stations.js";
import * as tasks from "./tasks.js";

const look = ({ subject }) => [t("Go to {name}, and read the code on the pallet.", { name: subject })];
const reread = ({ subject }) => [stations.readAgain(subject), stations.keyIn(subject)];
const misplaced = (alarm) => [
  look(alarm),
  [t("If it is to go on from there:"), tasks.locate(alarm.task, alarm.subject)],
  [t("Else put it back where it should be.")],
];
const takeOut = ({ subject }) => [t("If the repair will take long:"), devices.takeOut(subject, true)];
const repair = (alarm) => [[said(alarm.remedy)], takeOut(alarm)];

const REMEDIES = {
  wrong_pallet: [
    text("Wrong pallet"),
    (alarm) => [
      look(alarm),
      [t("If the reader is wrong:"), ...reread(alarm)],
      [t("If it is the wrong pallet, take it off by hand, or:"), stations.reject(alarm.subject)],
    ],
  ],
  no_read: [
    text("Tag not read"),
    (alarm) => [look(alarm), [t("Tell Haulway which pallet it is:"), ...reread(alarm).toReversed()]],
  ],
  unmatched_pallet: [
    text("Pallet without a task"),
    (alarm) => [
      look(alarm),
      [t("If the reader is wrong:"), ...reread(alarm)],
      [t("If it is to be moved:"), tasks.create({ pallet: alarm.pallet, from: alarm.subject })],
      [t("If it does not belong there, take it off by hand, or:"), stations.reject(alarm.subject)],
    ],
  ],
  pallet_ahead: [text("Pallet ahead of its route"), misplaced],
  pallet_misplaced: [text("Pallet in the wrong place"), misplaced],
  pallet_missing: [
    text("Pallet missing"),
    (alarm) => [
      [t("Look for the pallet. If you put it back, the task goes on by itself.")],
      [t("If it is somewhere else:"), tasks.locate(alarm.task)],
      [t("If it has left the plant:"), tasks.confirmLost(alarm.task)],
    ],
  ],
  outcome_unknown: [
    text("Transfer in doubt"),
    (alarm) => [
      [t("Go and see where the pallet is. Haulway will not try again until it knows.")],
      [t("Then:"), tasks.locate(alarm.task)],
    ],
  ],
  dispatch_refused: [
    text("Carrier refuses"),
    (alarm) => [
      [said(alarm.remedy)],
      [
        t("If the task cannot go on as it is:"),
        tasks.redirect(alarm.task),
        tasks.hold(alarm.task),
        tasks.cancel(alarm.task),
      ],
    ],
  ],
  no_refuge: [
    text("No place to set down"),
    (alarm) => [[t("Empty a station nearby.")], [t("Or move the pallet by hand, then:"), tasks.locate(alarm.task)]],
  ],
  no_room: [text("No room to exchange pallets")],
  machine_fault: [
    text("Machine fault"),
    (alarm) => [
      [t("Remove the cause on the spot, and release any emergency stop.")],
      [t("Then:"), devices.resetFault(alarm.subject)],
      takeOut(alarm),
    ],
  ],
  machine_overdue: [text("Machine overdue"), repair],
  door_fault: [
    text("Door fault"),
    ({ subject }) => [
      [t("Have the door repaired.")],
      [t("Until then:"), stations.closeLanes({ edges: site.value.doors.get(subject).edges }, subject)],
    ],
  ],
  vehicle_silent: [
    text("Vehicle silent"),
    ({ subject }) => [
      [t("Check its power and its radio. It keeps its lanes until it reports again.")],
      [t("If it has been taken off the lanes:"), devices.confirmGone(subject), devices.takeOut(subject, true)],
    ],
  ],
  vehicle_unlocated: [
    text("Nobody knows where a vehicle stands"),
    ({ subject }) => [
      [t("Switch it on, and let it find its position.")],
      [t("If it does not find its position there:"), devices.setPosition(subject)],
      [t("If it has been taken off the lanes:"), devices.confirmGone(subject), devices.takeOut(subject, true)],
    ],
  ],
  too_many_vehicles: [text("Too many vehicles")],
  vehicle_stuck: [text("Vehicle finds no way")],
  vehicle_lost: [
    text("Vehicle lost its position"),
    ({ subject }) => [
      [t("Drive it onto a lane by hand.")],
      [t("If it does not find its position there:"), devices.setPosition(subject)],
    ],
  ],
  vehicle_fault: [text("Vehicle fault"), repair],
  vehicle_refuses: [text("Vehicle refuses its orders"), repair],
  vehicle_not_charging: [text("Vehicle not charging"), repair],
  vehicle_stalled: [text("Vehicle stalled"), repair],
  vehicle_blocked: [text("Vehicle blocked")],
  vehicle_unstopped: [text("Vehicle does not stop")],
  occupied_too_long: [text("Station occupied too long")],
  unexpected_load: [text("Unexpected load")],
  pallet_on_sill: [text("Pallet on the sill")],
  stop_input: [text("Stop input")],
  plc_offline: [text("PLC offline")],
  broker_unreachable: [text("Broker unreachable")],
  fleet_offline: [text("Vendor fleet offline")],
  hoists_offline: [text("Hoist service offline")],
  transport_overdue: [text("Transport overdue")],
  robot_trouble: [text("Robot needs attention")],
  robots_paused: [text("Robots paused")],
  database: [text("Database")],
  webhook: [text("Webhook")],
};

/** A driver may raise a kind of its own. */
export function titleOf({ kind }) {
  return REMEDIES[kind] ? t(REMEDIES[kind][0]) : kind[0].toUpperCase() + kind.slice(1).replaceAll("_", " ");
}

export const stepsOf = (alarm) => REMEDIES[alarm.kind]?.[1]?.(alarm) ?? [[said(alarm.remedy)]];
