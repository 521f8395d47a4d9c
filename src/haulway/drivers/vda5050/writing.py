"""Writes what traffic has released into one vehicle's next message.

Rules:
- A pick or drop that is released together with the last edge before it rides on that edge's node, so the
  vehicle goes from driving to handling by itself. Released later, it is a new order of one node: that needs
  no edge that the vehicle's own map lacks.
- A horizon keeps a vehicle from taking a new order, so one that leads nowhere is dropped by an update.
- The last node of a base has the heading of arrival, or some vehicles turn there while they wait.
"""

import math

import msgspec

from haulway.drivers.vda5050.channel import CLEAR_AGAIN_S, LISTED_WHILE_CHARGING
from haulway.drivers.vda5050.handling import Attempt
from haulway.drivers.vda5050.orders import RunningOrder
from haulway.drivers.vda5050.states import has_order, moves
from haulway.drivers.vda5050.steering import Steering
from haulway.drivers.vda5050.wording import Wording
from haulway.flow.ports import Errand
from haulway.traffic.ports import Pose, Route, Step
from haulway.vda5050.model import Edge, Node, State

KEPT_ATTEMPTS = 2  # flow moves on only once it has heard of the one before
ON_NODE_M = 0.05
ENVELOPE_BYTES = 900  # a header, a pick or drop, and what 3.0's longer names add to one node and edge
NAMES_GROWTH = 1.15  # 3.0's names against the model's


