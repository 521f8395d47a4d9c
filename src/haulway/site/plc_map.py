"""Gives every signal its PLC and its address: from the site file, or from the default register map.

Rules:
- The default map is used only on loopback or where the site file asks for it. Elsewhere its writes could
  land in registers that mean something else.
- The default map depends on the site, so it carries a checksum, which the PLC must show before it is used.
- All signals of one device lie on one PLC, since only there can they be read together.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from haulway.errors import InputError
from haulway.site.model import Site
from haulway.site.plc import Plc, SignalSettings
from haulway.site.plc_addresses import (
    READ_ONLY_AREAS,
    SCHEMES,
    Endpoint,
    Protocol,
    Signal,
    locate,
    parse_endpoint,
)
from haulway.site.plc_signals import CONVEYOR, LIFT, PLC, Device, Role, plc_devices
from haulway.site.problems import suggestion
from haulway.site.table import folded

DEFAULT_PLC = "plc"
DEFAULT_TAG_BYTES = 64
FIRST_OUTPUT_REGISTER = 40000
SHOWN_PROBLEMS = 20
SIGNAL_ALIASES = {"接驳位状态": "occupied"}

Problem = tuple[int | None, str]  # with the index into `site.signals`, if it is about one
Given = dict[str, tuple[int, SignalSettings]]  # of one device, by signal


@dataclass(slots=True)
class Wiring:
    """One PLC, and all that lies on it."""

    plc: Plc
    endpoint: Endpoint
    named_by_option: bool = False
    signals: list[Signal] = field(default_factory=list)
    map_id: int | None = None


def plan_wiring(site: Site, plc_url: str | None, any_host: bool = False) -> list[Wiring]:
    """`plc_url` is what `--plc` says. Simulated devices are left out. Without any PLC, the list is empty."""
    try:
        endpoint = None if plc_url is None else parse_endpoint(plc_url)
    except ValueError as error:
        raise InputError(f"--plc {plc_url}: {error}") from None
    planner = _Planner(site, endpoint, any_host)
    if problems := [text for _, text in planner.problems + planner.unwired]:
        more = [f"and {len(problems) - SHOWN_PROBLEMS} more"] if len(problems) > SHOWN_PROBLEMS else []
        raise InputError(f"{site.path}: " + "\n  ".join(problems[:SHOWN_PROBLEMS] + more))
    return [wiring for wiring in planner.wirings.values() if wiring.signals]


def unsensed(site: Site, wirings: list[Wiring]) -> list[str]:
    """The stations whose pallets no sensor shows, because none is fitted or no PLC reads it."""
    wired = {signal.device for wiring in wirings for signal in wiring.signals}
    return [
        name
        for name, station in site.stations.items()
        if station.sensing == "none" or not (name in wired or station.simulated)
    ]


def signal_problems(site: Site) -> list[tuple[int | None, str, str]]:
    """What is wrong whatever `--plc` will say: the row, its column and the cause."""
    if not site.signals and not site.plcs:
        return []
    planner = _Planner(site, _stand_in(site), any_host=True)
    return [(index, planner.columns.get(index, "address"), cause) for index, cause in planner.problems]


def io_rows(site: Site, plc_url: str | None) -> Iterator[Sequence[object]]:
    """With a header. The first seven columns can be read back as the site's table of signals."""
    yield "plc", "device", "signal", "address", "type", "length", "invert", "written by", "meaning"
    stand_in = _stand_in(site)
    for wiring in plan_wiring(site, plc_url or (str(stand_in) if stand_in else None), any_host=True):
        for signal in sorted(wiring.signals, key=lambda signal: signal.device != wiring.plc.name):
            at, writer = signal.at, "Haulway" if signal.output else "PLC"
            sized = at.type in ("text", "s7string") and wiring.endpoint.protocol != "opcua"
            length = at.size - 2 * (at.type == "s7string") if sized else ""
            meaning = signal.meaning + (
                f": {wiring.map_id}" if signal.name == "map_id" and wiring.map_id else ""
            )
            wire, invert = at.type if at.bit is None else "bit", "yes" if signal.invert else ""
            yield (
                wiring.plc.name,
                signal.device,
                signal.name,
                signal.address,
                wire,
                length,
                invert,
                writer,
                meaning,
            )


def _stand_in(site: Site) -> Endpoint | None:
    """A `--plc` server that speaks the protocol in which the site's addresses for it are written."""
    if any(plc.default_map and plc.url for plc in site.plcs):
        return None
    with_url = {plc.name for plc in site.plcs if plc.url}
    for row in site.signals:
        if row.plc not in with_url and (row.plc or len(with_url) != 1):
            for protocol, port in SCHEMES.values():
                try:
                    locate(protocol, row.address, "bit")
                    return Endpoint(protocol, "localhost", port)
                except ValueError:
                    continue
    return Endpoint("modbus", "localhost", 502)


