"""Turns one vehicle's messages into bytes and back, for either end of the link.

Rules:
- Decoding validates: size, JSON, types, the header, and an order's structure. Unknown keys are ignored,
  because a later minor version may add them.
- Encoding stamps the header on the message that it is given, and changes nothing else in it.
"""

import re
import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from haulway.errors import InputError
from haulway.vda5050.factsheet import Factsheet
from haulway.vda5050.model import (
    Action,
    Connection,
    Ellipse,
    Error,
    ErrorLevel,
    ErrorType,
    InstantActions,
    Message,
    Node,
    Order,
    State,
    Topic,
    Visualization,
)
from haulway.vda5050.versions import DIALECTS, VERSIONS, Version
from haulway.vda5050.wire import input_type, output_type

MAX_MESSAGE_BYTES = 1 << 20
TOPICS: dict[type[Message], Topic] = {
    Order: Topic.ORDER,
    InstantActions: Topic.INSTANT_ACTIONS,
    State: Topic.STATE,
    Visualization: Topic.VISUALIZATION,
    Connection: Topic.CONNECTION,
    Factsheet: Topic.FACTSHEET,
}

Kind = TypeVar("Kind", bound=Message)
_encode = msgspec.json.Encoder().encode


class MessageError(ValueError):
    """A message cannot be used. The ids are those of the order, where they could still be read."""

    def __init__(self, cause: str, *, too_large: bool = False) -> None:
        super().__init__(cause)
        self.too_large = too_large
        self.order_id: str | None = None
        self.order_update_id: int | None = None


class _OrderIds(msgspec.Struct, rename="camel"):
    order_id: str | None = None
    order_update_id: int | None = None


@cache
def _decoder(kind: type[Message], version: Version) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(input_type(kind, version)).decode


