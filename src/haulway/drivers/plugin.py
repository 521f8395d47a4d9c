"""How a driver for fleets, lifts or conveyors plugs in.

A package names a `Builder` in the entry point group `haulway.drivers`. A site file picks it with
`driver = "NAME"`, and the server calls it once, with all the tables that name it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Protocol

from haulway.drivers.installed import load_named
from haulway.flow.ports import Carrier, CarrierNews
from haulway.journal import Journal
from haulway.safety import SafetyGate
from haulway.site.model import Conveyor, Lift, Site, VendorFleet

GROUP = "haulway.drivers"

Section = VendorFleet | Lift | Conveyor


class AlarmBell(Protocol):
    def sound(self, kind: str, subject: str, cause: str, remedy: str) -> object: ...

    def clear(self, kind: str, subject: str) -> object: ...


@dataclass(frozen=True, slots=True)
class Surroundings:
    site: Site
    journal: Journal
    gate: SafetyGate
    news: CarrierNews
    alarms: AlarmBell
    wall_s: Callable[[], float]


class Plugin(Protocol):
    @property
    def carriers(self) -> Mapping[str, Carrier]:
        """By name, one for each table."""

    def start(self) -> None:
        """Connects in the background. A device that cannot be reached is reported, never raised."""

    def close(self) -> None:
        """Ends at once and sends nothing, as a crash would."""


# It registers its devices with the gate, and raises `InputError` for wrong `options`.
Builder = Callable[[Surroundings, Sequence[Section]], Plugin]


def find_builder(site: Site, section: Section) -> Builder:
    place = f"{site.path}: {section.name}: driver"
    builder: Builder = load_named(entry_points(group=GROUP), section.driver, place, ["plc"])
    return builder
