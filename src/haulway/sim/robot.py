"""A vehicle that finds its own way. All that is known of it is how long it takes between stations.

It brakes for a moment when it is halted, and carries on by itself once nothing holds it back. Only `cancel`
ends its job; a pallet that it was handling then stays where it was.
"""

import asyncio
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from haulway.flow.ports import Handling
from haulway.sim.activity import Doing
from haulway.sim.plant import Obstacle, Plant, Transfer

BRAKE_S = 1.0
SPEED_M_S = 1.0  # only shown

Ended = Callable[[Obstacle | None], object]


@dataclass(frozen=True, slots=True)
class Range:
    """Where robots can go. Without a plant they carry nothing."""

    fleet: str
    places: Mapping[str, tuple[float, float]]  # x and y, by station
    travel_s: Callable[[str, str], float]
    pick_s: float = 0
    drop_s: float = 0
    plant: Plant | None = None


@dataclass(slots=True)
class _Job:
    station: str
    handling: Handling | None
    ended: Ended
    left_s: float  # of the drive, then of the handling
    transfer: Transfer | None = None


class RobotBody:
    def __init__(self, name: str, range_: Range, station: str) -> None:
        self.name, self.range = name, range_
        self.station = station  # the last that it has reached
        self.at_station = True
        self.paused = self.fault = self.emergency_stop = False
        self.on_change: list[Callable[[], object]] = []
        self._loop = asyncio.get_running_loop()
        self._job: _Job | None = None
        self._rest_of_way: tuple[str, float] | None = None  # where a cancel found it going, and how far off
        self._position = range_.places[station]
        self._since_s = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._braking: asyncio.TimerHandle | None = None
        if range_.plant:
            range_.plant.add_carrier(name)
        self._changed()

    @property
    def busy(self) -> bool:
        return self._job is not None

    @property
    def moving(self) -> bool:
        """Its wheels or its jack."""
        return bool(self._timer or self._braking)

    @property
    def handling(self) -> Handling | None:
        return self._job.handling if self._job and self._job.transfer else None

    @property
    def speed_m_s(self) -> float:
        return SPEED_M_S if self.moving and not self.handling else 0

    @property
    def pallet(self) -> str | None:
        return self.range.plant.pallet_on(self.name) if self.range.plant else None

    def position(self) -> tuple[float, float]:
        job = self._job
        if not (job and self._timer and job.left_s):
            return self._position
        (x, y), (to_x, to_y) = self._position, self.range.places[job.station]
        share = min((self._loop.time() - self._since_s) / job.left_s, 1)
        return x + (to_x - x) * share, y + (to_y - y) * share

    def way_s(self, station: str) -> float:
        """Infinite if it cannot get there."""
        if station not in self.range.places:
            return math.inf
        here, first_s = self._rest_of_way or (self.station, 0)
        return first_s + (0 if here == station else self.range.travel_s(here, station))

    def go(self, station: str, handling: Handling | None, ended: Ended) -> None:
        """Replaces its job."""
        self.cancel()
        self._job = _Job(station, handling, ended, self.way_s(station))
        self._run()

    def cancel(self) -> None:
        self._halt()
        job, self._job = self._job, None
        if job and job.transfer and self.range.plant:
            self.range.plant.abort(job.transfer)
        elif job and not self.at_station:
            self._rest_of_way = job.station, job.left_s
        if job:
            self._changed()

    def shift(self, x_m: float, y_m: float) -> None:
        """It has been driven by hand."""
        self._position, self.at_station = (self._position[0] + x_m, self._position[1] + y_m), False

    def set(self, **states: bool) -> None:
        """Any of `paused`, `fault` and `emergency_stop`."""
        if any(getattr(self, name) != state for name, state in states.items()):
            vars(self).update(states)
            self._run()

    def _run(self) -> None:
        job = self._job
        if self.paused or self.fault or self.emergency_stop:
            self._halt()
        elif job and not self._timer:
            if self.range.plant:
                self.range.plant.checks.starts(self.range.fleet)
            self.at_station = self.at_station and bool(job.transfer or not job.left_s)
            self._since_s = self._loop.time()
            self._timer = self._loop.call_later(job.left_s, self._reached, job)
        self._changed()

    def _halt(self) -> None:
        if self._timer and self._job:
            self._position = self.position()
            self._job.left_s = max(self._job.left_s - (self._loop.time() - self._since_s), 0)
            self._timer.cancel()
            self._timer = None
            if not self._job.transfer and not self._braking:
                self._braking = self._loop.call_later(BRAKE_S, self._braked)

    def _braked(self) -> None:
        self._braking = None
        self._changed()

    def _reached(self, job: _Job) -> None:
        plant, obstacle = self.range.plant, None
        self._timer = self._rest_of_way = None
        self.station, self.at_station, self._position = job.station, True, self.range.places[job.station]
        if plant and job.transfer:
            plant.finish(job.transfer)
        elif plant and job.handling:
            picks = job.handling is Handling.PICK
            begun = plant.begin_transfer(*((job.station, self.name) if picks else (self.name, job.station)))
            if isinstance(begun, Transfer):
                job.transfer, job.left_s = begun, self.range.pick_s if picks else self.range.drop_s
                self._run()
                return
            obstacle = begun
        self._job = None
        job.ended(obstacle)
        self._changed()

    def _changed(self) -> None:
        if plant := self.range.plant:
            doing = (
                Doing.HANDLING if self.moving and self.handling else Doing.of(self.moving, bool(self.pallet))
            )
            plant.activity.note(self.name, Doing.FAULT if self.fault else doing)
        for changed in self.on_change:
            changed()
