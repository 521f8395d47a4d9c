"""Compares what each station's sensor and reader show with what the timetable expects there.

Rules:
- A reading that was expected counts at once. Any other must hold for a while first, since sensors flicker
  and a carrier's report may be a moment behind. Until it counts, nothing is sent to or from the station.
- A missing reading is unknown, never empty. Each GO to or from that station is taken back, where it still can be.
- A pallet that nobody booked is left alone: it closes its station and raises an alarm.
- A station with a sensor but no reader takes a new pallet for that of its oldest awaited task, unless a person
  has keyed in another. A station with neither shows what people and carriers have reported.
"""

import asyncio
import hashlib
from math import inf

from haulway.flow.board import Board, Resting, StationState
from haulway.flow.errands import Errands
from haulway.flow.tasks import Task, TaskStatus
from haulway.flow.timetable import Aim, Trip

OVERDUE_S = 30  # a destination that is still full this long after its usual time takes no more bookings
BLIND_S = 15  # nor does a station whose sensor has been unknown for this long

KEY_IN = "Read the tag again, or key in the pallet's code"
REMEDIES = {
    "no_read": f"{KEY_IN}.",
    "wrong_pallet": f"{KEY_IN} if the reader is wrong. Else take it off, or send it to a reject station.",
    "unmatched_pallet": "Create its task, take it off, or send it to a reject station.",
    "pallet_ahead": "Confirm that it is there, and it goes on from there; or put it back.",
    "pallet_misplaced": "Confirm that it is there, and it goes on from there; or put it back.",
    "occupied_too_long": "Take the pallet off, or see what its task waits for.",
}
MISSING = "Put it back, say where it is, or confirm that it is lost."


