"""Actions that move the whole vehicle, through the same navigation and drive gate as an order.

An action on a node may leave it only by the docking distance, and the vehicle backs out the way it came
before it drives on. Each fixes its target when it first runs, so that a pause does not shift it.
"""

import asyncio
import math
from dataclasses import replace

from haulway.site.curves import angle_between
from haulway.vehicle.actions.handling import LIFT, Angle, handler
from haulway.vehicle.actions.values import Metres, Radians, Speed, Text
from haulway.vehicle.jobs import ActionError, ActionKind, Job, Parameters, Scope
from haulway.vehicle.plc import Output
from haulway.vehicle.ports import Pose, Stretch
from haulway.vehicle.statechart import State

EXACT_RAD = 0.002


class Dock(Parameters, frozen=True):
    x: Metres | None = None
    y: Metres | None = None
    theta: Radians | None = None
    station_name: Text | None = None
    station_type: Text | None = None


class Station(Parameters, frozen=True):
    station_name: Text | None = None
    station_type: Text | None = None


class Target(Parameters, frozen=True):
    x: Metres
    y: Metres
    speed: Speed | None = None


class Distance(Parameters, frozen=True):
    distance: Metres  # backwards if negative
    speed: Speed | None = None


def _here(job: Job) -> Pose:
    pose = job.vehicle.hardware.navigation.locate()
    if pose is None:
        raise ActionError("the vehicle is not localized")
    return pose


async def _drive(job: Job, stretch: Stretch, limit_m: float = math.inf) -> None:
    vehicle, here = job.vehicle, _here(job)
    origin = job.memo.setdefault("origin", vehicle.execution.docked_from or here)
    if (distance_m := math.dist(origin[:2], (stretch.x, stretch.y))) > limit_m:
        raise ActionError(f"its target is {distance_m:.2f} m away, and the limit is {limit_m:g} m")
    vehicle.charge_wanted = False
    if distance_m > vehicle.config.motion.arrival_m:
        if job.state is State.DOCKING:
            vehicle.execution.docked_from = origin
        elif job.scope is Scope.INSTANT:
            vehicle.leave_roadmap()
    asyncio.get_running_loop().call_soon(vehicle.settle)
    await vehicle.execution.move([replace(stretch, theta_slack_rad=EXACT_RAD)])


async def rotate(job: Job) -> None:
    here = _here(job)
    await _drive(job, Stretch(here.x, here.y, theta=job.parameters.angle))


async def rotate_keep_lift(job: Job) -> None:
    """The PLC turns the table against the vehicle while `horizontal_load` is set."""
    table, plc = handler(job), job.vehicle.hardware.plc
    load_heading = job.memo.setdefault("load_heading", _here(job).theta + table.table_rad)
    plc.set(Output.HORIZONTAL_LOAD, True)
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(rotate(job))
            group.create_task(table.turn_table(angle_between(job.parameters.angle, load_heading)))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    finally:
        plc.set(Output.HORIZONTAL_LOAD, False)


def _check_dock(job: Job) -> None:
    given = job.parameters
    if (given.x is None) != (given.y is None) or (given.x is None and not job.vehicle.hardware.scanner):
        raise ActionError("dockTo needs x and y, or a vehicle with a scanner to find the station")


async def dock(job: Job) -> None:
    given, motion, scanner = job.parameters, job.vehicle.config.motion, job.vehicle.hardware.scanner
    if isinstance(given, Dock) and given.x is not None and given.y is not None:
        x, y, theta = given.x, given.y, given.theta
    else:
        assert scanner
        x, y, theta, _ = await scanner.find_station(given.station_name, given.station_type)
    await _drive(job, Stretch(x, y, theta=theta, speed_m_s=motion.docking_m_s), motion.docking_m)


async def move_to(job: Job) -> None:
    given = job.parameters
    stretch = Stretch(given.x, given.y, speed_m_s=given.speed or math.inf)
    await _drive(job, stretch, job.vehicle.config.motion.straight_move_m)


async def move_by(job: Job) -> None:
    given, (x, y, theta, _) = job.parameters, job.memo.setdefault("start", _here(job))
    end = x + given.distance * math.cos(theta), y + given.distance * math.sin(theta)
    stretch = Stretch(*end, start=(x, y), speed_m_s=given.speed or math.inf)
    await _drive(job, stretch, job.vehicle.config.motion.straight_move_m)


INSTANT = (Scope.INSTANT,)
TECH = State.TECH_ACTION
KINDS = (
    ActionKind(
        "rotate", "Turns on the spot to a heading on the map.", rotate, Angle, state=TECH, drives=True
    ),
    ActionKind(
        "rotateKeepLift",
        "Turns on the spot to a heading on the map, while the load keeps its own.",
        rotate_keep_lift,
        Angle,
        needs=LIFT,
        state=TECH,
        drives=True,
    ),
    ActionKind(
        "dockTo",
        "Creeps to a pose, or to a station that the scanner finds.",
        dock,
        Dock,
        state=State.DOCKING,
        drives=True,
        check=_check_dock,
    ),
    ActionKind(
        "finePositioning",
        "Creeps to a station that the scanner finds.",
        dock,
        Station,
        (Scope.NODE, Scope.EDGE),
        needs=("scanner",),
        state=State.DOCKING,
        drives=True,
    ),
    ActionKind(
        "moveStraightToCoor", "Drives straight to a point.", move_to, Target, INSTANT, state=TECH, drives=True
    ),
    ActionKind(
        "moveStraightWithDistance",
        "Drives straight ahead or back.",
        move_by,
        Distance,
        INSTANT,
        state=TECH,
        drives=True,
    ),
)
