"""Real parts for the tests. One that is missing skips its tests, and in CI a skip is a failure."""

import asyncio
import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

START_LIMIT_S = 60


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nCI is set, so the skipped tests count as failures.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def program(name):
    """The path of an installed program; skips the test without it."""
    path = shutil.which(name, path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def free_port():
    """Below the range of clients' ports: there, one that polls for a listener can connect to itself."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", 20_000 + secrets.randbelow(12_000)))
            return probe.getsockname()[1]


def wait_until(condition, what, limit_s=START_LIMIT_S, pause_s=0.02):
    """Returns the first true value of `condition`."""
    deadline_s = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"waited {limit_s} s for {what}"
        time.sleep(pause_s)
    return value


async def until(condition):
    """`wait_until`, for a test on a real loop."""
    async with asyncio.timeout(START_LIMIT_S):
        while not condition():
            await asyncio.sleep(0.005)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """A broker on loopback that a test may stop and start again."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / f"mosquitto-{self.port}.conf"
        # Started as root it would become the user "mosquitto", who cannot read the test's folder.
        self.config.write_text(
            f"user root\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        self.process = None

    def start(self):
        self.process = subprocess.Popen([program("mosquitto"), "-c", self.config], stderr=subprocess.DEVNULL)
        wait_until(lambda: listens(self.port), "Mosquitto")

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def mosquitto(tmp_path):
    broker = Mosquitto(tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def outside_data():
    """The folder with files that others wrote: schemas, layouts, maps, the referee and the peers."""
    folder = os.environ.get("HAULWAY_TEST_DATA")
    if not folder:
        pytest.skip("HAULWAY_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def node_peer(outside_data):
    """Builds the command for one of the scripts that drive npm's vda-5050-lib."""
    if not (Path(os.environ.get("NODE_PATH", "")) / "vda-5050-lib").is_dir():
        pytest.skip("NODE_PATH does not hold vda-5050-lib")
    return lambda script, *arguments: [program("node"), str(outside_data / "peers" / script), *arguments]
