"""The port to the audit log. Recovery waits for it and fails closed; a stop never waits for it."""

from collections import deque
from collections.abc import Mapping
from typing import Protocol

Entry = Mapping[str, object]


class AuditLog(Protocol):
    def note(self, entry: Entry) -> None:
        """Writes soon. Never waits and never raises."""

    async def write(self, entry: Entry) -> None:
        """Returns once the entry is durable, or raises OSError."""


class MemoryAudit:
    """For simulations, which have no disk."""

    def __init__(self) -> None:
        self.entries: deque[Entry] = deque(maxlen=10_000)
        self.writable = True

    def note(self, entry: Entry) -> None:
        if self.writable:
            self.entries.append(entry)

    async def write(self, entry: Entry) -> None:
        if not self.writable:
            raise OSError("the audit log is not writable")
        self.entries.append(entry)
