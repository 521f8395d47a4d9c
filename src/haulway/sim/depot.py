"""A fleet with its own traffic control: its robots, and the server that hands them transports.

It has `transports` robots on each of its maps, and they never meet. It takes no transport without a pallet
on the source and room on the destination, and a robot that finds its destination taken waits there.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial

from haulway.flow.ports import Handling
from haulway.sim.plant import Obstacle, Plant
from haulway.sim.robot import Range, RobotBody
from haulway.site.model import VendorFleet

REMEMBERED_ORDERS = 1000
RETRY_S = 5.0


class Step(StrEnum):
    QUEUED = auto()
    FETCHING = auto()
    CARRYING = auto()
    DONE = auto()
    CANCELLED = auto()
    FAILED = auto()


@dataclass(slots=True, eq=False)
class Order:
    id: str
    source: str
    destination: str
    step: Step = Step.QUEUED
    robot: RobotBody | None = None

    @property
    def open(self) -> bool:
        return self.step in (Step.QUEUED, Step.FETCHING, Step.CARRYING)


def maps_of(plant: Plant, fleet: VendorFleet) -> list[str | None]:
    return list(dict.fromkeys(filter(None, (plant.site.stations[name].map for name in fleet.stations)))) or [
        None
    ]


def range_of(plant: Plant, fleet: VendorFleet, map_id: str | None, homes: Sequence[str] = ()) -> Range:
    """`homes` are further places, which lie half of the fleet's usual way from everywhere."""
    site = plant.site
    stations = (site.stations[name] for name in fleet.stations)
    places = {
        one.name: (one.x or 0, one.y or 0)
        for one in stations
        if None in (one.map, map_id) or one.map == map_id
    }

    def travel_s(source: str, destination: str) -> float:
        if source in places and destination in places:
            return site.times.between_s(fleet.name, source, destination)
        return fleet.travel_s / 2

    return Range(
        fleet.name, dict.fromkeys(homes, (0, 0)) | places, travel_s, fleet.pick_s, fleet.drop_s, plant
    )


class Depot:
    def __init__(self, plant: Plant, fleet: VendorFleet, codes: Sequence[str] = ()) -> None:
        """With `codes`, it has just those robots, spread over its maps."""
        self.fleet = fleet
        self.robots: dict[str, RobotBody] = {}  # by code
        self.floor_of: dict[str, int] = {}  # by code, counted among the fleet's maps
        self.orders: dict[str, Order] = {}
        self.on_change: list[Callable[[], object]] = []
        self.on_step: list[Callable[[Order], object]] = []
        self._plant = plant
        self._open: list[Order] = []
        ranges = [range_of(plant, fleet, map_id) for map_id in maps_of(plant, fleet)]
        codes = codes or [f"{fleet.name}-{number + 1}" for number in range(fleet.transports * len(ranges))]
        for number, code in enumerate(codes):
            turn, self.floor_of[code] = divmod(number, len(ranges))
            range_ = ranges[self.floor_of[code]]
            robot = self.robots[code] = RobotBody(
                code, range_, list(range_.places)[turn % len(range_.places)]
            )
            robot.on_change.append(self._changed)

    def order_of(self, robot: RobotBody) -> Order | None:
        return next((order for order in self._open if order.robot is robot), None)

    def take(self, order_id: str, source: str, destination: str) -> str | None:
        """Says why not, if it does not. An id that comes again is a second transport."""
        if not any({source, destination} <= robot.range.places.keys() for robot in self.robots.values()):
            return "no robot can reach both positions"
        if obstacle := self._plant.obstacle(source, destination):
            return obstacle.value
        self._plant.checks.carries_out(self.fleet.name, order_id)
        self._plant.keep_clear(destination, True)
        self._open.append(order := Order(order_id, source, destination))
        self.orders[order_id] = order
        if len(self.orders) > REMEMBERED_ORDERS + len(self._open):
            del self.orders[next(key for key, old in self.orders.items() if not old.open)]
        self._changed()
        return None

    def cancel(self, order: Order) -> None:
        """A loaded robot sets its pallet down where it stands, which is nowhere that the plant knows."""
        if order.open:
            if robot := order.robot:
                robot.cancel()
                if robot.pallet:
                    self._plant.take_by_hand(robot.pallet)
            self._step(order, Step.CANCELLED)

    def forget(self) -> None:
        """The server clears out the transports that have ended."""
        self.orders = {order.id: order for order in self._open}

    def _changed(self) -> None:
        if any(order.step is Step.QUEUED for order in self._open):
            self._plant.loop.call_soon(self._assign)
        for changed in self.on_change:
            changed()

    def _assign(self) -> None:
        for order in [order for order in self._open if order.step is Step.QUEUED]:
            able = [
                robot
                for robot in self.robots.values()
                if not (
                    robot.paused
                    or robot.fault
                    or robot.emergency_stop
                    or robot.pallet
                    or self.order_of(robot)
                )
                and robot.way_s(order.source) + robot.way_s(order.destination) < math.inf
            ]
            if able:
                order.robot = min(able, key=lambda robot: robot.way_s(order.source))
                self._step(order, Step.FETCHING)
                order.robot.go(order.source, Handling.PICK, partial(self._picked, order))

    def _picked(self, order: Order, obstacle: Obstacle | None) -> None:
        self._step(order, Step.FAILED if obstacle else Step.CARRYING)
        if order.robot and order.open:
            order.robot.go(order.destination, Handling.DROP, partial(self._dropped, order))

    def _dropped(self, order: Order, obstacle: Obstacle | None) -> None:
        if obstacle is Obstacle.NO_ROOM:
            self._plant.loop.call_later(RETRY_S, self._try_again, order)
        else:
            self._step(order, Step.FAILED if obstacle else Step.DONE)

    def _try_again(self, order: Order) -> None:
        if order.robot and order.open and self._plant.has_room(order.destination):
            order.robot.go(order.destination, Handling.DROP, partial(self._dropped, order))
        elif order.open:
            self._dropped(order, Obstacle.NO_ROOM)

    def _step(self, order: Order, step: Step) -> None:
        order.step = step
        if not order.open:
            self._open.remove(order)
            self._plant.keep_clear(order.destination, False)
        for tell in self.on_step:
            tell(order)
        self._changed()
