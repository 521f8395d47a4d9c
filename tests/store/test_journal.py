import asyncio
import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event, inspect, text

from haulway.errors import InputError, RefusedError
from haulway.journal import Event, committed
from haulway.store import database as databases
from haulway.store.database import Database, migrate, stored_format
from haulway.store.store import Store
from haulway.store.tables import FORMAT, metadata
from tests.store.rig import leading, on_a_loop, task, until


@on_a_loop
async def test_records_come_back_after_a_restart_whatever_their_text(database):
    odd = {"nul\0key": ["a\0b"], "货物'\"\\%s": ["?", ":rows"], "": ["\U0001f69a"], "12": ["1e3"]}
    async with leading(database) as store:
        for key, record in {**odd, "gone": ["x"], "replaced": ["old"]}.items():
            store.journal.put("plan", key, record)
        store.journal.put("other", "gone", 7)
        await committed(store.journal)
        store.journal.drop("plan", "gone")
        store.journal.put("plan", "replaced", ["new"])
    async with leading(database) as store:
        assert store.journal.load("plan", list[str]) == {**odd, "replaced": ["new"]}
        assert store.journal.load("other", int) == {"gone": 7}


@on_a_loop
async def test_callbacks_come_in_order_and_only_once_another_connection_sees_the_write(database):
    seen = []
    async with leading(database) as store:
        with store.database.connect() as outside:

            def look(number):
                stored = outside.scalar(text("SELECT data FROM records"))
                outside.rollback()
                seen.append((number, int(stored) >= number))

            for number in range(50):
                store.journal.put("count", "", number)
                store.journal.after_commit(lambda number=number: look(number))
                await asyncio.sleep(0)
            await committed(store.journal)
    assert seen == [(number, True) for number in range(50)]


@on_a_loop
async def test_a_turn_is_stored_whole_or_not_at_all(database):
    async with leading(database) as store:
        with store.database.connect() as outside:
            outside.execute(text("ALTER TABLE events RENAME TO elsewhere"))
            outside.commit()
            store.journal.put("plan", "a", 1)
            store.book.save(task("T1"))
            store.journal.announce(Event("task.created", "T1", 0, {}))
            await until(lambda: store.journal.fault)
            counts = text("SELECT (SELECT count(*) FROM records), (SELECT count(*) FROM tasks)")
            assert outside.execute(counts).one() == (0, 0)
            outside.execute(text("ALTER TABLE elsewhere RENAME TO events"))
            outside.commit()
            await committed(store.journal)
            assert outside.execute(counts).one() == (1, 1)
        assert len((await store.past.events()).items) == 1


@on_a_loop
async def test_a_commit_whose_reply_was_lost_is_not_stored_twice(database):
    async with leading(database) as store:
        write, lost = store.journal._statements.write, []

        def lose_one_reply(connection, batch):
            write(connection, batch)
            if batch.events and not lost:
                lost.append(batch)
                connection.commit()
                raise OSError("the reply was lost")

        store.journal._statements.write = lose_one_reply
        store.book.save(task("T1"))
        store.journal.announce(Event("task.created", "T1", 0, {}))
        await committed(store.journal)
        assert lost
        assert [item.subject for item in (await store.past.events()).items] == ["T1"]


async def rides_out(store, trouble, mend):
    faults, sent = [], []
    store.journal.on_fault = faults.append
    await asyncio.to_thread(trouble)
    store.journal.put("plan", "big", "x" * 1_000_000)
    store.journal.after_commit(lambda: sent.append("first"))
    await until(lambda: faults)
    store.journal.put("plan", "later", "y")
    store.journal.after_commit(lambda: sent.append("second"))
    assert not store.journal.writable
    assert not sent
    await mend()
    await committed(store.journal)
    assert store.journal.writable
    assert sent == ["first", "second"]
    assert faults[1:] == [None]
    return faults[0]


