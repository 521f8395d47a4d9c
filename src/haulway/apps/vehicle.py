"""Wires one vehicle together, and runs it until a signal or fleet control's `shutdown`.

With `simulate`, each part that the config does not name is simulated. The path follower and the drive gate
are real either way, so a bench with a real PLC and no wheels is a config with only a `[plc]` table.
"""

import asyncio
import gc
import math
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, chdir, nullcontext
from pathlib import Path
from typing import Annotated, Any

import structlog
from msgspec import Meta, field

from haulway.drivers.mqtt.address import parse_broker_url
from haulway.drivers.mqtt.network import NetworkLink
from haulway.drivers.onboard.logs import Reports
from haulway.drivers.onboard.plugins import Mount, build_part, installed_actions
from haulway.drivers.onboard.register_map import PlcConfig
from haulway.errors import InputError
from haulway.sim.agv_drive import SimulatedDrive
from haulway.sim.agv_parts import Anywhere, SimulatedBattery, SimulatedForks, SimulatedPlc, SimulatedScanner
from haulway.site.sections import Battery, Coordinate, Degrees, Name, Percent, Seconds, Section
from haulway.vda5050.model import Topic
from haulway.vehicle.config import ControllerConfig
from haulway.vehicle.controller import Controller
from haulway.vehicle.drive_gate import DriveGate
from haulway.vehicle.follower import PathFollower
from haulway.vehicle.manual import Handle, HandleConfig, ManualControl
from haulway.vehicle.plc import Plc
from haulway.vehicle.plc_parts import PlcBattery, PlcLift
from haulway.vehicle.ports import Certainty, CertificateStore, Fault, Hardware, MapStore, Pose
from haulway.vehicle.reporter import FleetLink

log = structlog.get_logger()

Host = Annotated[str, Meta(pattern=r"^[^/\s]{1,300}$", description="HOST or HOST:PORT")]
NONE = "none"
PANEL_HELP = "Vehicle: 1 automatic, 2 manual, 3 service, b bumper on and off, g Start, z Reset."


class Parts(Section, frozen=True, kw_only=True):
    """Names of entry points. "none" leaves out a load handler, scanner or handle."""

    drive: Name | None = None
    navigation: Name | None = None
    plc: Name | None = None
    load_handler: Name | None = None
    battery: Name | None = None
    scanner: Name | None = None
    handle: Name | None = None
    options: dict[str, Any] = field(default_factory=dict)


class Maps(Section, frozen=True, kw_only=True):
    folder: Name
    hosts: tuple[Host, ...] = ()
    max_mb: Annotated[float, Meta(gt=0, le=100_000)] = 100
    ca: Name | None = None


class Certificates(Section, frozen=True, kw_only=True):
    folder: Name
    hosts: Annotated[tuple[Host, ...], Meta(min_length=1)]
    ca: Name | None = None  # of those hosts


class Simulation(Section, frozen=True, kw_only=True):
    map: Name = "local"
    x: Coordinate = 0
    y: Coordinate = 0
    heading_deg: Degrees = 0
    pick_s: Seconds = 2
    drop_s: Seconds = 2
    battery_percent: Percent = 100
    battery: Battery | None = None  # without it, the battery never runs down


class VehicleFile(ControllerConfig, frozen=True, kw_only=True):
    """Paths are relative to the file."""

    broker: Annotated[str, Meta(max_length=2000)] = "mqtt://127.0.0.1:1883"
    logs: Name | None = None
    plc: PlcConfig | None = None
    handle: HandleConfig = HandleConfig()
    maps: Maps | None = None
    certificates: Certificates | None = None
    hardware: Parts = Parts()
    simulation: Simulation = Simulation()


