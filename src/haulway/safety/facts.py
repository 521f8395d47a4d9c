"""What a driver says of its hardware, and what follows from it.

Rules:
- A fact is True, False or None. None is "not known", and is never read as False.
- Lifecycle (does the driver run), health (does the device work) and condition (may it be commanded) are
  separate: a running, healthy device with its emergency stop pressed takes no command.
"""

from enum import StrEnum, auto

import msgspec

from haulway.safety.reasons import Reason


class Lifecycle(StrEnum):
    INITIALIZING = auto()
    RUNNING = auto()
    STOPPED = auto()
    ERROR = auto()


class Health(StrEnum):
    HEALTHY = auto()
    DEGRADED = auto()
    FAULT = auto()
    UNKNOWN = auto()


class Condition(StrEnum):
    NOMINAL = auto()
    RESTRICTED = auto()  # known, and held back by its hardware or its mode
    UNSAFE = auto()
    UNKNOWN = auto()


class BlockerScope(StrEnum):
    DEVICE = auto()
    SYSTEM = auto()  # latches the whole gate


class Remedy(StrEnum):
    REFRESH_ONLY = auto()
    CLEAR_SOFTWARE_LATCH = auto()
    HARDWARE_RELEASE_REQUIRED = auto()
    MANUAL_INSPECTION_REQUIRED = auto()


class Blocker(msgspec.Struct, frozen=True, gc=False):
    """One cause for refusing. A driver gives the first four fields at most; the gate fills in the rest."""

    reason: Reason
    detail: str
    scope: BlockerScope = BlockerScope.DEVICE
    remedy: Remedy = Remedy.HARDWARE_RELEASE_REQUIRED
    source: str = ""
    operation_id: str = ""
    since_unix_s: float = 0.0
    updated_unix_s: float = 0.0


class Facts(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One sample. To actuate, `connected` and `ready` must be True, and the last three False."""

    connected: bool | None = None
    ready: bool | None = None  # in automatic mode, and able to take work
    quiescent: bool | None = None  # at rest, and nothing that was sent to it can still start it
    moving: bool | None = None
    enabled: bool | None = None  # torque or drive power; not judged, so that it can be switched on
    emergency_stop: bool | None = None
    protective_stop: bool | None = None
    fault: bool | None = None
    degraded: bool = False  # it works, with warnings
    blockers: tuple[Blocker, ...] = ()

    def but(self, **changes: object) -> "Facts":
        return msgspec.structs.replace(self, **changes)

    @property
    def still(self) -> bool:
        return bool(self.connected and self.quiescent and not self.moving)

    @property
    def health(self) -> Health:
        if not self.connected or self.fault is None:
            return Health.UNKNOWN
        if self.fault:
            return Health.FAULT
        return Health.DEGRADED if self.degraded else Health.HEALTHY


IDLE = Facts(
    connected=True,
    ready=True,
    quiescent=True,
    moving=False,
    emergency_stop=False,
    protective_stop=False,
    fault=False,
)
MOVING = IDLE.but(quiescent=False, moving=True)

_DISCONNECTED = Blocker(Reason.DEVICE_DISCONNECTED, "is not connected", remedy=Remedy.REFRESH_ONLY)
_NOT_READY = Blocker(Reason.DEVICE_NOT_READY, "is not ready")
_INHIBITS = {
    "emergency_stop": Blocker(Reason.EMERGENCY_STOP_ACTIVE, "has its emergency stop pressed"),
    "protective_stop": Blocker(Reason.PROTECTIVE_STOP_ACTIVE, "is in a protective stop"),
    "fault": Blocker(Reason.DEVICE_FAULT, "has a fault"),
}


def blockers_of(facts: Facts, *, control: bool) -> tuple[Blocker, ...]:
    """The driver's own blockers come first, since they say most. A sensor needs only a link and no fault."""
    found = list(facts.blockers)
    if not facts.connected:
        return (*found, _DISCONNECTED)
    found += [blocker for name, blocker in _INHIBITS.items() if getattr(facts, name)]
    if control:
        if facts.ready is False:
            found.append(_NOT_READY)
        if unknown := [name for name in ("ready", *_INHIBITS) if getattr(facts, name) is None]:
            detail = "does not report " + ", ".join(unknown)
            found.append(Blocker(Reason.SAFETY_STATE_UNKNOWN, detail, remedy=Remedy.REFRESH_ONLY))
    return tuple(found)


def condition_of(facts: Facts, blockers: tuple[Blocker, ...]) -> Condition:
    reasons = {blocker.reason for blocker in blockers}
    if Reason.HARDWARE_UNSAFE in reasons or (facts.moving and facts.emergency_stop):
        return Condition.UNSAFE
    if reasons & {Reason.DEVICE_DISCONNECTED, Reason.SAFETY_STATE_UNKNOWN}:
        return Condition.UNKNOWN
    return Condition.RESTRICTED if blockers else Condition.NOMINAL
