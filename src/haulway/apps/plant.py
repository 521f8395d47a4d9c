"""The simulated plant, put together: for `haulway plant` on real links, and for `sim` and `demo`."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import structlog

from haulway.drivers.mqtt.address import parse_broker_url
from haulway.drivers.mqtt.link import Link
from haulway.drivers.mqtt.network import NetworkLink
from haulway.drivers.plc.program import SimulatedPlc
from haulway.drivers.plc.protocols import PlcServer
from haulway.errors import InputError
from haulway.sim.clock import loop_speed
from haulway.sim.floor import Floor
from haulway.sim.hardware import Hardware
from haulway.sim.people import People
from haulway.sim.plant import Plant
from haulway.sim.trace import Trace
from haulway.site.model import Site
from haulway.site.plc_map import plan_wiring
from haulway.site.plc_signals import plc_devices
from haulway.site.task_list import ListedTask

log = structlog.get_logger()


class SimulatedPlant:
    def __init__(
        self,
        site: Site,
        link_for: Callable[[str], Link],
        *,
        wall_s: Callable[[], float] = time.time,
        trace: TextIO | None = None,
        keep_spans: bool = False,
        collision_step_s: float | None = 0.5,
        only_marked: bool = False,
    ) -> None:
        """Needs a running loop. `link_for` makes the MQTT link of the vehicle with that serial.

        With `only_marked`, it holds just the devices that the site file calls `simulated`.
        """
        self.site = site
        self.plant = Plant(site, Trace(trace) if trace else None, keep_spans)
        self.hardware = Hardware(self.plant)
        self.people = People(self.plant)
        self.floor = Floor(self.plant, wall_s, collision_step_s)
        self.plc = SimulatedPlc(
            self.hardware, [one for one in plc_devices(site) if one.simulated or not only_marked]
        )
        self.links: dict[str, Link] = {}
        self.plc_servers: list[PlcServer] = []
        for serial, vehicle in site.vehicles.items():
            if vehicle.start is None:
                raise InputError(f"{site.path}: the roadmap has no room to start {serial}; give it a start")
            if vehicle.simulated or not only_marked:
                self.links[serial] = link_for(serial)
                self.floor.add(serial, self.links[serial])

    def expect(self, tasks: Iterable[ListedTask]) -> None:
        """Has the people place and remove these pallets. It creates no task."""
        self.people.expect_all((task.pallet, task.source, task.destination, task.release_s) for task in tasks)

    async def serve_plcs(self, plc_url: str) -> None:
        """Serves the PLC that `--plc` names, and every other that the site file puts on loopback."""
        for wiring in plan_wiring(self.site, plc_url, any_host=True):
            if wiring.named_by_option or wiring.endpoint.on_loopback:
                self.plc_servers.append(PlcServer(wiring, self.plc))
                await self.plc_servers[-1].start()
            else:
                log.warning(
                    "not simulated, since it is elsewhere", plc=wiring.plc.name, url=str(wiring.endpoint)
                )

    def start(self) -> None:
        for vehicle in self.floor.vehicles.values():
            vehicle.start()

    def close(self) -> None:
        """Completes the trace. Its file stays open."""
        self.floor.close()
        if self.plant.trace:
            self.plant.trace.end(self.plant.loop.time())
            self.plant.trace = None

    async def stop(self) -> None:
        """Like `close`, and also takes the PLCs off the network."""
        self.close()
        for server in self.plc_servers:
            await server.stop()


@contextmanager
def trace_file(path: Path | None) -> Iterator[TextIO | None]:
    try:
        file = None if path is None else path.open("w", encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    try:
        yield file
    finally:
        if file:
            file.close()


async def run_plant(
    site: Site, broker_url: str, plc_url: str, tasks: list[ListedTask], trace: Path | None
) -> None:
    """Runs until SIGTERM or SIGINT."""
    broker, loop, ended = parse_broker_url(broker_url), asyncio.get_running_loop(), asyncio.Event()
    wirings = plan_wiring(site, plc_url, any_host=True)
    if loop_speed() != 1 and not (
        broker.on_loopback and all(wiring.endpoint.on_loopback for wiring in wirings)
    ):
        raise InputError("--speed is for tests: the broker and every PLC must be on loopback")
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, ended.set)
    with trace_file(trace) as file:
        plant = SimulatedPlant(
            site, lambda serial: NetworkLink(broker, f"haulway-plant-{serial}"), trace=file
        )
        checks, people = plant.plant.checks, plant.people
        checks.on_violation.append(lambda violation: log.error("violation", what=str(violation)))
        people.on_delivered.append(lambda shipment: log.info("delivered", pallet=shipment.pallet))
        try:
            await plant.serve_plcs(plc_url)
            plant.expect(tasks)
            plant.start()
            log.info("the plant is running", vehicles=len(plant.links), plc=plc_url)
            await ended.wait()
        finally:
            await plant.stop()
    log.info(
        "the plant has stopped",
        delivered=people.delivered,
        expected=people.expected,
        violations=len(checks.violations),
    )
