"""Decides whether an order is taken, and turns it into steps. A rejection has changed nothing.

Beyond the standard's flow chart, two rules keep a late message from moving a vehicle: a cancelled order takes
no update under any version, and an orderId that has been replaced is not taken again.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from haulway.site.curves import ALONG_RAD, Nurbs, Polyline, angle_between
from haulway.vda5050.model import (
    Action,
    Edge,
    EdgeState,
    Ellipse,
    ErrorType,
    Node,
    NodePosition,
    NodeState,
    Order,
    OrientationType,
    Trajectory,
)
from haulway.vehicle import config as limits
from haulway.vehicle.jobs import STANDING, ActionError, Job, Scope, prepare
from haulway.vehicle.ports import Pose, Stretch

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

SLOWEST = 0.001  # m/s or rad/s


class RejectionError(Exception):
    def __init__(self, kind: ErrorType, cause: str, **references: str) -> None:
        super().__init__(cause)
        self.kind, self.references = kind, references


@dataclass(slots=True, eq=False)
class Step:
    """An edge and the node at its end. An order's first node has no edge."""

    node: Node
    stretch: Stretch
    leaves: Pose  # where the next step starts: the node, unless one of its actions sets the position
    node_state: NodeState
    edge_state: EdgeState | None
    node_jobs: list[Job]
    edge_jobs: list[Job]
    stops: bool = False  # at the node
    stops_before: bool = False  # at the start of the edge
    entered: bool = False


def is_repeat(vehicle: "Controller", order: Order) -> bool:
    """Raises RejectionError if the order's ids forbid it now."""
    execution = vehicle.execution
    same = order.order_id == execution.order_id
    if same and order.order_update_id == execution.update_id:
        if vehicle.v3 and (order.nodes, order.edges) != execution.content:
            raise RejectionError(ErrorType.SAME_ORDER_UPDATE_ID, "these ids were used for other content")
        return True
    if refusal := vehicle.modes.why_no_orders():
        raise RejectionError(ErrorType.MOBILE_ROBOT_NOT_AVAILABLE, refusal)
    first = order.nodes[0]
    if not same:
        if order.order_id in execution.earlier_ids:
            raise RejectionError(ErrorType.OUTDATED_ORDER_UPDATE, "a later order has replaced this one")
        if execution.active:
            raise RejectionError(ErrorType.OTHER_ORDER_ACTIVE, f"order {execution.order_id!r} has not ended")
        if vehicle.v3 and order.order_update_id:
            raise RejectionError(ErrorType.INVALID_ORDER_UPDATE, "a new order starts with orderUpdateId 0")
    elif order.order_update_id < execution.update_id:
        raise RejectionError(ErrorType.OUTDATED_ORDER_UPDATE, f"update {execution.update_id} is newer")
    elif execution.cancelled:
        raise RejectionError(ErrorType.ORDER_UPDATE_FOLLOWING_CANCEL, "this order was cancelled or cleared")
    else:
        point = execution.decision_point.node
        if (first.node_id, first.sequence_id) != (point.node_id, point.sequence_id):
            cause = f"an update must start at node {point.node_id!r} with sequenceId {point.sequence_id}"
            raise RejectionError(ErrorType.INVALID_ORDER_UPDATE, cause)
        if vehicle.v3 and any(action not in point.actions for action in first.actions):
            cause = "an update may not add actions to its first node; append a node at the same position"
            raise RejectionError(ErrorType.INVALID_ORDER_UPDATE, cause)
    return False


def within(position: NodePosition, pose: Pose, default_m: float, least_m: float) -> bool:
    dx, dy, deviation = pose.x - position.x, pose.y - position.y, position.allowed_deviation_xy
    if isinstance(deviation, Ellipse):
        cos, sin = math.cos(deviation.theta), math.sin(deviation.theta)
        a, b = max(deviation.a, least_m), max(deviation.b, least_m)
        return math.hypot((dx * cos + dy * sin) / a, (dy * cos - dx * sin) / b) <= 1
    return math.hypot(dx, dy) <= (default_m if deviation is None else max(deviation, least_m))


