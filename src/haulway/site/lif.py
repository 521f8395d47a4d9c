"""Reads the VDMA's Layout Interchange Format (LIF) 1.0 into a roadmap.

It follows the standard's text and examples, not its schema, which none of those examples passes: numbers may
be strings, `stations` may be missing, `lifVersion` is not looked at, and unknown keys are skipped. Ids hold
over the whole file, since an edge may lead into another layout. Where geometry contradicts itself the lane is
left out with a warning: a guess could send a vehicle through a rack.
"""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw

from haulway.errors import InputError
from haulway.site.curves import Nurbs
from haulway.site.problems import Problems, read_utf8
from haulway.site.roadmap import Action, EdgeUse, Frame, Node, NodeUse, Rotation
from haulway.site.roadmap_builder import RoadmapBuilder
from haulway.site.sections import Coordinate, LayoutFile
from haulway.site.site_file import explain

MAX_LIF_BYTES = 512 << 20

Id = Annotated[str, Meta(min_length=1, max_length=200)] | int
Radians = Annotated[float, Meta(ge=-6.3, le=6.3)]  # so degrees are caught
Limit = Annotated[float, Meta(ge=0, le=1e6)]
Use = TypeVar("Use")


class Part(msgspec.Struct, rename="camel", gc=False):
    pass


class Position(Part):
    x: Coordinate
    y: Coordinate
    weight: float | None = None


class Parameter(Part):
    key: str
    value: Any


class LifAction(Part):
    action_type: str
    blocking_type: Literal["NONE", "SOFT", "HARD"] = "HARD"
    requirement_type: Literal["REQUIRED", "CONDITIONAL", "OPTIONAL"] | None = None
    action_parameters: list[Parameter] | None = None


class NodeProperty(Part):
    vehicle_type_id: Id
    theta: Radians | None = None
    actions: list[LifAction] | None = None


class Trajectory(Part):
    knot_vector: list[float]
    control_points: list[Position]
    degree: int = 1


class LoadRestriction(Part):
    unloaded: bool = True
    loaded: bool = True
    load_set_names: list[str] | None = None


class EdgeProperty(Part):
    vehicle_type_id: Id
    vehicle_orientation: Radians | None = None
    orientation_type: Literal["TANGENTIAL", "GLOBAL"] | None = None
    rotation_allowed: bool | None = None
    rotation_at_start_node_allowed: Rotation | None = None
    rotation_at_end_node_allowed: Rotation | None = None
    max_speed: Annotated[float, Meta(ge=0.001, le=1e6)] | None = None
    max_rotation_speed: Limit | None = None
    min_height: Limit | None = None
    max_height: Limit | None = None
    load_restriction: LoadRestriction | None = None
    trajectory: Trajectory | None = None
    actions: list[LifAction] | None = None


# Most nodes and edges repeat the same few properties, so those stay raw and each spelling is decoded once.
class LifNode(Part):
    node_id: Id
    node_position: Position
    vehicle_type_node_properties: Raw
    map_id: Id | None = None


class LifEdge(Part):
    edge_id: Id
    start_node_id: Id
    end_node_id: Id
    vehicle_type_edge_properties: Raw


class LifStation(Part):
    station_id: Id
    interaction_node_ids: list[Id]
    station_height: Limit | None = None
    station_position: Position | None = None


class Layout(Part):
    layout_id: Id
    nodes: list[LifNode]
    edges: list[LifEdge] | None = None
    stations: list[LifStation] | None = None


class Document(Part):
    layouts: list[Layout]


