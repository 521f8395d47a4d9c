"""How fast `haulway sim` runs, how that grows with the tasks, and what a backlog costs a dispatch decision.

usage: python benchmarks/sim_speed.py      (about two minutes)
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from unittest.mock import patch

from haulway.apps.sim import Simulation
from haulway.flow.passes import Passes
from haulway.sim.clock import run_virtual
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.task_list import task_list_text

CAMPUS = Path(str(files("haulway"))) / "examples" / "campus"
SMALL = Campus(buildings=2, floors=2, seed=21)
BACKLOG_RUN_S = 900


def simulate(site, tasks):
    """Gives the outcome, and the CPU seconds and peak MiB of the whole command."""
    command = [sys.executable, "-m", "haulway", "sim", site, tasks, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        outcome = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    assert outcome["delivered"] == outcome["tasks"]
    return outcome, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def pass_times_ms(site, tasks):
    times_ms, make_pass = [], Passes._woken

    def timed(passes):
        started_s = time.process_time()
        make_pass(passes)
        times_ms.append(1000 * (time.process_time() - started_s))

    async def main():
        with Simulation(site, tasks):
            await asyncio.sleep(BACKLOG_RUN_S / 3)
            times_ms.clear()
            await asyncio.sleep(BACKLOG_RUN_S)

    with patch.object(Passes, "_woken", timed):
        run_virtual(main())
    return times_ms


def main(folder):
    site = SMALL.write(folder)
    for count in (500, 10_000):  # first, since it also compiles the searches
        times_ms = pass_times_ms(load_site(site), SMALL.tasks("mixed", count))
        p99_ms = statistics.quantiles(times_ms, n=100)[-1]
        print(f"backlog of {count}: a decision takes {statistics.mean(times_ms):.2f} ms, p99 {p99_ms:.2f} ms")
    for count in (100, 1000):
        (folder / "tasks.csv").write_text(task_list_text(SMALL.tasks("timed", count)), encoding="utf-8")
        _, cpu_s, peak_mib = simulate(site, folder / "tasks.csv")
        print(f"{count} timed tasks: {cpu_s:.1f} s of CPU, {peak_mib:.0f} MiB")
    outcome, cpu_s, peak_mib = simulate(CAMPUS / "site.toml", CAMPUS / "shift.csv")
    speed = outcome["makespan_s"] / cpu_s
    print(f"campus shift: {cpu_s:.0f} s of CPU, {speed:.0f} times real time (target 300), {peak_mib:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