@lru_cache(maxsize=4)
def _minute(unix_min: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:", time.gmtime(60 * unix_min))


@lru_cache(maxsize=4)  # a message and its answer are often of one millisecond
def _timestamp(unix_ms: int, digits: int) -> str:
    unix_min, within_ms = divmod(unix_ms, 60_000)
    figures = str(100_000 + within_ms)
    return f"{_minute(unix_min)}{figures[1:3]}.{figures[3 : 3 + digits]}Z"


def _structure_fault(order: Order) -> str | None:
    nodes, edges = order.nodes, order.edges
    if not order.order_id:
        return "orderId is empty"
    if len(edges) != len(nodes) - 1:
        return f"{len(nodes)} nodes and {len(edges)} edges: an order has one node more than edges"
    start = nodes[0]
    if not start.released:
        return "the first node is not released"
    if start.sequence_id % 2:
        return "the first node has an odd sequenceId"
    for index, edge in enumerate(edges, 1):
        end, sequence_id = nodes[index], edge.sequence_id
        if start.sequence_id + 1 != sequence_id or end.sequence_id - 1 != sequence_id:
            return f"sequenceIds do not count on by one at edge {edge.edge_id!r}"
        if (edge.start_node_id != start.node_id and edge.start_node_id) or (
            edge.end_node_id != end.node_id and edge.end_node_id
        ):
            return f"edge {edge.edge_id!r} does not join the nodes before and after it"
        if edge.released is not end.released or (edge.released and not start.released):
            return f"the base does not end on a node at edge {edge.edge_id!r}"
        start = end
    return None


class Codec:
    def __init__(
        self,
        version: str,
        manufacturer: str,
        serial: str,
        *,
        dialect: str | None = None,
        interface: str | None = None,
        wall_s: Callable[[], float] = time.time,
        max_bytes: int = MAX_MESSAGE_BYTES,
    ) -> None:
        if version not in VERSIONS:
            raise InputError(f"VDA 5050 version {version!r} is not one of {', '.join(VERSIONS)}")
        if (dialect or "standard") not in DIALECTS:
            raise InputError(f"dialect {dialect!r} is not one of {', '.join(DIALECTS)}")
        for level in (manufacturer, serial, *(interface.split("/") if interface else ())):
            if not re.fullmatch(r"[^/+#$\x00-\x1f]+", level):
                raise InputError(
                    f"{level!r} cannot be part of an MQTT topic: it is empty or has one of / + # $"
                )
        self.dialect = DIALECTS[dialect or "standard"]
        self.version = VERSIONS[self.dialect.version or version]
        self.manufacturer = manufacturer
        self.serial = serial
        prefix = f"{interface}/v{self.version.major}" if interface else self.version.prefix
        self.topics = {topic: f"{prefix}/{manufacturer}/{serial}/{topic}" for topic in Topic}
        self._wall_s = wall_s
        self._max_bytes = max_bytes
        self._header_ids = dict.fromkeys(TOPICS, -1)
        self._decoders = {kind: _decoder(kind, self.version) for kind in TOPICS}
        self._output_types = {kind: output_type(kind, self.version, self.dialect) for kind in TOPICS}

    def decode(self, kind: type[Kind], payload: bytes) -> Kind:
        """Raises `MessageError`, whatever the payload."""
        if len(payload) > self._max_bytes:
            raise MessageError(f"{len(payload)} bytes is over the limit of {self._max_bytes}", too_large=True)
        try:
            message: Kind = self._decoders[kind](payload)
            fault = self._header_fault(message)
            if not fault and isinstance(message, Order):
                fault = _structure_fault(message)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            fault = str(error)
        if not fault:
            return message
        refusal = MessageError(fault[:300])
        if kind is Order:
            try:
                ids = msgspec.json.decode(payload, type=_OrderIds)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                raise refusal from None
            refusal.order_id, refusal.order_update_id = ids.order_id, ids.order_update_id
        raise refusal

    def _header_fault(self, message: Message) -> str | None:
        if message.serial_number != self.serial or message.manufacturer != self.manufacturer:
            if isinstance(message, Visualization) and not message.serial_number:
                return None  # 2.x makes its whole header optional
            return f"the header names {message.manufacturer!r} {message.serial_number!r}, unlike the topic"
        if message.version != self.version.name and message.version[:2] != self.version.name[:2]:
            return f"version {message.version!r} is not {self.version.name[:2]}x"
        if (message.header_id < 0 or not message.timestamp) and not isinstance(
            message, Factsheet | Visualization
        ):
            return "headerId or timestamp is missing"
        return None

    def encode(self, message: Message) -> bytes:
        kind = type(message) if type(message) in TOPICS else type(message).__mro__[1]
        version = self.version
        self._header_ids[kind] = message.header_id = (self._header_ids[kind] + 1) % 2**32
        message.timestamp = _timestamp(int(self._wall_s() * 1000), version.timestamp_digits)
        message.version = version.name
        message.manufacturer = self.manufacturer
        message.serial_number = self.serial
        wire = msgspec.convert(self._reworded(message), self._output_types[kind], from_attributes=True)
        if kind is InstantActions and (also := self.dialect.instant_actions_also_as):
            return _encode(msgspec.to_builtins(wire) | {also: wire.actions})
        return _encode(wire)

    def _reworded(self, message: Message) -> Message:
        """The differences between versions that are more than a name."""
        if isinstance(message, State):
            if (message.errors or message.instant_action_states) and self.version.major == 2:
                return replace(
                    message,
                    action_states=message.action_states + message.instant_action_states,
                    errors=[self._older_error(error) for error in message.errors],
                )
        elif isinstance(message, Order):
            return replace(message, nodes=[self._with_deviation(node) for node in message.nodes])
        elif isinstance(message, InstantActions):
            return replace(message, actions=[self._instant(action) for action in message.actions])
        elif isinstance(message, Visualization):
            return replace(message, reference_state_header_id=max(self._header_ids[State], 0))
        elif isinstance(message, Factsheet) and (series := message.type_specification):
            word = self._word
            navigation = [word(kind) for kind in series.navigation_types]
            series = replace(series, agv_kinematic=word(series.agv_kinematic), navigation_types=navigation)
            return replace(message, type_specification=series)
        return message

    def _word(self, word: str) -> str:
        return self.version.words.get(word, word)

    def _instant(self, action: Action) -> Action:
        return replace(action, action_type=self._word(action.action_type))

    def _older_error(self, error: Error) -> Error:
        # In 2.x a rejected order leaves the vehicle operable, which FATAL would deny.
        rejection = error.error_type == ErrorType.UNSUPPORTED_PARAMETER
        level = ErrorLevel.WARNING if rejection else error.error_level
        return replace(error, error_type=self._word(error.error_type), error_level=level)

    def _with_deviation(self, node: Node) -> Node:
        position = node.node_position
        if position is None or (deviation := position.allowed_deviation_xy) is None:
            return node
        if isinstance(deviation, Ellipse):
            deviation = deviation if self.version.major == 3 else min(deviation.a, deviation.b)
        elif self.version.major == 3:
            deviation = Ellipse(deviation, deviation, 0.0)
        return replace(node, node_position=replace(position, allowed_deviation_xy=deviation))
