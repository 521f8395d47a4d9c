"""The order that one vehicle is running: what goes into its next message, and what a state says about it.

Rules:
- One message is under way at a time. The next is written only once a state shows the ids of the last, so
  nothing depends on the order in which messages arrive.
- A pick or drop ends its order, so no vehicle can run it twice as part of a stitch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from haulway.vda5050.factsheet import Factsheet
from haulway.vda5050.model import Edge, Error, Node, Order, State

MAX_NODES = 200  # in one message, for a vehicle that states no limit


@dataclass(frozen=True, slots=True)
class Limits:
    """From the factsheet."""

    nodes_per_message: int = MAX_NODES
    nodes_on_board: int = 10 * MAX_NODES
    message_bytes: float = math.inf
    id_length: float = math.inf
    load_id_length: float = math.inf
    digits_only: bool = False
    interval_s: float = 0.0
    optional: frozenset[str] = frozenset()  # the optional fields that it takes, by their last name

    def takes(self, field: str) -> bool:
        """Many factsheets list nothing, although their vehicles take these fields."""
        return not self.optional or field in self.optional

    def takes_load_id(self, pallet: str) -> bool:
        return len(pallet) <= self.load_id_length and (pallet.isdigit() or not self.digits_only)


def limits_of(factsheet: Factsheet) -> Limits:
    listed = factsheet.protocol_features.optional_parameters if factsheet.protocol_features else []
    optional = frozenset(each.parameter.rpartition(".")[2].lower() for each in listed)
    if (limits := factsheet.protocol_limits) is None:
        return Limits(optional=optional)
    lengths, strings = limits.max_array_lens, limits.max_string_lens

    def least(most: int, nodes: str, edges: str) -> int:
        return max(2, min(most, lengths.get(nodes) or most, (lengths.get(edges) or most) + 1))

    return Limits(
        least(MAX_NODES, "order.nodes", "order.edges"),
        least(10 * MAX_NODES, "state.nodeStates", "state.edgeStates"),
        strings.msg_len or math.inf,
        strings.id_len or math.inf,
        strings.load_id_len or math.inf,
        bool(strings.id_numerical_only),
        min(limits.timing.min_order_interval, 60.0),
        optional,
    )


class RunningOrder(msgspec.Struct):
    message: Order  # the last one, kept to be sent again unchanged
    follows: tuple[str, int]  # the ids that the vehicle showed before that message
    route: list[str]  # the node last passed, then the rest of the base
    step: int  # the step of traffic's route that ended on `route[0]`
    heading: float = 0.0  # at the end of the base
    passed: int = 0  # the sequenceId of `route[0]`
    confirmed: bool = False
    handles: bool = False  # it ends with a pick or a drop
    action_ids: list[str] = []  # the latest of the base

    @classmethod
    def begin(
        cls, order_id: str, nodes: list[Node], edges: list[Edge], state: State, step: int
    ) -> "RunningOrder":
        order = cls(Order(order_id, 0, nodes, edges), (state.order_id, state.order_update_id), [], step)
        order._add(nodes, edges)
        return order

    def update(self, nodes: list[Node], edges: list[Edge]) -> None:
        order_id, update_id = self.follows = self.message.order_id, self.message.order_update_id
        self.message = Order(order_id, update_id + 1, nodes, edges)
        self.confirmed = False
        self._add(nodes[1:], edges)

    def _add(self, nodes: list[Node], edges: list[Edge]) -> None:
        self.route += [node.node_id for node in nodes if node.released]
        self.action_ids += [action.action_id for node in nodes for action in node.actions]
        self.action_ids += [action.action_id for edge in edges for action in edge.actions]
        del self.action_ids[:-MAX_NODES]

    @property
    def has_horizon(self) -> bool:
        return not self.message.nodes[-1].released

    @property
    def last_step(self) -> int:
        """The step of traffic's route with which the base ends."""
        return self.step + len(self.route) - 1

    def stitch(self, *, with_actions: bool) -> Node:
        node = next(node for node in reversed(self.message.nodes) if node.released)
        return node if with_actions or not node.actions else replace(node, actions=[])

    def shown_by(self, state: State) -> bool:
        return (
            state.order_id == self.message.order_id and state.order_update_id == self.message.order_update_id
        )

    def awaited_by(self, state: State) -> bool:
        """The vehicle has not taken the last message, and it is still the right one to send."""
        return not self.confirmed and (state.order_id, state.order_update_id) == self.follows

    def advance(self, state: State) -> int:
        """How many more nodes the vehicle has passed."""
        count = (state.last_node_sequence_id - self.passed) // 2
        if state.order_id != self.message.order_id or not 0 < count < len(self.route):
            return 0
        # Until the first node is passed, `lastNode...` may still be those of the order before.
        ahead = state.node_states
        if self.route[count] != state.last_node_id or (
            ahead and ahead[0].sequence_id <= self.passed + 2 * count
        ):
            return 0
        del self.route[:count]
        self.passed += 2 * count
        self.step += count
        return count

    def cleared(self, state: State) -> bool:
        """The vehicle shows this order, but has let go of nodes that it never passed."""
        return len(self.route) > 1 and not (state.node_states and state.node_states[0].released)

    def rejection(self, errors: Sequence[Error]) -> Error | None:
        """An error that names the last message. Some vehicles name nothing; resending finds those out."""
        for error in errors:
            named = {
                each.reference_key.replace("_", "").lower(): each.reference_value
                for each in error.error_references
            }
            update_id = str(self.message.order_update_id)
            if (
                named.get("orderid") == self.message.order_id
                and named.get("orderupdateid", update_id) == update_id
            ):
                return error
        return None
