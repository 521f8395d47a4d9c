"""The work cells that a site file lists: each is a device of the site's gate, and a door to its traffic."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from haulway.cell.cell import Cell
from haulway.cell.config import CellFile
from haulway.cell.interlock import Claim
from haulway.cell.joined import CellLink, JoinedCell, LocalLink
from haulway.errors import InputError
from haulway.safety import SafetyGate
from haulway.sim.cell.workshop import one_of_each
from haulway.site import sections
from haulway.site.model import Site
from haulway.site.site_file import convert_table, read_settings

if TYPE_CHECKING:
    from haulway.api.rpc.service import Service


class SiteCells:
    """Closing the gate closes them."""

    def __init__(self, site: Site, gate: SafetyGate, *, simulate: bool) -> None:
        self._site, self._gate, self._simulate = site, gate, simulate
        self.local: dict[str, Cell] = {}  # those that this process runs
        self.joined = {
            name: JoinedCell(gate, name, self._link(section), interlocked=bool(section.stations))
            for name, section in site.cells.items()
        }

    def _link(self, section: sections.Cell) -> CellLink:
        from haulway.api.rpc.cell_link import (
            LinkOptions,
            RemoteLink,
        )  # slow to import; most sites have no cell
        from haulway.apps.cell import drivers

        place, simulate = f"{self._site.path}, [[cell]] {section.name}", self._simulate or section.simulated
        for fleet in self._site.vendor_fleets.values():
            for station in (each for each in section.stations if each in fleet.stations):
                cause = (
                    f"the fleet {fleet.name} has its own traffic control, so nobody can tell when it is there"
                )
                raise InputError(f"{place}: {station} cannot be interlocked: {cause}")
        options = convert_table(section.options, LinkOptions if section.address else sections.Section, place)
        if isinstance(options, LinkOptions) and section.address and not simulate:
            try:
                return RemoteLink(section.address, options, self._site.path.parent)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        path = Path(section.config) if section.config else None
        file = read_settings(path, CellFile) if path else one_of_each()
        if (file.safety, file.access) != (CellFile().safety, CellFile().access):
            raise InputError(
                f"{path}: the site runs this cell, so [safety] and [access] belong in the site's file"
            )
        if file.interlocked and not section.stations:
            raise InputError(f"{place}: {path} says that it is interlocked, so it needs `stations`")
        file = replace(file, name=section.name, interlocked=bool(section.stations))
        cell = self.local[section.name] = Cell(
            self._gate, file, drivers(simulate=simulate), path, within_site=True
        )
        return LocalLink(cell)

    def on_change(self, door_changed: Callable[[str, bool], object]) -> None:
        for cell in self.joined.values():
            if self._site.cells[cell.name].stations:
                cell.on_change.append(door_changed)

    def request(self, name: str, wanted: bool, *, there: bool = False) -> None:
        """From traffic: a vehicle wants to be at one of the cell's stations, or is `there`."""
        self.joined[name].claim(Claim.OCCUPIED if there else Claim.WANTED if wanted else Claim.CLEAR)

    def services(self) -> "list[Service]":
        """For the site's gRPC listener."""
        if not self.local:
            return []
        from haulway.api.rpc.cell_services import cell_services

        return cell_services(list(self.local.values()))

    def start(self) -> None:
        for cell in self.local.values():
            cell.start()
        for joined in self.joined.values():
            joined.start()


def check_cells(site: Site) -> None:
    """Raises InputError as the server's start would. It builds the drivers, and opens no link."""

    async def build() -> None:
        SiteCells(site, SafetyGate(), simulate=False)

    if site.cells:
        asyncio.run(build())
