"""Where vehicles may drive: nodes, and one-way edges between them, in metres and radians.

As in LIF, a vehicle type (here: a fleet's name) may use a node or an edge only if it has an entry in its
`uses`. Two nodes may be joined by several edges, and may lie on the same spot.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import msgspec

from haulway.site.curves import Nurbs, Polyline

Rotation = Literal["NONE", "CW", "CCW", "BOTH"]


class Action(msgspec.Struct, frozen=True):
    """A REQUIRED action goes into every order over its node or edge. The others show what is possible."""

    type: str
    blocking: Literal["NONE", "SOFT", "HARD"] = "HARD"
    requirement: Literal["REQUIRED", "CONDITIONAL", "OPTIONAL"] = "CONDITIONAL"
    parameters: tuple[tuple[str, str], ...] = ()


class NodeUse(msgspec.Struct, frozen=True, gc=False):
    theta: float | None = None  # the heading that the vehicle must have on the node
    actions: tuple[Action, ...] = ()


class EdgeUse(msgspec.Struct, frozen=True, gc=False):
    orientation: float | None = None  # None: nose or tail first
    orientation_type: Literal["TANGENTIAL", "GLOBAL"] = "TANGENTIAL"
    rotation_allowed: bool = False  # while on the edge
    rotation_at_start: Rotation = "BOTH"
    rotation_at_end: Rotation = "BOTH"
    max_speed_m_s: float | None = None
    max_rotation_rad_s: float | None = None
    min_height_m: float | None = None
    max_height_m: float | None = None
    unloaded: bool = True
    loaded: bool = True
    load_sets: tuple[str, ...] = ()  # if any, only these loads may pass
    curve: Nurbs | None = None  # it starts and ends on the edge's nodes
    actions: tuple[Action, ...] = ()

    @property
    def offsets(self) -> tuple[float, ...]:
        """The headings that a vehicle may have, from its direction of travel, unless they are GLOBAL."""
        return (0.0, math.pi) if self.orientation is None else (self.orientation,)

    def admits(self, loaded: bool, load_set: str | None = None) -> bool:
        """A load of unknown kind is kept off an edge that names the kinds it takes."""
        if not loaded:
            return self.unloaded
        return self.loaded and (not self.load_sets or load_set in self.load_sets)


class Node(msgspec.Struct, frozen=True, gc=False):
    id: str
    map: str
    x: float
    y: float
    uses: Mapping[str, NodeUse]


class Edge(msgspec.Struct, frozen=True, gc=False):
    id: str
    start: str
    end: str
    uses: Mapping[str, EdgeUse]  # only vehicle types that may also use both nodes


class Dock(msgspec.Struct, frozen=True):
    """A station as a layout gives it: the nodes from which a vehicle handles its pallet."""

    station: str
    nodes: tuple[str, ...]
    height_m: float | None = None
    position: tuple[float, float] | None = None


class Frame(msgspec.Struct, frozen=True):
    """How one maker's layout lies in the site. That maker's vehicles know only their own map and ids."""

    own_map: str
    site_map: str
    x: float = 0
    y: float = 0
    rotation: float = 0
    prefix: str = ""  # a node's or edge's id in the site is this, then its own id

    def to_site(self, x: float, y: float, theta: float = 0) -> tuple[float, float, float]:
        cos, sin = math.cos(self.rotation), math.sin(self.rotation)
        heading = math.remainder(theta + self.rotation, math.tau)
        return self.x + x * cos - y * sin, self.y + x * sin + y * cos, heading

    def to_own(self, x: float, y: float, theta: float = 0) -> tuple[float, float, float]:
        cos, sin, x, y = math.cos(self.rotation), math.sin(self.rotation), x - self.x, y - self.y
        return x * cos + y * sin, y * cos - x * sin, math.remainder(theta - self.rotation, math.tau)


@dataclass(frozen=True)
class Roadmap:
    nodes: Mapping[str, Node] = field(default_factory=dict)
    edges: Mapping[str, Edge] = field(default_factory=dict)
    docks: Mapping[str, Dock] = field(default_factory=dict)  # by station
    # By vehicle type, one for each map; only types whose layout was moved, renamed or prefixed are here.
    frames: Mapping[str, tuple[Frame, ...]] = field(default_factory=dict)

    @cached_property
    def leaving(self) -> Mapping[str, list[Edge]]:
        """For every node, the edges that start on it."""
        edges: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        for edge in self.edges.values():
            edges[edge.start].append(edge)
        return edges

    @cached_property
    def entering(self) -> Mapping[str, list[Edge]]:
        edges: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        for edge in self.edges.values():
            edges[edge.end].append(edge)
        return edges

    def path(self, edge: Edge, fleet: str) -> Polyline:
        """The line that a vehicle's centre follows."""
        if curve := edge.uses[fleet].curve:
            return curve.path()
        start, end = self.nodes[edge.start], self.nodes[edge.end]
        return Polyline([(start.x, start.y), (end.x, end.y)])

    def headings(self, edge: Edge, fleet: str) -> tuple[tuple[float, float], ...]:
        """Each way in which a vehicle may face, as its heading at the start and at the end; nose first leads.

        Empty for an edge that has no length and sets no heading: the vehicle keeps the one it has.
        """
        use, directions = edge.uses[fleet], self.path(edge, fleet).directions
        if use.orientation is not None and use.orientation_type == "GLOBAL":
            return ((use.orientation, use.orientation),)
        if not directions:
            return ()
        first, last = directions[0], directions[-1]
        return tuple(
            (math.remainder(first + offset, math.tau), math.remainder(last + offset, math.tau))
            for offset in use.offsets
        )
