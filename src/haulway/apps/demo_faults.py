"""Carries out the faults that a visitor of the demo asks for."""

from collections.abc import Collection

from haulway.api.operations.demo import Fault, FaultKind
from haulway.apps.plant import SimulatedPlant
from haulway.errors import RefusedError
from haulway.sim.plant import Move
from haulway.site.problems import unknown

WRONG_TAG = "P?L0#7"


class DemoFaults:
    def __init__(self, plant: SimulatedPlant) -> None:
        self._plant = plant
        self._set: dict[Fault, None] = {}  # a misread only until a pallet comes
        readers = [name for name, station in plant.site.stations.items() if station.sensing == "reader"]
        self._targets: dict[FaultKind, tuple[str, str, Collection[str]]] = {
            "stall": ("DEVICE_NOT_FOUND", "vehicle", plant.floor.vehicles),
            "estop": ("DEVICE_NOT_FOUND", "vehicle", plant.floor.vehicles),
            "lift_fault": ("DEVICE_NOT_FOUND", "lift", plant.hardware.lifts),
            "misread": ("STATION_NOT_FOUND", "station with a reader", readers),
        }
        plant.plant.on_move.append(self._pallet_moved)

    def in_force(self) -> list[Fault]:
        sensors = self._plant.hardware.sensors
        showing = [Fault("misread", name) for name, sensor in sensors.items() if sensor.tag == WRONG_TAG]
        return [*self._set, *showing]

    def set(self, fault: Fault, active: bool) -> None:
        plant, name = self._plant, fault.target
        reason, what, targets = self._targets[fault.kind]
        if name not in targets:
            raise RefusedError(reason, unknown(what, name, targets))
        if active == (fault in self.in_force()):
            return
        if active:
            self._set[fault] = None
        else:
            self._set.pop(fault, None)
        match fault.kind, active:
            case "stall", True:
                plant.floor.vehicles[name].body.stall()
            case "stall", False:
                plant.floor.vehicles[name].body.unstall()
            case "estop", True:
                plant.floor.vehicles[name].press_estop()
            case "estop", False:
                plant.floor.vehicles[name].release_estop()
                plant.floor.vehicles[name].press_start()
            case "lift_fault", True:
                plant.hardware.lifts[name].break_down(lasting=True)
            case "lift_fault", False:
                plant.hardware.lifts[name].repair()
            case "misread", True:
                self._misread_if_due(name)
            case "misread", False:
                plant.hardware.sensors[name].read()

    def _pallet_moved(self, move: Move) -> None:
        if move.destination:
            self._misread_if_due(move.destination)

    def _misread_if_due(self, station: str) -> None:
        fault = Fault("misread", station)
        if fault in self._set and self._plant.plant.pallet_on(station):
            del self._set[fault]
            sensor = self._plant.hardware.sensors[station]
            sensor.misread(WRONG_TAG)
            sensor.read()
