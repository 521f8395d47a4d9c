"""One server steers 500 vehicles through Mosquitto, with its SQLite store, dispatch and traffic control.

usage: python benchmarks/fleet.py [VEHICLES [SECONDS]]

The vehicles are the real on-board controller on simulated bodies, in a second process, each with its own
connection. There are as many open tasks as vehicles, and a vehicle without one is sent to another parking
place. A sample runs from the timestamp of a state that lets a
base grow, its own vehicle's or another's, until the order with that extension is written to the socket. So it
holds the way through the broker, any wait for the server's loop, and the commit.
"""

import asyncio
import gc
import itertools
import math
import random
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import harness

from haulway.drivers.mqtt.network import NetworkLink
from haulway.sim.agv import SimulatedVehicle
from haulway.sim.agv_parts import Anywhere
from haulway.site.load import load_site
from haulway.site.roadmap import Dock, Edge, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.writing import SITE, site_texts, write_new
from haulway.vehicle.ports import Pose

PITCH_M = 3.0
REACH_M = 45  # of a task
WARM_UP_S = 20
TICK_S = 0.005


def write_site(folder, count):
    """Two-way lanes round blocks of four dead ends: three stations and a parking place."""
    blocks = math.ceil(math.sqrt(1.5 * count))
    cells = [(x, y) for x in range(3 * blocks + 1) for y in range(3 * blocks + 1)]
    nodes = {
        cell: Node("{}-{}".format(*cell), "L1", cell[0] * PITCH_M, cell[1] * PITCH_M, {"agv": NodeUse()})
        for cell in cells
    }
    spurs = [(x, y) for x, y in cells if x % 3 and y % 3]
    pairs = [((x, y), (x + 1, y)) for x, y in cells if not y % 3 and (x + 1, y) in nodes]
    pairs += [((x, y), (x, y + 1)) for x, y in cells if not x % 3 and (x, y + 1) in nodes]
    pairs += [((x, y), (x, y - 1 if y % 3 == 1 else y + 1)) for x, y in spurs]
    ends = [(nodes[a].id, nodes[b].id) for pair in pairs for a, b in (pair, pair[::-1])]
    edges = {f"{a}>{b}": Edge(f"{a}>{b}", a, b, {"agv": EdgeUse()}) for a, b in ends}
    parking = [nodes[x, y].id for x, y in spurs if x % 3 == y % 3 == 1]
    docks = {
        f"S{nodes[x, y].id}": Dock(f"S{nodes[x, y].id}", (nodes[x, y].id,))
        for x, y in spurs
        if x % 3 + y % 3 > 2
    }
    fleet = {"name": "agv", "version": "3.0.0", "length_m": 1.2, "width_m": 0.8, "speed_m_s": 1.2}
    fleet |= {"acceleration_m_s2": 0.6, "turn_deg_s": 60, "pick_s": 10, "drop_s": 10}
    fleet["vehicles"] = [
        {"serial": f"v{n}", "start": node} for n, node in enumerate(random.Random(0).sample(parking, count))
    ]
    roadmap = Roadmap({node.id: node for node in nodes.values()}, edges, docks)
    write_new(folder, site_texts({"name": "Fleet", "fleet": [fleet]}, roadmap))
    print(f"{count} vehicles, {len(nodes)} nodes, {len(docks)} stations")


async def drive(site_file, broker):
    site = load_site(Path(site_file))
    for serial, listed in site.vehicles.items():
        node = site.roadmap.nodes[listed.start]
        pose, link = (
            Pose(node.x, node.y, math.radians(listed.start_deg), node.map),
            NetworkLink(broker, serial),
        )
        SimulatedVehicle(site.fleet_of[serial], serial, pose, link, Anywhere(), node_id=node.id).start()
        await asyncio.sleep(0.002)
    gc.freeze()
    await asyncio.get_running_loop().run_in_executor(None, sys.stdin.read)  # until the server's process ends


class Stopwatch:
    def __init__(self, control):
        self.samples_s = []
        self._control, self._since_s = control, {}
        moved, publish = control.traffic.moved, control.links.mqtt.publish

        def on_moved(who, grown):
            moved(who, grown)
            self._grown(who, grown)

        def on_publish(topic, payload, **options):
            sent = publish(topic, payload, **options)
            if topic.endswith("/order") and (since_s := self._since_s.pop(topic.split("/")[3], None)):
                self.samples_s.append(time.time() - since_s)
            return sent

        control.traffic.moved, control.links.mqtt.publish = on_moved, on_publish

    def _grown(self, who, grown):
        serials, vehicles = self._control.traffic.serials, self._control.fleet.vehicles
        stamp_s = datetime.fromisoformat(vehicles[serials[who]].channel.state.timestamp).timestamp()
        for vehicle in (vehicles[serials[other]] for other in grown):
            route, order = vehicle.mover.route(), vehicle.record.order
            sent = max(order.last_step - route.passed, 0) if order else 0
            if any(step.edge for step in route.steps[sent : route.released - route.passed]):
                self._since_s.setdefault(vehicle.serial, stamp_s)


