"""The paths and bodies of both services. docs/http-services.md tells them to whoever writes one."""

from typing import Literal

import msgspec

DISPATCH, RECEIVE_PALLET, TASK_RUN = "/api/task/dispatch", "/api/hoist/receive-pallet", "/api/hoist/task-run"
FREE, HOIST_STOP, HOIST_RESET = "/api/hoist/free", "/api/hoist/stop", "/api/hoist/reset"
RECEIVE, STATUS, CANCEL = "/api/task/receive", "/api/task/status", "/api/task/cancel"
ROBOTS, PAUSE, RESUME = "/api/fleet/robots", "/api/fleet/pause", "/api/fleet/resume"


class Body(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class HoistCommand(Body, frozen=True):
    hoist: str
    seq: int | None = None
    floor: int | None = None


class HoistState(Body, frozen=True):
    """The inputs of the PLC handshake, by the same names."""

    hoist: str
    ack: int
    done: int
    result: int
    floor: int
    moving: bool
    loaded: bool
    straddling: bool
    enabled: bool
    automatic: bool
    emergency_stop: bool
    fault: int


class Hoists(Body, frozen=True):
    hoists: list[HoistState]


class FleetRequest(Body, frozen=True):
    fleet: str
    id: str = ""
    pallet: str = ""
    source: str = msgspec.field(default="", name="from")
    destination: str = msgspec.field(default="", name="to")
    ids: list[str] | None = None
    robots: list[str] | None = None


class Verdict(Body, frozen=True):
    accepted: bool
    why: str = ""


class TaskState(Body, frozen=True):
    id: str
    status: Literal["queued", "fetching", "carrying", "done", "cancelled", "failed"]
    robot: str = ""
    why: str = ""


class Tasks(Body, frozen=True):
    tasks: list[TaskState]


class RobotState(Body, frozen=True):
    robot: str
    online: bool
    moving: bool
    busy: bool
    paused: bool
    emergency_stop: bool
    fault: bool


class Robots(Body, frozen=True):
    robots: list[RobotState]
