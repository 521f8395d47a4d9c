"""Runs flow's passes, one at a time, and never for so long at once that a stop would have to wait.

A pass is a generator, and may pause wherever it yields. News that comes during a pause waits until the pass is
over, so a pass sees one state of the plant from its start to its end.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from math import inf
from typing import TypeVarTuple

from haulway.clock import after_the_others, work_for

SLICE_S = 0.004
Arguments = TypeVarTuple("Arguments")


class Passes:
    """With `replay`, nothing depends on the wall clock: each pass runs to its end."""

    def __init__(self, make_pass: Callable[[], Iterator[None]], replay: bool) -> None:
        self._make_pass = make_pass
        self._slice_s = inf if replay else SLICE_S
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.Handle | None = None
        self._wake_s = -inf  # no pass before `open`
        self._paused: Iterator[None] | None = None
        self._news: deque[Callable[[], object]] = deque()  # bounded by the length of one pass

    def open(self) -> None:
        self._wake_s = inf
        self.wake()

    def close(self) -> None:
        self._wake_s, self._paused = -inf, None
        self._news.clear()
        if self._timer:
            self._timer.cancel()

    def wake(self, at_s: float = 0.0) -> None:
        """Asks for a pass, now or by `at_s`. Each pass must ask again for the later ones that it needs."""
        if at_s < self._wake_s:
            if self._timer:
                self._timer.cancel()
            self._wake_s = at_s
            # Just after the time, since a loop may run a timer a little early.
            self._timer = (
                self._loop.call_at(at_s + 1e-3, self._woken) if at_s else self._loop.call_soon(self._woken)
            )

    def between(self, hear: Callable[[*Arguments], object], *news: *Arguments) -> None:
        """Calls now or, during a pass, once that is over."""
        if self._paused or self._news:
            self._news.append(lambda: hear(*news))
        else:
            hear(*news)

    async def wait(self) -> None:
        """Lets a pass that has paused run to its end, which is kinder to the loop than `finish`."""
        if self._paused:
            over = asyncio.Event()
            self._news.appendleft(over.set)  # before any news can ask for the next pass
            await over.wait()

    async def pace(self, work: Iterator[object]) -> None:
        """Goes through work that changes nothing, with pauses like those of a pass."""
        while not work_for(work, self._slice_s):
            await asyncio.sleep(0)

    def finish(self) -> None:
        """For a caller who must change something now."""
        self._go_on(inf)

    def _woken(self) -> None:
        self._wake_s, self._timer = inf, None
        if self._paused:
            self._news.append(self.wake)
        else:
            self._run(self._make_pass(), self._slice_s)

    def _go_on(self, slice_s: float) -> None:
        if steps := self._paused:
            self._paused = None
            self._run(steps, slice_s)

    def _run(self, steps: Iterator[None], slice_s: float) -> None:
        try:
            if not work_for(steps, slice_s):
                self._paused = steps
                after_the_others(lambda: self._go_on(slice_s))
        finally:
            while self._news and not self._paused:
                self._news.popleft()()
