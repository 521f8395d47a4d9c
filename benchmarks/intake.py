"""Tasks per second over HTTP, each durable before its reply, and the time from a POST to the first order.

    python benchmarks/intake.py [--postgresql] [--ilesp PATH/TO/bin/ilesp]

The server, the simulated campus and Mosquitto are separate processes. The client is Python's `http.client`
on one connection. ilesp (`pip install 'ilesp[api]'`, in an environment of its own) gets the same client and
its defaults, but for its rate limit and its refusal of anonymous writes. Its SQLite does not sync each
commit to the disk, as ours does.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import queue
import shutil
import statistics
import subprocess
import time

import harness
from paho.mqtt.client import CallbackAPIVersion, Client

from tests.apps.rig import CAMPUS, Installation, order, read_tasks
from tests.conftest import free_port, listens, wait_until

SINGLES = 2000
BATCHES, BATCH_SIZE = 20, 500
TASKS, BATCH = "/api/v1/tasks", "/api/v1/task-batches"


def post(connection, path, body):
    connection.request("POST", path, json.dumps(body).encode(), {"content-type": "application/json"})
    reply = connection.getresponse()
    text = reply.read()
    assert reply.status in (200, 201), text


def per_second(port, path, bodies):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    start_s = time.perf_counter()
    for body in bodies:
        post(connection, path, body)
    return len(bodies) / (time.perf_counter() - start_s)


def first_orders_ms(installation, server, rows):
    """Each task is on a floor of its own, so the first order to a vehicle of that floor is its answer."""
    orders = queue.SimpleQueue()
    listener = Client(CallbackAPIVersion.VERSION2)
    listener.on_message = lambda _, __, message: orders.put((time.perf_counter(), message.topic))
    listener.connect("127.0.0.1", installation.broker.port)
    listener.subscribe("+/+/+/+/order")
    listener.loop_start()
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    time.sleep(2)  # for the sensors to settle
    delays_ms = []
    for row in rows:
        start_s, topic = time.perf_counter(), ""
        post(connection, TASKS, order(row))
        while f"/{row['task']}" not in topic:
            heard_s, topic = orders.get(timeout=30)
        assert heard_s > start_s, "a vehicle of that floor was under way already"
        delays_ms.append((heard_s - start_s) * 1000)
        time.sleep(0.2)
    listener.loop_stop()
    return delays_ms


def time_haulway(folder, database):
    floors = [(building, floor) for building in (13, 14, 15) for floor in range(1, 6)]
    rows = [
        {"task": f"{b}-{f}", "pallet": f"W{b}{f}", "from": f"{b}#_L{f}_02", "to": f"{b}#_L{f}_05"}
        for b, f in floors
    ]
    trips = itertools.cycle(read_tasks(CAMPUS.with_name("mixed.csv")))
    bodies = ({**order(trip), "id": f"T{n}", "pallet": f"P{n}"} for n, trip in enumerate(trips))
    with Installation(folder) as installation:
        installation.plant(rows, speed=1)
        server = installation.serve("--db", database).ready()
        delays_ms = first_orders_ms(installation, server, rows)
        print(
            f"POST to first order: median {statistics.median(delays_ms):.1f} ms, "
            f"slowest {max(delays_ms):.1f} ms (target: a median of 15 ms)"
        )
        singly = per_second(server.port, TASKS, list(itertools.islice(bodies, SINGLES)))
        print(f"one at a time: {singly:.0f} tasks/s (target: 400)")
        batches = [{"tasks": list(itertools.islice(bodies, BATCH_SIZE))} for _ in range(BATCHES)]
        print(
            f"in batches of {BATCH_SIZE}: "
            f"{per_second(server.port, BATCH, batches) * BATCH_SIZE:.0f} tasks/s (target: 3,000)"
        )
    return singly


def time_ilesp(folder, program):
    port = free_port()
    settings = {**os.environ, "ILESP_ANONYMOUS_WRITE": "1", "ILESP_RATE_LIMIT_PER_MIN": "0"}
    command = [program, "serve", "--host", "127.0.0.1", "--port", str(port)]
    peer = subprocess.Popen(
        command, cwd=folder, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        wait_until(lambda: listens(port), "ilesp")
        bodies = [
            {"task_id": f"T{n}", "source_station": "ST-01", "dest_station": "ST-04"} for n in range(SINGLES)
        ]
        return per_second(port, TASKS, bodies)
    finally:
        peer.kill()
        peer.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--ilesp", type=os.path.abspath, default=shutil.which("ilesp"))
    options = parser.parse_args()
    harness.compile_searches()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(harness.scratch())
        database = stack.enter_context(harness.new_database(folder, options.postgresql))
        ours = time_haulway(folder, database)
        if options.ilesp:
            theirs = time_ilesp(folder, options.ilesp)
            print(
                f"ilesp, one at a time: {theirs:.0f} tasks/s; "
                f"Haulway takes {ours / theirs:.1f} times as many (target: 2)"
            )
        else:
            print("ilesp is not on the PATH, so it was not timed; see --ilesp")


if __name__ == "__main__":
    main()
