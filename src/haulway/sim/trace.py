"""The trace: JSON Lines of what physically happened, in time order.

It has no timer. Before any line is written, the poses that fell due since the last one are worked out from
the motions under way, so a late timer on a busy machine leaves no gap, and memory stays flat.
"""

import math
from collections.abc import Callable
from typing import TextIO

import msgspec

POSE_PERIOD_S = 0.5

PoseAt = Callable[[float], tuple[float, float, float]]  # from the loop's time to x, y and theta


class Trace:
    def __init__(self, file: TextIO) -> None:
        self._write = file.write
        self._moving: dict[str, tuple[str, PoseAt]] = {}
        self._origin_s = 0.0
        self._tick = 0  # the last multiple of the period that has been written

    def begin(self, now_s: float) -> None:
        """Times are given on the loop's clock, and written as seconds since this one."""
        self._origin_s = now_s

    def pose(self, now_s: float, serial: str, map_id: str, pose_at: PoseAt, moving: bool) -> None:
        """A vehicle starts, stops or changes its motion. `pose_at` must hold until the next call."""
        self.catch_up(now_s)
        names = f'"vehicle": {_quoted(serial)}, "map": {_quoted(map_id)}'
        self._pose(now_s - self._origin_s, names, pose_at(now_s))
        if moving:
            self._moving[serial] = names, pose_at
        else:
            self._moving.pop(serial, None)

    def pallet(self, now_s: float, pallet: str, place: str | None) -> None:
        self.catch_up(now_s)
        self._write(
            f'{{"t": {now_s - self._origin_s:.3f}, "pallet": {_quoted(pallet)}, "on": {_quoted(place)}}}\n'
        )

    def catch_up(self, now_s: float) -> None:
        last = math.floor((now_s - self._origin_s) / POSE_PERIOD_S)
        if self._moving:
            for tick in range(self._tick + 1, last + 1):
                t_s = tick * POSE_PERIOD_S
                for names, pose_at in self._moving.values():
                    self._pose(t_s, names, pose_at(self._origin_s + t_s))
        self._tick = last

    def end(self, now_s: float) -> None:
        self.catch_up(now_s)
        for names, pose_at in self._moving.values():
            self._pose(now_s - self._origin_s, names, pose_at(now_s))
        self._moving.clear()

    def _pose(self, t_s: float, names: str, pose: tuple[float, float, float]) -> None:
        x, y, theta = pose
        self._write(f'{{"t": {t_s:.3f}, {names}, "x": {x:.3f}, "y": {y:.3f}, "theta": {theta:.4f}}}\n')


def _quoted(text: str | None) -> str:
    return msgspec.json.encode(text).decode()
