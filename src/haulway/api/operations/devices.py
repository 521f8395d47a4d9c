"""Carriers and other devices: their state, and taking them out of service and back."""

from haulway.api.operation import Body, Call, Items, Why, operation
from haulway.api.policy import ACTUATE, CONFIGURE, OBSERVE, RECOVER
from haulway.errors import RefusedError
from haulway.flow.views import CarrierView
from haulway.safety import DeviceStatus, Reason
from haulway.site.problems import unknown


class Outage(Body, frozen=True):
    reason: Why
    drain: bool = False  # let it deliver the pallets that it has
    secured: bool = False  # the caller has made sure on the spot that it cannot move


@operation("GET", "devices", OBSERVE)
async def list_devices(call: Call) -> Items[DeviceStatus]:
    """Every device of the safety gate, with its facts and their age."""
    return Items(list(call.backend.gate.status().devices))


@operation("GET", "carriers", OBSERVE)
async def list_carriers(call: Call) -> Items[CarrierView]:
    """Every vehicle, lift, conveyor and vendor fleet, with its pallets and what it waits for."""
    return Items(call.backend.dispatcher.carriers())


@operation("POST", "devices/{name}/out-of-service", CONFIGURE)
async def take_device_out(call: Call, name: str, body: Outage) -> DeviceStatus:
    """Takes a device out of service, at once or after draining. This does not stop it.

    With `secured`, the device need no longer prove a stop, and one that it failed to prove no longer latches
    the gate. That needs the right to recover.
    """
    known_device(call, name)
    flow = call.flow()
    if body.drain and (body.secured or not _carries(call, name)):
        raise RefusedError(Reason.INVALID_ARGUMENT, "only a carrier that is not secured can be drained")
    if body.secured and (refusal := call.gateway.refusal(call.context, RECOVER)):
        raise refusal
    if not body.drain:
        await call.backend.gate.take_out_of_service(
            name, call.principal, body.reason, may_recover=body.secured
        )
    if _carries(call, name):
        flow.set_outage(name, "draining" if body.drain else "out_of_service")
    await call.backend.dispatcher.stored()
    return status_of(call, name)


@operation("POST", "devices/{name}/in-service", ACTUATE)
async def return_device(call: Call, name: str, body: Body) -> DeviceStatus:
    """Puts a device back in service, once it has freshly reported that it is fit."""
    known_device(call, name)
    flow = call.flow()
    await call.backend.gate.return_to_service(name, call.principal)
    if _carries(call, name):
        flow.set_outage(name, None)
    await call.backend.dispatcher.stored()
    return status_of(call, name)


def known_device(call: Call, name: str) -> str:
    if name not in call.backend.gate.devices:
        raise RefusedError(Reason.DEVICE_NOT_FOUND, unknown("device", name, call.backend.gate.devices))
    return name


def _carries(call: Call, name: str) -> bool:
    site = call.backend.site
    return any(name in kind for kind in (site.vehicles, site.lifts, site.conveyors, site.vendor_fleets))


def status_of(call: Call, name: str) -> DeviceStatus:
    return next(device for device in call.backend.gate.status().devices if device.name == name)
