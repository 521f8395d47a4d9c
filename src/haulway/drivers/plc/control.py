"""All PLC drivers of a site, on their links: the one object that the server wires in."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import msgspec

from haulway.drivers.plc.carriers import ConveyorDriver, LiftDriver, PlcCarrier
from haulway.drivers.plc.channel import RECORDS, Record
from haulway.drivers.plc.doors import DoorDriver
from haulway.drivers.plc.link import Link
from haulway.drivers.plc.machine import Surroundings
from haulway.drivers.plc.memory import MemoryLink, PlcMemory
from haulway.drivers.plc.ports import PlantNews
from haulway.drivers.plc.protocols import open_link
from haulway.drivers.plc.stations import StationDriver
from haulway.drivers.plc.stop_inputs import DevicesIn, StopInputDriver
from haulway.errors import InputError, RefusedError
from haulway.flow.ports import Carrier, CarrierReport
from haulway.journal import Journal
from haulway.safety.gate import SafetyGate
from haulway.site.model import Site
from haulway.site.plc_map import Wiring
from haulway.site.plc_signals import plc_devices

FIRST_ANSWER_S = 5.0  # after a start, before a silent PLC raises its alarm


class SignalView(msgspec.Struct, frozen=True):
    plc: str
    device: str
    signal: str
    direction: Literal["in", "out"]  # as seen from Haulway
    address: str | None  # None on a simulated device
    value: bool | int | str | None  # None while the PLC is offline
    meaning: str


class PlcView(msgspec.Struct, frozen=True):
    name: str
    url: str | None
    online: bool
    why: str


class PlcControl:
    def __init__(
        self,
        site: Site,
        journal: Journal,
        gate: SafetyGate,
        news: PlantNews,
        *,
        wirings: Sequence[Wiring] = (),
        simulated: PlcMemory | None = None,
        devices_in: DevicesIn | None = None,
    ) -> None:
        """A device is reached in `simulated` if it is there, else on its PLC, else not at all."""
        self._site, self._journal, self._gate, self._news = site, journal, gate, news
        self._timer: asyncio.TimerHandle | None = None
        self._wirings = {wiring.plc.name: wiring for wiring in wirings}
        self._links: list[Link] = [open_link(wiring, lambda: journal.writable) for wiring in wirings]
        self._link_of = links = {device: link for link in self._links for device in link.values}
        if simulated and simulated.values:
            self._links.append(MemoryLink("(simulated)", simulated))
            links.update(dict.fromkeys(simulated.values, self._links[-1]))
        if unread := [contact.name for contact in site.stop_inputs if contact.name not in links]:
            raise InputError(
                f"{site.path}: no PLC reads the stop input {unread[0]}; add a [[plc]] or give --plc"
            )
        # The order counts, since a link tells its watchers in it: stops first, then sensors, then carriers.
        self._stop_inputs = [
            StopInputDriver(
                contact, links[contact.name], gate, news.alarms, devices_in or self._fixed_devices_in
            )
            for contact in site.stop_inputs
        ]
        self._stations = {
            name: StationDriver(name, links[name], news, site.flow.debounce_s)
            for name in site.stations
            if name in links
        }
        around = Surroundings(journal, gate, news, news.alarms, links, journal.load(RECORDS, Record))
        self.carriers: dict[str, PlcCarrier] = {
            name: LiftDriver(lift, around) for name, lift in site.lifts.items() if name in links
        }
        self.carriers |= {
            name: ConveyorDriver(belt, around) for name, belt in site.conveyors.items() if name in links
        }
        self._machines = dict(self.carriers)
        self.doors = {
            name: DoorDriver(door, links[name], gate, news.alarms)
            for name, door in site.doors.items()
            if name in links
        }

    def take_in(self, carriers: Mapping[str, Carrier]) -> None:
        """Lets people call and reset those lifts of other drivers that use the same handshake."""
        self._machines |= {name: one for name, one in carriers.items() if isinstance(one, PlcCarrier)}

    def start(self) -> None:
        """Call after all devices have been registered with the gate, and the carriers attached to flow."""
        for contact in self._stop_inputs:
            contact.start()
        for device in plc_devices(self._site):
            is_carrier = device.name in self._site.lifts or device.name in self._site.conveyors
            if is_carrier and device.name not in self.carriers:
                self._news.carrier_changed(device.name, CarrierReport(available=False, why="has no PLC"))
        for link in self._links:
            link.watch("", partial(self._link_changed, link))
            link.start()
        self._timer = self._gate.loop.call_later(FIRST_ANSWER_S * self._gate.speed, self._check_links)

    def close(self) -> None:
        """Sends nothing."""
        parts: list[Link | PlcCarrier | DoorDriver] = [
            *self._links,
            *self.carriers.values(),
            *self.doors.values(),
        ]
        for part in parts:
            part.close()
        if self._timer:
            self._timer.cancel()

    def plcs(self) -> list[PlcView]:
        urls = {name: str(wiring.endpoint) for name, wiring in self._wirings.items()}
        return [PlcView(link.name, urls.get(link.name), link.online, link.why) for link in self._links]

    def signals(self, device: str | None = None) -> list[SignalView]:
        """As of the last scan."""
        if device is not None and device not in self._link_of:
            raise RefusedError("DEVICE_NOT_FOUND", f"no PLC has signals of {device!r}")
        rows: list[tuple[str, str, bool, str | None, str]] = [
            (signal.device, signal.name, signal.output, signal.address, signal.meaning)
            for wiring in self._wirings.values()
            for signal in wiring.signals
        ]
        rows += [
            (one.name, role.name, role.output, None, role.meaning)
            for one in plc_devices(self._site)
            if isinstance(self._link_of.get(one.name), MemoryLink)
            for role in one.roles
        ]
        views = []
        for owner, name, output, address, meaning in rows:
            if device in (None, owner):
                link = self._link_of[owner]
                value = link.values[owner][name] if link.online else None
                views.append(
                    SignalView(link.name, owner, name, "out" if output else "in", address, value, meaning)
                )
        return views

    def call_lift(self, lift: str, station: str, principal: str) -> None:
        carrier = self._machines.get(lift)
        if not isinstance(carrier, LiftDriver):
            raise RefusedError("DEVICE_NOT_FOUND", f"no PLC runs a lift named {lift!r}")
        carrier.call(station, principal)

    async def reset_fault(self, machine: str, principal: str) -> None:
        if machine not in self._machines:
            raise RefusedError("DEVICE_NOT_FOUND", f"no PLC runs a lift or conveyor named {machine!r}")
        await self._machines[machine].reset_fault(principal)

    def read_again(self, station: str) -> None:
        if station not in self._stations:
            raise RefusedError("STATION_NOT_FOUND", f"there is no station {station!r} with a sensor")
        self._stations[station].read_again(lambda: self._journal.writable)

    def _fixed_devices_in(self, area: str) -> Sequence[str]:
        return self._site.areas[area].devices

    def _check_links(self) -> None:
        for link in self._links:
            self._link_changed(link)

    def _link_changed(self, link: Link) -> None:
        if link.online:
            self._news.alarms.clear("plc_offline", link.name)
        else:
            remedy = "Check its power, its network and its program, and the addresses in the site file."
            self._news.alarms.sound("plc_offline", link.name, f"the PLC {link.name} {link.why}", remedy)
