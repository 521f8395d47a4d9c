"""What the gate asks of a driver. The gate knows no device kind: this is all that it sees of one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TYPE_CHECKING

from haulway.errors import InputError
from haulway.safety.reasons import Reason, Refusal

if TYPE_CHECKING:
    from haulway.safety.permits import Permit

MAX_AGE_LIMIT_S = 120.0  # VDA 5050 vehicles may be silent for 30 s
TIMEOUT_LIMIT_S = 600.0


class Intent(StrEnum):
    """Fixed in the code of each handler; a client never chooses it."""

    OBSERVE = auto()
    START_ACTIVITY = auto()  # recording, playing: no motion
    CONFIGURE = auto()  # parameters, maps, plain outputs: never leads to motion
    ACTUATE = auto()  # motion, force, power
    STOP = auto()
    RESET_FAULT = auto()  # never powers, enables or resumes
    RECOVER_ADMISSION = auto()


class Family(StrEnum):
    SENSOR = auto()
    CONTROL = auto()  # it can move something


@dataclass(frozen=True, slots=True)
class Descriptor:
    """Times are in wall seconds; under a fast clock the gate scales them."""

    name: str
    kind: str  # only shown
    family: Family = Family.CONTROL
    max_age_s: float | None = 1.0  # None for a link within the process: fresh until `Device.lost`
    stop_timeout_s: float = 10.0  # from the request to the proof of standstill
    submit_timeout_s: float = 5.0  # for the hardware to accept a client's command
    still_samples: int = 1  # samples in a row that prove standstill
    needs_stop: bool = True  # only a sensor that runs no activity may say False
    resets_faults: bool = False  # it has a fault reset that neither enables nor resumes

    def __post_init__(self) -> None:
        if self.max_age_s is not None:
            within(f"{self.name}: max_age_s", self.max_age_s, MAX_AGE_LIMIT_S)
        within(f"{self.name}: stop_timeout_s", self.stop_timeout_s, TIMEOUT_LIMIT_S)
        within(f"{self.name}: submit_timeout_s", self.submit_timeout_s, TIMEOUT_LIMIT_S)
        within(f"{self.name}: still_samples", self.still_samples, 100)
        if self.family is Family.CONTROL and not self.needs_stop:
            raise InputError(f"{self.name}: a device that can move must take part in every stop")


def within(what: str, value: float, limit: float) -> None:
    if not 0 < value <= limit:
        raise InputError(f"{what} must be above 0 and at most {limit:g}, not {value}")


class Driver(ABC):
    """All methods run on the loop and must not block; `Device.in_thread` is there for calls that do."""

    @abstractmethod
    def refresh(self) -> None:
        """Sees to it that a new sample is published, now or soon. A driver that polls need do nothing."""

    @abstractmethod
    def check(self, permit: "Permit") -> Refusal | None:
        """The last word before a command leaves, from the newest that the driver knows. Changes nothing."""

    @abstractmethod
    async def stop(self) -> None:
        """Ends all work for good, and returns once the device has the request. Safe to repeat.

        That is not yet standstill: the gate then waits for a later sample that is `quiescent`.
        """

    def reconcile(self) -> None:
        """A person has recovered the device: forget doubts and old commands. Must not enable or move it."""
        return

    async def restore(self) -> None:
        """Resets faults, powers and enables a device that is at rest. Must not resume any work."""
        return


class AbsentDriver(Driver):
    """Stands in for a driver that could not be built."""

    _REFUSAL = Refusal(Reason.DEVICE_UNAVAILABLE, "has no driver")

    def refresh(self) -> None:
        """No sample will come."""

    def check(self, permit: "Permit") -> Refusal:
        return self._REFUSAL

    async def stop(self) -> None:
        raise self._REFUSAL.error()
