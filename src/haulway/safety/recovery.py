"""Clearing software latches (`recover`), and making the hardware ready as well (`restore`).

Rules:
- One at a time, after any stop. A new stop or a shutdown cuts it short, and it then clears nothing.
- It is written to the audit log before it begins and again before it clears. If that fails, nothing changes.
- Each device is judged on samples later than the request, once more in the very turn that clears it.
- `recover` never commands hardware, and clears device by device. `restore` clears all or nothing.
- A verify-only run changes no state and no epoch, so the real run can follow with the same epoch.
"""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from haulway.errors import RefusedError
from haulway.safety.device import Device
from haulway.safety.driver import Intent
from haulway.safety.events import describe
from haulway.safety.facts import Blocker, BlockerScope
from haulway.safety.ledger import Entry, Ledger, digest_of, key_of
from haulway.safety.participants import Participant
from haulway.safety.policy import CLOSED, NO_STORE, STOPPING, by_interlocks
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.reports import Recovered, Recovery, RecoveryReport, RecoveryResult
from haulway.safety.restrictions import check_text
from haulway.safety.states import DeviceState, SystemState
from haulway.safety.verification import WORKING, hindrances, sampled

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate

QUEUE_LIMIT = 16


class Recoveries:
    def __init__(self, gate: "SafetyGate") -> None:
        self._gate = gate
        self._ledger: Ledger[RecoveryReport] = Ledger(1_000, 100_000)
        self._turn = asyncio.Lock()
        self._queued = 0
        self.current: Transaction | None = None

    def begin(self, request: Recovery, *, restore: bool) -> asyncio.Future[RecoveryReport]:
        gate = self._gate
        key = key_of(request.principal, request.recovery_id)
        _validate(request, restore)
        for name in request.devices or ():
            gate.device(name)
        digest = digest_of(
            restore, request.reason, request.expected_epoch, request.devices, request.verify_only
        )
        entry = self._ledger.find(key, digest)
        if entry is None:
            self._expect_running()
            if self._queued >= QUEUE_LIMIT:
                raise RefusedError(Reason.BACKPRESSURE, f"{QUEUE_LIMIT} recoveries are waiting")
            entry = self._ledger.reserve(key, digest)
            self._queued += 1
            gate.spawn(self._run(request, restore)).add_done_callback(lambda task: self._ended(entry, task))
        return entry.wait()

    def interrupt(self, reason: Reason) -> None:
        if self.current:
            self.current.interrupt(reason)

    def _expect_running(self) -> None:
        if self._gate.state in (SystemState.STARTING, SystemState.SHUTTING_DOWN):
            raise CLOSED[self._gate.state].error("recovery")

    async def _run(self, request: Recovery, restore: bool) -> RecoveryReport:
        gate = self._gate
        async with self._turn:
            while gate.stops.rounds:
                await asyncio.wait([round_.task for round_ in gate.stops.rounds.values()])
            self._expect_running()
            self.current = Transaction(gate, request, restore)
            try:
                return await self.current.run()
            finally:
                self.current = None

    def _ended(self, entry: Entry[RecoveryReport], task: asyncio.Task[RecoveryReport]) -> None:
        self._queued -= 1
        error = CLOSED[SystemState.SHUTTING_DOWN].error("recovery") if task.cancelled() else task.exception()
        if error is None:
            self._gate.recovery_results[task.result().result] += 1
            self._ledger.settle(entry, task.result())
        else:
            self._gate.recovery_results["refused"] += 1
            self._ledger.withdraw(entry, error)


def _validate(request: Recovery, restore: bool) -> None:
    check_text("a reason", request.reason)
    devices = request.devices
    if restore and (devices is not None or request.verify_only):
        problem = "restore covers all devices, and has no verify-only mode"
    elif not restore and request.expected_epoch is None:
        problem = "the expected safety epoch is required"
    elif devices is not None and not 0 < len(devices) == len(set(devices)):
        problem = "name at least one device, and each only once"
    elif not request.timeout_s >= 0:
        problem = "the time-out must not be negative"
    else:
        return
    raise RefusedError(Reason.INVALID_ARGUMENT, problem)


