"""The messages of VDA 5050, once for all versions.

Field names are 2.1's in snake case, shortened where 3.0 renamed them; `versions` holds the differences.
Metres, radians and seconds throughout. The codec fills in the header. A decoded message may be an instance
of a subclass, so compare decoded messages with each other, not with ones that were built by hand.
"""

from enum import StrEnum
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

Count = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Distance = Annotated[float, Meta(ge=0)]
Angle = Annotated[float, Meta(ge=-3.1416, le=3.1416)]  # pi, as rounded by senders


class Part(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Messages are trees, so the cycle collector need not follow them."""


class Message(Part, kw_only=True):
    header_id: int = -1
    timestamp: str = ""
    version: str = ""
    manufacturer: str = ""
    serial_number: str = ""


class Topic(StrEnum):
    ORDER = "order"
    INSTANT_ACTIONS = "instantActions"
    STATE = "state"
    VISUALIZATION = "visualization"
    CONNECTION = "connection"
    FACTSHEET = "factsheet"


class BlockingType(StrEnum):
    NONE = "NONE"
    SINGLE = "SINGLE"  # 3.0
    SOFT = "SOFT"
    HARD = "HARD"


class ActionParameter(Part):
    key: str
    value: bool | int | float | str | list[Any] | dict[str, Any]


class Action(Part):
    action_type: str
    action_id: str
    blocking_type: BlockingType
    action_parameters: list[ActionParameter] = field(default_factory=list)
    action_description: str | None = None
    retriable: bool = False  # 3.0

    @property
    def parameters(self) -> dict[str, Any]:
        return {parameter.key: parameter.value for parameter in self.action_parameters}


class Ellipse(Part):
    a: Distance
    b: Distance
    theta: float


class NodePosition(Part):
    x: float
    y: float
    map_id: str
    theta: Angle | None = None
    allowed_deviation_xy: Distance | Ellipse | None = field(default=None, name="allowedDeviationXY")
    allowed_deviation_theta: Angle | None = None
    map_description: str | None = None


class Node(Part):
    node_id: str
    sequence_id: Count
    released: bool
    actions: list[Action]
    node_position: NodePosition | None = None
    node_description: str | None = None


class ControlPoint(Part, omit_defaults=False):
    x: float
    y: float
    weight: Annotated[float, Meta(gt=0)] = 1.0


class Trajectory(Part, omit_defaults=False):
    control_points: list[ControlPoint]
    # None given means clamped and uniform.
    knot_vector: list[Annotated[float, Meta(ge=0, le=1)]] = field(default_factory=list)
    degree: Annotated[int, Meta(ge=1)] = 1


class Corridor(Part):
    left_width: Distance
    right_width: Distance


class OrientationType(StrEnum):
    TANGENTIAL = "TANGENTIAL"
    GLOBAL = "GLOBAL"


class Edge(Part):
    edge_id: str
    sequence_id: Count
    released: bool
    actions: list[Action]
    start_node_id: str = ""  # 2.x
    end_node_id: str = ""  # 2.x
    max_speed: float | None = None
    max_height: float | None = None
    min_height: float | None = None
    orientation: Angle | None = None
    orientation_type: OrientationType = OrientationType.TANGENTIAL
    direction: str | None = None
    rotation_allowed: bool | None = None  # 2.x
    reach_orientation_before_entering: bool | None = None  # 3.0
    max_rotation_speed: float | None = None
    length: float | None = None
    trajectory: Trajectory | None = None
    corridor: Corridor | None = None
    edge_description: str | None = None


class Order(Message):
    order_id: str
    order_update_id: Count
    nodes: list[Node]
    edges: list[Edge]
    zone_set_id: str | None = None  # 2.x


class InstantActions(Message):
    actions: list[Action]


class NodeState(Part):
    node_id: str
    sequence_id: int
    released: bool


class EdgeState(Part):
    edge_id: str
    sequence_id: int
    released: bool


class ActionStatus(StrEnum):
    WAITING = "WAITING"
    INITIALIZING = "INITIALIZING"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    RETRIABLE = "RETRIABLE"  # 3.0
    FINISHED = "FINISHED"
    FAILED = "FAILED"


class ActionState(Part):
    action_id: str
    action_status: ActionStatus
    action_type: str | None = None
    result_description: str | None = None


class Position(Part):
    x: float
    y: float
    theta: float
    map_id: str
    localized: bool = field(name="positionInitialized")
    localization_score: float | None = None
    deviation_range: float | None = None


class Velocity(Part):
    vx: float | None = None
    vy: float | None = None
    omega: float | None = None


class Load(Part):
    load_id: str | None = None
    load_type: str | None = None
    load_position: str | None = None
    weight: float | None = None


class Battery(Part):
    charge_percent: float = field(name="batteryCharge")
    charging: bool
    battery_voltage: float | None = None


class OperatingMode(StrEnum):
    AUTOMATIC = "AUTOMATIC"
    SEMIAUTOMATIC = "SEMIAUTOMATIC"
    INTERVENED = "INTERVENED"  # 3.0
    MANUAL = "MANUAL"
    SERVICE = "SERVICE"
    TEACH_IN = "TEACHIN"
    STARTUP = "STARTUP"  # 3.0

    @classmethod
    def _missing_(cls, value: object) -> "OperatingMode | None":
        return cls.__members__.get(str(value))


class ErrorLevel(StrEnum):
    WARNING = "WARNING"
    URGENT = "URGENT"  # 3.0
    CRITICAL = "CRITICAL"  # 3.0
    FATAL = "FATAL"


class ErrorType(StrEnum):
    """3.0's names. Under 2.x the codec sends the older, coarser ones."""

    VALIDATION_FAILURE = "VALIDATION_FAILURE"
    UNSUPPORTED_PARAMETER = "UNSUPPORTED_PARAMETER"
    INVALID_ORDER_ACTION = "INVALID_ORDER_ACTION"
    INVALID_INSTANT_ACTION = "INVALID_INSTANT_ACTION"
    UNKNOWN_MAP_ID = "UNKNOWN_MAP_ID"
    DUPLICATE_MAP = "DUPLICATE_MAP"
    MOBILE_ROBOT_NOT_AVAILABLE = "MOBILE_ROBOT_NOT_AVAILABLE"
    NO_ROUTE_TO_TARGET = "NO_ROUTE_TO_TARGET"
    INSUFFICIENT_MEMORY = "INSUFFICIENT_MEMORY"
    OTHER_ORDER_ACTIVE = "OTHER_ORDER_ACTIVE"
    START_NODE_OUT_OF_RANGE = "START_NODE_OUT_OF_RANGE"
    OUTDATED_ORDER_UPDATE = "OUTDATED_ORDER_UPDATE"
    ORDER_UPDATE_FOLLOWING_CANCEL = "ORDER_UPDATE_FOLLOWING_CANCEL"
    SAME_ORDER_UPDATE_ID = "SAME_ORDER_UPDATE_ID"
    INVALID_ORDER_UPDATE = "INVALID_ORDER_UPDATE"  # ours, for the two such rejections that 3.0 leaves unnamed
    NO_ORDER_TO_CANCEL = "NO_ORDER_TO_CANCEL"
    LOCALIZATION_ERROR = "LOCALIZATION_ERROR"
    NODE_UNREACHABLE = "NODE_UNREACHABLE"


class Reference(Part):
    reference_key: str
    reference_value: str


class Error(Part):
    error_type: str
    error_level: ErrorLevel
    error_description: str | None = None
    error_references: list[Reference] = field(default_factory=list)
    error_hint: str | None = None


class Information(Part):
    info_type: str
    info_level: str  # INFO or DEBUG
    info_description: str | None = None
    info_references: list[Reference] = field(default_factory=list)


class EStop(StrEnum):
    NONE = "NONE"
    AUTOACK = "AUTOACK"  # 2.x
    MANUAL = "MANUAL"
    REMOTE = "REMOTE"


class SafetyState(Part):
    e_stop: EStop
    field_violation: bool


class MapState(Part):
    map_id: str
    map_version: str
    map_status: str  # ENABLED or DISABLED


class State(Message, kw_only=True):
    order_id: str
    order_update_id: int
    last_node_id: str
    last_node_sequence_id: int
    node_states: list[NodeState]
    edge_states: list[EdgeState]
    action_states: list[ActionState]
    instant_action_states: list[ActionState] = field(default_factory=list)  # in 2.x, among `action_states`
    driving: bool
    operating_mode: OperatingMode
    battery: Battery = field(name="batteryState")
    errors: list[Error]
    safety_state: SafetyState
    position: Position | None = field(default=None, name="agvPosition")
    velocity: Velocity | None = None
    loads: list[Load] | None = None  # None is unknown; [] is empty
    paused: bool | None = None
    new_base_request: bool | None = None
    distance_since_last_node: float | None = None
    information: list[Information] = field(default_factory=list)
    maps: list[MapState] | None = None


class Visualization(Message):
    position: Position | None = field(default=None, name="agvPosition")
    velocity: Velocity | None = None
    reference_state_header_id: int = -1  # 3.0; the codec fills it in


class ConnectionState(StrEnum):
    ONLINE = "ONLINE"
    OFFLINE = "OFFLINE"
    HIBERNATING = "HIBERNATING"  # 3.0
    CONNECTION_BROKEN = "CONNECTIONBROKEN"

    @classmethod
    def _missing_(cls, value: object) -> "ConnectionState | None":
        return cls.__members__.get(str(value))


class Connection(Message):
    connection_state: ConnectionState
