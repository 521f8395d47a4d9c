"""Looks for vehicles whose outlines overlap, from their true poses and not from what traffic has reserved.

It samples only while something moves, and compares a vehicle only with those in the grid cells around it.
"""

import asyncio
import math
from dataclasses import dataclass

from haulway.sim.plant import Plant
from haulway.sim.trace import PoseAt
from haulway.site.model import Fleet

SLACK_M = 0.02  # outlines may touch

Cell = tuple[str, int, int]


@dataclass(slots=True, eq=False)
class _Outline:
    serial: str
    fleet: Fleet
    map_id: str
    radius_m: float
    x: float = 0.0
    y: float = 0.0
    theta: float = 0.0
    cells: tuple[Cell, ...] = ()


class Collisions:
    def __init__(self, plant: Plant, step_s: float) -> None:
        self._plant, self._step_s = plant, step_s
        fleets = plant.site.fleets.values()
        self._cell_m = 4 * max((math.hypot(*fleet.footprint_m(loaded=True)) for fleet in fleets), default=1)
        self._outlines: dict[str, _Outline] = {}
        self._grid: dict[Cell, list[_Outline]] = {}
        self._moving: dict[_Outline, PoseAt] = {}
        self._reported: set[frozenset[str]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def motion(self, serial: str, map_id: str, pose_at: PoseAt, moving: bool) -> None:
        if serial not in self._outlines:
            fleet = self._plant.site.fleet_of[serial]
            self._outlines[serial] = _Outline(serial, fleet, map_id, math.hypot(*fleet.footprint_m(True)) / 2)
        outline = self._outlines[serial]
        if moving:
            self._moving[outline] = pose_at
            self._timer = self._timer or self._plant.loop.call_later(self._step_s, self._sample)
        else:
            self._moving.pop(outline, None)
            self._place(outline, pose_at(self._plant.loop.time()))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _place(self, outline: _Outline, pose: tuple[float, float, float]) -> None:
        """It is listed in every cell that its circle may reach, so two that touch share a cell."""
        x, y, outline.theta = pose
        outline.x, outline.y, radius_m, size_m, map_id = x, y, outline.radius_m, self._cell_m, outline.map_id
        left, low = int((x - radius_m) // size_m), int((y - radius_m) // size_m)
        right, high = int((x + radius_m) // size_m), int((y + radius_m) // size_m)
        if (
            not outline.cells
            or outline.cells[0] != (map_id, left, low)
            or outline.cells[-1] != (map_id, right, high)
        ):
            for cell in outline.cells:
                self._grid[cell].remove(outline)
            outline.cells = tuple(
                (map_id, i, j) for i in range(left, right + 1) for j in range(low, high + 1)
            )
            for cell in outline.cells:
                self._grid.setdefault(cell, []).append(outline)

    def _sample(self) -> None:
        now_s = self._plant.loop.time()
        for outline, pose_at in self._moving.items():
            self._place(outline, pose_at(now_s))
        for one in self._moving:
            for cell in one.cells:
                for other in self._grid[cell]:
                    near = math.hypot(one.x - other.x, one.y - other.y) < one.radius_m + other.radius_m
                    if near and other is not one and self._overlap(one, other):
                        self._report(one.serial, other.serial)
        self._timer = self._plant.loop.call_later(self._step_s, self._sample) if self._moving else None

    def _overlap(self, one: _Outline, other: _Outline) -> bool:
        """Two rectangles are apart if their shadows are, on one of their four edges' directions."""
        boxes = [
            (each.theta, *each.fleet.footprint_m(self._plant.pallet_on(each.serial) is not None))
            for each in (one, other)
        ]
        for axis in (one.theta, other.theta, one.theta + math.pi / 2, other.theta + math.pi / 2):
            reach_m = sum(
                (length_m / 2 - SLACK_M) * abs(math.cos(theta - axis))
                + (width_m / 2 - SLACK_M) * abs(math.sin(theta - axis))
                for theta, length_m, width_m in boxes
            )
            if abs((other.x - one.x) * math.cos(axis) + (other.y - one.y) * math.sin(axis)) >= reach_m:
                return False
        return True

    def _report(self, one: str, other: str) -> None:
        if (pair := frozenset((one, other))) not in self._reported:
            self._reported.add(pair)
            self._plant.checks.violate("collision", f"{one} runs into {other}")
