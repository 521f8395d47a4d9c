// Commissioning moves, and outages. The server takes each through the safety gate.
import { path, post } from "../core/api.js";
import { t } from "../core/language.js";
import { session, site } from "../core/session.js";
import * as field from "./fields.js";

const tell = (kind, name, what) => (values) => post(path`${kind}/${name}/${what}`, values);
const sent = (name) => t("The command is on its way to {name}.", { name });

function node(map, more) {
  const nodes = site.value.floors.get(map)?.nodes ?? [...site.value.nodes.values()];
  return { name: "node", label: t("Node"), suggestions: nodes.map((one) => one.id), ...more };
}

export const send = (name, map) => ({
  label: t("Send to a node"),
  title: t("Send {name} to a node", { name }),
  confirm: t("Send"),
  icon: "pin",
  text: t("It drives there under traffic control, and stays while it has no work."),
  fields: [
    node(map, {
      optional: true,
      hint: t("Click a lane on the map to see its nodes. Left empty, it is free to park again."),
    }),
  ],
  run: tell("vehicles", name, "send"),
  done: sent(name),
});

export const charge = (name) => ({
  label: t("Send to charge"),
  icon: "bolt",
  run: tell("vehicles", name, "charge"),
  done: sent(name),
});

export const pause = (name) => ({
  label: t("Pause"),
  icon: "pause",
  stops: true,
  run: tell("vehicles", name, "pause"),
  done: t("{name} is paused.", { name }),
});

export const unpause = (name) => ({
  label: t("Go on"),
  icon: "play",
  run: tell("vehicles", name, "resume"),
  done: t("{name} goes on.", { name }),
});

export const setPosition = (name) => ({
  label: t("Set position"),
  title: t("Where does {name} stand?", { name }),
  icon: "station",
  text: t("This moves nothing, and cancels its order. A wrong position can lead to a collision."),
  fields: [
    node(null, { half: true }),
    {
      name: "theta_deg",
      label: t("Heading in degrees"),
      type: "number",
      min: -360,
      max: 360,
      step: "any",
      optional: true,
      half: true,
    },
  ],
  run: tell("vehicles", name, "position"),
  done: sent(name),
});

export const confirmGone = (name) => ({
  label: t("Confirm it is off the lanes"),
  title: t("Is {name} off the lanes?", { name }),
  icon: "warning",
  danger: true,
  text: t("Other vehicles will then drive through the space that it held."),
  fields: [field.reason(), field.tick("seen", t("I have seen that it is off the lanes and cannot drive onto them"))],
  run: ({ reason }) => tell("vehicles", name, "gone")({ reason }),
  done: t("Its space is free."),
});

export const callLift = (name) => ({
  label: t("Call to a floor"),
  title: t("Call {name} to a floor", { name }),
  confirm: t("Call"),
  icon: "lift",
  fields: [
    {
      name: "station",
      label: t("Landing"),
      options: site.value.lifts
        .get(name)
        .stations.toReversed()
        .map((one) => [one]),
    },
  ],
  run: tell("lifts", name, "call"),
  done: sent(name),
});

export const resetFault = (name) => ({
  label: t("Reset the fault"),
  title: t("Reset the fault of {name}?", { name }),
  icon: "refresh",
  text: t("Remove its cause first. Once the fault is gone, the machine takes work again."),
  run: tell("devices", name, "reset-fault"),
  done: sent(name),
});

export const takeOut = (name, carries) => ({
  label: t("Take out of service"),
  title: t("Take {name} out of service", { name }),
  icon: "wrench",
  text: t("It gets no more work. This does not stop it."),
  fields: [
    field.reason(),
    carries && field.tick("drain", t("Let it deliver the pallets that it has"), true),
    session.value.may_recover &&
      field.tick("secured", t("I have secured it on the spot, so it need not prove a stop"), true),
  ],
  run: tell("devices", name, "out-of-service"),
  done: t("{name} is out of service.", { name }),
});

export const giveBack = (name) => ({
  label: t("Return to service"),
  title: t("Return {name} to service?", { name }),
  icon: "play",
  text: t("It may move as soon as it has reported that it is fit."),
  run: tell("devices", name, "in-service"),
  done: t("{name} is back in service.", { name }),
});
