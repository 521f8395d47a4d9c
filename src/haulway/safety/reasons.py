"""Why the gate says no. Programs read the code; the detail is for people and may change."""

from enum import StrEnum

import msgspec

from haulway.errors import RefusedError


class Reason(StrEnum):
    """A stable code, with the name of its gRPC status and what the caller should do next."""

    grpc_status: str
    advice: str

    def __new__(cls, code: str, grpc_status: str = "", advice: str = "") -> "Reason":
        reason = str.__new__(cls, code)
        reason._value_, reason.grpc_status, reason.advice = code, grpc_status, advice
        return reason

    INVALID_ARGUMENT = "INVALID_ARGUMENT", "INVALID_ARGUMENT", "Correct the request, and use a new id."
    UNAUTHENTICATED = "UNAUTHENTICATED", "UNAUTHENTICATED", "Authenticate, then ask again."
    PERMISSION_DENIED = "PERMISSION_DENIED", "PERMISSION_DENIED", "Ask someone who has the role."
    RECOVERY_RPC_DISABLED = "RECOVERY_RPC_DISABLED", "FAILED_PRECONDITION", "Enable recovery and restart."
    DEVICE_NOT_FOUND = "DEVICE_NOT_FOUND", "NOT_FOUND", "Check the name."
    UNSUPPORTED_COMMAND = "UNSUPPORTED_COMMAND", "UNIMPLEMENTED", "Do not retry."
    SYSTEM_STOPPING = "SYSTEM_STOPPING", "ABORTED", "Wait for the stop to end; do not resend."
    SAFETY_LATCHED = "SAFETY_LATCHED", "FAILED_PRECONDITION", "Recover, then use a new id."
    SAFETY_STATE_STALE = "SAFETY_STATE_STALE", "UNAVAILABLE", "Wait for fresh facts, then use a new id."
    HARDWARE_UNSAFE = "HARDWARE_UNSAFE", "FAILED_PRECONDITION", "Attend to the hardware."
    EMERGENCY_STOP_ACTIVE = "EMERGENCY_STOP_ACTIVE", "FAILED_PRECONDITION", "Release it on the spot."
    PROTECTIVE_STOP_ACTIVE = "PROTECTIVE_STOP_ACTIVE", "FAILED_PRECONDITION", "Clear the field or guard."
    DEVICE_DISCONNECTED = "DEVICE_DISCONNECTED", "UNAVAILABLE", "Reconnect, and read the new generation."
    CONTROL_BUSY = "CONTROL_BUSY", "RESOURCE_EXHAUSTED", "Wait until control is released."
    GENERATION_MISMATCH = "GENERATION_MISMATCH", "ABORTED", "Read the state again, then use a new id."
    COMMAND_ID_CONFLICT = "COMMAND_ID_CONFLICT", "ALREADY_EXISTS", "Give each command its own id."
    LEDGER_EXHAUSTED = "LEDGER_EXHAUSTED", "RESOURCE_EXHAUSTED", "Read the state again, then use a new id."
    BACKPRESSURE = "BACKPRESSURE", "RESOURCE_EXHAUSTED", "It was not taken; use a new id later."
    DEADLINE_EXCEEDED_BEFORE_DISPATCH = (
        "DEADLINE_EXCEEDED_BEFORE_DISPATCH",
        "DEADLINE_EXCEEDED",
        "It was not sent; use a new id.",
    )
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN", "ABORTED", "Never resend. Look at the device, then recover."
    INTERNAL_ERROR = "INTERNAL_ERROR", "INTERNAL", "Never resend a motion. Read the log."

    SYSTEM_STARTING = "SYSTEM_STARTING", "UNAVAILABLE", "Wait a few seconds."
    SYSTEM_RECOVERING = "SYSTEM_RECOVERING", "ABORTED", "Wait for the recovery to end."
    SHUTTING_DOWN = "SHUTTING_DOWN", "UNAVAILABLE", "Wait for the next server."
    SERVICE_INSTANCE_MISMATCH = "SERVICE_INSTANCE_MISMATCH", "ABORTED", "Read the state; do not resend."
    EPOCH_MISMATCH = "EPOCH_MISMATCH", "ABORTED", "Read the state again, and decide anew."
    REPLAY = "REPLAY", "ALREADY_EXISTS", "The permit or sequence number was used; do not resend."
    RESULT_EXPIRED = "RESULT_EXPIRED", "ALREADY_EXISTS", "The id was used long ago; do not resend."
    CANCELED_BEFORE_DISPATCH = "CANCELED_BEFORE_DISPATCH", "CANCELLED", "It was not sent; use a new id."
    COMMAND_FAILED = "COMMAND_FAILED", "ABORTED", "The device took it and did not finish it."
    SESSION_ENDED = "SESSION_ENDED", "ABORTED", "Open a new session."
    WATCHDOG_EXPIRED = "WATCHDOG_EXPIRED", "DEADLINE_EXCEEDED", "Open a new session."
    DEVICE_UNAVAILABLE = "DEVICE_UNAVAILABLE", "UNAVAILABLE", "Its driver is not running; read the log."
    DEVICE_NOT_READY = "DEVICE_NOT_READY", "FAILED_PRECONDITION", "Enable it, or set it to automatic."
    DEVICE_FAULT = "DEVICE_FAULT", "FAILED_PRECONDITION", "Remove the cause, then reset the fault."
    SAFETY_STATE_UNKNOWN = "SAFETY_STATE_UNKNOWN", "UNAVAILABLE", "Find out why it does not report."
    DEVICE_QUARANTINED = "DEVICE_QUARANTINED", "FAILED_PRECONDITION", "Look at the device, then recover."
    STOP_UNCONFIRMED = "STOP_UNCONFIRMED", "FAILED_PRECONDITION", "Secure it; stop again or recover."
    UNACCOUNTED_ACTIVITY = "UNACCOUNTED_ACTIVITY", "FAILED_PRECONDITION", "Look at it; stop or recover."
    STILL_MOVING = "STILL_MOVING", "FAILED_PRECONDITION", "Stop it first."
    WORKER_RUNNING = "WORKER_RUNNING", "FAILED_PRECONDITION", "Stop again, or take it out of service."
    DISPATCH_HELD = "DISPATCH_HELD", "FAILED_PRECONDITION", "Resume dispatch."
    MAINTENANCE_LOCK = "MAINTENANCE_LOCK", "FAILED_PRECONDITION", "Have the lock released."
    OUT_OF_SERVICE = "OUT_OF_SERVICE", "FAILED_PRECONDITION", "Return the device to service."
    INTERLOCKED = "INTERLOCKED", "FAILED_PRECONDITION", "Wait for the other equipment."
    STORE_UNAVAILABLE = "STORE_UNAVAILABLE", "UNAVAILABLE", "Repair the database or free the disk."
    NOT_LEADER = "NOT_LEADER", "UNAVAILABLE", "Ask the leading server."
    AUDIT_UNAVAILABLE = "AUDIT_UNAVAILABLE", "FAILED_PRECONDITION", "Make the audit log writable."


class Refusal(msgspec.Struct, frozen=True, gc=False):
    reason: Reason
    detail: str  # what follows the device's name, such as "is in manual mode"

    def error(self, subject: str = "") -> RefusedError:
        return RefusedError(self.reason, f"{subject} {self.detail}".lstrip())

    @classmethod
    def of(cls, error: RefusedError) -> "Refusal":
        return cls(Reason.__members__.get(error.reason, Reason.INVALID_ARGUMENT), error.detail)
