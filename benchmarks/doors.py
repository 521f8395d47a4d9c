"""Every feature through every interface, on a usual plant and on one ten times its size.

    python benchmarks/doors.py [--seed N] [PART...]

The usual plant has three buildings of five floors, 42 vehicles and about 110 stations. Sites, lists and models are
generated from the seed, which is drawn anew for each run. It takes about three minutes, and needs Mosquitto.

A command's time runs from its start to its exit. A call's is the median of its repeats, against a server whose
simulated plant is at work in another process. CPU and peak memory are those of the command or of the serving
process, with whatever else that did meanwhile. "Job" says how many times more work the large input asks for; a
door is marked if its time and its CPU both grow by half as much again.
"""

import argparse
import itertools
import random
import re
import statistics
import time

import door_inputs as inputs
import grpc
import harness
import intake
import vehicle

from haulway.api.rpc.client import stub
from haulway.api.v1 import safety_command_pb2, system_command_pb2, system_service_pb2
from haulway.client import ArmState, CellClient, PowerOn, SetOutput, Step
from haulway.site.campus import Campus
from tests.apps.rig import Installation, order, write_tasks
from tests.conftest import free_port, listens

LARGE = 10
GROWS, SAME = LARGE, 1  # with the input, the job
SLACK = 1.5
NOISE_S = 0.005
HELP_TARGET_S = 0.3
TOPICS = dict.fromkeys(("vehicles", "safety", "alarms", "stations", "tasks", "carriers", "devices"), "-")
LISTS = ("vehicles", "stations", "carriers", "devices", "safety", "alarms", "signals", "layout", "figures")


class Trial:
    """One scale: its inputs, and what each door has cost."""

    def __init__(self, folder, scale, seed, costs):
        self.folder, self.scale, self.seed, self._costs = folder, scale, seed, costs
        self.campus = Campus(inputs.BUILDINGS * scale, seed=seed)
        self.site = self.campus.write(folder / "site")

    def note(self, door, job, cost):
        self._costs.setdefault((door, job), []).append(cost)

    def rows(self, count, prefix):
        return inputs.rows(inputs.trips(self.scale, count, self.seed, prefix))

    def task_list(self, count, prefix):
        return write_tasks(self.folder / f"{prefix}.csv", self.rows(count, prefix))

    def command(self, door, *arguments, job=GROWS):
        self.note(f"CLI {door}", job, harness.time_command(*arguments))

    def timer(self, process):
        """Times calls that `process` serves."""
        pid = process.child.pid

        def calls(door, job, call, repeats=9):
            times_s, before_s = [], harness.cpu_s(pid)
            for _ in range(repeats):
                began_s = time.perf_counter()
                call()
                times_s.append(time.perf_counter() - began_s)
            used_s = (harness.cpu_s(pid) - before_s) / repeats
            self.note(door, job, harness.Cost(statistics.median(times_s), used_s, harness.peak_mib(pid)))

        return calls


def files(trial):
    folder, site, scale, command = trial.folder, trial.site, trial.scale, trial.command
    command("init", "init", folder / "new", "--buildings", trial.campus.buildings, "--tasks", 100 * scale)
    command("check, LIF alone", "check", site.with_name("layout.lif.json"))
    command("check --plot", "check", site, "--plot", folder / "site.svg")
    command("check --tasks, CSV", "check", site, "--tasks", trial.task_list(1000 * scale, "C"))
    sheet = inputs.write_excel(folder / "tasks.xlsx", trial.rows(1000 * scale, "X"))
    command("check --tasks, Excel", "check", site, "--tasks", sheet)
    command("route, end to end", "route", site, "B1_L1_01", f"B{trial.campus.buildings}_L5_06")
    command("io-list", "io-list", site, "--out", folder / "signals.csv")
    model = inputs.write_opentcs(folder / "model.xml", 1000 * scale, trial.seed)
    command("import opentcs", "import", "opentcs", model, folder / "imported")
    command("check, imported", "check", folder / "imported" / "site.toml")


