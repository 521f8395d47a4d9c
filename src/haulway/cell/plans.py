"""Work of several steps: an action queue, or a touch task.

Rules:
- It has one entry in the gate's ledger, so the same id again joins it or reads its result.
- It holds no permit. Each step is admitted when it begins, under an id that is derived from the plan's.
- It has its moving devices to itself, also against other calls by the same principal.
- A stop of any of its devices ends it at once, and so does any change of their state.
- If it ends early, those of its devices that it has set to work and that are not at rest are stopped.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import msgspec

from haulway.cell.guard import AnyUnit
from haulway.cell.orders import AnyOrder, issue
from haulway.errors import RefusedError
from haulway.safety import Command, Execution, Intent, Outcome, Phase, Reason, Refusal, SafetyGate
from haulway.safety.events import describe
from haulway.safety.leases import LEASE_LIMIT_S
from haulway.safety.ledger import Entry, digest_of, key_of
from haulway.safety.participants import Devices
from haulway.safety.policy import CLOSED

MAX_RUNNING = 64
_DISTURBED = Refusal(Reason.EPOCH_MISMATCH, "was stopped or changed its state")
MAX_ID_LENGTH = 63  # two of them and a slash make a step's command id


class StepResult(msgspec.Struct, frozen=True):
    step_id: str
    outcome: Outcome


def _widest_intent(unit: AnyUnit) -> Intent:
    return Intent.ACTUATE if unit.device.is_control else Intent.START_ACTIVITY


class Plan:
    """What a script works with. The script fails by raising RefusedError."""

    def __init__(self, gate: SafetyGate, command: Command, units: Sequence[AnyUnit]) -> None:
        self.gate, self.command, self.units = gate, command, units
        self.steps: list[StepResult] = []
        self.value: dict[str, Any] = {}  # more for the answer
        self.owner = f"{command.principal} {command.command_id}"
        self.stepping: tuple[str, asyncio.Future[Outcome]] | None = None
        self.task: asyncio.Task[RefusedError | None]
        self._epochs = {unit: unit.device.epoch for unit in units}
        self.cut_short_by: RefusedError | None = None
        self._stopping: AnyUnit | None = None  # by a step of its own
        self._commanded: dict[AnyUnit, None] = {}
        self._engaged: list[AnyUnit] = []

    def engage(self) -> None:
        for unit in self.units:
            intent = _widest_intent(unit)
            if refusal := unit.device.why_not(intent, self.owner):
                unit.device.count(intent, refusal, self.command.command_id)
                raise refusal.error(unit.name)
        self._engaged = [unit for unit in self.units if unit.device.is_control]
        for unit in self._engaged:
            unit.engaged = True
        self.expect_undisturbed()

    def disturbance(self) -> RefusedError | None:
        for unit, epoch in self._epochs.items():
            if unit.device.epoch != epoch and unit is not self._stopping:
                refusal = unit.device.why_not(_widest_intent(unit), self.owner) or _DISTURBED
                return refusal.error(unit.name)
        return None

    def expect_undisturbed(self) -> None:
        if error := self.disturbance():
            raise error
        for unit in self._engaged:
            unit.device.lease(self.owner, LEASE_LIMIT_S)

    async def step(self, step_id: str, unit: AnyUnit, order: AnyOrder) -> None:
        self.expect_undisturbed()
        self._commanded[unit] = None
        stops, self._stopping = unit.device.stops_begun, unit if order.intent is Intent.STOP else None
        self.stepping = step_id, issue(unit, order, self.owner, f"{self.command.command_id}/{step_id}")
        outcome = await asyncio.shield(self.stepping[1])
        self.stepping = self._stopping = None
        self.steps.append(StepResult(step_id, outcome))
        if outcome.reason:
            raise RefusedError(outcome.reason, f"step {step_id}: {outcome.detail}")
        if order.intent is Intent.STOP and unit.device.stops_begun == stops + 1:  # its own, and no other
            self._epochs[unit] = unit.device.epoch
        if order.intent is Intent.STOP:
            self.expect_undisturbed()  # the stop has revoked its lease, and a wait may come next

    async def wind_down(self) -> None:
        """After an early end. The step under way ends with its device's stop."""
        busy = [unit for unit in self._commanded if self.stepping or not unit.at_rest]
        waits: list[asyncio.Future[Any]] = [unit.device.stop(self.command.principal) for unit in busy]
        if self.stepping:
            waits.append(self.stepping[1])
        if waits:
            await asyncio.wait(waits)
        if self.stepping:
            self.steps.append(StepResult(self.stepping[0], self.stepping[1].result()))

    def let_go(self) -> None:
        for unit in self._engaged:
            unit.engaged = False
            unit.device.release(self.owner)


Script = Callable[[Plan], Awaitable[None]]


