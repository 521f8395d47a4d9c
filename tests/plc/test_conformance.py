import asyncio
import itertools
import tempfile
from pathlib import Path

from haulway.flow.ports import Stage
from tests.conformance import suite
from tests.plc.rig import SITE, Rig, pick, write_site


class MachineRig(suite.Rig):
    steady_links = True
    more = ""

    def wirings(self, site):
        return ()

    async def start(self, gate):
        with tempfile.TemporaryDirectory() as folder:
            site = write_site(Path(folder), self.more, self.text)
        self.rig = Rig(site, self.wirings(site))
        for server in self.rig.servers:
            await server.start()
        self.rig.start(gate)
        self.body = getattr(self.rig, self.name)
        self.numbers = itertools.count()
        return gate.device(self.name)

    def active(self):
        return self.body.moving

    def cut(self):
        self.rig.plc.memory.set_connected(False)

    def mend(self):
        self.rig.plc.memory.set_connected(True)

    def inhibit(self, what, on):
        if what == "emergency_stop":
            self.body.set_emergency_stop(on)
        elif on:
            self.body.break_down()
        else:
            self.body.reset()

    async def close(self):
        self.rig.control.close()
        await asyncio.sleep(0)
        for server in self.rig.servers:
            await server.stop()


class LiftRig(MachineRig):
    name, text = "hoist", SITE.replace("floor_s = 5", "floor_s = 500")

    async def work(self):
        self.rig.desk.direct("hoist", pick("L3", f"call-{next(self.numbers)}", Stage.AT))


class ConveyorRig(MachineRig):
    name, text = (
        "belt",
        SITE.replace("travel_s = 20", "travel_s = 1000").replace("capacity = 2", "capacity = 20"),
    )

    async def work(self):
        if self.rig.plant.has_room("L3"):
            pallet = f"P{next(self.numbers)}"
            self.rig.plant.put_by_hand(pallet, "L3")
            self.rig.desk.direct("belt", pick("L3", pallet, pallet=pallet))


class TestLift(suite.Conformance):
    rig = LiftRig


class TestConveyor(suite.Conformance):
    rig = ConveyorRig