def simulations(trial):
    folder, scale = trial.folder, trial.scale
    outputs = "--trace", folder / "trace.jsonl", "--report", folder / "report.html"
    trial.command(
        "sim --trace --report, by site", "sim", trial.site, trial.task_list(12 * scale, "S"), *outputs
    )
    usual = Campus(seed=trial.seed).write(folder / "usual")
    shift = write_tasks(folder / "shift.csv", inputs.rows(inputs.trips(1, 20 * scale, trial.seed, "L")))
    trial.command("sim, by list", "sim", usual, shift)


def server(trial):
    floors = [(number % 3 + 1, number % 5 + 1) for number in range(7)]
    firsts = [
        {"task": f"{b}-{f}", "pallet": f"F{b}{f}", "from": f"B{b}_L{f}_02", "to": f"B{b}_L{f}_05"}
        for b, f in floors
    ]
    work = trial.rows(24 * trial.scale, "W")
    with Installation(trial.folder) as installation:
        installation.site = trial.site
        installation.plant(firsts + work, speed=1)
        began_s = time.perf_counter()
        served = installation.serve().ready().with_all_devices()
        pid, calls = served.child.pid, trial.timer(served)
        start = harness.Cost(time.perf_counter() - began_s, harness.cpu_s(pid), harness.peak_mib(pid))
        trial.note("CLI serve, until all have reported", GROWS, start)
        delay_s = statistics.median(intake.first_orders_ms(installation, served, firsts)) / 1000
        trial.note(
            "MQTT first order after a POST", SAME, harness.Cost(delay_s, delay_s, harness.peak_mib(pid))
        )
        _post(served, "task-batches", {"tasks": list(map(order, work))})
        batch = {"tasks": list(map(order, trial.rows(200 * trial.scale, "B")))}
        calls("HTTP create a batch", GROWS, lambda: _post(served, "task-batches", batch), 1)
        _views_over_http(served, calls)
        _tasks_over_http(trial, served, calls)  # once the server has planned the work that came all at once
        remote = "--server", f"127.0.0.1:{served.port}"
        trial.command("task import", "task", "import", trial.task_list(200 * trial.scale, "I"), *remote)
        trial.command("task list", "task", "list", *remote, job=SAME)
        trial.command("fleet list", "fleet", "list", *remote)
        _over_grpc(re.search(r"gRPC +(\S+)", served.said())[1], calls)
        calls("HTTP resume", GROWS, lambda: _post(served, "dispatch/resume", {}), 1)
        calls("HTTP stop-all, braking included", GROWS, lambda: _post(served, "safety/stop-all", {}), 1)
    copy = trial.folder / "site.backup"
    trial.command("backup", "backup", copy, "--db", f"sqlite:///{trial.folder}/haulway.db")
    trial.command("restore", "restore", copy, "--db", f"sqlite:///{trial.folder}/restored.db")


def _post(served, path, body):
    reply = served.post(path, body)
    assert reply.is_success, reply.text


def _tasks_over_http(trial, served, calls):
    singles = map(order, trial.rows(40, "O"))
    calls("HTTP create a task", SAME, lambda: _post(served, "tasks", next(singles)), 40)
    for what, body in (("priority", {"priority": 1}), ("hold", {}), ("release", {}), ("cancel", {})):
        paths = (f"tasks/O{number}/{what}" for number in itertools.count())
        calls(f"HTTP {what}", SAME, lambda p=paths, b=body: _post(served, next(p), b), 20)
    ids = (f"W{number}" for number in itertools.count())
    calls("HTTP read a task", SAME, lambda: served.get(f"tasks/{next(ids)}"), 20)


def _views_over_http(served, calls):
    def read(path, **query):
        return lambda: served.http.get(path, params=query).raise_for_status()

    for path in ("tasks", "events", "audit"):
        calls(f"HTTP a page of {path}", SAME, read(f"/api/v1/{path}", limit=100))
    for path in (*LISTS, "task-export"):
        calls(f"HTTP {path}", GROWS, read(f"/api/v1/{path}"))
    calls("HTTP metrics", GROWS, read("/metrics"))
    calls("console page", SAME, read("/"))
    calls("console feed, built anew", GROWS, read("/api/v1/live", **TOPICS), 1)
    calls("console feed, for a further viewer", GROWS, read("/api/v1/live", **TOPICS))
    calls("console feed, usage", GROWS, read("/api/v1/live", usage="-"), 1)


