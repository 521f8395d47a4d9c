"""What needs a person. An alarm has a cause and a remedy, and clears by itself when its cause is gone."""

import asyncio
import hashlib
from collections.abc import Callable

import msgspec

from haulway.errors import RefusedError
from haulway.journal import Event, Journal

RESOUND_S = 120  # after a restart, a stored alarm whose cause has not shown again by then is gone


class Alarm(msgspec.Struct, kw_only=True):
    id: str
    kind: str
    subject: str  # a station, a device or a task
    cause: str
    remedy: str
    task: str | None = None
    pallet: str | None = None
    raised_unix_s: float
    acknowledged_by: str | None = None


class Alarms:
    """There is at most one alarm of a kind for each subject, so their number is bounded by the site's size."""

    def __init__(self, journal: Journal, wall_s: Callable[[], float], speed: float = 1.0) -> None:
        self._journal = journal
        self._wall_s = wall_s
        self._alarms = {(alarm.kind, alarm.subject): alarm for alarm in journal.load("alarm", Alarm).values()}
        self._inherited = dict.fromkeys(self._alarms)
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(RESOUND_S * speed, self._clear_inherited) if self._alarms else None

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    @property
    def active(self) -> list[Alarm]:
        return sorted(self._alarms.values(), key=lambda alarm: alarm.raised_unix_s)

    def sound(
        self,
        kind: str,
        subject: str,
        cause: str,
        remedy: str,
        task: str | None = None,
        pallet: str | None = None,
    ) -> None:
        self._inherited.pop((kind, subject), None)
        if (known := self._alarms.get((kind, subject))) and (known.cause, known.task) == (cause, task):
            return
        now_s = self._wall_s()
        alarm_id = hashlib.blake2s(f"{kind}\n{subject}\n{now_s}".encode(), digest_size=6).hexdigest()
        self._alarms[kind, subject] = alarm = Alarm(
            id=known.id if known else alarm_id,
            kind=kind,
            subject=subject,
            cause=cause,
            remedy=remedy,
            task=task,
            pallet=pallet,
            raised_unix_s=known.raised_unix_s if known else now_s,
        )
        self._journal.put("alarm", alarm.id, alarm)
        self._announce("changed" if known else "raised", alarm)

    def clear(self, kind: str, subject: str) -> None:
        if alarm := self._alarms.pop((kind, subject), None):
            self._journal.drop("alarm", alarm.id)
            self._announce("cleared", alarm)

    def acknowledge(self, alarm_id: str, principal: str) -> Alarm:
        """Says that somebody is seeing to it. The alarm stays until its cause is gone."""
        alarm = next((alarm for alarm in self._alarms.values() if alarm.id == alarm_id), None)
        if alarm is None:
            raise RefusedError("ALARM_NOT_FOUND", f"there is no active alarm {alarm_id!r}")
        if alarm.acknowledged_by is None:
            alarm.acknowledged_by = principal
            self._journal.put("alarm", alarm.id, alarm)
            self._announce("acknowledged", alarm)
        return alarm

    def _clear_inherited(self) -> None:
        for kind, subject in self._inherited:
            self.clear(kind, subject)

    def _announce(self, what: str, alarm: Alarm) -> None:
        self._journal.announce(Event(f"alarm.{what}", alarm.id, self._wall_s(), msgspec.to_builtins(alarm)))
