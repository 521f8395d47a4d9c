"""Haulway as its users run it: separate processes on loopback, reached only over their public interfaces."""

import contextlib
import csv
import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import httpx

import haulway
from tests.conftest import Mosquitto, free_port, listens, wait_until

EXAMPLES = Path(haulway.__file__).parent / "examples"
CAMPUS = EXAMPLES / "campus" / "site.toml"
DRILL = EXAMPLES / "drill" / "site.toml"
DRILL_TASKS = DRILL.with_name("tasks.csv")
HAULWAY = [sys.executable, "-m", "haulway"]


def run(*arguments, **options):
    return subprocess.run(
        [*HAULWAY, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def read_tasks(file, count=None):
    with open(file, encoding="utf-8") as rows:
        return list(itertools.islice(csv.DictReader(rows), count))


def write_tasks(file, rows):
    with open(file, "w", encoding="utf-8", newline="") as out:
        writer = csv.DictWriter(out, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return file


def order(row):
    return {"id": row["task"], "pallet": row["pallet"], "from": row["from"], "to": row["to"]}


def audit(outside_data, site, tasks, trace, *options):
    """The outside referee's figures, once it has passed the trace."""
    command = [sys.executable, outside_data / "tools" / "audit.py", site, tasks, trace, *options]
    verdict = subprocess.run(command, capture_output=True, text=True, check=False)
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr
    return json.loads(verdict.stdout.splitlines()[-1])


class Process:
    def __init__(self, log, arguments):
        self.log = log
        with log.open("w") as out:
            command = [*HAULWAY, *map(str, arguments)]
            self.child = subprocess.Popen(command, cwd=log.parent, stdout=out, stderr=subprocess.STDOUT)

    def said(self):
        return self.log.read_text()

    def wait_for(self, condition, what, limit_s=120):
        def holds():
            assert self.child.poll() is None, self.said()
            return condition()

        return wait_until(holds, f"{what} (see {self.log})", limit_s)

    def kill(self):
        self.child.kill()
        self.child.wait()

    def stop(self, how=signal.SIGTERM):
        self.child.send_signal(how)
        return self.child.wait(60)


class Server(Process):
    def __init__(self, log, arguments, port=None):
        self.port = port or free_port()
        super().__init__(log, [*arguments, "--http", f"127.0.0.1:{self.port}"])
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=60, verify=False
        )

    def answers(self, path):
        with contextlib.suppress(httpx.TransportError):
            return self.http.get(path).status_code

    def ready(self):
        self.wait_for(lambda: self.answers("/readyz") == 200, "the server to be ready")
        return self

    def with_all_devices(self):
        self.wait_for(lambda: all(one["fresh"] for one in self.get("devices")["items"]), "every device")
        return self

    def get(self, path, **query):
        return self.http.get(f"/api/v1/{path}", params=query).raise_for_status().json()

    def post(self, path, body):
        return self.http.post(f"/api/v1/{path}", json=body)

    def tasks(self, **query):
        return self.get("tasks", limit=500, **query)["items"]


class Installation:
    """Starts a broker, a plant and servers on request, and ends whatever it started."""

    def __init__(self, folder):
        self.folder = folder
        self.site = CAMPUS
        self.speed = 1
        self.trace = folder / "trace.jsonl"
        self.tasks = folder / "tasks.csv"
        self.broker = None
        self._links = []
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
        if self.broker:
            self.broker.stop()

    def start(self, *arguments, kind=Process, **options):
        process = kind(self.folder / f"{len(self._started):02}-{arguments[0]}.log", arguments, **options)
        self._started.append(process)
        return process

    def plant(self, rows, speed):
        self.broker, self.speed, self.plc_port = Mosquitto(self.folder), speed, free_port()
        self.broker.start()
        self._links = ["--broker", self.broker.url, "--plc", f"127.0.0.1:{self.plc_port}", "--speed", speed]
        people = ["--tasks", write_tasks(self.tasks, rows)] if rows else []
        plant = self.start("plant", self.site, *self._links, *people, "--trace", self.trace)
        plant.wait_for(lambda: listens(self.plc_port), "the plant's PLC")
        return plant

    def serve(self, *options, port=None):
        broker = self._links or ["--broker-port", free_port()]
        return self.start(
            "serve", self.site, *broker, "--grpc", "127.0.0.1:0", *options, kind=Server, port=port
        )
