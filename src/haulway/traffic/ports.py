"""What traffic and a vehicle's driver say to each other. Traffic knows nothing of protocols or pallets.

A route is a run of numbered steps. The driver says where the vehicle should go (`direct`) and how far it has
got (`advance`); traffic calls back when there is more of the route that the vehicle may drive.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class Urge(IntEnum):
    NEAR = 0  # wait close by, and leave the nodes to others
    AT = 1  # wait on one of the nodes, but give way to whoever must pass
    GO = 2  # drive to one of the nodes and work there


@dataclass(frozen=True, slots=True)
class Goal:
    key: str  # tells one piece of work from the next, also after a restart
    nodes: tuple[str, ...]  # any one of them will do
    urge: Urge = Urge.GO
    dwell_s: float = 0.0
    loaded_after: bool | None = None  # None if the work leaves the load as it is
    due_s: float = 0.0  # when it is expected to become GO, on the loop's clock


class Step(NamedTuple):
    """Driving one edge, with the turn before it, or, without an edge, standing at work on a goal."""

    node: str  # where it ends
    edge: str | None
    orientation: float | None = None  # nose first is 0 and tail first pi; None where the layout decides
    goal: str | None = None  # the key of the goal that is worked on


class Route(NamedTuple):
    """What is left of a vehicle's plan. `steps[i]` has the number `passed + i + 1`."""

    node: str | None  # where step `passed` ended; None if the vehicle was placed part-way along `steps[0]`
    passed: int  # the last step that was reported done; numbers never start again
    released: int  # the last step of the base; the steps after it may change at any time, without a call
    steps: list[Step]


class Pose(NamedTuple):
    map: str
    x: float
    y: float
    theta: float | None
