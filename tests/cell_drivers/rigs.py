"""Each real driver, built as a cell's file would build it, and joined to its simulator on the wire."""

import asyncio
import functools
import secrets
import tempfile
from pathlib import Path

import msgspec
import pytest

from haulway.cell.config import Mount
from haulway.cell.orders import issue
from haulway.drivers.aubo.simulator import AuboSimulator
from haulway.drivers.cell_drivers import find_driver
from haulway.drivers.cia402.simulator import EMERGENCY_INPUT, DriveSimulator
from haulway.drivers.huayan.simulator import HuayanSimulator
from haulway.drivers.media.simulator import RtspSimulator
from haulway.drivers.onvif.simulator import OnvifSimulator
from haulway.drivers.seer.simulator import SeerSimulator
from haulway.safety import MemoryAudit, SafetyGate
from haulway.sim.clock import run_virtual
from tests.cell import rigs
from tests.conformance.suite import Bench
from tests.vendors.ports import free_seer_ports

USER, PASSWORD = "o'neil", "p@ss: <wörd>/1"


def build(kind, driver, folder=Path(), **options):
    return find_driver(kind, driver, "test")(Mount(kind, options, folder))


class OnTheWire:
    virtual, quiet_s, limit_s = False, 0.1, 30.0

    def __init__(self, **options):
        self.options = options

    def driver(self, name, **options):
        """It is polled more often to save time, and its samples last longer, as the machine may be busy."""
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "password").write_text(PASSWORD + "\r\n", "utf-8-sig")
            port = build(self.kind, name, Path(folder), **options | self.options)
        port.timing = msgspec.structs.replace(port.timing, poll_s=0.02, idle_poll_s=0.05, max_age_s=20)
        return port

    def cut(self):
        self.simulator.cut()

    def mend(self):
        self.simulator.mend()

    async def close(self):
        await super().close()
        await self.simulator.close()


class _TcpArm(OnTheWire, rigs.ArmRig):
    async def hardware(self):
        self.simulator = self.simulator_type()
        self.arm = self.simulator.arm
        await self.simulator.start()
        return self.driver(self.name, host="127.0.0.1", port=self.simulator.port)

    def active(self):
        return self.arm.moving

    def inhibit(self, what, on):
        self.arm.inhibit(what, on)


class Aubo(_TcpArm):
    name, simulator_type = "aubo", AuboSimulator


class Huayan(_TcpArm):
    name, simulator_type = "huayan", HuayanSimulator


class Mujoco(rigs.ArmRig):
    quiet_s = 1.0

    async def hardware(self):
        self.port = build("arm", "mujoco")
        self.arm = self.port.physics
        return self.port

    def active(self):
        return self.arm.moving

    def cut(self):
        self.port.linked = False

    def mend(self):
        self.port.linked = True

    def inhibit(self, what, on):
        self.arm.inhibit(what, on)


class Seer(OnTheWire, rigs.AgvRig):
    async def hardware(self):
        self.simulator = SeerSimulator.alone({"home": (0, 0), "near": (0.1, 0), "store": (500, 0)})
        self.first_port = free_seer_ports()
        await self.simulator.listen("127.0.0.1", self.first_port)
        return self.driver("seer", host="127.0.0.1", status_port=self.first_port)

    def active(self):
        return self.simulator.moving

    def cut(self):
        self.simulator.set_connected(False)

    def mend(self):
        self.simulator.set_connected(True)

    def inhibit(self, what, on):
        self.simulator.body.set(fault=on) if what == "fault" else self.simulator.set_button(on)

    async def close(self):
        await rigs.AgvRig.close(self)
        self.simulator.close()


class Cia402(OnTheWire, rigs.MotorRig):
    hardware_stops = ("emergency_stop", "fault")

    async def hardware(self):
        self.channel = secrets.token_hex(8)
        self.simulator = DriveSimulator(self.channel, 5)
        return self.motor(5)

    def motor(self, node):
        bus = {
            "interface": "virtual",
            "channel": self.channel,
            "heartbeat_timeout_s": 30,
            "answer_timeout_s": 1,
        }
        drive = {"counts_per_turn": 4096, "max_speed_rad_s": 40, "rated_torque_nm": 2}
        return self.driver("cia402", node=node, emergency_stop_input=EMERGENCY_INPUT, **bus, **drive)

    def active(self):
        return self.simulator.moving

    def cut(self):
        self.simulator.linked = False

    def mend(self):
        self.simulator.linked = True

    def inhibit(self, what, on):
        self.simulator.inhibit(what, on)

    async def close(self):
        await rigs.MotorRig.close(self)
        self.simulator.close()


class Onvif(OnTheWire, rigs.PtzRig):
    async def hardware(self):
        self.simulator = OnvifSimulator(USER, PASSWORD)
        await self.simulator.start()
        return self.driver(
            "onvif", url=f"http://127.0.0.1:{self.simulator.port}", user=USER, password_file="password"
        )

    def active(self):
        return self.simulator.moving

    def inhibit(self, what, on):
        self.simulator.error = "pan motor blocked" if on else "NO error"


class RtspCamera(OnTheWire, rigs.SourceRig):
    async def hardware(self):
        self.simulator = RtspSimulator(USER, PASSWORD)
        await self.simulator.start()
        self.options = {"ffmpeg": {"analyzeduration": "1"}} | self.options
        port = self.driver("pyav", url=self.simulator.url, user=USER, password_file="password")
        port.timing = msgspec.structs.replace(port.timing, stop_timeout_s=5)
        return port

    def active(self):
        return self.simulator.streaming

    def inhibit(self, what, on):
        self.simulator.fault = on


class RtspMicrophone(RtspCamera):
    kind = "microphone"


class OrderBench(Bench):
    def __init__(self, rig, gate, device):
        super().__init__(rig, gate, device)
        self.unit, self.simulator = rig.unit, getattr(rig, "simulator", None)

    def begin(self, order):
        return issue(self.rig.unit, order, "tester")

    async def refusal(self, order):
        return (await self.begin(order)).reason

    async def do(self, *orders):
        for order in orders:
            outcome = await self.begin(order)
            assert outcome.reason is None, outcome

    async def sees(self, **facts):
        await self.until(lambda: facts.items() <= msgspec.structs.asdict(self.device.facts).items(), facts)


def run_on(rig, test, *, opens=True):
    """Runs `test(bench)` on the rig."""

    async def main():
        gate = SafetyGate(audit=MemoryAudit())
        try:
            bench = OrderBench(rig, gate, await rig.start(gate))
            gate.start()
            if opens:
                await bench.opened()
                await bench.until(lambda: rig.unit.at_rest, "at rest")
            await test(bench)
        finally:
            gate.close()
            await rig.close()

    (run_virtual if rig.virtual else asyncio.run)(main())


def benched(*rig_types):
    """Runs `test(bench, ...)` on a new rig of each type."""

    def decorate(test):
        @pytest.mark.parametrize("bench", rig_types, ids=lambda each: each.__name__)
        @functools.wraps(test)
        def run(bench, **others):
            run_on(bench(), functools.partial(test, **others))

        return run

    return decorate