@on_a_loop
async def test_a_full_disk_holds_commands_and_loses_nothing(tmp_path):
    address, pages = f"sqlite:///{tmp_path}/site.db", [50]
    async with Store(address) as store:
        limit = lambda connection, _: connection.execute(f"PRAGMA max_page_count = {pages[0]}")  # noqa: E731
        event.listen(store.database._engine, "connect", limit)
        await store.lead()

        async def make_room():
            assert await store.book.find(["T1"]) == {}
            pages[0] = 100_000

        assert "disk is full" in await rides_out(store, lambda: None, make_room)
    async with leading(address) as store:
        assert set(store.journal.load("plan", str)) == {"big", "later"}


@on_a_loop
async def test_a_crash_of_postgresql_holds_commands_and_loses_nothing(postgresql):
    address = postgresql.new_database()
    async with leading(address) as store:
        store.book.save(task("open"))

        async def start_it():
            assert set(await store.book.find(["open"])) == {"open"}
            with pytest.raises(RefusedError) as refusal:
                await store.book.find(["other"])
            assert refusal.value.reason == "STORE_UNAVAILABLE"
            await asyncio.to_thread(postgresql.start)

        await rides_out(store, postgresql.crash, start_it)
        assert await store.book.find(["other"]) == {}
    async with leading(address) as store:
        assert set(store.journal.load("plan", str)) == {"big", "later"}


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(database):
    assert ScriptDirectory(str(databases.MIGRATIONS)).get_current_head() == FORMAT
    with Database(database).connect() as connection:
        migrate(connection, "test")
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_migration_that_fails_leaves_the_old_format_whole(database, tmp_path, monkeypatch):
    folder = shutil.copytree(databases.MIGRATIONS, tmp_path / "migrations")
    (folder / "versions" / "broken.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'next', '{FORMAT}'\n"
        "def upgrade():\n    op.drop_table('tasks')\n    raise OSError('power cut')\n"
    )
    monkeypatch.setattr(databases, "MIGRATIONS", folder)
    with Database(database).connect() as connection:
        migrate(connection, "test")
        connection.commit()
    with pytest.raises(OSError, match="power cut"), Database(database).connect() as connection:
        migrate(connection, "test", "next")
    with Database(database).connect() as connection:
        assert stored_format(connection) == FORMAT
        assert inspect(connection).has_table("tasks")


@on_a_loop
async def test_a_store_from_a_newer_release_is_refused(database):
    async with leading(database) as store:
        with store.database.connect() as outside:
            outside.execute(text("UPDATE alembic_version SET version_num = '9999'"))
            outside.commit()
    with pytest.raises(InputError, match="format 9999, from a newer Haulway"):
        async with leading(database):
            pass


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("site.db", "--db takes"),
        ("sqlite://", "--db takes"),
        ("mysql://localhost/site", "--db takes"),
        ("sqlite:///{folder}/missing/site.db", "folder is missing or cannot be written"),
        ("sqlite:///{folder}/notes.txt", "not a database"),
    ],
)
@on_a_loop
async def test_an_address_that_cannot_work_says_why(address, message, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database, and long enough to show it.\n" * 9)
    with pytest.raises(InputError, match=message):
        async with leading(address.format(folder=tmp_path)):
            pass


@on_a_loop
async def test_an_error_never_shows_the_password(postgresql):
    address = postgresql.new_database().replace("haulway@", "haulway:hunter2@") + "x?password=hunter2"
    with pytest.raises(InputError, match="does not exist") as error:
        async with leading(address):
            pass
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("password", ["x@hunter2", "x@y/hunter2", "x@y?hunter2"])
def test_a_password_with_an_at_sign_is_not_taken_for_the_host(password):
    with pytest.raises(InputError, match="%40") as error:
        Database(f"postgresql://haulway:{password}@127.0.0.1/site")
    assert "hunter2" not in str(error.value)


@on_a_loop
async def test_a_database_that_cannot_hold_all_text_is_refused_at_the_start(postgresql):
    """Or the first such pallet would fail its commit for ever, and with it every command."""
    with pytest.raises(InputError, match="WIN1252"):
        async with leading(postgresql.new_database("ENCODING 'WIN1252' TEMPLATE template0")) as store:
            store.book.save(task("T1"))
            await until(lambda: store.journal.fault)
