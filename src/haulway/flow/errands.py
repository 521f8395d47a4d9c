"""Executes the timetable by order, not by clock: tells each carrier what is next, and says GO when it may.

A step gets GO when it is first in its place's queue, the right pallet is verified at its station, and the
station ahead is reported free. GO is stored before it is given, and is given once for each command id.
"""

from enum import Enum, auto
from math import inf

from haulway.flow import search
from haulway.flow.board import Board, CarrierState, StationState
from haulway.flow.ports import Errand, Handling, Stage
from haulway.flow.steps import Act
from haulway.flow.tasks import TaskStatus
from haulway.flow.timetable import Flight, Stay, Trip

FORECAST = 3  # errands
CALL_AHEAD_S = 180  # an empty vehicle whose next pick is further off than this may park or charge
DUE_TOLERANCE_S = 3  # a smaller change is not worth a new route
HANDLINGS = {
    Act.PICK: (Handling.PICK,),
    Act.DROP: (Handling.DROP,),
    Act.CARRY: (Handling.PICK, Handling.DROP),
}
_Move = tuple[Stay, Handling, Stage, int]  # with the attempt: all that an errand is made from, but cheaper


class Wait(Enum):
    TROUBLE = auto()
    NO_WAY = auto()
    TURN = auto()
    HOLD = auto()
    CARRIER = auto()
    TRANSPORTS = auto()
    PALLET = auto()
    ROOM = auto()
    BACK_OFF = auto()
    EARLY = auto()


