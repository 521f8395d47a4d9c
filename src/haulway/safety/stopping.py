"""StopAll, a stop with a scope, and the stop of one device.

Rules:
- Admission closes within the call, before anything is awaited. The stop then runs on, whoever still waits.
- Requests go out phase by phase, and all at once within a phase. A phase that hangs or raises delays the
  next by `PHASE_GRACE_S` at most.
- Stops of the same scope that overlap are one round, with one result.
- What is not proved still is latched: the whole gate after StopAll, that device after a narrower stop. A
  later round that proves it still lifts that latch, but never the quarantine after an unknown outcome.
- Neither the store nor the audit log can hold up or refuse a stop.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from haulway.errors import RefusedError
from haulway.safety.device import Device
from haulway.safety.facts import BlockerScope
from haulway.safety.participants import MOTION_DOUBTS, Attempt, Participant
from haulway.safety.reasons import Reason
from haulway.safety.reports import Phase, Scope, Stopped, StopReport
from haulway.safety.states import SystemState

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate

PHASE_GRACE_S = 0.02
_REQUEST_PHASES = tuple(Phase)[1:-1]


@dataclass
class Round:
    operation_id: str
    scope: Scope | None
    previous_epoch: int
    deadline_s: float
    devices: list[Device]
    phase: Phase = Phase.INGRESS
    task: asyncio.Task[StopReport] = field(init=False)

    @property
    def name(self) -> str:
        return self.scope.name if self.scope else ""


class Stops:
    def __init__(self, gate: "SafetyGate") -> None:
        self._gate = gate
        self.rounds: dict[Scope | None, Round] = {}

    def stop(
        self, principal: str, reason: str, scope: Scope | None, operation_id: str
    ) -> asyncio.Future[StopReport]:
        gate = self._gate
        if gate.closed:
            raise RefusedError(Reason.SHUTTING_DOWN, "the safety gate has shut down")
        if scope and not scope.name:  # an area may be empty just now, and its hold keeps it so
            raise RefusedError(Reason.INVALID_ARGUMENT, "a scope needs a name")
        if joined := self.rounds.get(scope):
            gate.events.record(
                "stop.joined", joined.name, "REQUESTED", reason, joined.operation_id, principal
            )
            return asyncio.shield(joined.task)
        devices = [gate.device(name) for name in dict.fromkeys(scope.devices if scope else gate.devices)]
        round_ = self._open(operation_id or gate.new_id("stop"), scope, devices, gate.settings.stop_timeout_s)
        if scope or gate.state is SystemState.SHUTTING_DOWN:
            gate.epoch += 1
            gate.recoveries.interrupt(Reason.SYSTEM_STOPPING)
            gate.settle("RECOVERY_INTERRUPTED", SystemState.RECOVERING)
        else:
            gate.move(SystemState.STOPPING, "REQUESTED", round_.operation_id)
        gate.events.record("stop.began", round_.name, "REQUESTED", reason, round_.operation_id, principal)
        if gate.holds_dispatch:
            gate.restrictions.hold(round_.name, scope.devices if scope else None, principal, reason)
        self.rounds[scope] = round_
        round_.task = gate.spawn(self._run(round_))
        return asyncio.shield(round_.task)

    def _open(self, operation_id: str, scope: Scope | None, devices: list[Device], timeout_s: float) -> Round:
        gate = self._gate
        round_ = Round(operation_id, scope, gate.epoch, gate.loop.time() + timeout_s * gate.speed, devices)
        for device in devices:
            device.close_for_stop()
        return round_

    async def _run(self, round_: Round) -> StopReport:
        gate = self._gate
        results = await self._quiesce(round_)
        for participant, stopped in results:
            if not stopped.proved and stopped.required:
                confined = round_.scope and isinstance(participant, Device)
                scope = BlockerScope.DEVICE if confined else BlockerScope.SYSTEM
                participant.latch(Reason.STOP_UNCONFIRMED, stopped.detail, scope, round_.operation_id)
            elif stopped.proved:
                participant.unlatch(_answered(participant, round_), round_.operation_id)
        del self.rounds[round_.scope]
        if round_.scope:
            gate.epoch += 1
        else:
            gate.settle("STOP_PROVED", SystemState.STOPPING, round_.operation_id)
        for device in round_.devices:
            device.reopen_after_stop()
        report = self._report(round_, results)
        if gate.holds_dispatch and not any(other.name == round_.name for other in self.rounds.values()):
            await gate.restrictions.settle_hold(round_.name)
        return report

    async def for_shutdown(self) -> StopReport:
        """Leaves no latch and no hold behind: the next start looks at every device anew."""
        gate = self._gate
        round_ = self._open(
            gate.new_id("stop"), None, list(gate.devices.values()), gate.settings.shutdown_timeout_s
        )
        return self._report(round_, await self._quiesce(round_))

    def _report(self, round_: Round, results: list[tuple[Participant, Stopped]]) -> StopReport:
        gate = self._gate
        targets = tuple(stopped for _, stopped in results)
        proved = all(stopped.proved or not stopped.required for stopped in targets)
        reason = "STOP_PROVED" if proved else Reason.STOP_UNCONFIRMED
        gate.events.record("stop.ended", round_.name, reason, "", round_.operation_id)
        return StopReport(
            round_.operation_id, round_.name, proved, round_.previous_epoch, gate.epoch, gate.state, targets
        )

    async def _quiesce(self, round_: Round) -> list[tuple[Participant, Stopped]]:
        gate = self._gate
        subsystems = list(gate.subsystems.values())
        names = round_.scope.devices if round_.scope else None
        attempts: dict[Participant, Attempt] = {}
        for round_.phase in _REQUEST_PHASES:
            begun: dict[Participant, Attempt] = {
                subsystem: subsystem.begin_stop(round_.operation_id, names)
                for subsystem in subsystems
                if subsystem.phase is round_.phase
            }
            for device in round_.devices:
                if device.phase is round_.phase and device.descriptor.needs_stop:
                    begun[device] = device.begin_stop(round_.operation_id)
            if begun:
                gate.events.record("stop.phase", round_.name, "REQUESTED", round_.phase, round_.operation_id)
            await _wait([attempt.worker for attempt in begun.values()], PHASE_GRACE_S)
            attempts |= begun
        round_.phase = Phase.VERIFICATION
        verdicts = {participant: attempt.verdict for participant, attempt in attempts.items()}
        awaited = [
            verdict for participant, verdict in verdicts.items() if self._worth_waiting_for(participant)
        ]
        await _wait(awaited, round_.deadline_s - gate.loop.time())
        return [
            (participant, self._conclude(participant, attempt)) for participant, attempt in attempts.items()
        ]

    def _worth_waiting_for(self, participant: Participant) -> bool:
        offline = isinstance(participant, Device) and not participant.facts.connected
        return not (self._excused(participant) or (offline and self._gate.state is SystemState.SHUTTING_DOWN))

    def _excused(self, participant: Participant) -> bool:
        """A person's word that it is secured counts only until the device itself says that it moves."""
        outage = self._gate.restrictions.outages.get(participant.name)
        return bool(outage and outage.settled and not participant.moves)

    def _conclude(self, participant: Participant, attempt: Attempt) -> Stopped:
        required = not self._excused(participant)
        if not attempt.verdict.done():
            return attempt.result("has not shown standstill", required=required)
        stopped = attempt.verdict.result()
        if stopped.proved and participant.moves:
            return attempt.result("moved again after it had stopped")
        return msgspec.structs.replace(stopped, required=required)

    def stop_device(self, device: Device, principal: str) -> asyncio.Future[Stopped]:
        gate = self._gate
        operation_id = gate.new_id("stop")
        device.close_for_stop()
        attempt = device.begin_stop(operation_id)

        async def conclude() -> Stopped:
            stopped = await attempt.verdict
            if not stopped.proved:
                gate.events.record(
                    "stop.ended", device.name, Reason.STOP_UNCONFIRMED, "", operation_id, principal
                )
                device.latch(Reason.STOP_UNCONFIRMED, stopped.detail, BlockerScope.DEVICE, operation_id)
            device.reopen_after_stop()
            return stopped

        return asyncio.shield(gate.spawn(conclude()))


def _answered(participant: Participant, round_: Round) -> list[Reason]:
    """A stop with a scope cannot lift what latches the whole gate."""
    if isinstance(participant, Device) and not participant.facts.still:
        return []
    return [
        latch.reason
        for latch in participant.latches.values()
        if latch.reason in MOTION_DOUBTS and not (round_.scope and latch.scope is BlockerScope.SYSTEM)
    ]


async def _wait(tasks: Sequence[asyncio.Task[object]], timeout_s: float) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=timeout_s)