def read_lif(path: Path, placing: LayoutFile, builder: RoadmapBuilder) -> None:
    text = read_utf8(path, MAX_LIF_BYTES)
    try:
        document = msgspec.json.decode(text, type=Document, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: it is not a LIF 1.0 layout: {explain(error)}") from error
    except msgspec.DecodeError as error:
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode().count(b"\n", 0, int(at[1]) if at else None) + 1
        raise InputError(f"{path}, line {line}: {error}") from error
    except RecursionError:
        raise InputError(f"{path}: it is nested far deeper than a layout is") from None
    if not any(layout.nodes for layout in document.layouts):
        raise InputError(f"{path}: it has no nodes")
    reader = _Reader(path, placing, builder)
    for layout in document.layouts:
        for node in layout.nodes:
            reader.add_node(node, str(layout.layout_id if node.map_id is None else node.map_id))
    for layout in document.layouts:
        for edge in layout.edges or ():
            reader.add_edge(edge)
        for station in layout.stations or ():
            reader.add_station(station)
    reader.add_frames()


class _Reader:
    def __init__(self, path: Path, placing: LayoutFile, builder: RoadmapBuilder) -> None:
        self.path, self.placing, self.builder = path, placing, builder
        self.problems: Problems = builder.problems
        self.frame = Frame("", "", placing.x, placing.y, math.radians(placing.rotation_deg), placing.prefix)
        self.node_uses: dict[bytes, Mapping[str, NodeUse]] = {}
        self.edge_uses: dict[bytes, Mapping[str, EdgeUse]] = {}
        self.maps_of_type: dict[tuple[str, str], None] = {}
        builder.begin_file()

    def add_node(self, node: LifNode, own_map: str) -> None:
        place = f"{self.path}, node {node.node_id}"
        uses = self._uses(node.vehicle_type_node_properties, self.node_uses, self._node_uses, place)
        x, y, _ = self.frame.to_site(node.node_position.x, node.node_position.y)
        site_map = self.placing.maps.get(own_map, own_map)
        self.builder.add_node(place, Node(f"{self.frame.prefix}{node.node_id}", site_map, x, y, uses))
        for vehicle_type in uses:
            self.maps_of_type[vehicle_type, own_map] = None

    def add_edge(self, edge: LifEdge) -> None:
        place, prefix = f"{self.path}, edge {edge.edge_id}", self.frame.prefix
        uses = self._uses(edge.vehicle_type_edge_properties, self.edge_uses, self._edge_uses, place)
        start, end = f"{prefix}{edge.start_node_id}", f"{prefix}{edge.end_node_id}"
        self.builder.add_edge(place, f"{prefix}{edge.edge_id}", start, end, uses)

    def add_station(self, station: LifStation) -> None:
        at = station.station_position
        self.builder.add_station(
            f"{self.path}, station {station.station_id}",
            str(station.station_id),
            [f"{self.frame.prefix}{node}" for node in station.interaction_node_ids],
            station.station_height,
            self.frame.to_site(at.x, at.y)[:2] if at else None,
        )

    def add_frames(self) -> None:
        for vehicle_type, own_map in self.maps_of_type:
            site_map = self.placing.maps.get(own_map, own_map)
            frame = msgspec.structs.replace(self.frame, own_map=own_map, site_map=site_map)
            self.builder.add_frame(str(self.path), vehicle_type, frame)

    def _uses(
        self,
        raw: Raw,
        known: dict[bytes, Mapping[str, Use]],
        decode: Callable[[bytes], Mapping[str, Use]],
        place: str,
    ) -> Mapping[str, Use]:
        spelling = bytes(raw)
        if spelling not in known:
            try:
                known[spelling] = decode(spelling)
            except msgspec.ValidationError as error:
                angle = "; angles are in radians" if "6.3" in str(error) else ""
                self.problems.error(place, f"vehicle type properties{explain(error)}{angle}")
                return {}
            except ValueError as error:
                self.problems.error(place, f"its trajectory is no curve: {error}")
                return {}
        return known[spelling]

    def _node_uses(self, spelling: bytes) -> Mapping[str, NodeUse]:
        return {
            str(each.vehicle_type_id): NodeUse(self._heading(each.theta), _actions(each.actions))
            for each in msgspec.json.decode(spelling, type=list[NodeProperty], strict=False)
        }

    def _edge_uses(self, spelling: bytes) -> Mapping[str, EdgeUse]:
        properties = msgspec.json.decode(spelling, type=list[EdgeProperty], strict=False)
        return {str(each.vehicle_type_id): self._edge_use(each) for each in properties}

    def _edge_use(self, given: EdgeProperty) -> EdgeUse:
        loads, orientation = given.load_restriction or LoadRestriction(), given.vehicle_orientation
        return EdgeUse(
            orientation=self._heading(orientation) if given.orientation_type == "GLOBAL" else orientation,
            orientation_type=given.orientation_type or "TANGENTIAL",
            rotation_allowed=bool(given.rotation_allowed),
            rotation_at_start=given.rotation_at_start_node_allowed or "BOTH",
            rotation_at_end=given.rotation_at_end_node_allowed or "BOTH",
            max_speed_m_s=given.max_speed,
            max_rotation_rad_s=given.max_rotation_speed,
            min_height_m=given.min_height,
            max_height_m=given.max_height,
            unloaded=loads.unloaded,
            loaded=loads.loaded,
            load_sets=tuple(loads.load_set_names or ()),
            curve=self._curve(given.trajectory) if given.trajectory else None,
            actions=_actions(given.actions),
        )

    def _heading(self, theta: float | None) -> float | None:
        return None if theta is None else self.frame.to_site(0, 0, theta)[2]

    def _curve(self, given: Trajectory) -> Nurbs:
        points = tuple(
            (*self.frame.to_site(point.x, point.y)[:2], 1.0 if point.weight is None else point.weight)
            for point in given.control_points
        )
        return Nurbs(given.degree, tuple(given.knot_vector), points)


def _actions(given: list[LifAction] | None) -> tuple[Action, ...]:
    return tuple(
        Action(
            each.action_type,
            each.blocking_type,
            each.requirement_type or "CONDITIONAL",
            tuple(
                (p.key, p.value if isinstance(p.value, str) else msgspec.json.encode(p.value).decode())
                for p in each.action_parameters or ()
            ),
        )
        for each in given or ()
    )
