"""The booked order: for each place, the pallets that will stay on it, one after another.

A trip is a pallet that is in the plant and has a task. Its first stay is where the pallet is. A trip that does
not end with a person removing the pallet keeps its last place for ever, and nobody is booked behind it.

The order is stored with every change, because after a restart a safe one may be hard to find again.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

import msgspec

from haulway.errors import InputError
from haulway.flow.ports import Handling
from haulway.flow.steps import Act, Step, StepKey, Steps
from haulway.flow.tasks import Task
from haulway.journal import Journal


class Aim(StrEnum):
    DELIVER = "deliver"
    HOLD = "hold"  # keep out of the way until it is released
    SET_DOWN = "set_down"  # the task is cancelled once the pallet stands on a refuge


class Flight(msgspec.Struct):
    """A trip's next step, from the moment that it is given to its carrier until that has reported on it."""

    picked: bool = False  # a whole leg is half done
    read: bool = False  # the station ahead has read the pallet's tag
    doubt: str | None = None  # why nobody can tell whether it happened


@dataclass(slots=True, eq=False)
class Place:
    name: str
    index: int
    queue: "list[Stay]" = field(default_factory=list)

    @property
    def label(self) -> str:
        """The station, vehicle, lift or conveyor, without the position along the last."""
        return self.name.partition("\n")[0]


@dataclass(slots=True, eq=False)
class Stay:
    trip: "Trip"
    place: Place | None  # None once a person has taken the pallet
    step: Step  # into the place
    due_s: float = 0.0  # when the step is expected to start


@dataclass(slots=True, eq=False)
class Trip:
    task: Task
    stem: str  # of its command ids
    stops: list[str]  # the compulsory ones that are still to come
    stays: list[Stay] = field(default_factory=list)
    aim: Aim = Aim.DELIVER
    started: bool = False  # it has left its source
    leg: int = 1
    attempt: int = 1
    flight: Flight | None = None
    # What follows is not stored.
    since_s: float = 0.0  # when it got to its place
    verified: bool = False  # the station has shown this very pallet
    trouble: str | None = None  # why it must not be moved
    given_s: float | None = None  # when the flight was stored, and so could leave
    reachable_s: float = inf  # when the flight's vehicle could be at its dock, were nobody in the way
    firm: bool = False  # the flight cannot be recalled
    recalled: bool = False  # flow has asked for it back, so a refusal is no fault of the carrier
    refusals: int = 0
    not_before_s: float = 0.0  # backing off after a refusal
    set_off_s: float = 0.0  # leaving the source any earlier would only tie up a carrier
    stuck_s: float | None = None  # since when no way to its destination could be booked

    @property
    def place(self) -> Place:
        place = self.stays[0].place
        assert place is not None
        return place

    @property
    def booked(self) -> bool:
        """Booked all the way to its destination."""
        return self.stays[-1].place is None

    def command_id(self, handling: Handling, legs_ahead: int = 0) -> str:
        return f"{self.stem}.{self.leg + legs_ahead}{handling.value[0]}{self.attempt}"


class _StoredTrip(msgspec.Struct):
    stem: str
    stops: list[str]
    stays: list[tuple[str | None, StepKey]]
    aim: Aim
    started: bool
    leg: int
    attempt: int
    flight: Flight | None


class Timetable:
    def __init__(self, steps: Steps, journal: Journal) -> None:
        self._steps = steps
        self._journal = journal
        self.places = [Place(name, index) for index, name in enumerate(steps.place_names)]
        self.place_named = {place.name: place for place in self.places}
        self.trips: dict[str, Trip] = {}  # by task id

    def restore(self, tasks: dict[str, Task], now_s: float) -> None:
        for task_id, stored in sorted(self._journal.load("trip", _StoredTrip).items()):
            trip = self.trips[task_id] = Trip(tasks[task_id], **msgspec.structs.asdict(stored), since_s=now_s)
            if stored.flight:
                trip.given_s, trip.firm = now_s, True
            try:
                trip.stays = [
                    Stay(trip, None if name is None else self.place_named[name], self._steps.step(key), now_s)
                    for name, key in stored.stays
                ]
            except (KeyError, ValueError, IndexError) as error:
                gone = (
                    error.args if isinstance(error, KeyError) else (name for name, _ in stored.stays if name)
                )
                way = ", ".join(dict.fromkeys(str(name).partition("\n")[0] for name in gone))
                raise InputError(
                    f"the site file no longer fits the stored work: task {task_id} is booked over {way}, "
                    "which has changed or is gone. Start with the old site file, and let that task end or cancel it"
                ) from None
        for name, task_ids in self._journal.load("queue", list[str]).items():
            place = self.place_named[name]
            for task_id in task_ids:
                stays = (stay for stay in self.trips[task_id].stays if stay.place is place)
                # From the end: a whole leg that is half done has left the queue of its first place.
                place.queue.append([*stays][-task_ids[len(place.queue) :].count(task_id)])

    def save(self, trip: Trip) -> None:
        stays = [(stay.place.name if stay.place else None, stay.step.key) for stay in trip.stays]
        stored = _StoredTrip(
            trip.stem, trip.stops, stays, trip.aim, trip.started, trip.leg, trip.attempt, trip.flight
        )
        self._journal.put("trip", trip.task.id, stored)

    def set_queue(self, place: Place, queue: list[Stay]) -> None:
        place.queue = queue
        if queue:
            self._journal.put("queue", place.name, [stay.trip.task.id for stay in queue])
        else:
            self._journal.drop("queue", place.name)

    def put(self, trip: Trip, place: Place, step: Step, now_s: float) -> None:
        """The pallet is on `place`, whatever was booked. The caller must have it booked again."""
        self.leave(trip.stays)
        trip.stays = [Stay(trip, place, step, now_s)]
        trip.flight, trip.given_s, trip.since_s = None, None, now_s
        self.trips[trip.task.id] = trip
        self.set_queue(place, [trip.stays[0], *place.queue])
        self.save(trip)

    def advance(self, trip: Trip, now_s: float) -> None:
        """The next step has happened."""
        self.leave([trip.stays.pop(0)])
        trip.flight, trip.given_s, trip.since_s = None, None, now_s
        trip.started, trip.verified, trip.refusals = True, False, 0
        trip.leg += trip.stays[0].step.act in (Act.DROP, Act.CARRY)
        self.save(trip)

    def cut(self, trip: Trip, keep: int) -> None:
        """Takes away all but the first `keep` stays. The caller must rebook those behind the last one."""
        if len(trip.stays) > keep:
            self.leave(trip.stays[keep:])
            del trip.stays[keep:]
            self.save(trip)

    def end(self, trip: Trip) -> None:
        self.leave(trip.stays)
        del self.trips[trip.task.id]
        self._journal.drop("trip", trip.task.id)

    def leave(self, stays: list[Stay]) -> None:
        for stay in stays:
            if stay.place and stay in stay.place.queue:
                self.set_queue(stay.place, [other for other in stay.place.queue if other is not stay])

    def on(self, place: Place) -> Trip | None:
        """The trip whose pallet is on this place."""
        head = place.queue[0] if place.queue else None
        return head.trip if head and head is head.trip.stays[0] else None

    def coming_to(self, place: Place) -> Trip | None:
        """The trip whose carrier has been told to put it on this place."""
        head = place.queue[0] if place.queue else None
        return head.trip if head and head.trip.flight and head is head.trip.stays[1] else None
