"""Flow's front door: takes tasks and reports, and after each change makes one pass over the timetable.

A pass settles what the reports imply, books if something has upset the timetable or a routine round is due,
gives GO to each step whose turn has come, and tells the carriers whose errands have changed.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from haulway.errors import RefusedError
from haulway.flow.ahead import errands_ahead
from haulway.flow.board import Board
from haulway.flow.booking import Booking
from haulway.flow.errands import Errands
from haulway.flow.interventions import Interventions
from haulway.flow.passes import Passes
from haulway.flow.ports import Carrier, CarrierReport, TaskBook
from haulway.flow.progress import Progress
from haulway.flow.stations import Stations
from haulway.flow.tasks import Task, TaskRequest, TaskStatus, code_of
from haulway.flow.timetable import Aim, Trip
from haulway.flow.views import CarrierView, StationView, carrier_views, station_view
from haulway.flow.waiting import Explainer, Waiting
from haulway.journal import Journal, committed
from haulway.safety import Phase, SafetyGate
from haulway.safety.participants import Devices
from haulway.site.model import Site

ROUTINE_S = 5  # between rounds that only retime and improve
QUIET_ROUTINE_S = 30  # the same while nothing is booked to move
REST_PER_TRIP_S = 0.002  # between any two rounds, so that a large plant leaves the loop time for the rest
COMMIT_LIMIT_S = 10


class Dispatcher:
    """Stations in `unsensed` have no sensor, whatever the site says. `speed` is that of the loop's clock.

    Without `replay`, a long pass pauses by the wall clock to give the loop its turn.
    """

    def __init__(
        self,
        site: Site,
        journal: Journal,
        book: TaskBook,
        gate: SafetyGate,
        wall_s: Callable[[], float],
        unsensed: Collection[str] = (),
        speed: float = 1.0,
        replay: bool = True,
    ) -> None:
        self._gate = gate
        self._book = book
        self._passes = Passes(self._make_pass, replay)
        self._board = board = Board(site, journal, book, wall_s, unsensed, speed, self._passes)
        self._errands = Errands(board)
        self._stations = Stations(board, self._errands)
        self._progress = Progress(board, self._errands, self._stations)
        self._booking = Booking(board, self._errands)
        self._booked_s = -QUIET_ROUTINE_S + board.now_s()
        self.explainer = Explainer(board, self._errands)
        self._interventions = Interventions(board, self._errands, self._stations, self._progress)
        self.alarms = board.alarms
        self.open_tasks: Mapping[str, Task] = board.register.open
        gate.enlist("pallet dispatch", Phase.SCHEDULER, self._quiesce)

    async def _quiesce(self, _devices: Devices) -> None:
        """Also a pass that has paused gives no GO after this. Bookings stay, for the resume."""
        self._errands.dispatching = self._gate.dispatching

    @property
    def interventions(self) -> Interventions:
        """Ask for it anew each time: that ends a pass which has paused."""
        self._passes.finish()
        return self._interventions

    def attach(self, name: str, carrier: Carrier) -> None:
        self._board.carriers[name].port = carrier

    def start(self) -> None:
        self._gate.watch(self._board.wake)
        self._passes.open()
        for station in self._board.stations.values():
            self._stations.review(station)

    def close(self) -> None:
        self._board.close()

    async def create(self, requests: Sequence[TaskRequest]) -> list[tuple[Task, bool]]:
        """Each request's task, and whether it is new. All or nothing, and stored on return."""
        if not self._board.journal.writable:
            raise RefusedError("STORE_UNAVAILABLE", "the database cannot be written; try again later")
        await self._passes.pace(self._find_routes(requests))
        unknown = [request.id for request in requests if request.id not in self.open_tasks]
        known = {
            request.id: self.open_tasks[request.id] for request in requests if request.id in self.open_tasks
        }
        tasks = self._enter(requests, known | await self._book.find(unknown))
        await self.stored()
        return tasks

    def _find_routes(self, requests: Sequence[TaskRequest]) -> Iterator[None]:
        """They are remembered, so entering the tasks, which must happen in one turn, is then quick."""
        for ends in dict.fromkeys((request.source, request.destination) for request in requests):
            try:
                self._board.register.network.fastest(*ends)
            except RefusedError:  # entering the task says why
                return
            yield

    async def between_passes(self) -> Interventions:
        """Unlike `interventions`, this lets a pass that has paused end at its own pace."""
        await self._passes.wait()
        return self.interventions

    def submit(self, request: TaskRequest) -> Task:
        """For a caller whose ids are known to be new, and who need not wait for the store."""
        return self._enter([request], {})[0][0]

    def _enter(self, requests: Sequence[TaskRequest], ended: dict[str, Task]) -> list[tuple[Task, bool]]:
        board = self._board
        tasks = board.register.draft(requests, ended)
        added = [task for task, new in tasks if new]
        for task in added:
            board.register.add(task)
        pallets = {task.pallet for task in added}
        for name in dict.fromkeys([*(task.source for task in added), *board.closed]):
            station = board.stations[name]
            if station.occupied and (station.pallet in pallets or not board.timetable.on(station.place)):
                self._passes.between(self._stations.review, station)
        return tasks

    async def stored(self) -> None:
        """Returns once every change so far will survive a restart."""
        try:
            async with asyncio.timeout(COMMIT_LIMIT_S * self._board.speed):
                await committed(self._board.journal)
        except TimeoutError:
            raise RefusedError(
                "STORE_UNAVAILABLE",
                "the database has not confirmed it yet; send the same request again later",
            ) from None

    def sense(self, station: str, occupied: bool | None, tag: str | None) -> None:
        """A station's reading has changed. None is a stale or unknown one."""
        state = self._board.stations[station]
        if state.sensing != "none":
            self._passes.between(self._stations.sense, state, occupied, code_of(tag or ""))

    def carrier_changed(self, carrier: str, report: CarrierReport) -> None:
        self._passes.between(self._progress.carrier_changed, self._board.carriers[carrier], report)

    def handled(self, carrier: str, command_id: str) -> None:
        self._passes.between(self._progress.handled, command_id)

    def refused(self, carrier: str, command_id: str, why: str) -> None:
        self._passes.between(self._progress.refused, self._board.carriers[carrier], command_id, why)

    def in_doubt(self, carrier: str, command_id: str, why: str) -> None:
        self._passes.between(self._progress.in_doubt, self._board.carriers[carrier], command_id, why)

    def explain(self, task_id: str) -> Waiting:
        return self.explainer.task(task_id)

    def task_of_pallet(self, pallet: str) -> Task | None:
        return self._board.register.of_pallet.get(pallet)

    def placed_tasks(self) -> list[Task]:
        """The open tasks whose pallets are in the plant."""
        return [trip.task for trip in self._board.trips.values()]

    def station(self, name: str) -> StationView:
        return station_view(self._board, self._board.stations[name])

    def stations(self) -> list[StationView]:
        return [station_view(self._board, station) for station in self._board.stations.values()]

    def carriers(self) -> list[CarrierView]:
        return carrier_views(self._board, self.explainer)

    def _make_pass(self) -> Iterator[None]:
        board = self._board
        self._errands.dispatching = self._gate.dispatching
        for carrier in board.carriers.values():
            self._progress.review(carrier)
        for trip in [trip for trip in board.trips.values() if trip.flight and trip.flight.doubt]:
            self._progress.settle_doubt(trip)
        if board.trips:
            yield from self._book_if_due()
        else:
            self._booking.jams.follow()
            yield from self._booking.jams.review(set())
            self._errands.ahead = {}
        for trip in list(board.trips.values()):
            if not trip.flight:
                self._move_on(trip)
        for carrier in board.carriers.values():
            if self._errands.direct(carrier):
                yield

    def _book_if_due(self) -> Iterator[None]:
        board, now_s = self._board, self._board.now_s()
        if now_s >= self._booked_s + self._pause_s():
            self._booked_s = now_s
            yield from self._booking.book()
            self._errands.ahead = errands_ahead(board, self._errands.ahead)
            self._errands.dispatching = self._gate.dispatching
        board.wake(self._booked_s + self._pause_s())

    def _pause_s(self) -> float:
        board = self._board
        rest_s = REST_PER_TRIP_S * max(len(board.trips) - 5, 0) * board.speed
        if board.upset or self._booking.unfinished:
            return rest_s
        moving = self._errands.dispatching and any(len(trip.stays) > 1 for trip in board.trips.values())
        return max(ROUTINE_S if moving else QUIET_ROUTINE_S, 10 * rest_s)

    def _move_on(self, trip: Trip) -> None:
        board = self._board
        while self._progress.shift(trip):
            board.wake()
        if self._progress.deliver(trip):
            return
        if (
            trip.aim is Aim.SET_DOWN
            and len(trip.stays) == 1
            and trip not in board.to_rebook
            and not trip.trouble
        ):
            self._set_down(trip)
        else:
            self._errands.launch(trip)

    def _set_down(self, trip: Trip) -> None:
        board, task, here = self._board, trip.task, trip.place.label
        if here in board.stations and (here not in self._booking.refuges.vital or not trip.started):
            self._progress.end(trip, TaskStatus.CANCELLED, rests=True)
        else:
            cause = (
                f"Task {task.id} is cancelled, but no free station can take pallet {task.pallet} from {here}."
            )
            remedy = "Empty a station nearby, or move the pallet by hand and confirm where it is."
            board.alarms.sound("no_refuge", task.id, cause, remedy, task.id, task.pallet)
