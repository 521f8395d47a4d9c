"""The port through which every part keeps what must survive a restart.

Rules:
- Writing never waits. All that is written in one turn of the loop is committed together or not at all.
- A record is encoded when its commit starts, so writing it again and again until then costs nothing.
- A decision is committed before its command leaves: write, then send from `after_commit`.
- While the store cannot be written, nothing is dropped and no callback runs, so no new command leaves.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import msgspec

Record = TypeVar("Record")


class Event(msgspec.Struct, frozen=True):
    """News for the warehouse system. Events with one `subject` are delivered in order."""

    kind: str  # such as "task.done" or "alarm.raised"
    subject: str  # a task id or an alarm id
    at_unix_s: float
    body: dict[str, Any]


class Journal(Protocol):
    @property
    def writable(self) -> bool: ...

    def load(self, kind: str, shape: type[Record]) -> dict[str, Record]:
        """The records of one kind, by key, as they were when this process started."""

    def put(self, kind: str, key: str, record: object) -> None: ...

    def drop(self, kind: str, key: str) -> None: ...

    def announce(self, event: Event) -> None:
        """Adds to the outbox, in the same transaction as the records."""

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Calls back on the loop, in order, once all that was written so far is durable."""


async def committed(journal: Journal) -> None:
    """Returns once all that was written so far is durable. The caller bounds the wait."""
    done = asyncio.Event()
    journal.after_commit(done.set)
    await done.wait()


_DROPPED = object()


class Commit(msgspec.Struct, gc=False):
    records: list[tuple[str, str, bytes | None]]  # kind, key, and None for one that is dropped
    events: list[Event]
    callbacks: list[Callable[[], object]]


class Gathering(ABC):
    """The writing half of a journal: it gathers what the next commit takes."""

    def __init__(self) -> None:
        self._records: dict[tuple[str, str], object] = {}
        self._events: list[Event] = []
        self._callbacks: list[Callable[[], object]] = []

    def put(self, kind: str, key: str, record: object) -> None:
        self._records[kind, key] = record
        self._commit_soon()

    def drop(self, kind: str, key: str) -> None:
        self.put(kind, key, _DROPPED)

    def announce(self, event: Event) -> None:
        self._events.append(event)
        self._commit_soon()

    def after_commit(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        self._commit_soon()

    @abstractmethod
    def _commit_soon(self) -> None: ...

    def _encode(self) -> Commit:
        """Keeps all that was gathered, in case it or whatever follows fails."""
        encode = msgspec.json.encode
        records = [
            (kind, key, None if record is _DROPPED else encode(record))
            for (kind, key), record in self._records.items()
        ]
        return Commit(records, self._events, self._callbacks)

    def _gather_anew(self) -> None:
        self._records, self._events, self._callbacks = {}, [], []


Disk = dict[str, dict[str, bytes]]


class MemoryJournal(Gathering):
    """A journal whose disk is a dict. A second one over the same disk sees what a restart would see."""

    def __init__(self, disk: Disk | None = None, deliver: Callable[[Event], object] | None = None) -> None:
        super().__init__()
        self.disk: Disk = {} if disk is None else disk
        self._deliver = deliver
        self._due = False
        self._writable = True

    @property
    def writable(self) -> bool:
        return self._writable

    def set_writable(self, writable: bool) -> None:
        self._writable = writable
        self._commit_soon()

    def load(self, kind: str, shape: type[Record]) -> dict[str, Record]:
        return {key: msgspec.json.decode(data, type=shape) for key, data in self.disk.get(kind, {}).items()}

    def _commit_soon(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self.commit)

    def commit(self) -> None:
        self._due = False
        if self._writable:
            self._write(commit := self._take())
            for callback in commit.callbacks:
                callback()

    def _take(self) -> Commit:
        commit = self._encode()
        self._gather_anew()
        return commit

    def _write(self, commit: Commit) -> None:
        for kind, key, data in commit.records:
            if data is None:
                self.disk.get(kind, {}).pop(key, None)
            else:
                self.disk.setdefault(kind, {})[key] = data
        if self._deliver:
            for event in commit.events:
                self._deliver(event)