class Assembly:
    """Raises InputError. `parts` undoes it all, last built first."""

    def __init__(
        self, config: VehicleFile, folder: Path, simulate: bool, link: FleetLink, parts: AsyncExitStack
    ) -> None:
        self._config, self._simulate, self._parts = config, simulate, parts
        self._mount = Mount(config, config.hardware.options)
        self._plc_handle: Handle | None = None
        plc = self._mount.plc = self._part("plc", self._usual_plc)
        self.drive = self._part("drive", self._usual_drive)
        wheels = self._mount.wheels = DriveGate(self.drive, plc, config.motion)
        parts.callback(wheels.close)
        navigation = self._part("navigation", lambda: PathFollower(config.motion, wheels))
        simulated, world = isinstance(plc, SimulatedPlc), config.simulation
        forks = SimulatedForks(config.serial, navigation, Anywhere(), world.pick_s, world.drop_s)
        hardware = Hardware(
            navigation=navigation,
            power=wheels,
            plc=plc,
            battery=self._part("battery", self._simulated_battery if simulated else lambda: PlcBattery(plc)),
            load_handler=self._part(
                "load_handler", lambda: forks if simulated else PlcLift(plc), optional=True
            ),
            scanner=self._part(
                "scanner", lambda: SimulatedScanner(navigation) if simulate else None, optional=True
            ),
            certainty=getattr(self.drive, "certainty", Certainty),
            maps=_map_store(config.maps, folder) if config.maps else None,
            certificates=_certificate_store(config.certificates, folder, link)
            if config.certificates
            else None,
            logs=Reports(folder / config.logs if config.logs else None),
        )
        self.controller = Controller(config, hardware, link, more_actions=installed_actions())
        wheels.on_fault = self.controller.failed
        if not (simulate and simulated):  # the last process may have ended in a stop or a fault
            self.controller.modes.stop_cause = "the controller has started, and waits for the Start button"

    def start(self, keyboard: bool) -> None:
        handle = (
            self._keyboard() if keyboard else self._part("handle", lambda: self._plc_handle, optional=True)
        )
        self._parts.push_async_callback(self.controller.shutdown)
        if handle:
            self._parts.callback(
                ManualControl(self.controller, self._mount.wheels, handle, self._config.handle).close
            )
        self.controller.start(monitor=True)

    def _part(self, part: str, usual: Callable[[], Any], *, optional: bool = False) -> Any:
        name = getattr(self._config.hardware, part)
        if name is None:
            return usual()
        if name == NONE and optional:
            return None
        built = build_part(part, name, self._mount)
        if hasattr(built, "close"):
            self._parts.callback(built.close)
        return built

    def _usual_plc(self) -> Plc:
        if self._config.plc:
            from haulway.drivers.onboard.modbus import ModbusPlc  # a simulation need not load pymodbus

            plc = self._plc_handle = ModbusPlc(self._config.plc)
            plc.start()
            self._parts.push_async_callback(plc.stop)
            return plc
        if not self._simulate:
            raise InputError(
                "a real vehicle needs a [plc] table; to try one without hardware, use --simulate"
            )
        return SimulatedPlc()

    def _usual_drive(self) -> SimulatedDrive:
        if not self._simulate:
            raise InputError("a real vehicle needs `drive` in [hardware]; to try one without, use --simulate")
        start = self._config.simulation
        return SimulatedDrive(Pose(start.x, start.y, math.radians(start.heading_deg), start.map))

    def _simulated_battery(self) -> SimulatedBattery:
        world = self._config.simulation
        battery = SimulatedBattery(world.battery, world.battery_percent, self._mount.plc)
        battery.set_driving(True)  # nothing tells it when the wheels turn, so it assumes the worst
        return battery

    def _keyboard(self) -> Handle:
        from haulway.drivers.onboard.keyboard import HELP, KeyboardHandle  # termios is not on every system

        plc = self._mount.plc
        if not isinstance(plc, SimulatedPlc) or not sys.stdin.isatty():
            raise InputError("--keyboard needs a terminal, --simulate and a config without a PLC")
        panel: dict[str, Callable[[], object]] = {
            "1": lambda: plc.switch("automatic"),
            "2": lambda: plc.switch("manual"),
            "3": lambda: plc.switch("service"),
            "b": lambda: plc.change(bumper=not plc.signals.bumper),
            "g": lambda: plc.press("start_button"),
            "z": lambda: plc.press("reset_button"),
        }
        handle = KeyboardHandle(sys.stdin.fileno(), panel)
        self._parts.callback(handle.close)
        print(HELP, PANEL_HELP, sep="\n", flush=True)
        return handle


def _map_store(maps: Maps, folder: Path) -> MapStore:
    from haulway.drivers.onboard.maps import MapFolder  # httpx is large, and only downloads need it

    ca = folder / maps.ca if maps.ca else None
    return MapFolder(folder / maps.folder, maps.hosts, int(maps.max_mb * 1e6), ca)


def _certificate_store(given: Certificates, folder: Path, link: FleetLink) -> CertificateStore:
    from haulway.drivers.onboard.certificates import CertificateFolder  # as large

    assert isinstance(link, NetworkLink)
    return CertificateFolder(
        folder / given.folder, given.hosts, folder / given.ca if given.ca else None, link
    )


async def run_vehicle(
    config: VehicleFile,
    path: Path | None,
    *,
    simulate: bool,
    keyboard: bool = False,
    broker: str | None = None,
) -> None:
    """`broker` replaces the config's, and its paths are relative to the working folder."""
    loop, folder = asyncio.get_running_loop(), path.parent if path else Path()
    address = None if broker is None else parse_broker_url(broker)
    async with AsyncExitStack() as parts:
        try:
            with chdir(folder) if path else nullcontext():
                address = address or parse_broker_url(config.broker)
            link = NetworkLink(address, f"{config.manufacturer}/{config.serial}")
            assembly = Assembly(config, folder, simulate, link, parts)
            assembly.start(keyboard)
        except InputError as error:
            raise InputError(f"{path}: {error}" if path else str(error)) from None
        controller = assembly.controller

        def crashed(_loop: object, context: dict[str, Any]) -> None:
            """A bug, ours or a maker's, leaves the vehicle in Fault and still reporting."""
            controller.hardware.power.disable()
            loop.default_exception_handler(context)
            if Fault.SAFETY not in controller.modes.faults:
                controller.failed(Fault.SAFETY, f"the software failed: {context.get('exception')!r}"[:300])

        loop.set_exception_handler(crashed)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, controller.asked_to_shut_down.set)
        controller.on_mode = lambda state: log.info(f"in {state} {controller.modes.cause}".strip())
        orders = controller.reporter.codec.topics[Topic.ORDER]
        log.info("vehicle started", broker=str(link.address), orders=orders)
        gc.freeze()  # or a full collection walks all the imported code, in the middle of a drive
        await controller.asked_to_shut_down.wait()
