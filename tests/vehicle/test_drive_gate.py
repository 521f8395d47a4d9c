"""The drive, behind its gate, keeps the rules of every driver."""

import asyncio

from haulway.sim.agv_drive import SimulatedDrive
from haulway.sim.agv_parts import SimulatedPlc
from haulway.vehicle.config import Motion
from haulway.vehicle.drive_gate import DriveGate
from haulway.vehicle.ports import STILL, Velocity
from tests.conformance.suite import Conformance, Rig
from tests.vehicle.rig import ORIGIN

INPUTS = {"emergency_stop": "emergency", "protective_stop": "front_field"}


class Cable:
    """The drive as the gate reaches it. Cut, it carries neither commands nor readings."""

    def __init__(self, drive):
        self.drive, self.whole = drive, True

    def __getattr__(self, name):
        return getattr(self.drive, name) if self.whole else lambda *_: None


class DriveRig(Rig):
    hardware_stops = tuple(INPUTS)

    async def start(self, gate):
        self.drive, self.plc, self.steering = SimulatedDrive(ORIGIN), SimulatedPlc(), None
        self.cable = Cable(self.drive)
        self.wheels = DriveGate(self.cable, self.plc, Motion(), gate)
        self.wheels.enable()
        self.wheels.refresh()
        self.monitor = asyncio.create_task(self.watch())
        return gate.device("drive")

    async def watch(self):
        while True:
            await asyncio.sleep(0.2)
            self.wheels.refresh()

    async def work(self):
        """As after Start: the drive is enabled, and a navigation steers until it is refused."""
        self.wheels.enable()
        self.steering = asyncio.create_task(self.steer())

    async def steer(self):
        while self.wheels.command(Velocity(0.5, 0.0)):
            await asyncio.sleep(0.02)

    def active(self):
        return self.drive.velocity() != STILL

    def cut(self):
        self.cable.whole = False

    def mend(self):
        self.cable.whole = True

    def inhibit(self, what, on):
        self.plc.change(**{INPUTS[what]: on})

    async def close(self):
        self.monitor.cancel()


class TestDrive(Conformance):
    rig = DriveRig
