"""The command header, to and from the gate's own types."""

import time
from typing import Any

from haulway.api.gateway import RequestContext
from haulway.api.v1.common_pb2 import CommandExecutionState, CommandHeader, CommandReasonCode
from haulway.safety import SafetyGate
from haulway.safety.driver import Intent
from haulway.safety.reasons import Reason
from haulway.safety.reports import Command, Execution, Outcome

# Enum values share their package's names, and RecoveryResult has an EPOCH_MISMATCH too.
_WIRE_NAMES = {Reason.EPOCH_MISMATCH: "SAFETY_EPOCH_MISMATCH"}
REASON_CODES = {each: CommandReasonCode.Value(_WIRE_NAMES.get(each, each.name)) for each in Reason}
REASON_NAMES: dict[int, str] = {code: reason for reason, code in REASON_CODES.items()}
_EXECUTIONS = {each: CommandExecutionState.Value(f"EXECUTION_{each.name}") for each in Execution}
EXECUTION_NAMES: dict[int, str] = {0: "", **{code: execution for execution, code in _EXECUTIONS.items()}}


def command_of(request: Any, method: str, intent: Intent, context: RequestContext) -> Command:
    """The payload leaves out the header, so a retry with a new time stamp is still the same command."""
    header = request.header
    meaning = type(request)()
    meaning.CopyFrom(request)
    meaning.ClearField("header")
    has_generation = header.HasField("expected_device_generation")
    return Command(
        device=header.device_id,
        intent=intent,
        method=method,
        principal=context.principal.id,
        command_id=header.command_id,
        payload=meaning.SerializeToString(deterministic=True),
        instance=header.expected_service_instance_id,
        generation=header.expected_device_generation if has_generation else None,
        valid_for_s=header.valid_for_ms / 1000,
        received_s=context.received_s,
    )


def feedback_of(outcome: Outcome) -> CommandHeader.Feedback:
    header = _header(outcome.instance, outcome.epoch, outcome.reason, outcome.detail)
    header.command_id = outcome.command_id
    header.device_generation = outcome.generation
    header.execution_state = _EXECUTIONS[outcome.execution]
    return header


def plain_feedback(
    gate: SafetyGate, reason: Reason | None = None, detail: str = ""
) -> CommandHeader.Feedback:
    """For a call that is no command to one device."""
    return _header(gate.instance, gate.epoch, reason, detail)


def _header(instance: str, epoch: int, reason: Reason | None, detail: str) -> CommandHeader.Feedback:
    header = CommandHeader.Feedback(success=reason is None, service_instance_id=instance, safety_epoch=epoch)
    header.timestamp.seconds, header.timestamp.nanos = divmod(time.time_ns(), 1_000_000_000)
    if reason:
        header.reason_code, header.error_message = REASON_CODES[reason], detail
    return header
