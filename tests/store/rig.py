import asyncio
import contextlib
import functools

from haulway.flow.tasks import Task, TaskRequest, TaskStatus
from haulway.store.store import Store


def on_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 120))

    return run


@contextlib.asynccontextmanager
async def leading(address):
    async with Store(address) as store:
        await store.lead()
        yield store


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def task(task_id, pallet="P1", status=TaskStatus.PENDING, created=0.0, finished=None):
    return Task(
        id=task_id,
        pallet=pallet,
        source="A",
        destination="B",
        priority=0,
        type=None,
        category=None,
        material='货物 "7" \\',
        request=TaskRequest(task_id, pallet, "A", "B"),
        status=status,
        legs=[],
        created_unix_s=created,
        finished_unix_s=finished,
    )
