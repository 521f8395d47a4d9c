"""The places that hold one pallet each, the steps between them, and how long each step takes.

A conveyor is a chain of places, so no booking can make one pallet overtake another on it. A fleet that chooses
its own vehicles has no place: its whole leg is one step, which needs both stations at once.

Times start from the site's physics and then follow what really happens.
"""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from haulway.flow import search
from haulway.flow.network import REMEMBERED_TRIPS, Hop, Route
from haulway.site.model import Fleet, Site

MAX_BELT_PLACES = 12  # a longer conveyor is booked as if it held this many, to keep the search small
RESERVED_RUNS = 1 << 26  # times in `run_s` before it has to grow
BELT_TRANSFER_S = 1.0
HANDLING_PRICE = 10.0  # in seconds of one pallet's delay: a second handling must earn its traffic
LEARNING_SHARE = 0.2  # of each new observation of one leg
SLOWER_SHARE = 0.03  # a changeover that is expected to be slow has its vehicles called late, and so is slow
HELD_UP_S = 3  # a vehicle that starts this much later than it could was kept off its dock
PACE_SHARE = 0.03  # of each observation, for all of a carrier's other runs
OUTLIER_FACTOR = 2.0  # a stall or a stop says nothing about the next trip


class Act(StrEnum):
    REST = "rest"  # how a pallet got to its first place
    PICK = "pick"
    SHIFT = "shift"  # along a conveyor
    DROP = "drop"
    CARRY = "carry"  # a whole leg
    REMOVE = "remove"  # by a person, at the destination


StepKey = tuple[Act, str, str, str, int]


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    key: StepKey
    index: int  # its row in the tables of the search
    act: Act
    carrier: str
    source: str
    destination: str
    station: str  # where the pallet changes hands
    dock: int  # the same for two steps whose vehicles stand on the same node; NONE without a vehicle


