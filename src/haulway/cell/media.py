"""Cameras, microphones and tactile pads: one producer for each source, shared by all who watch.

Rules:
- The first viewer starts the producer through the gate, and the last one to leave stops it with proof. Every
  viewer is admitted, also one who only joins.
- A stop, a fault or a lost link ends every stream. None comes back by itself.
- A slow viewer loses its own oldest frames, and holds up nobody. After a gap it goes on from a key frame.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from typing import NamedTuple

from haulway.cell.guard import Unit, inhibit_of
from haulway.cell.orders import Order, issue
from haulway.cell.ports import Frame, Sample, Source
from haulway.errors import RefusedError
from haulway.safety import Facts, Family, Intent, Outcome, Permit, Reason, SafetyGate, Stopped
from haulway.safety.policy import STOPPING

MAX_VIEWERS = 32
BACKLOG_FRAMES = 16
SILENCE_LIMIT_S = 20.0  # without a frame that the viewer can use


class Capture(NamedTuple):
    sequence: int  # a gap shows frames that this viewer has missed
    at_unix_s: float
    frame: Frame


class _Viewer:
    def __init__(self) -> None:
        self.backlog: deque[Capture] = deque()
        self.news = asyncio.Event()
        self.ended: RefusedError | None = None
        self._needs_key = True

    def offer(self, capture: Capture) -> None:
        backlog = self.backlog
        if len(backlog) >= BACKLOG_FRAMES:
            backlog.popleft()
            while backlog and not backlog[0].frame.key:
                backlog.popleft()
            self._needs_key = not backlog
        if capture.frame.key or not self._needs_key:
            self._needs_key = False
            backlog.append(capture)
            self.news.set()


class SourceUnit(Unit[Source, Sample]):
    family = Family.SENSOR

    def __init__(self, gate: SafetyGate, name: str, kind: str, hardware: Source) -> None:
        super().__init__(gate, name, kind, hardware)
        self._viewers: list[_Viewer] = []
        self._starting: asyncio.Future[Outcome] | None = None  # stays while the producer runs
        self._winding_down: asyncio.Future[Stopped] | None = None
        self._sequence = 0

    async def watch(self, principal: str) -> AsyncGenerator[Capture, None]:
        """Ends only by raising RefusedError. Close it to leave."""
        while self._winding_down and not self._winding_down.done():
            await asyncio.wait([self._winding_down])
        viewer = self._join(principal)
        try:
            while True:
                while viewer.backlog and not viewer.ended:
                    yield viewer.backlog.popleft()
                if viewer.ended:
                    raise viewer.ended
                viewer.news.clear()
                try:
                    async with asyncio.timeout(SILENCE_LIMIT_S * self.gate.speed):
                        await viewer.news.wait()
                except TimeoutError:
                    raise RefusedError(Reason.DEVICE_UNAVAILABLE, f"{self.name} sends no frames") from None
        finally:
            self._leave(viewer)

    def _join(self, principal: str) -> _Viewer:
        if refusal := self.device.why_not(Intent.START_ACTIVITY, principal):
            self.device.count(Intent.START_ACTIVITY, refusal, "")
            raise refusal.error(self.name)
        if len(self._viewers) >= MAX_VIEWERS:
            raise RefusedError(Reason.BACKPRESSURE, f"{self.name} has its limit of {MAX_VIEWERS} viewers")
        if self._starting is None:
            self._starting = issue(self, _Start(), principal)
            self._starting.add_done_callback(self._started)
        self._viewers.append(viewer := _Viewer())
        return viewer

    def _started(self, starting: asyncio.Future[Outcome]) -> None:
        if starting is self._starting and (outcome := starting.result()).reason:
            self._dismiss(RefusedError(outcome.reason, outcome.detail))

    def _leave(self, viewer: _Viewer) -> None:
        if viewer in self._viewers:
            self._viewers.remove(viewer)
            if not self._viewers:
                self._starting = None
                self._winding_down = self.device.stop()

    def _dismiss(self, why: RefusedError) -> None:
        viewers, self._viewers, self._starting = self._viewers, [], None
        for viewer in viewers:
            viewer.ended = RefusedError(why.reason, why.detail)
            viewer.news.set()

    def deliver(self, frame: Frame) -> None:
        self._sequence += 1
        capture = Capture(self._sequence, self.gate.wall_s(), frame)
        for viewer in self._viewers:
            viewer.offer(capture)

    def took_sample(self, before: Facts) -> None:
        if not self._starting:
            return
        if not self.device.facts.connected:
            self._dismiss(RefusedError(Reason.DEVICE_DISCONNECTED, f"{self.name} has lost its link"))
        elif refusal := inhibit_of(self.device.facts):
            self._dismiss(refusal.error(self.name))
        elif self._starting.done() and self.at_rest:
            self._dismiss(RefusedError(Reason.DEVICE_UNAVAILABLE, f"{self.name} has stopped capturing"))

    async def stop(self) -> None:
        self._dismiss(STOPPING.error(self.name))
        await super().stop()


class _Start(Order[SourceUnit], frozen=True):
    intent = Intent.START_ACTIVITY
    sets_to_work = True

    async def submit(self, unit: SourceUnit, permit: Permit) -> None:
        await unit.hardware.start(unit.deliver, permit)
