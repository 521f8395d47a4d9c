"""Builds a cell's simulated devices."""

from collections import defaultdict
from typing import Any

from haulway.cell.config import KINDS, SIMULATED, ArmSection, CellFile, DeviceSection, Mount
from haulway.sim.cell.agv import AgvOptions, SimulatedAgv
from haulway.sim.cell.arm import ArmOptions, SimulatedArm
from haulway.sim.cell.fittings import (
    BatteryOptions,
    HandOptions,
    SimulatedBattery,
    SimulatedHand,
    SimulatedHead,
    SimulatedPtz,
)
from haulway.sim.cell.machine import Machine
from haulway.sim.cell.media import CameraOptions, SimulatedCamera, SimulatedMicrophone, SimulatedSpeaker
from haulway.sim.cell.motor import Bus, MotorOptions, SimulatedMotor
from haulway.site.sections import Section

_WITH_OPTIONS: dict[str, tuple[Any, type[Section]]] = {
    "arm": (SimulatedArm, ArmOptions),
    "agv": (SimulatedAgv, AgvOptions),
    "hand": (SimulatedHand, HandOptions),
    "camera": (SimulatedCamera, CameraOptions),
    "battery": (SimulatedBattery, BatteryOptions),
}
_WITHOUT: dict[str, Any] = {
    "head": SimulatedHead,
    "ptz": SimulatedPtz,
    "microphone": SimulatedMicrophone,
    "speaker": SimulatedSpeaker,
}


def one_of_each() -> CellFile:
    """Each is named after its kind."""
    sections: dict[str, Any] = {
        kind: ((ArmSection if kind == "arm" else DeviceSection)(name=kind, driver=SIMULATED),)
        for kind in KINDS
    }
    return CellFile(**sections)


class Workshop:
    """One for each cell. It stands in for any driver, whose options it then leaves unread."""

    def __init__(self) -> None:
        self._buses: defaultdict[str, Bus] = defaultdict(Bus)

    def build(self, kind: str, driver: str, mount: Mount) -> Machine[Any]:
        if driver != SIMULATED:
            mount = Mount(mount.name, {"bus": driver} if kind == "motor" else {})
        machine: Machine[Any]
        if kind == "motor":
            options = mount.read(MotorOptions)
            machine = SimulatedMotor(options, self._buses[options.bus] if options.bus else None)
        elif kind in _WITH_OPTIONS:
            build, shape = _WITH_OPTIONS[kind]
            machine = build(mount.read(shape))
        else:
            mount.read(Section)
            machine = _WITHOUT[kind]()
        return machine
