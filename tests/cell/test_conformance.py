"""Every kind of device, simulated, against the rules that every driver must keep."""

import pytest

from haulway.cell.config import SIMULATED, Mount
from haulway.cell.motor_arm import MotorArm
from haulway.sim.cell.machine import Fault
from haulway.sim.cell.workshop import Workshop
from tests.cell import rigs
from tests.conformance.suite import Conformance


class Simulated:
    async def hardware(self):
        options = {"width": 8, "height": 8} if self.kind == "camera" else {}
        self.machine = Workshop().build(self.kind, SIMULATED, Mount(self.kind, options))
        return self.machine

    def active(self):
        return self.machine.active

    def cut(self):
        self.machine.inject(Fault.LINK_CUT)

    def mend(self):
        self.machine.inject(Fault.LINK_CUT, False)

    def inhibit(self, what, on):
        self.machine.inject(Fault(what), on)


class Microphone(Simulated, rigs.SourceRig):
    kind = "microphone"


class TactilePads(Simulated, rigs.SourceRig):
    kind = "tactile"

    async def hardware(self):
        self.machine = Workshop().build("hand", SIMULATED, Mount("hand", {})).tactile
        return self.machine


class ArmOfMotors(Simulated, rigs.ArmRig):
    async def hardware(self):
        self.motors = [Workshop().build("motor", SIMULATED, Mount(name, {})) for name in "ab"]
        self.machine = self.motors[0]
        return MotorArm(self.motors)

    def active(self):
        return any(motor.active for motor in self.motors)


KINDS = [rigs.ArmRig, rigs.AgvRig, rigs.MotorRig, rigs.HandRig, rigs.HeadRig, rigs.PtzRig]
KINDS += [rigs.SpeakerRig, rigs.SourceRig]
RIGS = [*(type(kind.__name__, (Simulated, kind), {}) for kind in KINDS), Microphone, TactilePads, ArmOfMotors]


class TestEachKind(Conformance):
    @pytest.fixture(autouse=True, params=RIGS, ids=lambda rig: rig.__name__)
    def each_rig(self, request):
        self.rig = request.param


class TestAnArmThatIsNotPolledAtRest(Conformance):
    class rig(Simulated, rigs.ArmRig):
        steady_links = True
