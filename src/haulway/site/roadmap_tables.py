"""Nodes, lanes and stations from spreadsheets, for a site that has no LIF file or adds to one."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from haulway.site.names import beside
from haulway.site.roadmap import EdgeUse, Node, NodeUse
from haulway.site.roadmap_builder import RoadmapBuilder
from haulway.site.sections import StationSettings
from haulway.site.site_file import SiteFile
from haulway.site.table import Column, Row, read_table

DEFAULT_MAP = "L1"
FAR_M = 1e8
FACING = {"any": None, "forward": 0.0, "reverse": math.pi}

FLEETS = Column("fleets", aliases=("fleet", "vehicleTypeId", "vehicle types"))
MAP = Column("map", aliases=("mapId", "floor"))
NODES = (
    Column("node", required=True, aliases=("nodeId", "id", "name")),
    Column("x", float, required=True, aliases=("x_m",), low=-FAR_M, high=FAR_M),
    Column("y", float, required=True, aliases=("y_m",), low=-FAR_M, high=FAR_M),
    Column("heading_deg", float, low=-360, high=360),
    MAP,
    FLEETS,
)
LANES = (
    Column("from", required=True, aliases=("startNodeId", "start")),
    Column("to", required=True, aliases=("endNodeId", "end")),
    Column("two_way", bool, aliases=("bidirectional",)),
    Column("speed_m_s", float, aliases=("maxSpeed",), low=0.001, high=1000),
    Column("facing", choices={word: word for word in FACING}),
    FLEETS,
)
STATIONS = (
    Column("station", required=True, aliases=("stationId", "positionCode", "name", "接驳位", "编码")),
    Column("nodes", aliases=("node", "interactionNodeIds")),
    Column("buffer", bool),
    Column("reject", bool),
    Column("sensing", choices={word: word for word in ("reader", "sensor", "none")}),
    Column("height_m", float, aliases=("stationHeight",), low=0, high=1000),
    Column("x", float, aliases=("x_m",), low=-FAR_M, high=FAR_M),
    Column("y", float, aliases=("y_m",), low=-FAR_M, high=FAR_M),
    MAP,
)


def read_roadmap_tables(
    path: Path, file: SiteFile, encoding: str | None, builder: RoadmapBuilder
) -> list[StationSettings]:
    """Adds to the builder. Returns what the table of stations says beyond their nodes."""
    fleets = [fleet.name for fleet in file.fleet]

    def rows(name: str | None, sheet: str, columns: Sequence[Column]) -> Iterator[Row]:
        if name:
            source = beside(path, name)
            table = read_table(source, columns, builder.problems, sheet=sheet, encoding=encoding)
            yield from (row for row in table if row[columns[0].name] is not None)

    builder.begin_file()
    for row in rows(file.tables.nodes, "nodes", NODES):
        heading = row["heading_deg"]
        use = NodeUse(theta=None if heading is None else math.radians(heading))
        uses = dict.fromkeys(_listed(row, "fleets", "fleet", fleets) or fleets, use)
        builder.add_node(
            row.place("node"),
            Node(row["node"], row["map"] or DEFAULT_MAP, row["x"] or 0.0, row["y"] or 0.0, uses),
        )
    for row in rows(file.tables.lanes, "lanes", LANES):
        _add_lane(row, fleets, builder)
    settings = []
    for row in rows(file.tables.stations, "stations", STATIONS):
        nodes = _listed(row, "nodes", "node", builder.nodes)
        builder.add_station(row.place("station"), row["station"], nodes, row["height_m"])
        given = {key: row[key] for key in ("buffer", "reject", "sensing", "map", "x", "y")}
        settings.append(StationSettings(name=row["station"], **given))
    return settings


def _add_lane(row: Row, fleets: Collection[str], builder: RoadmapBuilder) -> None:
    start, end = (row.one_of(column, "node", builder.nodes) for column in ("from", "to"))
    if start is None or end is None:
        return
    both = [fleet for fleet in builder.nodes[start].uses if fleet in builder.nodes[end].uses]
    use = EdgeUse(orientation=FACING[row["facing"] or "any"], max_speed_m_s=row["speed_m_s"])
    uses = dict.fromkeys(_listed(row, "fleets", "fleet", fleets) or both, use)
    for a, b in [(start, end), (end, start)] if row["two_way"] else [(start, end)]:
        edge = f"{a}>{b}"
        if edge in builder.edges and builder.edges[edge].uses.keys().isdisjoint(uses):
            builder.edges_in_file.discard(edge)  # a row for each fleet, such as with other speeds
        builder.add_edge(row.place("from"), edge, a, b, uses)


def _listed(row: Row, column: str, kind: str, known: Collection[str]) -> list[str]:
    """Several names in one cell, parted by commas, semicolons or bars."""
    text = row[column] or ""
    parts = [text] if text in known else [part.strip() for part in re.split("[,;|]", text) if part.strip()]
    return [name for part in parts if (name := row.one_of(column, kind, known, part))]
