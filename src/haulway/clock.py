"""Where the wall's clock meets the loop's: a loop that runs faster, for `--speed`, and work done in slices."""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")


class _Hurry(selectors.DefaultSelector):
    speed = 1.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return super().select(None if timeout is None else timeout / self.speed)


class FastLoop(asyncio.SelectorEventLoop):
    """A real loop whose clock runs `speed` times faster than the wall's."""

    def __init__(self, speed: float) -> None:
        selector = _Hurry()
        selector.speed = self.speed = speed
        self._start_s = time.monotonic()
        super().__init__(selector)

    def time(self) -> float:
        return self._start_s + (time.monotonic() - self._start_s) * self.speed


def loop_speed() -> float:
    """Loop seconds per wall second. A network is no faster under a fast clock: scale its limits by this."""
    loop = asyncio.get_running_loop()
    return loop.speed if isinstance(loop, FastLoop) else 1.0


def run_at_speed(main: Coroutine[Any, Any, Result], speed: float) -> Result:
    with asyncio.Runner(loop_factory=None if speed == 1 else lambda: FastLoop(speed)) as runner:
        return runner.run(main)


def after_the_others(callback: Callable[[], object], turns: int = 7) -> None:
    """For the next slice of long work.

    A report takes about this many turns of the loop to become a command, and must not wait for a slice in each.
    """
    if turns:
        asyncio.get_running_loop().call_soon(after_the_others, callback, turns - 1)
    else:
        callback()


def work_for(steps: Iterator[object], wall_s: float) -> bool:
    """Takes at least one step, and stops once that time is up. True if none is left."""
    until_s = time.perf_counter() + wall_s
    return all(time.perf_counter() < until_s for _ in steps)
