"""Task lists in CSV or Excel, for the simulator and for uploads."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from haulway.site.model import Site
from haulway.site.problems import Problems
from haulway.site.table import Column, csv_text, read_table

MAX_RELEASE_S = 366 * 24 * 3600
# Warehouse systems that number the directions count inbound as 1.
DIRECTIONS = dict.fromkeys(("inbound", "1", "入库"), "inbound") | dict.fromkeys(
    ("outbound", "2", "出库"), "outbound"
)
COLUMNS = (
    Column("task", required=True, aliases=("id", "task id", "taskCode", "任务"), max_length=64),
    Column(
        "pallet", required=True, aliases=("palletBarcode", "rfidBarcode", "barcode", "托盘"), max_length=64
    ),
    Column("from", required=True, aliases=("source", "startPoint", "起点")),
    Column("to", required=True, aliases=("destination", "endPoint", "终点")),
    Column("release_s", float, aliases=("release",), low=0, high=MAX_RELEASE_S),
    Column("priority", int, low=-1000, high=1000),
    Column("type", aliases=("taskType",), choices=DIRECTIONS),
    Column("category", aliases=("taskCategory",)),
    Column("material", aliases=("materialCode",)),
)


class ListedTask(msgspec.Struct, frozen=True, gc=False):
    id: str
    pallet: str
    source: str
    destination: str
    release_s: float = 0.0
    priority: int = 0
    type: Literal["inbound", "outbound"] | None = None
    category: str | None = None
    material: str | None = None


def read_task_list(
    source: Path | bytes, site: Site, *, name: str = "the task list", encoding: str | None = None
) -> list[ListedTask]:
    """In file order. Raises InputError with every faulty cell. `name` stands for bytes in messages."""
    problems = Problems()
    tasks, rows_by_id = [], dict[str, int]()
    for row in read_table(source, COLUMNS, problems, name=name, sheet="tasks", encoding=encoding):
        start, end = row.one_of("from", "station", site.stations), row.one_of("to", "station", site.stations)
        if row["task"] and (first := rows_by_id.setdefault(row["task"], row.number)) != row.number:
            row.error("task", f"row {first} has the id {row['task']!r} too")
        if start and start == end:
            row.error("to", f"the pallet is to go from {start} to the same station")
        if start and end:
            details = (
                row["release_s"] or 0.0,
                row["priority"] or 0,
                row["type"],
                row["category"],
                row["material"],
            )
            tasks.append(ListedTask(row["task"], row["pallet"], start, end, *details))
    problems.raise_errors()
    return tasks


def random_tasks(stations: Sequence[str], count: int, seed: int = 0) -> list[ListedTask]:
    """From one half of the stations to the other: a source that people keep refilling can take no pallet."""
    pick, half = random.Random(seed), len(stations) // 2
    dealt = pick.sample(stations, len(stations))
    trips = ((pick.choice(dealt[:half]), pick.choice(dealt[half:])) for _ in range(count))
    return [ListedTask(f"T{at:04}", f"P{at:04}", start, end) for at, (start, end) in enumerate(trips, 1)]


def task_list_text(tasks: Iterable[ListedTask]) -> str:
    """As CSV. Of the columns after `release_s`, only those that some task uses."""
    rows = [msgspec.structs.astuple(task) for task in tasks]
    used = [at for at in range(len(COLUMNS)) if at < 5 or any(row[at] for row in rows)]
    return csv_text([[COLUMNS[at].name for at in used], *([row[at] for at in used] for row in rows)])