class Transaction:
    def __init__(self, gate: "SafetyGate", request: Recovery, restore: bool) -> None:
        self._gate = gate
        self.request = request
        self.restore = restore
        limit_s = gate.settings.recovery_timeout_s
        self.deadline_s = gate.loop.time() + min(request.timeout_s or limit_s, limit_s) * gate.speed
        self._epoch = gate.epoch
        self._targets = {target: _state(target) for target in self._choose()}
        # A latch that comes while this runs is news to the person who asked, and stays.
        self._known = {target: dict(target.latches) for target in self._targets}
        self._answered: dict[Participant, bool] = {}
        self._problems: dict[Participant, list[Blocker]] = {target: [] for target in self._targets}
        self._work: asyncio.Task[None] | None = None

    def _choose(self) -> list[Participant]:
        gate, named = self._gate, self.request.devices
        if named is not None:
            devices = [
                gate.devices[name] for name in named if gate.devices[name].state is not DeviceState.OPEN
            ]
        else:
            devices = [device for device in gate.devices.values() if self._concerns(device)]
        return [*(subsystem for subsystem in gate.subsystems.values() if subsystem.latches), *devices]

    def _concerns(self, device: Device) -> bool:
        if device.outage:
            return any(latch.scope is BlockerScope.SYSTEM for latch in device.latches.values())
        return bool(device.latches) or self._to_make_ready(device)

    def _to_make_ready(self, device: Device) -> bool:
        return self.restore and not device.lock and not device.outage

    async def run(self) -> RecoveryReport:
        if self.request.expected_epoch not in (None, self._epoch):
            return self._report(RecoveryResult.EPOCH_MISMATCH)
        if not self._targets:
            return self._report(RecoveryResult.NOTHING_TO_RECOVER)
        self._work = work = self._gate.spawn(self._verify_and_clear())
        await asyncio.wait([work])
        if not work.cancelled():
            work.result()
        targets = tuple(self._outcome(target, before) for target, before in self._targets.items())
        results = {target.result for target in targets}
        if RecoveryResult.BLOCKER_REMAINS in results:
            return self._report(RecoveryResult.BLOCKER_REMAINS, targets)
        if results == {RecoveryResult.RECOVERED} and self._gate.state is SystemState.OPEN:
            return self._report(RecoveryResult.RECOVERED, targets)
        return self._report(RecoveryResult.VERIFIED_BUT_STILL_BLOCKED, targets)

    def interrupt(self, reason: Reason) -> None:
        if self._work and self._work.cancel():
            self._work = None
            self._set_recovering(False)
            for problems in self._problems.values():
                problems.append(Blocker(reason, "was not recovered, as a stop came first"))

    async def _verify_and_clear(self) -> None:
        gate, request = self._gate, self.request
        await self._audit("began")
        if not request.verify_only:
            gate.move(SystemState.RECOVERING, "REQUESTED", request.recovery_id)
            self._set_recovering(True)
        checks = [gate.spawn(self._examine(target)) for target in self._targets]
        try:
            await asyncio.wait(checks)
            if not request.verify_only:
                await self._audit("verified")
            for target in self._targets:
                self._judge(target)
            if not request.verify_only:
                self._clear()
        finally:
            for check in checks:
                check.cancel()
            if self._work:
                self._work = None
                self._set_recovering(False)
                gate.settle("RECOVERED", SystemState.RECOVERING, request.recovery_id)

    def _set_recovering(self, recovering: bool) -> None:
        for target in self._targets:
            if isinstance(target, Device):
                target.recovering = recovering
                target.reconsider()

    async def _examine(self, target: Participant) -> None:
        if not isinstance(target, Device):
            if not target.working:
                verdict = target.begin_stop(self.request.recovery_id).verdict
                await asyncio.wait([verdict], timeout=self.deadline_s - self._gate.loop.time())
                self._answered[target] = verdict.done() and verdict.result().proved
            return
        self._answered[target] = await sampled(target, self.deadline_s)
        if self._to_make_ready(target) and (target.hardware_blockers or target.facts.enabled is False):
            blockers = hindrances(target, self._answered[target])
            if all(blocker.reason is Reason.PROTECTIVE_STOP_ACTIVE for blocker in blockers):
                await self._make_ready(target)

    async def _make_ready(self, device: Device) -> None:
        """Enabling is a command, so it is within the fence, and a stop follows it up."""
        gate = self._gate
        call = gate.spawn(_restore(device, self.request.recovery_id))
        device.submitting[call] = None
        call.add_done_callback(device.submitting.pop)
        try:
            await asyncio.wait([call], timeout=self.deadline_s - gate.loop.time())
        finally:
            call.cancel()
        if not call.done():
            device.quarantine(self.request.recovery_id, "did not get ready in time", "restore")
        elif blocker := call.result():
            self._problems[device].append(blocker)
        else:
            self._answered[device] = await sampled(device, self.deadline_s)
            if device.still_samples < device.descriptor.still_samples:  # an arm twitches as its brakes open
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self.deadline_s):
                        await device.standstill()

    def _judge(self, target: Participant) -> None:
        known = self._known[target]
        problems, answered = self._problems[target], self._answered.get(target, False)
        problems += [latch for latch in target.latches.values() if latch is not known.get(latch.reason)]
        if isinstance(target, Device):
            problems += hindrances(target, answered)
            if self._to_make_ready(target):
                problems += [blocker for blocker in target.hardware_blockers if blocker not in problems]
        elif target.working:
            problems.append(WORKING)
        elif not answered:
            problems += target.latches.values()

    def _clear(self) -> None:
        for target, problems in self._problems.items():
            if isinstance(target, Device) and target.latches and self._may_clear(target):
                try:
                    target.driver.reconcile()
                except Exception as error:
                    problems.append(Blocker(Reason.INTERNAL_ERROR, describe(error)))
        for target in self._targets:
            if self._may_clear(target):
                target.unlatch(target.latches, self.request.recovery_id)

    def _may_clear(self, target: Participant) -> bool:
        return not (any(self._problems.values()) if self.restore else self._problems[target])

    def _outcome(self, target: Participant, before: DeviceState) -> Recovered:
        after, blockers = _state(target), self._problems[target]
        if blockers:
            result = RecoveryResult.BLOCKER_REMAINS
        elif after is DeviceState.OPEN:
            result = RecoveryResult.RECOVERED
        else:
            result = RecoveryResult.VERIFIED_BUT_STILL_BLOCKED
            blockers = list(target.hardware_blockers) if isinstance(target, Device) else []
        named = tuple(msgspec.structs.replace(blocker, source=target.name) for blocker in blockers)
        return Recovered(target.name, result, before, after, named)

    async def _audit(self, step: str) -> None:
        await self._gate.audit_or_refuse(
            f"{'restore' if self.restore else 'recovery'}.{step}",
            self.request.principal,
            operation_id=self.request.recovery_id,
            detail=self.request.reason,
            verify_only=self.request.verify_only,
            latches={target.name: list(target.latches) for target in self._targets},
        )

    def _report(self, result: RecoveryResult, targets: tuple[Recovered, ...] = ()) -> RecoveryReport:
        gate, request = self._gate, self.request
        left = "; ".join(f"{one.source} {one.detail}" for target in targets for one in target.blockers)
        gate.events.record("recovery.ended", "", result.name, left, request.recovery_id, request.principal)
        return RecoveryReport(request.recovery_id, result, self._epoch, gate.epoch, gate.state, targets)


async def _restore(device: Device, recovery_id: str) -> Blocker | None:
    refusal = device.lock or device.outage or by_interlocks(device, Intent.ACTUATE)
    refusal = STOPPING if device.stopping or not device.recovering else refusal
    if refusal := refusal or (None if device.gate.store_writable else NO_STORE):
        return Blocker(refusal.reason, refusal.detail)
    try:
        await device.driver.restore()
    except RefusedError as error:
        return Blocker(Refusal.of(error).reason, error.detail)
    except Exception as error:
        device.quarantine(recovery_id, describe(error), "restore")
    return None


def _state(target: Participant) -> DeviceState:
    if isinstance(target, Device):
        return target.state
    return DeviceState.QUARANTINED if target.latches else DeviceState.OPEN
