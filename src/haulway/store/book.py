"""The task book over SQL. Tasks are numbered as they come; the number orders pages and is their cursor."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    Select,
    and_,
    bindparam,
    exists,
    func,
    literal,
    or_,
    select,
)

from haulway.errors import RefusedError
from haulway.flow.ports import TaskPage, TaskQuery
from haulway.flow.tasks import Task, TaskStatus
from haulway.store.database import Worker
from haulway.store.journal import SqlJournal
from haulway.store.sieve import Sieve
from haulway.store.tables import SHELF_SIZE, tasks

MAX_PAGE = 1000
_IDS_PER_QUERY = 1000  # well within both databases' limits on parameters
_OPEN = (TaskStatus.PENDING, TaskStatus.RUNNING, TaskStatus.HELD)
_LAST_CHARACTER = "\U0010ffff"

_decode = msgspec.json.Decoder(Task).decode
_BY_ID = select(tasks.c.data).where(tasks.c.id == bindparam("id"))
_BY_IDS = select(tasks.c.data).where(tasks.c.id.in_(bindparam("ids", expanding=True)))


def parse_cursor(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
        raise RefusedError("BAD_CURSOR", f"{cursor[:40]!r} is not the `next` of an earlier page")
    return int(cursor)


class SqlTaskBook:
    def __init__(self, journal: SqlJournal, finder: Worker, reader: Worker) -> None:
        self.on_save: Callable[[Task], object] = lambda task: None
        self._journal = journal
        self._finder = finder  # a thread of its own, so that a long report never delays a new task
        self._reader = reader
        self._at_hand: dict[str, tuple[int, Task]] = {}  # open tasks, and ended ones until they are durable
        self._last_number = 0
        self._sieve = Sieve()

    def read_back(self, connection: Connection) -> None:
        self._last_number = connection.scalar(select(func.max(tasks.c.number))) or 0
        rows = connection.execute(select(tasks.c.number, tasks.c.data).where(tasks.c.status.in_(_OPEN)))
        for number, data in sorted(rows):
            task = _decode(data)
            self._at_hand[task.id] = number, task

    async def learn_ids(self) -> None:
        """Makes `find` quicker for new ids from then on. Only the leader may: nobody else adds a task."""
        with contextlib.suppress(RefusedError):
            await self._sieve.fill(self._finder)

    def open_tasks(self) -> list[Task]:
        return [task for _, task in self._at_hand.values() if not task.ended]

    def save(self, task: Task) -> None:
        if known := self._at_hand.get(task.id):
            number = known[0]
        else:
            number = self._last_number = self._last_number + 1
            self._sieve.add(task.id)
        self._at_hand[task.id] = number, task
        self._journal.put_task(number, task)
        self.on_save(task)
        if task.ended:
            self._journal.after_commit(partial(self._at_hand.pop, task.id, None))

    async def find(self, task_ids: Sequence[str]) -> dict[str, Task]:
        found = self._from_hand(task_ids)
        perhaps = filter(self._sieve.may_hold, task_ids)
        if missing := [task_id for task_id in perhaps if task_id not in found and "\0" not in task_id]:
            stored = await self._finder.read(partial(_find, missing))
            found |= {task.id: task for task in stored} | self._from_hand(missing)
        return found

    def _from_hand(self, task_ids: Sequence[str]) -> dict[str, Task]:
        return {task_id: known[1] for task_id in task_ids if (known := self._at_hand.get(task_id))}

    async def page(self, query: TaskQuery) -> TaskPage:
        after = None if query.after is None else parse_cursor(query.after)
        if "\0" in f"{query.pallet}{query.text}":
            return TaskPage([], None)
        return await self._reader.read(partial(_page, query, after, self._last_number // SHELF_SIZE))


def _find(task_ids: list[str], connection: Connection) -> list[Task]:
    if len(task_ids) == 1:  # the usual case, whose statement can stay prepared
        return [_decode(data) for data in connection.scalars(_BY_ID, {"id": task_ids[0]})]
    return [
        _decode(data)
        for start in range(0, len(task_ids), _IDS_PER_QUERY)
        for data in connection.scalars(_BY_IDS, {"ids": task_ids[start : start + _IDS_PER_QUERY]})
    ]


def _page(query: TaskQuery, after: int | None, last_shelf: int, connection: Connection) -> TaskPage:
    limit = min(max(query.limit, 1), MAX_PAGE)
    number = tasks.c.number
    wanted = select(number, tasks.c.data).order_by(number.desc() if query.newest_first else number)
    if query.text and query.pallet is None:
        wanted = wanted.where(number.in_(_search(query, after, last_shelf, limit + 1, connection)))
    else:
        if after is not None:
            wanted = wanted.where(number < after if query.newest_first else number > after)
        if query.pallet is not None:
            wanted = wanted.where(tasks.c.pallet == query.pallet)
        if query.status is not None:
            # Given a pallet, the status is hidden in an expression, so that the pallet's index is chosen.
            status = tasks.c.status if query.pallet is None else tasks.c.status + ""
            wanted = wanted.where(status == query.status.value)
        if query.text:
            wanted = wanted.where(or_(*_prefixes(query.text)))
    rows = connection.execute(wanted.limit(limit + 1)).all()
    following = str(rows[limit - 1].number) if len(rows) > limit else None
    return TaskPage([_decode(row.data) for row in rows[:limit]], following)


def _prefixes(text: str) -> list[ColumnElement[bool]]:
    return [code.between(text, text + _LAST_CHARACTER) for code in (tasks.c.id, tasks.c.pallet)]


def _search(
    query: TaskQuery, after: int | None, last_shelf: int, limit: int, connection: Connection
) -> list[int]:
    """The numbers of the first tasks whose id or pallet starts with the text, shelf by shelf."""
    backwards = query.newest_first
    first, last = 0, last_shelf
    if after is not None:
        own = min(after // SHELF_SIZE, last_shelf)
        first, last = (0, own) if backwards else (own, last_shelf)
    statuses = [status.value for status in TaskStatus if query.status in (None, status)]
    matches = [and_(tasks.c.status.in_(statuses), prefix) for prefix in _prefixes(query.text or "")]

    shelves = select(literal(first, Integer).cast(Integer).label("shelf")).cte("shelves", recursive=True)
    shelves = shelves.union_all(select(shelves.c.shelf + 1).where(shelves.c.shelf < last))
    stocked = select(shelves.c.shelf).where(
        or_(*(exists().where(tasks.c.shelf == shelves.c.shelf, match) for match in matches))
    )
    number = tasks.c.number + 0  # in an expression, or the database would walk all tasks in order
    on_shelf: list[Select[Any]] = []
    for match in matches:
        numbers = select(tasks.c.number).where(tasks.c.shelf == bindparam("shelf"), match)
        if after is not None:
            numbers = numbers.where(number < after if backwards else number > after)
        on_shelf.append(
            select(numbers.order_by(number.desc() if backwards else number).limit(limit).subquery())
        )
    both = on_shelf[0].union(on_shelf[1])

    found: list[int] = []
    for shelf in sorted(connection.scalars(stocked), reverse=backwards):
        found += sorted(connection.scalars(both, {"shelf": shelf}), reverse=backwards)
        if len(found) >= limit:
            break
    return found[:limit]