class Steps:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.place_names = list(site.stations)
        self.places_of: dict[str, range] = {name: range(at, at + 1) for at, name in enumerate(site.stations)}
        for fleet in site.fleets.values():
            self._add_places(fleet.name, [vehicle.serial for vehicle in fleet.vehicles])
        for lift in site.lifts:
            self._add_places(lift, [lift])
        for belt in site.conveyors.values():
            self._add_places(
                belt.name, [f"{belt.name}\n{at}" for at in range(min(belt.capacity, MAX_BELT_PLACES))]
            )
        self._dock_of = {node: at for at, node in enumerate(site.roadmap.nodes)}
        self.pace = np.ones(len(self.place_names))
        self.ids: search.Ints = np.zeros((64, 5), np.int64)
        self.seconds: search.Floats = np.zeros((64, 5))
        nodes_of = Counter(fleet for node in site.roadmap.nodes.values() for fleet in node.uses)
        width = 1 + max([0, *nodes_of.values(), *(len(lift.stations) for lift in site.lifts.values())])
        # Pages take memory only once they are written, and copying a large table would hold the loop.
        rows = 1 + 2 * sum(len(station.carriers) for station in site.stations.values())
        self.run_s: NDArray[np.float32] = np.zeros((min(rows, RESERVED_RUNS // width), width), np.float32)
        self.all: list[Step] = []
        self._by_key: dict[StepKey, Step] = {}
        self._rows: dict[tuple[str, str, bool], int] = {}
        self._changeover_s: dict[int, float] = {}  # by dock
        self._free_flow_s: dict[int, float] = {}
        self.along = lru_cache(REMEMBERED_TRIPS)(self._along)
        self.rest = self.step((Act.REST, "", "", "", 0))

    def _add_places(self, carrier: str, names: list[str]) -> None:
        self.places_of[carrier] = range(len(self.place_names), len(self.place_names) + len(names))
        self.place_names += names

    def _along(self, route: Route, aboard: Step | None) -> tuple[int, ...]:
        """The steps of a route. `aboard` is the last one that the pallet has made on the route's first leg."""
        steps = [step for hop in route for step in self._of_hop(hop)]
        if aboard:
            del steps[: aboard.key[4] + 1]
        return tuple(step.index for step in steps)

    def _of_hop(self, hop: Hop) -> list[Step]:
        carrier, source, destination = hop
        if carrier in self._site.vendor_fleets:
            return [self.step((Act.CARRY, carrier, source, destination, 0))]
        shifts = range(1, len(self.places_of[carrier])) if carrier in self._site.conveyors else ()
        return [
            self.step((Act.PICK, carrier, source, "", 0)),
            *(self.step((Act.SHIFT, carrier, source, "", at)) for at in shifts),
            self.step((Act.DROP, carrier, source, destination, 0)),
        ]

    def removal(self, station: str) -> Step:
        return self.step((Act.REMOVE, "", station, "", 0))

    def step(self, key: StepKey) -> Step:
        return self._by_key.get(key) or self._add(key)

    def _add(self, key: StepKey) -> Step:
        act, carrier, source, destination, belt_place = key
        site, index = self._site, len(self.all)
        station = destination if act is Act.DROP else source
        places = self.places_of.get(destination or carrier, range(search.NOWHERE, 0))
        row, node, dock = 0, 0, search.NONE
        travel_s = move_s = changeover_s = 0.0
        release_s = None
        if fleet := site.fleets.get(carrier):
            row = self.run_row(carrier, station, loaded=act is Act.DROP)
            docks = site.docks(carrier, station)
            node, dock = self.column(carrier, docks[0]), self._dock_of[docks[0]]
            move_s = fleet.drop_s if act is Act.DROP else fleet.pick_s
            changeover_s = self._changeover_s.setdefault(dock, usual_changeover_s(fleet))
            travel_s = site.times.between_s(carrier, source, destination, True) if destination else 0.0
        elif lift := site.lifts.get(carrier):
            row, node, move_s = (
                self.run_row(carrier, station, loaded=False),
                lift.stations.index(station),
                lift.transfer_s,
            )
            travel_s = lift.ride_s(source, destination) if destination else 0.0
        elif belt := site.conveyors.get(carrier):
            move_s = 0.0 if act is Act.SHIFT else BELT_TRANSFER_S
            travel_s = 0.0 if act is Act.PICK else belt.travel_s / len(self.places_of[carrier])
            places = places[belt_place : belt_place + 1]
        elif vendor := site.vendor_fleets.get(carrier):
            drive_s = site.times.between_s(carrier, source, destination, True)
            release_s = drive_s / 2 + vendor.pick_s  # its vehicle comes from somewhere, half a leg away
            move_s = release_s + drive_s + vendor.drop_s
        elif carrier:  # of a stored step
            raise KeyError(carrier)
        self.ids, self.seconds = _with_row(self.ids, index), _with_row(self.seconds, index)
        self.ids[index] = places.start, places.stop, row, node, dock
        price = HANDLING_PRICE if act in (Act.PICK, Act.CARRY) else 0.0
        self._free_flow_s[index] = travel_s
        if fleet and places:
            travel_s *= self.pace[self.places_of[carrier].start]
        self.seconds[index] = (
            travel_s,
            move_s,
            move_s if release_s is None else release_s,
            changeover_s,
            price,
        )
        step = self._by_key[key] = Step(key, index, act, carrier, source, destination, station, dock)
        self.all.append(step)
        return step

    def column(self, fleet: str, node: str) -> int:
        """Of `run_s`. Each fleet counts only its own nodes, or the table would grow with the plant's square.

        The last column stands for every node that the fleet may not use.
        """
        return self._site.times.moves(fleet).number.get(node, self.run_s.shape[1] - 1)

    def ends_at(self, step: Step, node: int | None) -> bool:
        return bool(self.ids[step.index, search.NODE] == node)

    def run_row(self, carrier: str, station: str, loaded: bool) -> int:
        """The row of `run_s` with this carrier's times to the station."""
        row = self._rows.get((carrier, station, loaded))
        if row is None:
            row = self._rows[carrier, station, loaded] = len(self._rows) + 1
            if lift := self._site.lifts.get(carrier):
                times_s = np.array([lift.ride_s(landing, station) for landing in lift.stations])
            else:
                times_s = self._site.times.to_station_s(carrier, station, loaded)
            self.run_s = _with_row(self.run_s, row)
            self.run_s[row] = search.NO_WAY_S
            self.run_s[row, : len(times_s)] = np.minimum(times_s, search.NO_WAY_S)
        return row

    def travel_s(self, step: Step) -> float:
        return float(self.seconds[step.index, search.TRAVEL])

    def move_s(self, step: Step) -> float:
        return float(self.seconds[step.index, search.MOVE])

    def run_to_s(self, step: Step, node: int) -> float:
        return float(self.run_s[self.ids[step.index, search.RUN_ROW], node])

    def learn(self, step: Step, took_s: float) -> None:
        """From a step that nothing in the timetable held up: the time from the step before to its end."""
        column = search.MOVE if step.act is Act.CARRY else search.TRAVEL
        expected_s = float(self.seconds[step.index, column])
        if step.act is Act.REMOVE:  # people are not expected to be like anything
            observed_s = took_s
        else:
            took_s -= 0 if step.act is Act.CARRY else self.move_s(step)
            observed_s = min(max(took_s, expected_s / OUTLIER_FACTOR), expected_s * OUTLIER_FACTOR)
        self.seconds[step.index, column] += LEARNING_SHARE * (observed_s - expected_s)
        if step.carrier in self._site.fleets and self._free_flow_s[step.index] > 0:
            places = self.places_of[step.carrier]
            pace = self.pace[places.start : places.stop]
            pace += PACE_SHARE * (observed_s / self._free_flow_s[step.index] - pace)

    def learn_changeover(self, dock: int, took_s: float, spare_s: float) -> None:
        """From the end of one vehicle's work to the start of the next's, which could have begun after `spare_s`."""
        expected_s = self._changeover_s[dock]
        if spare_s < max(expected_s, took_s - HELD_UP_S):
            observed_s = min(took_s, expected_s * OUTLIER_FACTOR)
            share = SLOWER_SHARE if observed_s > expected_s else LEARNING_SHARE
            self._changeover_s[dock] += share * (observed_s - expected_s)
            self.seconds[self.ids[:, search.DOCK] == dock, search.CHANGEOVER] = self._changeover_s[dock]


def usual_changeover_s(fleet: Fleet) -> float:
    """One vehicle backs out of a dock, turns and clears the lane; the next does the reverse."""
    stretch_s = 2.5 * fleet.length_m / fleet.speed_m_s + fleet.speed_m_s / fleet.acceleration_m_s2
    return 4 * stretch_s + 2 * 90 / fleet.turn_deg_s


def _with_row(table: NDArray[Any], row: int) -> NDArray[Any]:
    return table if row < len(table) else np.concatenate([table, np.zeros_like(table)])