class Plans:
    def __init__(self, gate: SafetyGate, name: str, units: Sequence[AnyUnit]) -> None:
        self._gate = gate
        self._running: dict[Plan, asyncio.Future[Outcome]] = {}
        gate.enlist(name, Phase.SCHEDULER, self._pre_empt)
        for unit in units:
            unit.device.watch(self._end_disturbed)
            unit.on_stop.append(self._end_disturbed)

    def _end_disturbed(self) -> None:
        for plan in self._running:
            if not plan.task.done() and not plan.cut_short_by and (error := plan.disturbance()):
                plan.cut_short_by = error
                plan.task.cancel()

    def begin(
        self, command: Command, units: Sequence[AnyUnit], script: Script, generations: Mapping[str, int]
    ) -> asyncio.Future[Outcome]:
        """Cancelling the future ends only the wait."""
        gate = self._gate
        key = key_of(command.principal, command.command_id)
        if len(command.command_id) > MAX_ID_LENGTH:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"its id has at most {MAX_ID_LENGTH} characters")
        digest = digest_of(
            command.method, command.device, command.payload, command.instance, command.generation
        )
        if earlier := gate.ledger.find(key, digest):
            return earlier.wait()
        gate.expect_instance(command.instance)
        if gate.ledger.full and gate.ledger.drop_tombstones():
            gate.renew_instance()
            raise RefusedError(Reason.LEDGER_EXHAUSTED, "the ledger was full, so a new instance has begun")
        entry = gate.ledger.reserve(key, digest)
        plan = Plan(gate, command, units)
        try:
            self._admit(plan, generations)
        except RefusedError as error:
            self._settle(plan, entry, Execution.REJECTED_BEFORE_DISPATCH, error)
        else:
            plan.task = gate.spawn(_perform(script, plan))
            self._running[plan] = entry.wait()
            gate.spawn(self._conclude(plan, entry))
        return entry.wait()

    def _admit(self, plan: Plan, generations: Mapping[str, int]) -> None:
        if closed := CLOSED.get(self._gate.state):
            raise closed.error("the cell")
        if len(self._running) >= MAX_RUNNING:
            raise RefusedError(Reason.BACKPRESSURE, f"{MAX_RUNNING} queues and tasks are running")
        for unit in plan.units:
            if unit.engaged:
                raise RefusedError(Reason.CONTROL_BUSY, f"{unit.name} is used by another queue or task")
            if generations.get(unit.name) not in (None, unit.device.generation):
                raise RefusedError(Reason.GENERATION_MISMATCH, f"{unit.name} has reconnected since")
        plan.engage()

    async def _conclude(self, plan: Plan, entry: Entry[Outcome]) -> None:
        execution, error = Execution.CANCELED, RefusedError(Reason.SYSTEM_STOPPING, "it was stopped")
        try:
            await asyncio.wait([plan.task])
            failure = (plan.cut_short_by or error) if plan.task.cancelled() else plan.task.result()
            if failure is None:
                self._settle(plan, entry, Execution.COMPLETED, None)
                return
            error = failure
            execution = Execution.CANCELED if error.reason == Reason.SYSTEM_STOPPING else Execution.FAILED
            await plan.wind_down()
            if plan.steps and plan.steps[-1].outcome.execution is Execution.OUTCOME_UNKNOWN:
                execution = Execution.OUTCOME_UNKNOWN
                error = RefusedError(Reason.OUTCOME_UNKNOWN, plan.steps[-1].outcome.detail)
        finally:
            del self._running[plan]
            if entry.result is None:
                self._settle(plan, entry, execution, error)

    def _settle(
        self, plan: Plan, entry: Entry[Outcome], execution: Execution, error: RefusedError | None
    ) -> None:
        gate, command = self._gate, plan.command
        plan.let_go()
        reason, detail = (Reason(error.reason), error.detail) if error else (None, "")
        generation = gate.devices[command.device].generation if command.device else 0
        value = {"steps": plan.steps, **plan.value}
        outcome = Outcome(
            execution, reason, detail, command.command_id, gate.instance, gate.epoch, generation, value
        )
        gate.ledger.settle(entry, outcome)

    async def cancel(self, plan_id: str) -> list[str]:
        """Ends anyone's plans of that id. Returns the devices that were then not proved still."""
        plans = [plan for plan in self._running if plan.command.command_id == plan_id]
        ends = [asyncio.shield(self._running[plan]) for plan in plans]
        for plan in plans:
            plan.task.cancel()
        await asyncio.gather(*ends)
        return [
            unit.name
            for plan in plans
            for unit in plan.units
            if Reason.STOP_UNCONFIRMED in unit.device.latches
        ]

    async def _pre_empt(self, devices: Devices) -> None:
        tasks = [
            plan.task
            for plan in self._running
            if devices is None or any(unit.name in devices for unit in plan.units)
        ]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)


async def _perform(script: Script, plan: Plan) -> RefusedError | None:
    try:
        await script(plan)
        plan.expect_undisturbed()
    except RefusedError as error:
        return error
    except Exception as error:
        return RefusedError(Reason.INTERNAL_ERROR, describe(error))
    return None
