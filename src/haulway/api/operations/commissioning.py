"""Single vehicles and machines: their live signals, and moves by hand. Every move passes the safety gate."""

from typing import Any

from haulway.api.operation import Body, Call, Items, operation
from haulway.api.operations.devices import known_device, status_of
from haulway.api.policy import ACTUATE, OBSERVE, RESET_FAULT
from haulway.flow.tasks import Text
from haulway.flow.views import CarrierView
from haulway.safety import DeviceStatus


class SignalQuery(Body, frozen=True):
    device: Text | None = None


class CallLift(Body, frozen=True):
    station: Text


@operation("GET", "carriers", OBSERVE)
async def list_carriers(call: Call) -> Items[CarrierView]:
    """Every vehicle, lift, conveyor and vendor fleet, with its pallets and what it waits for."""
    return Items(call.backend.dispatcher.carriers())


@operation("GET", "plcs", OBSERVE)
async def list_plcs(call: Call) -> Items[Any]:
    """Every PLC, and whether it answers."""
    return Items(list(call.backend.machines.plcs()))


@operation("GET", "signals", OBSERVE)
async def list_signals(call: Call, query: SignalQuery) -> Items[Any]:
    """PLC signals as of the last scan, with their addresses and meanings."""
    return Items(list(call.backend.machines.signals(query.device)))


@operation("POST", "lifts/{name}/call", ACTUATE)
async def call_lift(call: Call, name: str, body: CallLift) -> DeviceStatus:
    """Sends a lift that has no work to a landing. Answers once the command has left."""
    call.backend.machines.call_lift(known_device(call, name), body.station, call.principal)
    return status_of(call, name)


@operation("POST", "devices/{name}/reset-fault", RESET_FAULT)
async def reset_fault(call: Call, name: str, body: Body) -> DeviceStatus:
    """Resets the fault of a lift or a conveyor. It enables nothing, and clears no latch."""
    await call.backend.machines.reset_fault(known_device(call, name), call.principal)
    return status_of(call, name)
