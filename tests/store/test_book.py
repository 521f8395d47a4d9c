import itertools
import random

import pytest

from haulway.errors import RefusedError
from haulway.flow.ports import TaskQuery
from haulway.flow.tasks import TaskStatus
from haulway.journal import committed
from haulway.store import batch, book, sieve
from tests.store.rig import leading, on_a_loop, task


@on_a_loop
async def test_a_task_is_found_before_during_and_after_its_commit(database):
    async with leading(database) as store:
        done, waiting = task("T1", status=TaskStatus.DONE, finished=9.0), task("T2")
        store.book.save(waiting)
        store.book.save(done)
        assert await store.book.find(["T1", "T2"]) == {"T1": done, "T2": waiting}
        assert await store.book.find(["T1", "none", "\0"]) == {"T1": done}
        await committed(store.journal)
        assert await store.book.find(["T1"]) == {"T1": done}
        assert await store.book.find([f"T{number}" for number in range(2500, 0, -1)]) == {
            "T1": done,
            "T2": waiting,
        }
        assert list(store.book._at_hand) == ["T2"]


@on_a_loop
async def test_open_tasks_come_back_oldest_first_as_they_were_last_saved(database):
    tasks = [task(name) for name in ("c", "a", "d", "b")]
    async with leading(database) as store:
        for status in (TaskStatus.RUNNING, TaskStatus.HELD, TaskStatus.CANCELLED):
            for each in tasks[:3] if status is not TaskStatus.CANCELLED else tasks[2:]:
                each.status = status
                store.book.save(each)
            await committed(store.journal)
    async with leading(database) as store:
        assert store.book.open_tasks() == tasks[:2]
        store.book.save(task("0"))
        await committed(store.journal)
        assert [each.id for each in (await store.book.page(TaskQuery())).items] == ["c", "a", "d", "b", "0"]


@on_a_loop
async def test_pages_agree_with_a_plain_list_for_every_kind_of_query(database, monkeypatch):
    for module in (batch, book):
        monkeypatch.setattr(module, "SHELF_SIZE", 16)
    dice = random.Random(1)
    starts = ["T", "t", "T1", "%", "_", "托盘"]
    tasks = [
        task(
            f"{dice.choice(starts)}{number}",
            dice.choice(starts) + dice.choice("12"),
            dice.choice([*TaskStatus]),
        )
        for number in range(100, 190)
    ]
    async with leading(database) as store:
        for each in tasks:
            store.book.save(each)
        await committed(store.journal)
        for status, pallet, text, newest_first in itertools.product(
            (None, TaskStatus.DONE), (None, "T1"), (None, "T", "T17", "%", "托", "none"), (False, True)
        ):
            expected = [
                each.id
                for each in tasks
                if status in (None, each.status)
                and pallet in (None, each.pallet)
                and (each.id.startswith(text or "") or each.pallet.startswith(text))
            ]
            listed, after = [], None
            while after or not listed:
                page = await store.book.page(TaskQuery(status, pallet, text, newest_first, after, limit=20))
                listed.append([each.id for each in page.items])
                after = page.next
            assert all(len(ids) == 20 for ids in listed[:-1])
            assert [*itertools.chain(*listed)] == expected[:: -1 if newest_first else 1]
        for cursor in ("", "x", "-1", "9" * 30, "²"):
            with pytest.raises(RefusedError, match="is not the `next`"):
                await store.book.page(TaskQuery(after=cursor))


@on_a_loop
async def test_a_new_id_needs_no_query_and_a_stored_one_is_never_taken_for_new(database, monkeypatch):
    monkeypatch.setattr(sieve, "IDS_PER_READ", 7)
    ids = [f"{letter}{number}" for letter in "aBé货" for number in range(10)]
    async with leading(database) as store:
        for task_id in ids[1:]:
            store.book.save(task(task_id, status=TaskStatus.DONE))
    async with leading(database) as store:
        assert list(await store.book.find(ids[1:2])) == ids[1:2]
        await store.book.learn_ids()
        store.book.save(task(ids[0], status=TaskStatus.DONE))
        await committed(store.journal)
        assert sorted(await store.book.find(ids)) == sorted(ids)
        monkeypatch.setattr(book, "_find", None)
        assert await store.book.find(["new"]) == {}
