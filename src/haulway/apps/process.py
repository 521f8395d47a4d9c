"""What a long-running command does with its process: its log, its signals, and its interpreter."""

import asyncio
import contextlib
import faulthandler
import gc
import logging
import signal
import sys
import time
from collections.abc import Coroutine
from typing import Any

import structlog
from structlog.typing import EventDict

EXIT_LIMIT_S = 30
REPEAT_S = 1.0


def log_to_stderr(level: int = logging.INFO) -> None:
    """Standard output is for results."""
    structlog.configure(
        processors=[
            _WarnOnce(),
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(),
                pad_event_to=0,
                exception_formatter=structlog.dev.plain_traceback,  # the rich one shows locals, secrets too
            ),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
    )


class _WarnOnce:
    """When a broker is away, every link of a simulated plant says so in the same words."""

    def __init__(self) -> None:
        self._last, self._until_s = "", 0.0

    def __call__(self, _: object, level: str, event: EventDict) -> EventDict:
        if level == "warning":
            if repr(event) == self._last and time.monotonic() < self._until_s:
                raise structlog.DropEvent
            self._last, self._until_s = repr(event), time.monotonic() + REPEAT_S
        return event


class _Stderr:
    def info(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a log on a full disk must not break whoever reports it
            print(line, file=sys.stderr, flush=True)

    debug = warning = error = critical = info


async def until_signalled(main: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C or SIGTERM cancels `main`, which then shuts down in order. A second one cuts that short."""
    _allow_many_files()
    task = asyncio.create_task(main)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await task
    finally:  # a library's task or thread that hangs now must not keep a replaced server from its restart
        faulthandler.dump_traceback_later(EXIT_LIMIT_S, exit=True)


def _allow_many_files() -> None:
    """At the usual 1,024, one client that forgets to close its connections would shut out a stop."""
    import resource  # Windows lacks it, and `haulway sim` needs the rest of this module

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS names a limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def settle_in() -> None:
    """Call once all is imported and built."""
    gc.freeze()  # or each full collection walks every module, and stalls the loop for a tenth of a second
    gc.set_threshold(*gc.get_threshold()[:2], 1000)  # a large plant's own objects take as long: do it rarely
    sys.setswitchinterval(0.0005)  # the store's thread needs the interpreter a few times for each commit
