"""What operators see of one vehicle."""

import math

from haulway.drivers.vda5050.states import describe
from haulway.drivers.vda5050.vehicle import Vehicle
from haulway.flow.ports import Handling
from haulway.traffic.ports import Pose
from haulway.traffic.views import MessageView, VehicleView
from haulway.vda5050.model import Topic

SHOWN_HORIZON = 40  # nodes
SHOWN_ERRORS = 5


def held_up_by(vehicle: Vehicle) -> str | None:
    """A clause that follows the vehicle's name."""
    state = vehicle.channel.state
    if not vehicle.why and state and state.safety_state.field_violation:
        return "has something in its protective field"
    return vehicle.why or vehicle.mover.waiting or vehicle.mover.unadmitted or None


def pose_of(vehicle: Vehicle) -> Pose | None:
    channel, record = vehicle.channel, vehicle.record
    if vehicle.mover.gone:
        return None
    if channel.seen and channel.seen.position and channel.seen.position.localized:
        return vehicle.wording.site_pose(channel.seen.position)
    return (vehicle.whereabouts.pose(channel.state) if channel.state else None) or record.anchor


def view_of(vehicle: Vehicle, now_s: float) -> VehicleView:
    channel, route, pose = vehicle.channel, vehicle.mover.route(), pose_of(vehicle)
    state, released = channel.state, route.released - route.passed
    errand = vehicle.errands[0] if vehicle.errands else None
    velocity = channel.seen.velocity if channel.seen else None
    loads = state.loads if state else None
    booked = errand.pallet if errand and errand.handling is Handling.DROP else None
    base = [step.node for step in route.steps[:released] if step.edge]
    why = held_up_by(vehicle)
    return VehicleView(
        serial=vehicle.serial,
        fleet=vehicle.wording.fleet.name,
        online=channel.alive,
        available=not vehicle.why,
        map=pose.map if pose else None,
        x=pose.x if pose else None,
        y=pose.y if pose else None,
        theta=pose.theta if pose else None,
        speed_m_s=math.hypot(velocity.vx or 0, velocity.vy or 0) if velocity else None,
        driving=bool(state and state.driving),
        loaded=None if loads is None else bool(loads),
        pallet=booked or (loads[0].load_id if loads else None),
        battery_percent=state.battery.charge_percent if state else None,
        charging=bool(state and state.battery.charging),
        paused=bool(state and state.paused),
        mode=state.operating_mode.name.lower() if state else None,
        node=route.node,
        base=base,
        horizon=[step.node for step in route.steps[released : released + SHOWN_HORIZON] if step.edge],
        goal=errand.station if errand else route.steps[-1].node if route.steps else None,
        doing=_doing(vehicle, bool(base)),
        waiting_for=f"{vehicle.serial} {why}." if why else None,
        errors=[describe(error) for error in state.errors[:SHOWN_ERRORS]] if state else [],
        heard_s_ago=round(now_s - channel.heard_s, 1) if state else None,
    )


def _doing(vehicle: Vehicle, has_base: bool) -> str:
    state, attempts = vehicle.channel.state, vehicle.record.attempts
    if vehicle.why:
        return "gone" if vehicle.mover.gone else "halted"
    if has_base:
        return "drive"
    if attempts and attempts[-1].outcome is None:
        return attempts[-1].handling.value
    if state and state.battery.charging:
        return "charge"
    return "wait" if vehicle.errands or vehicle.mover.waiting else "idle"


def messages_of(vehicle: Vehicle) -> list[MessageView]:
    return [
        MessageView(
            at_unix_s=logged.at_unix_s,
            topic=logged.topic.value,
            to_vehicle=logged.topic in (Topic.ORDER, Topic.INSTANT_ACTIONS),
            payload=logged.payload.decode(errors="replace"),
            fault=logged.fault,
        )
        for logged in vehicle.channel.log
    ]
