"""The dispatcher over a coarse plant: carriers take their free-flow time, and never meet.

It runs a shift in seconds, so property tests can afford many. The plant keeps its own truth about every
pallet and asserts that nothing impossible is asked of it.
"""

import asyncio
import random
from collections import deque
from types import SimpleNamespace

from haulway.flow.dispatcher import Dispatcher
from haulway.flow.memory import MemoryTaskBook
from haulway.flow.ports import CarrierReport, Handling, Stage
from haulway.flow.tasks import TaskRequest
from haulway.journal import MemoryJournal


class Rig:
    def __init__(self, site, seed=0, jitter=0.0, pauses=False, unsensed=()):
        self.pauses, self.unsensed = pauses, unsensed
        self.site, self.dice, self.jitter = site, random.Random(seed), jitter
        self.loop = asyncio.get_running_loop()
        self.on = dict.fromkeys(site.stations)  # station -> pallet
        self.reserved = set()  # stations with a transfer to them under way
        self.to_place = {name: deque() for name in site.stations}
        self.goal = {}  # pallet -> destination
        self.placed_s, self.delivered_s, self.stops = {}, {}, {}
        self.unattended = set()  # destinations that nobody empties
        self.done_ids = set()
        self.events = []
        self.carriers = {serial: Shuttle(self, serial) for serial in site.vehicles}
        self.carriers |= {name: Shuttle(self, name) for name in site.lifts}
        self.carriers |= {name: Belt(self, name) for name in site.conveyors}
        self.carriers |= {name: Vendor(self, name) for name in site.vendor_fleets}
        self.gate = SimpleNamespace(
            dispatching=True, watch=lambda wake: setattr(self, "wake", wake), enlist=lambda *_: None
        )
        self.disk = {}
        self.start()

    def start(self):
        self.journal = MemoryJournal(self.disk, self.events.append)
        self.book = MemoryTaskBook(self.journal)
        self.flow = Dispatcher(
            self.site,
            self.journal,
            self.book,
            self.gate,
            self.loop.time,
            self.unsensed,
            replay=not self.pauses,
        )
        for name, carrier in self.carriers.items():
            self.flow.attach(name, carrier)
        self.flow.start()
        for name in self.on:
            self.show(name)
        for carrier in self.carriers.values():
            carrier.report()

    @property
    def do(self):
        return self.flow.interventions

    def crash(self):
        """What was not committed is lost."""
        self.journal.set_writable(False)
        self.flow.close()
        self.start()

    def order(self, task_id, pallet, source, destination, priority=0, place=True):
        task = self.flow.submit(TaskRequest(task_id, pallet, source, destination, priority))
        self.goal[pallet] = destination
        if place:
            self.to_place[source].append(pallet)
            self.people(source)
        return task

    def show(self, station):
        self.flow.sense(station, self.on[station] is not None, self.on[station])

    def put(self, station, pallet):
        self.on[station] = pallet
        self.people(station)

    def people(self, station):
        pallet = self.on[station]
        if pallet and self.goal.get(pallet) == station:
            self.delivered_s.setdefault(pallet, self.loop.time())
            if station not in self.unattended:
                self.on[station] = None
        if not self.on[station] and self.to_place[station] and station not in self.reserved:
            self.on[station] = pallet = self.to_place[station].popleft()
            self.placed_s[pallet] = self.loop.time()
        self.show(station)

    def where(self, pallet):
        places = [name for name, held in self.on.items() if held == pallet]
        places += [name for name, carrier in self.carriers.items() if pallet in carrier.load]
        assert len(places) <= 1
        return places[0] if places else None

    def take_s(self, seconds):
        return seconds * (1 + self.jitter * self.dice.expovariate(1))

    async def until(self, condition, limit_s=7200):
        deadline_s = self.loop.time() + limit_s
        while not condition():
            assert self.loop.time() < deadline_s, self.describe()
            await asyncio.sleep(1)

    def describe(self):
        lines = [
            f"{self.flow.explain(task.id).sentence} (really on {self.where(task.pallet)})"
            for task in self.flow.open_tasks.values()
        ]
        return "\n".join([*lines[:12], *(alarm.cause for alarm in self.flow.alarms.active[:6])])

    async def finish(self, limit_s=7200):
        await self.until(lambda: not self.flow.open_tasks, limit_s)


