"""The journal over SQL: group commit, with one transaction at a time, off the loop.

- What is written while a commit is under way goes into the next one.
- A batch that fails is tried again, unchanged, until it succeeds; nothing overtakes it.
- The lease is checked before each callback, so a leader that was frozen between two of them stops there.
- The lease is renewed from the loop, not from a thread, so a server whose loop hangs is replaced.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import TypeVar

import msgspec
import structlog
from sqlalchemy import Connection, func, select

from haulway.clock import loop_speed
from haulway.errors import InputError
from haulway.flow.history import FeedEvent
from haulway.flow.tasks import Task
from haulway.journal import Gathering
from haulway.store import tables
from haulway.store.batch import Batch, Statements, as_json, task_row
from haulway.store.database import Worker, cause
from haulway.store.leader import DeposedError, Leadership, steady_s

Record = TypeVar("Record")

RENEW_S = 1.0
RETRY_S = 0.25

log = structlog.get_logger()


class SqlJournal(Gathering):
    def __init__(self, writer: Worker, leader: Leadership, *, on_sqlite: bool) -> None:
        super().__init__()
        self.fault: str | None = None  # why the last commit failed
        self.on_fault: Callable[[str | None], object] = lambda fault: None
        self.deposed = asyncio.Event()
        self.last_event_id = 0  # of those that are durable
        self.new_events = asyncio.Event()  # set, and replaced, when `last_event_id` rises
        self._loop = asyncio.get_running_loop()
        self._writer = writer
        self._leader = leader
        self._statements = Statements(on_sqlite=on_sqlite)
        self._loaded: dict[str, dict[str, str]] = defaultdict(dict)
        self._next_event_id = 0
        self._tasks: dict[int, Task] = {}
        self._batch: Batch | None = None  # taken, and not yet known to be durable
        self._released: deque[Callable[[], object]] = deque()  # the callbacks that wait for `_batch` alone
        self._lease_until_s = 0.0
        self._unanswered = 0  # renewals that have fallen due since the last commit
        self._busy = True
        self._closed = False
        self._renewal: asyncio.TimerHandle | None = None

    def read_back(self, connection: Connection) -> None:
        """Runs once, on the writer's thread, before `start`."""
        asked_s = steady_s()
        self._leader.renew(connection)
        self._lease_until_s = asked_s + self._leader.lasts_s
        for kind, key, data in connection.execute(select(tables.records)):
            self._loaded[kind][msgspec.json.decode(key)] = data
        self.last_event_id = max(
            connection.scalar(select(func.max(tables.events.c.id))) or 0,
            connection.scalar(select(tables.head.c.events_dropped_to)) or 0,
        )
        # Counting on from the clock keeps ids rising after a restore, too: receivers drop ids they know.
        self._next_event_id = max(self.last_event_id + 1, time.time_ns() // 1000)

    def start(self) -> None:
        self._busy = False
        if self._leader.lasts_s < float("inf"):
            self._renew()

    def close(self) -> None:
        """Commits nothing more, and calls nobody back."""
        self._closed = True
        if self._renewal:
            self._renewal.cancel()

    @property
    def leading(self) -> bool:
        """True only while no other server can have taken over."""
        return not self._closed and steady_s() < self._lease_until_s

    @property
    def writable(self) -> bool:
        return self.fault is None and self.leading

    def load(self, kind: str, shape: type[Record]) -> dict[str, Record]:
        try:
            return {key: msgspec.json.decode(data, type=shape) for key, data in self._loaded[kind].items()}
        except msgspec.DecodeError as error:
            raise InputError(f"a stored record of kind {kind!r} is damaged: {error}") from None

    def put_task(self, number: int, task: Task) -> None:
        self._tasks[number] = task
        self._commit_soon()

    def _renew(self) -> None:
        self._renewal = self._loop.call_later(RENEW_S * loop_speed(), self._renew)
        # A commit that waits for a lock or a stalled disk never fails, so the wait itself must be told.
        self._unanswered += 1
        if self._unanswered * RENEW_S > self._leader.lasts_s and self.fault is None:
            self._set_fault(f"no answer within {self._leader.lasts_s:g} s")
        self._commit_soon()

    def _commit_soon(self) -> None:
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._commit)

    def _take_batch(self) -> Batch:
        batch = Batch(tasks=[task_row(number, task) for number, task in self._tasks.items()])
        commit = self._encode()
        for kind, key, data in commit.records:
            if data is None:
                batch.dropped.append((kind, as_json(key)))
            else:
                batch.records.append((kind, as_json(key), data.decode()))
        for number, event in enumerate(commit.events, self._next_event_id):
            fed = FeedEvent(str(number), event.kind, event.subject, event.at_unix_s, event.body)
            batch.events.append((number, event.at_unix_s, as_json(fed)))
        self._next_event_id += len(commit.events)
        self._released.extend(commit.callbacks)
        self._tasks = {}
        self._gather_anew()
        return batch

    def _commit(self) -> None:
        if self._closed:
            return
        try:
            batch = self._batch = self._batch or self._take_batch()
        except (TypeError, ValueError, OverflowError) as error:  # hold all commands, but keep Stop reachable
            self._failed(error)
            return

        def write(connection: Connection) -> float:
            asked_s = steady_s()
            self._leader.renew(connection)
            self._statements.write(connection, batch)
            return asked_s

        self._writer.run(write).add_done_callback(self._written)

    def _written(self, outcome: "asyncio.Future[float]") -> None:
        error = outcome.exception()
        if self._closed:
            return
        if error:
            self._failed(error)
            return
        self._lease_until_s = outcome.result() + self._leader.lasts_s
        if self._batch and self._batch.events:
            self.last_event_id = self._batch.events[-1][0]
            self.new_events.set()
            self.new_events = asyncio.Event()
        self._batch, self._unanswered = None, 0
        self._set_fault(None)
        while self._released and self.leading:
            try:
                self._released.popleft()()
            except Exception as failure:  # one part's fault must not withhold the commands of the others
                self._loop.call_exception_handler({"message": "after a commit", "exception": failure})
        self._busy = False
        if self._records or self._tasks or self._events or self._callbacks or self._released:
            self._commit_soon()

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, DeposedError):
            self.close()
            self.deposed.set()
        else:
            self._loop.call_later(RETRY_S * loop_speed(), self._commit)
            self._set_fault(cause(error))

    def _set_fault(self, fault: str | None) -> None:
        changed = (fault is None) != (self.fault is None)
        self.fault = fault
        if changed:
            if fault is None:
                log.info("the database can be written again")
            else:
                log.error("the database cannot be written; new commands wait", cause=fault)
            self._loop.call_soon(self.on_fault, fault)
