"""The safety gate that every command passes. It knows no device kind and no transport."""

from haulway.safety.audit import AuditLog, MemoryAudit
from haulway.safety.device import Device
from haulway.safety.driver import Descriptor, Driver, Family, Intent
from haulway.safety.facts import (
    IDLE,
    MOVING,
    Blocker,
    BlockerScope,
    Condition,
    Facts,
    Health,
    Lifecycle,
    Remedy,
)
from haulway.safety.gate import SafetyGate
from haulway.safety.leases import SERVER
from haulway.safety.permits import Permit
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.reports import (
    Command,
    DeviceStatus,
    Execution,
    Metric,
    Operation,
    Outcome,
    ParticipantStatus,
    Phase,
    Recovered,
    Recovery,
    RecoveryReport,
    RecoveryResult,
    Restriction,
    SafetyEvent,
    SafetyStatus,
    Scope,
    Stopped,
    StopReport,
)
from haulway.safety.sessions import Session
from haulway.safety.settings import DeviceSettings, Settings
from haulway.safety.states import DeviceState, SystemState

__all__ = [
    "IDLE",
    "MOVING",
    "SERVER",
    "AuditLog",
    "Blocker",
    "BlockerScope",
    "Command",
    "Condition",
    "Descriptor",
    "Device",
    "DeviceSettings",
    "DeviceState",
    "DeviceStatus",
    "Driver",
    "Execution",
    "Facts",
    "Family",
    "Health",
    "Intent",
    "Lifecycle",
    "MemoryAudit",
    "Metric",
    "Operation",
    "Outcome",
    "ParticipantStatus",
    "Permit",
    "Phase",
    "Reason",
    "Recovered",
    "Recovery",
    "RecoveryReport",
    "RecoveryResult",
    "Refusal",
    "Remedy",
    "Restriction",
    "SafetyEvent",
    "SafetyGate",
    "SafetyStatus",
    "Scope",
    "Session",
    "Settings",
    "StopReport",
    "Stopped",
    "SystemState",
]
