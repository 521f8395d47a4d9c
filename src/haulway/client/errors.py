"""What the client raises."""

from typing import Any

import grpc

from haulway.api.rpc.dialling import refusal_in
from haulway.api.rpc.messages import EXECUTION_NAMES, REASON_NAMES
from haulway.safety import Execution, Reason


class CellError(Exception):
    """A call was refused, failed or was stopped. `execution` says how far a command had got."""

    def __init__(
        self,
        reason: str,
        detail: str,
        command_id: str = "",
        execution: str = Execution.REJECTED_BEFORE_DISPATCH,
    ) -> None:
        super().__init__(f"{detail} ({reason})")
        self.reason, self.detail, self.command_id, self.execution = reason, detail, command_id, execution
        self.steps_done: list[str] = []  # of an action


class OutcomeUnknownError(CellError):
    """The hardware may or may not have taken the command. Look at the device before you send another."""

    def __init__(self, detail: str, command_id: str) -> None:
        super().__init__(Reason.OUTCOME_UNKNOWN, detail, command_id, Execution.OUTCOME_UNKNOWN)


def error_in(feedback: Any) -> CellError | None:
    header = feedback.header
    if header.success:
        return None
    reason = REASON_NAMES.get(header.reason_code, Reason.INTERNAL_ERROR)
    execution = EXECUTION_NAMES.get(header.execution_state, "")
    error = CellError(reason, header.error_message, header.command_id, execution)
    if execution == Execution.OUTCOME_UNKNOWN:
        error = OutcomeUnknownError(header.error_message, header.command_id)
    error.steps_done = [step.step_id for step in getattr(feedback, "steps", ()) if step.header.success]
    return error


def error_of(failure: grpc.RpcError, command_id: str = "") -> CellError:
    """A command that got no answer, or that broke the server, may have been carried out."""
    refusal = refusal_in(failure)
    if refusal and not (command_id and refusal.reason in (Reason.INTERNAL_ERROR, Reason.RESULT_EXPIRED)):
        return CellError(refusal.reason, refusal.detail, command_id)
    detail = refusal.detail if refusal else f"the cell did not answer: {failure.details()}"
    return (
        OutcomeUnknownError(detail, command_id)
        if command_id
        else CellError(Reason.DEVICE_UNAVAILABLE, detail)
    )
