"""The simulated vehicles in the plant: where they start, what they pick and drop, and how they are watched.

A vehicle handles the pallet of the station on whose dock node it really stands, whatever its order says. A
vehicle from a layout that was moved into the site knows only its own coordinates; the plant uses the site's.
"""

import asyncio
import math
from collections.abc import Callable
from functools import cache, partial

from haulway.sim.activity import Doing
from haulway.sim.agv import SimulatedVehicle
from haulway.sim.collisions import Collisions
from haulway.sim.plant import Move, Obstacle, Plant
from haulway.sim.trace import PoseAt
from haulway.site.model import Site
from haulway.site.roadmap import Edge, Frame, Node
from haulway.vehicle.actions.catalog import BUILT_IN
from haulway.vehicle.jobs import ActionKind
from haulway.vehicle.ports import HardwareError, Pose
from haulway.vehicle.reporter import FleetLink

AT_DOCK_M = 0.2


def _makers_actions(site: Site, fleet: str) -> list[ActionKind]:
    """Stand-ins for the actions that the layout requires and that only the real vehicle has."""
    elements: list[Node | Edge] = [*site.roadmap.nodes.values(), *site.roadmap.edges.values()]
    actions = (action for one in elements if fleet in one.uses for action in one.uses[fleet].actions)
    required = {action.type for action in actions if action.requirement == "REQUIRED"}
    return [
        ActionKind(name, "Simulated: it takes no time.", lambda job: None)
        for name in sorted(required - {kind.name for kind in BUILT_IN})
    ]


class Floor:
    def __init__(self, plant: Plant, wall_s: Callable[[], float], collision_step_s: float | None) -> None:
        self.vehicles: dict[str, SimulatedVehicle] = {}
        self._plant, self._wall_s = plant, wall_s
        self._collisions = Collisions(plant, collision_step_s) if collision_step_s else None
        self._frames: dict[str, Frame] = {}
        self._maps: dict[str, str] = {}
        self._moving: set[str] = set()
        self._docks: dict[tuple[str, int, int], list[tuple[Node, str]]] = {}  # by map and square metre
        for station in plant.site.stations.values():
            for node in map(plant.site.roadmap.nodes.__getitem__, station.nodes):
                for x in {math.floor(node.x - AT_DOCK_M), math.floor(node.x + AT_DOCK_M)}:
                    for y in {math.floor(node.y - AT_DOCK_M), math.floor(node.y + AT_DOCK_M)}:
                        self._docks.setdefault((node.map, x, y), []).append((node, station.name))
        self._makers_actions = cache(partial(_makers_actions, plant.site))
        plant.on_move.append(self._pallet_moved)

    def add(self, serial: str, link: FleetLink) -> SimulatedVehicle:
        site = self._plant.site
        listed, fleet = site.vehicles[serial], site.fleet_of[serial]
        assert listed.start is not None
        node = site.roadmap.nodes[listed.start]
        pose, node_id = Pose(node.x, node.y, math.radians(listed.start_deg or 0), node.map), node.id
        for frame in site.roadmap.frames.get(fleet.name, ()):
            if frame.site_map == node.map:
                self._frames[serial] = frame
                pose, node_id = (
                    Pose(*frame.to_own(*pose[:3]), frame.own_map),
                    node.id.removeprefix(frame.prefix),
                )
                break
        self._plant.add_carrier(serial)
        self._maps[serial] = node.map
        vehicle = SimulatedVehicle(
            fleet,
            serial,
            pose,
            link,
            self,
            wall_s=self._wall_s,
            node_id=node_id,
            more_actions=self._makers_actions(fleet.name),
        )
        self.vehicles[serial] = vehicle
        vehicle.body.on_motion = partial(self._motion, serial)
        self._motion(serial, vehicle.body.present_motion(), False)
        return vehicle

    def close(self) -> None:
        for vehicle in self.vehicles.values():
            vehicle.close()
        if self._collisions:
            self._collisions.close()

    async def pick(self, serial: str, pose: Pose, duration_s: float, station: str | None = None) -> str:
        return await self._transfer(serial, self._station_at(serial, pose, station), serial, duration_s)

    async def drop(self, serial: str, pose: Pose, duration_s: float, station: str | None = None) -> None:
        await self._transfer(serial, serial, self._station_at(serial, pose, station), duration_s)

    def _station_at(self, serial: str, pose: Pose, named: str | None) -> str:
        """The order's name for it decides only between stations that share a dock."""
        x, y, _ = self._frames[serial].to_site(*pose[:3]) if serial in self._frames else pose[:3]
        nearby = self._docks.get((self._maps[serial], math.floor(x), math.floor(y)), ())
        stations = [station for node, station in nearby if math.hypot(node.x - x, node.y - y) < AT_DOCK_M]
        if not stations:
            raise HardwareError("there is no station here")
        return named if named is not None and named in stations else stations[0]

    async def _transfer(self, serial: str, source: str, destination: str, duration_s: float) -> str:
        plant = self._plant
        transfer = plant.begin_transfer(source, destination)
        if isinstance(transfer, Obstacle):
            raise HardwareError(transfer.value)
        plant.activity.note(serial, Doing.HANDLING)
        try:
            await asyncio.sleep(duration_s)
        except asyncio.CancelledError:
            plant.abort(transfer)
            raise
        else:
            plant.finish(transfer)
        finally:
            self._note(serial)
        return transfer.pallet

    def _motion(self, serial: str, own_pose_at: PoseAt, moving: bool) -> None:
        plant, frame = self._plant, self._frames.get(serial)
        pose_at = own_pose_at if frame is None else lambda time_s: frame.to_site(*own_pose_at(time_s))
        if not moving:
            self._moving.discard(serial)
            self._note(serial)
        elif serial not in self._moving:
            self._moving.add(serial)
            plant.checks.starts(serial)
            self._note(serial)
        if plant.trace:
            plant.trace.pose(plant.loop.time(), serial, self._maps[serial], pose_at, moving)
        if self._collisions:
            self._collisions.motion(serial, self._maps[serial], pose_at, moving)

    def _note(self, serial: str) -> None:
        self._plant.activity.note(
            serial, Doing.of(serial in self._moving, self._plant.pallet_on(serial) is not None)
        )

    def _pallet_moved(self, move: Move) -> None:
        for place in (move.source, move.destination) if move.by_hand else ():
            if place in self.vehicles:
                self.vehicles[place].set_load(self._plant.pallet_on(place))
                self._note(place)
