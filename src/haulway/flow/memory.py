"""A task book for simulations and tests, kept in an in-memory journal."""

from collections.abc import Sequence

import msgspec

from haulway.flow.ports import TaskPage, TaskQuery
from haulway.flow.tasks import Task
from haulway.journal import MemoryJournal


class MemoryTaskBook:
    """With `keep_ended` off it forgets a task once that has ended, so that a long run stays in flat memory."""

    def __init__(self, journal: MemoryJournal, keep_ended: bool = True) -> None:
        self._journal = journal
        self._keep_ended = keep_ended
        self._tasks = journal.load("task", Task)

    def open_tasks(self) -> list[Task]:
        return [task for task in self._tasks.values() if not task.ended]

    def save(self, task: Task) -> None:
        if task.ended and not self._keep_ended:
            self._tasks.pop(task.id, None)
            self._journal.drop("task", task.id)
        else:
            self._tasks[task.id] = task
            self._journal.put("task", task.id, task)

    async def find(self, task_ids: Sequence[str]) -> dict[str, Task]:
        return {task_id: self._tasks[task_id] for task_id in task_ids if task_id in self._tasks}

    async def page(self, query: TaskQuery) -> TaskPage:
        rows = list(enumerate(self._tasks.values()))
        if query.after is not None:
            after = msgspec.convert(query.after, int, strict=False)
            rows = rows[:after] if query.newest_first else rows[after + 1 :]
        found = [
            (row, task)
            for row, task in (reversed(rows) if query.newest_first else rows)
            if query.status in (None, task.status)
            and query.pallet in (None, task.pallet)
            and (task.id.startswith(query.text or "") or task.pallet.startswith(query.text or ""))
        ]
        more = len(found) > query.limit
        return TaskPage(
            [task for _, task in found[: query.limit]], str(found[query.limit - 1][0]) if more else None
        )
