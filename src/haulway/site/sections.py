"""The tables of a site file, exactly as they are typed. The JSON Schema is generated from them.

Constructors do not validate: the bounds hold for what `load_site` has read. A table's docstring and the
descriptions below are what an editor shows.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*(?![\s\S])")]
Globs = Annotated[tuple[Name, ...], Meta(description="Names, in which * ? and [1-3] are wildcards")]
Size = Annotated[float, Meta(ge=0.01, le=1000)]
Seconds = Annotated[float, Meta(ge=0, le=1e7)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Coordinate = Annotated[float, Meta(ge=-1e8, le=1e8)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]
Count = Annotated[int, Meta(ge=1, le=10_000)]
Options = Annotated[dict[str, Any], Meta(description="Settings of the driver, which checks them")]
Simulated = Annotated[bool, Meta(description="The server simulates it, among devices that are real")]
Sensing = Literal["reader", "sensor", "none"]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Vehicle(Section, frozen=True, kw_only=True):
    """One vehicle. `start` is the node where the simulator puts it; a real one reports where it is."""

    serial: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,100}(?![\s\S])")]  # as VDA 5050 allows in topics
    start: Name | None = None
    start_deg: Degrees | None = None
    battery_percent: Percent = 100  # at the start of a simulation
    simulated: Simulated = False


class Battery(Section, frozen=True, kw_only=True):
    """When vehicles charge. The simulator also uses the two durations."""

    low_percent: Percent = 25  # below it, a vehicle finishes its leg and goes to charge
    resume_percent: Percent = 60  # from here on it may be called off the charger
    idle_percent: Percent = 80  # below it, a vehicle without work charges
    driving_h: Size = 8  # from full to empty
    charging_h: Size = 1.5  # from empty to full


class Fleet(Section, frozen=True, kw_only=True):
    """VDA 5050 vehicles of one type, steered over the roadmap. `name` is the layout's vehicleTypeId."""

    name: Name
    driver: Literal["vda5050"] = "vda5050"
    manufacturer: Annotated[str, Meta(pattern=r"^[^/+#$\x00-\x1f]{1,100}(?![\s\S])")] = "haulway"
    version: Literal["2.0.0", "2.1.0", "3.0.0"] = "2.1.0"  # of VDA 5050
    dialect: Name | None = None
    action_parameters: dict[str, Any] = {}  # sent with every pick and drop
    length_m: Size
    width_m: Size
    load_length_m: Size | None = None  # of a pallet, centred on the vehicle, if it overhangs
    load_width_m: Size | None = None
    load_set: Name | None = None  # what the layout's load restrictions call this fleet's pallets
    speed_m_s: Size
    acceleration_m_s2: Size
    turn_deg_s: Size
    pick_s: Seconds
    drop_s: Seconds
    battery: Battery | None = None  # without it, vehicles are never sent to charge
    vehicles: tuple[Vehicle, ...] = ()
    options: Options = {}
    simulated: Simulated = False

    def footprint_m(self, loaded: bool) -> tuple[float, float]:
        """Length and width of the rectangle centred on the pose."""
        if not loaded:
            return self.length_m, self.width_m
        return max(self.length_m, self.load_length_m or 0), max(self.width_m, self.load_width_m or 0)


class Trip(Section, frozen=True, kw_only=True):
    """A rough driving time between stations, in either direction. The first that matches applies."""

    source: Globs = field(name="from")
    destination: Globs = field(name="to")
    travel_s: Seconds


class VendorFleet(Section, frozen=True, kw_only=True):
    """A fleet with its own traffic control, which needs no roadmap. It carries between all its stations."""

    name: Name
    driver: Annotated[Name, Meta(examples=["hikrobot", "seer", "http"])]
    stations: Annotated[tuple[Name, ...], Meta(min_length=2)]  # globs among them are expanded on loading
    travel_s: Seconds = 60  # between stations that no trip matches
    trips: tuple[Trip, ...] = ()
    pick_s: Seconds = 10
    drop_s: Seconds = 10
    transports: Count = 1  # how many run at once
    options: Options = {}
    simulated: Simulated = False


