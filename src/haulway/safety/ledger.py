"""Remembers requests by principal and id, so that each is carried out at most once.

Rules:
- The same id with the same content joins the first or reads its result. With other content it conflicts.
- An old result shrinks to a tombstone, which still refuses the id. When the ids are at their limit, new
  ones are refused: no tombstone is dropped while its request could be replayed.
- A caller that gives up cancels only its own wait.
"""

import asyncio
import re
from collections import Counter, deque
from hashlib import blake2b
from typing import Generic, TypeVar

import msgspec

from haulway.errors import RefusedError
from haulway.safety.reasons import Reason

Result = TypeVar("Result")
Key = tuple[str, str]
WAITER_LIMIT = 256
_ID = re.compile(r"[A-Za-z0-9_.:/-]{1,128}")


def key_of(principal: str, request_id: str) -> Key:
    if not _ID.fullmatch(request_id):
        raise RefusedError(Reason.INVALID_ARGUMENT, "an id of 1 to 128 letters, digits and _.:/- is required")
    return principal, request_id


def digest_of(*content: object) -> bytes:
    return blake2b(msgspec.msgpack.encode(content), digest_size=16).digest()


class Entry(Generic[Result]):
    __slots__ = ("digest", "key", "result", "waiters")

    def __init__(self, key: Key, digest: bytes) -> None:
        self.key = key
        self.digest = digest
        self.result: Result | None = None
        self.waiters: list[asyncio.Future[Result]] = []

    def wait(self) -> asyncio.Future[Result]:
        waiter: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        if self.result is not None:
            waiter.set_result(self.result)
        elif len(self.waiting()) >= WAITER_LIMIT:
            raise RefusedError(Reason.CONTROL_BUSY, "too many callers wait for this id; ask again later")
        else:
            self.waiters.append(waiter)
        return waiter

    def waiting(self) -> list[asyncio.Future[Result]]:
        self.waiters = [waiter for waiter in self.waiters if not waiter.done()]
        return self.waiters

    def settle(self, result: Result) -> None:
        self.result = result
        for waiter in self.waiting():
            waiter.set_result(result)
        self.waiters = []


class Ledger(Generic[Result]):
    def __init__(self, result_limit: int, id_limit: int) -> None:
        self._result_limit = result_limit
        self._id_limit = id_limit
        self._entries: dict[Key, Entry[Result]] = {}
        self._settled: deque[Key] = deque()
        self._tombstones: dict[Key, bytes] = {}
        self.lookups: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._entries) + len(self._tombstones)

    @property
    def full(self) -> bool:
        return len(self) >= self._id_limit

    def find(self, key: Key, digest: bytes) -> Entry[Result] | None:
        entry = self._entries.get(key)
        known = entry.digest if entry else self._tombstones.get(key)
        if known is None:
            return None
        if known != digest:
            self.lookups["conflict"] += 1
            raise RefusedError(Reason.COMMAND_ID_CONFLICT, f"{key[1]} was used for another request")
        if entry is None:
            self.lookups["retired"] += 1
            raise RefusedError(
                Reason.RESULT_EXPIRED, f"{key[1]} was handled, and its result is no longer kept"
            )
        self.lookups["joined" if entry.result is None else "repeated"] += 1
        return entry

    def reserve(self, key: Key, digest: bytes) -> Entry[Result]:
        if self.full:
            self.lookups["exhausted"] += 1
            raise RefusedError(Reason.LEDGER_EXHAUSTED, f"the ledger holds its limit of {self._id_limit} ids")
        self.lookups["new"] += 1
        entry = self._entries[key] = Entry(key, digest)
        return entry

    def settle(self, entry: Entry[Result], result: Result) -> None:
        entry.settle(result)
        self._settled.append(entry.key)
        if len(self._settled) > self._result_limit:
            oldest = self._entries.pop(self._settled.popleft())
            self._tombstones[oldest.key] = oldest.digest

    def withdraw(self, entry: Entry[Result], error: BaseException) -> None:
        """The request changed nothing, so its id may be used again."""
        del self._entries[entry.key]
        for waiter in entry.waiting():
            waiter.set_exception(error)

    def drop_tombstones(self) -> bool:
        """Only for a caller that voids their requests in another way. False if there were none."""
        dropped, self._tombstones = bool(self._tombstones), {}
        return dropped
