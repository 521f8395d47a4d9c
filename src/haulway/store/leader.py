"""One writer to a store.

SQLite: a lock that the operating system holds for the process; a second server refuses to start.

PostgreSQL: a lease in the `head` row, which every commit renews.
- A standby takes the lease once it has run out by the database's clock, and raises the term.
- After an outage of the database, the leader has a whole lease to come back with what it could not store. If it
  does not, whoever takes over is left word of that.
- Each commit first updates that row under its own term, so a former leader cannot write.
- The leader counts its lease from before it asked, less a margin, on a clock that also runs while it is
  frozen. So it stops commanding before a standby can begin, without having to be told.
"""

import math
import socket
import sqlite3
import time
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, Double, bindparam, cast, extract, func, select, text, update

from haulway.errors import InputError
from haulway.store.batch import leave_word
from haulway.store.database import Database
from haulway.store.tables import OUTAGE, head

LEASE_S = 5.0
MARGIN_S = 1.0  # for a command that has passed its last check and is still on its way

# Linux stops its monotonic clock while the machine is suspended.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", None)
_NOW = cast(extract("epoch", func.clock_timestamp()), Double)
_STARTED = cast(extract("epoch", func.pg_postmaster_start_time()), Double)
_LOOK = select(head.c.holder, head.c.lease_until_unix_s, _NOW, _STARTED)
_RENEW = update(head).where(head.c.term == bindparam("ours")).values(lease_until_unix_s=_NOW + LEASE_S)
_END_SESSIONS = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE application_name = :name AND usename = current_user"
)


def steady_s() -> float:
    return time.monotonic() if _CLOCK is None else time.clock_gettime(_CLOCK)


class DeposedError(Exception):
    """Another server has taken over."""


class Leadership(Protocol):
    lasts_s: float  # how long after the start of a successful `take` or `renew` we may still command

    def take(self, connection: Connection, after_failure: bool) -> str | None:
        """Returns None if this process now leads, else who does. `after_failure` says that the last try failed."""

    def renew(self, connection: Connection) -> None:
        """The first step of every transaction. Raises `DeposedError`."""

    def resign(self, connection: Connection) -> None: ...

    def close(self) -> None: ...


class FileLock:
    lasts_s = math.inf

    def __init__(self, file: Path) -> None:
        # An open transaction on an empty database is a lock that works wherever SQLite does.
        try:
            self._lock = sqlite3.connect(f"{file}.lock", timeout=0, check_same_thread=False)
            self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(
                    f"{file} is in use by another Haulway server. Stop that one, or give this one its own "
                    "--db; a standby needs PostgreSQL"
                ) from None
            raise InputError(
                f"cannot keep the database {file}: its folder is missing or cannot be written. "
                "Choose another place with --db sqlite:///FILE"
            ) from None

    def take(self, connection: Connection, after_failure: bool) -> str | None:
        return None

    def renew(self, connection: Connection) -> None:
        pass

    def resign(self, connection: Connection) -> None:
        pass

    def close(self) -> None:
        self._lock.close()


class Lease:
    lasts_s = LEASE_S - MARGIN_S

    def __init__(self, session_name: str) -> None:
        self._holder = f"{session_name} {socket.gethostname()}"
        self._term = -1
        self._back_unix_s = 0.0  # when the database's last outage ended

    def take(self, connection: Connection, after_failure: bool) -> str | None:
        holder, until_unix_s, now_unix_s, started_unix_s = connection.execute(_LOOK).one()
        self._back_unix_s = max(self._back_unix_s, now_unix_s if after_failure else started_unix_s)
        cut_off = 0 < until_unix_s < self._back_unix_s + LEASE_S  # it has neither resigned nor renewed since
        session_name, _, host = holder.partition(" ")
        if now_unix_s <= (self._back_unix_s + LEASE_S if cut_off else until_unix_s):
            return str(host)
        if session_name and holder != self._holder:
            # A leader that froze inside a transaction would keep the row locked for ever.
            connection.execute(_END_SESSIONS, {"name": session_name})
        claim = update(head).where(head.c.lease_until_unix_s < _NOW).returning(head.c.term)
        term = connection.scalar(
            claim.values(term=head.c.term + 1, holder=self._holder, lease_until_unix_s=_NOW + LEASE_S)
        )
        if term is None:
            return str(host)
        self._term = term
        if cut_off:
            leave_word(connection, OUTAGE)
        return None

    def renew(self, connection: Connection) -> None:
        if connection.execute(_RENEW, {"ours": self._term}).rowcount != 1:
            raise DeposedError

    def resign(self, connection: Connection) -> None:
        connection.execute(update(head).where(head.c.term == self._term).values(lease_until_unix_s=0))

    def close(self) -> None:
        pass


def leadership(database: Database) -> Leadership:
    return FileLock(database.file) if database.file else Lease(database.session_name)