class Lift(Section, frozen=True, kw_only=True):
    """A hoist for one pallet. `stations` are its landings, from bottom to top."""

    name: Name
    stations: Annotated[tuple[Name, ...], Meta(min_length=2)]
    transfer_s: Seconds
    start_stop_s: Seconds
    floor_s: Seconds
    driver: Annotated[Name, Meta(examples=["plc", "http"])] = "plc"
    options: Options = {}
    simulated: Simulated = False

    def ride_s(self, source: str, destination: str) -> float:
        floors = abs(self.stations.index(source) - self.stations.index(destination))
        return self.start_stop_s + self.floor_s * floors if floors else 0.0


class Conveyor(Section, frozen=True, kw_only=True):
    """A belt from one station to another; first in, first out."""

    name: Name
    source: Name = field(name="from")
    destination: Name = field(name="to")
    capacity: Count
    travel_s: Seconds
    driver: Name = "plc"
    options: Options = {}
    simulated: Simulated = False


class StationSettings(Section, frozen=True, kw_only=True):
    """What a layout cannot say about a station. `name` may be a glob; later tables override earlier ones."""

    name: Name
    buffer: bool | None = None  # a pallet may be parked here on its way
    sensing: Sensing | None = None
    reject: bool | None = None  # wrong and unknown pallets may be sent here
    nodes: tuple[Name, ...] | None = None  # replaces the layout's interaction nodes
    map: Name | None = None  # these three place a station that has no node, for drawing and for areas
    x: Coordinate | None = None
    y: Coordinate | None = None
    simulated: Simulated | None = None


class Via(Section, frozen=True, kw_only=True):
    """A compulsory stop for tasks whose source and destination match. Several apply in file order."""

    source: Globs = field(name="from")
    destination: Globs = field(name="to")
    station: Name


class ChargerSettings(Section, frozen=True, kw_only=True):
    """A charger that the layout does not mark with a startCharging action."""

    node: Name
    fleets: tuple[Name, ...] = ()  # none: every fleet that may use the node


class AreaSettings(Section, frozen=True, kw_only=True):
    """A named part of the site, to close, lock or stop: all that matches a glob or lies in the rectangle."""

    name: Name
    nodes: Globs = ()
    stations: Globs = ()
    devices: Globs = ()  # vehicles, fleets, lifts, conveyors, doors and cells
    maps: Globs = ()  # limits the rectangle to these maps; without one, takes them whole
    rectangle: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = (
        None  # x, y, x, y of two corners
    )


class DoorSettings(Section, frozen=True, kw_only=True):
    """A door across lanes. No vehicle is let onto them until its PLC reports it open."""

    name: Name
    between: tuple[Name, Name] | None = None  # two nodes: every edge that joins them, either way
    edges: Globs = ()
    open_s: Seconds = 5
    simulated: Simulated = False


class FloorPlan(Section, frozen=True, kw_only=True):
    """A picture under a map in the console. x and y are its lower left corner."""

    name: Name  # the mapId
    image: Name  # a full path, once loaded
    x: Coordinate = 0
    y: Coordinate = 0
    width_m: Annotated[float, Meta(gt=0, le=1e6)]


class Cell(Section, frozen=True, kw_only=True):
    """A work cell that joins StopAll. It runs at `address`, or the server runs it from `config`."""

    name: Name
    address: Name | None = None  # HOST:PORT of its gRPC server
    config: Name | None = None  # a full path, once loaded
    stations: tuple[Name, ...] = ()  # interlocked: a vehicle here and a moving arm exclude each other
    options: Options = {}
    simulated: Simulated = False


class FlowSettings(Section, frozen=True, kw_only=True):
    """Limits of dispatch."""

    occupied_too_long_s: Seconds = 1800
    debounce_s: Seconds = 0.5  # a sensor must hold its value for this long
    unmatched_s: Seconds = 30  # a pallet without a task, or without a tag read, raises an alarm after this
    max_open_tasks: Annotated[int, Meta(ge=1, le=10_000_000)] = 100_000


class LayoutFile(Section, frozen=True, kw_only=True):
    """One of several LIF files. It is turned about its origin first, then shifted."""

    file: Name
    x: Coordinate = 0
    y: Coordinate = 0
    rotation_deg: Degrees = 0
    prefix: str = ""  # goes before its node and edge ids, where two files use the same ones
    maps: dict[str, Name] = {}  # its mapId -> the site's


class Tables(Section, frozen=True, kw_only=True):
    """CSV or Excel files that hold a roadmap, beside a layout or in place of one, and signal addresses."""

    nodes: Name | None = None
    lanes: Name | None = None
    stations: Name | None = None
    signals: Name | None = None
    encoding: Name | None = None
