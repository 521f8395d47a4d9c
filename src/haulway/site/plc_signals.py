"""The signals that each kind of device has. The order within a table is the default register map's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from haulway.site.model import Site
from haulway.site.plc_addresses import Kind


@dataclass(frozen=True, slots=True)
class Role:
    name: str
    kind: Kind
    meaning: str
    output: bool = False
    optional: bool = False
    leads: bool = False
    read_back: bool = False


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    roles: tuple[Role, ...]
    simulated: bool = False


_ANSWER = (
    Role("ack", "number", "seq of the last command taken; 0 after a restart", leads=True),
    Role("done", "number", "seq of the last command ended; set after result", leads=True),
    Role("result", "number", "1 done, 2 stopped, 3 no pallet, 4 no room, 5 not possible"),
    Role("straddling", "bit", "a pallet lies on the sill; from a sensor, or kept through a restart"),
)
_COMMAND = (
    Role("command", "number", "1 continue, 2 go to, 3 take in, 4 hand out, 5 reset", output=True),
    Role("seq", "number", "written last; act only if it is the one after ack", output=True),
)
_MACHINE = (
    Role(
        "enabled",
        "bit",
        "set by a command taken with run on; cleared by run off, a fault or manual mode",
    ),
    Role("moving", "bit", "a drive turns"),
    Role("loaded", "bit", "a pallet is on board"),
    Role("automatic", "bit", "switched to automatic mode"),
    Role("emergency_stop", "bit", "an emergency stop or a guard is open"),
    Role("fault", "number", "0, or the code of the fault"),
)
_RUN = Role("run", "bit", "off: halt, and end every command as stopped", output=True)


def _at_end(end: str, roles: tuple[Role, ...]) -> tuple[Role, ...]:
    return tuple(replace(role, name=f"{end}_{role.name}") for role in roles)


PLC = (
    Role("heartbeat", "number", "changes at least twice a second while the program runs", optional=True),
    Role("map_id", "number", "a constant, which ties the program to this register map", optional=True),
    Role(
        "host_heartbeat", "number", "changes twice a second; after 3 s without, take no command", True, True
    ),
)
LIFT = (
    *_ANSWER,
    *_MACHINE,
    Role("floor", "number", "the landing at which the car stands, from 1; 0 between landings"),
    _RUN,
    Role("target", "number", "the landing that the command is for, from 1", output=True),
    *_COMMAND,
)
CONVEYOR = (
    *_at_end("in", _ANSWER),
    *_at_end("out", _ANSWER),
    *_MACHINE,
    Role("room", "bit", "it can take another pallet in"),
    Role("at_end", "bit", "a pallet waits at the end"),
    _RUN,
    *_at_end("in", _COMMAND),
    *_at_end("out", _COMMAND),
)
DOOR = (
    Role("is_open", "bit", "fully open, and held open by the request"),
    Role("fault", "number", "0, or the code of the fault", optional=True),
    Role("open", "bit", "open and stay open, also without the heartbeat", output=True, read_back=True),
)
STOP_INPUT = (Role("all_clear", "bit", "on while all is well; off, for at least 3 s, stops the area"),)
SENSOR = (Role("occupied", "bit", "a pallet is on the station"),)
READER = (
    *SENSOR,
    Role("reads", "number", "counts up after each read, and after the tag is cleared", optional=True),
    Role("tag", "text", "the pallet's code; empty without a pallet or a read"),
    Role("read_again", "number", "when it changes, read the tag again", output=True, optional=True),
)


def plc_devices(site: Site) -> Iterator[Device]:
    """Stations come last, so that adding one moves no machine's registers."""
    for lift in site.lifts.values():
        if lift.driver == "plc":
            yield Device(lift.name, LIFT, lift.simulated)
    for conveyor in site.conveyors.values():
        if conveyor.driver == "plc":
            yield Device(conveyor.name, CONVEYOR, conveyor.simulated)
    for door in site.doors.values():
        yield Device(door.name, DOOR, door.simulated)
    for contact in site.stop_inputs:
        yield Device(contact.name, STOP_INPUT, contact.simulated)
    for station in site.stations.values():
        if station.sensing != "none":
            yield Device(station.name, READER if station.sensing == "reader" else SENSOR, station.simulated)