class Machine:
    def __init__(self, rig, name):
        self.rig, self.name, self.load, self.errands = rig, name, [], ()
        self.broken = False
        self.refusals = 0  # how many of its next errands it refuses
        self.busy, self.refused = set(), set()

    def report(self):
        self.rig.flow.carrier_changed(self.name, CarrierReport(not self.broken, "is broken", bool(self.load)))

    def set_broken(self, broken):
        self.broken = broken
        self.report()
        self.work()

    def direct(self, errands):
        self.errands = errands
        self.rig.loop.call_soon(self.work)

    def recall(self, command_id):
        if command_id in self.busy or command_id in self.rig.done_ids:
            return False
        self.errands = ()
        return True

    def bound_for(self):
        return None

    def may_start(self, errand):
        rig = self.rig
        if errand.stage is not Stage.GO or errand.command_id in self.busy:
            return False
        if errand.command_id in rig.done_ids:
            rig.flow.handled(self.name, errand.command_id)
            return False
        if self.broken:
            return False
        wanted = errand.pallet if errand.handling is Handling.PICK else None
        if self.refusals or rig.on[errand.station] != wanted or errand.command_id in self.refused:
            self.refusals = max(self.refusals - 1, 0)
            self.refused.add(errand.command_id)  # a refusal promises that it is never carried out
            rig.flow.refused(self.name, errand.command_id, "it cannot")
            return False
        return True

    def begin(self, errand, seconds):
        self.busy.add(errand.command_id)
        if errand.handling is Handling.DROP:
            assert errand.station not in self.rig.reserved
            self.rig.reserved.add(errand.station)
        self.rig.loop.call_later(seconds, self.end, errand)

    def end(self, errand):
        rig = self.rig
        self.busy.remove(errand.command_id)
        assert errand.command_id not in rig.done_ids
        rig.done_ids.add(errand.command_id)
        if errand.handling is Handling.PICK:
            assert rig.on[errand.station] == errand.pallet
            self.load.append(errand.pallet)
            rig.put(errand.station, None)
        else:
            assert rig.on[errand.station] is None
            self.load.remove(errand.pallet)
            rig.reserved.remove(errand.station)
            rig.stops.setdefault(errand.pallet, []).append(errand.station)
            rig.put(errand.station, errand.pallet)
        self.report()
        rig.flow.handled(self.name, errand.command_id)


class Shuttle(Machine):
    """A vehicle or a lift."""

    def __init__(self, rig, name):
        super().__init__(rig, name)
        self.lift, self.fleet = rig.site.lifts.get(name), rig.site.fleet_of.get(name)
        self.at = self.lift.stations[0] if self.lift else rig.site.vehicles[name].start
        self.arrival_s, self.moving = 0.0, False

    def bound_for(self):
        return self.at, self.arrival_s

    def arrive(self):
        self.moving = False
        self.work()

    def work(self):
        if self.moving or self.busy or not self.errands:
            return
        errand, rig = self.errands[0], self.rig
        dock = errand.station if self.lift else rig.site.docks(self.fleet.name, errand.station)[0]
        if dock != self.at and not self.broken and errand.command_id not in rig.done_ids:
            if self.lift:
                seconds = self.lift.ride_s(self.at, dock)
            else:
                dock, seconds = self.next_stop(errand.station, dock)
            self.at, self.arrival_s, self.moving = dock, rig.loop.time() + seconds, True
            rig.loop.call_later(seconds, self.arrive)
        elif self.may_start(errand):
            assert (errand.handling is Handling.PICK) != bool(self.load)
            pick = errand.handling is Handling.PICK
            self.begin(
                errand,
                self.lift.transfer_s if self.lift else self.fleet.pick_s if pick else self.fleet.drop_s,
            )

    def next_stop(self, station, dock):
        """A few nodes on, so that it can be sent elsewhere on its way."""
        site, node = self.rig.site, self.at

        def left_s(node):
            return site.times.from_node_s(self.fleet.name, node, station, bool(self.load))

        for _ in range(3):
            if node != dock:
                lanes = (edge for edge in site.roadmap.leaving[node] if self.fleet.name in edge.uses)
                node = min((edge.end for edge in lanes), key=left_s)
        return node, self.rig.take_s(left_s(self.at) - left_s(node))


class Belt(Machine):
    def __init__(self, rig, name):
        super().__init__(rig, name)
        self.belt, self.due_s = rig.site.conveyors[name], {}

    def work(self):
        rig = self.rig
        for errand in self.errands:
            wait_s = self.due_s.get(errand.pallet, 0) - rig.loop.time()
            if errand.handling is Handling.DROP and wait_s > 0:
                rig.loop.call_later(wait_s + 0.01, self.work)
            elif self.may_start(errand):
                if errand.handling is Handling.PICK:
                    assert len(self.load) < self.belt.capacity
                    self.due_s[errand.pallet] = rig.loop.time() + self.belt.travel_s
                else:
                    assert self.load[0] == errand.pallet
                self.begin(errand, 0)


class Vendor(Machine):
    def work(self):
        fleet = self.rig.site.vendor_fleets[self.name]
        for pick, drop in zip(self.errands[::2], self.errands[1::2], strict=True):
            if self.may_start(pick) and self.may_start(drop):
                assert len(self.rig.reserved & set(fleet.stations)) < fleet.transports + len(
                    self.rig.carriers
                )
                self.begin(pick, fleet.pick_s)
                self.begin(drop, fleet.pick_s + self.rig.take_s(fleet.travel_s) + fleet.drop_s)
            elif pick.command_id in self.rig.done_ids and drop.command_id in self.rig.done_ids:
                self.rig.flow.handled(self.name, drop.command_id)
