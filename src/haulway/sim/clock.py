"""The loops of a simulation: one whose clock jumps, and one that physics can keep up with.

Logic reads time only from its loop, so it runs on any.
"""

import asyncio
import math
import selectors
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from haulway.clock import FastLoop

Result = TypeVar("Result")


class StandstillError(RuntimeError):
    """Everything waits, and no timer is left that could end the wait."""


class _Jump(selectors.SelectSelector):
    now_s = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            raise StandstillError(f"nothing is left to happen at t={self.now_s:.1f} s")
        self.now_s += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Starts at 0 and jumps to the next timer. It serves no socket and no thread, so a run replays."""

    def __init__(self) -> None:
        self._jump = _Jump()
        super().__init__(self._jump)
        # A timer is due within this much. The default nanosecond is lost in a float after some months.
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self._jump.now_s


class _Pace(selectors.DefaultSelector):
    speed = 1.0
    now_s = 0.0
    due_s: Callable[[], float]  # where the clock would stand if nothing were late

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        until_s = math.inf if timeout is None else self.now_s + timeout
        events = super().select(None if timeout is None else max(until_s - self.due_s(), 0) / self.speed)
        self.now_s = min(self.due_s(), until_s)
        return events


class PacedLoop(FastLoop):
    """For physics. It keeps pace with the wall, but its clock never passes a timer that has yet to fire.

    So on a busy machine the plant falls behind and catches up, and no motion is ever drawn beyond its end.
    """

    def __init__(self, speed: float) -> None:
        self._pace = pace = _Pace()
        pace.speed = self.speed = speed
        pace.now_s = self._start_s = time.monotonic()
        pace.due_s = super().time
        asyncio.SelectorEventLoop.__init__(self, pace)
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self._pace.now_s


def run_virtual(main: Coroutine[Any, Any, Result]) -> Result:
    """Runs on a virtual clock. An exception in any callback or task ends the run, as a check should."""
    crashes: list[BaseException] = []

    def crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        crashes.append(context.get("exception") or RuntimeError(context["message"]))
        if len(crashes) == 1:
            loop.stop()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.get_loop().set_exception_handler(crash)
        try:
            result = runner.run(main)
        except RuntimeError:
            if not crashes:
                raise
    if crashes:
        raise crashes[0]
    return result


def run_paced(main: Coroutine[Any, Any, Result], speed: float) -> Result:
    with asyncio.Runner(loop_factory=lambda: PacedLoop(speed)) as runner:
        return runner.run(main)