class OrderWriter:
    def __init__(self, steering: Steering, wording: Wording, horizon_nodes: int) -> None:
        self._steering = steering
        self._wording = wording
        self._horizon_nodes = horizon_nodes
        self._cleared_s = -math.inf

    def write(self, route: Route, errand: Errand | None, state: State, pose: Pose) -> None:
        """Submits a message if there is one to send. `errand` is the one that may be carried out now."""
        order = self._steering.record.order
        if order and len(order.route) == 1 and not has_order(state) and (order.handles or not moves(state)):
            order = None  # it has ended; a new one also clears the vehicle's list of actions
        if order and order.handles:
            return
        if order and len(order.route) == 1:
            order.step = route.passed  # work that was called off is passed without the vehicle
        sent = order.last_step - route.passed if order else 0
        steps = route.steps[sent:]
        drivable = next((index for index, step in enumerate(steps) if step.edge is None), len(steps))
        released = route.released - route.passed - sent
        work = (
            errand if errand and drivable < released and steps[drivable].goal == errand.command_id else None
        )
        limits = self._steering.limits
        room = min(limits.nodes_per_message - 1, limits.nodes_on_board - sent - 1)
        base = min(drivable, released, room)
        if base <= 0:
            if order is None and work and not drivable and route.node:
                self._begin(route, [], 0, work, state, pose)
            elif order and order.has_horizon and not drivable:
                order.update([self._stitch(order)], [])
                self._steering.submit(order)
            return
        steps = steps[: min(drivable, base + self._horizon_nodes, room)]
        work = work if base == drivable else None
        if order:
            self._extend(order, steps, base, work)
        else:
            self._begin(route, steps, base, work, state, pose)

    def clear_actions(self, route: Route, state: State, pose: Pose) -> None:
        """Under 2.x only a new order makes a vehicle forget the questions that it has answered."""
        if state.battery.charging and len(state.action_states) <= LISTED_WHILE_CHARGING:
            return
        idle, now_s = not (has_order(state) or moves(state)), self._steering.channel.heard_s
        if idle and route.node and now_s > self._cleared_s + CLEAR_AGAIN_S:
            self._cleared_s = now_s
            self._begin(route, [], 0, None, state, pose)

    def _stitch(self, order: RunningOrder) -> Node:
        return order.stitch(with_actions=not self._steering.channel.codec.dialect.repeats_stitched_actions)

    def _begin(
        self, route: Route, steps: list[Step], base: int, work: Errand | None, state: State, pose: Pose
    ) -> None:
        """Between nodes, it starts on the node behind it with a deviation that reaches the vehicle."""
        roads, steering = self._wording.site.roadmap, self._steering
        start = roads.nodes[route.node or roads.edges[steps[0].edge or ""].start]
        first = self._wording.node(start.id, 0, True)
        assert first.node_position
        first.node_position.theta = None  # it faces as it does; a heading here could only get it rejected
        if (off_m := math.hypot(pose.x - start.x, pose.y - start.y)) > ON_NODE_M:
            first.node_position.allowed_deviation_xy = round(off_m + 2 * ON_NODE_M, 3)
        order_id = steering.new_order_id()
        nodes, edges, heading = self._lay(first, steps, base, pose.theta or 0.0)
        follows = state.order_id, state.order_update_id
        if work and (not steps or (nodes[base:] and nodes[base].released)):
            node_id = steps[base - 1].node if steps else start.id
            self._attach(work, node_id, nodes[base], order_id, follows, route.passed + base + 1)
        order = RunningOrder.begin(order_id, nodes, edges, state, route.passed)
        self._submit(order, heading)

    def _extend(self, order: RunningOrder, steps: list[Step], base: int, work: Errand | None) -> None:
        nodes, edges, heading = self._lay(self._stitch(order), steps, base, order.heading)
        if work and nodes[base:] and nodes[base].released:
            follows = order.message.order_id, order.message.order_update_id
            self._attach(
                work, steps[base - 1].node, nodes[base], follows[0], follows, order.last_step + base + 1
            )
        order.update(nodes, edges)
        self._submit(order, heading)

    def _submit(self, order: RunningOrder, heading: float) -> None:
        attempts = self._steering.record.attempts
        order.heading, order.handles = heading, bool(attempts) and attempts[-1].outcome is None
        self._steering.submit(order)

    def _lay(
        self, first: Node, steps: list[Step], base: int, start_heading: float
    ) -> tuple[list[Node], list[Edge], float]:
        """The nodes and edges of as many steps as fit one message, and the heading at the end of their base."""
        wording, limits, new_id = self._wording, self._steering.limits, self._steering.channel.new_id
        roads, fleet = wording.site.roadmap, wording.fleet.name
        misreads = self._steering.channel.codec.dialect.misreads_orientation
        nodes, edges = [first], []
        heading = base_heading = start_heading
        for count, step in enumerate(steps, 1):
            assert step.edge is not None
            reverse, heading = wording.facing(step, heading)
            theta = heading if count == base and limits.takes("theta") else None
            node = wording.node(step.node, first.sequence_id + 2 * count, count <= base, theta)
            edge = wording.edge(step.edge, reverse, nodes[-1], node)
            if misreads or (edge.orientation == 0 and not limits.takes("orientation")):
                edge.orientation = None
            wording.add_required_actions(new_id, step.edge, edge, node)
            nodes.append(node)
            edges.append(edge)
            if (required := roads.nodes[step.node].uses[fleet].theta) is not None:
                heading = required
            if count <= base:
                base_heading = heading
        if limits.message_bytes < math.inf and len(steps) > 1:
            size = len(msgspec.json.encode((nodes, edges))) * NAMES_GROWTH + ENVELOPE_BYTES
            if size > limits.message_bytes:
                fewer = max(min(int(len(steps) * limits.message_bytes / size), len(steps) - 1), 1)
                return self._lay(first, steps[:fewer], min(base, fewer), start_heading)
        return nodes, edges, base_heading

    def _attach(
        self, errand: Errand, node_id: str, node: Node, order_id: str, follows: tuple[str, int], step: int
    ) -> None:
        steering = self._steering
        action_id, with_load_id = steering.channel.new_id(), steering.limits.takes_load_id(errand.pallet)
        node.actions.append(self._wording.handling(errand, node_id, action_id, with_load_id=with_load_id))
        attempt = Attempt(
            errand.command_id,
            errand.handling,
            errand.station,
            order_id,
            action_id,
            node.sequence_id,
            step,
            follows,
        )
        steering.record.attempts[:] = [*steering.record.attempts[1 - KEPT_ATTEMPTS :], attempt]
