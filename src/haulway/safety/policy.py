"""Which intent is admitted when. It reads memory only, and never calls a driver.

Rules:
- Observe and Stop are always admitted.
- Every other intent needs a writable store, a device in service, and fresh facts from a connected device.
  The table says what else.
- Shadow mode waives the facts alone: never a stop, a latch, a lock, a hold, a lease or an interlock.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from haulway.safety.driver import Family, Intent
from haulway.safety.events import describe
from haulway.safety.facts import Lifecycle
from haulway.safety.leases import SERVER
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.states import SystemState

if TYPE_CHECKING:
    from haulway.safety.device import Device


@dataclass(frozen=True, slots=True)
class Rule:
    while_latched: bool = False  # also in quarantine
    takes_control: bool = False  # needs the lease, and is refused under a maintenance lock
    no_fault: bool = False
    nominal: bool = False  # no blocker at all; the server's own are also refused while dispatch is held


SAFETY_LANE = (Intent.OBSERVE, Intent.STOP)
_SENSOR = {
    Intent.START_ACTIVITY: Rule(no_fault=True),
    Intent.CONFIGURE: Rule(),
    Intent.RESET_FAULT: Rule(while_latched=True),
}
RULES = {
    Family.SENSOR: _SENSOR,
    Family.CONTROL: {
        **_SENSOR,
        Intent.CONFIGURE: Rule(takes_control=True),
        Intent.ACTUATE: Rule(takes_control=True, nominal=True),
    },
}

STOPPING = Refusal(Reason.SYSTEM_STOPPING, "is being stopped")
STALE = Refusal(Reason.SAFETY_STATE_STALE, "has no fresh report")
CLOSED = {
    SystemState.STARTING: Refusal(Reason.SYSTEM_STARTING, "waits for the safety gate to start"),
    SystemState.STOPPING: STOPPING,
    SystemState.LATCHED: Refusal(Reason.SAFETY_LATCHED, "waits for the safety gate to be recovered"),
    SystemState.RECOVERING: Refusal(Reason.SYSTEM_RECOVERING, "waits for a recovery to end"),
    SystemState.SHUTTING_DOWN: Refusal(Reason.SHUTTING_DOWN, "takes no command during shutdown"),
}
_UNSUPPORTED = Refusal(Reason.UNSUPPORTED_COMMAND, "takes no such command")
NO_STORE = Refusal(Reason.STORE_UNAVAILABLE, "waits for the store to be writable")
_BUSY = Refusal(Reason.CONTROL_BUSY, "is controlled by someone else")
_UNSEEN = Refusal(Reason.SAFETY_STATE_UNKNOWN, "has not been seen at rest since the start")
_DISCONNECTED = Refusal(Reason.DEVICE_DISCONNECTED, "is not connected")
_FAULT = Refusal(Reason.DEVICE_FAULT, "has a fault")


def judge(device: "Device", intent: Intent, owner: str) -> Refusal | None:
    if intent in SAFETY_LANE:
        return None
    rule = device.rules.get(intent)
    if rule is None:
        return _UNSUPPORTED
    return (
        _by_gate(device, rule)
        or _by_device(device, rule, owner)
        or (None if device.shadow else by_facts(device, rule))
        or by_interlocks(device, intent)
    )


def _by_gate(device: "Device", rule: Rule) -> Refusal | None:
    gate = device.gate
    closed = CLOSED.get(gate.state)
    if closed and not (rule.while_latched and gate.state is SystemState.LATCHED):
        return closed
    return None if gate.store_writable else NO_STORE


def _by_device(device: "Device", rule: Rule, owner: str) -> Refusal | None:
    if device.stopping:
        return STOPPING
    if device.failure:
        return device.failure
    if not rule.while_latched:
        if device.outage:
            return device.outage
        for latch in device.latches.values():
            return Refusal(Reason.DEVICE_QUARANTINED, f"is in quarantine: it {latch.detail}")
    if rule.takes_control:
        if device.lock:
            return device.lock
        if device.control.holder(device.gate.loop.time()) not in ("", owner):
            return _BUSY
    return device.hold if rule.nominal and owner == SERVER else None


def by_facts(device: "Device", rule: Rule) -> Refusal | None:
    if device.lifecycle is Lifecycle.RUNNING and not device.facts.connected:
        return _DISCONNECTED
    if not device.fresh:
        return STALE
    if rule.nominal:
        for blocker in device.hardware_blockers:
            return Refusal(blocker.reason, blocker.detail)
        if not device.accounted:
            return _UNSEEN
    return _FAULT if rule.no_fault and device.facts.fault else None


def by_interlocks(device: "Device", intent: Intent) -> Refusal | None:
    for interlock in (*device.gate.interlocks, *device.interlocks):
        try:
            if refusal := interlock(intent):
                return refusal
        except Exception as error:
            return Refusal(Reason.INTERNAL_ERROR, f"has an interlock that {describe(error)}")
    return None
