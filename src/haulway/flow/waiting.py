"""Says what a task or a carrier waits for, down to the root cause, and when a task should arrive."""

from collections.abc import Callable

import msgspec

from haulway.flow.board import Board, CarrierState
from haulway.flow.errands import Errands, Wait
from haulway.flow.network import Hop
from haulway.flow.ports import Stage
from haulway.flow.steps import Act
from haulway.flow.tasks import Task, TaskStatus
from haulway.flow.timetable import Aim, Trip

MAX_CHAIN = 12


class Link(msgspec.Struct, frozen=True):
    task: str
    says: str


class Waiting(msgspec.Struct, frozen=True):
    sentence: str | None  # None once the task has ended
    chain: list[Link]  # this task, the one it waits for, and so on to the root cause
    eta_unix_s: float | None  # None while it depends on a person or a repair
    cancelling: bool = False


class Explainer:
    def __init__(self, board: Board, errands: Errands) -> None:
        self._board = board
        self._errands = errands
        self.traffic_of: Callable[[str], str | None] = lambda serial: None

    def task(self, task_id: str) -> Waiting:
        task = self._board.register.open.get(task_id)
        if task is None:
            return Waiting(None, [], None)
        chain: dict[str, Link] = {}
        cause: Task | None = task
        while cause and cause.id not in chain and len(chain) < MAX_CHAIN:
            says, ahead = self._cause(cause)
            chain[cause.id] = Link(cause.id, says)
            cause = ahead.task if ahead else None
        first, *rest = chain.values()
        root = f"; at the root, task {rest[-1].task} {rest[-1].says}" if rest else ""
        trip = self._board.trips.get(task.id)
        cancelling = trip is not None and trip.aim is Aim.SET_DOWN
        return Waiting(
            f"Task {task.id} {first.says}{root}.", [first, *rest], self._eta_unix_s(task), cancelling
        )

    def carrier(self, carrier: CarrierState) -> str:
        why = self._carrier_trouble(carrier)
        if why:
            return f"{carrier.name} {why}."
        stay = carrier.place.queue[0] if carrier.place and carrier.place.queue else None
        if carrier.errands and carrier.errands[0].stage is Stage.GO:
            errand, traffic = carrier.errands[0], self.traffic_of(carrier.name)
            doing = f"{carrier.name} is to {errand.handling.value} pallet {errand.pallet} at {errand.station}"
            return f"{doing}, and {traffic}." if traffic else f"{doing}."
        if stay:
            return f"{carrier.name} waits for its next pallet: {self.task(stay.trip.task.id).sentence}"
        if not self._errands.dispatching:
            return f"{carrier.name} waits for dispatch to be resumed."
        return f"{carrier.name} has no work: no pallet is booked on it."

    def _carrier_trouble(self, carrier: CarrierState) -> str | None:
        if carrier.down or not carrier.report.available:
            return carrier.down or carrier.report.why or "is unavailable"
        if carrier.place and self._board.timetable.on(carrier.place):
            return None
        if carrier.outage and not carrier.errands:
            return "is out of service"
        return "has gone to charge" if carrier.report.wants_rest and not carrier.errands else None

    def _cause(self, task: Task) -> tuple[str, Trip | None]:
        """A clause, and the trip that this one waits for."""
        board, trip = self._board, self._board.trips.get(task.id)
        if task.status is TaskStatus.HELD and not (trip and len(trip.stays) > 1):
            return f"is held until a person releases it{f' ({task.note})' if task.note else ''}", None
        if trip is None:
            source = board.stations[task.source]
            if ahead := board.timetable.on(source.place):
                return f"waits for its pallet, while that of task {ahead.task.id} is on {task.source}", ahead
            return f"waits for pallet {task.pallet} to be put on {task.source}", None
        if trip.flight and not trip.trouble:
            return self._under_way(trip), None
        wait, carrier = self._errands.wait_of(trip), board.carrier_of(trip)
        if wait is Wait.TROUBLE:
            return f"needs a person: {trip.trouble}", None
        if wait is Wait.NO_WAY or carrier is None:
            return self._no_way(trip)
        stay = trip.stays[1]
        assert stay.place
        if wait is Wait.TURN:
            ahead = stay.place.queue[0].trip
            return f"waits for {stay.place.label}, where task {ahead.task.id} is first", ahead
        if wait is Wait.PALLET or wait is Wait.ROOM:
            station = board.stations[trip.place.name if wait is Wait.PALLET else stay.place.name]
            usual = "has not yet shown its pallet" if wait is Wait.PALLET else "is not yet free"
            unknown = "has no reading from its sensor" if station.occupied is None else usual
            return f"waits for {station.name}, which {board.closed.get(station.name, unknown)}", None
        return {
            Wait.HOLD: "waits for dispatch to be resumed",
            Wait.CARRIER: f"waits for {carrier.name}, which {self._carrier_trouble(carrier) or 'is not ready'}",
            Wait.TRANSPORTS: f"waits for {carrier.name} to finish another transport",
            Wait.BACK_OFF: f"waits to try again after {carrier.name} has refused it",
            Wait.EARLY: "waits at its source until there is room further on",
            None: f"is being given to {carrier.name}",
        }[wait], None

    def _under_way(self, trip: Trip) -> str:
        carrier, step = self._board.carrier_of(trip), trip.stays[1].step
        assert carrier
        if not self._errands.dispatching:
            return "waits for dispatch to be resumed"
        if why := self._carrier_trouble(carrier):
            return f"waits for {carrier.name}, which {why}"
        doing = (
            f"is being fetched by {carrier.name}"
            if step.act is Act.PICK
            else f"is being taken to {step.destination} by {carrier.name}"
        )
        traffic = self.traffic_of(carrier.name)
        return f"{doing}, which {traffic}" if traffic else doing

    def _no_way(self, trip: Trip) -> tuple[str, Trip | None]:
        board, task, here = self._board, trip.task, trip.place.label
        carrier, station = board.carriers.get(here), board.stations.get(here)
        if carrier and carrier.down:
            return f"waits on {here}, which {carrier.down}", None
        if station and station.facts.outage == "out_of_service":
            return f"waits on {here}, which is out of service", None
        if trip.aim is Aim.SET_DOWN:
            return f"is cancelled, and waits on {here} for a free place to set its pallet down", None
        for leg in task.legs:
            if leg.finished_unix_s is not None:
                continue
            if leg.picked_unix_s is None and not any(
                not c.outage for c in board.working_at(leg.carrier, leg.source)
            ):
                one = board.carriers.get(leg.carrier)
                why = (
                    f"which {self._carrier_trouble(one)}"
                    if one
                    else f"of which no vehicle is in service at {leg.source}"
                )
                return f"waits on {here} for {leg.carrier}, {why}; there is no way round", None
            queue = board.stations[leg.destination].place.queue
            ahead = queue[-1].trip if queue and queue[-1] is queue[-1].trip.stays[-1] else None
            if why_closed := board.closed.get(leg.destination):
                return f"waits on {here} for {leg.destination}, which {why_closed}", ahead
            if ahead and ahead is not trip:
                return f"waits on {here} for {leg.destination}, where task {ahead.task.id} stands", ahead
        if not self._errands.dispatching:
            return "waits for dispatch to be resumed", None
        return (
            f"waits on {here} for its turn, behind other pallets for the same carriers or destination",
            None,
        )

    def _eta_unix_s(self, task: Task) -> float | None:
        """From the timetable. Outside it, from the free-flow time and the pallets that are ahead at the source."""
        board, trip = self._board, self._board.trips.get(task.id)
        if (
            task.status is TaskStatus.HELD
            or not self._errands.dispatching
            or task.destination in board.closed
            or (trip and (trip.trouble or trip.stuck_s is not None or trip.aim is not Aim.DELIVER))
        ):
            return None
        if trip and trip.booked:
            last = trip.stays[-2]
            return board.wall_s() + max(last.due_s + board.steps.move_s(last.step) - board.now_s(), 0)
        route = tuple(
            Hop(leg.carrier, leg.source, leg.destination) for leg in task.legs if leg.finished_unix_s is None
        )
        if any(
            hop.destination in board.closed or not board.serves(hop.carrier, hop.destination) for hop in route
        ) and not board.network.routes(route[0].source, (task.destination,), choice=False):
            return None
        own_s = board.register.network.route_s(route)
        ahead = board.timetable.on(board.stations[task.source].place)
        if trip or ahead is None or not ahead.booked:
            return board.wall_s() + own_s
        leaves_s = max(ahead.stays[1].due_s, board.now_s())
        turns = board.register.turn(task)
        return board.wall_s() + leaves_s - board.now_s() + turns * (leaves_s - ahead.since_s) + own_s
