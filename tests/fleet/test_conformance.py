import asyncio
import itertools

from haulway.apps.plant import SimulatedPlant
from haulway.drivers.mqtt.memory import MemoryBroker
from haulway.drivers.vda5050.fleet import FleetControl
from haulway.flow.alarms import Alarms
from haulway.flow.ports import Errand, Handling, Stage
from haulway.traffic.control import Traffic
from haulway.vehicle.ports import Fault
from tests.conformance import suite
from tests.site.sketch import roadmap, row, site_on


class VehicleRig(suite.Rig):
    """It is its own flow: work is a call to the far end of a long lane."""

    steady_links = True
    version = "2.1.0"

    async def start(self, gate):
        roads = roadmap(row("sabcdt", pitch_m=40), "s-a-b-c-d-t", "ST")
        site = site_on(roads, "s", {"version": self.version}, no_parking=["a", "b", "c", "d"])
        broker, wall_s = MemoryBroker(), asyncio.get_running_loop().time
        self.plant = SimulatedPlant(site, broker.link, wall_s=wall_s)
        self.agv, self.link = self.plant.floor.vehicles["v1"], broker.link("server")
        self.traffic = Traffic(site, gate.journal, replay=True)
        alarms = Alarms(gate.journal, wall_s)
        self.fleet = FleetControl(
            site, gate.journal, gate, self.traffic, news=self, alarms=alarms, link=self.link, wall_s=wall_s
        )
        self.numbers = itertools.count()
        self.fleet.vehicles["v1"].direct([])
        for part in (self.plant, self.fleet, self.link):
            part.start()
        return gate.device("v1")

    def carrier_changed(self, carrier, report):
        self.report = report

    async def work(self):
        self.fleet.vehicles["v1"].direct(
            [Errand(Handling.PICK, "T", "P", f"c{next(self.numbers)}", Stage.AT, 0)]
        )

    def active(self):
        return self.agv.body.driving

    def cut(self):
        self.plant.links["v1"].cut()

    def mend(self):
        self.plant.links["v1"].mend()

    def inhibit(self, what, on):
        if what == "emergency_stop":
            self.agv.plc.change(emergency=on)
        elif on:
            self.agv.controller.failed(Fault.DRIVER, "a motor is too hot")
        else:
            self.agv.plc.press("reset_button")
        self.agv.press_start()

    async def close(self):
        for part in (self.link, self.fleet, self.traffic, self.plant):
            part.close()


class NewestRig(VehicleRig):
    version = "3.0.0"


class TestVersion2(suite.Conformance):
    rig = VehicleRig


class TestVersion3(suite.Conformance):
    rig = NewestRig
