"""The open tasks: who may join them, what their legs say, and what the warehouse system is told.

A pallet is in at most one open task. Ended tasks live in the task book only.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from haulway.errors import InputError, RefusedError
from haulway.flow.network import Network, Route
from haulway.flow.ports import TaskBook
from haulway.flow.steps import usual_changeover_s
from haulway.flow.tasks import Leg, LegStatus, Task, TaskRequest, TaskStatus
from haulway.journal import Event, Journal
from haulway.site.model import Site

LIFT_GAPS = 1.4  # for the empty ride, or the wait for its landing, between two pallets


class Register:
    def __init__(self, site: Site, journal: Journal, book: TaskBook, wall_s: Callable[[], float]) -> None:
        self._site = site
        self._journal = journal
        self._book = book
        self._wall_s = wall_s
        self.network = Network(site)  # of the whole site, as if nothing were out of service
        self.open: dict[str, Task] = {}
        self.of_pallet: dict[str, Task] = {}
        # Tasks whose pallet has yet to appear, by source, oldest first; and their priorities.
        self.awaited: dict[str, dict[str, Task]] = {name: {} for name in site.stations}
        self.awaited_priorities: dict[str, Counter[int]] = {name: Counter() for name in site.stations}
        self.awaited_work_s: Counter[str] = Counter()  # what they will ask of each lift and hand-over
        self._turns: dict[str, dict[str, int]] = {}  # for the sources that `turn` was asked about
        for task in book.open_tasks():
            try:
                if task.location is None:
                    task.legs = self.legs_along(self.network.fastest(task.source, task.destination), 0)
                elif task.destination not in site.stations:
                    raise RefusedError("UNKNOWN_STATION", f"there is no station {task.destination!r}")
            except RefusedError as error:
                raise InputError(
                    f"the site file no longer fits the stored work: task {task.id}: {error.detail}. "
                    "Start with the old site file, and let that task end or cancel it"
                ) from None
            self._enter(task)

    def draft(self, requests: Sequence[TaskRequest], ended: dict[str, Task]) -> list[tuple[Task, bool]]:
        """A task for each request, and whether it is new. Refuses all if one is wrong, and changes nothing."""
        drafts: dict[str, Task] = {}
        pallets: dict[str, Task] = {}
        result = []
        for request in requests:
            known = self.open.get(request.id) or ended.get(request.id) or drafts.get(request.id)
            try:
                if known and known.request != request:
                    raise RefusedError("TASK_ID_CONFLICT", "this id is taken by a task with other content")
                if not known and (other := self.of_pallet.get(request.pallet) or pallets.get(request.pallet)):
                    raise RefusedError(
                        "PALLET_IN_OPEN_TASK", f"pallet {request.pallet} is in open task {other.id}"
                    )
                task = known or self._new(request)
            except RefusedError as error:
                raise RefusedError(error.reason, f"task {request.id}: {error.detail}") from None
            if not known:
                drafts[task.id] = pallets[task.pallet] = task
            result.append((task, not known))
        if drafts and len(self.open) + len(drafts) > (limit := self._site.flow.max_open_tasks):
            raise RefusedError(
                "TOO_MANY_TASKS", f"at most {limit} tasks may be open; see flow.max_open_tasks"
            )
        return result

    def _new(self, request: TaskRequest) -> Task:
        return Task(
            id=request.id,
            pallet=request.pallet,
            source=request.source,
            destination=request.destination,
            priority=request.priority,
            type=request.type,
            category=request.category,
            material=request.material,
            request=request,
            legs=self.legs_along(self.network.fastest(request.source, request.destination), 0),
            created_unix_s=self._wall_s(),
        )

    def legs_along(self, route: Route, legs_before: int) -> list[Leg]:
        return [
            Leg(order, hop.carrier, self.network.kind(hop.carrier), hop.source, hop.destination)
            for order, hop in enumerate(route, legs_before + 1)
        ]

    def add(self, task: Task) -> None:
        self._enter(task)
        self.tell(task, "created")

    def _enter(self, task: Task) -> None:
        self.open[task.id] = self.of_pallet[task.pallet] = task
        self.set_awaited(task, task.location is None)

    def set_awaited(self, task: Task, awaited: bool) -> None:
        waiting = self.awaited.get(task.source, {})
        if awaited == (task.id in waiting):
            return
        if awaited:
            waiting[task.id] = task
            if turns := self._turns.get(task.source):
                turns[task.id] = len(waiting)
        else:
            del waiting[task.id]
            self._turns.pop(task.source, None)
        self._count(task, 1 if awaited else -1)

    def await_again(self, task: Task) -> None:
        """It has its old turn back: a station without a reader knows its pallets by their order alone."""
        self.set_awaited(task, True)
        if waiting := self.awaited.get(task.source):
            self.awaited[task.source] = {id: other for id, other in self.open.items() if id in waiting}
            self._turns.pop(task.source, None)

    def turn(self, task: Task) -> int:
        """An awaited task's number in the queue at its source, from 1."""
        if task.source not in self._turns:
            self._turns[task.source] = dict(zip(self.awaited[task.source], itertools.count(1)))
        return self._turns[task.source][task.id]

    @contextmanager
    def revising(self, task: Task) -> Iterator[None]:
        """For a change of its priority or its legs. An awaited task keeps its turn."""
        awaited = task.id in self.awaited.get(task.source, ())
        if awaited:
            self._count(task, -1)
        yield
        if awaited:
            self._count(task, 1)

    def _count(self, task: Task, sign: int) -> None:
        priorities = self.awaited_priorities[task.source]
        priorities[task.priority] += sign
        if not priorities[task.priority]:
            del priorities[task.priority]
        for passage, work_s in self.work_s(task).items():
            self.awaited_work_s[passage] += sign * work_s

    def work_s(self, task: Task) -> dict[str, int]:
        """What is left for the task to ask of each lift, and of each station where two fleets hand over."""
        fleets, work_s = self._site.fleets, {}
        before = ""
        for leg in task.legs:
            if leg.finished_unix_s is not None:
                continue
            if leg.kind == "lift":
                work_s[leg.carrier] = round(
                    LIFT_GAPS * self.network.hop_s(leg.carrier, leg.source, leg.destination)
                )
            elif before in fleets and leg.carrier in fleets and before != leg.carrier:
                giver, taker = fleets[before], fleets[leg.carrier]
                work_s[leg.source] = round(giver.drop_s + taker.pick_s + usual_changeover_s(taker))
            before = leg.carrier
        return work_s

    def end(self, task: Task, status: TaskStatus) -> None:
        self.set_awaited(task, False)
        del self.open[task.id], self.of_pallet[task.pallet]
        task.legs = [leg for leg in task.legs if leg.status is LegStatus.DONE]
        task.status, task.finished_unix_s = status, self._wall_s()
        self.tell(task, status.value)

    def save(self, task: Task) -> None:
        self._book.save(task)

    def tell(self, task: Task, what: str) -> None:
        self._book.save(task)
        body = {
            "id": task.id,
            "pallet": task.pallet,
            "from": task.source,
            "to": task.destination,
            "priority": task.priority,
            "status": task.status.value,
            "location": task.location,
            "note": task.note,
        }
        self._journal.announce(Event(f"task.{what}", task.id, self._wall_s(), body))
