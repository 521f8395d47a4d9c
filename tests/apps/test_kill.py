"""Real processes, killed and frozen at random during a head-on run. The plant's trace is the judge."""

import contextlib
import random
import signal
import threading
import time
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from tests.apps.rig import CAMPUS, DRILL, DRILL_TASKS, audit, order, read_tasks


class Ordeal(NamedTuple):
    site: Path
    tasks: Path
    count: int
    kills: int
    speed: int
    longest_life_s: float


SAMPLE = Ordeal(DRILL, DRILL_TASKS, count=4, kills=2, speed=100, longest_life_s=1)
FULL = Ordeal(CAMPUS, CAMPUS.with_name("head-on.csv"), count=60, kills=50, speed=20, longest_life_s=4)
LONG = [pytest.mark.soak, pytest.mark.timeout(3600)]
ORDEALS = pytest.mark.parametrize(
    "ordeal", [pytest.param(SAMPLE, id="sample"), pytest.param(FULL, id="full", marks=LONG)]
)


class Warehouse(threading.Thread):
    """Sends each task until a server acknowledges it, and never again after that."""

    def __init__(self, rows, pause_s):
        super().__init__(daemon=True)
        self.rows, self.pause_s, self.server, self.acknowledged, self.replies = rows, pause_s, None, [], set()

    def run(self):
        with httpx.Client(trust_env=False, timeout=2) as client:
            for row in self.rows:
                while row["task"] not in self.acknowledged and self.server:
                    time.sleep(self.pause_s)
                    with contextlib.suppress(httpx.TransportError):
                        reply = client.post(f"http://127.0.0.1:{self.port}/api/v1/tasks", json=order(row))
                        self.replies.add(reply.status_code)
                        if reply.is_success:
                            self.acknowledged.append(row["task"])

    def turn_to(self, server):
        self.server, self.port = server, server.port
        return server


@contextlib.contextmanager
def judged_run(installation, database, ordeal, outside_data):
    installation.site = ordeal.site
    warehouse = Warehouse(read_tasks(ordeal.tasks, ordeal.count), ordeal.longest_life_s / 8)
    plant = installation.plant(warehouse.rows, ordeal.speed)
    warehouse.turn_to(installation.serve("--db", database).ready())
    warehouse.start()
    try:
        yield warehouse
        server = warehouse.server.ready()

        def done():
            time.sleep(0.3)
            return [task["id"] for task in server.tasks(status="done")]

        assert ordeal is SAMPLE or len(done()) < ordeal.count, "the run was over before the last kill"
        while (so_far := len(done())) < ordeal.count:
            server.wait_for(lambda: len(done()) > so_far, "a delivery")
    finally:
        warehouse.server = None
    assert done() == warehouse.acknowledged
    assert warehouse.replies <= {200, 201, 503}
    assert server.get("safety")["state"] == "open"
    assert plant.stop() == 0, plant.said()
    assert "violations=0" in plant.said()
    assert not [log for log in installation.folder.glob("*.log") if "most recent call" in log.read_text()]
    print(audit(outside_data, ordeal.site, installation.tasks, installation.trace))


@pytest.mark.parametrize(
    ("database", "ordeal"),
    [
        pytest.param("sqlite", SAMPLE, id="sqlite-sample"),
        *(pytest.param(kind, FULL, id=f"{kind}-full", marks=LONG) for kind in ("sqlite", "postgresql")),
    ],
    indirect=["database"],
)
def test_kills_lose_no_pallet_and_move_none_twice(installation, database, ordeal, outside_data):
    dice = random.Random(7)
    with judged_run(installation, database, ordeal, outside_data) as warehouse:
        for kill in range(ordeal.kills):
            if kill % 10 != 9:  # the tenth comes while it starts
                warehouse.server.ready()
            time.sleep(dice.uniform(0, ordeal.longest_life_s))
            warehouse.server.kill()
            warehouse.turn_to(installation.serve("--db", database, port=warehouse.port))


@ORDEALS
def test_a_standby_takes_over_from_killed_and_frozen_leaders(installation, postgresql, ordeal, outside_data):
    dice, database, takeovers_s = random.Random(8), postgresql.new_database(), []
    if ordeal is FULL:  # the leader works on while each standby starts
        ordeal = ordeal._replace(count=110)
    with judged_run(installation, database, ordeal, outside_data) as warehouse:
        for kill in range(ordeal.kills):
            leader, standby = warehouse.server, installation.serve("--db", database)
            standby.wait_for(lambda standby=standby: standby.answers("/healthz") == 200, "the standby")
            time.sleep(dice.uniform(0, ordeal.longest_life_s / 4))
            assert standby.answers("/readyz") == 503
            frozen = kill % 2 == 0
            leader.child.send_signal(signal.SIGSTOP if frozen else signal.SIGKILL)
            lost_s = time.monotonic()
            warehouse.turn_to(standby.ready())
            takeovers_s.append(time.monotonic() - lost_s)
            if frozen:
                time.sleep(dice.uniform(0, 1))
                leader.child.send_signal(signal.SIGCONT)
                assert leader.child.wait(60) == 1
                assert "taken over" in leader.said()
        print(f"slowest of {ordeal.kills} takeovers: {max(takeovers_s):.1f} s (target: 10 s)")


@pytest.mark.soak
def test_a_run_outlasts_crashes_of_the_broker_and_of_the_database(installation, postgresql, outside_data):
    dice, ordeal = random.Random(9), SAMPLE._replace(count=8, speed=30)
    with judged_run(installation, postgresql.new_database(), ordeal, outside_data) as warehouse:
        for crash, start in [
            (installation.broker.stop, installation.broker.start),
            (postgresql.crash, postgresql.start),
        ] * 3:
            time.sleep(dice.uniform(1, 3))
            crash()
            time.sleep(dice.uniform(0, 6))
            assert warehouse.server.get("safety")["state"] == "open"
            start()
            warehouse.server.ready()
