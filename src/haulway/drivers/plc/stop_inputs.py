"""Contacts that stop an area or the whole site, such as a fire alarm's.

Rules:
- An open contact is a stop like a person's: proved, and held until someone resumes. Resuming while it is
  still open stops again, and admits nothing in between.
- A contact that cannot be read is not all clear: nothing new starts in its area. That ends by itself when
  the PLC is back, so that a short loss of the link needs nobody.
"""

from collections.abc import Callable, Sequence
from functools import partial

from haulway.drivers.plc.link import Link
from haulway.drivers.plugin import AlarmBell
from haulway.safety.driver import Intent
from haulway.safety.gate import SafetyGate
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.reports import Scope
from haulway.site.plc import StopInput

DevicesIn = Callable[[str], Sequence[str]]  # those of an area, with the vehicles that are in it now


class StopInputDriver:
    def __init__(
        self, contact: StopInput, link: Link, gate: SafetyGate, alarms: AlarmBell, devices_in: DevicesIn
    ) -> None:
        self._contact, self._link, self._gate, self._alarms = contact, link, gate, alarms
        self._devices_in = devices_in
        self._all_clear: bool | None = None
        link.watch(contact.name, self._changed)

    def start(self) -> None:
        """Call once all devices are registered."""
        for device in self._gate.devices.values():
            device.interlock(partial(self._judge, device.name))
        self._gate.watch(self._keep_stopped)

    def _judge(self, device: str, intent: Intent) -> Refusal | None:
        area = self._contact.area
        if self._all_clear or intent is not Intent.ACTUATE or (area and device not in self._devices_in(area)):
            return None
        state = "cannot be read" if self._all_clear is None else "is open"
        return Refusal(Reason.INTERLOCKED, f"waits for the stop input {self._contact.name}, which {state}")

    def _changed(self) -> None:
        name = self._contact.name
        all_clear = bool(self._link.values[name]["all_clear"]) if self._link.online else None
        if all_clear == self._all_clear:
            return
        self._all_clear = all_clear
        if all_clear is False:
            cause = f"the stop input {name} has stopped {self._contact.area or 'the site'}"
            self._alarms.sound(
                "stop_input", name, cause, "Clear its cause on the spot, then resume dispatch."
            )
            self._stop()
        elif all_clear:
            self._alarms.clear("stop_input", name)
        self._gate.reconsider()

    def _keep_stopped(self) -> None:
        if self._all_clear is False and (self._contact.area or "") not in self._gate.restrictions.holds:
            self._stop()

    def _stop(self) -> None:
        name, area, gate = self._contact.name, self._contact.area, self._gate
        devices = tuple(device for device in self._devices_in(area) if device in gate.devices) if area else ()
        if not gate.closed:
            gate.stop_all(name, f"the stop input {name} is open", Scope(area, devices) if area else None)
