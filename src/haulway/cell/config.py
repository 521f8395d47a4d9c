"""A cell's file, exactly as it is typed, and what a driver is built from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, field

from haulway.safety import Settings
from haulway.site.access import Access
from haulway.site.sections import Name, Options, Section
from haulway.site.site_file import convert_table

SIMULATED = "simulated"
KINDS = ("arm", "agv", "motor", "hand", "head", "camera", "ptz", "microphone", "speaker", "battery")

Shape = TypeVar("Shape", bound=Struct)
DeviceName = Annotated[str, Meta(pattern=r"^[\w#:-]{1,64}(?![\s\S])")]  # a dot joins a part to its whole


class DeviceSection(Section, frozen=True, kw_only=True):
    name: DeviceName
    driver: Name
    options: Options = field(default_factory=dict)


class ArmSection(DeviceSection, frozen=True, kw_only=True):
    power_on_after_emergency_stop: bool = False
    motor: tuple[DeviceSection, ...] = ()  # its joints from the base on, for the driver "motors"


class CellFile(Section, frozen=True, kw_only=True):
    """A work cell. Paths are relative to this file."""

    name: Name = "cell"
    interlocked: bool = False  # its arms move only while a site says that no vehicle is there
    arm: tuple[ArmSection, ...] = ()
    agv: tuple[DeviceSection, ...] = ()
    motor: tuple[DeviceSection, ...] = ()
    hand: tuple[DeviceSection, ...] = ()
    head: tuple[DeviceSection, ...] = ()
    camera: tuple[DeviceSection, ...] = ()
    ptz: tuple[DeviceSection, ...] = ()
    microphone: tuple[DeviceSection, ...] = ()
    speaker: tuple[DeviceSection, ...] = ()
    battery: tuple[DeviceSection, ...] = ()
    safety: Settings = Settings()
    access: Access = Access()

    def devices(self) -> Iterator[tuple[str, DeviceSection]]:
        """Each with its kind."""
        for kind in KINDS:
            for section in getattr(self, kind):
                yield kind, section


@dataclass(frozen=True, slots=True)
class Mount:
    """What a driver is called with, on the running loop. It returns its port, and opens no link yet."""

    name: str
    options: Mapping[str, Any]
    folder: Path = Path()  # of the cell's file
    place: str = "options"  # for messages

    def read(self, shape: type[Shape]) -> Shape:
        """The options. Raises InputError with each unknown key and each wrong value."""
        return convert_table(self.options, shape, self.place)
