"""Reaching a database: its address, its format, and threads that keep its waits off the loop."""

import asyncio
import contextlib
import queue
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    Connection,
    NullPool,
    Text,
    column,
    create_engine,
    event,
    inspect,
    make_url,
    select,
    table,
    text,
)
from sqlalchemy.exc import ArgumentError, DBAPIError

from haulway.clock import loop_speed
from haulway.errors import InputError, RefusedError, how_to_add
from haulway.store.tables import FORMAT

Result = TypeVar("Result")

MIGRATIONS = Path(__file__).with_name("migrations")
READ_LIMIT_S = 10.0
MAX_WAITING_READS = 1000
_MIGRATION_LOCK = 0x4861756C  # any number that all servers agree on

# A dead network must end in an error: TCP's own limits are a quarter of an hour and more.
_POSTGRESQL_LIMITS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "5000",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
}


class Database:
    def __init__(self, address: str, *, wal: bool = True) -> None:
        """A SQLite file in WAL mode can be read while it is written, but only in a folder that is writable."""
        try:
            url = make_url(address)
        except (ArgumentError, ValueError):
            url = make_url("unknown://")
        self.file: Path | None = None
        self.session_name = f"haulway-{uuid.uuid4().hex}"  # how a standby finds this process's connections
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:") and not url.host:
            self.file = Path(str(url.database)).expanduser().resolve()
            self.name = str(self.file)
            self._engine = create_engine(url.set(database=self.name), poolclass=NullPool)
            event.listen(self._engine, "connect", partial(_make_durable, wal))
        elif url.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
            # The library ends a password at its first @, and would show the rest as the host.
            if (
                url.password is not None
                and "@" in address.partition("://")[2].partition(":")[2].partition("@")[2]
            ):
                raise InputError("--db: write each @ as %40, except the one before the host")
            self.name = url.set(query={}).render_as_string(hide_password=True)
            query = {**_POSTGRESQL_LIMITS, **url.query, "application_name": self.session_name}
            try:
                self._engine = create_engine(
                    url.set(drivername="postgresql+psycopg", query=query),
                    poolclass=NullPool,
                    client_encoding="utf8",
                )
            except ImportError:
                raise InputError(f"--db: PostgreSQL needs its driver: {how_to_add('postgresql')}") from None
            event.listen(self._engine, "connect", _tune_session)
        else:
            raise InputError("--db takes sqlite:///FILE or postgresql://USER@HOST/DATABASE")

    def connect(self) -> Connection:
        return self._engine.connect()

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the database's errors into a message for whoever gave its address."""
        try:
            yield
        except DBAPIError as error:
            raise InputError(f"cannot use the database {self.name}: {cause(error)}") from None


def _make_durable(wal: bool, connection: sqlite3.Connection, _: object) -> None:
    if wal:
        connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")


def _tune_session(connection: Any, _: object) -> None:
    # A server tuned for speed may acknowledge before its disk has the data. Stricter settings stay.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.execute("SET jit = off")  # compiling takes longer than any query here
    connection.commit()


def cause(error: BaseException) -> str:
    """One line, without the statement and its data."""
    lines = str(error.orig if isinstance(error, DBAPIError) else error).splitlines()
    return lines[0] if lines else type(error).__name__


def stored_format(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(select(column("version_num", Text)).select_from(table("alembic_version")))


def migrate(connection: Connection, name: str, target: str = FORMAT) -> None:
    """Brings the store to a format, in a transaction that the caller commits."""
    if connection.dialect.name == "postgresql":
        # In any other, the first text that does not fit would fail its commit for ever. SQL_ASCII keeps bytes.
        encoding = connection.scalar(text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise InputError(
                f"{name} has the encoding {encoding}, which cannot hold all text; "
                "make one with: createdb --encoding UTF8 --template template0"
            )
    if stored_format(connection) == target:
        return
    from alembic import command, config, script  # slow to import, and needed once for each upgrade

    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # Python's driver would run DDL outside a transaction
    else:
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = {step.revision for step in script.ScriptDirectory.from_config(settings).walk_revisions()}
    found = stored_format(connection)
    if unknown := {found or target, target} - known:
        raise InputError(
            f"{name} has format {min(unknown)}, from a newer Haulway; this one reads up to {FORMAT}"
        )
    if found is None and (others := set(inspect(connection).get_table_names()) - {"alembic_version"}):
        raise InputError(
            f"{name} holds another program's tables, such as {min(others)}; use an empty database"
        )
    command.upgrade(settings, target)


_Job = tuple[Callable[[Connection], Any], "asyncio.Future[Any]"]


class Worker:
    """One connection on one thread. The thread is a daemon: a hung database must not keep us from exiting."""

    def __init__(self, database: Database, *, writes: bool = False) -> None:
        self._database = database
        self._writes = writes
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._connection: Connection | None = None
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    def run(self, job: Callable[[Connection], Result]) -> "asyncio.Future[Result]":
        """A writer runs the job as one transaction."""
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((job, future))
        return future

    async def read(self, job: Callable[[Connection], Result]) -> Result:
        why = "too many requests wait for it"
        if self._jobs.qsize() < MAX_WAITING_READS:
            try:
                async with asyncio.timeout(READ_LIMIT_S * loop_speed()):
                    return await self.run(job)
            except TimeoutError:
                why = f"no answer within {READ_LIMIT_S:.0f} s"
            except DBAPIError as error:
                why = cause(error)
        raise RefusedError("STORE_UNAVAILABLE", f"the database cannot be read: {why}")

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join(timeout=0.5)

    def _serve(self) -> None:
        while item := self._jobs.get():
            job, future = item
            if future.cancelled():
                continue
            try:
                outcome = (self._attempt(job), None)
            except Exception as error:
                outcome = (None, error)  # type: ignore[assignment]
            with contextlib.suppress(RuntimeError):  # the loop has ended
                future.get_loop().call_soon_threadsafe(_settle, future, *outcome)
        self._disconnect()

    def _attempt(self, job: Callable[[Connection], Any]) -> Any:
        was_connected = self._connection is not None
        try:
            if self._connection is None:
                self._connection = self._database.connect()
                if not self._writes:
                    self._connection.execution_options(isolation_level="AUTOCOMMIT")
            result = job(self._connection)
            if self._writes:
                self._connection.commit()
        except Exception as error:
            self._disconnect()
            # An idle connection learns of a database restart only when it is next used.
            if was_connected and isinstance(error, DBAPIError) and error.connection_invalidated:
                return self._attempt(job)
            raise
        return result

    def _disconnect(self) -> None:
        if self._connection is not None:
            with contextlib.suppress(DBAPIError):
                self._connection.close()
        self._connection = None


def _settle(future: "asyncio.Future[Any]", result: object, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
