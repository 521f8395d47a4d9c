"""A start with and without the compiled searches in the cache."""

import os
import subprocess
import sys

from haulway.apps.sim import Simulation
from haulway.sim.clock import run_virtual
from haulway.site.load import load_site
from tests.apps.rig import DRILL

START = """
import asyncio, sys
from pathlib import Path
from haulway import kernels
from haulway.apps.serve import Options, Server
from haulway.site.load import load_site
from haulway.traffic import passage, search

kernels.Kernel._compile_elsewhere = lambda *_: None

async def main():
    options = Options(db="sqlite:///site.db", http="127.0.0.1:0", grpc="127.0.0.1:0", broker_port=0)
    async with Server(load_site(Path(sys.argv[1])), options).running():
        compiled = passage.keep.compiled, search.search.compiled
    print(*compiled)

asyncio.run(main())
"""


def compiled_at_start(folder, **environment):
    command = [sys.executable, "-c", START, DRILL]
    ended = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.split()[-2:]


def test_the_server_comes_up_without_waiting_for_the_compiler(tmp_path):
    assert compiled_at_start(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "empty")) == ["False", "False"]


def test_a_later_start_takes_the_searches_from_the_cache_and_needs_no_other_process(tmp_path):
    async def fill_the_cache():
        with Simulation(load_site(DRILL)):
            pass

    run_virtual(fill_the_cache())
    assert compiled_at_start(tmp_path) == ["True", "True"]
