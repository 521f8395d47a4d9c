"""The one alarm, if any, that says why a vehicle needs a person."""

import asyncio
import math
from typing import TYPE_CHECKING, NamedTuple

from haulway.drivers.vda5050.states import fatal_error
from haulway.flow.alarms import Alarms
from haulway.vda5050.model import EStop

if TYPE_CHECKING:
    from haulway.drivers.vda5050.vehicle import Vehicle

FAILURES_TO_ALARM = 3


class Trouble(NamedTuple):
    kind: str
    after_s: float  # most of them end by themselves sooner
    remedy: str


SILENT = Trouble(
    "vehicle_silent",
    15,
    "Check its power and its radio. It keeps its lanes until it reports again, or you confirm that it is gone.",
)
UNLOCATED = Trouble(
    "vehicle_unlocated",
    15,
    "Switch it on, and let it find its position or set that. If it is off the lanes, confirm that it is gone: "
    "haulway fleet gone {serial} --reason TEXT",
)
FAULT = Trouble(
    "vehicle_fault", 5, "See to the vehicle. It goes on by itself once it reports that it is fit."
)
LOST = Trouble("vehicle_lost", 5, "Drive it onto a lane by hand, or set its position.")
BLOCKED = Trouble("vehicle_blocked", 20, "Clear its way. It goes on by itself.")
UNSTOPPED = Trouble(
    "vehicle_unstopped", 60, "It does not confirm that its order is cancelled. Stop it on the spot."
)
REFUSES = Trouble(
    "vehicle_refuses",
    0,
    "Read its recent messages, and compare its map with the layout. Haulway keeps trying.",
)
STALLED = Trouble("vehicle_stalled", 0, "Look what holds it up. It goes on by itself.")
NO_CHARGE = Trouble("vehicle_not_charging", 0, "Check the charger and the vehicle's contacts.")
CROWDS = Trouble(
    "too_many_vehicles", 5, "Take a vehicle off these lanes, or some stations may be out of reach."
)
STUCK = Trouble(
    "vehicle_stuck", 300, "Open a closed lane, or drive the vehicles in its way aside. Haulway keeps trying."
)
TROUBLES = (SILENT, UNLOCATED, FAULT, LOST, BLOCKED, UNSTOPPED, REFUSES, STALLED, NO_CHARGE, CROWDS, STUCK)


class Troubles:
    def __init__(self, vehicle: "Vehicle", alarms: Alarms, speed: float) -> None:
        self.sounding: Trouble | None = None  # or about to
        self._vehicle = vehicle
        self._alarms = alarms
        self._speed = speed
        self._loop = asyncio.get_running_loop()
        self._due_s = math.inf
        self._inherited = True  # an alarm from before a restart stands until the vehicle is heard

    def review(self) -> float:
        """Returns when to be called again at the latest."""
        serial, now_s = self._vehicle.serial, self._loop.time()
        trouble, cause = self._find()
        if trouble is not self.sounding:
            if self.sounding:
                self._alarms.clear(self.sounding.kind, serial)
            self.sounding, self._due_s = (
                trouble,
                now_s + trouble.after_s * self._speed if trouble else math.inf,
            )
        if self._inherited and self._vehicle.channel.alive:
            self._inherited = False
            for other in TROUBLES:
                if other is not trouble:
                    self._alarms.clear(other.kind, serial)
        if trouble is None or now_s < self._due_s:
            return self._due_s
        self._alarms.sound(trouble.kind, serial, f"{serial} {cause}.", trouble.remedy.format(serial=serial))
        return math.inf

    def _find(self) -> tuple[Trouble | None, str]:
        vehicle = self._vehicle
        state = vehicle.channel.state
        if vehicle.mover.unlocated and vehicle.channel.link.connected:  # also out of service: others wait
            return UNLOCATED, f"{vehicle.why}, and all vehicles that could run into it wait"
        if vehicle.mover.gone or vehicle.steering.device.outage:
            return None, ""
        if state is None or not vehicle.channel.alive:
            return SILENT if vehicle.channel.link.connected else None, vehicle.why  # the broker has its own
        if (state.position and not state.position.localized) or vehicle.whereabouts.trouble:
            return LOST, vehicle.why
        if state.safety_state.e_stop is not EStop.NONE or fatal_error(state):
            return FAULT, vehicle.why
        if state.safety_state.field_violation:
            return BLOCKED, "has something in its protective field"
        if vehicle.headway.lacking:
            return STALLED, vehicle.headway.lacking
        if vehicle.failures >= FAILURES_TO_ALARM:
            return REFUSES, vehicle.failure
        if vehicle.record.withdrawing and (state.node_states or state.edge_states):
            return UNSTOPPED, "does not end its order"
        if vehicle.charging.fails:
            return NO_CHARGE, "stands on its charger, and does not charge"
        if vehicle.mover.stuck:
            return STUCK, vehicle.mover.stuck
        return CROWDS if vehicle.mover.unadmitted else None, vehicle.mover.unadmitted
