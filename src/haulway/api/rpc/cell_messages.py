"""A cell's orders and states, to and from protobuf. Fields have the same names on both sides."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, TypeVar

import msgspec
from google.protobuf.descriptor import FieldDescriptor, ServiceDescriptor

from haulway.api.v1 import cell_command_pb2 as wire
from haulway.api.v1 import cell_service_pb2
from haulway.cell import agv, arm, fittings, motor
from haulway.cell.orders import AnyOrder, ResetFault, Stop, expect
from haulway.cell.ports import Sample
from haulway.errors import RefusedError
from haulway.safety import Facts, Reason

Shape = TypeVar("Shape")

# By the name of the request's message.
ORDERS: dict[str, type[AnyOrder]] = {
    f"{order.__name__}Request": order
    for order in (
        *(Stop, ResetFault),
        *(arm.MoveJoints, arm.MoveLinear, arm.PowerOn, arm.PowerOff, arm.SetOutput),
        *(arm.EmergencyStop, arm.ReleaseEmergencyStop),
        *(agv.Navigate, agv.Drive, agv.SwitchMap),
        *(motor.Enable, motor.Disable, motor.MoveTo, motor.Spin),
        *(fittings.MoveFingers, fittings.Express, fittings.Speak, fittings.Play, fittings.SetVolume),
    )
} | {"ControlPtzRequest": fittings.MovePtz}
_REQUESTS = {order: getattr(wire, name) for name, order in ORDERS.items()}
_AS_TUPLES = ("Pose", "Velocity")
_FACTS = [name for name in Facts.__struct_fields__ if name != "blockers"]


def service_named(stem: str) -> ServiceDescriptor:
    """The stem is a kind of device, or the like: "arm", "action_queue"."""
    found: ServiceDescriptor = cell_service_pb2.DESCRIPTOR.services_by_name[
        f"{stem.title().replace('_', '')}Service"
    ]
    return found


def _plain(message: Any, field: FieldDescriptor) -> Any:
    if field.has_presence and not message.HasField(field.name):
        return None
    value = getattr(message, field.name)
    if field.is_repeated:
        return dict(value) if field.message_type else tuple(value)
    if field.enum_type:
        named = field.enum_type.values_by_number.get(value)
        return named.name.lower() if named else value
    if field.message_type:
        fields = _fields_of(value)
        return tuple(fields.values()) if field.message_type.name in _AS_TUPLES else fields
    return value


def _fields_of(message: Any) -> dict[str, Any]:
    return {
        field.name: _plain(message, field) for field in message.DESCRIPTOR.fields if field.name != "header"
    }


def read(message: Any, shape: type[Shape], **more: object) -> Shape:
    fields = _fields_of(message) | more
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:
        missing = [name for name, value in fields.items() if value is None and f"$.{name}`" in str(error)]
        raise RefusedError(
            Reason.INVALID_ARGUMENT, f"{missing[0]} is missing" if missing else str(error)
        ) from None


def written(value: Any) -> Any:
    """What a message's constructor takes for it."""
    if isinstance(value, msgspec.Struct):
        return {name: written(getattr(value, name)) for name in value.__struct_fields__ if name != "facts"}
    if hasattr(value, "_asdict"):
        return {name: written(part) for name, part in value._asdict().items()}
    if isinstance(value, Mapping):
        return dict(value)
    return value.name if isinstance(value, Enum) else value


def order_of(request: Any) -> AnyOrder:
    if isinstance(request, wire.ControlPtzRequest):
        if request.action == request.STOP:
            return Stop()
        expect(request.action == request.START, "action must be START or STOP")
    return read(request, ORDERS[request.DESCRIPTOR.name])


def request_of(order: AnyOrder, **header: Any) -> Any:
    action = {"action": "START"} if isinstance(order, fittings.MovePtz) else {}
    return _REQUESTS[type(order)](header=header, **written(order), **action)


def sample_info(facts: Facts, **more: Any) -> wire.SampleInfo:
    return wire.SampleInfo(**more, **{name: getattr(facts, name) for name in _FACTS})


State = TypeVar("State", bound=Sample)


def state_of(feedback: Any, shape: type[State]) -> State:
    """The facts of a stale sample are all unknown."""
    facts = read(feedback.sample, Facts) if feedback.sample.fresh else Facts()
    return read(feedback, shape, facts=facts)
