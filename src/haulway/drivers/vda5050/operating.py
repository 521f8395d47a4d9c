"""What people do to vehicles and lanes.

Rules:
- Whatever can set a vehicle in motion, or changes what it believes, passes the safety gate.
- An instant action is repeated under one id until a state shows it, and the caller hears how it ended.
- The lanes of an area are closed for as long as the gate holds or locks that area.
"""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from haulway.drivers.vda5050.channel import action_state
from haulway.drivers.vda5050.states import has_order, moves
from haulway.drivers.vda5050.vehicle import Vehicle
from haulway.drivers.vda5050.views import messages_of, view_of
from haulway.errors import RefusedError
from haulway.safety import Intent, Reason, SafetyGate
from haulway.site.model import Node, Site
from haulway.site.problems import unknown
from haulway.traffic.control import Traffic
from haulway.traffic.ports import Pose
from haulway.traffic.views import ClosureView, MessageView, VehicleView
from haulway.vda5050.model import ActionStatus, State

ANSWER_S = 10.0  # a pause is shown by some vehicles only once they stand
LOOK_S = 0.05
REPEAT_S = 1.0
BY_GATE = "safety: "  # begins the name of a closure that follows the gate
MAX_CLOSURES = 1000


class Operating:
    def __init__(
        self, site: Site, gate: SafetyGate, traffic: Traffic, vehicles: Mapping[str, Vehicle]
    ) -> None:
        self._site = site
        self._gate = gate
        self._traffic = traffic
        self._vehicles = vehicles

    # Vehicles

    def view(self, name: str) -> VehicleView:
        return view_of(self._vehicle(name), self._gate.loop.time())

    def messages(self, name: str) -> list[MessageView]:
        return messages_of(self._vehicle(name))

    def send(self, name: str, node: str | None) -> None:
        vehicle = self._vehicle(name)
        if node is not None:
            self._node(vehicle, node)
            self._expect_able(vehicle)
        vehicle.mover.send_to(node)
        vehicle.changed()

    def charge(self, name: str) -> None:
        vehicle = self._vehicle(name)
        self._expect_able(vehicle)
        vehicle.mover.send_to_charge()
        vehicle.changed()

    async def pause(self, name: str, principal: str) -> None:
        vehicle = self._vehicle(name)
        if not self._state(vehicle).paused:  # some vehicles fail a second one
            await self._instant(
                vehicle, Intent.STOP, principal, "startPause", lambda state: bool(state.paused)
            )

    async def resume(self, name: str, principal: str) -> None:
        vehicle = self._vehicle(name)
        if self._state(vehicle).paused:
            await self._instant(
                vehicle, Intent.ACTUATE, principal, "stopPause", lambda state: not state.paused
            )

    async def set_position(self, name: str, place: str | Pose, theta: float | None, principal: str) -> None:
        """On a node, it keeps the heading that it has unless `theta` is given."""
        vehicle, last_node = self._vehicle(name), ""
        state, wording = self._state(vehicle), vehicle.wording
        if isinstance(place, str):
            node = self._node(vehicle, place)
            last_node, place = wording.node(node.id, 0, True).node_id, Pose(node.map, node.x, node.y, None)
        elif place.map not in self._site.maps:
            raise RefusedError("UNKNOWN_MAP", unknown("map", place.map, self._site.maps))
        known = vehicle.whereabouts.pose(state)
        if theta is None and known is None and state.position:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"{name} does not know its heading, so give one")
        if moves(state) or (has_order(state) and not vehicle.why):
            raise RefusedError(Reason.STILL_MOVING, f"{name} is on its way; pause it first")
        if state.paused and vehicle.channel.codec.dialect.pauses_instant_actions:
            raise RefusedError(
                Reason.DEVICE_NOT_READY, f"{name} takes no position while paused; stop it, then resume it"
            )
        if refusal := vehicle.steering.device.why_not(Intent.CONFIGURE, principal):
            raise refusal.error(name)
        if vehicle.record.order:  # it must not take up its old route from the new place
            vehicle.steering.withdraw("had its position set")
        vehicle.locating = True
        try:
            vehicle.changed()
            if not await self._until(lambda: not vehicle.record.withdrawing, ANSWER_S):
                raise RefusedError("NO_ANSWER", f"{name} does not end its order")
            own = wording.own_pose(place._replace(theta=known.theta if theta is None and known else theta))
            values = {"x": own.x, "y": own.y, "theta": own.theta, "mapId": own.map, "lastNodeId": last_node}
            await self._instant(vehicle, Intent.CONFIGURE, principal, "initPosition", lambda _: False, values)
            vehicle.record.edge = None
        finally:
            vehicle.locating = False
            vehicle.locate_again()

    def confirm_gone(self, name: str) -> None:
        vehicle = self._vehicle(name)
        state = vehicle.channel.state
        tells_its_place = state and vehicle.whereabouts.pose(state) and not vehicle.mover.unlocated
        if (
            vehicle.channel.alive
            and state
            and not vehicle.mover.gone
            and (tells_its_place or has_order(state))
        ):
            detail = (
                f"{name} still reports, and its lanes follow where it is; drive it off them or switch it off"
            )
            raise RefusedError("VEHICLE_STILL_REPORTS", detail)
        self._expect_store()
        vehicle.confirm_gone()

    def _vehicle(self, name: str) -> Vehicle:
        if name not in self._vehicles:
            raise RefusedError("VEHICLE_NOT_FOUND", unknown("vehicle", name, self._vehicles))
        return self._vehicles[name]

    def _node(self, vehicle: Vehicle, node_id: str) -> Node:
        nodes, fleet = self._site.roadmap.nodes, vehicle.wording.fleet.name
        if node_id not in nodes:
            raise RefusedError("UNKNOWN_NODE", unknown("node", node_id, nodes))
        if fleet not in nodes[node_id].uses:
            raise RefusedError("UNKNOWN_NODE", f"the layout does not let {fleet} use node {node_id!r}")
        return nodes[node_id]

    def _state(self, vehicle: Vehicle) -> State:
        if not vehicle.channel.alive or vehicle.channel.state is None:
            raise RefusedError(Reason.DEVICE_DISCONNECTED, f"{vehicle.serial} {vehicle.why}")
        return vehicle.channel.state

    def _expect_able(self, vehicle: Vehicle) -> None:
        """The orders that follow are the server's own, and each passes the gate as it leaves."""
        device = vehicle.steering.device
        if refusal := device.why_not():
            device.count(Intent.ACTUATE, refusal, "")
            raise refusal.error(vehicle.serial)
        if vehicle.why:
            raise RefusedError(Reason.DEVICE_NOT_READY, f"{vehicle.serial} {vehicle.why}")

    def _expect_store(self) -> None:
        if not self._gate.store_writable:
            raise RefusedError(Reason.STORE_UNAVAILABLE, "the database cannot be written; try again later")

    async def _instant(
        self,
        vehicle: Vehicle,
        intent: Intent,
        principal: str,
        action_type: str,
        done: Callable[[State], bool],
        values: Mapping[str, Any] = {},
    ) -> None:
        channel, action_id = vehicle.channel, vehicle.channel.new_id()
        stops = vehicle.steering.device.stops_begun

        def status() -> ActionStatus | None:
            assert channel.state
            action = action_state(channel.state, action_id)
            return ActionStatus.FINISHED if done(channel.state) else action.action_status if action else None

        for _ in range(math.ceil(ANSWER_S / REPEAT_S)):
            if status() is None:
                if intent is not Intent.STOP and vehicle.steering.device.stops_begun != stops:
                    raise RefusedError(Reason.SYSTEM_STOPPING, f"{vehicle.serial} was stopped meanwhile")
                refusal = vehicle.steering.command(
                    intent, lambda: channel.send_instant(action_type, action_id, values), principal
                )
                if refusal:
                    raise refusal.error(vehicle.serial)
            await self._until(lambda: status() in (ActionStatus.FINISHED, ActionStatus.FAILED), REPEAT_S)
            if status() is ActionStatus.FINISHED:
                return
            if status() is ActionStatus.FAILED:
                action = action_state(self._state(vehicle), action_id)
                cause = f": {action.result_description[:200]}" if action and action.result_description else ""
                raise RefusedError("ACTION_FAILED", f"{vehicle.serial} failed {action_type}{cause}")
            channel.ask()
        raise RefusedError(
            "NO_ANSWER", f"{vehicle.serial} has not confirmed {action_type}; look before you repeat it"
        )

    async def _until(self, condition: Callable[[], bool], limit_s: float) -> bool:
        for _ in range(math.ceil(limit_s / LOOK_S)):
            if condition():
                break
            await asyncio.sleep(LOOK_S * self._gate.speed)
        return condition()

    # Lanes

    def closures(self) -> list[ClosureView]:
        return [
            ClosureView(name=name, edges=list(closure.edges), nodes=list(closure.nodes))
            for name, closure in self._traffic.closures.items()
        ]

    def close_lanes(
        self, name: str, edges: Sequence[str], nodes: Sequence[str], area: str | None, *, one_way: bool
    ) -> ClosureView:
        roads, closures = self._site.roadmap, self._traffic.closures
        self._expect_own(name)
        if area is not None:
            if area not in self._site.areas:
                raise RefusedError("UNKNOWN_AREA", unknown("area", area, self._site.areas))
            nodes = [*nodes, *self._site.areas[area].nodes]
        for kind, named, known in (("edge", edges, roads.edges), ("node", nodes, roads.nodes)):
            for each in named:
                if each not in known:
                    raise RefusedError(f"UNKNOWN_{kind.upper()}", unknown(kind, each, known))
        if not edges and not nodes:
            raise RefusedError(Reason.INVALID_ARGUMENT, "name an edge, a node, or an area that has nodes")
        if not one_way:
            lanes = [roads.edges[edge] for edge in edges]
            back = [
                other.id for lane in lanes for other in roads.leaving[lane.end] if other.end == lane.start
            ]
            edges = [*edges, *back]
        edges, nodes = tuple(dict.fromkeys(edges)), tuple(dict.fromkeys(nodes))
        # Replacing it would open lanes that somebody else has closed.
        if (old := closures.get(name)) and (set(old.edges), set(old.nodes)) != (set(edges), set(nodes)):
            raise RefusedError(Reason.COMMAND_ID_CONFLICT, f"other lanes are closed under the name {name!r}")
        if not old and len(closures) >= MAX_CLOSURES:
            raise RefusedError("TOO_MANY_CLOSURES", f"there are {MAX_CLOSURES} closures already")
        self._traffic.close_lanes(name, edges, nodes)
        return ClosureView(name=name, edges=list(edges), nodes=list(nodes))

    def open_lanes(self, name: str) -> None:
        self._expect_own(name)
        if name not in self._traffic.closures:
            raise RefusedError("CLOSURE_NOT_FOUND", unknown("closure", name, self._traffic.closures))
        self._traffic.open_lanes(name)

    def _expect_own(self, name: str) -> None:
        if name.startswith(BY_GATE):
            detail = f"a name that begins with {BY_GATE!r} belongs to a stop or a lock, and ends with that"
            raise RefusedError(Reason.INVALID_ARGUMENT, detail)
        self._expect_store()

    def follow_gate(self) -> None:
        restrictions, areas = self._gate.restrictions, self._site.areas
        named = [*restrictions.holds, *(lock.area for lock in restrictions.locks.values())]
        wanted = {BY_GATE + area: areas[area].nodes for area in named if area in areas and areas[area].nodes}
        for name in [
            name for name in self._traffic.closures if name.startswith(BY_GATE) and name not in wanted
        ]:
            self._traffic.open_lanes(name)
        for name, nodes in wanted.items():
            self._traffic.close_lanes(name, nodes=nodes)