class _Planner:
    def __init__(self, site: Site, endpoint: Endpoint | None, any_host: bool) -> None:
        self.site = site
        self.problems: list[Problem] = []
        self.unwired: list[Problem] = []  # those that another `--plc` might cure
        self.columns: dict[int | None, str] = {}  # of the faulty rows whose address is not the fault
        self.wirings: dict[str, Wiring] = {}
        self._rows: dict[tuple[str, str], int] = {}
        self._default: Wiring | None = None
        self._find_plcs(endpoint, any_host)
        if self.problems or not (self.wirings or site.signals):
            return
        devices = [*(Device(name, PLC) for name in self.wirings), *plc_devices(site)]
        given = self._given(devices)
        default = self._default
        mapped = [
            device for device in devices if device.roles is not PLC or self.wirings[device.name] is default
        ]
        self._defaults: dict[tuple[str, str], str] = (
            dict(_default_addresses(mapped, default.endpoint.protocol)) if default else {}
        )
        self._defaulted: list[str] = []
        # The PLCs come last: only then is it known whether the default map is in use.
        for device in sorted(devices, key=lambda device: device.roles is PLC):
            if not device.simulated:
                self._wire(device, given.get(device.name, {}))
        if default and self._defaulted:
            default.map_id = zlib.crc32("\n".join(self._defaulted).encode()) % 32767 + 1
        for wiring in self.wirings.values():
            self._check_overlaps(wiring)
            self._check_heartbeat(wiring, devices)

    def _find_plcs(self, endpoint: Endpoint | None, any_host: bool) -> None:
        plcs = list(self.site.plcs)
        main = [plc for plc in plcs if plc.url is None or plc.default_map]
        if len(main) > 1:
            self.problems.append((None, "only one [[plc]] may be without a url or have default_map = true"))
        if endpoint and not main:
            taken = {plc.name for plc in plcs} | {device.name for device in plc_devices(self.site)}
            names = (DEFAULT_PLC + "+" * extra for extra in count())
            main = [Plc(name=next(name for name in names if name not in taken))]
            plcs += main
        for plc in plcs:
            try:
                at = endpoint if endpoint and plc in main else parse_endpoint(plc.url) if plc.url else None
            except ValueError as error:
                self.problems.append((None, f"[[plc]] {plc.name}: {error}"))
                continue
            if plc.name in self.wirings:
                self.problems.append((None, f"two PLCs are named {plc.name}"))
            elif at is None:
                self.problems.append((None, f"[[plc]] {plc.name} has no url; give one, or --plc"))
            else:
                self.wirings[plc.name] = Wiring(plc, at, at is endpoint)
                if plc in main and (plc.default_map or at.on_loopback or any_host):
                    self._default = self.wirings[plc.name]
            if len({name is None for name in (plc.certificate, plc.private_key, plc.server_certificate)}) > 1:
                text = "certificate, private_key and server_certificate go together"
                self.problems.append((None, f"[[plc]] {plc.name}: {text}"))

    def _given(self, devices: list[Device]) -> dict[str, Given]:
        roles = {device.name: [role.name for role in device.roles] for device in devices}
        given: dict[str, Given] = {}
        alike: dict[str, list[str]] = {}
        for device in roles:
            alike.setdefault(folded(device), []).append(device)
        for index, row in enumerate(self.site.signals):
            name = "_".join(folded(row.signal).split())
            name = SIGNAL_ALIASES.get(name, name)
            if row.device not in roles and len(meant := alike.get(folded(row.device), [])) == 1:
                row = replace(row, device=meant[0])
            if row.device not in roles:
                near = suggestion(row.device, roles)
                self.problems.append((index, f"{row.device} is no device with signals{near}"))
                self.columns[index] = "device"
            elif name not in roles[row.device]:
                known = ", ".join(roles[row.device])
                self.problems.append((index, f"{row.device} has no signal {row.signal}; it has {known}"))
                self.columns[index] = "signal"
            elif name in given.setdefault(row.device, {}):
                self.problems.append((index, f"{row.device} {name} has two addresses"))
            else:
                given[row.device][name] = index, row
                self._rows[row.device, name] = index
        return given

    def _home(self, device: Device, given: Given) -> Wiring | None:
        if device.roles is PLC:
            return self.wirings[device.name]
        if not given:
            if self._default is None:
                cure = 'give them, set default_map = true on a [[plc]], or set a station\'s sensing = "none"'
                self.unwired.append((None, f"the signals of {device.name} have no addresses: {cure}"))
            return self._default
        index = next(iter(given.values()))[0]
        listed = [plc.name for plc in self.site.plcs] or list(self.wirings)
        names = sorted({row.plc for _, row in given.values() if row.plc}) or listed
        if len(names) == 1 and names[0] in self.wirings:
            return self.wirings[names[0]]
        choice = ", ".join(self.wirings) or "there is none; add a [[plc]] or give --plc"
        self.problems.append((index, f"the signals of {device.name} must all name one PLC ({choice})"))
        return None

    def _wire(self, device: Device, given: Given) -> None:
        if (wiring := self._home(device, given)) is None:
            return
        # An optional signal is not made up for a device that the site file describes.
        whole = bool(self._defaulted) if device.roles is PLC else not given
        for role in device.roles:
            index, row = given.get(role.name, (None, None))
            if row is None and wiring is self._default and (whole or not role.optional):
                address = self._defaults[device.name, role.name]
                row = SignalSettings(
                    device=device.name, signal=role.name, address=address, length=DEFAULT_TAG_BYTES
                )
                if device.roles is not PLC:
                    self._defaulted.append(f"{device.name}\t{role.name}\t{address}")
            if row is None:
                if not role.optional:
                    first = next(iter(given.values()))[0]
                    self.problems.append((first, f"{device.name} has no address for its signal {role.name}"))
                continue
            follows = "reads" if whole or "reads" in given else "occupied"
            try:
                wiring.signals.append(_signal(wiring.endpoint.protocol, role, row, follows))
            except ValueError as error:
                if index is None:
                    self.unwired.append((None, f"{device.name} does not fit the default register map"))
                else:
                    self.problems.append((index, f"{device.name} {role.name}: {error}"))

    def _check_overlaps(self, wiring: Wiring) -> None:
        """Inputs may share memory, as when one contact serves two areas. Outputs and the default map not."""
        open_ones: list[Signal] = []
        for signal in sorted(wiring.signals, key=lambda signal: (signal.at.area, signal.at.offset)):
            at = signal.at
            open_ones = [s for s in open_ones if s.at.area == at.area and s.at.offset + s.at.size > at.offset]
            for other in open_ones:
                # An output bit is written back with its neighbours, so these must be outputs too.
                apart = None not in (at.bit, other.at.bit) and at.bit != other.at.bit
                defaulted = any((s.device, s.name) not in self._rows for s in (other, signal))
                if defaulted or signal.output != other.output or (signal.output and not apart):
                    both = " and ".join(f"{s.device} {s.name} at {s.address}" for s in (other, signal))
                    index = self._rows.get(
                        (signal.device, signal.name), self._rows.get((other.device, other.name))
                    )
                    found = self.unwired if index is None else self.problems
                    whose = "of the default register map" if defaulted else "that Haulway writes"
                    found.append((index, f"{both} share memory {whose}"))
                    break
            open_ones = [*open_ones[-32:], signal]

    def _check_heartbeat(self, wiring: Wiring, devices: list[Device]) -> None:
        names = {(signal.device, signal.name) for signal in wiring.signals}
        runs = any((device.name, "run") in names for device in devices if device.roles in (LIFT, CONVEYOR))
        needs = dict.fromkeys(("heartbeat", "host_heartbeat") if runs else (), "runs a lift or conveyor")
        for signal in wiring.signals:
            # A PLC in STOP would show all clear for ever. An I/O module has no program, and no heartbeat.
            if signal.name in ("all_clear", "is_open") and signal.at.area != "di":
                needs.setdefault("heartbeat", f"reads {signal.device}")
        for name, why in needs.items():
            if (wiring.plc.name, name) not in names | self._rows.keys():
                self.problems.append((None, f"{wiring.plc.name} {why}, so it needs an address for {name}"))


