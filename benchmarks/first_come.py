"""The baseline that `throughput.py` compares with: the rule that dock-driven control systems commonly use.

A leg starts as soon as its pallet is read at its first station, first come first served, on the nearest free
carrier, whatever is ahead of it. A loaded carrier waits until its station is free. It takes the place of the
dispatcher only: vehicles, traffic control, lifts and the safety gate are Haulway's own.
"""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

from haulway.flow.alarms import Alarms
from haulway.flow.network import Network
from haulway.flow.ports import Errand, Handling, Stage


@dataclass
class Job:
    id: str
    pallet: str
    legs: list
    location: str | None = None
    loaded: bool = False
    attempt: int = 0

    def command_id(self):
        return f"{self.id}.{len(self.legs)}{'d' if self.loaded else 'p'}{self.attempt}"


class FirstCome:
    def __init__(self, site, journal, book, gate, wall_s, *_, **__):
        self.site, self.network, self.loop = site, Network(site), asyncio.get_running_loop()
        self.alarms, self.interventions, self.explainer = Alarms(journal, wall_s), SimpleNamespace(), self
        self.open_tasks, self.of_pallet = {}, {}
        self.ports, self.available, self.busy = {}, {}, {}
        self.read = dict.fromkeys(site.stations, "unknown")
        self.ready = []  # jobs whose next leg may start, oldest first
        self.claimed = {}  # station -> the carrier that is putting a pallet on it
        self.due = False

    def attach(self, name, port):
        self.ports[name] = port

    def start(self):
        self.wake()

    def close(self):
        self.due = True

    def submit(self, request):
        job = Job(request.id, request.pallet, list(self.network.fastest(request.source, request.destination)))
        self.open_tasks[job.id] = self.of_pallet[job.pallet] = job
        self.sense(request.source, bool(self.read[request.source]), self.read[request.source])

    def task_of_pallet(self, pallet):
        return self.of_pallet.get(pallet)

    def explain(self, task):
        return SimpleNamespace(sentence=f"{task} waits on {self.open_tasks[task].location}")

    def sense(self, station, occupied, tag):
        self.read[station] = (tag or "unknown") if occupied is not False else None
        job = self.of_pallet.get(tag)
        if job and job.location is None and job.legs[0].source == station:
            job.location = station
            self.ready.append(job)
        self.wake()

    def carrier_changed(self, carrier, report):
        self.available[carrier] = report.available
        self.wake()

    def handled(self, carrier, command_id):
        job = self.busy.get(carrier)
        if job and command_id == job.command_id():
            job.loaded = not job.loaded
            if not job.loaded:
                job.location = job.legs.pop(0).destination
                del self.busy[carrier], self.claimed[job.location]
                if job.legs:
                    self.read[job.location] = job.pallet
                    self.ready.append(job)
                else:
                    del self.open_tasks[job.id], self.of_pallet[job.pallet]
            self.wake()

    def refused(self, carrier, command_id, why):
        if (job := self.busy.get(carrier)) and command_id == job.command_id():
            job.attempt += 1
            self.loop.call_later(1, self.wake)

    def wake(self):
        if not self.due:
            self.due = True
            self.loop.call_soon(self.dispatch)

    def dispatch(self):
        self.due = False
        for job in list(self.ready):
            if carrier := self.nearest_free(job.legs[0]):
                self.ready.remove(job)
                self.busy[carrier] = job
        for name, port in self.ports.items():
            port.direct([self.errand(name, self.busy[name])] if name in self.busy else [])

    def nearest_free(self, leg):
        fleet = self.site.fleets.get(leg.carrier)
        names = [vehicle.serial for vehicle in fleet.vehicles] if fleet else [leg.carrier]
        run_s = {
            name: self.site.times.from_node_s(leg.carrier, self.ports[name].bound_for()[0], leg.source)
            if fleet
            else 0
            for name in names
            if self.available.get(name) and name not in self.busy
        }
        return min((name for name in run_s if run_s[name] < float("inf")), key=run_s.get, default=None)

    def errand(self, carrier, job):
        leg, now_s = job.legs[0], self.loop.time()
        if not job.loaded:
            return Errand(Handling.PICK, leg.source, job.pallet, job.command_id(), Stage.GO, now_s)
        if self.read[leg.destination] is None:
            self.claimed.setdefault(leg.destination, carrier)
        stage = Stage.GO if self.claimed.get(leg.destination) == carrier else Stage.NEAR
        return Errand(Handling.DROP, leg.destination, job.pallet, job.command_id(), stage, now_s)
