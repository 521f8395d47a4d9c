"""The gate's devices: their state, and taking them out of service and back."""

from haulway.api.backend import Backend
from haulway.api.operation import Body, Call, Items, Why, operation
from haulway.api.policy import ACTUATE, CONFIGURE, OBSERVE, RECOVER
from haulway.errors import RefusedError
from haulway.flow.board import Outage
from haulway.safety import DeviceStatus, Reason
from haulway.site.problems import unknown


class DeviceOutage(Body, frozen=True):
    reason: Why
    drain: bool = False  # let it deliver the pallets that it has
    secured: bool = False  # the caller has made sure on the spot that it cannot move


@operation("GET", "devices", OBSERVE)
async def list_devices(call: Call) -> Items[DeviceStatus]:
    """Every device of the safety gate, with its facts and their age."""
    return Items(list(call.plane.gate.status().devices))


@operation("POST", "devices/{name}/out-of-service", CONFIGURE)
async def take_device_out(call: Call, name: str, body: DeviceOutage) -> DeviceStatus:
    """Takes a device out of service, at once or after draining. This does not stop it.

    With `secured`, the device need no longer prove a stop, and one that it failed to prove no longer latches
    the gate. That needs the right to recover.
    """
    known_device(call, name)
    if body.drain and (body.secured or not _carries(call, name)):
        raise RefusedError(Reason.INVALID_ARGUMENT, "only a carrier that is not secured can be drained")
    if body.secured and (refusal := call.gateway.refusal(call.context, RECOVER)):
        raise refusal
    if not body.drain:
        await call.plane.gate.take_out_of_service(name, call.principal, body.reason, may_recover=body.secured)
    await _tell_flow(call, name, "draining" if body.drain else "out_of_service")
    return status_of(call, name)


@operation("POST", "devices/{name}/in-service", ACTUATE)
async def return_device(call: Call, name: str, body: Body) -> DeviceStatus:
    """Puts a device back in service, once it has freshly reported that it is fit."""
    await call.plane.gate.return_to_service(known_device(call, name), call.principal)
    await _tell_flow(call, name, None)
    return status_of(call, name)


def known_device(call: Call, name: str) -> str:
    if name not in call.plane.gate.devices:
        raise RefusedError(Reason.DEVICE_NOT_FOUND, unknown("device", name, call.plane.gate.devices))
    return name


def status_of(call: Call, name: str) -> DeviceStatus:
    return next(device for device in call.plane.gate.status().devices if device.name == name)


def _carries(call: Call, name: str) -> bool:
    if not isinstance(call.plane, Backend):
        return False
    site = call.plane.site
    return any(name in kind for kind in (site.vehicles, site.lifts, site.conveyors, site.vendor_fleets))


async def _tell_flow(call: Call, name: str, outage: Outage | None) -> None:
    if _carries(call, name):
        (await call.flow()).set_outage(name, outage)
        await call.backend.dispatcher.stored()
