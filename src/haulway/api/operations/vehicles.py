"""Vehicles on the roadmap, and its closed lanes."""

import math
from typing import Annotated

from msgspec import Meta

from haulway.api.operation import Body, Call, Items, Why, check_fits_a_path, operation
from haulway.api.policy import ACTUATE, CONFIGURE, INSPECT, OBSERVE, STOP
from haulway.errors import RefusedError
from haulway.safety import Reason
from haulway.site.sections import Coordinate, Degrees, Name
from haulway.traffic.ports import Pose
from haulway.traffic.views import ClosureView, MessageView, VehicleView

Names = Annotated[tuple[Name, ...], Meta(max_length=10_000)]


class Send(Body, frozen=True):
    node: Name | None = None  # without one, it is free to park again


class SetPosition(Body, frozen=True):
    node: Name | None = None
    map: Name | None = None
    x: Coordinate | None = None
    y: Coordinate | None = None
    theta_deg: Degrees | None = None


class Gone(Body, frozen=True):
    reason: Why


class CloseLanes(Body, frozen=True):
    name: Why  # say why in it; it is also what opens them again
    edges: Names = ()
    nodes: Names = ()
    area: Name | None = None
    one_way: bool = False  # leave the opposite direction of each edge open


@operation("GET", "vehicles", OBSERVE)
async def list_vehicles(call: Call) -> Items[VehicleView]:
    """Every vehicle, as it last reported, with its route and what it waits for."""
    return Items(list(call.backend.vehicles()))


@operation("GET", "vehicles/{name}", OBSERVE)
async def get_vehicle(call: Call, name: str) -> VehicleView:
    """One vehicle, as it last reported."""
    return call.backend.fleet.view(name)


@operation("GET", "vehicles/{name}/messages", INSPECT)
async def list_vehicle_messages(call: Call, name: str) -> Items[MessageView]:
    """The latest VDA 5050 messages to and from a vehicle, oldest first, as they were on the wire."""
    return Items(call.backend.fleet.messages(name))


@operation("POST", "vehicles/{name}/send", ACTUATE)
async def send_vehicle(call: Call, name: str, body: Send) -> VehicleView:
    """Sends a vehicle to a node, where it stays while it has no work. It still gives way to others."""
    call.backend.fleet.send(name, body.node)
    return call.backend.fleet.view(name)


@operation("POST", "vehicles/{name}/charge", ACTUATE)
async def charge_vehicle(call: Call, name: str, body: Body) -> VehicleView:
    """Sends a vehicle to the nearest free charger."""
    call.backend.fleet.charge(name)
    return call.backend.fleet.view(name)


@operation("POST", "vehicles/{name}/pause", STOP)
async def pause_vehicle(call: Call, name: str, body: Body) -> VehicleView:
    """Pauses a vehicle, which keeps its order and its lanes. Answers once it confirms. This is not a proved stop."""
    await call.backend.fleet.pause(name, call.principal)
    return call.backend.fleet.view(name)


@operation("POST", "vehicles/{name}/resume", ACTUATE)
async def resume_vehicle(call: Call, name: str, body: Body) -> VehicleView:
    """Lets a paused vehicle go on."""
    await call.backend.fleet.resume(name, call.principal)
    return call.backend.fleet.view(name)


@operation("POST", "vehicles/{name}/position", CONFIGURE)
async def set_position(call: Call, name: str, body: SetPosition) -> VehicleView:
    """Tells a standing vehicle where it is: on a node, or at a map, x and y. Its order is cancelled first."""
    place: str | Pose
    if body.node is not None and (body.map, body.x, body.y) == (None, None, None):
        place = body.node
    elif body.node is None and body.map is not None and body.x is not None and body.y is not None:
        place = Pose(body.map, body.x, body.y, None)
    else:
        raise RefusedError(Reason.INVALID_ARGUMENT, "give either a node, or all of map, x and y")
    theta = None if body.theta_deg is None else math.radians(body.theta_deg)
    await call.backend.fleet.set_position(name, place, theta, call.principal)
    return call.backend.fleet.view(name)


@operation("POST", "vehicles/{name}/gone", ACTUATE)
async def confirm_gone(call: Call, name: str, body: Gone) -> VehicleView:
    """Confirms that a silent vehicle is off the lanes and cannot drive onto them. Others then use its space."""
    call.backend.fleet.confirm_gone(name)
    await call.backend.dispatcher.stored()
    return call.backend.fleet.view(name)


@operation("GET", "closures", OBSERVE)
async def list_closures(call: Call) -> Items[ClosureView]:
    """The closed lanes, also those of areas that are stopped or locked."""
    return Items(call.backend.fleet.closures())


@operation("POST", "closures", CONFIGURE)
async def close_lanes(call: Call, body: CloseLanes) -> ClosureView:
    """Closes edges, nodes or an area. A vehicle still drives the base that it has, and one inside may leave."""
    check_fits_a_path(body.name)
    closure = call.backend.fleet.close_lanes(
        body.name, body.edges, body.nodes, body.area, one_way=body.one_way
    )
    await call.backend.dispatcher.stored()
    return closure


@operation("POST", "closures/{name}/open", ACTUATE)
async def open_lanes(call: Call, name: str, body: Body) -> Items[ClosureView]:
    """Ends a closure. Answers with those that are left."""
    call.backend.fleet.open_lanes(name)
    await call.backend.dispatcher.stored()
    return Items(call.backend.fleet.closures())
