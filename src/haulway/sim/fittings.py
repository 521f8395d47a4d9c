"""The small hardware: each station's sensor and tag reader, doors across lanes, and stop contacts."""

import asyncio
from collections.abc import Callable

from haulway.sim.plant import Plant
from haulway.site.model import Door


class StationSensor:
    """A light barrier and a tag reader. The reader reads once as a pallet arrives, and again on request."""

    def __init__(self, plant: Plant, station: str) -> None:
        self.name = station
        self.tag = ""  # empty without a pallet, or if its tag could not be read
        self.reads = 0  # counts the changes of `tag` and the attempts to read
        self.on_change: list[Callable[[], object]] = []
        self._plant = plant
        self._forced: bool | None = None
        self._misreads: list[str] = []

    @property
    def occupied(self) -> bool:
        return self._plant.pallet_on(self.name) is not None if self._forced is None else self._forced

    def read(self) -> None:
        pallet = self._plant.pallet_on(self.name)
        self.tag = "" if pallet is None else self._misreads.pop(0) if self._misreads else pallet
        self.reads += 1
        self._changed()

    def misread(self, tag: str = "", times: int = 1) -> None:
        """The next reads of a pallet give this tag; an empty one is no read at all."""
        self._misreads += [tag] * times

    def force(self, occupied: bool | None) -> None:
        """The barrier sticks at this value, until it is given None."""
        self._forced = occupied
        self._changed()

    def flicker(self, times: int = 3, pulse_s: float = 0.1) -> None:
        """The barrier shows the wrong value for `pulse_s`, again and again."""
        if times > 0:
            self.force(self._plant.pallet_on(self.name) is None)
            self._plant.loop.call_later(pulse_s, self.force, None)
            self._plant.loop.call_later(2 * pulse_s, self.flicker, times - 1, pulse_s)

    def _changed(self) -> None:
        for changed in self.on_change:
            changed()


class DoorBody:
    """It takes `open_s` to open, and is no longer open from the moment that it is told to close."""

    def __init__(self, plant: Plant, door: Door) -> None:
        self.name, self.door = door.name, door
        self.is_open = False
        self.on_change: list[Callable[[], object]] = []
        self._plant = plant
        self._wanted = self._stuck = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def stuck(self) -> bool:
        return self._stuck

    @property
    def moving(self) -> bool:
        return self._timer is not None

    def request(self, open_it: bool) -> None:
        self._wanted = open_it
        if self._timer and (self._stuck or not open_it):
            self._timer.cancel()
            self._timer = None
        if self._stuck:
            self._set(self.is_open)
        elif not open_it or self.is_open:
            self._set(open_it)
        elif not self._timer:
            self._timer = self._plant.loop.call_later(self.door.open_s, self._set, True)
            self._set(False)

    def set_stuck(self, stuck: bool) -> None:
        self._stuck = stuck
        self.request(self._wanted)

    def _set(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open:
            self._timer = None
        for changed in self.on_change:
            changed()


class StopContact:
    """Closed while all is well, so that a cut wire stops the plant too."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tripped = False
        self.on_change: list[Callable[[], object]] = []

    def set_tripped(self, tripped: bool) -> None:
        self.tripped = tripped
        for changed in self.on_change:
            changed()
