"""The audit log: JSON Lines in files of its own, so that it works while the database does not.

Rules:
- `write` returns after fsync. `note` is written within `NOTE_DELAY_S`, together with its neighbours.
- A note that cannot be written goes to the process's log instead, and the next entry says how many did.
- A full file is renamed with a rising number, and the oldest beyond `keep` are deleted.
- The file is opened anew for each batch, so a repaired disk or a removed file needs no restart.
"""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import structlog

from haulway.clock import loop_speed
from haulway.disk import sync
from haulway.errors import RefusedError
from haulway.safety.audit import Entry
from haulway.safety.reasons import Reason
from haulway.safety.threads import Lane

NOTE_DELAY_S = 0.1
PENDING_LIMIT = 50_000
PAGE_LIMIT = 1000
PAGE_BYTES = 1 << 20
CLOSE_TIMEOUT_S = 5.0

log = structlog.get_logger()
_encode = msgspec.json.Encoder(enc_hook=repr).encode


class AuditPage(msgspec.Struct, frozen=True):
    items: list[dict[str, Any]]  # newest first
    next: str | None


class AuditFile:
    def __init__(self, path: Path | str, file_bytes: int = 16 << 20, keep: int = 30) -> None:
        """Needs a running loop. A path that cannot be written is no error here: stops must still work."""
        self._path = Path(path)
        self._file_bytes = file_bytes
        self._keep = keep
        self._loop = asyncio.get_running_loop()
        self._lane = Lane("audit log")
        self._pending: list[Entry] = []
        self._batch: asyncio.Future[OSError | None] | None = None
        self._hurry = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None
        self._missed = 0
        self.writable = True  # as of the last batch

    def note(self, entry: Entry) -> None:
        if len(self._pending) >= PENDING_LIMIT:
            self._miss([entry], "the audit log is behind")
        else:
            self._pending.append(entry)
            self._next_batch()

    async def write(self, entry: Entry) -> None:
        if len(self._pending) >= PENDING_LIMIT:
            raise OSError("the audit log is behind")
        self._pending.append(entry)
        if error := await self._flush():
            raise error

    async def page(self, before: str | None = None, limit: int = 100) -> AuditPage:
        """`before` is the `next` of the page before. A cursor outlasts rotation."""
        try:
            number, end = (None, None) if before is None else map(int, before.split("-"))
        except ValueError:
            raise RefusedError(Reason.INVALID_ARGUMENT, "that is not a cursor of the audit log") from None
        if not 0 < limit <= PAGE_LIMIT:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"a page holds 1 to {PAGE_LIMIT} entries")
        await self._flush()
        try:
            return await self._lane.run(lambda: self._read(number, end, limit))
        except OSError as error:
            raise RefusedError(Reason.AUDIT_UNAVAILABLE, f"the audit log cannot be read: {error}") from error

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT_S * loop_speed()):
                await self._flush()
        self._lane.close()

    def _next_batch(self) -> asyncio.Future[OSError | None]:
        if self._batch is None:
            self._batch = self._loop.create_future()
        if self._writer is None:
            self._writer = self._loop.create_task(self._write_batches())
        return self._batch

    async def _flush(self) -> OSError | None:
        self._hurry.set()
        return await asyncio.shield(self._next_batch())

    async def _write_batches(self) -> None:
        while self._batch is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), NOTE_DELAY_S)
            self._hurry.clear()
            entries, batch, self._pending, self._batch = self._pending, self._batch, [], None
            batch.set_result(await self._store(entries) if entries else None)
        self._writer = None

    async def _store(self, entries: list[Entry]) -> OSError | None:
        missed = self._missed
        gap: list[Entry] = [{"kind": "audit.gap", "missed": missed}] if missed else []
        data = b"".join(_line(entry) for entry in gap + entries)
        try:
            await self._lane.run(lambda: self._append(data))
        except (OSError, RefusedError) as error:
            self.writable = False
            self._miss(entries, str(error))
            return OSError(str(error))
        self._missed -= missed
        self.writable = True
        return None

    def _miss(self, entries: list[Entry], cause: str) -> None:
        self._missed += len(entries)
        for entry in entries:
            log.error("audit entry not written", cause=cause, entry=entry)

    # On the log's thread

    def _append(self, data: bytes) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._path.exists() and self._path.stat().st_size >= self._file_bytes:
            self._rotate()
        with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            size = file.tell()
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                data = b"\n" + data  # a crash or a full disk tore the last line
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not size:
            sync(self._path.parent)

    def _files(self) -> dict[int, Path]:
        """Oldest first. The current file has the number that it will get when it is rotated."""
        prefix = self._path.name + "."
        numbered = {
            int(suffix): path
            for path in self._path.parent.iterdir()
            if path.name.startswith(prefix) and (suffix := path.name.removeprefix(prefix)).isdecimal()
        }
        return {**dict(sorted(numbered.items())), max(numbered, default=0) + 1: self._path}

    def _rotate(self) -> None:
        files = self._files()
        self._path.rename(f"{self._path}.{max(files):06d}")
        for path in list(files.values())[: -self._keep]:
            path.unlink()

    def _read(self, from_number: int | None, from_end: int | None, limit: int) -> AuditPage:
        items: list[dict[str, Any]] = []
        for number, path in reversed(self._files().items() if self._path.parent.exists() else {}.items()):
            if (from_number is not None and number > from_number) or not path.exists():
                continue
            size = path.stat().st_size
            end = min(from_end, size) if from_end is not None and number == from_number else size
            with path.open("rb") as file:
                while end > 0:
                    start = max(0, end - PAGE_BYTES)
                    lines = os.pread(file.fileno(), end - start, start).splitlines(keepends=True)
                    # The first may be cut; it is read whole with the next block.
                    for line in reversed(lines[1:] if start and len(lines) > 1 else lines):
                        if len(items) == limit:
                            return AuditPage(items, f"{number}-{end}")
                        end -= len(line)
                        with suppress(msgspec.DecodeError):  # a torn line
                            items.append(msgspec.json.decode(line, type=dict[str, Any]))
        return AuditPage(items, None)


def _line(entry: Entry) -> bytes:
    try:
        return _encode(entry) + b"\n"
    except (UnicodeError, TypeError):  # one odd entry must not cost its neighbours
        return _encode({"kind": "audit.unencodable", "entry": ascii(entry)}) + b"\n"
