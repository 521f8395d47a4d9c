"""Clients' commands: reserved in the ledger, admitted, sent once, and their outcome kept.

Rules:
- Until an id is reserved, a refusal is raised. From then on it is an `Outcome`, the same for every retry.
- A caller that gives up before dispatch cancels the command. Later, the command runs on and is recorded.
- Only RefusedError from the driver proves that the hardware did not take it. Any other exception, and a
  time-out, leave the outcome unknown and put the device in quarantine.
- A full ledger begins a new service instance. Every command names the instance that it is meant for, so the
  old ones can never be replayed, and their tombstones can go.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from haulway.errors import RefusedError
from haulway.safety.device import Device
from haulway.safety.driver import Intent
from haulway.safety.events import describe
from haulway.safety.ledger import Entry, digest_of, key_of
from haulway.safety.permits import DEFAULT_VALID_S, VALID_LIMIT_S, Permit
from haulway.safety.policy import CLOSED, SAFETY_LANE
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.reports import Command, Execution, Outcome

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate

Submit = Callable[[Permit], Awaitable[Any]]
Finish = Callable[[Any], Awaitable[Any]]
IN_FLIGHT_LIMIT = 64  # for each device


def begin(
    gate: "SafetyGate", command: Command, submit: Submit, finish: Finish | None, finish_timeout_s: float
) -> asyncio.Future[Outcome]:
    device = gate.device(command.device)
    if gate.closed:
        raise CLOSED[gate.state].error(device.name)
    if command.intent in SAFETY_LANE:
        entry: Entry[Outcome] = Entry(("", ""), b"")
    else:
        if not command.valid_for_s >= 0:
            raise RefusedError(Reason.INVALID_ARGUMENT, "the validity must not be negative")
        key = key_of(command.principal, command.command_id)
        digest = digest_of(
            command.method, command.device, command.payload, command.instance, command.generation
        )
        if earlier := gate.ledger.find(key, digest):
            return earlier.wait()
        gate.expect_instance(command.instance)
        try:
            entry = gate.ledger.reserve(key, digest)
        except RefusedError:
            if gate.ledger.drop_tombstones():
                gate.renew_instance()
            raise
    _Run(device, command, entry).start(submit, finish, finish_timeout_s)
    return entry.wait()


class _Run:
    def __init__(self, device: Device, command: Command, entry: Entry[Outcome]) -> None:
        gate = device.gate
        self._device = device
        self._command = command
        self._entry = entry
        self._execution = Execution.RESERVED
        self._timer: asyncio.TimerHandle | None = None
        self._ordinary = command.intent not in SAFETY_LANE
        self._in_control = False
        received_s = gate.loop.time() if command.received_s is None else command.received_s
        valid_for_s = min(command.valid_for_s or DEFAULT_VALID_S, VALID_LIMIT_S) * gate.speed
        self._permit = Permit(
            device,
            command.intent,
            command.command_id,
            command.method,
            command.principal,
            received_s + valid_for_s,
        )
        if command.generation is not None:
            self._permit.generation = command.generation

    def start(self, submit: Submit, finish: Finish | None, finish_timeout_s: float) -> None:
        self._task = self._device.gate.spawn(self._run(submit, finish, finish_timeout_s))
        self._task.add_done_callback(self._ended)

    async def _run(self, submit: Submit, finish: Finish | None, finish_timeout_s: float) -> None:
        device = self._device
        if not self._admit():
            return
        try:
            value = await self._submit(submit)
            if finish is not None and self._entry.result is None:
                value = await self._finish(finish, value, finish_timeout_s)
        except RefusedError as error:
            taken = self._execution is Execution.ACCEPTED_BY_HARDWARE
            self._settle(Execution.FAILED if taken else Execution.REJECTED_BEFORE_DISPATCH, Refusal.of(error))
        except Exception as error:
            self._doubt(describe(error))
        else:
            self._settle(Execution.COMPLETED, None, value)
            if self._command.intent is Intent.RESET_FAULT:
                device.refresh()
        self._leave_fence()  # before the caller wakes, whose next step may need the device to be free

    def _leave_fence(self) -> None:
        self._device.submitting.pop(self._task, None)
        self._device.finishing.pop(self._task, None)

    def _admit(self) -> bool:
        device, command = self._device, self._command
        if self._ordinary and not self._entry.waiting():
            gone = Refusal(Reason.CANCELED_BEFORE_DISPATCH, "was not sent the command, as its caller gave up")
            self._settle(Execution.CANCELED_BEFORE_DISPATCH, gone)
            return False
        # It is admitted only now, so a change of owner since it came in, such as to itself, is no news.
        self._permit.authority = device.control.generation
        crowded = self._ordinary and len(device.submitting) + len(device.finishing) >= IN_FLIGHT_LIMIT
        refusal = Refusal(Reason.BACKPRESSURE, "has too many commands") if crowded else self._permit.claim()
        if refusal:
            self._settle(Execution.REJECTED_BEFORE_DISPATCH, refusal)
            return False
        if self._ordinary and device.rules[command.intent].takes_control:
            self._in_control = True
            device.control.take(command.principal)
            device.control.commands += 1
            self._permit.authority = device.control.generation
        return True

    async def _submit(self, submit: Submit) -> Any:
        device = self._device
        self._execution = Execution.DISPATCHING
        limit_s = device.descriptor.submit_timeout_s * device.gate.speed
        if self._ordinary:
            device.submitting[self._task] = None
        elif self._command.intent is Intent.STOP:
            limit_s += device.stop_timeout_s
        self._limit(limit_s, "did not say in time whether it took the command")
        self._stops = device.stops_begun
        return await submit(self._permit)

    async def _finish(self, finish: Finish, accepted: Any, timeout_s: float) -> Any:
        device = self._device
        self._execution = Execution.ACCEPTED_BY_HARDWARE
        if self._ordinary:
            if device.stops_begun != self._stops:
                raise asyncio.CancelledError
            del device.submitting[self._task]
            device.finishing[self._task] = None
        self._limit(timeout_s * device.gate.speed, "did not finish the command in time")
        return await finish(accepted)

    def _limit(self, timeout_s: float, detail: str) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._device.gate.loop.call_later(timeout_s, self._time_out, detail)

    def _time_out(self, detail: str) -> None:
        self._doubt(detail)
        self._task.cancel()

    def _doubt(self, detail: str) -> None:
        command = self._command
        if command.intent is Intent.OBSERVE:
            self._settle(Execution.FAILED, Refusal(Reason.DEVICE_UNAVAILABLE, detail))
            return
        if self._entry.result is None and not self._device.gate.closed:
            self._device.quarantine(command.command_id, detail, command.method)
        self._settle(Execution.OUTCOME_UNKNOWN, Refusal(Reason.OUTCOME_UNKNOWN, detail))

    def _ended(self, task: asyncio.Task[None]) -> None:
        """Also runs for a task that was cancelled before it began."""
        self._leave_fence()
        if self._entry.result is not None:
            return
        if self._execution is Execution.DISPATCHING:
            self._doubt("was cut off while it was being sent a command")
        else:
            taken = self._execution is Execution.ACCEPTED_BY_HARDWARE
            stopped = Refusal(Reason.SYSTEM_STOPPING, "was stopped before it finished")
            self._settle(Execution.CANCELED if taken else Execution.CANCELED_BEFORE_DISPATCH, stopped)

    def _settle(self, execution: Execution, refusal: Refusal | None, value: Any = None) -> None:
        device, command, gate = self._device, self._command, self._device.gate
        if self._entry.result is not None:
            gate.events.record(
                "command.late",
                device.name,
                Reason.OUTCOME_UNKNOWN,
                execution,
                command.command_id,
                command.principal,
            )
            return
        if self._timer:
            self._timer.cancel()
        if self._in_control:
            device.control.commands -= 1
            gate.tell(device.watchers)
        reason, detail = (refusal.reason, f"{device.name} {refusal.detail}") if refusal else (None, "")
        outcome = Outcome(
            execution, reason, detail, command.command_id, gate.instance, gate.epoch, device.generation, value
        )
        if self._ordinary:
            gate.ledger.settle(self._entry, outcome)
        else:
            self._entry.settle(outcome)
