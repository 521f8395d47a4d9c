"""The rows of one commit, and the statements that write them.

- Writing a batch twice is harmless: after a lost reply nobody knows whether the first try committed.
- Each table gets its rows as one JSON array in one statement. Row by row, the writer would have to win
  back Python's global lock from a busy loop for each of them.
"""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlalchemy import (
    JSON,
    Connection,
    Executable,
    Select,
    Table,
    Text,
    bindparam,
    cast,
    column,
    delete,
    func,
    select,
    true,
    tuple_,
)
from sqlalchemy.dialects import postgresql, sqlite

from haulway.flow.tasks import Task, TaskStatus
from haulway.store.tables import SHELF_SIZE, events, records, tasks

Row = tuple[Any, ...]  # in the order of its table's columns


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def leave_word(connection: Connection, kind: str) -> None:
    connection.execute(delete(records).where(records.c.kind == kind))
    connection.execute(records.insert().values(kind=kind, key=as_json(""), data=as_json(True)))


def task_row(number: int, task: Task) -> Row:
    finished = task.finished_unix_s if task.ended else None
    lead_time_s = None
    if finished is not None and task.status is TaskStatus.DONE:
        lead_time_s = finished - task.created_unix_s
    return (
        number,
        number // SHELF_SIZE,
        task.id,
        task.pallet,
        task.status,
        finished,
        lead_time_s,
        as_json(task),
    )


@dataclass(slots=True)
class Batch:
    records: list[Row] = field(default_factory=list)
    dropped: list[Row] = field(default_factory=list)
    tasks: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)


class Statements:
    def __init__(self, *, on_sqlite: bool) -> None:
        self._on_sqlite = on_sqlite
        self.records = self._upsert(records, "kind", "key")
        self.dropped = delete(records).where(
            tuple_(records.c.kind, records.c.key).in_(self._rows(records, 2))
        )
        self.tasks = self._upsert(tasks, "id", keep=("number", "shelf"))
        self.events = self._upsert(events, "id")

    def write(self, connection: Connection, batch: Batch) -> None:
        for statement, rows in (
            (self.records, batch.records),
            (self.dropped, batch.dropped),
            (self.tasks, batch.tasks),
            (self.events, batch.events),
        ):
            if rows:
                connection.execute(statement, {"rows": as_json(rows)})

    def _rows(self, table: Table, width: int | None = None) -> Select[Any]:
        given = bindparam("rows", type_=Text)
        if self._on_sqlite:
            row = func.json_each(given).table_valued(column("value", JSON)).c.value
        else:
            row = (
                func.jsonb_array_elements(cast(given, postgresql.JSONB))
                .table_valued(column("value", JSON))
                .c.value
            )
        cells = [cast(row[at].as_string(), target.type) for at, target in enumerate(table.columns)]
        return select(*cells[:width]).where(true())  # SQLite needs a WHERE to tell ON CONFLICT from a join

    def _upsert(self, table: Table, *keys: str, keep: tuple[str, ...] = ()) -> Executable:
        names = table.columns.keys()
        insert = (
            (sqlite if self._on_sqlite else postgresql).insert(table).from_select(names, self._rows(table))
        )
        changes = {name: insert.excluded[name] for name in names if name not in keys + keep}
        statement: Executable = insert.on_conflict_do_update(index_elements=keys, set_=changes)
        return statement
