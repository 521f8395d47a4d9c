"""The simulated plant, put together: for `haulway plant` on real links, and for `sim` and `demo`."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

import structlog

from haulway.addresses import is_loopback, split_address
from haulway.clock import loop_speed
from haulway.drivers.mqtt.address import parse_broker_url
from haulway.drivers.mqtt.link import Link
from haulway.drivers.mqtt.network import NetworkLink
from haulway.drivers.plc.program import SimulatedPlc
from haulway.drivers.plc.protocols import PlcServer
from haulway.drivers.services.simulator import HoistSimulator
from haulway.drivers.vendor.stage import Stage, vendor_devices
from haulway.errors import InputError
from haulway.sim.floor import Floor
from haulway.sim.hardware import Hardware
from haulway.sim.people import People
from haulway.sim.plant import Plant
from haulway.sim.shared import JoinedPlant, LonePlant, serve_guest
from haulway.sim.trace import Trace
from haulway.site.check import sideways_edges
from haulway.site.model import Site
from haulway.site.plc_map import plan_wiring
from haulway.site.plc_signals import CONVEYOR, Device, plc_devices
from haulway.site.problems import some, unknown
from haulway.site.task_list import ListedTask

log = structlog.get_logger()


def marks_simulated(site: Site) -> bool:
    return any(
        one.simulated for one in chain(site.vehicles.values(), _plc_devices(site), vendor_devices(site))
    )


def _plc_devices(site: Site) -> list[Device]:
    """In memory, the PLC also stands in for a conveyor's own driver."""
    others = (belt for belt in site.conveyors.values() if belt.driver != "plc")
    return [*plc_devices(site), *(Device(belt.name, CONVEYOR, belt.simulated) for belt in others)]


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
        with_vendors: bool = True,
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
            self.hardware, [one for one in _plc_devices(site) if one.simulated or not only_marked]
        )
        vendors = [one for one in vendor_devices(site) if one.simulated or not only_marked]
        self.vendors = Stage(self.hardware, vendors if with_vendors else [])
        self.links: dict[str, Link] = {}
        self.plc_servers: list[PlcServer] = []
        for fleet in site.fleets.values():
            played = any(vehicle.simulated or not only_marked for vehicle in fleet.vehicles)
            if played and (sideways := sideways_edges(site, fleet.name)):
                raise InputError(
                    f"{site.path}, fleet {fleet.name}: simulated vehicles drive only nose or tail first, "
                    f"and the layout has them drive sideways on {some(sideways)}"
                )
        for serial, vehicle in site.vehicles.items():
            if vehicle.start is None:
                raise InputError(f"{site.path}: the roadmap has no room to start {serial}; give it a start")
            if vehicle.simulated or not only_marked:
                self.links[serial] = link_for(serial)
                self.floor.add(serial, self.links[serial])

    def plc_of(self, machine: str) -> SimulatedPlc:
        """The program that runs this lift or conveyor."""
        service = self.vendors.simulators.get(machine)
        return service.plc if isinstance(service, HoistSimulator) else self.plc

    def expect(self, tasks: Iterable[ListedTask]) -> None:
        """Has the people place and remove these pallets. It creates no task."""
        self.people.expect_all((task.pallet, task.source, task.destination, task.release_s) for task in tasks)

    async def serve_plcs(self, plc_url: str | None) -> None:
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

    async def come_to_rest(self) -> None:
        """Has every vehicle brake, so that the trace does not end with one stopping dead."""
        bodies = [vehicle.body for vehicle in self.floor.vehicles.values()]
        for body in bodies:
            body.stall()
        while any(body.driving for body in bodies):  # bounded by the longest way to brake
            await asyncio.sleep(0.1)

    def close(self) -> None:
        """Completes the trace. Its file stays open."""
        self.floor.close()
        self.vendors.close()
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