class Stations:
    def __init__(self, board: Board, errands: Errands) -> None:
        self._board = board
        self._errands = errands
        self._debounce_s = board.site.flow.debounce_s * board.speed
        self._raised: dict[str, str] = {}  # station -> the kind of its alarm
        self._again_s = inf

    def sense(self, station: StationState, occupied: bool | None, tag: str | None) -> None:
        tag = tag if occupied else None
        if (station.occupied, station.tag) == (occupied, tag):
            return
        board, now_s = self._board, self._board.now_s()
        trip = board.timetable.on(station.place)
        if occupied is False and station.left and not station.seen and not trip:
            station.settled_s = now_s  # the pick that its carrier has reported
        elif station.sensing != "none":
            catching_up = station.settled_s if occupied == station.occupied else 0
            station.settled_s = max(catching_up, now_s + self._debounce_s)
        if occupied is False and trip and trip.flight:
            station.seen = False
        elif occupied:
            station.seen = True
        if (
            (coming := board.timetable.coming_to(station.place))
            and coming.flight
            and tag == coming.task.pallet
        ):
            coming.flight.read = True
        station.occupied, station.tag, station.changed_s = occupied, tag, now_s
        if station.facts.keyed and tag not in (None, station.facts.keyed, station.facts.overruled):
            self.key_in(station, None)  # pallets may have been changed while nobody was looking
        self.review(station)

    def key_in(self, station: StationState, pallet: str | None) -> None:
        """A person, or a carrier at a station without a sensor, says what is on it."""
        station.facts.keyed, station.facts.overruled = pallet, pallet and station.tag
        if station.sensing == "none":
            station.occupied, station.changed_s = pallet is not None, self._board.now_s()
        self.save(station)

    def picked(self, station: StationState, pallet: str) -> None:
        self.key_in(station, None)
        station.left = pallet
        if station.occupied is False:
            station.settled_s = self._board.now_s()
        elif station.pallet in (None, pallet) and station.sensing != "none":
            station.seen, station.settled_s = False, self._board.now_s() + self._board.lag_s
        self.review(station)

    def dropped(self, station: StationState, pallet: str) -> None:
        """The caller reviews the station."""
        station.left = None
        if station.sensing == "none":
            self.key_in(station, pallet)
        elif not station.seen:
            station.settled_s = self._board.now_s() + self._board.lag_s

    def rest(self, station: StationState, pallet: str | None, ours: bool) -> None:
        station.facts.resting = Resting(pallet, self._board.wall_s(), ours)
        self.save(station)

    def save(self, station: StationState) -> None:
        self._board.journal.put("station", station.name, station.facts)

    def review(self, station: StationState) -> None:
        """Draws the conclusions that are due, and comes back when time alone would bring another."""
        board = self._board
        self._again_s = inf
        alarm = None
        blind = station.occupied is None
        settled = not blind and self._past(station.settled_s)
        if settled and not station.occupied and station.facts.keyed:
            self.key_in(station, None)
        for guest in (board.timetable.coming_to(station.place), board.timetable.on(station.place)):
            if (
                guest
                and (blind or (settled and self._contradicts(station, guest)))
                and not self._errands.recall(guest)
            ):
                self._past(board.now_s() + board.lag_s)  # to ask again
        # Once a pallet was out of sight, one whose tag is not read must not pass for it.
        if (trip := board.timetable.on(station.place)) and (blind or (settled and not station.occupied)):
            trip.verified = False
        if not blind:
            if trip := board.timetable.on(station.place):
                alarm = self._review_booked(station, trip, settled)
            if not board.timetable.on(station.place) and not board.timetable.coming_to(station.place):
                alarm = self._review_unbooked(station, settled)
            self._set_alarm(station, alarm)
            self._watch_age(station)
        board.set_closed(station.name, self._why_closed(station))
        if station.timer:
            station.timer.cancel()
        loop = asyncio.get_running_loop()
        station.timer = (
            None
            if self._again_s == inf
            else loop.call_at(self._again_s + 1e-3, board.passes.between, self.review, station)
        )
        board.wake()

    def _past(self, at_s: float) -> bool:
        if at_s > self._board.now_s():
            self._again_s = min(self._again_s, at_s)
            return False
        return True

    def _shows(self, station: StationState, trip: Trip) -> bool:
        if station.pallet is None:  # a reader may lose a tag that it has read
            return bool(station.occupied) and (station.sensing != "reader" or trip.verified)
        return bool(station.occupied) and station.pallet == trip.task.pallet

    def _contradicts(self, station: StationState, trip: Trip) -> bool:
        return not self._shows(station, trip) if trip.place is station.place else bool(station.occupied)

    def _review_booked(self, station: StationState, trip: Trip, settled: bool) -> tuple[str, str] | None:
        board, task = self._board, trip.task
        if self._shows(station, trip):
            trip.verified = True
            board.alarms.clear("pallet_missing", task.id)
            if not trip.flight:
                board.set_trouble(trip, None)
            return None
        if trip.flight or not settled:
            return None
        if station.name == task.destination and not (trip.stops or trip.trouble):
            return None  # delivered; people may take it away before the carrier's report gets through
        trip.verified = False
        if station.occupied and station.pallet is None:
            if not self._past(max(trip.since_s, station.changed_s) + board.site.flow.unmatched_s):
                return None
            board.set_trouble(trip, f"its tag is not read at {station.name}")
            return "no_read", f"No tag is read at {station.name}, where pallet {task.pallet} is expected."
        if not trip.started and station.sensing != "reader":
            self.unplace(trip)  # it was only ever taken on trust
        elif not self._past(station.changed_s + board.lag_s):
            pass
        elif station.occupied and trip.started:
            board.set_trouble(trip, f"{station.name} reads {station.pallet} in its place")
            return (
                "wrong_pallet",
                f"{station.name} reads {station.pallet}, where pallet {task.pallet} is expected.",
            )
        else:
            cause = f"Pallet {task.pallet} is gone from {station.name}."
            board.alarms.sound("pallet_missing", task.id, cause, MISSING, task.id, task.pallet)
            if trip.started:
                board.set_trouble(trip, f"its pallet is gone from {station.name}")
            else:
                self.unplace(trip)
        return None

    def _review_unbooked(self, station: StationState, settled: bool) -> tuple[str, str] | None:
        board, resting = self._board, station.facts.resting
        if not station.occupied:
            if resting and settled:
                if resting.ours:
                    stood_s = board.wall_s() - resting.since_unix_s - (board.now_s() - station.changed_s)
                    board.steps.learn(board.steps.removal(station.name), max(stood_s, 0))
                station.facts.resting = None
                self.save(station)
            return None
        pallet = station.pallet or (resting.pallet if resting else None)
        if not settled and pallet in (None, station.left):
            return None
        task = board.register.of_pallet.get(pallet) if pallet else None
        if pallet is None and station.sensing == "sensor":
            task = next(iter(board.register.awaited[station.name].values()), None)
        if task and task.location is None and task.source == station.name:
            self._begin(task, station)
            return None
        if not settled:
            return None
        if not resting or resting.pallet != pallet:
            self.rest(station, pallet, ours=False)
        elif resting.ours and not task:
            return None
        if task:
            return self._misplaced(station, task) if self._past(station.changed_s + board.lag_s) else None
        if not self._past(station.changed_s + board.site.flow.unmatched_s):
            return None
        if pallet is None and station.sensing == "reader":
            return "no_read", f"A pallet is on {station.name}, but no tag is read."
        return (
            "unmatched_pallet",
            f"{f'Pallet {pallet}' if pallet else 'A pallet'} on {station.name} has no task.",
        )

    def _misplaced(self, station: StationState, task: Task) -> tuple[str, str]:
        where = f"Pallet {task.pallet} of task {task.id} is read at {station.name}"
        if any(leg.destination == station.name and leg.finished_unix_s is None for leg in task.legs):
            return "pallet_ahead", f"{where} before the legs that lead there are done."
        return "pallet_misplaced", f"{where}, but should be on {task.location or task.source}."

    def new_trip(self, task: Task) -> Trip:
        """The task's pallet has come into the plant. The caller puts it on its place."""
        board = self._board
        # The time makes ids differ for a pallet that is placed again, and for a task id that is used again.
        stem = hashlib.blake2s(f"{task.id}\n{board.wall_s()}".encode(), digest_size=7).hexdigest()
        stops = list(board.site.compulsory_stops(task.source, task.destination))
        board.register.set_awaited(task, False)
        task.placed_unix_s = board.wall_s()
        return Trip(task, stem, stops, aim=Aim.HOLD if task.status is TaskStatus.HELD else Aim.DELIVER)

    def _begin(self, task: Task, station: StationState) -> None:
        """The task's pallet is on its source. It leaves first, whoever was booked here."""
        board, trip = self._board, self.new_trip(task)
        trip.verified, task.location = True, station.name
        board.timetable.put(trip, station.place, board.steps.rest, board.now_s())
        if station.facts.resting:
            station.facts.resting = None
            self.save(station)
        board.register.tell(task, "placed")
        board.alarms.clear("pallet_missing", task.id)
        board.rebook(trip)

    def unplace(self, trip: Trip) -> None:
        """A pallet that never left its source was taken off again. Unless cancelled, its task waits as before."""
        board, task = self._board, trip.task
        board.timetable.end(trip)
        task.location = task.placed_unix_s = None
        board.rebook()
        if trip.aim is Aim.SET_DOWN:
            board.end(task, TaskStatus.CANCELLED)
            return
        if task.status is TaskStatus.RUNNING:
            task.status = TaskStatus.PENDING
        board.alarms.clear("dispatch_refused", task.id)
        board.register.await_again(task)
        board.register.tell(task, "unplaced")

    def _set_alarm(self, station: StationState, alarm: tuple[str, str] | None) -> None:
        board = self._board
        old = self._raised.pop(station.name, None)
        if old and (not alarm or alarm[0] != old):
            board.alarms.clear(old, station.name)
        if alarm:
            kind = self._raised[station.name] = alarm[0]
            trip = board.timetable.on(station.place)
            task = trip.task if trip else board.register.of_pallet.get(station.pallet or "")
            board.alarms.sound(
                kind, station.name, alarm[1], REMEDIES[kind], task.id if task else None, station.pallet
            )

    def _watch_age(self, station: StationState) -> None:
        board, resting = self._board, station.facts.resting
        trip, limit_s = board.timetable.on(station.place), board.site.flow.occupied_too_long_s
        since_s = trip.since_s if trip else self.since_s(resting) if resting else None
        if since_s is not None and self._past(since_s + limit_s):
            pallet = trip.task.pallet if trip else station.pallet
            cause = f"{station.name} has been occupied for more than {limit_s / 60:g} minutes."
            remedy = REMEDIES["occupied_too_long"]
            board.alarms.sound(
                "occupied_too_long", station.name, cause, remedy, trip.task.id if trip else None, pallet
            )
        else:
            board.alarms.clear("occupied_too_long", station.name)

    def since_s(self, resting: Resting) -> float:
        return self._board.now_s() - (self._board.wall_s() - resting.since_unix_s)

    def _why_closed(self, station: StationState) -> str | None:
        board, resting = self._board, station.facts.resting
        if station.facts.outage:
            return "is out of service"
        if station.occupied is None:
            blind = self._past(station.changed_s + BLIND_S * board.speed)
            return "has no reading from its sensor" if blind else board.closed.get(station.name)
        if (trip := board.timetable.on(station.place)) and trip.trouble:
            return f"holds the pallet of task {trip.task.id}, which needs a person"
        if resting and not resting.ours:
            return "holds a pallet that is not booked there"
        if resting and station.occupied:
            usual_s = board.steps.travel_s(board.steps.removal(station.name))
            if self._past(self.since_s(resting) + usual_s + OVERDUE_S):
                return "has not been emptied"
        return None
