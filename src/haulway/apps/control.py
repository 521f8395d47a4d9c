"""The control side of a site, put together once: `serve`, `demo` and `sim` differ only in what they hand in.

Building reads the journal and sends nothing. `close` is a crash: after it, a new `Control` over the same
stored data may be built on the same loop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import structlog

from haulway.api.backend import AuditReader, Backend
from haulway.apps.site_cells import SiteCells
from haulway.clock import loop_speed
from haulway.drivers.mqtt.link import Link
from haulway.drivers.plc.control import PlcControl
from haulway.drivers.plc.memory import PlcMemory
from haulway.drivers.plugin import Builder, Plugin, Section, Surroundings, find_builder
from haulway.drivers.vda5050.fleet import FleetControl
from haulway.errors import InputError, RefusedError
from haulway.flow.dispatcher import Dispatcher
from haulway.flow.history import Past
from haulway.flow.ports import Carrier, CarrierReport, TaskBook
from haulway.journal import Journal
from haulway.safety import Descriptor, SafetyGate, Settings
from haulway.safety.audit import AuditLog
from haulway.safety.states import SystemState
from haulway.site.check import check_site
from haulway.site.load import load_site
from haulway.site.model import Site
from haulway.site.plc_map import Wiring, unsensed
from haulway.site.problems import FileError
from haulway.site.site_file import convert_table
from haulway.traffic.control import Traffic

log = structlog.get_logger()


def load_sound_site(path: Path, encoding: str | None = None) -> Site:
    """Refuses a site in which `haulway check` finds an error."""
    site = load_site(path, encoding)
    problems = check_site(site)
    if any(problem.severity == "error" for problem in problems):
        raise FileError(problems)
    return site


@dataclass(frozen=True, kw_only=True)
class Links:
    """How the devices are reached."""

    mqtt: Link
    wirings: Sequence[Wiring] = ()
    simulated_plc: PlcMemory | None = None
    builder_for: Callable[[Site, Section], Builder] = find_builder


class _Closable(Protocol):
    def close(self) -> None: ...


class Control:
    def __init__(
        self,
        site: Site,
        journal: Journal,
        book: TaskBook,
        links: Links,
        *,
        wall_s: Callable[[], float],
        audit: AuditLog,
    ) -> None:
        """Needs a running loop. Raises `InputError` if the site no longer fits the stored work."""
        self.site, self.journal, self.book, self.links = site, journal, book, links
        settings = convert_table(site.safety, Settings, f"{site.path}, [safety]")
        self.gate = SafetyGate(journal, wall_s, audit, settings, steady_links=not links.mqtt.real)
        in_memory = links.simulated_plc.values if links.simulated_plc else {}
        self.unsensed = [
            name
            for name in unsensed(site, list(links.wirings))
            if name not in in_memory or site.stations[name].sensing == "none"
        ]
        self.dispatcher = dispatcher = Dispatcher(
            site, journal, book, self.gate, wall_s, self.unsensed, loop_speed(), replay=not links.mqtt.real
        )
        self.traffic = Traffic(site, journal, replay=not links.mqtt.real)
        self.fleet = FleetControl(
            site,
            journal,
            self.gate,
            self.traffic,
            news=dispatcher,
            alarms=dispatcher.alarms,
            link=links.mqtt,
            wall_s=wall_s,
        )
        self.plc = PlcControl(
            site,
            journal,
            self.gate,
            dispatcher,
            wirings=links.wirings,
            simulated=links.simulated_plc,
            devices_in=self.devices_in,
        )
        self.plugins: list[Plugin] = []
        self._build_plugins(Surroundings(site, journal, self.gate, dispatcher, dispatcher.alarms, wall_s))
        self.carriers: dict[str, Carrier] = {**self.fleet.vehicles, **self.plc.carriers}
        for plugin in self.plugins:
            self.carriers |= plugin.carriers
        self.plc.take_in(self.carriers)
        for name, carrier in self.carriers.items():
            dispatcher.attach(name, carrier)
        dispatcher.interventions.reader = self.plc.read_again
        dispatcher.explainer.traffic_of = self.fleet.traffic_of
        self.cells = SiteCells(site, self.gate, simulate=not links.mqtt.real)
        self.cells.on_change(self.traffic.door)
        self.traffic.on_door = self._request_door
        for door in self.plc.doors.values():
            door.on_change.append(self.traffic.door)

    def _request_door(self, name: str, wanted: bool) -> None:
        if name in self.site.cells:
            self.cells.request(name, wanted, there=self.traffic.gates.occupied(name))
        elif door := self.plc.doors.get(name):  # one that no PLC reports stays shut
            door.request(wanted)

    def _build_plugins(self, around: Surroundings) -> None:
        site = self.site
        sections: list[Section] = [
            *site.vendor_fleets.values(),
            *site.lifts.values(),
            *site.conveyors.values(),
        ]
        by_builder: dict[Builder, list[Section]] = {}
        for section in sections:
            if section.driver != "plc" and section.name not in self.plc.carriers:
                by_builder.setdefault(self.links.builder_for(site, section), []).append(section)
        for build, its_sections in by_builder.items():
            try:
                self.plugins.append(build(around, its_sections))
            except InputError:
                raise
            except Exception as error:  # the rest of the plant, Stop and status must still come up
                self._list_as_failed(its_sections, error)

    def _list_as_failed(self, sections: Sequence[Section], error: Exception) -> None:
        log.error("a driver failed to start", driver=sections[0].driver, exc_info=error)
        why = f"has a driver that failed to start: {error!r}"
        for section in sections:
            if section.name in self.gate.devices:
                self.gate.devices[section.name].failed(why)
            else:
                self.gate.register_failed(Descriptor(section.name, section.driver), why)
            self.dispatcher.carrier_changed(section.name, CarrierReport(available=False, why=why))

    def start(self) -> None:
        """Listeners before links, and the gate last: it opens once the devices have reported."""
        self.dispatcher.start()
        self.fleet.start()
        self.plc.start()
        self.cells.start()
        for plugin in self.plugins:
            plugin.start()
        self.links.mqtt.start()
        self.gate.start()

    async def shutdown(self) -> bool:
        """Stops every device while the links are still up. True if all stand still for certain."""
        try:
            report = await self.gate.shutdown()
            await self.links.mqtt.stop()
        finally:
            self.close()
        return report.proved

    def close(self) -> None:
        """Sends nothing. Links go first, so that nothing can leave while the rest comes down."""
        parts: tuple[_Closable, ...] = (
            self.links.mqtt,
            self.plc,
            *self.plugins,
            self.fleet,
            self.traffic,
            self.dispatcher,
            self.gate,
        )
        for part in parts:
            part.close()

    def devices_in(self, area: str) -> tuple[str, ...]:
        if area not in self.site.areas:
            raise RefusedError("AREA_NOT_FOUND", f"there is no area {area!r}")
        return tuple(dict.fromkeys((*self.site.areas[area].devices, *self.fleet.vehicles_in(area))))

    def why_not_ready(self) -> str | None:
        """A stop or a latch does not count: tasks are still taken, and people must reach this server."""
        if self.gate.state in (SystemState.STARTING, SystemState.SHUTTING_DOWN):
            return f"the server is {self.gate.state.replace('_', ' ')}"
        return None if self.journal.writable else "the database cannot be written"

    def backend(self, past: Past | None = None, audit: AuditReader | None = None) -> Backend:
        """What the API works on."""
        return Backend(
            site=self.site,
            gate=self.gate,
            dispatcher=self.dispatcher,
            book=self.book,
            machines=self.plc,
            vehicles=self.fleet.views,
            fleet=self.fleet.operating,
            devices_in=self.devices_in,
            ready=self.why_not_ready,
            past=past,
            audit=audit,
        )
