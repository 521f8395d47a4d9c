"""How 2.0, 2.1, 3.0 and makers' dialects differ from the model, as tables. A key is "Class.field"."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from haulway.vda5050.model import ErrorType


@dataclass(frozen=True, eq=False)
class Version:
    name: str
    prefix: str  # of every topic
    timestamp_digits: int
    names: Mapping[str, str] = field(default_factory=dict)  # on the wire, where not the model's
    aliases: Mapping[str, str] = field(default_factory=dict)  # also understood on input
    absent: frozenset[str] = frozenset()  # never sent
    required: frozenset[str] = frozenset()  # although the model has a default
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by enum: what is sent instead
    words: Mapping[str, str] = field(default_factory=dict)  # error types, action types and factsheet terms

    @property
    def major(self) -> int:
        return int(self.name[0])


V2_1 = Version(
    "2.1.0",
    "uagv/v2",
    timestamp_digits=2,
    # The schemas at the 2.0.0 tag, and libraries built from them, contradict the text in these names.
    aliases={
        "NodePosition.allowed_deviation_xy": "allowedDeviationXy",
        "Action.action_type": "actionName",
        "InstantActions.actions": "instantActions",
    },
    absent=frozenset(
        {
            "Action.retriable",
            "Edge.reach_orientation_before_entering",
            "State.instant_action_states",
            "Visualization.reference_state_header_id",
            "TypeSpecification.supported_zones",
            "ActionSpecification.pause_allowed",
            "ActionSpecification.cancel_allowed",
        }
    ),
    values={
        "BlockingType": {"SINGLE": "HARD"},
        "ActionStatus": {"RETRIABLE": "RUNNING"},
        "OperatingMode": {"INTERVENED": "MANUAL", "STARTUP": "SERVICE"},
        "ErrorLevel": {"URGENT": "WARNING", "CRITICAL": "FATAL"},
        "ConnectionState": {"HIBERNATING": "OFFLINE"},
    },
    words={
        ErrorType.VALIDATION_FAILURE: "validationError",
        ErrorType.UNSUPPORTED_PARAMETER: "orderError",
        ErrorType.INVALID_ORDER_ACTION: "orderError",
        ErrorType.INVALID_INSTANT_ACTION: "instantActionError",
        ErrorType.UNKNOWN_MAP_ID: "orderError",
        ErrorType.DUPLICATE_MAP: "duplicateMap",
        ErrorType.MOBILE_ROBOT_NOT_AVAILABLE: "orderError",
        ErrorType.NO_ROUTE_TO_TARGET: "noRouteError",
        ErrorType.INSUFFICIENT_MEMORY: "orderError",
        ErrorType.OTHER_ORDER_ACTIVE: "orderUpdateError",
        ErrorType.START_NODE_OUT_OF_RANGE: "noRouteError",
        ErrorType.OUTDATED_ORDER_UPDATE: "orderUpdateError",
        ErrorType.ORDER_UPDATE_FOLLOWING_CANCEL: "orderUpdateError",
        ErrorType.SAME_ORDER_UPDATE_ID: "orderUpdateError",
        ErrorType.INVALID_ORDER_UPDATE: "orderUpdateError",
        ErrorType.NO_ORDER_TO_CANCEL: "noOrderToCancel",
        ErrorType.LOCALIZATION_ERROR: "localizationError",
        ErrorType.NODE_UNREACHABLE: "nodeUnreachable",
        "initializePosition": "initPosition",
    },
)

V2_0 = replace(V2_1, name="2.0.0", absent=V2_1.absent | {"Edge.corridor", "Error.error_hint", "State.maps"})

V3_0 = Version(
    "3.0.0",
    "vda5050/v3",
    timestamp_digits=3,
    names={
        "Action.action_description": "actionDescriptor",
        "Node.node_description": "nodeDescriptor",
        "Edge.edge_description": "edgeDescriptor",
        "Edge.max_speed": "maximumSpeed",
        "Edge.max_height": "maximumMobileRobotHeight",
        "Edge.min_height": "minimumLoadHandlingDeviceHeight",
        "Edge.max_rotation_speed": "maximumRotationSpeed",
        "ActionState.result_description": "actionResult",
        "Position.localized": "localized",
        "Battery.charge_percent": "stateOfCharge",
        "Information.info_description": "infoDescriptor",
        "SafetyState.e_stop": "activeEmergencyStop",
        "State.battery": "powerSupply",
        "State.position": "mobileRobotPosition",
        "Visualization.position": "mobileRobotPosition",
        "TypeSpecification.agv_kinematic": "mobileRobotKinematics",
        "TypeSpecification.agv_class": "mobileRobotClass",
        "TypeSpecification.max_load_mass": "maximumLoadMass",
        "PhysicalParameters.speed_min": "minimumSpeed",
        "PhysicalParameters.speed_max": "maximumSpeed",
        "PhysicalParameters.acceleration_max": "maximumAcceleration",
        "PhysicalParameters.deceleration_max": "maximumDeceleration",
        "PhysicalParameters.height_min": "minimumHeight",
        "PhysicalParameters.height_max": "maximumHeight",
        "StringLimits.msg_len": "maximumMessageLength",
        "StringLimits.id_len": "maximumIdLength",
        "StringLimits.load_id_len": "maximumLoadIdLength",
        "Timing.min_order_interval": "minimumOrderInterval",
        "Timing.min_state_interval": "minimumStateInterval",
        "ProtocolLimits.max_string_lens": "maximumStringLengths",
        "ProtocolLimits.max_array_lens": "maximumArrayLengths",
        "ProtocolFeatures.agv_actions": "mobileRobotActions",
        "LoadSet.max_weight": "maximumWeight",
        "Factsheet.agv_geometry": "mobileRobotGeometry",
    },
    aliases={"Edge.max_rotation_speed": "maxRotationSpeed"},  # the schema's name; the text has the other
    absent=frozenset(
        {
            "NodePosition.map_description",
            "Edge.start_node_id",
            "Edge.end_node_id",
            "Edge.rotation_allowed",
            "Order.zone_set_id",
        }
    ),
    required=frozenset({"State.instant_action_states"}),
    values={
        "OperatingMode": {"TEACHIN": "TEACH_IN"},
        "EStop": {"AUTOACK": "MANUAL"},
        "ConnectionState": {"CONNECTIONBROKEN": "CONNECTION_BROKEN"},
    },
    words={
        "initPosition": "initializePosition",
        "DIFF": "DIFFERENTIAL",
        "OMNI": "OMNIDIRECTIONAL",
        "THREEWHEEL": "THREE_WHEEL",
        "AUTONOMOUS": "FREELY_NAVIGATING",
    },
)

VERSIONS = {version.name: version for version in (V2_0, V2_1, V3_0)}


@dataclass(frozen=True, eq=False)
class Dialect:
    """Where one maker's vehicles depart from the version that they claim."""

    names: Mapping[str, str] = field(default_factory=dict)
    instant_actions_also_as: str | None = None  # a second key for the list
    version: str | None = None  # the only one that it speaks
    handling_parameters: Mapping[str, str] = field(default_factory=dict)  # defaults for pick and drop
    flat_parameters: bool = False  # it rejects an action parameter whose value is an object
    repeats_stitched_actions: bool = False  # so an update's first node must go out without its actions
    pauses_instant_actions: bool = False  # so one sent during a pause would run unforeseen at its end
    misreads_orientation: bool = False  # as a heading on the map, so an edge must go out without one


STANDARD = Dialect()
DIALECTS = {
    "standard": STANDARD,
    "vda-5050-lib": Dialect(
        names={"NodePosition.allowed_deviation_xy": "allowedDeviationXy"},
        instant_actions_also_as="instantActions",
        version="2.0.0",
        handling_parameters={"stationType": "floor", "loadType": "EPAL"},
        flat_parameters=True,
        repeats_stitched_actions=True,
        misreads_orientation=True,
        pauses_instant_actions=True,
    ),
}
