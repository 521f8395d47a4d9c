"""`haulway check` and `haulway schema`: finding faults in a site before it runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from haulway.errors import InputError

if TYPE_CHECKING:
    from haulway.site.model import Site
    from haulway.site.problems import Problem
    from haulway.site.roadmap import Roadmap
    from haulway.site.task_list import ListedTask

ERRORS_FOUND = 2


def register(app: App) -> None:
    app.command(check)
    app.command(schema)


def check(
    file: Path,
    /,
    *,
    tasks: Path | None = None,
    plot: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    encoding: str | None = None,
    json: bool = False,
) -> int:
    """Name what can never work in a site or a layout, and what will be slow.

    Parameters
    ----------
    file
        A site file, or a LIF file alone.
    tasks
        Also check this task list, in CSV or Excel.
    plot
        Draw it with its problems marked, into this .svg file or one named after FILE.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    json
        Print one object with the problems, and the tasks as they were read.
    """
    import msgspec

    picture = _picture_path(file, plot)
    site, roadmap, listed, problems = _examine(file, tasks, encoding)
    if picture:
        from haulway.site.plot import plot as draw

        try:
            picture.write_text(draw(roadmap, problems, site), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{picture}: {error.strerror}") from error
    errors = sum(problem.severity == "error" for problem in problems)
    counts = {"nodes": len(roadmap.nodes), "edges": len(roadmap.edges), "stations": len(roadmap.docks)}
    counts |= {"stations": len(site.stations), "vehicles": len(site.vehicles)} if site else {}
    if json:
        sys.stdout.buffer.write(
            msgspec.json.encode({**counts, "problems": problems, "tasks": listed}) + b"\n"
        )
    else:
        for problem in problems:
            print(f"{problem.severity}: {problem.text}")
        counts |= {"tasks": len(listed)} if tasks else {}
        counts |= {"errors": errors, "warnings": len(problems) - errors}
        summary = ", ".join(f"{count} {what[:-1] if count == 1 else what}" for what, count in counts.items())
        print(f"{file}: {summary}" + (f"; drawn in {picture}" if picture else ""))
    return ERRORS_FOUND if errors else 0


def schema() -> None:
    """Print the JSON Schema of the site file, which gives editors completion."""
    from haulway.site.writing import schema_text

    print(schema_text(), end="")


def _examine(
    file: Path, tasks: Path | None, encoding: str | None
) -> "tuple[Site | None, Roadmap, list[ListedTask], list[Problem]]":
    from haulway.site.check import check_layout, check_site
    from haulway.site.load import load_layout, load_site
    from haulway.site.problems import Problems
    from haulway.site.task_list import read_task_list

    if file.suffix.lower() in (".json", ".lif"):
        if tasks:
            raise InputError(f"{file}: --tasks needs a site file, not a layout alone")
        roadmap = load_layout(file, gathered := Problems())
        check_layout(file, roadmap, gathered)
        return None, roadmap, [], gathered.found
    site = load_site(file, encoding)
    listed = read_task_list(tasks, site, encoding=encoding) if tasks else []
    unroutable = _without_route(site, tasks, listed) if tasks else []
    return site, site.roadmap, listed, [*unroutable, *_unusable_settings(site), *check_site(site)]


def _picture_path(file: Path, plot: list[Path] | None) -> Path | None:
    if plot is None:
        return None
    if len(plot) > 1 or any(path.suffix.lower() != ".svg" for path in plot):
        raise InputError(f"--plot takes one file name that ends in .svg, not {' '.join(map(str, plot))}")
    return plot[0] if plot else Path(f"{file.stem}.svg")


def _unusable_settings(site: "Site") -> "list[Problem]":
    """Those that only the drivers, the safety gate and the gateway can judge."""
    from haulway.drivers.plugin import find_builder
    from haulway.drivers.vda5050.options import options_of
    from haulway.drivers.vda5050.wording import Wording
    from haulway.drivers.vendor.stage import check_options
    from haulway.safety.settings import Settings
    from haulway.site.problems import Problem, unknown
    from haulway.site.site_file import convert_table
    from haulway.vda5050.versions import DIALECTS

    found: list[Problem] = []

    @contextmanager
    def noted(place: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            found.append(Problem("error", f"{place}{error}"))

    with noted():
        convert_table(site.safety, Settings, f"{site.path}, [safety]")
    if site.access.login[0] != "plain":
        found += _unfit_keys(site)
    if site.cells:
        from haulway.apps.site_cells import check_cells  # slow to import

        with noted():
            check_cells(site)
    for fleet in site.fleets.values():
        with noted(f"{site.path}, "):
            options_of(fleet)
            if (dialect := fleet.dialect or "standard") not in DIALECTS:
                raise InputError(f"[[fleet]] {fleet.name}: {unknown('dialect', dialect, DIALECTS)}")
            Wording(site, fleet, DIALECTS[dialect])
    for devices in (site.vendor_fleets, site.lifts, site.conveyors):
        for device in devices.values():
            if device.driver != "plc" or device.name in site.vendor_fleets:
                with noted():
                    find_builder(site, device)
                    check_options(site, device)
    return found


def _unfit_keys(site: "Site") -> "Iterator[Problem]":
    """Only a warning, since a copy of a site is usually kept without its secrets."""
    from haulway.api.identity import authenticator_for
    from haulway.api.transport import Tls
    from haulway.site.problems import Problem

    try:
        Tls(site.access)
        authenticator_for(site.access)
    except InputError as error:
        yield Problem("warning", f"the server would not start here: {error}")


def _without_route(site: "Site", path: Path, tasks: "list[ListedTask]") -> "list[Problem]":
    from haulway.errors import RefusedError
    from haulway.flow.network import Network
    from haulway.site.problems import MAX_ERRORS, Problem

    network, found = Network(site), []
    for task in tasks:
        try:
            network.fastest(task.source, task.destination)
        except RefusedError as refusal:
            found.append(Problem("error", f"{path}, task {task.id}: {refusal.detail}"))
    return found[:MAX_ERRORS]
