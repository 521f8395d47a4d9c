import asyncio
import sqlite3
from contextlib import closing

import pytest

from haulway.errors import InputError, RefusedError
from haulway.flow.history import Period
from haulway.flow.ports import TaskQuery
from haulway.flow.tasks import TaskStatus
from haulway.journal import Event, committed
from haulway.site.webhooks import History
from haulway.store.backup import Copied, back_up, restore
from haulway.store.tables import RESTORED
from tests.store.rig import leading, on_a_loop, task

DAY_S = 86_400


async def announce(store, *subjects, at_unix_s=0):
    for subject in subjects:
        store.journal.announce(Event("task.done", subject, at_unix_s, {"id": subject}))
    await committed(store.journal)


def subjects(page):
    return "".join(item.subject for item in page.items)


@on_a_loop
async def test_the_feed_goes_on_from_a_cursor_across_a_restart(database):
    async with leading(database) as store:
        await announce(store, *"abc")
        first = await store.past.events(limit=2)
        latest = await store.past.events("latest")
    async with leading(database) as store:
        await announce(store, "d")
        rest = await store.past.events(first.next)
        assert (subjects(first), subjects(latest), subjects(rest)) == ("ab", "", "cd")
        assert subjects(await store.past.events(latest.next)) == "d"
        assert (await store.past.events(rest.next, wait_s=0.01)).next == rest.next
        waiting = asyncio.create_task(store.past.events(rest.next, wait_s=600))
        await announce(store, "e")
        assert [item.body for item in (await waiting).items] == [{"id": "e"}]


@on_a_loop
async def test_retention_keeps_open_tasks_recent_history_and_undelivered_events(database):
    async with leading(database) as store:
        store.book.save(task("open"))
        for number in range(1200):
            store.book.save(task(f"old{number}", status=TaskStatus.DONE, finished=DAY_S))
        store.book.save(task("recent", status=TaskStatus.CANCELLED, finished=9 * DAY_S))
        await announce(store, *"abc", at_unix_s=DAY_S)
        await announce(store, "d", at_unix_s=9 * DAY_S)
        a, b, _, d = (await store.past.events()).items
        history = History(task_days=2, event_days=2)
        await store.sweep(history, 10 * DAY_S, delivered_to=int(b.id))
        assert [each.id for each in (await store.book.page(TaskQuery())).items] == ["open", "recent"]
        assert subjects(await store.past.events()) == subjects(await store.past.events(b.id)) == "cd"
        with pytest.raises(RefusedError) as refusal:
            await store.past.events(a.id)
        assert refusal.value.reason == "CURSOR_EXPIRED"
        await store.sweep(history, 10 * DAY_S, delivered_to=int(d.id))
        assert subjects(await store.past.events()) == "d"


@on_a_loop
async def test_figures_count_what_ended_in_each_period(database):
    async with leading(database) as store:
        for name, created, finished in (
            ("a", 900, 1000),
            ("b", 1500, 1700),
            ("c", 2500, 3400),
            ("out", 0, 4600),
        ):
            store.book.save(task(name, status=TaskStatus.DONE, created=created, finished=finished))
        store.book.save(task("x", status=TaskStatus.CANCELLED, finished=2100))
        store.book.save(task("open"))
        await committed(store.journal)
        figures = await store.past.figures(1000, 4600, 1200)
        assert figures.periods == [Period(1000, 2, 1, 150), Period(2200, 0, 0, None), Period(3400, 1, 0, 900)]
        assert (figures.done, figures.cancelled, figures.pallets_per_hour) == (3, 1, 3)
        assert (figures.mean_lead_time_s, figures.median_lead_time_s, figures.p95_lead_time_s) == (
            400,
            200,
            900,
        )
        assert (await store.past.figures(0, 10)).median_lead_time_s is None
        for span in ((5, 5, 1), (0, 1e9, 1), (0, 1, 0), (0, float("nan"), 1)):
            with pytest.raises(RefusedError, match="the span must"):
                await store.past.figures(*span)


@on_a_loop
async def test_a_backup_of_a_running_store_restores_into_either_database(database, postgresql, tmp_path):
    file, tasks = (
        tmp_path / "monday #1?.backup",
        [task("T1"), task("T2", status=TaskStatus.DONE, finished=1.0)],
    )
    async with leading(database) as store:
        for each in tasks:
            store.book.save(each)
        store.journal.put("plan", "a\0", [1])
        await announce(store, "a")
        assert await asyncio.to_thread(back_up, database, file) == Copied(tasks=2, events=1)
        await announce(store, "b")
        cursor = (await store.past.events()).next
    for address in (f"sqlite:///{tmp_path}/restored.db", postgresql.new_database()):
        restore(file, address)
        async with leading(address) as store:
            assert (await store.book.page(TaskQuery())).items == tasks
            assert store.journal.load("plan", list[int]) == {"a\0": [1]}
            assert store.journal.load(RESTORED, bool)
            await announce(store, "c")
            assert subjects(await store.past.events()) == "ac"
            assert subjects(await store.past.events(cursor)) == "c"
    with pytest.raises(InputError, match="exists already"):
        back_up(database, file)
    with pytest.raises(InputError, match="already holds a site's data"):
        restore(file, database)


@on_a_loop
async def test_a_backup_needs_no_file_beside_it_and_a_restore_leaves_it_as_it_is(tmp_path):
    """SQLite reads a database in WAL mode only where it can write, which rules out a snapshot."""
    file = tmp_path / "backup"
    async with leading(f"sqlite:///{tmp_path}/site.db"):
        back_up(f"sqlite:///{tmp_path}/site.db", file)
    assert file.stat().st_mode & 0o077 == 0
    content = file.read_bytes()
    restore(file, f"sqlite:///{tmp_path}/new.db")
    assert file.read_bytes() == content
    with closing(sqlite3.connect(file)) as backup:
        assert backup.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_backup_and_restore_refuse_what_is_not_there(tmp_path):
    with pytest.raises(InputError, match=r"site\.db does not exist"):
        back_up(f"sqlite:///{tmp_path}/site.db", tmp_path / "backup")
    assert not list(tmp_path.iterdir())
    (tmp_path / "backup").write_text("Not a backup, and long enough to show it.\n" * 9)
    with pytest.raises(InputError, match="backup: file is not a database"):
        restore(tmp_path / "backup", f"sqlite:///{tmp_path}/site.db")