class Errands:
    def __init__(self, board: Board) -> None:
        self._board = board
        self.dispatching = False
        self.ahead: dict[CarrierState, Errand] = {}
        self._told: dict[CarrierState, list[_Move]] = {}
        self.flights: dict[str, Trip] = {}  # by command id
        for trip in board.trips.values():
            if trip.flight:
                self.flights |= dict.fromkeys(self.command_ids(trip), trip)

    def command_ids(self, trip: Trip) -> list[str]:
        return [trip.command_id(handling) for handling in HANDLINGS[trip.stays[1].step.act]]

    def wait_of(self, trip: Trip) -> Wait | None:
        """Why the trip's next step may not start."""
        board, now_s = self._board, self._board.now_s()
        if trip.trouble:
            return Wait.TROUBLE
        carrier = board.carrier_of(trip)
        if carrier is None or trip in board.to_rebook:
            return Wait.NO_WAY
        stay = trip.stays[1]
        if stay.place and stay.place.queue[0] is not stay:
            return Wait.TURN
        if not self.dispatching:
            return Wait.HOLD
        act = stay.step.act
        if act is not Act.DROP and not self._shown(board.stations[trip.place.name], trip):
            return Wait.PALLET
        if act is not Act.PICK and not self.is_free(board.stations[stay.step.destination]):
            return Wait.ROOM
        if not self._able(carrier, act):
            return Wait.CARRIER
        if (
            act is Act.CARRY
            and len(self._flights_of(carrier)) >= board.site.vendor_fleets[carrier.name].transports
        ):
            return Wait.TRANSPORTS
        if now_s < trip.not_before_s:
            return Wait.BACK_OFF
        return Wait.EARLY if not trip.started and now_s < trip.set_off_s else None

    def _shown(self, station: StationState, trip: Trip) -> bool:
        return (
            trip.verified
            and bool(station.occupied)
            and station.pallet in (None, trip.task.pallet)
            and station.facts.outage != "out_of_service"
        )

    def is_free(self, station: StationState) -> bool:
        settled = self._board.now_s() >= station.settled_s
        return (
            station.occupied is False and settled and not station.facts.resting and not station.facts.outage
        )

    def _able(self, carrier: CarrierState, act: Act) -> bool:
        report = carrier.report
        if not report.available or carrier.down or carrier.outage == "out_of_service":
            return False
        if act is Act.DROP:
            return report.loaded is not False or not carrier.place
        return not report.wants_rest and not carrier.outage and not (carrier.place and report.loaded)

    def launch(self, trip: Trip) -> None:
        board = self._board
        wait = self.wait_of(trip)
        if wait is Wait.BACK_OFF or wait is Wait.EARLY:
            board.wake(trip.not_before_s if wait is Wait.BACK_OFF else trip.set_off_s)
        if wait:
            return
        flight = trip.flight = Flight()
        trip.firm = trip.recalled = False
        if (carrier := board.carrier_of(trip)) and trip.stays[1].step.dock != search.NONE:
            board.locate(carrier)
            run_s = board.steps.run_to_s(trip.stays[1].step, carrier.node or 0)
            trip.reachable_s = max(carrier.arrival_s, board.now_s()) + run_s
        if station := board.stations.get(trip.stays[1].step.destination):
            station.seen, station.left = False, None
        self.flights |= dict.fromkeys(self.command_ids(trip), trip)
        board.timetable.save(trip)
        board.update_legs(trip)
        if trip.task.status is TaskStatus.PENDING:
            trip.task.status = TaskStatus.RUNNING
            board.register.tell(trip.task, "started")

        def stored() -> None:
            if trip.flight is flight:
                trip.given_s = board.now_s()
                board.wake()

        board.journal.after_commit(stored)

    def recall(self, trip: Trip) -> bool:
        """Takes back the trip's GO, if it has one. False if the hardware may still carry it out."""
        if not trip.flight:
            return True
        carrier = self._board.carrier_of(trip)
        if trip.given_s is not None:
            settled = trip.flight.picked or trip.flight.doubt
            if settled or not (carrier and carrier.port and carrier.port.recall(self.command_ids(trip)[0])):
                trip.firm = trip.recalled = True
                return False
        self.ground(trip)
        return True

    def forget(self, trip: Trip) -> None:
        if trip.flight:
            for command_id in self.command_ids(trip):
                del self.flights[command_id]
            self._board.alarms.clear("outcome_unknown", trip.task.id)

    def ground(self, trip: Trip) -> None:
        """The flight moved nothing. The next one has a new command id."""
        self.forget(trip)
        trip.flight, trip.given_s = None, None
        trip.attempt += 1
        self._board.timetable.save(trip)
        self._board.update_legs(trip)
        self._board.wake()

    def direct(self, carrier: CarrierState) -> bool:
        """False if nothing has changed."""
        moves = self._in_turn(carrier) if carrier.place else self._under_way(carrier)
        old = carrier.errands
        if not moves and (errand := self.ahead.get(carrier)) and self._able(carrier, Act.PICK):
            self._told.pop(carrier, None)
            return self._tell(carrier, (errand,))
        if (
            old is not None
            and moves == self._told.get(carrier)
            and all(_timely(errand, move[0].due_s) for errand, move in zip(old, moves, strict=True))
        ):
            return False
        self._told[carrier] = moves
        self._tell(carrier, tuple(self._errand(stay, handling, stage) for stay, handling, stage, _ in moves))
        return True

    def _tell(self, carrier: CarrierState, errands: tuple[Errand, ...]) -> bool:
        old = carrier.errands
        if old is not None and len(old) == len(errands) and all(map(_alike, old, errands)):
            return False
        carrier.errands = errands
        if carrier.port:
            carrier.port.direct(errands)
        return True

    def _flights_of(self, carrier: CarrierState) -> list[Trip]:
        return [
            trip
            for trip in dict.fromkeys(self.flights.values())
            if trip.stays[1].step.carrier == carrier.name
        ]

    def _under_way(self, carrier: CarrierState) -> list[_Move]:
        """A conveyor, or a fleet that chooses its own vehicles, cannot be sent ahead."""
        return [
            (trip.stays[1], handling, Stage.GO, trip.attempt)
            for trip in self._flights_of(carrier)
            if trip.given_s is not None
            for handling in HANDLINGS[trip.stays[1].step.act]
        ]

    def _in_turn(self, carrier: CarrierState) -> list[_Move]:
        assert carrier.place
        board = self._board
        stays: list[Stay] = []
        for stay in carrier.place.queue[: FORECAST - 1]:
            at = stay.trip.stays.index(stay)
            stays += stay.trip.stays[max(at, 1) : at + 2]
        if not stays:
            return []
        first = stays[0]
        if first.trip.flight and first is first.trip.stays[1] and first.trip.given_s is not None:
            stage = Stage.GO
        elif not self._able(carrier, first.step.act):
            return []
        else:
            stage = Stage.AT if self._has_dock(first) else Stage.NEAR
        if stage is not Stage.GO and first.step.act is Act.PICK and first.step.dock != search.NONE:
            run_s = inf if carrier.node is None else board.steps.run_to_s(first.step, carrier.node)
            if first.due_s - run_s > board.now_s() + CALL_AHEAD_S + (CALL_AHEAD_S if carrier.errands else 0):
                return []
        return [
            (stay, HANDLINGS[stay.step.act][0], stage if stay is first else Stage.NEAR, stay.trip.attempt)
            for stay in stays[:FORECAST]
        ]

    def _has_dock(self, mine: Stay) -> bool:
        """No other vehicle has yet to get onto the dock before this step."""
        if mine.step.dock == search.NONE:
            return True
        if mine.step.station in self._board.in_cells:  # waiting there would lock the arm that it waits for
            return False
        for stay in self._board.stations[mine.step.station].place.queue:
            at = stay.trip.stays.index(stay)
            for move in stay.trip.stays[max(at, 1) : at + 2]:
                if move.step.dock == mine.step.dock and (move is mine or not self._finishing(move)):
                    return move is mine
        return False

    def _finishing(self, move: Stay) -> bool:
        """Its vehicle is released onto the dock with a GO, so traffic can plan the next one in behind it."""
        trip = move.trip
        if not trip.flight or move is not trip.stays[1] or not (vehicle := self._board.carrier_of(trip)):
            return False
        self._board.locate(vehicle)
        return self._board.steps.ends_at(move.step, vehicle.node) and vehicle.report.available

    def _errand(self, stay: Stay, handling: Handling, stage: Stage) -> Errand:
        trip, step = stay.trip, stay.step
        legs_ahead = sum(
            ahead.step.act in (Act.DROP, Act.CARRY) for ahead in trip.stays[1 : trip.stays.index(stay)]
        )
        station = step.source if handling is Handling.PICK else step.destination
        return Errand(
            handling, station, trip.task.pallet, trip.command_id(handling, legs_ahead), stage, stay.due_s
        )


def _alike(old: Errand, new: Errand) -> bool:
    if (old.command_id, old.station, old.stage) != (new.command_id, new.station, new.stage):
        return False
    return _timely(old, new.due_s)


def _timely(errand: Errand, due_s: float) -> bool:
    return errand.stage is Stage.GO or abs(errand.due_s - due_s) < DUE_TOLERANCE_S
