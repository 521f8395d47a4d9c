"""What a vehicle says about itself, in 2.1's words. Makers fill in very little, so any section may be absent.

A limit of 0 or None is no limit.
"""

from typing import Any

from msgspec import field

from haulway.vda5050.model import BlockingType, Message, Part


class TypeSpecification(Part):
    series_name: str
    agv_kinematic: str  # DIFF, OMNI or THREEWHEEL
    agv_class: str  # FORKLIFT, CONVEYOR, TUGGER or CARRIER
    max_load_mass: float
    localization_types: list[str]
    navigation_types: list[str]  # PHYSICAL_LINE_GUIDED, VIRTUAL_LINE_GUIDED or AUTONOMOUS
    series_description: str | None = None
    supported_zones: list[str] | None = None  # 3.0


class PhysicalParameters(Part):
    speed_min: float
    speed_max: float
    acceleration_max: float
    deceleration_max: float
    height_max: float
    width: float
    length: float
    height_min: float | None = None  # 3.0 requires it


class StringLimits(Part):
    msg_len: int | None = None
    id_len: int | None = None
    load_id_len: int | None = None
    id_numerical_only: bool | None = None


class Timing(Part, omit_defaults=False):
    min_order_interval: float = 0.0
    min_state_interval: float = 0.0
    default_state_interval: float = 0.0
    visualization_interval: float = 0.0


class ProtocolLimits(Part, omit_defaults=False):
    max_string_lens: StringLimits = field(default_factory=StringLimits)
    max_array_lens: dict[str, int] = field(default_factory=dict)  # by keys such as "order.nodes"
    timing: Timing = field(default_factory=Timing)


class OptionalParameter(Part):
    parameter: str  # such as "order.edges.trajectory"
    support: str  # SUPPORTED or REQUIRED
    description: str | None = None


class ParameterSpecification(Part):
    key: str
    value_data_type: str  # BOOL, NUMBER, INTEGER, STRING, OBJECT or ARRAY
    description: str | None = None
    is_optional: bool | None = None


class ActionSpecification(Part):
    action_type: str
    action_scopes: list[str]  # INSTANT, NODE, EDGE
    action_description: str | None = None
    action_parameters: list[ParameterSpecification] = field(default_factory=list)
    blocking_types: list[BlockingType] = field(default_factory=list)
    pause_allowed: bool | None = None  # 3.0 requires it
    cancel_allowed: bool | None = None  # 3.0 requires it


class ProtocolFeatures(Part, omit_defaults=False):
    optional_parameters: list[OptionalParameter] = field(default_factory=list)
    agv_actions: list[ActionSpecification] = field(default_factory=list)


class LoadSet(Part):
    set_name: str
    load_type: str
    max_weight: float | None = None
    pick_time: float | None = None
    drop_time: float | None = None


class LoadSpecification(Part):
    load_positions: list[str] = field(default_factory=list)
    load_sets: list[LoadSet] = field(default_factory=list)


class Factsheet(Message):
    type_specification: TypeSpecification | None = None
    physical_parameters: PhysicalParameters | None = None
    protocol_limits: ProtocolLimits | None = None
    protocol_features: ProtocolFeatures | None = None
    agv_geometry: dict[str, Any] | None = None  # passed through as it is; {} is valid in all versions
    load_specification: LoadSpecification | None = None
