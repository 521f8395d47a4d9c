"""The controller's settings, and the limits of what it accepts."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from haulway.site.curves import CORNER_RAD
from haulway.site.sections import Name, Percent, Section

Positive = Annotated[float, Meta(ge=0.001, le=1000)]
Period = Annotated[float, Meta(ge=0.005, le=30)]
HANDLE_PERIOD_S = 0.05

# Together these keep the work for one message far below the drive's watchdog.
MAX_MESSAGE_BYTES = 256 * 1024
MAX_ID_LENGTH = 200
MAX_NODES = 1000  # not yet passed
MAX_ORDER_ACTIONS = 1000  # over all updates of one order
MAX_INSTANT_ACTIONS = 32  # in one message, open at once, and kept in the state after their end
MAX_CURVE_SPANS = 200  # in one message
MAX_CURVE_DEGREE = 5
MAX_COORDINATE_M = 1e8


class Motion(Section, frozen=True, kw_only=True):
    speed_m_s: Positive = 1.2
    acceleration_m_s2: Positive = 0.6
    turn_deg_s: Positive = 60
    turn_acceleration_deg_s2: Positive = 120
    safety_speeds_m_s: tuple[Positive, Positive, Positive, Positive, Positive] | None = None
    corner_deg: Annotated[float, Meta(ge=0.1, le=15)] = math.degrees(CORNER_RAD)  # above it, stop and turn
    arrival_m: Annotated[float, Meta(ge=0.005, le=1)] = 0.02  # this near, it is on a node
    on_lane_m: Annotated[float, Meta(ge=0.005, le=5)] = 0.1  # this near, it is on a lane
    off_lane_m: Positive = 0.3  # this far from its lane, it stops with a fault
    start_m: Positive = 0.5  # from a first node that gives no allowed deviation
    docking_m: Positive = 2  # the farthest that dockTo and finePositioning leave a node
    docking_m_s: Positive = 0.2
    straight_move_m: Positive = 10  # the longest move by an instant action
    response_s: Annotated[float, Meta(ge=0.02, le=2)] = 0.2  # a few times the drive's own lag
    control_period_s: Period = 0.02
    watchdog_s: Period = 0.25  # without a new velocity for this long, the drive is stopped

    def __post_init__(self) -> None:
        if self.watchdog_s < 2 * max(self.control_period_s, HANDLE_PERIOD_S):
            raise ValueError(
                f"watchdog_s must be at least twice control_period_s, and {2 * HANDLE_PERIOD_S:g} for the handle"
            )
        if not self.arrival_m <= self.on_lane_m < self.off_lane_m:
            raise ValueError("arrival_m, on_lane_m and off_lane_m must rise in this order")

    def safety_speed_m_s(self, level: int) -> float:
        """Without a table, the five levels are fifths of the top speed. An unknown level is the slowest."""
        level = level if 0 <= level <= 4 else 0
        return self.safety_speeds_m_s[level] if self.safety_speeds_m_s else self.speed_m_s * ((level + 1) / 5)


class Build(Section, frozen=True, kw_only=True):
    """What the factsheet says about the vehicle."""

    series: Name = "Haulway"
    kind: Literal["FORKLIFT", "CONVEYOR", "TUGGER", "CARRIER"] = "CARRIER"
    localization: tuple[Literal["NATURAL", "REFLECTOR", "RFID", "DMC", "SPOT", "GRID"], ...] = ("NATURAL",)
    length_m: Positive = 1.2
    width_m: Positive = 0.8
    height_m: Positive = 0.3  # with its load
    handler_height_m: Positive = 0.3  # of the load handler while driving
    max_load_kg: Annotated[float, Meta(ge=0, le=1e6)] = 1000


class ControllerConfig(Section, frozen=True, kw_only=True):
    manufacturer: Name = "haulway"
    serial: Name = "agv-1"
    vda: str = "2.1.0"
    interface: Name | None = None  # the first level of the topics, if not the version's usual one
    state_period_s: Period = 1.0
    visualization_period_s: Annotated[float, Meta(ge=0, le=30)] = 0.2  # while it moves; 0 is never
    empty_percent: Percent = 0  # at or below it, automatic driving ends in a fault
    build: Build = Build()
    motion: Motion = Motion()
    timeouts_s: dict[str, Annotated[float, Meta(gt=0, le=1e8)]] = field(default_factory=dict)  # by action
    # Each step holds `action`, and that action's parameters.
    scripts: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
