"""The warehouse system of a simulation: it creates the listed tasks, and reports scans and removals.

Like a real client, it repeats what the server had not stored when it crashed, and waits with a task whose
pallet is still in another.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from haulway.apps.control import Control
from haulway.errors import RefusedError
from haulway.flow.tasks import TaskRequest
from haulway.sim.people import People, Shipment
from haulway.site.model import Site
from haulway.site.task_list import ListedTask

SCAN_S = 1.0  # from a pallet's move until a person has reported it
RETRY_S = 1.0

Request = Callable[[Control], bool]  # False: not yet


def as_request(task: ListedTask) -> TaskRequest:
    return TaskRequest(
        task.id,
        task.pallet,
        task.source,
        task.destination,
        task.priority,
        task.type,
        task.category,
        task.material,
    )


class Warehouse:
    def __init__(self, site: Site, people: People) -> None:
        self._site = site
        self._loop = asyncio.get_running_loop()
        self.last_release_s = 0.0
        self._control: Control | None = None
        self._listed: dict[str, deque[ListedTask]] = {}  # by pallet: those that it has yet to create
        self._lines: dict[str, deque[Request]] = {}  # for one pallet or one station, in order
        self._awaited: set[str] = set()  # lines whose first request the server has not stored yet
        self._timer: asyncio.TimerHandle | None = None
        self._unsensed: set[str] = set()
        people.on_queued.append(self._release)
        people.on_placed.append(partial(self._report, removed=False))
        people.on_delivered.append(partial(self._report, removed=True))

    def connect(self, control: Control | None) -> None:
        """None while the server is down."""
        self._control = control
        self._awaited.clear()
        if control:
            self._unsensed = set(control.unsensed)
            self._retry()

    def order(self, tasks: Iterable[ListedTask]) -> None:
        """Each is created when the people queue its pallet for its source."""
        for task in sorted(tasks, key=lambda task: task.release_s):
            self._listed.setdefault(task.pallet, deque()).append(task)
            self.last_release_s = max(self.last_release_s, task.release_s)

    def _release(self, shipment: Shipment) -> None:
        if listed := self._listed.get(shipment.pallet):
            task = listed.popleft()
            if not listed:
                del self._listed[shipment.pallet]
            # Without a reader, the server takes the pallets for those of its tasks, oldest first.
            in_order = self._site.stations[task.source].sensing == "sensor"
            self._ask(
                f"source {task.source}" if in_order else f"pallet {task.pallet}", partial(_create, task)
            )

    def _report(self, shipment: Shipment, removed: bool) -> None:
        station = shipment.destination if removed else shipment.source
        if station in self._unsensed:
            do = partial(_remove, self._loop.time()) if removed else _scan
            request = partial(do, station, shipment.pallet)
            self._ask(f"station {station}", partial(_not_before, self._loop.time() + SCAN_S, request))

    def _ask(self, line: str, request: Request) -> None:
        self._lines.setdefault(line, deque()).append(request)
        self._send(line)

    def _send(self, line: str) -> None:
        control = self._control
        if control is None or line in self._awaited:
            return
        if control.journal.writable and self._lines[line][0](control):
            self._awaited.add(line)
            control.journal.after_commit(partial(self._stored, line))
        elif self._timer is None:
            self._timer = self._loop.call_later(RETRY_S, self._retry)

    def _stored(self, line: str) -> None:
        self._awaited.discard(line)
        self._lines[line].popleft()
        if self._lines[line]:
            self._send(line)
        else:
            del self._lines[line]

    def _retry(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        for line in self._lines:
            self._send(line)


def _not_before(due_s: float, request: Request, control: Control) -> bool:
    return control.gate.loop.time() >= due_s and request(control)


def _create(task: ListedTask, control: Control) -> bool:
    dispatcher = control.dispatcher
    if task.id in dispatcher.open_tasks:  # the last server stored it, and died before its answer
        return True
    if (
        dispatcher.task_of_pallet(task.pallet)
        or len(dispatcher.open_tasks) >= control.site.flow.max_open_tasks
    ):
        return False
    dispatcher.submit(as_request(task))
    return True


def _scan(station: str, pallet: str, control: Control) -> bool:
    try:
        control.dispatcher.interventions.arrival(station, pallet)
    except RefusedError:  # the server has yet to hear that the last pallet was picked up
        return False
    return True


def _remove(removed_s: float, station: str, pallet: str, control: Control) -> bool:
    task = control.dispatcher.task_of_pallet(pallet)
    if task and task.location is not None and task.created_unix_s < removed_s:
        return False  # the server has yet to hear of the drop, and would take the station for full ever after
    control.dispatcher.interventions.removal(station)
    return True
