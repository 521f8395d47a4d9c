"""A thread for calls that block, such as a vendor's SDK.

Rules:
- One thread and a short queue. A call that hangs never leads to a second thread.
- It is a daemon. The standard executors are joined at exit, so one hung call would keep the process alive.
- A call that has begun cannot be taken back. It counts as `busy` until it returns, whoever still waits.
"""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from haulway.errors import RefusedError
from haulway.safety.reasons import Reason

Result = TypeVar("Result")
QUEUE_LIMIT = 8


class Lane:
    def __init__(self, name: str) -> None:
        self._name = name
        self._queue: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._jobs: list[Future[Any]] = []
        threading.Thread(target=self._work, name=name, daemon=True).start()

    @property
    def busy(self) -> bool:
        return not all(job.done() for job in self._jobs)

    async def run(self, call: Callable[[], Result]) -> Result:
        """Cancelling the wait drops a call that has not begun."""
        if self._queue.qsize() >= QUEUE_LIMIT:
            raise RefusedError(Reason.BACKPRESSURE, f"{self._name} has {QUEUE_LIMIT} calls waiting")
        job: Future[Result] = Future()
        self._jobs = [*(earlier for earlier in self._jobs if not earlier.done()), job]
        self._queue.put((job, call))
        return await asyncio.wrap_future(job)

    async def drained(self) -> None:
        """Returns once the calls that were made so far have ended."""
        for job in self._jobs:
            ended = asyncio.wrap_future(job)
            # Its error belongs to its caller; reading it here keeps asyncio from logging it as lost.
            ended.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([ended])

    def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        self._queue.put(None)

    def _work(self) -> None:
        for job, call in iter(self._queue.get, None):
            if job.set_running_or_notify_cancel():
                try:
                    job.set_result(call())
                except Exception as error:
                    job.set_exception(error)
