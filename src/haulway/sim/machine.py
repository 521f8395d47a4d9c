"""What a simulated lift and a simulated conveyor share: the ways in which they can be out of order."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from haulway.sim.plant import Plant


class MachineBody(ABC):
    def __init__(self, plant: Plant, name: str, capacity: int) -> None:
        self.name = name
        self.fault = 0
        self.manual = False
        self.emergency_stop = False
        self.on_change: list[Callable[[], object]] = []
        self._plant = plant
        self._jammed = False
        plant.add_carrier(name, capacity)

    @property
    @abstractmethod
    def moving(self) -> bool: ...

    @abstractmethod
    def halt(self) -> None:
        """Stops where it is, and tells `on_change` even if it stood already."""

    @property
    def loaded(self) -> bool:
        return self._plant.pallet_on(self.name) is not None

    @property
    def ready(self) -> bool:
        return not (self.fault or self.manual or self.emergency_stop)

    def break_down(self, code: int = 1, lasting: bool = False) -> None:
        """A reset clears the fault; a lasting one only after `repair`."""
        self.fault, self._jammed = code, lasting
        self.halt()

    def repair(self) -> None:
        self._jammed = False

    def reset(self) -> None:
        if self.fault and not self._jammed:
            self.fault = 0
            self.halt()

    def set_manual(self, manual: bool) -> None:
        if manual != self.manual:
            self.manual = manual
            self.halt()

    def set_emergency_stop(self, pressed: bool) -> None:
        if pressed != self.emergency_stop:
            self.emergency_stop = pressed
            self.halt()
