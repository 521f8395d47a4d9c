"""What an operator can do about a task, a pallet, a station or a carrier.

Each one either changes no fact and raises `RefusedError`, or changes the facts and has the trips booked again.
Either way it may take back a GO, but gives none. Await `Dispatcher.stored` to know that the change will survive
a restart.
"""

from collections.abc import Callable

from haulway.errors import RefusedError
from haulway.flow.board import Board, Outage, StationState
from haulway.flow.errands import Errands
from haulway.flow.network import station_named
from haulway.flow.progress import Progress
from haulway.flow.stations import Stations
from haulway.flow.steps import Act
from haulway.flow.tasks import Leg, LegStatus, Task, TaskRequest, TaskStatus
from haulway.flow.timetable import Aim, Place, Trip


class Interventions:
    def __init__(self, board: Board, errands: Errands, stations: Stations, progress: Progress) -> None:
        self._board = board
        self._errands = errands
        self._stations = stations
        self._progress = progress
        self.reader: Callable[[str], object] | None = None  # asks a station's reader to read again

    def cancel(self, task_id: str, note: str = "") -> Task:
        """A pallet under way is first set down on a refuge. The task ends then, and `location` names the place."""
        task, trip = self._task(task_id)
        task.note = note or "cancelled by a person"
        if trip is None:
            self._board.end(task, TaskStatus.CANCELLED)
            self._review_all(task.pallet)
        else:
            task.status = TaskStatus.RUNNING if task.status is TaskStatus.HELD else task.status
            self._aim(trip, Aim.SET_DOWN, "cancelling")
            if not trip.started and not trip.flight:
                self._progress.end(trip, TaskStatus.CANCELLED, rests=True)
        return task

    def redirect(self, task_id: str, destination: str) -> Task:
        board = self._board
        task, trip = self._task(task_id)
        network = board.register.network
        if trip is None:
            legs = board.register.legs_along(network.fastest(task.source, destination), 0)
            with board.register.revising(task):
                task.destination, task.legs = destination, legs
            board.register.tell(task, "redirected")
            return task
        self._not_cancelled(trip)
        made = {leg.destination for leg in task.legs if leg.status is LegStatus.DONE} | {task.source}
        stops = [stop for stop in board.site.compulsory_stops(task.source, destination) if stop not in made]
        step = trip.stays[0].step
        aboard = step.carrier if step.act in (Act.PICK, Act.SHIFT) else None
        here = step.source if aboard else trip.place.name
        if not network.routes(here, (*stops, station_named(board.site, destination).name), aboard):
            raise RefusedError("NO_ROUTE", f"no carriers lead from {trip.place.label} to {destination}")
        task.destination, trip.stops = destination, stops
        self._aim(trip, trip.aim, "redirected")
        return task

    def reprioritise(self, task_id: str, priority: int) -> Task:
        task, trip = self._task(task_id)
        register = self._board.register
        with register.revising(task):
            task.priority = priority
        register.tell(task, "reprioritised")
        self._board.rebook(trip if trip and not trip.flight else None)
        return task

    def hold(self, task_id: str, note: str = "") -> Task:
        """The pallet stays where it is, or is set down on a refuge if it would be in the way there."""
        task, trip = self._task(task_id)
        if trip:
            self._not_cancelled(trip)
        task.status, task.note = TaskStatus.HELD, note or None
        if trip:
            self._aim(trip, Aim.HOLD, "held")
        else:
            self._board.register.tell(task, "held")
        return task

    def release(self, task_id: str) -> Task:
        task, trip = self._task(task_id)
        if task.status is not TaskStatus.HELD:
            raise RefusedError("TASK_NOT_HELD", f"task {task.id} is {task.status}, not held")
        task.note = None
        task.status = TaskStatus.RUNNING if trip and (trip.started or trip.flight) else TaskStatus.PENDING
        if trip:
            self._aim(trip, Aim.DELIVER, "released")
        else:
            self._board.register.tell(task, "released")
        return task

    def locate(self, task_id: str, place: str) -> Task:
        """A person has seen the task's pallet on this station, vehicle or lift. The task goes on from there."""
        board = self._board
        task, trip = self._task(task_id)
        station, carrier = board.stations.get(place), board.carriers.get(place)
        target = carrier.place if carrier else board.stations[station_named(board.site, place).name].place
        if target is None:
            raise RefusedError(
                "INVALID_PLACE", f"take the pallet off {place}, and name the station that it is put on"
            )
        self._clear_for(trip, target)
        # People may have taken it off its destination before anyone settled the doubt about its drop.
        arrived = trip and trip.trouble and place == task.destination and not trip.stops
        if station and station.sensing != "none" and station.occupied is False and not arrived:
            raise RefusedError("STATION_EMPTY", f"the sensor of {place} shows no pallet")
        running = next((leg for leg in task.legs if leg.finished_unix_s is None), None)
        if carrier and not (
            running and running.carrier == carrier.group and board.reaching([carrier], running.source)
        ):
            raise RefusedError(
                "INVALID_PLACE", f"{place} was not to carry this pallet now; put it on a station first"
            )
        if trip:
            self._take_from_carrier(trip)
        else:
            trip = self._stations.new_trip(task)
        old = [
            board.stations[s.place.name] for s in trip.stays[:2] if s.place and s.place.name in board.stations
        ]
        self._put(trip, place, running)
        for left in old:
            if left is not station and left.facts.keyed == task.pallet:
                self._stations.key_in(left, None)
        if station:
            station.facts.resting = None
            self._stations.key_in(station, task.pallet if station.tag != task.pallet else None)
        for kind in ("pallet_missing", "dispatch_refused"):
            board.alarms.clear(kind, task.id)
        self._aim(trip, trip.aim, "located")
        for seen in dict.fromkeys([*old, *filter(None, [station])]):
            self._stations.review(seen)
        return task

    def _clear_for(self, trip: Trip | None, place: Place) -> None:
        there, coming = self._board.timetable.on(place), self._board.timetable.coming_to(place)
        if there and there is not trip:
            cause = f"is taken by the pallet of task {there.task.id}; settle that first"
        elif coming and coming is not trip and not self._errands.recall(coming):
            cause = f"awaits the pallet of task {coming.task.id}, which cannot be turned back; put this one elsewhere"
        else:
            return
        raise RefusedError("PLACE_OCCUPIED", f"{place.name} {cause}")

    def _take_from_carrier(self, trip: Trip) -> None:
        """A person's word counts only against a carrier that is not at work on the pallet."""
        if trip.flight and not trip.flight.doubt and not self._errands.recall(trip):
            mover = self._board.carrier_of(trip)
            if mover and mover.report.available:
                raise RefusedError(
                    "TRANSFER_UNDER_WAY", f"{mover.name} is handling this pallet; stop it first"
                )

    def _put(self, trip: Trip, name: str, running: Leg | None) -> None:
        board, task = self._board, trip.task
        step = board.steps.rest
        if running and name in board.carriers:
            step = board.steps.step((Act.PICK, running.carrier, running.source, "", 0))
            running.picked_unix_s = running.picked_unix_s or board.wall_s()
        elif running and running.destination == name and running.status is LegStatus.RUNNING:
            running.picked_unix_s = running.picked_unix_s or board.wall_s()
            running.status, running.finished_unix_s = LegStatus.DONE, board.wall_s()
        elif running:
            running.picked_unix_s = None
        self._errands.forget(trip)
        board.timetable.put(trip, board.timetable.place_named[name], step, board.now_s())
        trip.started = trip.started or name != task.source
        trip.attempt += 1
        trip.trouble, trip.verified, task.location = None, False, name
        if name in trip.stops:
            del trip.stops[: trip.stops.index(name) + 1]

    def confirm_lost(self, task_id: str, note: str = "") -> Task:
        """A person has found that the pallet is not in the plant any more. The task ends as cancelled."""
        board = self._board
        task, trip = self._task(task_id)
        if trip:
            station = board.stations.get(trip.place.name)
            if not trip.trouble and not (station and station.sensing == "none"):
                raise RefusedError(
                    "PALLET_NOT_MISSING",
                    f"pallet {task.pallet} is on {task.location}; cancel the task instead",
                )
            self._take_from_carrier(trip)
            if station and station.facts.keyed == task.pallet:
                self._stations.key_in(station, None)
        task.note, task.location = (
            f"lost at {task.location or task.source}" + (f": {note}" if note else ""),
            None,
        )
        board.register.tell(task, "lost")
        if trip:
            self._progress.end(trip, TaskStatus.CANCELLED, rests=False)
        else:
            board.end(task, TaskStatus.CANCELLED)
        return task

    def arrival(self, station_name: str, pallet: str) -> None:
        """A person has scanned or keyed in the pallet that is on this station."""
        station = self._station(station_name)
        trip = self._board.timetable.on(station.place)
        if station.sensing == "none":
            known = trip.task.pallet if trip else station.pallet
            if station.occupied and known != pallet:
                raise RefusedError(
                    "STATION_OCCUPIED", f"{station.name} still holds pallet {known}; report its removal first"
                )
        elif not station.occupied:
            raise RefusedError("STATION_EMPTY", f"the sensor of {station.name} shows no pallet")
        self._stations.key_in(station, pallet)
        self._stations.review(station)

    def removal(self, station_name: str) -> None:
        """A person has taken the pallet off a station that has no sensor."""
        station = self._station(station_name)
        if station.sensing != "none":
            if station.occupied is not False:
                raise RefusedError(
                    "STATION_HAS_SENSOR", f"the sensor of {station.name} decides when it is empty"
                )
            return
        trip = self._board.timetable.on(station.place)
        if trip and not self._errands.recall(trip):
            raise RefusedError("TRANSFER_UNDER_WAY", f"the pallet on {station.name} is being picked up")
        self._stations.key_in(station, None)
        self._stations.review(station)

    def read_again(self, station_name: str) -> None:
        station = self._station(station_name)
        if station.sensing != "reader" or self.reader is None:
            raise RefusedError("NO_READER", f"{station.name} has no tag reader")
        self.reader(station.name)
        self._stations.key_in(station, None)
        self._stations.review(station)

    def reject(self, station_name: str, destination: str | None = None) -> Task:
        """Makes a task that takes a wrong or unknown pallet to a reject station.

        A task that expected its own pallet there is ended as lost.
        """
        board, station = self._board, self._station(station_name)
        expected = board.timetable.on(station.place)
        if not station.occupied or (expected and (not expected.trouble or expected.flight)):
            raise RefusedError("NOTHING_TO_REJECT", f"{station.name} holds no wrong or unknown pallet")
        rejects = (
            [destination]
            if destination
            else [s.name for s in board.site.stations.values() if s.reject and s.name != station.name]
        )
        ways = [
            (routes[0], name)
            for name in rejects
            if (routes := board.register.network.routes(station.name, [station_named(board.site, name).name]))
        ]
        if not ways:
            raise RefusedError(
                "NO_ROUTE", f"no reject station can be reached from {station.name}; name a station"
            )
        nearest = min(ways, key=lambda way: board.register.network.route_s(way[0]))[1]
        task_id = f"reject-{round(board.wall_s() * 1000)}-{station.place.index}"
        request = TaskRequest(
            task_id, station.pallet or f"unread-{task_id}", station.name, nearest, category="reject"
        )
        [(task, _)] = board.register.draft([request], {})
        if expected:
            self.confirm_lost(expected.task.id, f"{station.name} holds another pallet")
        board.register.add(task)
        self._stations.key_in(station, task.pallet)
        self._stations.review(station)
        return task

    def set_outage(self, name: str, outage: Outage | None) -> None:
        """Takes a station or carrier out of service, or with None puts it back.

        Draining, it takes no new pallet but gives up those it has. Out of service, it keeps them too.
        """
        board = self._board
        if carrier := board.carriers.get(name):
            carrier.outage = outage
            if outage:
                board.journal.put("outage", name, outage)
            else:
                board.journal.drop("outage", name)
            board.carriers_changed()
        elif name in board.groups:
            for vehicle in board.groups[name]:
                self.set_outage(vehicle.name, outage)
        else:
            station = self._station(name)
            station.facts.outage = outage
            self._stations.save(station)
            self._stations.review(station)
            board.rebook()

    def _aim(self, trip: Trip, aim: Aim, news: str) -> None:
        board = self._board
        self._errands.recall(trip)
        trip.aim, trip.stuck_s = aim, None
        board.timetable.save(trip)
        board.update_legs(trip)
        board.register.tell(trip.task, news)
        board.rebook(trip)

    def _review_all(self, pallet: str) -> None:
        for station in self._board.stations.values():
            if station.pallet == pallet:
                self._stations.review(station)

    def _not_cancelled(self, trip: Trip) -> None:
        if trip.aim is Aim.SET_DOWN:
            raise RefusedError(
                "TASK_CANCELLED", f"task {trip.task.id} is cancelled, and its pallet is being set down"
            )

    def _task(self, task_id: str) -> tuple[Task, Trip | None]:
        task = self._board.register.open.get(task_id)
        if task is None:
            raise RefusedError("TASK_NOT_FOUND", f"there is no open task {task_id!r}")
        return task, self._board.trips.get(task_id)

    def _station(self, name: str) -> StationState:
        return self._board.stations[station_named(self._board.site, name).name]
