"""A shift on the whole simulated plant, with an operator who works only through the API.

Whenever the warehouse system hears that a task has ended, the pallet must physically be where it is told.
"""

import asyncio
import tempfile
from functools import cache
from pathlib import Path

from haulway.api.gateway import Gateway
from haulway.api.operation import InProcess
from haulway.apps.sim import Simulation
from haulway.sim.clock import run_virtual
from haulway.site.access import Access
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.task_list import ListedTask

SOURCE, LOW, HIGH, DESTINATION, REJECT = "B1_L1_01", "B1_L1_HOIST1", "B1_L2_HOIST1", "B1_L2_04", "B1_L2_06"
HOIST = "hoist-1-1"
ADDITIONS = f"""
[[station]]
name = "{REJECT}"
reject = true
[[stop_input]]
name = "fire-1"
area = "building-1"
"""


@cache
def two_buildings(link, hoists):
    """Two floors each, linked on the lower one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Campus(buildings=2, floors=2, hoists=hoists, links=[link], seed=1).write(Path(folder))
        path.write_text(path.read_text() + ADDITIONS)
        return load_site(path)


class Shift:
    def __init__(self, simulation):
        self.simulation, self.until = simulation, simulation.until
        self.plant, self.people = simulation.plant.plant, simulation.plant.people
        self.hardware = simulation.plant.hardware
        self.way = {}  # by pallet, the places that it has really been on
        self.heard = []  # by the warehouse system
        self.ended = {}  # by task: its last event's body, and where the pallet really was
        self._asked = []
        self._gateway = Gateway(Access(recovery="local"), simulation.audit)
        self.plant.on_move.append(self._moved)
        simulation.on_event.append(self._hear)

    def order(self, name, source=SOURCE, destination=DESTINATION, priority=0):
        """The task and its pallet have the same name."""
        now_s = self.simulation.loop.time()
        self.simulation.add([ListedTask(name, name, source, destination, now_s, priority)])

    async def do(self, operation, *arguments):
        result = await self.see(operation, *arguments)
        self._asked.append(operation.name)
        return result

    async def see(self, operation, *arguments):
        operator = InProcess(self.simulation.control.backend(), self._gateway, "operator")
        return await operator.call(operation, *arguments)

    def where(self, pallet):
        return self.plant.where.get(pallet)

    def on_vehicle(self, pallet):
        return self.where(pallet) in self.simulation.site.vehicles

    def stations_of(self, pallet):
        return [place for place in self.way[pallet] if place in self.simulation.site.stations]

    def waits(self, task):
        return self.simulation.dispatcher.explain(task).sentence

    async def alarm(self, kind):
        def active():
            return [alarm for alarm in self.simulation.dispatcher.alarms.active if alarm.kind == kind]

        await self.until(active, step_s=1)
        assert active()[0].cause and active()[0].remedy
        return active()[0]

    async def end_of(self, *tasks):
        await self.until(lambda: all(task in self.ended for task in tasks), step_s=1)

    async def finish(self):
        dispatcher = self.simulation.dispatcher
        await self.until(lambda: not dispatcher.open_tasks and not self.plant.where, step_s=1)
        await asyncio.sleep(10)
        assert self.plant.checks.violations == []
        assert dispatcher.alarms.active == []
        for told, really in self.ended.values():
            assert told["location"] == really
            assert told["status"] == "cancelled" or really == told["to"]
        audited = [entry["method"] for entry in self.simulation.audit.entries if entry.get("outcome") == "OK"]
        assert [name for name in self._asked if name not in audited] == []

    def _moved(self, move):
        if move.destination:
            self.way.setdefault(move.pallet, []).append(move.destination)

    def _hear(self, event):
        self.heard.append((event.kind, event.subject))
        pallet = event.body.get("pallet")
        if event.kind == "task.redirected":
            self.people.redirect(pallet, event.body["to"])
        elif event.kind == "task.done":  # people may have taken it already
            self.ended[event.subject] = event.body, self.way.get(pallet, [None])[-1]
        elif event.kind == "task.cancelled":
            self.ended[event.subject] = event.body, self.where(pallet)
            if event.body["location"]:
                self.people.redirect(pallet, event.body["location"])
            else:
                self.people.withdraw(pallet)


def play(scenario, link="bridge", hoists=1):
    async def main():
        with Simulation(two_buildings(link, hoists)) as simulation:
            shift = Shift(simulation)
            await asyncio.sleep(1)
            await scenario(shift)
            await shift.finish()

    run_virtual(main())


def on_shift(scenario):
    return lambda: play(scenario)
