"""A stop outlasts the server that made it, also if the database could not store its hold.

The next server then holds all dispatch if one of three things tells it to:
- a count of holds that is ahead of the stored one, in the name of an empty file. That fits on a full disk,
  but only a server in the same place sees it;
- the same count, retained by the broker. It reaches a standby that took over from a leader who had lost only
  its own way to the database;
- an outage of the database, after which a leader in another place never came back. It may have been told to
  stop while the broker was away too, and nobody can ask it.

After a plain kill none of them does, so the plant goes on by itself.
"""

import glob
import socket
import uuid
from pathlib import Path

import msgspec
import structlog

from haulway.disk import sync
from haulway.drivers.mqtt.link import Link
from haulway.journal import Journal
from haulway.safety import SERVER, SafetyEvent, SafetyGate, SystemState
from haulway.store.tables import OUTAGE

KIND = "server.holds"
UNSTORED = "stopped while the database could not be written"
UNKNOWN = (
    "the last leader ended during an outage of the database: make sure that nobody had stopped the plant"
)

log = structlog.get_logger()


class Tally(msgspec.Struct):
    store_id: str  # tells this database's count from that of another on the same broker
    count: int
    place: str  # of the last leader's files


class HoldKeeper:
    def __init__(self, gate: SafetyGate, journal: Journal, beside: Path, link: Link | None) -> None:
        """Before the gate and the link start. Without a link, there can be no standby."""
        self._gate, self._journal, self._beside, self._link = gate, journal, beside, link
        self._marks = sorted(beside.parent.glob(f"{glob.escape(beside.name)}.[0-9]*.hold"))
        here = f"{socket.gethostname()}:{beside.resolve().as_uri()}"
        self._tally = tally = journal.load(KIND, Tally).get("") or Tally(uuid.uuid4().hex, 0, here)
        self._stored_count = tally.count
        self._topic = f"haulway/{tally.store_id}/holds"
        gate.events.subscribe(self._count)
        gate.watch(self._leave_mark)
        if link:
            link.subscribe(self._topic, lambda _, count: self._learn(count), qos=1, retained=True)
            link.watch(lambda connected: self._tell())
        for mark in self._marks:
            self._learn(mark.name.split(".")[-2].encode())
        if tally.place != here and journal.load(OUTAGE, bool):
            self._hold(UNKNOWN)
        tally.place = here
        journal.drop(OUTAGE, "")
        self._save()

    def _hold(self, reason: str) -> None:
        gate = self._gate
        if gate.held or gate.closed:
            return
        log.warning("dispatch is held", reason=reason)
        if gate.state is SystemState.STARTING:  # the stop follows once the devices have reported
            gate.restrictions.hold("", None, SERVER, reason)
        else:
            gate.stop_all(SERVER, reason)

    def _count(self, event: SafetyEvent) -> None:
        """Runs before the first request of the hold's stop leaves, so a proved stop has reached the broker."""
        if event.kind == "hold.set":
            self._tally.count += 1
            self._save()
            self._tell()
            self._leave_mark()

    def _save(self) -> None:
        count = self._tally.count

        def stored() -> None:
            self._stored_count = count
            while self._marks and count == self._tally.count:
                self._marks.pop().unlink(missing_ok=True)

        self._journal.put(KIND, "", self._tally)
        self._journal.after_commit(stored)

    def _tell(self) -> None:
        if self._link and self._tally.count > self._stored_count:
            self._link.publish(self._topic, str(self._tally.count).encode(), qos=1, retain=True)

    def _learn(self, count: bytes) -> None:
        if count.isdigit() and int(count[:18]) > self._tally.count:
            self._tally.count = int(count[:18])
            self._save()
            self._hold(UNSTORED)

    def _leave_mark(self) -> None:
        """Only once the database has failed: a disk that hangs must not hold up an ordinary stop."""
        mark = Path(f"{self._beside}.{self._tally.count}.hold")
        if self._tally.count > self._stored_count and not (self._journal.writable or mark in self._marks):
            try:
                mark.touch()
                self._marks.append(mark)
                sync(mark.parent)
            except OSError as error:
                log.error("the hold may not outlast a restart", cause=str(error))
