"""What callers hand to the gate and get back. All of it is plain data that encodes as JSON."""

from enum import StrEnum, auto
from typing import Any

import msgspec

from haulway.safety.driver import Family, Intent
from haulway.safety.facts import Blocker, Condition, Facts, Health, Lifecycle
from haulway.safety.reasons import Reason
from haulway.safety.states import DeviceState, SystemState


class Command(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A client's command. Observe and Stop need no id and no instance."""

    device: str
    intent: Intent
    method: str
    principal: str  # from the gateway, never from the request
    command_id: str = ""
    payload: bytes = b""  # the request's meaning, without ids and time stamps
    instance: str = ""
    generation: int | None = None
    valid_for_s: float = 0.0  # 0 takes the server's default
    received_s: float | None = None  # on the loop's clock; now if None


class Execution(StrEnum):
    RESERVED = auto()
    REJECTED_BEFORE_DISPATCH = auto()
    CANCELED_BEFORE_DISPATCH = auto()
    DISPATCHING = auto()
    ACCEPTED_BY_HARDWARE = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELED = auto()
    OUTCOME_UNKNOWN = auto()


class Outcome(msgspec.Struct, frozen=True):
    execution: Execution
    reason: Reason | None  # None on success
    detail: str
    command_id: str
    instance: str
    epoch: int
    generation: int
    value: Any = None  # what the driver returned


class Phase(StrEnum):
    """The order of a stop."""

    INGRESS = auto()
    SCHEDULER = auto()
    CONTROL_SESSION = auto()
    ACTUATOR = auto()
    PERIPHERAL_ACTIVITY = auto()
    VERIFICATION = auto()


class Scope(msgspec.Struct, frozen=True):
    """A named set of devices, such as one building."""

    name: str
    devices: tuple[str, ...]


class Stopped(msgspec.Struct, frozen=True):
    name: str
    phase: Phase
    proved: bool
    required: bool  # False for a device that was secured and taken out of service
    reason: Reason | None
    detail: str
    duration_s: float


class StopReport(msgspec.Struct, frozen=True):
    operation_id: str
    scope: str  # "" for everything
    proved: bool
    previous_epoch: int
    epoch: int
    state: SystemState
    targets: tuple[Stopped, ...]


class Recovery(msgspec.Struct, frozen=True, kw_only=True):
    recovery_id: str
    principal: str
    reason: str
    expected_epoch: int | None = None  # `recover` needs it; `restore` checks it if given
    devices: tuple[str, ...] | None = None  # None for all
    verify_only: bool = False
    timeout_s: float = 0.0  # 0 takes the server's setting, which is also the most


class RecoveryResult(StrEnum):
    RECOVERED = auto()
    VERIFIED_BUT_STILL_BLOCKED = auto()  # also what a verify-only run says when all is well
    BLOCKER_REMAINS = auto()
    EPOCH_MISMATCH = auto()
    NOTHING_TO_RECOVER = auto()


class Recovered(msgspec.Struct, frozen=True):
    name: str
    result: RecoveryResult
    before: DeviceState
    after: DeviceState
    blockers: tuple[Blocker, ...]


class RecoveryReport(msgspec.Struct, frozen=True):
    recovery_id: str
    result: RecoveryResult
    previous_epoch: int
    epoch: int
    state: SystemState
    targets: tuple[Recovered, ...]


class Restriction(msgspec.Struct, frozen=True):
    """A dispatch hold, a maintenance lock, or a device out of service."""

    name: str  # the hold after a stop of everything is named ""
    devices: tuple[str, ...] | None  # None for all
    principal: str
    reason: str
    since_unix_s: float
    settled: bool = False  # a hold: its stop ran to the end; out of service: it is known to be secured
    area: str = ""  # a lock on an area, which vehicles outside it must not enter either


class SafetyEvent(msgspec.Struct, frozen=True, gc=False):
    sequence: int
    at_unix_s: float
    epoch: int
    kind: str  # such as "system.latched" or "device.blocked"
    subject: str
    reason: str
    detail: str
    operation_id: str
    principal: str


class DeviceStatus(msgspec.Struct, frozen=True):
    name: str
    kind: str
    family: Family
    state: DeviceState
    lifecycle: Lifecycle
    health: Health
    condition: Condition
    fresh: bool
    age_s: float | None
    sample: int
    generation: int
    epoch: int
    facts: Facts
    blockers: tuple[Blocker, ...]
    owner: str  # a digest of the principal in control, or ""
    shadow: bool
    held: bool


class ParticipantStatus(msgspec.Struct, frozen=True):
    name: str
    phase: Phase
    blockers: tuple[Blocker, ...]


class Operation(msgspec.Struct, frozen=True):
    operation_id: str
    kind: str  # "stop", "recover" or "restore"
    scope: str
    phase: Phase
    remaining_s: float


class SafetyStatus(msgspec.Struct, frozen=True):
    state: SystemState
    epoch: int
    instance: str
    dispatch_held: bool
    store_writable: bool
    blockers: tuple[Blocker, ...]  # those that keep the whole gate latched
    devices: tuple[DeviceStatus, ...]
    participants: tuple[ParticipantStatus, ...]
    operations: tuple[Operation, ...]
    holds: tuple[Restriction, ...]
    locks: tuple[Restriction, ...]
    out_of_service: tuple[Restriction, ...]


class Metric(msgspec.Struct, frozen=True):
    name: str
    kind: str  # "counter" or "gauge"
    help: str
    labels: tuple[str, ...]
    samples: dict[tuple[str, ...], float]
