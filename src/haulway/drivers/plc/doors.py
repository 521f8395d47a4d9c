"""Doors across lanes: traffic asks, the PLC opens, and only then may a vehicle be let through.

Rules:
- A door counts as open only while our request stands in the PLC and it answers that. Unknown is shut.
- After a request to close, it must be seen shut before it is asked again. An old "open" is never reused.
- No signal tells that it is fully shut, so it counts as closing for as long as it takes to open.
- Nothing but traffic closes a door: not a stop, a lost link or a restart. A vehicle may stand in it.
"""

import asyncio
from collections.abc import Callable

from haulway.drivers.plc.link import Link
from haulway.drivers.plugin import AlarmBell
from haulway.safety.driver import Descriptor, Driver, Intent
from haulway.safety.facts import IDLE, Facts
from haulway.safety.gate import SafetyGate
from haulway.safety.permits import Permit
from haulway.safety.reasons import Reason, Refusal
from haulway.site.model import Door

PATIENCE_S = 10.0  # on top of twice the time to open


class DoorDriver(Driver):
    def __init__(self, door: Door, link: Link, gate: SafetyGate, alarms: AlarmBell) -> None:
        self.is_open = False
        self.on_change: list[Callable[[str, bool], object]] = []
        self._name, self._link, self._alarms, self._loop = door.name, link, alarms, gate.loop
        self._limit_s = 2 * door.open_s + PATIENCE_S * gate.speed
        self._wanted: bool | None = None  # until traffic has spoken
        self._open_s = door.open_s
        self._writing = self._overdue = self._closed = self._raised = False
        self._timer: asyncio.TimerHandle | None = None
        self._closing: asyncio.TimerHandle | None = None
        stop_timeout_s = min(2 * door.open_s + 2 * PATIENCE_S, 600)
        descriptor = Descriptor(door.name, "door", max_age_s=link.max_age_s, stop_timeout_s=stop_timeout_s)
        self._device = gate.register(descriptor, self)
        self._device.watch(self._advance)
        link.watch(door.name, self._sample)
        link.on_scan.append(self._sample)

    def request(self, open_it: bool) -> None:
        if open_it != self._wanted:
            self._wanted = open_it
            self._loop.call_soon(self._advance)

    def close(self) -> None:
        """Lets go of the door, and leaves it as it is."""
        self._closed = True
        for timer in (self._timer, self._closing):
            if timer:
                timer.cancel()

    def refresh(self) -> None:
        self._link.after_scan(self._sample)

    def check(self, permit: Permit) -> Refusal | None:
        return None if self._link.online else Refusal(Reason.DEVICE_DISCONNECTED, "is cut off")

    async def stop(self) -> None:
        """A door has its own safety edge, and finishes its travel. The gate waits for that."""

    def _sample(self) -> None:
        if self._closed:
            return
        facts = Facts(connected=False)
        if self._link.online:
            fault = bool(self._link.values[self._name].get("fault"))
            self._time_closing()
            at_rest = fault or not (self._under_way() or self._closing)
            facts = IDLE.but(fault=fault, quiescent=at_rest and not self._writing, moving=None)
            self._device.adopt("the request that stands in its PLC")
        self._device.publish(facts)
        self._advance()

    def _time_closing(self) -> None:
        values = self._link.values[self._name]
        raised = bool(values["open"] or values["is_open"])
        if raised != self._raised:
            self._raised = raised
            if self._closing:
                self._closing.cancel()
            self._closing = None if raised else self._loop.call_later(self._open_s, self._shut)

    def _shut(self) -> None:
        self._closing = None
        self.refresh()

    def _under_way(self) -> bool:
        values = self._link.values[self._name]
        return values["open"] != values["is_open"]

    def _advance(self) -> None:
        if self._closed:
            return
        is_open = False
        if self._link.online and not self._writing:
            values = self._link.values[self._name]
            is_open = bool(values["open"] and values["is_open"]) and self._wanted is not False
            closing = values["is_open"] and not values["open"]
            if self._wanted not in (None, values["open"]) and not closing:
                self._write(bool(self._wanted))
            self._watch(bool(values.get("fault")))
        if is_open != self.is_open:
            self.is_open = is_open
            for changed in self.on_change:
                changed(self._name, is_open)

    def _write(self, open_it: bool) -> None:
        permit = self._device.admit(Intent.ACTUATE)
        if isinstance(permit, Permit):
            allowed = lambda: self._wanted == open_it and not permit.lapsed()  # noqa: E731
            if not permit.dispatch(lambda: self._link.write(self._name, {"open": open_it}, allowed)):
                self._writing = True
                self._link.after_scan(self._written)

    def _written(self) -> None:
        self._writing = False
        self._sample()

    def _watch(self, fault: bool) -> None:
        if not self._under_way():
            self._overdue = False
            if self._timer:
                self._timer.cancel()
                self._timer = None
        elif self._timer is None:
            self._timer = self._loop.call_later(self._limit_s, self._time_out)
        if fault or self._overdue:
            cause = f"the door {self._name} " + ("has a fault" if fault else "does not follow its request")
            self._alarms.sound("door_fault", self._name, cause, "Repair the door, or close its lanes.")
        else:
            self._alarms.clear("door_fault", self._name)

    def _time_out(self) -> None:
        self._overdue = True
        self._advance()