async def keep_busy(control, count, delivered):
    """Plays the warehouse system and the people, a few tasks at a time."""
    from haulway.flow.tasks import TaskRequest

    dice, dispatcher, stations = random.Random(1), control.dispatcher, control.site.stations
    free, tasks = list(stations), []
    for number in range(sys.maxsize):
        while len(tasks) >= count:
            await asyncio.sleep(0.1)
            for task in [task for task in tasks if task.id not in dispatcher.open_tasks]:
                (await dispatcher.between_passes()).removal(task.destination)
                free += [task.source, task.destination]
                tasks.remove(task)
                delivered.append(task.id)
        source = stations[free.pop(dice.randrange(len(free)))]
        near = [
            name
            for name in free
            if abs(stations[name].x - source.x) + abs(stations[name].y - source.y) < REACH_M
        ]
        free.remove(destination := dice.choice(near or free))
        tasks.append(dispatcher.submit(TaskRequest(f"T{number}", f"P{number}", source.name, destination)))
        (await dispatcher.between_passes()).arrival(source.name, f"P{number}")
        await asyncio.sleep(WARM_UP_S / 2 / count)


async def keep_driving(control):
    dice, site, fleet = random.Random(2), control.site, control.fleet
    places = [site.roadmap.nodes[node] for node in site.parking["agv"]]
    for vehicle in itertools.cycle(fleet.vehicles.values()):
        await asyncio.sleep(4 / len(fleet.vehicles))
        if not (vehicle.why or vehicle.errands or (route := vehicle.mover.route()).steps) and route.node:
            here, taken = (
                site.roadmap.nodes[route.node],
                {each.mover.sent_to for each in fleet.vehicles.values()},
            )
            near = [node.id for node in places if abs(node.x - here.x) + abs(node.y - here.y) < REACH_M]
            fleet.operating.send(
                vehicle.serial, dice.choice([node for node in near if node not in taken] or near)
            )


async def measure(folder, broker, seconds):
    from haulway.apps.serve import Options, Server

    site = load_site(folder / SITE)
    options = Options(
        db=f"sqlite:///{folder}/fleet.db", http="127.0.0.1:0", grpc="127.0.0.1:0", broker=broker
    )
    async with Server(site, options).running() as server:
        control, delivered, late_s, driving = server.control, [], [], []
        vehicles = control.fleet.vehicles.values()
        async with asyncio.timeout(120):
            while any(vehicle.why for vehicle in vehicles):
                await asyncio.sleep(0.5)
        stopwatch = Stopwatch(control)
        busy = asyncio.gather(keep_busy(control, len(vehicles), delivered), keep_driving(control))
        await asyncio.sleep(WARM_UP_S)
        stopwatch.samples_s.clear()
        cpu_s, began_s = time.process_time(), time.monotonic()
        states = sum(vehicle.steering.device.sample for vehicle in vehicles)
        while (before_s := time.monotonic()) < began_s + seconds:
            await asyncio.sleep(TICK_S)
            late_s.append(time.monotonic() - before_s - TICK_S)
            if len(driving) < before_s - began_s:
                driving.append(sum(vehicle.channel.state.driving for vehicle in vehicles))
        if busy.done():
            busy.result()
        busy.cancel()
        await asyncio.gather(busy, return_exceptions=True)
        cpu_s, samples_s = time.process_time() - cpu_s, stopwatch.samples_s[:]
        states = sum(vehicle.steering.device.sample for vehicle in vehicles) - states
        print(
            f"driving at a time: {sum(driving) / len(driving):.0f}; "
            f"with a task: {sum(bool(each.errands) for each in vehicles)}; "
            f"delivered: {len(delivered)}; halted: {sum(bool(each.why) for each in vehicles)}"
        )
        print(f"states a second: {states / seconds:.0f}; server CPU: {cpu_s / seconds:.0%} of a core")
        print(
            f"state in to base extension out: {harness.spread(samples_s, 'ms', 1000)} (target: p99 under 50 ms)"
        )
        print(
            f"the loop is late by: {harness.spread(late_s, 'ms', 1000)} (target: planning holds it for under 20 ms)"
        )
        print(f"peak memory: {harness.peak_mib():.0f} MiB (target: under 1024)")
        began_s = time.monotonic()
        proved = (await control.gate.stop_all()).proved
        print(
            f"StopAll: {'' if proved else 'NOT '}proved in {time.monotonic() - began_s:.1f} s, braking included"
        )


def main(count=500, seconds=30):
    with harness.scratch() as folder, harness.mosquitto(folder) as broker:
        write_site(folder, count)
        command = [sys.executable, __file__, "vehicles", folder / SITE, broker.url]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as vehicles:
            try:
                asyncio.run(measure(folder, broker.url, seconds))
            finally:
                vehicles.kill()


if __name__ == "__main__":
    if sys.argv[1:2] == ["vehicles"]:
        asyncio.run(drive(*sys.argv[2:]))
    else:
        main(*map(int, sys.argv[1:]))
