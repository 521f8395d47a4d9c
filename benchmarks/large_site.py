"""Loads and checks a two-way grid of 50,000 nodes, then asks for driving times and reads a long task list.

usage: python benchmarks/large_site.py [NODES]
"""

import math
import sys
import time

import harness

from haulway.site.load import load_site
from haulway.site.roadmap import Dock, Edge, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.task_list import random_tasks, read_task_list, task_list_text
from haulway.site.writing import LAYOUT, SITE, site_texts, write_new

PITCH_M = 2.5
VEHICLES = 500
TASKS = 100_000


def write_grid(folder, count):
    side = math.ceil(math.sqrt(count))
    node_uses, edge_uses = {"agv": NodeUse()}, {"agv": EdgeUse()}
    cells = [(x, y) for x in range(side) for y in range(side)]
    nodes = {f"{x}-{y}": Node(f"{x}-{y}", "L1", x * PITCH_M, y * PITCH_M, node_uses) for x, y in cells}
    pairs = [
        (f"{x}-{y}", f"{x + i}-{y + j}") for x, y in cells for i, j in ((1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    edges = {f"{a}>{b}": Edge(f"{a}>{b}", a, b, edge_uses) for a, b in pairs if b in nodes}
    docks = {f"S{node}": Dock(f"S{node}", (node,)) for node in list(nodes)[::10]}
    vehicles = [{"serial": f"v{node}", "start": node} for node in list(nodes)[5::90][:VEHICLES]]
    fleet = {"name": "agv", "length_m": 1.2, "width_m": 0.8, "speed_m_s": 1.2, "acceleration_m_s2": 0.6}
    fleet |= {"turn_deg_s": 60, "pick_s": 10, "drop_s": 10, "vehicles": vehicles}
    write_new(folder, site_texts({"name": "Grid", "fleet": [fleet]}, Roadmap(nodes, edges, docks)))
    print(f"{len(nodes)} nodes, {len(edges)} edges, {len(docks)} stations, {len(vehicles)} vehicles")


def time_check(file):
    cost = harness.time_command("check", file)
    print(
        f"haulway check {file.name}: {cost.wall_s:.1f} s, {cost.cpu_s:.1f} s of CPU, {cost.peak_mib:.0f} MiB"
    )


def timed(what, calls):
    start_s = time.process_time()
    for call in calls:
        call()
    print(f"{what}: {(time.process_time() - start_s) * 1000 / len(calls):.3f} ms of CPU")


def main(count=50_000):
    with harness.scratch() as folder:
        write_grid(folder, count)
        time_check(folder / LAYOUT)
        time_check(folder / SITE)
        site = load_site(folder / SITE)
    stations, between_s = list(site.stations), site.times.between_s
    timed("first driving time", [lambda: between_s("agv", stations[1], stations[0])])
    timed("to a new station", [lambda to=to: between_s("agv", stations[0], to) for to in stations[1:21]])
    timed("to a known station", [lambda at=at: between_s("agv", at, stations[1]) for at in stations])
    content = task_list_text(random_tasks(stations, TASKS)).encode()
    timed(f"reading {TASKS} tasks", [lambda: read_task_list(content, site)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
