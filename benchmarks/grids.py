"""Lifelong path finding on the usual grid maps, with the traffic control that steers real vehicles.

A cell is a node, a move takes one step, and turning is free. A vehicle holds both ends of the edge that it
drives, so it cannot follow another into a cell in the same step. Goals are drawn at random from the map's `e`
cells, and vehicles start on `r` cells. Each knows its goal and the next. The CPU time is all of traffic's
work, the stored bases included, after every goal's table of distances has been made. The first steps, in
which all set off from home together and nobody arrives, are not counted.

The maps are not part of this project: HAULWAY_TEST_DATA names the folder that holds `data/grids`.
usage: grids.py [MAP VEHICLES [STEPS [SEEDS]]]
"""

import asyncio
import gc
import os
import random
import sys
import time
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np
from scipy.sparse.csgraph import dijkstra

from haulway.journal import MemoryJournal
from haulway.sim.clock import run_virtual
from haulway.site.assemble import assemble
from haulway.site.model import Site
from haulway.site.reach import graph_of
from haulway.site.roadmap import Dock, Edge, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.site_file import SiteFile
from haulway.traffic.control import Traffic
from haulway.traffic.ports import Goal, Pose

CELL_M, STEP_S = 2.0, 2.0
PLANNING_S = 1e-5
WARM_UP_STEPS = {"kiva": 60, "spurs": 60, "warehouse": 160}
# Map, vehicles, steps, seeds, goals per step at least, milliseconds per step at most.
RUNS = [
    ("kiva", 60, 300, 5, 2.2, 5),
    ("kiva", 100, 300, 5, 3.35, 10),
    ("kiva", 140, 300, 5, 4.4, 20),
    ("warehouse", 400, 150, 5, 4.8, None),
    ("warehouse", 1000, 100, 1, None, 200),
]


def grid_site(path: Path, vehicles: int, draw: random.Random) -> Site:
    lines = path.read_text().split()[4:]
    cells = {(x, y): mark for y, line in enumerate(lines) for x, mark in enumerate(line) if mark != "@"}
    name = {cell: f"{cell[0]}_{cell[1]}" for cell in cells}
    node_use, edge_use = {"agv": NodeUse()}, {"agv": EdgeUse()}
    nodes = {name[x, y]: Node(name[x, y], "L1", x * CELL_M, y * CELL_M, node_use) for x, y in cells}
    edges = [
        Edge(f"{name[x, y]}>{name[end]}", name[x, y], name[end], edge_use)
        for x, y in cells
        for end in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1))
        if end in cells
    ]
    docks = {name[cell]: Dock(name[cell], (name[cell],)) for cell, mark in cells.items() if mark == "e"}
    homes = [name[cell] for cell, mark in cells.items() if mark == "r"]
    fleet = {
        "name": "agv",
        "length_m": 1,
        "width_m": 1,
        "speed_m_s": CELL_M / STEP_S,
        "pick_s": 0,
        "drop_s": 0,
    }
    fleet |= {"acceleration_m_s2": 1, "turn_deg_s": 1}
    fleet["vehicles"] = [
        {"serial": f"v{at}", "start": home} for at, home in enumerate(draw.sample(homes, vehicles))
    ]
    file = msgspec.convert({"fleet": [fleet], "parking": homes}, SiteFile)
    nimble = msgspec.structs.replace(file.fleet[0], acceleration_m_s2=1e12, turn_deg_s=1e12)
    file = msgspec.structs.replace(file, fleet=(nimble,))
    return assemble(file, Roadmap(nodes, {edge.id: edge for edge in edges}, docks))


class TimedTraffic(Traffic):
    turns_s: ClassVar[list[float]] = []

    def _plan(self) -> None:
        began_s = time.thread_time()
        super()._plan()
        self.turns_s.append(time.thread_time() - began_s)