@dataclass(frozen=True, kw_only=True)
class PlantOptions:
    broker: str | None = None
    plc: str | None = None
    share: str | None = None
    trace: Path | None = None


def _until_signal() -> asyncio.Event:
    ended = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    return ended


def _loopback_address(option: str, address: str) -> tuple[str, int]:
    try:
        host, port = split_address(address)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
    if not is_loopback(host):
        raise InputError(
            f"{option} {address}: whoever reaches it can move pallets, so it must be on loopback"
        )
    return host, port


async def run_plant(site: Site, options: PlantOptions, tasks: list[ListedTask]) -> None:
    """Runs until SIGTERM or SIGINT."""
    if site.vehicles and not options.broker:
        raise InputError(f"{site.path} has vehicles on MQTT, so give --broker")
    brokers = [parse_broker_url(options.broker)] if options.broker else []
    plcs = [wiring.endpoint for wiring in plan_wiring(site, options.plc, any_host=True)]
    if loop_speed() != 1 and not all(
        [end.on_loopback for end in brokers] + [end.on_loopback for end in plcs]
    ):
        raise InputError("--speed is for tests: the broker and every PLC must be on loopback")
    shared, ended = options.share and _loopback_address("--share", options.share), _until_signal()
    async with AsyncExitStack() as stack:
        plant = SimulatedPlant(
            site,
            lambda serial: NetworkLink(brokers[0], f"haulway-plant-{serial}"),
            trace=stack.enter_context(trace_file(options.trace)),
            with_vendors=not shared,
        )
        stack.push_async_callback(plant.stop)
        checks, people = plant.plant.checks, plant.people
        checks.on_violation.append(lambda violation: log.error("violation", what=str(violation)))
        people.on_delivered.append(lambda shipment: log.info("delivered", pallet=shipment.pallet))
        await plant.serve_plcs(options.plc)
        await plant.vendors.serve()
        if shared:
            try:
                stack.callback((await asyncio.start_server(partial(serve_guest, plant.plant), *shared)).close)
            except OSError as error:
                raise InputError(f"--share {options.share}: {error.strerror}") from None
        plant.expect(tasks)
        plant.start()
        log.info("the plant is running", vehicles=len(plant.links), plc=options.plc)
        await ended.wait()
        await plant.come_to_rest()
    log.info(
        "the plant has stopped",
        delivered=people.delivered,
        expected=people.expected,
        violations=len(checks.violations),
    )


async def run_simulator(
    site: Site, names: list[str], join: str | None, lose: float, repeat: float, seed: int
) -> dict[str, int]:
    """Runs until a signal, or until the plant that it has joined ends. Returns what it has counted."""
    devices = {device.name: device for device in vendor_devices(site)}
    if not devices:
        raise InputError(
            f"{site.path} has no vendor fleet and no HTTP hoist; haulway plant simulates the rest"
        )
    for name in names:
        if name not in devices:
            raise InputError(f"{site.path}: {unknown('vendor device', name, devices)}")
    ended = _until_signal()
    plant = JoinedPlant(site, *_loopback_address("--join", join)) if join else LonePlant(site)
    plant.checks.on_violation.append(lambda violation: log.error("violation", what=str(violation)))
    stage = Stage(Hardware(plant), [devices[name] for name in dict.fromkeys(names or devices)])
    losses = stage.disturb(lose, repeat, seed)
    try:
        if not await stage.serve():
            raise InputError(f"{site.path} puts none of these devices at a plain address on loopback")
        log.info("the simulator is running", devices=names or list(devices))
        ends = [ended, plant.left] if isinstance(plant, JoinedPlant) else [ended]
        await asyncio.wait(
            [asyncio.create_task(end.wait()) for end in ends], return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        stage.close()
    counts = {loss.name.lower(): count for loss, count in losses.counts.items() if loss.name != "NONE"}
    return {"transports": plant.checks.commands, "violations": len(plant.checks.violations), **counts}
