"""Each driver twice: on a line in memory, and (as a long run) against its simulator on loopback."""

import itertools

import pytest

from haulway.flow.ports import Stage
from tests.conformance import suite
from tests.plc.rig import pick
from tests.vendors.rig import Rig, fleet_text, hoist_text


class VendorRig(suite.Rig):
    steady_links = True

    async def start(self, gate):
        self.rig = Rig(self.text(), wired=not self.virtual)
        if not self.virtual:
            await self.rig.stage.serve()
        self.rig.start(gate)
        self.numbers = itertools.count(1)
        return gate.device(self.rig.device.name)

    def cut(self):
        self.rig.connect(False)

    def mend(self):
        self.rig.connect(True)

    async def close(self):
        self.rig.plugin.close()
        self.rig.stage.close()


class FleetRig(VendorRig):
    def text(self):
        options = "" if self.virtual else "poll_s = 0.1\ntimeout_s = 0.5"
        return fleet_text(self.driver, travel_s=1000, options=options, wired=not self.virtual)

    async def work(self):
        self.rig.carry(next(self.numbers) + 1)

    def active(self):
        return any(robot.moving for robot in self.rig.robots)

    def inhibit(self, what, on):
        for robot in self.rig.robots:
            if what == "emergency_stop" and self.driver == "seer":
                self.rig.stage.simulators[robot.name].set_button(on)
            else:
                robot.set(**{what: on})


class HikrobotRig(FleetRig):
    driver, hardware_stops = "hikrobot", ("fault",)  # its server reports no emergency stop


class AgvServiceRig(FleetRig):
    driver = "http"


class SeerRig(FleetRig):
    driver = "seer"


class HoistRig(VendorRig):
    def text(self):
        return hoist_text(floor_s=500, wired=not self.virtual)

    async def work(self):
        self.rig.desk.direct("hoist", pick("L3", f"call-{next(self.numbers)}", Stage.AT))

    def active(self):
        return self.rig.hardware.lifts["hoist"].moving

    def inhibit(self, what, on):
        body = self.rig.hardware.lifts["hoist"]
        if what == "emergency_stop":
            body.set_emergency_stop(on)
        else:
            (body.break_down if on else body.reset)()


def wired(rig):
    return type(rig.__name__, (rig,), {"virtual": False, "steady_links": False, "quiet_s": 1.0})


class TestHikrobot(suite.Conformance):
    rig = HikrobotRig


class TestAgvService(suite.Conformance):
    rig = AgvServiceRig


class TestSeer(suite.Conformance):
    rig = SeerRig


class TestHoistService(suite.Conformance):
    rig = HoistRig


@pytest.mark.soak
class TestHikrobotOnTheWire(suite.Conformance):
    rig = wired(HikrobotRig)


@pytest.mark.soak
class TestAgvServiceOnTheWire(suite.Conformance):
    rig = wired(AgvServiceRig)


@pytest.mark.soak
class TestSeerOnTheWire(suite.Conformance):
    rig = wired(SeerRig)


@pytest.mark.soak
class TestHoistServiceOnTheWire(suite.Conformance):
    rig = wired(HoistRig)
