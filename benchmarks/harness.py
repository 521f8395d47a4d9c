"""What the benchmarks share. Importing it also lets them use the rigs in `tests`."""

import contextlib
import math
import re
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

# Linux starts a child's peak memory at its parent's, so a tiny process stands between the two.
LAUNCHER = """
import os, sys, time
began_s = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - began_s, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@contextlib.contextmanager
def mosquitto(folder):
    from tests.conftest import Mosquitto

    broker = Mosquitto(folder)
    broker.start()
    try:
        yield broker
    finally:
        broker.stop()


@contextlib.contextmanager
def new_database(folder, postgresql=False):
    from tests.store.databases import PostgreSql

    if postgresql:
        with contextlib.closing(PostgreSql()) as server:
            yield server.new_database()
    else:
        yield f"sqlite:///{folder}/site.db"


def time_command(*arguments):
    """Runs `haulway`, which must succeed."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, "-m", "haulway", *map(str, arguments)]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, f"{arguments}: {ended.stdout[-2000:]}{ended.stderr[-2000:]}"
    return Cost(*map(float, ended.stdout.split()[-3:]))


def compile_searches():
    """Only the first run after an install needs it. A server would do so in the background, while it is timed."""
    drill = files("haulway") / "examples" / "drill"
    time_command("sim", drill / "site.toml", drill / "tasks.csv")


def cpu_s(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def resident_mib(pid=None):
    return psutil.Process(pid).memory_info().rss / 2**20


def peak_mib(pid="self"):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def percentile(samples, percent):
    """By nearest rank, so it is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def spread(samples, unit, scale=1):
    median, p99, most = (scale * percentile(samples, percent) for percent in (50, 99, 100))
    return f"median {median:.1f} {unit}, p99 {p99:.1f} {unit}, most {most:.1f} {unit}, of {len(samples)}"
