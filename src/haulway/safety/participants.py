"""Whatever takes part in a stop: a device, or a subsystem such as a dispatcher or an action queue.

Rules:
- A stop that is not proved in time has failed for good. Its worker may run on, and keeps recovery away while
  it does; what it says in the end is only recorded. The next stop replaces it.
- Stops that overlap share one attempt, since admission has been closed all the while.
- A latch is stored, so a restart clears none.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from haulway.errors import RefusedError
from haulway.safety.events import describe
from haulway.safety.facts import Blocker, BlockerScope, Remedy
from haulway.safety.reasons import Reason
from haulway.safety.reports import Phase, Stopped

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate

LATCHES = "safety.latches"
Devices = tuple[str, ...] | None  # None for all
# These doubt only that it stands still, so proof of standstill answers them.
MOTION_DOUBTS = (Reason.STOP_UNCONFIRMED, Reason.UNACCOUNTED_ACTIVITY, Reason.DEVICE_UNAVAILABLE)


class Participant(ABC):
    def __init__(self, gate: "SafetyGate", name: str, phase: Phase, stop_timeout_s: float) -> None:
        self.gate = gate
        self.name = name
        self.phase = phase
        self.stop_timeout_s = min(stop_timeout_s, gate.settings.stop_timeout_s) * gate.speed
        self.latches = {latch.reason: latch for latch in gate.stored_latches.pop(name, ())}
        self.last_stop: Stopped | None = None
        self._attempts: dict[Devices, Attempt] = {}

    @abstractmethod
    async def request_stop(self, devices: Devices) -> None: ...

    @abstractmethod
    async def standstill(self) -> None:
        """Returns on proof. The caller bounds the wait."""

    @abstractmethod
    def reconsider(self) -> None:
        """Its latches have changed."""

    def begin_stop(self, operation_id: str, devices: Devices = None) -> "Attempt":
        for key, earlier in list(self._attempts.items()):
            if earlier.ended:
                earlier.worker.cancel()
                del self._attempts[key]
        if devices not in self._attempts:
            self._attempts[devices] = Attempt(self, operation_id, devices)
        return self._attempts[devices]

    @property
    def moves(self) -> bool:
        """It is known to be in motion now."""
        return False

    @property
    def working(self) -> bool:
        """A stop or a command is still under way."""
        return not all(attempt.ended and attempt.worker.done() for attempt in self._attempts.values())

    def latch(self, reason: Reason, detail: str, scope: BlockerScope, operation_id: str = "") -> None:
        now_s = self.gate.wall_s()
        remedy = Remedy.CLEAR_SOFTWARE_LATCH if reason in MOTION_DOUBTS else Remedy.MANUAL_INSPECTION_REQUIRED
        latch = Blocker(reason, detail, scope, remedy, self.name, operation_id, now_s, now_s)
        if earlier := self.latches.get(reason):
            widest = earlier.scope if scope is BlockerScope.DEVICE else scope
            latch = msgspec.structs.replace(latch, scope=widest, since_unix_s=earlier.since_unix_s)
        self.latches[reason] = latch
        self._latches_changed("latch.set", [latch], operation_id)
        self.gate.latch_if_needed()

    def unlatch(self, reasons: Iterable[Reason], operation_id: str) -> None:
        if cleared := [self.latches.pop(reason) for reason in list(reasons) if reason in self.latches]:
            self._latches_changed("latch.cleared", cleared, operation_id)

    def _latches_changed(self, kind: str, latches: list[Blocker], operation_id: str) -> None:
        gate = self.gate
        gate.epoch += 1
        if self.latches:
            gate.journal.put(LATCHES, self.name, tuple(self.latches.values()))
        else:
            gate.journal.drop(LATCHES, self.name)
        for latch in latches:
            gate.events.record(kind, self.name, latch.reason, latch.detail, operation_id)
        self.reconsider()
        gate.tell(gate.watchers)


class Subsystem(Participant):
    def __init__(
        self,
        gate: "SafetyGate",
        name: str,
        phase: Phase,
        stop: Callable[[Devices], Awaitable[object]],
        timeout_s: float,
    ) -> None:
        super().__init__(gate, name, phase, timeout_s)
        self._stop = stop

    async def request_stop(self, devices: Devices) -> None:
        await self._stop(devices)

    async def standstill(self) -> None:
        """Software has no momentum: that its stop returned is the proof."""

    def reconsider(self) -> None:
        """It admits nothing itself."""


class Attempt:
    """One request to stop one participant, and the verdict on it."""

    def __init__(self, participant: Participant, operation_id: str, devices: Devices) -> None:
        self._participant = participant
        self._operation_id = operation_id
        self._began_s = participant.gate.loop.time()
        self.ended = False
        self.worker = participant.gate.spawn(self._request(devices))

    @cached_property
    def verdict(self) -> asyncio.Task[Stopped]:
        """Begun on first use, so that a large stop hands out all its requests first."""
        return self._participant.gate.spawn(self._verify())

    async def _request(self, devices: Devices) -> str:
        participant, problem = self._participant, ""
        try:
            await participant.request_stop(devices)
        except RefusedError as error:
            problem = error.detail
        except Exception as error:
            problem = f"{describe(error)} when told to stop"
        if self.ended:
            participant.gate.events.record(
                "stop.late", participant.name, Reason.STOP_UNCONFIRMED, problem, self._operation_id
            )
        return problem

    async def _verify(self) -> Stopped:
        participant = self._participant
        problem = "did not answer the stop in time"
        deadline_s = self._began_s + participant.stop_timeout_s
        if not self.worker.done():
            await asyncio.wait([self.worker], timeout=deadline_s - participant.gate.loop.time())
        if self.worker.done():
            problem = "gave up its stop" if self.worker.cancelled() else self.worker.result()
        if not problem:
            try:
                async with asyncio.timeout_at(deadline_s):
                    await participant.standstill()
            except TimeoutError:
                problem = "did not show standstill in time"
        self.ended = True
        participant.last_stop = self.result(problem)
        return participant.last_stop

    def result(self, problem: str, *, required: bool = True) -> Stopped:
        participant = self._participant
        reason = Reason.STOP_UNCONFIRMED if problem else None
        duration_s = participant.gate.loop.time() - self._began_s
        return Stopped(
            participant.name, participant.phase, not problem, required, reason, problem, duration_s
        )
