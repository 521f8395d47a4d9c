"""The driver of an arm in MuJoCo. It runs within the cell's process, on the loop's clock."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from haulway.cell.config import Mount
from haulway.cell.ports import Arm, ArmState, Pose, Timing
from haulway.drivers.arm_controller import QUEUE_LIMIT
from haulway.drivers.mujoco.physics import ArmPhysics
from haulway.errors import RefusedError
from haulway.safety import IDLE, Permit, Reason
from haulway.site.sections import Name, Section


class Options(Section, frozen=True, kw_only=True):
    model: str | None = None  # an MJCF file; without it, the arm beside this file
    tool_site: Name = "tool"


class MujocoArm(Arm):
    timing = Timing(still_samples=3)  # a swing passes through zero speed
    resets_faults = True
    servos = True

    def __init__(self, mount: Mount) -> None:
        options = mount.read(Options)
        model_file = mount.folder / options.model if options.model else Path(__file__).with_name("arm.xml")
        self.physics = ArmPhysics(model_file, options.tool_site)
        self.limits_rad = [(low, high) for low, high in self.physics.limits_rad.tolist()]
        self.linked = True  # False stands for a cut cable

    def _reach(self) -> ArmPhysics:
        self.physics.advance()
        if not self.linked:
            raise ConnectionError("the link is cut")
        return self.physics

    def _for_move(self) -> ArmPhysics:
        physics = self._reach()
        if not physics.may_move:
            raise RefusedError(Reason.DEVICE_NOT_READY, "is not powered, or is stopped")
        if len(physics.moves) >= QUEUE_LIMIT:
            raise RefusedError(Reason.BACKPRESSURE, f"has {QUEUE_LIMIT} moves waiting")
        return physics

    async def read(self) -> ArmState:
        physics = self._reach()
        moving = physics.moving
        facts = IDLE.but(
            moving=moving,
            quiescent=not (moving or physics.has_work),
            enabled=physics.powered,
            **dict.fromkeys(physics.stops, True),
        )
        return ArmState(
            facts=facts,
            joints_rad=tuple(physics.true_joints_rad.tolist()),
            speeds_rad_s=tuple(physics.true_speeds_rad_s.tolist()),
            pose=physics.pose,
            force_n=physics.force_n,
        )

    async def stop(self) -> None:
        self._reach().clear()

    async def reset_fault(self, permit: Permit) -> None:
        await self.stop()
        self.physics.stops -= {"fault", "protective_stop"}

    async def move_joints(
        self, joints_rad: Sequence[float], speed_rad_s: float, acceleration_rad_s2: float, permit: Permit
    ) -> None:
        self._for_move().move_joints(joints_rad, speed_rad_s, acceleration_rad_s2)

    async def move_linear(
        self, pose: Pose, speed_m_s: float, acceleration_m_s2: float, permit: Permit
    ) -> None:
        self._for_move().move_linear(pose, speed_m_s, acceleration_m_s2)

    async def power_on(self, permit: Permit) -> None:
        physics = self._reach()
        if physics.stops:
            raise RefusedError(Reason.DEVICE_NOT_READY, "is stopped")
        if not physics.powered:
            physics.clear()
            physics.powered = True

    async def power_off(self) -> None:
        self._reach().powered = False

    async def read_io(self, index: int, *, output: bool) -> bool:
        physics = self._reach()
        return (physics.outputs if output else physics.inputs)[self._pin(index)]

    async def write_output(self, index: int, on: bool, permit: Permit) -> None:
        self._reach().outputs[self._pin(index)] = on

    def _pin(self, index: int) -> int:
        if index not in range(len(self.physics.outputs)):
            raise RefusedError(Reason.INVALID_ARGUMENT, f"has no pin {index}")
        return index

    async def begin_servo(self, permit: Permit) -> None:
        physics = self._for_move()
        physics.clear()
        physics.setpoint = physics.joints_rad.copy()

    def servo(self, joints_rad: Sequence[float]) -> None:
        if self.linked and self.physics.setpoint is not None:
            self.physics.advance()
            self.physics.setpoint = np.array(joints_rad, dtype=float)
