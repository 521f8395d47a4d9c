"""One vendor's device with its real driver and gate, its simulator, and a stand-in for flow."""

import asyncio
import inspect
import tempfile
from pathlib import Path

from haulway.clock import loop_speed
from haulway.drivers.plugin import Surroundings, find_builder
from haulway.drivers.vendor.stage import Stage, vendor_devices
from haulway.flow.ports import Errand, Handling
from haulway.flow.ports import Stage as Readiness
from haulway.journal import MemoryJournal
from haulway.safety import MemoryAudit, SafetyGate
from haulway.sim.clock import run_virtual
from haulway.sim.hardware import Hardware
from haulway.sim.plant import Plant
from haulway.site.load import load_site
from tests.conftest import free_port
from tests.plc import rig as plc
from tests.vendors.ports import free_seer_ports

FLEETS = ("hikrobot", "http", "seer")
STATIONS = [f"{side}{number}" for number in range(1, 10) for side in "AB"]


def site_from(text):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "site.toml").write_text(text, encoding="utf-8")
        return load_site(path)


def fleet_text(driver, robots=2, travel_s=30, options="", wired=False):
    """A transport from A1 takes 10 s to pick, 30 s to drive and 10 s to drop."""
    if driver == "seer":
        where = (lambda: f', address = "127.0.0.1:{free_seer_ports()}"') if wired else str
        vehicles = ", ".join(f'{{ name = "agv-{number + 1}"{where()} }}' for number in range(robots))
        options += f"\nvehicles = [{vehicles}]"
    elif wired:
        options += f'\nurl = "http://127.0.0.1:{free_port()}"'
    return (
        f'[[fleet]]\nname = "agv"\ndriver = "{driver}"\nstations = {STATIONS}\n'
        f"travel_s = {travel_s}\ntransports = {robots}\n[fleet.options]\n{options}\n"
    )


def hoist_text(floor_s=5, wired=False):
    url = f'options = {{ url = "http://127.0.0.1:{free_port()}" }}' if wired else ""
    text = plc.SITE.partition("[[conveyor]]")[0].replace("floor_s = 5", f"floor_s = {floor_s}")
    return f'{text}driver = "http"\n{url}\n'


class Desk(plc.Desk):
    """Keeps a fleet's pair of errands whole until its drop is reported, or a person decides."""

    def _strike(self, what, carrier, command_id):
        if carrier != "agv":
            super()._strike(what, carrier, command_id)
            return
        if (what, command_id) not in self.news:
            self.news.append((what, command_id))
        if what == "refused" or (what == "handled" and command_id.endswith("d")):
            self.direct(
                carrier, *(one for one in self.errands[carrier] if one.command_id[:-1] != command_id[:-1])
            )


class Rig:
    def __init__(self, text, wired=False):
        self.site, self.wired, self.disk = site_from(text), wired, {}
        self.loop = asyncio.get_running_loop()
        self.plant = Plant(self.site)
        self.hardware = Hardware(self.plant)
        self.stage = Stage(self.hardware, vendor_devices(self.site))
        self.device = vendor_devices(self.site)[0]
        self.robots = self.stage.robots.get("agv", [])
        self.simulator = next(iter(self.stage.simulators.values()))
        self.moves = []
        self.plant.on_move.append(
            lambda move: move.by_hand or self.moves.append((move.destination, round(self.plant.now_s(), 3)))
        )

    def start(self, gate=None):
        self.journal = gate.journal if gate else MemoryJournal(self.disk)
        self.gate = gate or SafetyGate(self.journal, audit=MemoryAudit(), steady_links=not self.wired)
        self.desk = desk = Desk(self.journal)
        build = (find_builder if self.wired else self.stage.builder_for)(self.site, self.device)
        around = Surroundings(self.site, self.journal, self.gate, desk, desk.alarms, self.loop.time)
        self.plugin = build(around, [self.device])
        desk.carriers = self.plugin.carriers
        self.carrier = self.plugin.carriers[self.device.name]
        self.plugin.start()
        if gate is None:
            self.gate.start()
        self.carrier.direct(desk.errands.get(self.device.name, []))
        return self

    def crash(self):
        self.journal.set_writable(False)
        self.plugin.close()
        self.desk.alarms.close()
        self.gate.close()

    def connect(self, connected):
        for simulator in self.stage.simulators.values():
            simulator.set_connected(connected)

    def carry(self, number=1, place=True):
        """Pallet P1 from A1 to B1, as the errands 1p and 1d."""
        pallet = f"P{number}"
        if place:
            self.plant.put_by_hand(pallet, f"A{number}")
        pair = (
            Errand(Handling.PICK, f"A{number}", pallet, f"{number}p", Readiness.GO, 0),
            Errand(Handling.DROP, f"B{number}", pallet, f"{number}d", Readiness.GO, 0),
        )
        self.desk.direct("agv", *self.desk.errands.get("agv", ()), *pair)

    async def until(self, condition, limit_s=60):
        async with asyncio.timeout(limit_s * loop_speed() if self.wired else 20 * limit_s):
            while not condition():
                await asyncio.sleep(0.005 * loop_speed() if self.wired else 0.25)

    async def online(self):
        report = lambda: self.desk.reports.get(self.device.name)  # noqa: E731
        await self.until(lambda: report() and report().available and self.gate.dispatching)

    async def finished(self):
        await self.until(lambda: not any(self.desk.errands.values()))
        assert not self.plant.checks.violations

    @property
    def bad_news(self):
        return [item for item in self.desk.news if item[0] != "handled"]


def virtual(test):
    """The test gets a rig that is online, in place of the name of a fleet's driver."""

    def run(driver, **options):
        async def main():
            rig = Rig(fleet_text(driver)).start()
            await rig.online()
            await test(rig, **options)

        run_virtual(main())

    parameters = list(inspect.signature(test).parameters.values())
    run.__signature__ = inspect.Signature([parameters[0].replace(name="driver"), *parameters[1:]])
    return run
