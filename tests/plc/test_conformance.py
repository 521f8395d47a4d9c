import asyncio
import itertools
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from haulway.flow.ports import Stage
from haulway.site.model import Door
from haulway.site.plc_map import plan_wiring
from tests.conformance import suite
from tests.conftest import free_port
from tests.plc.rig import SITE, Rig, pick, write_site


class MachineRig(suite.Rig):
    steady_links = True
    more = ""

    async def start(self, gate):
        with tempfile.TemporaryDirectory() as folder:
            site = write_site(Path(folder), self.more, self.text)
        self.rig = await self.build(site)
        self.rig.start(gate)
        self.body = getattr(self.rig, self.name)
        self.numbers = itertools.count()
        return gate.device(self.name)

    async def build(self, site):
        return Rig(site)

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


class WiredLiftRig(LiftRig):
    """Over loopback, through a relay that can be cut."""

    virtual = steady_links = False
    quiet_s = 1.0
    more = '[[plc]]\nname = "line"\ntimeout_s = 1\n'

    async def build(self, site):
        self.port, self.connected = free_port(), True
        self.relay = await asyncio.start_server(self.pass_on, "127.0.0.1", 0)
        rig = Rig(site, plan_wiring(site, f"{self.scheme}://127.0.0.1:{self.port}"))
        await rig.servers[0].start()
        rig.wirings = plan_wiring(site, f"{self.scheme}://127.0.0.1:{self.relay.sockets[0].getsockname()[1]}")
        return rig

    async def pass_on(self, reader, writer):
        async def copy(source, sink):
            with suppress(OSError):
                while (data := await source.read(1 << 16)) and self.connected:
                    sink.write(data)
            sink.close()

        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    def cut(self):
        self.connected = False

    def mend(self):
        self.connected = True

    async def close(self):
        self.relay.close()
        await super().close()


class DoorRig(MachineRig):
    hardware_stops = ("fault",)

    async def start(self, gate):
        with tempfile.TemporaryDirectory() as folder:
            site = replace(write_site(Path(folder)), doors={"door": Door(name="door", edges=(), open_s=8)})
        self.rig = Rig(site).start(gate)
        self.body = self.rig.hardware.doors["door"]
        return gate.device("door")

    async def work(self):
        door = self.rig.control.doors["door"]
        if self.body.is_open:
            door.request(False)
            await asyncio.sleep(0.1)
        door.request(True)

    def active(self):
        return self.body.moving

    def inhibit(self, what, on):
        self.body.set_stuck(on)


class TestDoor(suite.Conformance):
    rig = DoorRig


@pytest.mark.soak
class TestLiftOverModbus(suite.Conformance):
    rig = type("Rig", (WiredLiftRig,), {"scheme": "modbus"})


@pytest.mark.soak
class TestLiftOverOpcUa(suite.Conformance):
    rig = type("Rig", (WiredLiftRig,), {"scheme": "opc.tcp"})


@pytest.mark.soak
class TestLiftOverS7(suite.Conformance):
    rig = type("Rig", (WiredLiftRig,), {"scheme": "s7"})


class TestLift(suite.Conformance):
    rig = LiftRig


class TestConveyor(suite.Conformance):
    rig = ConveyorRig