def _signal(protocol: Protocol, role: Role, row: SignalSettings, follows: str) -> Signal:
    kind = role.kind
    if role.name in ("heartbeat", "host_heartbeat", "fault", "read_again"):  # a single bit serves as well
        at = locate(protocol, row.address, "bit", row.type)
        is_bit = row.type == "bit" if protocol == "opcua" else at.type == "bit" or at.bit is not None
        kind = "bit" if is_bit else kind
    at = locate(protocol, row.address, kind, row.type, row.length)
    if role.output and at.area in READ_ONLY_AREAS:
        raise ValueError(f"Haulway writes this signal, but {row.address} can only be read")
    if row.invert and kind != "bit":
        raise ValueError("only a bit can be inverted")
    signal = Signal(
        row.device,
        role.name,
        kind,
        role.output,
        row.address,
        at,
        row.invert,
        role.leads,
        follows if kind == "text" else None,
        role.meaning,
        role.read_back,
    )
    if at.type == "u8" and signal.needs_word:
        raise ValueError("it counts up to 32767, so it needs a word")
    return signal


def _default_addresses(devices: list[Device], protocol: Protocol) -> Iterator[tuple[tuple[str, str], str]]:
    """Every number and bit has a word to itself, in the order of the devices and their signals."""
    inputs, outputs, tags = count(), count(), count(step=DEFAULT_TAG_BYTES // 2)
    for device in devices:
        for role in device.roles:
            if protocol == "opcua":
                address = f"ns=2;s={device.name}.{role.name}"
            elif role.kind == "text":
                address = f"ir:{next(tags)}" if protocol == "modbus" else f"DB3.DBB{2 * next(tags)}"
            elif role.output:
                word = next(outputs)
                address = (
                    f"hr:{FIRST_OUTPUT_REGISTER + word}" if protocol == "modbus" else f"DB2.DBW{2 * word}"
                )
            else:
                address = f"hr:{next(inputs)}" if protocol == "modbus" else f"DB1.DBW{2 * next(inputs)}"
            yield (device.name, role.name), address
