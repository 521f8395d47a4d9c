"""What carriers report, and what follows from it for trips and tasks.

Rules:
- Only a refusal, which provably moved nothing, is tried again: later each time, and under a new command id.
- An unknown outcome is never sent again. It is settled when sensor and carrier agree, or else by a person.
- A carrier that fails keeps its bookings for a short grace, since most failures end by themselves.
"""

from haulway.backoff import back_off_s
from haulway.flow import search
from haulway.flow.board import Board, CarrierState, StationState
from haulway.flow.errands import Errands
from haulway.flow.ports import CarrierReport
from haulway.flow.stations import MISSING, Stations
from haulway.flow.steps import Act
from haulway.flow.tasks import LegStatus, TaskStatus
from haulway.flow.timetable import Trip

GRACE_S = 15
FIRST_BACK_OFF_S = 1
MAX_BACK_OFF_S = 60
REFUSALS_TO_ALARM = 3
UNHELD_SHARE = 0.3  # a drop that had GO within this share of its travel shows the real travel time


class Progress:
    def __init__(self, board: Board, errands: Errands, stations: Stations) -> None:
        self._board = board
        self._errands = errands
        self._stations = stations
        self._last_at: dict[int, tuple[CarrierState, float]] = {}  # by dock: who worked there, and until when

    def carrier_changed(self, carrier: CarrierState, report: CarrierReport) -> None:
        board, old = self._board, carrier.report
        carrier.report = report
        if report.available != old.available:
            carrier.failing_s = None if report.available else board.now_s()
        if report.available and not old.available:
            board.locate(carrier)
            board.carriers_changed()  # a person may have driven it anywhere
        elif report.wants_rest != old.wants_rest:
            board.rebook()
        board.wake()

    def handled(self, command_id: str) -> None:
        trip = self._errands.flights.get(command_id)
        if trip and trip.flight:
            if trip.stays[1].step.act is not Act.DROP and not trip.flight.picked:
                self._picked(trip)
            if trip.flight and command_id == self._errands.command_ids(trip)[-1]:
                self._dropped(trip)

    def _picked(self, trip: Trip) -> None:
        board, task, stay = self._board, trip.task, trip.stays[1]
        assert trip.flight and stay.place
        if stay.step.act is Act.CARRY:
            trip.flight.picked = trip.started = True
            board.timetable.leave(trip.stays[:1])
            board.timetable.save(trip)
            task.location = stay.step.carrier
        else:
            self._land(trip)
            task.location = stay.place.label
        next(leg for leg in task.legs if leg.finished_unix_s is None).picked_unix_s = board.wall_s()
        board.register.tell(task, "moved")
        self._stations.picked(board.stations[stay.step.source], task.pallet)

    def _dropped(self, trip: Trip) -> None:
        board, task, step = self._board, trip.task, trip.stays[1].step
        assert trip.given_s is not None
        if step.act is Act.CARRY:
            board.steps.learn(step, board.now_s() - trip.given_s)
        elif (
            step.carrier not in board.site.conveyors
            and trip.given_s - trip.since_s < UNHELD_SHARE * board.steps.travel_s(step)
        ):
            board.steps.learn(step, board.now_s() - trip.since_s)
        self._land(trip)
        leg = next(leg for leg in task.legs if leg.finished_unix_s is None)
        leg.status, leg.finished_unix_s, task.location = LegStatus.DONE, board.wall_s(), step.destination
        if trip.stops[:1] == [step.destination]:
            del trip.stops[0]
        station = board.stations[step.destination]
        self._stations.dropped(station, task.pallet)
        # Delivered before the station is looked at: if the report is late, people have already cleared it.
        if not self.deliver(trip):
            self._stations.review(station)
            board.register.tell(task, "moved")

    def _land(self, trip: Trip) -> None:
        board = self._board
        self._time_changeover(trip)
        self._errands.forget(trip)
        board.timetable.advance(trip, board.now_s())
        board.set_trouble(trip, None)
        board.alarms.clear("dispatch_refused", trip.task.id)
        if not trip.booked:
            board.rebook()
        board.wake()

    def _time_changeover(self, trip: Trip) -> None:
        board, step, vehicle = self._board, trip.stays[1].step, self._board.carrier_of(trip)
        if vehicle and step.dock != search.NONE:
            other, left_s = self._last_at.get(step.dock, (vehicle, 0.0))
            if other is not vehicle:
                took_s = board.now_s() - board.steps.move_s(step) - left_s
                board.steps.learn_changeover(step.dock, took_s, trip.reachable_s - left_s)
            self._last_at[step.dock] = vehicle, board.now_s()

    def deliver(self, trip: Trip) -> bool:
        """A pallet on its destination is delivered, also if a hold or a cancel has come too late."""
        if trip.place.name != trip.task.destination or trip.stops or trip.trouble:
            return False
        self.end(trip, TaskStatus.DONE, rests=True)
        return True

    def end(self, trip: Trip, status: TaskStatus, rests: bool) -> None:
        """With `rests`, the pallet stays on its station until a person takes it."""
        board = self._board
        station = board.stations.get(trip.place.name)
        self._errands.forget(trip)
        board.timetable.end(trip)
        board.end(trip.task, status)
        if station:
            if rests:
                self._stations.rest(station, trip.task.pallet, ours=True)
            self._stations.review(station)
        if status is not TaskStatus.DONE:
            board.rebook()

    def shift(self, trip: Trip) -> bool:
        """Moves a pallet up in a conveyor's chain of places. The belt does that by itself, so no order goes out."""
        stay = trip.stays[1] if len(trip.stays) > 1 else None
        if not stay or stay.step.act is not Act.SHIFT or not stay.place or stay.place.queue[0] is not stay:
            return False
        self._board.timetable.advance(trip, trip.since_s + self._board.steps.travel_s(stay.step))
        return True

    def refused(self, carrier: CarrierState, command_id: str, why: str) -> None:
        board, trip = self._board, self._errands.flights.get(command_id)
        if not trip or not trip.flight:
            return
        if trip.flight.picked:
            self.in_doubt(carrier, command_id, why)
            return
        stations = self._stations_of(trip)
        self._errands.ground(trip)
        if not trip.recalled:
            self._back_off(trip, carrier, why)
        board.set_trouble(trip, None)
        board.rebook()
        for station in stations:
            self._stations.review(station)

    def _back_off(self, trip: Trip, carrier: CarrierState, why: str) -> None:
        board = self._board
        pause_s = back_off_s(trip.refusals, FIRST_BACK_OFF_S, MAX_BACK_OFF_S)
        trip.refusals += 1
        trip.not_before_s = board.now_s() + pause_s
        carrier.shunned_until_s = board.now_s() + 4 * pause_s
        if trip.refusals >= REFUSALS_TO_ALARM:
            task = trip.task
            cause = f"{carrier.name} keeps refusing to handle pallet {task.pallet}: {why}"
            remedy = "See to the carrier, or take it out of service. Haulway keeps trying."
            board.alarms.sound("dispatch_refused", task.id, cause, remedy, task.id, task.pallet)

    def in_doubt(self, carrier: CarrierState, command_id: str, why: str) -> None:
        trip = self._errands.flights.get(command_id)
        if trip and trip.flight and not trip.flight.doubt:
            trip.flight.doubt, trip.firm = f"{carrier.name}: {why}", True
            self._board.timetable.save(trip)
            self._board.wake()

    def _stations_of(self, trip: Trip) -> list[StationState]:
        names = (stay.place.name for stay in trip.stays[:2] if stay.place)
        return [self._board.stations[name] for name in names if name in self._board.stations]

    def settle_doubt(self, trip: Trip) -> None:
        board, task, carrier = self._board, trip.task, self._board.carrier_of(trip)
        assert trip.flight and carrier
        act, station = trip.stays[1].step.act, self._stations_of(trip)[-1]
        sensed = station.sensing != "none" and board.now_s() >= station.settled_s
        here = sensed and station.occupied and station.pallet == task.pallet
        maybe_here = here or (sensed and station.occupied and station.sensing == "sensor")
        gone = (
            sensed
            and station.occupied is not None
            and not maybe_here
            and (not station.occupied or station.pallet)
        )
        # What a carrier says of its load counts only while it is available, that is, fresh and at rest.
        loaded = carrier.report.loaded if carrier.place and carrier.report.available else None
        if (
            (gone and loaded)
            if act is Act.PICK
            else (here or ((maybe_here or trip.flight.read) and loaded is False))
        ):
            self.handled(self._errands.command_ids(trip)[-1])
        elif (maybe_here and loaded is False) if act is Act.PICK else (gone and loaded):
            self.refused(carrier, self._errands.command_ids(trip)[0], "it did not happen")
        else:
            what = f"pallet {task.pallet} has changed hands at {station.name}"
            cause = f"Nobody can tell whether {what} ({trip.flight.doubt})."
            remedy = "Look where the pallet is, and confirm that place."
            board.alarms.sound("outcome_unknown", task.id, cause, remedy, task.id, task.pallet)
            board.set_trouble(trip, f"nobody can tell whether its pallet has changed hands at {station.name}")

    def review(self, carrier: CarrierState) -> None:
        """Decides whether the carrier may keep its bookings."""
        board, now_s = self._board, self._board.now_s()
        down = "is out of service" if carrier.outage == "out_of_service" else self._odd_load(carrier)
        if carrier.failing_s is not None and not down:
            if not self._errands.dispatching:  # all stand still, so none is worth replacing
                carrier.failing_s = now_s
            if carrier.down or now_s >= carrier.failing_s + GRACE_S * board.speed:
                down = carrier.report.why or "is unavailable"
            elif self._errands.dispatching:
                board.wake(carrier.failing_s + GRACE_S * board.speed)
        if bool(down) != bool(carrier.down):
            board.carriers_changed()
        carrier.down = down

    def _odd_load(self, carrier: CarrierState) -> str | None:
        board, loaded = self._board, carrier.report.loaded
        if not carrier.place or loaded is None:
            return None
        trip = board.timetable.on(carrier.place)
        busy = trip.flight if trip else board.timetable.coming_to(carrier.place)
        if busy or loaded == bool(trip):
            if carrier.odd_s is not None:
                carrier.odd_s = None
                board.alarms.clear("unexpected_load", carrier.name)
                if trip and not busy:
                    board.alarms.clear("pallet_missing", trip.task.id)
                    board.set_trouble(trip, None)
            return None
        if carrier.odd_s is None:
            carrier.odd_s = board.now_s()
        if board.now_s() < carrier.odd_s + board.lag_s:
            board.wake(carrier.odd_s + board.lag_s)
            return None
        if trip:
            task = trip.task
            cause = f"Pallet {task.pallet} is gone from {carrier.name}."
            board.alarms.sound("pallet_missing", task.id, cause, MISSING, task.id, task.pallet)
            board.set_trouble(trip, f"its pallet is gone from {carrier.name}")
            return "has lost its pallet"
        cause = f"{carrier.name} carries a pallet that is not booked on it."
        board.alarms.sound("unexpected_load", carrier.name, cause, "Take it off, or say whose it is.")
        return "carries a pallet that is not booked on it"
