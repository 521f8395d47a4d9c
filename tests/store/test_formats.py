"""What an earlier format stored opens whole. A record's fields are as much the format as the tables are."""

import asyncio
import contextlib
import json
import sqlite3
from unittest import mock

import msgspec
import pytest

from haulway.apps.sim import Simulation
from haulway.flow.ports import TaskQuery
from haulway.journal import MemoryJournal
from haulway.sim.clock import run_virtual
from haulway.site.load import load_site
from haulway.store.tables import FORMAT
from tests.store.rig import leading
from tests.store.specimen import FORMATS, OF_A_SERVER, RUNS

TABLES = "records", "tasks", "events"


def shapes():
    """Of every kind of record, as the parts ask for them."""
    found = {kind: type(record) for kind, record in OF_A_SERVER.items()}

    def load(journal, kind, shape):
        found[kind] = shape
        return {}

    async def build(site):
        with Simulation(load_site(site)):
            pass

    with mock.patch.object(MemoryJournal, "load", load):
        for _, site, _ in RUNS:
            run_virtual(build(site))
    del found["task"]  # a server keeps tasks in a table
    return found


def lost(stored, read, path):
    """Where the value that was read lacks something of the stored one. It may have more."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return [each for key in stored for each in lost(stored[key], read.get(key, ...), f"{path}.{key}")]
    if isinstance(stored, list) and isinstance(read, list) and len(read) >= len(stored):
        return [each for pair in zip(stored, read, strict=False) for each in lost(*pair, f"{path}[]")]
    return [] if stored == read else [path]


def test_todays_format_has_a_specimen():
    assert (FORMATS / f"{FORMAT}.sql").is_file()


@pytest.mark.parametrize("specimen", sorted(FORMATS.glob("*.sql")), ids=lambda path: path.stem)
def test_a_specimen_opens_whole(specimen, tmp_path):
    async def read(kinds):
        async with leading(f"sqlite:///{tmp_path}/site.db") as store:
            records = {kind: store.journal.load(kind, shape) for kind, shape in kinds.items()}
            tasks, events = await store.book.page(TaskQuery()), await store.past.events()
        return json.loads(msgspec.json.encode({**records, "tasks": tasks.items, "events": events.items}))

    with contextlib.closing(sqlite3.connect(tmp_path / "site.db")) as database:
        database.executescript(specimen.read_text("utf-8"))
        counts = [database.execute(f"SELECT count(*) FROM {table}").fetchone() for table in TABLES]
        opened = asyncio.run(read(shapes()))
        assert counts == [database.execute(f"SELECT count(*) FROM {table}").fetchone() for table in TABLES]
        migrated = {
            table: [
                json.loads(data) for (data,) in database.execute(f"SELECT data FROM {table} ORDER BY rowid")
            ]
            for table in TABLES[1:]
        }
        for kind, key, data in database.execute("SELECT kind, key, data FROM records"):
            migrated.setdefault(kind, {})[json.loads(key)] = json.loads(data)
    assert not lost(migrated, opened, "")
    assert specimen.stem != FORMAT or set(migrated) == set(opened), "each kind of record needs a sample"