class Reader:
    """Reads one order or update. Every method raises RejectionError."""

    def __init__(self, vehicle: "Controller", order: Order) -> None:
        self._vehicle, self._order, self._config = vehicle, order, vehicle.config
        self._spans = 0
        execution = vehicle.execution
        self._update = order.order_id == execution.order_id
        self._action_ids = execution.base_action_ids() if self._update else set()

    def steps(self) -> list[Step]:
        """Those of an update leave out its first node, whose first copy stands."""
        order, execution = self._order, self._vehicle.execution
        if len(order.nodes) + execution.released > limits.MAX_NODES:
            raise RejectionError(ErrorType.INSUFFICIENT_MEMORY, f"it holds at most {limits.MAX_NODES} nodes")
        if order.zone_set_id:
            raise RejectionError(ErrorType.UNSUPPORTED_PARAMETER, "this vehicle knows no zones")
        self._check_id(order.order_id)
        pose = self._vehicle.hardware.navigation.locate()
        if pose is None:
            raise RejectionError(ErrorType.MOBILE_ROBOT_NOT_AVAILABLE, "the vehicle is not localized")
        steps = [] if self._update else [self._step(order.nodes[0], pose)]
        first = steps[0] if steps else execution.decision_point
        if steps or not (execution.released or (execution.in_doubt and execution.active)):
            self._check_start(first, pose)
        start = first.leaves
        for edge, node in zip(order.edges, order.nodes[1:], strict=True):
            step = self._step(node, start)
            self._add_edge(step, edge, start)
            steps.append(step)
            start = step.leaves
        return steps

    def _check_start(self, first: Step, pose: Pose) -> None:
        """Also for an update that finds the vehicle standing: it may have been pushed away meanwhile."""
        motion, position = self._config.motion, first.node.node_position
        assert position is not None
        for at in (pose, self._vehicle.execution.docked_from):
            if at and within(position, at, motion.start_m, motion.on_lane_m):
                return
            if at and self._update and math.dist(at[:2], first.leaves[:2]) <= motion.start_m:
                return
        cause = f"the first node is {math.hypot(pose.x - position.x, pose.y - position.y):.2f} m away"
        raise RejectionError(ErrorType.START_NODE_OUT_OF_RANGE, cause, nodeId=first.node.node_id)

    def _step(self, node: Node, start: Pose) -> Step:
        position, node_id = node.node_position, node.node_id
        self._check_id(node_id)
        if position is None:
            raise RejectionError(ErrorType.NO_ROUTE_TO_TARGET, "a node needs a position", nodeId=node_id)
        x, y, map_id = position.x, position.y, position.map_id
        if map_id != start.map_id:
            maps = self._vehicle.hardware.maps
            known = maps is not None and any(map_id == stored for stored, _ in maps.stored())
            kind = ErrorType.NO_ROUTE_TO_TARGET if known else ErrorType.UNKNOWN_MAP_ID
            raise RejectionError(kind, f"it is on map {start.map_id!r}, not {map_id[:100]!r}", nodeId=node_id)
        if abs(x) + abs(y) > limits.MAX_COORDINATE_M:
            raise RejectionError(ErrorType.NO_ROUTE_TO_TARGET, "a node is out of all range", nodeId=node_id)
        stretch = Stretch(
            x, y, start[:2], None, None, position.theta, position.allowed_deviation_theta or 0.0
        )
        state = NodeState(node_id, node.sequence_id, node.released)
        step = Step(node, stretch, Pose(x, y, 0.0, map_id), state, None, [], [])
        if node.actions:
            step.node_jobs = self._jobs(node.actions, Scope.NODE)
            step.stops = any(job.blocking in STANDING for job in step.node_jobs)
            for job in step.node_jobs:
                step.leaves = job.memo.get("leaves", step.leaves)
        return step

    def _add_edge(self, step: Step, edge: Edge, start: Pose) -> None:
        stretch, edge_id, build = step.stretch, edge.edge_id, self._config.build
        self._check_id(edge_id)
        if edge.corridor or edge.direction:
            cause = "this vehicle keeps to the edge's line: it takes no corridor and no direction"
            raise RejectionError(ErrorType.UNSUPPORTED_PARAMETER, cause, edgeId=edge_id)
        if edge.max_speed is not None:
            stretch.speed_m_s = edge.max_speed
        if edge.max_rotation_speed is not None:
            stretch.turn_rad_s = edge.max_rotation_speed
        if stretch.speed_m_s < SLOWEST or stretch.turn_rad_s < SLOWEST:
            raise RejectionError(ErrorType.NO_ROUTE_TO_TARGET, "an edge allows no speed", edgeId=edge_id)
        if (edge.max_height is not None and edge.max_height < build.height_m) or (
            edge.min_height is not None and edge.min_height > build.handler_height_m
        ):
            raise RejectionError(
                ErrorType.NO_ROUTE_TO_TARGET, "it does not fit an edge's heights", edgeId=edge_id
            )
        if edge.trajectory:
            stretch.curve = self._curve(edge.trajectory, start, stretch, edge_id)
        if edge.orientation is not None:
            stretch.reverse = self._reverse(edge, edge.orientation, start, stretch)
        step.edge_state = EdgeState(edge_id, edge.sequence_id, edge.released)
        if edge.actions:
            step.edge_jobs = self._jobs(edge.actions, Scope.EDGE)
            step.stops_before = any(job.blocking in STANDING for job in step.edge_jobs)

    def _reverse(self, edge: Edge, orientation: float, start: Pose, stretch: Stretch) -> bool | None:
        if edge.orientation_type is OrientationType.GLOBAL:
            lane = stretch.curve or Polyline([start[:2], (stretch.x, stretch.y)])
            offsets = [abs(angle_between(direction, orientation)) for direction in lane.directions]
        else:
            offsets = [abs(orientation)]
        if not offsets:
            return None
        if max(offsets) < ALONG_RAD or min(offsets) > math.pi - ALONG_RAD:
            return offsets[0] > ALONG_RAD
        cause = "a differential drive goes nose or tail first, not at this orientation"
        raise RejectionError(ErrorType.UNSUPPORTED_PARAMETER, cause, edgeId=edge.edge_id)

    def _curve(self, trajectory: Trajectory, start: Pose, stretch: Stretch, edge_id: str) -> Polyline | None:
        degree, count = trajectory.degree, len(trajectory.control_points)
        spans = max(count - degree, 1)
        self._spans += spans
        if self._spans > limits.MAX_CURVE_SPANS or degree > limits.MAX_CURVE_DEGREE:
            cause = (
                f"a message may hold {limits.MAX_CURVE_SPANS} curve spans of degree {limits.MAX_CURVE_DEGREE}"
            )
            raise RejectionError(ErrorType.INSUFFICIENT_MEMORY, cause, edgeId=edge_id)
        knots = (
            trajectory.knot_vector or [0.0] * degree + [i / spans for i in range(spans + 1)] + [1.0] * degree
        )
        points = tuple((point.x, point.y, point.weight) for point in trajectory.control_points)
        try:
            path = Nurbs(degree, tuple(knots), points).path()
        except ValueError as error:
            raise RejectionError(
                ErrorType.VALIDATION_FAILURE, f"bad trajectory: {error}", edgeId=edge_id
            ) from None
        gaps_m = math.dist(path.points[0], start[:2]), math.dist(path.points[-1], (stretch.x, stretch.y))
        if max(gaps_m) > self._config.motion.start_m:
            cause = f"a trajectory misses its node by {max(gaps_m):.2f} m"
            raise RejectionError(ErrorType.VALIDATION_FAILURE, cause, edgeId=edge_id)
        return path if path.directions else None

    def _jobs(self, actions: list[Action], scope: Scope) -> list[Job]:
        jobs = []
        for action in actions:
            action_id = action.action_id
            self._check_id(action_id)
            if action_id in self._action_ids:
                raise RejectionError(
                    ErrorType.VALIDATION_FAILURE, "an actionId is used twice", actionId=action_id
                )
            self._action_ids.add(action_id)
            if len(self._action_ids) > limits.MAX_ORDER_ACTIONS:
                cause = f"an order may have {limits.MAX_ORDER_ACTIONS} actions"
                raise RejectionError(ErrorType.INSUFFICIENT_MEMORY, cause)
            try:
                jobs.append(prepare(self._vehicle, action, scope))
            except ActionError as error:
                raise RejectionError(ErrorType.INVALID_ORDER_ACTION, str(error), actionId=action_id) from None
        return jobs

    @staticmethod
    def _check_id(name: str) -> None:
        if len(name) > limits.MAX_ID_LENGTH:
            raise RejectionError(
                ErrorType.VALIDATION_FAILURE, f"an id has over {limits.MAX_ID_LENGTH} characters"
            )
