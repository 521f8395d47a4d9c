"""Vehicles that drive what traffic releases, and a referee that shares no geometry with it."""

import asyncio
import functools
import math
import random
from collections import deque
from itertools import count

import shapely

from haulway.journal import MemoryJournal
from haulway.sim.clock import run_virtual
from haulway.traffic.control import Traffic
from haulway.traffic.ports import Goal, Pose, Urge
from tests.site.sketch import roadmap, row, site_on


def virtual(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        run_virtual(test(*arguments, **named))

    return run


def ladder(starts, uses=None, fleet=None, **tables):
    """Two lanes with three rungs. The docks p and q and the parking places r and s are dead ends.

      r     s
    g-h-i-j-k-l
    |   |     |
    a-b-c-d-e-f
      p     q
    """
    spots = row("abcdef") | row("ghijkl", y=3) | {"p": (3, -3), "q": (12, -3), "r": (3, 6), "s": (12, 6)}
    lanes = roadmap(spots, "a-b-c-d-e-f-l-k-j-i-h-g-a c-i b-p e-q h-r k-s", "PQ", uses)
    return site_on(lanes, starts, fleet, **tables)


def body(fleet, loaded, x, y, theta):
    length, width = fleet.footprint_m(loaded)
    cos, sin = math.cos(theta), math.sin(theta)
    corners = [(a * length / 2, b * width / 2) for a, b in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
    return [(x + a * cos - b * sin, y + a * sin + b * cos) for a, b in corners]


class Truck:
    """From the start of a step until its end, it claims all the floor that the step sweeps."""

    def __init__(self, yard, serial):
        site, start = yard.site, yard.site.vehicles[serial]
        node = site.roadmap.nodes[start.start]
        self.yard, self.serial, self.fleet = yard, serial, site.fleet_of[serial]
        self.pose = Pose(node.map, node.x, node.y, math.radians(start.start_deg))
        self.node, self.loaded, self.frozen, self.timer = node.id, False, False, None
        self.goals, self.visited, self.worked = deque(), [], []
        self.claim = None

    def connect(self):
        self.mover = self.yard.traffic.movers[self.serial]
        self.mover.on_change = self.drive

    def place(self):
        self.occupy([self.pose[1:]], self.loaded)
        return self.mover.place(self.pose, self.loaded)

    def give(self, *goals):
        self.goals.extend(goals)
        self.direct()

    def direct(self):
        goals = list(self.goals)[:2]
        self.mover.direct(
            goals[:1] + [Goal(g.key, g.nodes, Urge.NEAR, g.dwell_s, g.loaded_after) for g in goals[1:]]
        )

    def stop(self, share=0.0):
        """Gives up its order, part-way through the step under way."""
        if self.timer:
            self.timer.cancel()
            self.timer = None
            self.pose = Pose(self.pose.map, *self.way[int(share * (len(self.way) - 1))])

    def occupy(self, poses, loaded):
        key = (
            self.fleet.name,
            loaded,
            *((round(x, 4), round(y, 4), round(t % math.tau, 4)) for x, y, t in poses),
        )
        if key not in self.yard.shapes:
            bodies = [body(self.fleet, loaded, *pose) for pose in poses]
            pairs = zip(bodies, bodies[1:] or bodies, strict=False)
            self.yard.shapes[key] = shapely.union_all(
                [shapely.MultiPoint(a + b).convex_hull for a, b in pairs]
            )
            shapely.prepare(self.yard.shapes[key])
        self.claim = self.yard.shapes[key]
        others = [
            t for t in self.yard.trucks.values() if t is not self and t.claim and t.pose.map == self.pose.map
        ]
        for other, hit in zip(others, shapely.intersects(self.claim, [t.claim for t in others]), strict=True):
            assert not hit, f"{self.serial} meets {other.serial} near {self.node}"

    def drive(self):
        route = self.mover.route()
        if self.timer or self.frozen or route.released == route.passed:
            return
        step, loaded = route.steps[0], self.loaded
        if step.edge is None:
            goal = self.goals[0]
            assert (goal.key, goal.urge) == (step.goal, Urge.GO) and self.node in goal.nodes
            self.way, takes_s = [self.pose[1:]], goal.dwell_s
            loaded = loaded or bool(goal.loaded_after)
        else:
            self.way, takes_s = self.way_of(step, route.node)
        self.occupy(self.way, loaded)
        if self.yard.random.random() < self.yard.stall_share:
            takes_s += self.yard.random.expovariate(1 / 20)
        self.timer = self.yard.loop.call_later(takes_s, self.arrive, route.passed + 1, step)

    def way_of(self, step, node):
        roadmap, fleet = self.yard.site.roadmap, self.fleet
        edge = roadmap.edges[step.edge]
        use, path, (x, y, theta) = edge.uses[fleet.name], roadmap.path(edge, fleet.name), self.pose[1:]
        assert node in (None, edge.start) and use.admits(self.loaded, fleet.load_set)
        chords = list(zip(path.points[1:], path.directions, strict=False))
        if node is None:
            done_m = shapely.LineString(path.points).project(shapely.Point(x, y))
            chords = [
                chord for chord, end_m in zip(chords, path.distances_m[1:], strict=False) if end_m > done_m
            ]
        offset = use.orientation if use.orientation is not None else step.orientation
        if offset is None:
            offset = math.pi * (bool(chords) and math.cos(chords[0][1] - theta) < -1e-9)
        way, turned = [(x, y, theta)], 0.0

        def turn(to):
            x, y, start = way[-1]
            swing = math.remainder(to - start, math.tau)
            parts = math.ceil(abs(swing) / 0.2 - 1e-6)
            way.extend((x, y, start + swing * (at + 1) / parts) for at in range(parts))
            return abs(swing)

        for end, direction in chords:
            turned += turn(direction + offset)
            x, y, theta = way[-1]
            way.extend((x + (end[0] - x) * share, y + (end[1] - y) * share, theta) for share in (0.3, 0.6, 1))
        if (final := roadmap.nodes[edge.end].uses[fleet.name].theta) is not None:
            turned += turn(final)
        speed = min(fleet.speed_m_s, use.max_speed_m_s or math.inf)
        stop_s = speed / fleet.acceleration_m_s2 * (turned > 0.02)
        return way, path.length_m / speed + math.degrees(turned) / fleet.turn_deg_s + stop_s

    def arrive(self, number, step):
        self.timer, self.node, self.pose = None, step.node, Pose(self.pose.map, *self.way[-1])
        self.mover.advance(number)
        if step.edge is None:
            goal = self.goals.popleft()
            self.loaded = self.loaded if goal.loaded_after is None else goal.loaded_after
            self.worked.append(goal.key)
            self.yard.worked(self)
            self.direct()
        else:
            self.visited.append(step.node)
        self.occupy(self.way[-1:], self.loaded)
        self.drive()


class Yard:
    def __init__(self, site, seed=0, stall_share=0.0, replay=True):
        self.site, self.loop, self.replay = site, asyncio.get_running_loop(), replay
        self.random, self.stall_share, self.shapes = random.Random(seed), stall_share, {}
        self.journal, self.jobs, self.keys, self.last_work_s = MemoryJournal(), deque(), count(), 0.0
        self.traffic = Traffic(site, self.journal, replay=replay)
        self.trucks = {}
        for serial in site.vehicles:
            truck = self.trucks[serial] = Truck(self, serial)
            truck.connect()
            assert truck.place() == ""

    def __getitem__(self, serial):
        return self.trucks[serial]

    def goal(self, *nodes, urge=Urge.GO, dwell_s=5.0, loaded_after=None, due_s=0.0):
        return Goal(f"g{next(self.keys)}", nodes, urge, dwell_s, loaded_after, due_s)

    def worked(self, truck):
        self.last_work_s = self.loop.time()
        if not truck.goals and self.jobs:
            source, destination = (self.site.docks(truck.fleet.name, name) for name in self.jobs.popleft())
            truck.give(self.goal(*source, loaded_after=True), self.goal(*destination, loaded_after=False))

    def carry(self, jobs):
        """Each job is a pair of stations, and goes to the first vehicle that is free."""
        self.jobs.extend(jobs)
        for truck in self.trucks.values():
            self.worked(truck)

    def restart(self, silent=()):
        """The vehicles drive on. Traffic knows only what was committed."""
        self.journal.commit()
        self.traffic.close()
        self.journal = MemoryJournal(self.journal.disk)
        self.traffic = Traffic(self.site, self.journal, replay=self.replay)
        for truck in self.trucks.values():
            truck.connect()
            truck.direct()
            if truck.serial not in silent:
                truck.mover.resume()

    async def until(self, condition, limit_s=600):
        deadline_s = self.loop.time() + limit_s
        while not condition():
            assert self.loop.time() < deadline_s, self.describe()
            await asyncio.sleep(0.5)

    async def finish(self, patience_s=1500):
        """Fails if no work is done for so long."""
        self.last_work_s = self.loop.time()
        while any(truck.goals for truck in self.trucks.values()):
            assert self.loop.time() < self.last_work_s + patience_s, self.describe()
            await asyncio.sleep(5)
        assert not self.traffic.planner.faults

    def describe(self):
        return "; ".join(
            f"{t.serial} on {t.node} for {t.goals[0].nodes if t.goals else '-'} {t.mover.waiting}"
            for t in self.trucks.values()
        )
