"""Conformance rigs for a cell's devices. A driver's own rig adds `hardware`, `active`, `cut`, `mend` and `inhibit`.

    class AuboRig(ArmRig):
        virtual = False

        async def hardware(self): ...  # starts the wire-level simulator, and returns the driver

A rig that overrides `close` awaits `super().close()` first.
"""

import asyncio
from abc import abstractmethod
from contextlib import suppress

from haulway.cell.agv import Navigate
from haulway.cell.arm import MoveJoints, PowerOn
from haulway.cell.cell import UNITS
from haulway.cell.fittings import MoveFingers, MovePtz, Play, Speak
from haulway.cell.motor import Enable, Spin
from haulway.cell.orders import issue
from haulway.cell.ports import Frame
from haulway.errors import RefusedError
from haulway.safety import Execution, Intent
from tests.conformance.suite import Rig


class CellRig(Rig):
    kind: str
    torque = None  # the order that must come before work
    unit = None

    @abstractmethod
    async def hardware(self):
        """The driver, as a cell's file would build it."""

    def order(self):
        """Work that outlasts `quiet_s`."""
        raise NotImplementedError

    async def start(self, gate):
        self.unit = UNITS[self.kind][0](gate, self.kind, self.kind, await self.hardware())
        self.unit.start()
        return self.unit.device

    async def work(self):
        if self.torque is not None:
            outcome = await issue(self.unit, self.torque, "tester")
            if outcome.execution is not Execution.COMPLETED:
                return outcome
        self.working = issue(self.unit, self.order(), "tester")
        return None

    async def close(self):
        if self.unit:
            await self.unit.closed()


class ArmRig(CellRig):
    kind, torque = "arm", PowerOn()
    hardware_stops = ("emergency_stop", "protective_stop", "fault")

    def order(self):
        base, *others = self.unit.known.joints_rad
        return MoveJoints([-1.5 if base > 0 else 1.5, *others], speed_rad_s=0.2, acceleration_rad_s2=2.0)


class AgvRig(CellRig):
    kind = "agv"
    station = "store"  # far away

    def order(self):
        return Navigate(self.station)


class MotorRig(CellRig):
    kind, torque = "motor", Enable()
    hardware_stops = ("fault",)

    def order(self):
        return Spin(self.unit.hardware.max_speed_rad_s / 4, 600)


class HandRig(CellRig):
    kind = "hand"

    def order(self):
        return MoveFingers([1.0] * self.unit.hardware.finger_count, speed_per_s=0.05)


class HeadRig(CellRig):
    kind = "head"

    def order(self):
        return Speak("Mind the pallet. " * 20)


class PtzRig(CellRig):
    kind = "ptz"
    hardware_stops = ("fault",)

    def order(self):
        return MovePtz(pan=0.2, duration_s=30)


class SpeakerRig(CellRig):
    kind, intent = "speaker", Intent.START_ACTIVITY
    hardware_stops = ("fault",)

    def order(self):
        return Play(Frame(data=bytes(2 * 8000 * 20), encoding="pcm_s16le", sample_rate_hz=8000, channels=1))


class SourceRig(CellRig):
    kind, intent = "camera", Intent.START_ACTIVITY
    hardware_stops = ("fault",)
    frames = 0

    async def work(self):
        async def watch():
            with suppress(RefusedError):
                async for _ in self.unit.watch("tester"):
                    self.frames += 1

        self.unit.gate.spawn(watch())
        await asyncio.sleep(0)
