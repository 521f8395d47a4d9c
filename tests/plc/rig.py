"""A small site behind a simulated PLC, with the real drivers and gate, and a stand-in for flow."""

import asyncio
import inspect
import time
from contextlib import asynccontextmanager

from haulway.clock import loop_speed
from haulway.drivers.plc.control import PlcControl
from haulway.drivers.plc.program import SimulatedPlc
from haulway.drivers.plc.protocols import PlcServer
from haulway.flow.alarms import Alarms
from haulway.flow.ports import Errand, Handling, Stage
from haulway.journal import MemoryJournal
from haulway.safety import MemoryAudit, SafetyGate
from haulway.sim.clock import run_virtual
from haulway.sim.hardware import Hardware
from haulway.sim.plant import Plant
from haulway.site.load import load_site
from haulway.site.plc_map import plan_wiring
from haulway.site.plc_signals import plc_devices

SITE = """
[[station]]
name = "L1"
[[station]]
name = "L2"
[[station]]
name = "L3"
[[station]]
name = "end"

[[lift]]
name = "hoist"
stations = ["L1", "L2", "L3"]
transfer_s = 10
start_stop_s = 4
floor_s = 5

[[conveyor]]
name = "belt"
from = "L3"
to = "end"
capacity = 2
travel_s = 20
"""


def write_site(folder, more="", text=SITE):
    (folder / "site.toml").write_text(text + more, encoding="utf-8")
    return load_site(folder / "site.toml")


def pick(station, name="pick", stage=Stage.GO, pallet="P1"):
    return Errand(Handling.PICK, station, pallet, name, stage, 0)


def drop(station, name="drop", stage=Stage.GO, pallet="P1"):
    return Errand(Handling.DROP, station, pallet, name, stage, 0)


class Desk:
    """Keeps each carrier's errands in the journal, and strikes one off when it is reported on."""

    def __init__(self, journal):
        self.journal = journal
        self.alarms = Alarms(journal, time.time)
        self.errands = journal.load("errands", list[Errand])
        self.carriers, self.reports, self.sensed = {}, {}, {}
        self.news, self.sensed_then = [], {}

    def direct(self, carrier, *errands):
        self.errands[carrier] = list(errands)
        self.journal.put("errands", carrier, self.errands[carrier])
        self.carriers[carrier].direct(errands)

    def sense(self, station, occupied, tag):
        self.sensed[station] = occupied, tag

    def carrier_changed(self, carrier, report):
        self.reports[carrier] = report

    def _strike(self, what, carrier, command_id):
        self.news.append((what, command_id))
        self.sensed_then[command_id] = dict(self.sensed)
        self.direct(carrier, *(one for one in self.errands[carrier] if one.command_id != command_id))

    def handled(self, carrier, command_id):
        self._strike("handled", carrier, command_id)

    def refused(self, carrier, command_id, why):
        self._strike("refused", carrier, command_id)

    def in_doubt(self, carrier, command_id, why):
        self._strike("in doubt", carrier, command_id)

    @property
    def alarm_kinds(self):
        return {alarm.kind for alarm in self.alarms.active}


class Rig:
    """Over the in-memory link, unless it is given wirings."""

    def __init__(self, site, wirings=()):
        self.site, self.wirings, self.disk = site, wirings, {}
        self.loop = asyncio.get_running_loop()
        self.plant = Plant(site, keep_spans=True)
        self.hardware = Hardware(self.plant)
        self.hoist, self.belt = self.hardware.lifts.get("hoist"), self.hardware.conveyors.get("belt")
        self.plc = SimulatedPlc(self.hardware, list(plc_devices(site)))
        self.servers = [PlcServer(wiring, self.plc) for wiring in wirings]
        self.moves = []
        self.plant.on_move.append(
            lambda move: move.by_hand or self.moves.append((move.destination, round(self.plant.now_s(), 3)))
        )

    def start(self, gate=None):
        self.journal = gate.journal if gate else MemoryJournal(self.disk)
        self.gate = gate or SafetyGate(self.journal, audit=MemoryAudit(), steady_links=not self.wirings)
        self.desk = Desk(self.journal)
        simulated = None if self.wirings else self.plc.memory
        self.control = PlcControl(
            self.site, self.journal, self.gate, self.desk, wirings=self.wirings, simulated=simulated
        )
        self.desk.carriers = self.control.carriers
        self.control.start()
        if gate is None:
            self.gate.start()
        for name, carrier in self.control.carriers.items():
            carrier.direct(self.desk.errands.get(name, []))
        return self

    def crash(self):
        self.journal.set_writable(False)
        self.control.close()
        self.desk.alarms.close()
        self.gate.close()

    def carry(self, source="L2", destination="L3"):
        self.plant.put_by_hand("P1", source)
        self.desk.direct("hoist", pick(source), drop(destination))

    @property
    def places(self):
        return [place for place, _ in self.moves]

    async def until(self, condition, limit_s=30):
        async with asyncio.timeout(limit_s * loop_speed() if self.wirings else 10 * limit_s):
            while not condition():
                await asyncio.sleep(0.005 * loop_speed() if self.wirings else 0.1)

    async def finished(self):
        await self.until(lambda: not any(self.desk.errands.values()))
        assert not self.plant.checks.violations

    async def online(self):
        await self.until(lambda: all(plc.online for plc in self.control.plcs()) and self.gate.dispatching)


@asynccontextmanager
async def on_the_wire(site, plc_url):
    rig = Rig(site, plan_wiring(site, plc_url))
    for server in rig.servers:
        await server.start()
    try:
        yield rig.start()
    finally:
        rig.crash()
        await asyncio.sleep(0)
        for server in rig.servers:
            await server.stop()


def virtual(test):
    """The test gets a started rig in place of the site."""

    def run(site, **options):
        async def main():
            await test(Rig(site).start(), **options)

        run_virtual(main())

    parameters = list(inspect.signature(test).parameters.values())
    run.__signature__ = inspect.Signature([parameters[0].replace(name="site"), *parameters[1:]])
    return run


async def at(moment_s, turns=0):
    await asyncio.sleep(moment_s)
    for _ in range(turns):
        await asyncio.sleep(0)
