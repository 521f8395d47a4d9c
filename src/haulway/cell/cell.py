"""A work cell: its devices behind one gate, which is its own or that of the site that runs it."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from haulway.cell import ports
from haulway.cell.agv import AgvUnit
from haulway.cell.arm import ArmUnit
from haulway.cell.config import ArmSection, CellFile, DeviceSection, Mount
from haulway.cell.fittings import BatteryUnit, HandUnit, HeadUnit, PtzUnit, SpeakerUnit
from haulway.cell.guard import AnyUnit, Unit
from haulway.cell.interlock import Interlock, SiteWord
from haulway.cell.media import SourceUnit
from haulway.cell.motor import MotorUnit
from haulway.cell.motor_arm import MotorArm
from haulway.cell.plans import Plans
from haulway.errors import InputError, RefusedError
from haulway.safety import IDLE, DeviceState, Reason, SafetyGate, SystemState
from haulway.site.problems import unknown

Kind = TypeVar("Kind", bound=AnyUnit)
Build = Callable[[str, str, Mount], ports.Hardware[Any]]  # takes the kind and the driver's name

MOTORS = "motors"
TACTILE = "tactile"
UNITS: dict[str, tuple[type[AnyUnit], type]] = {
    "arm": (ArmUnit, ports.Arm),
    "agv": (AgvUnit, ports.Agv),
    "motor": (MotorUnit, ports.Motor),
    "hand": (HandUnit, ports.Hand),
    "head": (HeadUnit, ports.Head),
    "camera": (SourceUnit, ports.Source),
    "ptz": (PtzUnit, ports.Ptz),
    "microphone": (SourceUnit, ports.Source),
    "speaker": (SpeakerUnit, ports.Speaker),
    "battery": (BatteryUnit, ports.Battery),
    TACTILE: (SourceUnit, ports.Source),
}


class CellState(ports.Sample, frozen=True, kw_only=True):
    """What a site hears of the cell."""

    admits: bool  # a vehicle may come in
    ticket: str


class Cell:
    def __init__(
        self,
        gate: SafetyGate,
        file: CellFile,
        build: Build,
        path: Path | None = None,
        *,
        within_site: bool = False,
    ) -> None:
        """Registers the devices, and opens no link. Within a site, their names begin with the cell's."""
        self.gate, self.name = gate, file.name
        self.units: dict[str, AnyUnit] = {}
        self._build, self._path, self._within_site = build, path or Path(file.name), within_site
        self._prefix = f"{file.name}." if within_site else ""
        for kind, section in file.devices():
            self._add(kind, section)
        arms = [unit for unit in self.units.values() if isinstance(unit, ArmUnit)]
        if not self.units:
            raise InputError(f"{self._path}: it lists no device")
        if file.interlocked and not arms:
            raise InputError(f"{self._path}: it is interlocked with a station, and has no arm")
        self.plans = Plans(gate, f"{file.name}.actions", list(self.units.values()))
        self.interlock = Interlock(
            gate, file.name, list(self.units.values()), arms if file.interlocked else []
        )

    def _add(self, kind: str, section: DeviceSection) -> None:
        name, place = self._prefix + section.name, f"{self._path}, [[{kind}]] {section.name}"
        if name in self.units:
            raise InputError(f"{place}: another device has this name")
        if isinstance(section, ArmSection) and (section.driver == MOTORS or section.motor):
            if section.driver != MOTORS or not section.motor or section.options:
                raise InputError(
                    f'{place}: driver = "{MOTORS}" and [[arm.motor]] go together, without options'
                )
            joints = [self._port("motor", each, f"{place}, motor {each.name}") for each in section.motor]
            hardware: Any = MotorArm(joints)
        else:
            hardware = self._port(kind, section, place)
        unit = self.units[name] = UNITS[kind][0](self.gate, name, kind, hardware)
        if isinstance(unit, ArmUnit) and isinstance(section, ArmSection):
            unit.powers_on_after_emergency_stop = section.power_on_after_emergency_stop
        if isinstance(hardware, ports.Hand) and hardware.tactile:
            pads = f"{name}.{TACTILE}"
            self.units[pads] = SourceUnit(self.gate, pads, TACTILE, hardware.tactile)

    def _port(self, kind: str, section: DeviceSection, place: str) -> Any:
        mount = Mount(section.name, section.options, self._path.parent, place)
        hardware = self._build(kind, section.driver, mount)
        if not isinstance(hardware, UNITS[kind][1]):
            raise InputError(f"{place}: the driver {section.driver!r} is not one for this kind of device")
        return hardware

    def start(self) -> None:
        for unit in self.units.values():
            unit.start()

    async def closed(self) -> None:
        """Returns once the links are dropped, which closing the gate begins."""
        await asyncio.gather(*(unit.closed() for unit in self.units.values()))

    def unit(self, name: str, kind: type[Kind] = Unit) -> Kind:  # type: ignore[assignment]
        if not isinstance(unit := self.units.get(name), kind):
            fitting = [each.name for each in self.units.values() if isinstance(each, kind)]
            raise RefusedError(Reason.DEVICE_NOT_FOUND, unknown("device", name, fitting))
        return unit

    # For the site that it has joined

    def exchange(self, word: SiteWord) -> CellState:
        admits = self.interlock.hear(word)
        movers = [unit for unit in self.units.values() if unit.device.is_control]
        excused = self.gate.restrictions.outages
        counted = [unit for unit in movers if unit.name not in excused or not excused[unit.name].settled]
        facts = IDLE.but(
            ready=self._within_site or self.gate.state is SystemState.OPEN,
            quiescent=all(unit.at_rest for unit in counted),
            moving=any(unit.device.moves for unit in movers),
            degraded=any(unit.device.state is not DeviceState.OPEN for unit in self.units.values()),
        )
        return CellState(facts=facts, admits=admits, ticket=self.interlock.ticket)

    async def halt(self, principal: str, *, hold: bool) -> None:
        """Raises RefusedError unless everything is proved still."""
        if hold:
            self.interlock.hold()
        if self._within_site:
            units = [unit for unit in self.units.values() if unit.needs_stop]
            stops = {unit.name: unit.device.stop(principal) for unit in units}
            outages = self.gate.restrictions.outages
            secured = {name for name, outage in outages.items() if outage.settled}
            unproved = [
                name for name, stop in stops.items() if name not in secured and not (await stop).proved
            ]
        else:
            report = await self.gate.stop_all(principal, "the site stops")
            unproved = [each.name for each in report.targets if each.required and not each.proved]
        if unproved:
            raise RefusedError(Reason.STOP_UNCONFIRMED, f"has not proved {', '.join(unproved)} still")
