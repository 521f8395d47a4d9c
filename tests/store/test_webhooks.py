import asyncio
import contextlib
from pathlib import Path

import pytest

from haulway.errors import InputError
from haulway.journal import Event, committed
from haulway.site.webhooks import Webhook
from haulway.store import webhooks
from haulway.store.webhooks import Courier, Receiver
from tests.store.rig import leading, on_a_loop, until


@contextlib.asynccontextmanager
async def sending(database, warehouse, **settings):
    url = f"http://127.0.0.1:{warehouse.server_port}/hook"
    receiver = Receiver(Webhook(name="wms", url=url, secret_env="WMS_SECRET", **settings), Path())
    async with leading(database) as store:
        courier = Courier(receiver, store, warehouse.troubles.append)
        running = asyncio.create_task(courier.run())
        yield store, courier
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


def announce(store, subjects, kinds=("task.created", "task.running", "task.done")):
    for kind in kinds:
        for subject in subjects:
            store.journal.announce(Event(kind, subject, 0, {}))
    return list(kinds)


@on_a_loop
async def test_a_task_that_the_receiver_refuses_delays_no_other_and_arrives_after_a_restart(
    database, warehouse
):
    warehouse.answer = lambda event: (
        500 if (event["subject"], event["kind"]) == ("bad", "task.running") else 204
    )
    async with sending(database, warehouse) as (store, courier):
        story = announce(store, ["bad", "good"])
        await until(lambda: warehouse.accepted("good") == story and any(warehouse.troubles))
        await until(lambda: len(courier._progress.pending) == 2)
        assert warehouse.accepted("bad") == ["task.created"]
        assert "task.running of bad: it answered 500" in warehouse.troubles
        refused = (await store.past.events()).items[2]
        assert courier.delivered_to == int(refused.id) - 1
    warehouse.answer = lambda event: 204
    async with sending(database, warehouse) as (store, courier):
        await until(lambda: courier.delivered_to == store.journal.last_event_id)
    assert warehouse.accepted("bad") == warehouse.accepted("good") == story
    assert warehouse.troubles[-1] is None


@on_a_loop
async def test_a_backlog_larger_than_the_window_arrives_in_order_and_filtered(
    tmp_path, warehouse, monkeypatch
):
    monkeypatch.setattr(webhooks, "WINDOW", 10)
    answers = iter([503, 307, 204] * 10)
    warehouse.answer = lambda event: next(answers, 204)
    async with sending(f"sqlite:///{tmp_path}/site.db", warehouse, events=("task.*",)) as (store, courier):
        announce(store, ["alarm"], ["alarm.raised"])
        story = announce(store, "abcdefghijkl")
        await committed(store.journal)
        await until(lambda: courier.delivered_to == store.journal.last_event_id)
    assert all(warehouse.accepted(subject) == story for subject in "abcdefghijkl")
    assert warehouse.accepted("alarm") == []
    assert {path for path, *_ in warehouse.heard} == {"/hook"}


@pytest.mark.parametrize("secret", ["", "c2hvcnQ=", "not base64, though it is long enough to be a secret"])
def test_a_missing_or_weak_secret_stops_the_start(secret, monkeypatch):
    monkeypatch.setenv("WMS_SECRET", secret)
    with pytest.raises(InputError, match="WMS_SECRET must hold a secret"):
        Receiver(Webhook(name="wms", url="http://127.0.0.1/", secret_env="WMS_SECRET"), Path())
