"""What the controller needs from a vehicle. A maker implements these, and nothing else.

Everything runs on one asyncio loop. A plain method returns at once. A coroutine may be cancelled at any
await, by a stop, a pause, a cancel or a time-out: it must then leave its hardware at rest, and finish the job
from there when it is called again. It fails by raising HardwareError.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from haulway.site.curves import Polyline
from haulway.vehicle.plc import Plc


class HardwareError(Exception):
    """The hardware could not do it. The message goes to fleet control as the action's result."""


class Fault(StrEnum):
    """What takes a vehicle to the state Fault. The values are the error types that it reports."""

    NAVIGATION = "navigationFault"
    LOCALIZATION = "localizationFault"
    SHELF = "shelfFault"
    BATTERY = "batteryFault"
    DRIVER = "driverFault"
    PERIPHERALS = "peripheralsFault"
    SAFETY = "safetyFault"
    COMMUNICATION = "communicationFault"


class Pose(NamedTuple):
    x: float
    y: float
    theta: float
    map_id: str


class Certainty(NamedTuple):
    """How sure the localization is of its pose."""

    score: float | None = None  # from 0, lost, to 1
    deviation_m: float | None = None


class Velocity(NamedTuple):
    forward_m_s: float
    turn_rad_s: float

    @property
    def moves(self) -> bool:
        """Below 5 mm/s and 5 mrad/s, a measured velocity is noise."""
        return abs(self.forward_m_s) > 0.005 or abs(self.turn_rad_s) > 0.005


STILL = Velocity(0.0, 0.0)


@dataclass(slots=True, eq=False)
class Stretch:
    """The way to one node. It starts where the last one ends, or near the vehicle if there is none."""

    x: float  # of its end
    y: float
    start: tuple[float, float] | None = None  # of its lane; None: wherever the vehicle is by then
    curve: Polyline | None = None  # None: straight
    reverse: bool | None = None  # tail first; None: whichever needs the lesser turn
    theta: float | None = None  # the heading to have at its end
    theta_slack_rad: float = 0.0
    speed_m_s: float = float("inf")
    turn_rad_s: float = float("inf")


class NavigationNews(Protocol):
    """Never called from inside a call to the navigation: use `loop.call_soon`."""

    def passed(self, stretch: Stretch) -> None:
        """The end of the oldest stretch is reached. `driving` is already up to date."""

    def motion_changed(self) -> None:
        """`driving` changed, other than at the end of a stretch or inside a call."""

    def failed(self, fault: Fault, cause: str) -> None: ...


class Navigation(Protocol):
    """Drives stretches in order. It must always be able to stop at the end of the last one."""

    @property
    def driving(self) -> bool: ...

    def attach(self, news: NavigationNews) -> None: ...

    def locate(self) -> Pose | None:
        """None while the vehicle is not localized."""

    def velocity(self) -> Velocity: ...

    def extend(self, stretches: Sequence[Stretch]) -> None:
        """Appends to the route. It may come in mid-drive."""

    def hold(self, held: bool) -> None:
        """While held, which it is at first, it brakes along the route and stands. The route is kept."""

    def abandon(self) -> None:
        """Brakes along the route and forgets it. Nothing is appended until the vehicle stands."""

    def limit_speed(self, speed_m_s: float) -> None: ...

    def relocate(self, pose: Pose) -> None:
        """The standing vehicle is at this pose."""


class Power(Protocol):
    """The controller's own grip on the wheels, whatever the navigation does."""

    def disable(self) -> None:
        """Zero velocity now, and no other until `enable`."""

    def enable(self) -> None: ...


class Drive(Protocol):
    """A differential drive with its localization. Only the drive gate commands it.

    It must stop by itself when the commands cease: the gate's watchdog dies with this process. If it has a
    method `certainty`, fleet control is told what that returns.
    """

    def set_velocity(self, velocity: Velocity) -> None: ...

    def set_enabled(self, enabled: bool) -> None: ...

    def velocity(self) -> Velocity | None:
        """As measured. None if the drive does not answer."""

    def locate(self) -> Pose | None: ...

    def relocate(self, pose: Pose) -> None: ...


class Cargo(NamedTuple):
    """A load, or what an order says about one."""

    load_id: str | None = None
    load_type: str | None = None
    station_name: str | None = None
    station_type: str | None = None
    height_m: float | None = None
    depth_m: float | None = None
    side: str | None = None
    device: str | None = None
    action_id: str = ""  # the same when a paused pick or drop is called again


class LoadHandler(Protocol):
    """Forks or a lifting table, for one load."""

    @property
    def loads(self) -> Sequence[Cargo] | None:
        """What it carries. None if that cannot be told, as with the lift half way: it then drives no order."""

    async def pick(self, cargo: Cargo) -> None: ...

    async def drop(self, cargo: Cargo) -> None: ...

    async def lift(self, up: bool) -> None: ...

    @property
    def table_rad(self) -> float:
        """The turntable's angle against the vehicle."""

    async def turn_table(self, angle_rad: float) -> None: ...


class Battery(Protocol):
    def percent(self) -> float: ...


class Scanner(Protocol):
    """A camera or a laser that finds things near the vehicle."""

    async def detect(self, object_type: str | None) -> str | None:
        """Names what it sees, or None."""

    async def find_station(self, name: str | None, station_type: str | None) -> Pose:
        """Where the vehicle has to stand to serve it."""


class MapStore(Protocol):
    def stored(self) -> dict[tuple[str, str], bool]:
        """Whether each map id and version on board is enabled."""

    async def download(self, map_id: str, version: str, link: str, digest: str | None) -> None: ...

    def enable(self, map_id: str, version: str) -> None:
        """Disables the other versions of that map."""

    def delete(self, map_id: str, version: str) -> None: ...


class CertificateStore(Protocol):
    async def update(self, key: str, cert: str, ca: str | None, quiet: Callable[[], Awaitable[None]]) -> str:
        """Takes three links, and says what it installed. It awaits `quiet` before it interrupts the link."""


class LogStore(Protocol):
    def write(self, lines: Sequence[str]) -> str:
        """Keeps a report, and returns its name."""


@dataclass(slots=True, kw_only=True)
class Hardware:
    """Without an optional part, the vehicle refuses the actions that need it, and does not list them."""

    navigation: Navigation
    power: Power
    plc: Plc
    battery: Battery
    load_handler: LoadHandler | None = None
    scanner: Scanner | None = None
    certainty: Callable[[], Certainty] = Certainty
    maps: MapStore | None = None
    certificates: CertificateStore | None = None
    logs: LogStore | None = None
