"""Writes `formats/FORMAT.sql`: a database of today's format, with a few records of each kind from fault drills.

usage: python -m tests.store.specimen

Run it for each new format. The file of a format that has been released never changes.
"""

import asyncio
import contextlib
import re
import sqlite3
import tempfile
from pathlib import Path
from unittest import mock

import msgspec

from haulway.apps import holds
from haulway.apps.faults.drill import Drill
from haulway.cell.arm import SOFTWARE_STOPS
from haulway.flow.tasks import Task
from haulway.journal import MemoryJournal
from haulway.sim.clock import run_virtual
from haulway.site.load import load_site
from haulway.site.task_list import read_task_list
from haulway.store import tables, webhooks
from tests.apps.rig import DRILL, DRILL_TASKS, EXAMPLES
from tests.operations.test_meddling import Meddling
from tests.store.rig import leading

FORMATS = Path(__file__).with_name("formats")
VENDORS = EXAMPLES / "vendors" / "site.toml"
RUNS = (Meddling, DRILL, DRILL_TASKS), (Drill, VENDORS, VENDORS.with_name("head-on.csv"))
OF_A_SERVER = {  # no simulation has these
    holds.KIND: holds.Tally("0123", 2, "host:file:///var/lib/haulway/haulway.audit.jsonl"),
    webhooks.PROGRESS: webhooks.Progress(7, {5}),
    tables.RESTORED: True,
    tables.OUTAGE: True,
    SOFTWARE_STOPS: True,
}
OF_EACH_KIND = 5


def drill():
    """By kind, the records that differ in which fields they fill; and an event of each kind."""
    records, events, write = {}, {}, MemoryJournal._write

    def collect(journal, commit):
        for kind, _, data in commit.records:
            if data:
                filled = frozenset(re.findall(rb'"(\w+)":(?!null|\[\]|""|false)', data))
                records.setdefault(kind, {}).setdefault(filled, data)
        events.update({event.kind: event for event in commit.events})
        write(journal, commit)

    async def run(kind, site, tasks, seed):
        with kind(site, read_task_list(tasks, site)[:8], seed=seed) as simulation:
            await simulation.gate.lock("WO-1", [], "ann", "new ropes")
            await simulation.run()
            next(iter(simulation.gate.devices.values())).quarantine("c1", "may have moved")
            await asyncio.sleep(1)

    with mock.patch.object(MemoryJournal, "_write", collect):
        for seed in range(5):
            for kind, site, tasks in RUNS:
                run_virtual(run(kind, load_site(site), tasks, seed))
    return {kind: telling(found) for kind, found in records.items()}, list(events.values())


def telling(found):
    chosen, covered = [], frozenset()
    while found and len(chosen) < OF_EACH_KIND:
        best = max(found, key=lambda filled: (len(filled - covered), len(found[filled])))
        if chosen and best <= covered:
            break
        chosen.append(found.pop(best))
        covered |= best
    return chosen


async def store(file, records, events):
    async with leading(f"sqlite:///{file}") as into:
        for number, data in enumerate(records.pop("task")):
            into.book.save(msgspec.structs.replace(msgspec.json.decode(data, type=Task), id=f"T{number}"))
        for kind, found in records.items():
            for number, data in enumerate(found):
                into.journal.put(kind, str(number), msgspec.Raw(data))
        for kind, record in OF_A_SERVER.items():
            into.journal.put(kind, "", record)
        for event in events:
            into.journal.announce(event)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(store(f"{folder}/specimen.db", *drill()))
        with contextlib.closing(sqlite3.connect(f"{folder}/specimen.db")) as database:
            (FORMATS / f"{tables.FORMAT}.sql").write_text("\n".join(database.iterdump()) + "\n", "utf-8")
