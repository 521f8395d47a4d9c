"""A first start, with no compiled searches yet."""

import subprocess
import sys

from tests.apps.rig import DRILL

START = """
import asyncio, sys
from pathlib import Path
from haulway import kernels
from haulway.apps.serve import Options, Server
from haulway.site.load import load_site

kernels.Kernel._load = lambda *_: sys.exit("the start waits for the compiler")
kernels.Kernel._compile_elsewhere = lambda *_: None

async def main():
    options = Options(db="sqlite:///site.db", http="127.0.0.1:0", grpc="127.0.0.1:0", broker_port=0)
    async with Server(load_site(Path(sys.argv[1])), options).running():
        pass

asyncio.run(main())
"""


def test_the_server_comes_up_without_waiting_for_the_compiler(tmp_path):
    command = [sys.executable, "-c", START, DRILL]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
