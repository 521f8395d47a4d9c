"""From a site file and the files that it names to a `Site`."""

from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from haulway.site.assemble import assemble
from haulway.site.lif import read_lif
from haulway.site.model import Site
from haulway.site.names import beside
from haulway.site.plc import SignalSettings, WireType
from haulway.site.plc_map import signal_problems
from haulway.site.problems import Problems
from haulway.site.roadmap import Roadmap
from haulway.site.roadmap_builder import RoadmapBuilder
from haulway.site.roadmap_tables import read_roadmap_tables
from haulway.site.sections import LayoutFile
from haulway.site.site_file import read_site_file
from haulway.site.table import Column, read_table

SIGNALS = (
    Column("device", required=True, aliases=("deviceCode",)),
    Column("signal", required=True, aliases=("paramName",)),
    Column("address", required=True),
    Column("plc"),
    Column("type", choices={word: word for word in get_args(WireType)}),
    Column("length", int, low=1, high=240),
    Column("invert", bool, aliases=("inverted",)),
)


def load_site(path: Path | str, encoding: str | None = None) -> Site:
    """Raises InputError. `encoding` is that of its CSV files, unless the site file states one."""
    path = Path(path)
    file, problems = read_site_file(path), Problems()
    builder = RoadmapBuilder(problems)
    for layout in [file.layout] if isinstance(file.layout, str) else file.layout:
        placing = LayoutFile(file=layout) if isinstance(layout, str) else layout
        read_lif(beside(path, placing.file), placing, builder)
    encoding = file.tables.encoding or encoding
    stations = read_roadmap_tables(path, file, encoding, builder)
    roadmap = builder.finish(path)
    rows = []
    if file.tables.signals:
        source = beside(path, file.tables.signals)
        rows = list(read_table(source, SIGNALS, problems, sheet="signals", encoding=encoding))
    problems.raise_errors()
    signals = [SignalSettings(**{key: v for key, v in row.values.items() if v is not None}) for row in rows]
    typed = len(file.signal)
    file = replace(file, station=(*stations, *file.station), signal=(*file.signal, *signals))
    site = assemble(file, roadmap, path, problems)
    for index, column, cause in signal_problems(site):
        if index is not None and index >= typed:
            rows[index - typed].error(column, cause)
        else:
            problems.error(path if index is None else f"{path}, [[signal]] {index + 1}", cause)
    problems.raise_errors()
    return site


def load_layout(path: Path, problems: Problems) -> Roadmap:
    """A LIF file alone."""
    builder = RoadmapBuilder(problems)
    read_lif(path, LayoutFile(file=path.name), builder)
    roadmap = builder.finish(path)
    problems.raise_errors()
    return roadmap
