"""One server's hold on its database: takes the lead, migrates, reads back, and lets go."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from haulway.clock import loop_speed
from haulway.journal import committed
from haulway.site.webhooks import History
from haulway.store.book import SqlTaskBook
from haulway.store.database import Database, Worker, cause, migrate, stored_format
from haulway.store.journal import SqlJournal
from haulway.store.leader import DeposedError, leadership
from haulway.store.past import SqlPast, sweep

STANDBY_POLL_S = 0.2
CLOSE_LIMIT_S = 3.0
SWEEP_EVERY_S = 600.0
DAY_S = 86_400

log = structlog.get_logger()


class Store:
    """Use it as `async with Store(address) as store`, then `await store.lead()`."""

    def __init__(self, address: str) -> None:
        self.database = database = Database(address)
        self._leader = leadership(database)
        self._writer = Worker(database, writes=True)
        self._readers = Worker(database), Worker(database)
        self.journal = SqlJournal(self._writer, self._leader, on_sqlite=database.file is not None)
        self.book = SqlTaskBook(self.journal, *self._readers)
        self.past = SqlPast(self.journal, self._readers[1])

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.journal.writable:
            with contextlib.suppress(TimeoutError, DBAPIError):
                async with asyncio.timeout(CLOSE_LIMIT_S * loop_speed()):
                    await committed(self.journal)
                    self.journal.close()
                    await self._writer.run(self._leader.resign)
        self.journal.close()
        for worker in (*self._readers, self._writer):
            worker.close()
        self._leader.close()

    async def lead(self, standing_by: Callable[[str], object] = lambda leader: None) -> None:
        """Returns once this server is the one writer. Until then, tells `standing_by` who is."""
        with self.database.explaining():
            await self._writer.run(self._create)
            while True:
                await self._wait_for_lease(standing_by)
                with contextlib.suppress(DeposedError):  # we stalled for a whole lease, and lost it again
                    await self._writer.run(self._read_back)
                    break
        self.journal.start()

    def _create(self, connection: Connection) -> None:
        if stored_format(connection) is None:
            migrate(connection, self.database.name)

    async def _wait_for_lease(self, standing_by: Callable[[str], object]) -> None:
        said, failed = None, False
        while True:
            try:
                leader = await self._writer.run(partial(self._leader.take, after_failure=failed))
                failed = False
            except DBAPIError as error:  # a standby outlasts a restart of the database
                leader, failed = f"unknown ({cause(error)})", True
            if leader is None:
                return
            if leader != said:
                standing_by(said := leader)
            await asyncio.sleep(STANDBY_POLL_S * loop_speed())

    def _read_back(self, connection: Connection) -> None:
        self._leader.renew(connection)  # only the leader may change the format under the others
        migrate(connection, self.database.name)
        self.book.read_back(connection)
        self.journal.read_back(connection)

    async def sweep(self, history: History, now_unix_s: float, delivered_to: int) -> None:
        """Deletes all history that has passed its age."""

        def some(connection: Connection) -> bool:
            self._leader.renew(connection)
            ages_s = history.task_days * DAY_S, history.event_days * DAY_S
            return sweep(connection, now_unix_s - ages_s[0], now_unix_s - ages_s[1], delivered_to)

        try:
            while await self._writer.run(some):
                pass
        except (DBAPIError, DeposedError) as error:
            log.warning("old history stays for now", cause=cause(error))

    async def keep_sweeping(
        self, history: History, wall_s: Callable[[], float], delivered_to: Callable[[], int]
    ) -> None:
        while True:
            await self.sweep(history, wall_s(), delivered_to())
            await asyncio.sleep(SWEEP_EVERY_S)
