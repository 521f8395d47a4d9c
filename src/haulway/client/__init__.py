"""A typed client for work cells.

with CellClient("127.0.0.1:50051") as cell:
    cell.do("arm", PowerOn())
    cell.do("arm", MoveLinear(Pose(1.0, 0.2, 0.4), speed_m_s=0.5))
"""

from haulway.cell.actions import Step
from haulway.cell.agv import Drive, Navigate, SwitchMap
from haulway.cell.arm import (
    EmergencyStop,
    MoveJoints,
    MoveLinear,
    PowerOff,
    PowerOn,
    ReleaseEmergencyStop,
    SetOutput,
)
from haulway.cell.fittings import Express, MoveFingers, MovePtz, Play, SetVolume, Speak
from haulway.cell.media import Capture
from haulway.cell.motor import Disable, Enable, MoveTo, Spin
from haulway.cell.orders import ResetFault, Stop
from haulway.cell.ports import (
    AgvState,
    ArmState,
    BatteryState,
    CyclicMode,
    Frame,
    HandState,
    HeadState,
    MotorState,
    Pose,
    PtzState,
    Sample,
    SpeakerState,
    Velocity,
)
from haulway.cell.touch import Touch
from haulway.client.calls import CellClient
from haulway.client.errors import CellError, OutcomeUnknownError
from haulway.client.session import Session

__all__ = [
    "AgvState",
    "ArmState",
    "BatteryState",
    "Capture",
    "CellClient",
    "CellError",
    "CyclicMode",
    "Disable",
    "Drive",
    "EmergencyStop",
    "Enable",
    "Express",
    "Frame",
    "HandState",
    "HeadState",
    "MotorState",
    "MoveFingers",
    "MoveJoints",
    "MoveLinear",
    "MovePtz",
    "MoveTo",
    "Navigate",
    "OutcomeUnknownError",
    "Play",
    "Pose",
    "PowerOff",
    "PowerOn",
    "PtzState",
    "ReleaseEmergencyStop",
    "ResetFault",
    "Sample",
    "Session",
    "SetOutput",
    "SetVolume",
    "Speak",
    "SpeakerState",
    "Spin",
    "Step",
    "Stop",
    "SwitchMap",
    "Touch",
    "Velocity",
]
