"""What years of work cost: the start and the list pages with a million tasks stored, and a week's memory.

    python benchmarks/history.py [--postgresql] [--tasks N] [--days N]

The tasks are written through the store, as a server would have written them. The week runs the control code
and the plant of the drill site on a virtual clock, in a process of its own. It all takes a few minutes.
"""

import argparse
import asyncio
import concurrent.futures
import contextlib
import gc
import itertools
import multiprocessing
import random
import statistics
import sys
import time

import harness

from haulway.apps.sim import Simulation
from haulway.flow.tasks import Leg, LegStatus, TaskStatus
from haulway.journal import committed
from haulway.sim.clock import run_virtual
from haulway.site.load import load_site
from haulway.site.task_list import ListedTask, read_task_list
from tests.apps.rig import DRILL, DRILL_TASKS, Installation
from tests.store.rig import leading, task

TASKS_AN_HOUR = 24


async def work_for(days):
    site, dice, numbers = load_site(DRILL), random.Random(1), itertools.count()
    trips, loop = read_task_list(DRILL_TASKS, site), asyncio.get_running_loop()
    with Simulation(site, keep_ended=False) as simulation:
        for day in range(1, days + 1):
            for _ in range(24 * TASKS_AN_HOUR):
                trip, number = dice.choice(trips), next(numbers)
                simulation.add(
                    [ListedTask(f"T{number}", f"P{number}", trip.source, trip.destination, loop.time())]
                )
                await asyncio.sleep(3600 / TASKS_AN_HOUR)
            gc.collect()
            delivered, objects = simulation.plant.people.delivered, sys.getallocatedblocks()
            print(
                f"day {day}: {delivered} delivered, {harness.resident_mib():.1f} MiB resident, {objects} objects",
                flush=True,
            )
        assert (await simulation.run()).succeeded


def simulate_days(days):
    run_virtual(work_for(days))


async def fill(database, count):
    dice, now_s = random.Random(1), time.time()
    legs = [
        Leg(n, "agv-13", "agv", "13#_L1_02", "13#_L1_05", LegStatus.DONE, "13-1a", now_s, now_s, now_s)
        for n in (1, 2, 3)
    ]
    async with leading(database) as store:
        for number in range(count):
            status = TaskStatus.CANCELLED if dice.random() < 0.02 else TaskStatus.DONE
            finished_s = now_s - (count - number) * 30
            made = task(
                f"T{number:07}",
                f"P{dice.randrange(50_000):05}",
                status,
                finished_s - dice.uniform(60, 900),
                finished_s,
            )
            made.legs = legs
            store.book.save(made)
            if number % 10_000 == 0:
                await committed(store.journal)
            if number + 1 in (count // 10, count):
                print(
                    f"the store's process after {number + 1} tasks: {harness.resident_mib():.0f} MiB resident",
                    flush=True,
                )
        await committed(store.journal)


def pages_ms(server, count):
    statuses = [{}, *({"status": status} for status in ("done", "cancelled", "held"))]
    texts = ["T", "T00", "T050000", "P4999", "P49999", "nothing"]
    filters = [{}, {"after": count // 2}, {"pallet": "P00077"}, *({"text": text} for text in texts)]
    for status, narrowing, newest_first in itertools.product(statuses, filters, (False, True)):
        query = {**status, **narrowing, "newest_first": newest_first}
        start_s = time.perf_counter()
        server.get("tasks", **query)
        yield (time.perf_counter() - start_s) * 1000, str(query)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=7)
    options = parser.parse_args()
    print("target: memory stays flat")
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        apart.submit(simulate_days, options.days).result()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(harness.scratch())
        database = stack.enter_context(harness.new_database(folder, options.postgresql))
        asyncio.run(fill(database, options.tasks))
        installation = stack.enter_context(Installation(folder))
        installation.plant([], speed=1)
        start_s = time.perf_counter()
        server = installation.serve("--db", database).ready()
        print(
            f"{options.tasks} finished tasks; ready after {time.perf_counter() - start_s:.1f} s (target: 5 s)"
        )
        for when, pause_s in (("at once", 0), ("20 s later", 20)):
            time.sleep(pause_s)
            print(f"{when}:")
            pages = sorted(pages_ms(server, options.tasks))
            median_ms = statistics.median(taken_ms for taken_ms, _ in pages)
            print(
                f"{len(pages)} kinds of page: median {median_ms:.1f} ms, "
                f"slowest {pages[-1][0]:.1f} ms (target: 50 ms) for {pages[-1][1]}"
            )


if __name__ == "__main__":
    main()
