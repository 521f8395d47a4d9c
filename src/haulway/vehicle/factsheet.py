"""The factsheet, derived from the config and the action catalog so that it promises no more than they do."""

from functools import cache
from typing import TYPE_CHECKING

from msgspec import inspect

from haulway.vda5050 import factsheet as sheet
from haulway.vda5050.model import BlockingType
from haulway.vehicle import config as limits
from haulway.vehicle.jobs import ActionKind, Parameters

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

DATA_TYPES: dict[type[inspect.Type], str] = {
    inspect.BoolType: "BOOL",
    inspect.IntType: "INTEGER",
    inspect.FloatType: "NUMBER",
    inspect.StrType: "STRING",
    inspect.LiteralType: "STRING",
    inspect.DateTimeType: "STRING",
    inspect.ListType: "ARRAY",
}
_POSITION = ("theta", "allowedDeviationXY", "allowedDeviationTheta")
_EDGE = ("orientation", "orientationType", "trajectory", "length")
_EDGE_V2 = ("maxSpeed", "maxRotationSpeed", "maxHeight", "minHeight", "rotationAllowed")
_EDGE_V3 = (
    "maximumSpeed",
    "maximumRotationSpeed",
    "maximumMobileRobotHeight",
    "minimumLoadHandlingDeviceHeight",
    "reachOrientationBeforeEntering",
    "actions.retriable",
)


@cache
def parameter_specifications(parameters: type[Parameters]) -> list[sheet.ParameterSpecification]:
    struct = inspect.type_info(parameters)
    assert isinstance(struct, inspect.StructType)
    listed = []
    for field in struct.fields:
        kind = field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
        data_type = DATA_TYPES.get(type(kind), "OBJECT")
        listed.append(sheet.ParameterSpecification(field.encode_name, data_type, None, not field.required))
    return listed


def _action(name: str, kind: ActionKind, v3: bool) -> sheet.ActionSpecification:
    blocking = [each for each in BlockingType if v3 or each is not BlockingType.SINGLE]
    return sheet.ActionSpecification(
        action_type=name,
        action_scopes=list(kind.scopes),
        action_description=kind.description,
        action_parameters=parameter_specifications(kind.parameters),
        blocking_types=[BlockingType.HARD] if kind.state else blocking,
        pause_allowed=not kind.any_mode,
        cancel_allowed=not kind.at_once,
    )


def _optional_parameters(v3: bool) -> list[sheet.OptionalParameter]:
    """Corridors, zones and `direction` are left out: an order that has them is rejected."""
    supported = [f"order.nodes.nodePosition.{name}" for name in _POSITION]
    supported += [f"order.edges.{name}" for name in _EDGE + (_EDGE_V3 if v3 else _EDGE_V2)]
    supported += ["order.nodes.actions.actionParameters", "order.edges.actions.actionParameters"]
    supported += ["order.nodes.actions.retriable"] if v3 else []
    required = sheet.OptionalParameter("order.nodes.nodePosition", "REQUIRED")
    return [required, *(sheet.OptionalParameter(name, "SUPPORTED") for name in supported)]


def factsheet(vehicle: "Controller") -> sheet.Factsheet:
    config, v3 = vehicle.config, vehicle.v3
    build, motion, words = config.build, config.motion, vehicle.reporter.codec.version.words
    actions = [
        _action(name, kind, v3)
        for name, kind in vehicle.actions.items()
        if name == words.get(kind.name, kind.name)
    ]
    return sheet.Factsheet(
        type_specification=sheet.TypeSpecification(
            series_name=build.series,
            agv_kinematic="DIFF",
            agv_class=build.kind,
            max_load_mass=build.max_load_kg,
            localization_types=list(build.localization),
            navigation_types=["VIRTUAL_LINE_GUIDED"],
            series_description="Keeps to the edges of its order. Rejects zones and corridors.",
            supported_zones=[],
        ),
        physical_parameters=sheet.PhysicalParameters(
            speed_min=0.0,
            speed_max=motion.speed_m_s,
            acceleration_max=motion.acceleration_m_s2,
            deceleration_max=motion.acceleration_m_s2,
            height_max=build.height_m,
            height_min=build.height_m,
            width=build.width_m,
            length=build.length_m,
        ),
        protocol_limits=sheet.ProtocolLimits(
            sheet.StringLimits(limits.MAX_MESSAGE_BYTES, limits.MAX_ID_LENGTH, limits.MAX_ID_LENGTH),
            {
                "order.nodes": limits.MAX_NODES,
                "order.edges": limits.MAX_NODES - 1,
                "instantActions": limits.MAX_INSTANT_ACTIONS,
                "trajectory.controlPoints": limits.MAX_CURVE_SPANS + 1,
                "state.loads": 1,
            },
            sheet.Timing(0.0, 0.0, config.state_period_s, config.visualization_period_s),
        ),
        protocol_features=sheet.ProtocolFeatures(_optional_parameters(v3), actions),
        agv_geometry={},
        load_specification=sheet.LoadSpecification(),
    )
