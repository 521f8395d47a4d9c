"""Station sensors and tag readers, told to flow on every change."""

import asyncio

from haulway.drivers.plc.link import Allowed, Link
from haulway.drivers.plc.ports import PlantNews
from haulway.errors import RefusedError
from haulway.safety.reasons import Reason

NO_READ = None, None


class StationDriver:
    def __init__(self, name: str, link: Link, news: PlantNews, debounce_s: float) -> None:
        self._name, self._link, self._news, self._debounce_s = name, link, news, debounce_s
        self._told: tuple[bool | None, str | None] | None = None
        self._last_read: tuple[object, object] | None = None  # the count and the tag of the last pallet
        self._empty_since_s: float | None = None
        self._left_over: tuple[object, object] | None = None
        link.watch(name, self._changed)

    def read_again(self, allowed: Allowed) -> None:
        if not self._link.online:
            raise RefusedError(Reason.DEVICE_DISCONNECTED, f"the PLC {self._link.name} {self._link.why}")
        count = self._link.values[self._name].get("read_again")
        if count is None:
            raise RefusedError(
                Reason.UNSUPPORTED_COMMAND, f"{self._name} has no read_again signal; key the tag in"
            )
        following = not count if isinstance(count, bool) else int(count) % 255 + 1  # fits a byte
        self._link.write(self._name, {"read_again": following}, allowed)

    def _changed(self) -> None:
        sensed = self._sense() if self._link.online else (None, None)
        if sensed != self._told:
            self._told = sensed
            self._news.sense(self._name, *sensed)

    def _sense(self) -> tuple[bool, str | None]:
        values, now_s = self._link.values[self._name], asyncio.get_running_loop().time()
        read = values.get("reads"), values.get("tag")
        if not values["occupied"]:
            # Whatever the count does, a tag that has stood since the last pallet or our start is an old one.
            kept = self._last_read is None or self._last_read[1] == read[1]
            self._last_read = read if kept else NO_READ
            self._empty_since_s = now_s if self._empty_since_s is None else self._empty_since_s
            return False, None
        # Many readers keep their last tag until they read another. It must not be given to the next pallet.
        if self._empty_since_s is not None and now_s - self._empty_since_s > self._debounce_s:
            self._left_over = self._last_read
        self._empty_since_s = None
        self._last_read = read
        return True, None if "reads" in values and read == self._left_over else str(
            values.get("tag", "")
        ) or None
