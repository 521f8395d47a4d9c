"""Tells traffic where one vehicle is whenever that does not follow from its order.

Rules:
- While a vehicle follows an order, or is silent, its space is its base. One that stands off that base
  loses its order.
- Without an order it must stay where it was. One that is elsewhere, or is driven by hand, holds the room
  round the pose that it reports, and gets a new route once it stands in automatic mode.
- One that moves by itself or by hand and cannot say where to, or is on a map that the site lacks, could be
  anywhere. A person's word that it is gone holds until it reports a place on the site.
"""

import math

from haulway.drivers.vda5050.options import Options
from haulway.drivers.vda5050.orders import RunningOrder
from haulway.drivers.vda5050.states import STEERED_MODES, has_order, moves, works
from haulway.drivers.vda5050.steering import Steering
from haulway.drivers.vda5050.wording import Wording
from haulway.site.model import Edge
from haulway.traffic.mover import Mover
from haulway.traffic.ports import Pose
from haulway.vda5050.model import OperatingMode, State
from haulway.vehicle.route import project

STILL_M = 0.02
PASSED_EARLY_M = 2.0  # a vehicle may count a node as passed this far before it


class Whereabouts:
    def __init__(self, steering: Steering, mover: Mover, wording: Wording, options: Options) -> None:
        self.trouble = ""  # why it cannot be given a route from where it stands
        self._steering = steering
        self._record = steering.record
        self._mover = mover
        self._wording = wording
        self._tolerance_m = options.position_tolerance_m
        self._stops_on_nodes = options.stops_on_nodes
        self._stopping_m = wording.fleet.speed_m_s**2 / (2 * wording.fleet.acceleration_m_s2)
        self._told: Pose | None = None  # the last pose that traffic heard of while it had no route
        self._tried: Pose | None = None
        self._taken_at: Pose | None = None  # where a person took over a vehicle that keeps its order
        self._braking_m = 0.0  # that it may still roll from there
        if not mover.placed:
            self._record.anchor = None

    def pose(self, state: State) -> Pose | None:
        """A line-guided vehicle reports only its last node, and perhaps how far it has gone since."""
        if state.position:
            return self._wording.site_pose(state.position) if state.position.localized else None
        node = self._wording.site_node(state.last_node_id) if state.last_node_id else None
        if node is None:
            return None
        roads, gone_m = self._wording.site.roadmap, state.distance_since_last_node
        edge = roads.edges.get(self._record.edge or "")
        if edge is None or edge.start != node.id or (gone_m is None and self._stops_on_nodes):
            return Pose(node.map, node.x, node.y, None)
        if gone_m is None:
            return None
        x, y, _ = roads.path(edge, self._wording.fleet.name).at(gone_m)
        return Pose(node.map, x, y, None)

    def passed(self, order: RunningOrder) -> None:
        if self._record.anchor:
            node = self._wording.site.roadmap.nodes[order.route[0]]
            self._record.anchor = Pose(node.map, node.x, node.y, None)
            self._record.edge = None
            self._mover.advance(order.step)

    def came_to_rest(self) -> None:
        if self._record.anchor:
            route = self._mover.route()
            if route.released > route.passed and route.steps[0].edge:
                self._record.edge = route.steps[0].edge
        self.forget()

    def forget(self) -> None:
        """Its route no longer holds. Its space stays as it is until it reports a pose."""
        self._record.anchor = self._told = self._tried = None
        self._steering.save()

    def doubt(self, cause: str) -> None:
        """It may be anywhere on its floor."""
        if not (self._mover.gone or self._mover.unlocated):
            if self._record.order:
                self._steering.withdraw(cause)
            self.forget()
            self._mover.lose()

    def follow(self, state: State, loaded: bool) -> None:
        record, steered = self._record, state.operating_mode in STEERED_MODES
        order = record.order
        if record.anchor and steered and order and (len(order.route) > 1 or (order.handles and works(state))):
            self._taken_at = None
            if len(order.route) > 1 and not (state.driving or record.withdrawing or self._on_its_base(state)):
                self._steering.withdraw("stands off its route")
            return
        pose = self.pose(state)
        if (
            state.position is None
            and not steered
            and (moves(state) or self._mover.unlocated or self._mover.gone)
        ):
            pose = None  # under a person's hand, its last node says nothing
        if pose is None:
            if moves(state) and not (steered and order):
                self.doubt("was moved without a position")
            if record.anchor is None and state.position is None:
                self.trouble, self._tried = "does not say where on its lane it stands", None
            return
        if self._mover.gone and pose.map not in self._wording.site.maps:
            return
        if record.anchor:
            if self._holds_its_place(state, pose, steered):
                return
            if order:
                self._steering.withdraw("was moved by hand")
                if has_order(state):
                    return  # it may still drive its base
            self.forget()
        elif order:
            self._steering.withdraw("has lost its route")
        if steered and not (record.withdrawing or moves(state) or has_order(state)):
            self._place(state, pose, loaded)
        elif self._told is None or _apart_m(pose, self._told) > STILL_M:
            self._told, self._tried, self.trouble = pose, None, ""
            self._mover.seen(pose)

    def _holds_its_place(self, state: State, pose: Pose, steered: bool) -> bool:
        assert self._record.anchor
        if state.operating_mode is OperatingMode.INTERVENED and has_order(state):
            return self._only_brakes(state, pose)
        if not steered:
            return False
        # A vehicle reports a node as passed some way before it, and then brakes.
        arriving = self._record.order is not None and (moves(state) or works(state))
        early_m = self._stopping_m + PASSED_EARLY_M if arriving else 0.0
        return _apart_m(pose, self._record.anchor) <= self._tolerance_m + early_m

    def _on_its_base(self, state: State) -> bool:
        """A vehicle may have been pushed, or have found itself elsewhere, and still mean to drive on."""
        pose, anchor = self.pose(state), self._record.anchor
        if pose is None or anchor is None or _apart_m(pose, anchor) <= self._tolerance_m:
            return True
        roads, route = self._wording.site.roadmap, self._mover.route()
        if _apart_m(pose, anchor) <= PASSED_EARLY_M and self._behind(route.node, pose):
            return True
        lanes = [roads.edges[step.edge] for step in route.steps[: route.released - route.passed] if step.edge]
        return pose.map == anchor.map and any(self._beside(lane, pose) for lane in lanes)

    def _behind(self, node: str | None, pose: Pose) -> bool:
        lanes = self._wording.site.roadmap.entering[node] if node else ()
        return any(self._beside(lane, pose) for lane in lanes if self._wording.fleet.name in lane.uses)

    def _beside(self, lane: Edge, pose: Pose) -> bool:
        path = self._wording.site.roadmap.path(lane, self._wording.fleet.name)
        return project(path.points, pose.x, pose.y)[0] <= self._tolerance_m

    def _only_brakes(self, state: State, pose: Pose) -> bool:
        if self._taken_at is None:
            self._taken_at, self._braking_m = pose, self._stopping_m
        if _apart_m(pose, self._taken_at) > self._tolerance_m + self._braking_m:
            return False
        if self._braking_m and not moves(state):
            self._taken_at, self._braking_m = pose, 0.0
        return True

    def _place(self, state: State, pose: Pose, loaded: bool) -> None:
        if self._tried and _apart_m(pose, self._tried) <= STILL_M:
            return
        last = self._wording.site_node(state.last_node_id) if state.last_node_id else None
        self.trouble = self._mover.place(pose, loaded, last.id if last else None)
        self._told, self._taken_at = pose, None
        self._record.anchor, self._tried = (None, pose) if self.trouble else (pose, None)
        self._steering.save()


def _apart_m(one: Pose, other: Pose) -> float:
    return math.hypot(one.x - other.x, one.y - other.y) if one.map == other.map else math.inf
