"""What the planner is asked to do for one vehicle: some work, then a kind of rest."""

from enum import IntEnum
from typing import NamedTuple


class Rest(IntEnum):
    PARK = 0
    CHARGE = 1  # on one of the nodes, or else parked
    NEAR = 2  # out of the way, close to the nodes
    NEXT = 3  # as close as can be without blocking them, also on a lane
    AT = 4


class Rank(IntEnum):
    """To get a better place to rest, a vehicle pushes only those of a lower rank. Work pushes everyone."""

    IDLE = 0
    TOPPING_UP = 1
    WAITING = 2
    DUE = 3
    FIXED = 4  # it is not steered now, and nobody pushes it


class Work(NamedTuple):
    number: int
    nodes: tuple[str, ...]
    dwell_s: float
    loaded_after: bool | None


class Wish(NamedTuple):
    works: tuple[Work, ...] = ()
    rest: Rest = Rest.PARK
    nodes: tuple[str, ...] = ()
    rank: Rank = Rank.IDLE
