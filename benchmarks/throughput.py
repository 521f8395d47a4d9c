"""Pallets an hour in simulation, beside the first-come rule and the site's ceiling.

usage: python benchmarks/throughput.py [NAME ...]      (all by default; each takes up to a minute)

With HAULWAY_TEST_DATA set, its tools/audit.py referees each of Haulway's traces.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from unittest.mock import patch

from first_come import FirstCome

from haulway.apps.sim import Simulation
from haulway.flow.ceiling import ceiling
from haulway.sim.clock import run_virtual
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.task_list import read_task_list, task_list_text

EXAMPLES = Path(str(files("haulway"))) / "examples"
PACKAGED = ["campus/one-way", "campus/head-on", "campus/mixed", "campus/shift", "aisles/mixed"]
GENERATED = {
    "small": Campus(buildings=2, floors=3, vehicles=3, links=["bridge"], seed=11),
    "tall": Campus(buildings=3, floors=7, vehicles=3, seed=12),
    "twin": Campus(buildings=2, floors=4, hoists=2, vehicles=4, stations=8, links=["corridor"], seed=13),
}
LOADS = ["one-way", "head-on", "mixed"]
GENERATED_TASKS = 200


def files_of(name, folder):
    site, load = name.split("/")
    if site not in GENERATED:
        return EXAMPLES / site / "site.toml", EXAMPLES / site / f"{load}.csv"
    tasks = folder / "tasks.csv"
    tasks.write_text(task_list_text(GENERATED[site].tasks(load, GENERATED_TASKS)), encoding="utf-8")
    return GENERATED[site].write(folder), tasks


async def simulate(site, tasks, trace=None):
    shipments = []
    with Simulation(site, tasks, trace=trace) as simulation:
        simulation.plant.people.on_delivered.append(shipments.append)
        outcome = await simulation.run()
        if trace:
            await simulation.plant.come_to_rest()
        return outcome, shipments


def referee(*paths):
    if not (data := os.environ.get("HAULWAY_TEST_DATA")):
        return "not audited"
    said = subprocess.run(
        [sys.executable, Path(data, "tools", "audit.py"), *paths], capture_output=True, text=True
    )
    return f"{json.loads(said.stdout.splitlines()[-1])['violations']} violations"


def rate(outcome):
    if outcome.delivered < outcome.tasks:
        return f"deadlock after {outcome.delivered} of {outcome.tasks}"
    return f"{outcome.pallets_per_hour}/h"


def measure(name, folder):
    site_path, tasks_path = files_of(name, folder)
    site = load_site(site_path)
    tasks = read_task_list(tasks_path, site)
    limit = ceiling(site, [(task.source, task.destination) for task in tasks])
    with (folder / "trace.jsonl").open("w", encoding="utf-8") as trace:
        outcome, shipments = run_virtual(simulate(site, tasks, trace))
    worst_s = max(one.delivered_s - one.placed_s for one in shipments)
    p95_s = statistics.quantiles((one.delivered_s - one.release_s for one in shipments), n=20)[-1]
    print(f"{name}: {rate(outcome)}, {referee(site_path, tasks_path, trace.name)}")
    share = outcome.pallets_per_hour / limit.pallets_per_hour
    print(f"  ceiling {limit.pallets_per_hour:.1f}/h, set by {limit.bottleneck}; reached {share:.0%}")
    print(
        f"  placed to delivered, longest {worst_s / 60:.1f} min; released to delivered, p95 {p95_s / 60:.1f} min"
    )
    with patch("haulway.apps.control.Dispatcher", FirstCome):
        print(f"  first come, first served: {rate(run_virtual(simulate(site, tasks))[0])}", flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or [*PACKAGED, *(f"{site}/{load}" for site in GENERATED for load in LOADS)]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(chosen, Path(scratch))
