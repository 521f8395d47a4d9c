"""Haulway's side of one handshake, and what the journal keeps of it. A conveyor has two, a lift one."""

import asyncio
from enum import StrEnum

import msgspec

from haulway.drivers.plc.handshake import Command, Order, Progress, after, progress
from haulway.drivers.plc.link import Link, Values
from haulway.journal import Journal

RECORDS = "plc.channel"
ON_SILL = "was stopped on the sill"  # the `why` of an unfinished transfer that has moved its pallet


class Fate(StrEnum):
    """Of the last errand for which a transfer was ordered."""

    UNFINISHED = "unfinished"
    HANDLED = "handled"
    REFUSED = "refused"
    IN_DOUBT = "in doubt"


class Record(msgspec.Struct):
    order: Order | None = None
    open: bool = False  # the order may have been written, and its end has not been seen
    errand: str = ""
    fate: Fate = Fate.UNFINISHED
    why: str = ""


class Channel:
    def __init__(
        self, device: str, prefix: str, link: Link, journal: Journal, stored: dict[str, Record]
    ) -> None:
        self.prefix = prefix
        self._device, self._link, self._journal = device, link, journal
        self._key = f"{prefix}@{device}"
        self.record = stored.get(self._key) or Record()
        self.written = self.record.open  # False while the order waits for its commit
        self.acknowledged = False
        self.timer: asyncio.TimerHandle | None = None
        self.told = ""  # the errand whose fate flow has been told

    def read(self, name: str) -> int:
        return int(self._link.values[self._device][self.prefix + name])

    @property
    def order(self) -> Order | None:
        """The one that is under way."""
        return self.record.order if self.record.open else None

    @property
    def busy(self) -> bool:
        return self.record.open or self.read("ack") != self.read("done")

    @property
    def straddling(self) -> bool:
        return bool(self.read("straddling"))

    def progress(self) -> Progress:
        """Of the last order, also if it has ended."""
        if self.record.order is None:
            return Progress.FORGOTTEN
        return progress(self.record.order, self.read("ack"), self.read("done"))

    def fate_of(self, command_id: str) -> Fate | None:
        """None if no transfer was ordered for it."""
        return self.record.fate if self.record.errand == command_id else None

    def begin(self, command: Command, target: int, errand: str) -> Order:
        record = self.record
        order = record.order = Order(after(self.read("ack")), command, target)
        record.open, self.written, self.acknowledged = True, False, False
        if order.moves_pallet and self.fate_of(errand) is not Fate.UNFINISHED:
            record.errand, record.fate, record.why = errand, Fate.UNFINISHED, ""
        self._save()
        return order

    def end(self) -> None:
        self.record.open = False
        self.cancel_timer()
        self._save()

    def settle(self, errand: str, fate: Fate, why: str = "") -> None:
        self.record.errand, self.record.fate, self.record.why = errand, fate, why
        self._save()

    def frame(self, order: Order, run: bool) -> Values:
        """In the order of writing. Only a lift, whose one channel has no prefix, has a target."""
        target = {} if self.prefix else {"target": order.target}
        return {
            "run": run,
            **target,
            f"{self.prefix}command": int(order.command),
            f"{self.prefix}seq": order.seq,
        }

    def cancel_timer(self) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer = None

    def _save(self) -> None:
        self._journal.put(RECORDS, self._key, self.record)
