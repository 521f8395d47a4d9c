"""Keeps what physically happens in one run. It only listens, so a recorded run is the same run."""

import io
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TextIO

import msgspec
import numpy as np

from haulway.sim.activity import Doing, Span
from haulway.sim.hardware import Hardware
from haulway.sim.lift import LiftBody
from haulway.sim.people import People, Shipment
from haulway.sim.plant import Move
from haulway.sim.robot import RobotBody
from haulway.site.model import Site
from haulway.site.moves import Floats

Kind = Literal["lift", "conveyor", "vehicles"]


class Step(NamedTuple):
    """A pallet changes place. None is outside the plant."""

    time_s: float
    pallet: str
    source: str | None
    destination: str | None


class Delivery(NamedTuple):
    pallet: str
    source: str
    destination: str
    release_s: float
    picked_s: float
    delivered_s: float

    @property
    def lead_s(self) -> float:
        return self.delivered_s - self.release_s


class Group(NamedTuple):
    """Carriers that share their work: a lift, a conveyor, or one fleet's vehicles on one floor."""

    name: str
    kind: Kind
    map: str | None
    carriers: list[str]


@dataclass(frozen=True, kw_only=True)
class Run:
    site: Site
    end_s: float  # the last delivery, or where the run was given up
    expected: int
    deliveries: list[Delivery]  # in time order, as are the steps
    steps: list[Step]
    groups: list[Group]
    spans: dict[str, list[Span]]  # by carrier
    tracks: dict[str, Floats]  # by vehicle on the roadmap: rows of time, x, y and unwrapped heading
    heights: dict[str, list[tuple[float, float]]]  # by lift: time, and floors above its lowest landing


class _Line(msgspec.Struct, gc=False):
    t: float
    vehicle: str | None = None
    x: float = 0
    y: float = 0
    theta: float = 0


class Recording(io.StringIO):
    """Give it to the plant as its trace file, have the plant keep spans, and call `watch`."""

    def __init__(self, trace: TextIO | None = None) -> None:
        super().__init__()
        self._trace = trace
        self._decode = msgspec.json.Decoder(_Line).decode
        self._poses: dict[str, array[float]] = {}
        self._steps: list[Step] = []
        self._deliveries: list[Delivery] = []
        self._heights: dict[str, list[tuple[float, float]]] = {}
        self._picked_s: dict[str, float] = {}

    def write(self, text: str, /) -> int:
        line = self._decode(text)
        if line.vehicle:
            if line.vehicle not in self._poses:
                self._poses[line.vehicle] = array("d")
            self._poses[line.vehicle].extend((line.t, line.x, line.y, line.theta))
        return self._trace.write(text) if self._trace else len(text)

    def watch(self, hardware: Hardware, people: People, robots: Mapping[str, list[RobotBody]]) -> None:
        """`robots` are those of the fleets with their own traffic control, by fleet."""
        plant = self._plant = hardware.plant
        self._people, self._groups = people, _groups(plant.site, robots)
        plant.on_move.append(self._moved)
        people.on_delivered.append(self._delivered)
        for name, lift in hardware.lifts.items():
            self._heights[name] = [(plant.now_s(), lift.height())]
            lift.on_change.append(partial(self._lift_changed, lift))

    def run(self) -> Run:
        """Up to now."""
        plant, people = self._plant, self._people
        end_s = people.makespan_s if people.delivered == people.expected else plant.now_s()
        tracks = {serial: np.array(poses).reshape(-1, 4) for serial, poses in self._poses.items()}
        for track in tracks.values():
            track[:, 3] = np.unwrap(track[:, 3])
        return Run(
            site=plant.site,
            end_s=end_s,
            expected=people.expected,
            deliveries=self._deliveries,
            steps=self._steps,
            groups=self._groups,
            spans={name: _until(end_s, plant.activity.spans(name)) for name in plant.activity.carriers},
            tracks=tracks,
            heights=self._heights,
        )

    def _moved(self, move: Move) -> None:
        now_s = self._plant.now_s()
        self._steps.append(Step(now_s, move.pallet, move.source, move.destination))
        if move.source is None:
            self._picked_s.pop(move.pallet, None)
        else:
            self._picked_s.setdefault(move.pallet, now_s)

    def _delivered(self, one: Shipment) -> None:
        now_s = self._plant.now_s()
        picked_s = self._picked_s.get(one.pallet, now_s)
        self._deliveries.append(
            Delivery(one.pallet, one.source, one.destination, one.release_s, picked_s, now_s)
        )

    def _lift_changed(self, lift: LiftBody) -> None:
        self._heights[lift.name].append((self._plant.now_s(), lift.height()))


def _until(end_s: float, spans: list[Span]) -> list[Span]:
    kept = [Span(one.doing, one.start_s, min(one.end_s, end_s)) for one in spans if one.start_s < end_s]
    return kept or [Span(Doing.IDLE, 0, end_s)]


def _groups(site: Site, robots: Mapping[str, list[RobotBody]]) -> list[Group]:
    groups = [Group(name, "lift", None, [name]) for name in site.lifts]
    groups += [Group(name, "conveyor", None, [name]) for name in site.conveyors]
    fleets: dict[tuple[str, str | None], list[str]] = {}
    for serial, vehicle in site.vehicles.items():
        level = site.roadmap.nodes[vehicle.start or ""].map
        fleets.setdefault((site.fleet_of[serial].name, level), []).append(serial)
    for fleet, bodies in robots.items():
        for robot in bodies:
            fleets.setdefault(
                (fleet, site.stations[robot.station].map if robot.station in site.stations else None), []
            ).append(robot.name)
    return groups + [Group(name, "vehicles", level, serials) for (name, level), serials in fleets.items()]
