"""Tells without a query that a task id was never stored, which spares a new task a round trip to the database.

One bit for each hash. It may wrongly say "perhaps", for about 3 % of new ids at a million tasks, and then the
database is asked. It never wrongly says "no": until it has read every stored id, it says "perhaps" to all.
"""

from functools import partial

from sqlalchemy import Connection, select

from haulway.store.database import Worker
from haulway.store.tables import tasks

BITS = 1 << 25
IDS_PER_READ = 2000  # so that a look-up that shares the thread waits a millisecond or two


class Sieve:
    def __init__(self) -> None:
        self._bits = bytearray(BITS // 8)
        self._complete = False

    def add(self, task_id: str) -> None:
        at = hash(task_id) % BITS
        self._bits[at >> 3] |= 1 << (at & 7)

    def may_hold(self, task_id: str) -> bool:
        at = hash(task_id) % BITS
        return not self._complete or bool(self._bits[at >> 3] & 1 << (at & 7))

    async def fill(self, reader: Worker) -> None:
        """Raises RefusedError if the database cannot be read."""
        last = ""
        while ids := await reader.read(partial(_ids_after, last)):
            for last in ids:
                self.add(last)
        self._complete = True


def _ids_after(last: str, connection: Connection) -> list[str]:
    return list(
        connection.scalars(
            select(tasks.c.id).where(tasks.c.id > last).order_by(tasks.c.id).limit(IDS_PER_READ)
        )
    )
