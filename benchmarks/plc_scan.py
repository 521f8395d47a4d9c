"""Scans over 2,000 signals every 100 ms, from a simulated PLC in another process, while pallets come and go.

It counts the CPU of the scanning process only: the link, the drivers and the safety gate.

usage: python benchmarks/plc_scan.py [modbus|s7|opc.tcp ...]
"""

import asyncio
import multiprocessing
import random
import sys
import time

import harness

from haulway.apps.process import log_to_stderr
from haulway.drivers.plc.control import PlcControl
from haulway.drivers.plc.program import SimulatedPlc
from haulway.drivers.plc.protocols import PlcServer
from haulway.flow.alarms import Alarms
from haulway.journal import MemoryJournal
from haulway.safety import MemoryAudit, SafetyGate
from haulway.sim.hardware import Hardware
from haulway.sim.plant import Plant
from haulway.site.load import load_site
from haulway.site.plc_map import plan_wiring
from haulway.site.plc_signals import plc_devices
from tests.conftest import free_port

STATIONS, LIFTS = 900, 20
MOVES_PER_S = 20
SPAN_S = 10
TARGET_PERCENT = 10


def write_site(folder):
    text = "".join(f'[[station]]\nname = "S{number}"\n' for number in range(STATIONS))
    for number in range(LIFTS):
        text += f'[[lift]]\nname = "H{number}"\nstations = ["S{2 * number}", "S{2 * number + 1}"]\n'
        text += "transfer_s = 10\nstart_stop_s = 4\nfloor_s = 5\n"
    (folder / "site.toml").write_text(text, encoding="utf-8")
    return folder / "site.toml"


async def play_plant(path, url):
    site, dice = load_site(path), random.Random(0)
    plant = Plant(site)
    await PlcServer(plan_wiring(site, url)[0], SimulatedPlc(Hardware(plant), list(plc_devices(site)))).start()
    while True:
        await asyncio.sleep(1 / MOVES_PER_S)
        station = f"S{dice.randrange(STATIONS)}"
        if pallet := plant.pallet_on(station):
            plant.take_by_hand(pallet)
        else:
            plant.put_by_hand(f"{dice.randrange(10**18):020}", station)


def run_plant(path, url):
    asyncio.run(play_plant(path, url))


class Listener:
    def __init__(self, journal):
        self.alarms, self.changes = Alarms(journal, time.time), 0

    def sense(self, station, occupied, tag):
        self.changes += 1

    def carrier_changed(self, carrier, report):
        pass


async def scan(path, url):
    site, journal = load_site(path), MemoryJournal()
    gate, news, wirings = SafetyGate(journal, audit=MemoryAudit()), Listener(journal), plan_wiring(site, url)
    control = PlcControl(site, journal, gate, news, wirings=wirings)
    control.start()
    gate.start()
    link = control.carriers["H0"].link
    async with asyncio.timeout(120):
        while not link.online:
            await asyncio.sleep(0.1)
    before = time.process_time(), time.perf_counter(), link.scans, news.changes
    await asyncio.sleep(SPAN_S)
    after = time.process_time(), time.perf_counter(), link.scans, news.changes
    cpu_s, wall_s, scans, changes = (new - old for old, new in zip(before, after, strict=True))
    assert link.online, link.why
    control.close()
    gate.close()
    every_scan = sum(not signal.output and not signal.follows for signal in wirings[0].signals)
    protocol = url.partition(":")[0]
    print(
        f"{protocol}: {every_scan} signals in each scan, of {len(wirings[0].signals)}; a scan every "
        f"{1000 * wall_s / scans:.0f} ms; {changes / wall_s:.0f} changes a second; "
        f"{100 * cpu_s / wall_s:.1f}% of a core"
        + (f" (target: 2000 signals every 100 ms on under {TARGET_PERCENT}%)" if protocol == "modbus" else "")
    )


def main(protocols):
    log_to_stderr(40)
    with harness.scratch() as folder:
        path = write_site(folder)
        for protocol in protocols:
            url = f"{protocol}://127.0.0.1:{free_port()}"
            plant = multiprocessing.get_context("spawn").Process(target=run_plant, args=(path, url))
            plant.start()
            try:
                asyncio.run(scan(path, url))
            finally:
                plant.kill()
                plant.join()


if __name__ == "__main__":
    main(sys.argv[1:] or ["modbus", "s7", "opc.tcp"])
