"""Real databases for the tests: a SQLite file, and a private PostgreSQL that a test may crash."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.conftest import free_port


class PostgreSql:
    def __init__(self):
        found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        if found is None:
            pytest.skip("PostgreSQL is not installed")
        self.programs = Path(found).parent
        # PostgreSQL refuses to run as root, and no other user may enter pytest's folders.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="haulway-postgresql-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self.names = (f"site{number}" for number in itertools.count())
        self.running = False
        self.run("initdb", "-D", "data", "-U", "haulway", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")

    def run(self, name, *arguments):
        command = [self.programs / name, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
        self.running = True

    def crash(self):
        self.run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")
        self.running = False

    def new_database(self, options=""):
        import psycopg

        if not self.running:
            self.start()
        server, name = f"postgresql://haulway@127.0.0.1:{self.port}", next(self.names)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{server}/{name}"

    def close(self):
        if self.running:
            self.crash()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def postgresql():
    server = PostgreSql()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The address of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/site.db"
    return request.getfixturevalue("postgresql").new_database()