async def run(
    site: Site, warm_up: int, steps: int, draw: random.Random, replay: bool = True
) -> tuple[float, float, float]:
    """Goals per step, CPU seconds per step, and the share of steps that a shortest route needs."""
    loop, traffic = asyncio.get_running_loop(), TimedTraffic(site, MemoryJournal(), replay)
    stations, at, goals, reached = list(site.stations), {}, {}, []
    graph = traffic.graph
    for station in stations if replay else ():
        traffic.costs.to_goal(graph.parts["agv"], False, (station,))
    ends = np.array([(graph.number[edge.start], graph.number[edge.end]) for edge in graph.edges])
    lanes = graph_of(ends[:, 0], ends[:, 1], len(graph.nodes))
    moves = dict(
        zip(stations, dijkstra(lanes, indices=[graph.number[name] for name in stations]), strict=True)
    )

    def next_goal(before: str) -> Goal:
        while (node := draw.choice(stations)) == before:
            pass
        return Goal(str(draw.random()), (node,))

    for serial, mover in traffic.movers.items():
        node = site.roadmap.nodes[site.vehicles[serial].start]
        mover.place(Pose(node.map, node.x, node.y, 0.0), False)
        at[serial], first = node.id, next_goal("")
        goals[serial] = [first, next_goal(first.nodes[0])]
    await asyncio.sleep(STEP_S)
    gc.freeze()  # as a server does once it has started
    cpu_s, began_s = -time.process_time(), loop.time()
    for serial, mover in traffic.movers.items():
        mover.direct(goals[serial])
    origin = dict(at)
    for step in range(warm_up + steps):
        await asyncio.sleep(PLANNING_S)  # the virtual clock moves only once traffic has planned
        cpu_s += time.process_time()
        routes = {serial: mover.route() for serial, mover in traffic.movers.items()}
        moving = {serial: route for serial, route in routes.items() if route.released > route.passed}
        held = [*at.values(), *(route.steps[0].node for route in moving.values())]
        if len(set(held)) < len(held):
            raise SystemExit(f"two vehicles hold one cell in step {step}")
        cpu_s -= time.process_time()
        await asyncio.sleep(began_s + (step + 1) * STEP_S - loop.time())
        for serial, route in moving.items():
            at[serial] = route.steps[0].node
            traffic.movers[serial].advance(route.passed + 1)
        for serial in moving:
            if at[serial] == goals[serial][0].nodes[0]:
                mover = traffic.movers[serial]
                route = mover.route()
                if route.released > route.passed and route.steps[0].goal:
                    mover.advance(route.passed + 1)
                if step >= warm_up:
                    reached.append(moves[at[serial]][graph.number[origin[serial]]])
                origin[serial] = at[serial]
                goals[serial] = [goals[serial][1], next_goal(goals[serial][1].nodes[0])]
                mover.direct(goals[serial])
    cpu_s += time.process_time()
    gc.unfreeze()
    return len(reached) / steps, cpu_s / (warm_up + steps), float(sum(reached)) / steps / len(at)


def measure(folder: Path, name: str, vehicles: int, steps: int, seeds: int) -> list[float]:
    results = []
    for seed in range(seeds):
        draw = random.Random(seed)
        site = grid_site(folder / f"{name}.map", vehicles, draw)
        results.append(run_virtual(run(site, WARM_UP_STEPS[name], steps, draw)))
    return [sum(column) / seeds for column in zip(*results, strict=True)]


def measure_turns(folder: Path, vehicles: int = 500, steps: int = 100) -> None:
    """As a server plans: in slices, with no table made beforehand."""
    draw = random.Random(0)
    TimedTraffic.turns_s.clear()
    run_virtual(run(grid_site(folder / "warehouse.map", vehicles, draw), 0, steps, draw, replay=False))
    p99_ms, longest_ms = np.percentile(TimedTraffic.turns_s, [99, 100]) * 1000
    print(f"warehouse, {vehicles} vehicles: planning holds the loop for {p99_ms:.1f} ms (p99)", end="")
    print(f", {longest_ms:.1f} ms at most (target 20)")


def main(arguments: list[str]) -> None:
    if not (shared := os.environ.get("HAULWAY_TEST_DATA")):
        raise SystemExit("Set HAULWAY_TEST_DATA to the folder that holds data/grids.")
    folder, runs = Path(shared) / "data" / "grids", RUNS
    if arguments:
        numbers = [*map(int, arguments[1:]), *(500, 1)[len(arguments) - 2 :]]
        runs = [(arguments[0], *numbers, None, None)]
    measure(folder, "kiva", 2, 2, 1)  # loads the kernels
    for name, vehicles, steps, seeds, least, most_ms in runs:
        goals, cpu_s, share = measure(folder, name, vehicles, steps, seeds)
        print(
            f"{name}, {vehicles} vehicles, {seeds} x {steps} steps: {goals:.2f} goals per step"
            + (f" (target {least})" if least else "")
            + f", {share:.0%} of an empty map; {cpu_s * 1000:.1f} ms of CPU per step"
            + (f" (target {most_ms})" if most_ms else ""),
            flush=True,
        )
    if not arguments:
        measure_turns(folder)


if __name__ == "__main__":
    main(sys.argv[1:])
