"""The roadmap in one fleet's words: nodes, edges and actions of an order, and positions read back.

A maker's vehicles know only their own layout's frame and ids, which the site file may have moved or renamed.
"""

import math
from collections.abc import Callable
from typing import Any

from haulway.drivers.vda5050.channel import parameters
from haulway.errors import InputError
from haulway.flow.ports import Errand
from haulway.site import roadmap
from haulway.site.curves import Nurbs
from haulway.site.model import Fleet, Site
from haulway.site.roadmap import Frame
from haulway.traffic.ports import Pose, Step
from haulway.vda5050.model import (
    Action,
    BlockingType,
    ControlPoint,
    Edge,
    Node,
    NodePosition,
    OrientationType,
    Position,
    Trajectory,
)
from haulway.vda5050.versions import Dialect

NOSE_FIRST_RAD = math.radians(93)  # at a right angle, which is never exact, the nose leads


class Wording:
    def __init__(self, site: Site, fleet: Fleet, dialect: Dialect) -> None:
        self.site = site
        self.fleet = fleet
        frames = site.roadmap.frames.get(fleet.name, ())
        self._by_own_map = {frame.own_map: frame for frame in frames}
        self._by_site_map = {name: Frame(name, name) for name in site.maps} | {f.site_map: f for f in frames}
        self._headings: dict[str, tuple[tuple[float, float], ...]] = {}
        self._handling_defaults = {"stationType": "floor", "loadType": fleet.load_set or "pallet"}
        self._handling_defaults |= dialect.handling_parameters
        for key, value in fleet.action_parameters.items():
            if dialect.flat_parameters and isinstance(value, dict):
                raise InputError(
                    f"fleet {fleet.name!r}: action_parameters.{key} is a table, which {fleet.dialect} rejects"
                )

    def site_pose(self, position: Position) -> Pose:
        if frame := self._by_own_map.get(position.map_id):
            return Pose(frame.site_map, *frame.to_site(position.x, position.y, position.theta))
        return Pose(position.map_id, position.x, position.y, position.theta)

    def own_pose(self, pose: Pose) -> Pose:
        frame = self._by_site_map[pose.map]
        return Pose(frame.own_map, *frame.to_own(pose.x, pose.y, pose.theta or 0.0))

    def site_node(self, own_id: str) -> roadmap.Node | None:
        for prefix in (*(frame.prefix for frame in self._by_own_map.values()), ""):
            node = self.site.roadmap.nodes.get(prefix + own_id)
            if node and self.fleet.name in node.uses:
                return node
        return None

    def facing(self, step: Step, heading: float) -> tuple[bool, float]:
        """Whether the tail leads on this step, and the heading at its end. Left open, it turns the least."""
        assert step.edge is not None
        roads, fleet = self.site.roadmap, self.fleet.name
        ways = self._headings.get(step.edge)
        if ways is None:
            ways = self._headings[step.edge] = roads.headings(roads.edges[step.edge], fleet)
        if len(ways) < 2:
            return False, ways[0][1] if ways else heading
        if step.orientation is None:
            reverse = abs(math.remainder(ways[0][0] - heading, math.tau)) > NOSE_FIRST_RAD
        else:
            reverse = abs(step.orientation) > math.pi / 2
        return reverse, ways[reverse][1]

    def node(self, node_id: str, sequence: int, released: bool, heading: float | None = None) -> Node:
        """Without the layout's actions. `heading` applies where the layout sets none."""
        node = self.site.roadmap.nodes[node_id]
        frame, theta = self._by_site_map[node.map], node.uses[self.fleet.name].theta
        theta = heading if theta is None else theta
        x, y, own_theta = frame.to_own(node.x, node.y, theta or 0.0)
        position = NodePosition(x, y, frame.own_map, None if theta is None else own_theta)
        return Node(node_id.removeprefix(frame.prefix), sequence, released, [], position)

    def edge(self, edge_id: str, reverse: bool, start: Node, end: Node) -> Edge:
        lane = self.site.roadmap.edges[edge_id]
        use, frame = lane.uses[self.fleet.name], self._by_site_map[self.site.roadmap.nodes[lane.start].map]
        edge = Edge(
            edge_id.removeprefix(frame.prefix),
            start.sequence_id + 1,
            end.released,
            [],
            start.node_id,
            end.node_id,
            max_speed=use.max_speed_m_s,
            max_height=use.max_height_m,
            min_height=use.min_height_m,
            max_rotation_speed=use.max_rotation_rad_s,
            orientation=math.pi if reverse else 0.0,  # always said: traffic has reserved only these turns
            trajectory=_trajectory(use.curve, frame) if use.curve else None,
        )
        if use.orientation is not None:
            fixed = use.orientation_type == "GLOBAL"
            edge.orientation_type = OrientationType.GLOBAL if fixed else OrientationType.TANGENTIAL
            edge.orientation = math.remainder(use.orientation - frame.rotation * fixed, math.tau)
        return edge

    def add_required_actions(self, new_id: Callable[[], str], edge_id: str, edge: Edge, end: Node) -> None:
        lane = self.site.roadmap.edges[edge_id]
        node_use = self.site.roadmap.nodes[lane.end].uses[self.fleet.name]
        for element, actions in ((edge, lane.uses[self.fleet.name].actions), (end, node_use.actions)):
            for action in actions:
                # Handling and charging happen only when they are directed, whatever a layout says.
                if action.requirement == "REQUIRED" and action.type not in ("pick", "drop", "startCharging"):
                    values = parameters(dict(action.parameters))
                    element.actions.append(
                        Action(action.type, new_id(), BlockingType(action.blocking), values)
                    )

    def handling(self, errand: Errand, node_id: str, action_id: str, *, with_load_id: bool) -> Action:
        """The site file's parameters override the layout's, and those override the defaults."""
        values: dict[str, Any] = {**self._handling_defaults, "stationName": errand.station}
        if with_load_id:
            values["loadId"] = errand.pallet
        if (height_m := self.site.stations[errand.station].height_m) is not None:
            values["height"] = height_m
        for action in self.site.roadmap.nodes[node_id].uses[self.fleet.name].actions:
            if action.type == errand.handling.value:
                values |= {key: _typed(key, value) for key, value in action.parameters}
        values |= self.fleet.action_parameters
        return Action(errand.handling.value, action_id, BlockingType.HARD, parameters(values))


def _typed(key: str, value: str) -> str | float:
    """A layout holds every parameter as text, and VDA 5050 wants these two as numbers."""
    try:
        return float(value) if key in ("height", "depth") else value
    except ValueError:
        return value


def _trajectory(curve: Nurbs, frame: Frame) -> Trajectory:
    first, width = curve.knots[0], curve.knots[-1] - curve.knots[0]
    points = [ControlPoint(*frame.to_own(x, y)[:2], max(weight, 1e-9)) for x, y, weight in curve.points]
    return Trajectory(points, [(knot - first) / width for knot in curve.knots], curve.degree)