def _over_grpc(address, calls):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        system = stub(channel, system_service_pb2.DESCRIPTOR.services_by_name["SystemService"])
        for method, module, job, repeats in (
            ("GetSystemInfo", system_command_pb2, SAME, 9),
            ("GetDeviceList", system_command_pb2, GROWS, 9),
            ("GetSafetyState", safety_command_pb2, GROWS, 9),
            ("StopAll", safety_command_pb2, GROWS, 1),
        ):
            call, request = getattr(system, method), getattr(module, f"{method}Command").Request()
            calls(f"gRPC {method}", job, lambda c=call, r=request: c(r, timeout=120), repeats)


def on_board(trial):
    with harness.mosquitto(trial.folder) as broker, Installation(trial.folder) as installation:
        names = "--manufacturer", "bench", "--serial", "agv", "--vda", "2.0.0"
        process = installation.start("vehicle", "--simulate", "--broker", broker.url, *names)
        master = vehicle.Master(broker.port)
        states = [master.greet("agv")]

        def order_and_cancel():
            sent = vehicle.order(states[-1]["agvPosition"]["x"], length=vehicle.NODES * trial.scale)
            master.ask("agv", "order", sent, lambda state: state["orderId"] == sent["orderId"])
            states.append(master.instant("agv", "cancelOrder"))

        trial.timer(process)("MQTT vehicle takes and cancels an order", GROWS, order_and_cancel, 30)


def cell(trial):
    port, config = free_port(), inputs.write_cell(trial.folder / "cell.toml", 4 * trial.scale)
    with Installation(trial.folder) as installation:
        process = installation.start("cell", config, "--grpc", f"127.0.0.1:{port}")
        process.wait_for(lambda: listens(port), "the cell")
        calls = trial.timer(process)
        with CellClient(f"127.0.0.1:{port}") as client:
            client.do("arm0", PowerOn())
            steps = [
                Step(str(number), "arm0", SetOutput(0, bool(number % 2)))
                for number in range(10 * trial.scale)
            ]
            calls("gRPC cell, a state", SAME, lambda: client.state("arm0", ArmState), 100)
            calls("gRPC cell, a command", SAME, lambda: client.do("arm0", SetOutput(0, True)), 30)
            calls("gRPC cell, an action's steps", GROWS, lambda: client.run(steps), 3)
            calls("gRPC cell, StopAll", GROWS, client.stop_all, 1)


PARTS = {part.__name__: part for part in (files, simulations, server, on_board, cell)}


def outgrows(job, usual, large):
    allowed = job * SLACK
    return large.wall_s > allowed * usual.wall_s + NOISE_S and large.cpu_s > allowed * usual.cpu_s + NOISE_S


def show(costs):
    for (door, job), (usual, large) in costs.items():
        columns = "".join(
            f"{c.wall_s * 1000:9.1f}{c.cpu_s * 1000:9.1f}{c.peak_mib:6.0f}  " for c in (usual, large)
        )
        mark = "  grows faster than its job" if outgrows(job, usual, large) else ""
        print(f"{door:40}{columns}{large.wall_s / usual.wall_s:6.1f}{job:5}{mark}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    help_s = statistics.median(harness.time_command("--help").wall_s for _ in range(5))
    print(f"seed {options.seed}; haulway --help: {help_s:.2f} s (target: {HELP_TARGET_S} s)")
    if {"simulations", "server"} & set(options.parts or PARTS):
        harness.compile_searches()
    print(
        f"{'':40}{'usual':>24}  {'ten times':>24}\n{'':40}"
        + f"{'ms':>9}{'CPU ms':>9}{'MiB':>6}  " * 2
        + "growth  job"
    )
    marked = 0
    for name in options.parts or PARTS:
        costs = {}
        for scale in (1, LARGE):
            with harness.scratch() as folder:
                PARTS[name](Trial(folder, scale, options.seed, costs))
        show(costs)
        marked += sum(outgrows(job, *pair) for (_, job), pair in costs.items())
    print(f"{marked} doors grow faster than their job (target: 0)")


if __name__ == "__main__":
    main()
