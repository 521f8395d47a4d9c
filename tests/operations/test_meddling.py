"""The fault drill, with a second operator who intervenes at random. Faults then strike in mid-intervention."""

import asyncio
import contextlib
from functools import cache

import pytest

from haulway.api.gateway import Gateway
from haulway.api.operation import Body, InProcess
from haulway.api.operations import devices, stations, tasks, vehicles
from haulway.apps.faults.drill import Drill
from haulway.errors import RefusedError
from haulway.sim.clock import run_virtual
from haulway.site.load import load_site
from haulway.site.task_list import read_task_list
from tests.apps.rig import DRILL_TASKS

SEEDS = [*range(2), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 200))]
VENDOR_TASKS = DRILL_TASKS.parent.with_name("vendors") / "head-on.csv"
GAP_S = 25
SWAP_S = (
    5  # from taking a pallet off until the next is put down. No sensor would see a swap that took no time.
)


class Meddling(Drill):
    def __init__(self, site, listed, **options):
        super().__init__(site, listed, **options)
        self._gateway = Gateway(site.access, self.audit)
        self._destinations = sorted({task.destination for task in listed})
        self._cancelled = set()
        self._unnoticed = {}  # by pallet: where it was taken from by hand, until the server is told its place
        self._calls = set()
        # People here replace a cancelled pallet in no time, so a reader that then fails goes unnoticed.
        self.operator._answers["occupied_too_long"] = self.operator._look_at_station
        self.operator._answers["pallet_missing"] = self._look_for_pallet
        self.on_event[self.on_event.index(self.referee.hear)] = self._hear

    def _hear(self, event):
        pallet, people = event.body.get("pallet"), self.plant.people
        if event.kind == "task.located":
            self._unnoticed.pop(pallet, None)
        if event.kind == "task.redirected":
            people.redirect(pallet, event.body["to"])
        if event.kind == "task.cancelled" and event.subject in self._cancelled:
            place = self.plant.plant.where.get(pallet)
            assert event.body["location"] in (place, *self._unnoticed.get(pallet, ()))
            people.redirect(pallet, place)
        else:
            self.referee.hear(event)

    def crash(self):
        for call in self._calls:
            call.cancel()
        super().crash()

    async def ask(self, operation, *arguments):
        """True once it is answered or refused for good."""
        if not (self.running and self.journal.writable):
            return False
        self.note(f"the meddler asks {operation.name}{arguments}")
        api = InProcess(self.control.backend(), self._gateway, "meddler")
        self._calls.add(call := asyncio.create_task(api.call(operation, *arguments)))
        await asyncio.wait([call])
        self._calls.remove(call)
        if call.cancelled():
            return False
        try:
            call.result()
        except RefusedError as refusal:
            self.note(f"the meddler is refused: {refusal.detail}")
            return refusal.reason.startswith(("TASK_", "CLOSURE_"))
        return True

    async def for_a_while(self, name, begin, how, end):
        await self.ask(begin, name, how)
        await self.undo_later(end, name)

    async def undo_later(self, end, name):
        await asyncio.sleep(self.dice.uniform(0, 120))
        async with asyncio.timeout(10_000):
            while not await self.ask(end, name, Body()):
                await asyncio.sleep(5)

    def move_by_hand(self, task, will_do):
        if spare := [name for name in self.site.stations if will_do(name) and name != task.destination]:
            self.note(f"the meddler moves {task.pallet} by hand")
            plant, place = self.plant.plant, self.plant.plant.where[task.pallet]
            self._unnoticed.setdefault(task.pallet, []).append(place)
            plant.keep_clear(place, True)
            self.loop.call_later(SWAP_S, plant.keep_clear, place, False)
            plant.put_by_hand(task.pallet, self.dice.choice(spare))

    async def _look_for_pallet(self, alarm):
        """Where it is in the way of a transport that cannot be turned back, the refusal says to move it."""
        try:
            await self.operator._look_for_pallet(alarm)
        except RefusedError as refusal:
            if "put this one elsewhere" in refusal.detail:
                self.move_by_hand(self.dispatcher.open_tasks[alarm.task], self.plant.plant.open_to_people)
            raise

    async def meddle(self):
        dice, site = self.dice, self.site
        if not (placed := self.dispatcher.placed_tasks()):
            return
        task, drain = dice.choice(placed), dice.random() < 0.5
        plant = self.plant.plant
        if (place := plant.where.get(task.pallet)) is None:  # delivered, and the server has yet to hear
            return
        match dice.randrange(11 if site.vehicles else 8):
            case 0:
                self._cancelled.add(task.id)
                await self.ask(tasks.cancel_task, task.id, tasks.Note())
            case 1:
                await self.ask(tasks.redirect_task, task.id, tasks.Redirect(dice.choice(self._destinations)))
            case 2:
                await self.ask(tasks.reprioritise_task, task.id, tasks.Reprioritise(dice.randrange(3)))
            case 3:
                await self.for_a_while(task.id, tasks.hold_task, tasks.Note(), tasks.release_task)
            case 4:
                name = dice.choice([task.destination, *(leg.destination for leg in task.legs)])
                how = stations.StationOutage(drain=drain)
                await self.for_a_while(name, stations.take_station_out, how, stations.return_station)
            case 5:
                name, how = dice.choice([*self.control.carriers]), devices.DeviceOutage("for a look", drain)
                await self.for_a_while(name, devices.take_device_out, how, devices.return_device)
            case 6 if not plant.in_transfer(place):
                await self.ask(tasks.locate_pallet, task.id, tasks.Locate(place))
            case 7 if place in site.stations and not plant.in_transfer(place):
                self.move_by_hand(task, plant.has_room)
            case 8:
                vehicle = dice.choice([*site.vehicles])
                await self.for_a_while(vehicle, vehicles.pause_vehicle, Body(), vehicles.resume_vehicle)
            case 9:
                await self.ask(
                    vehicles.send_vehicle,
                    dice.choice([*site.vehicles]),
                    vehicles.Send(dice.choice([*site.roadmap.nodes])),
                )
            case 10:
                lanes = vehicles.CloseLanes(
                    f"spill {self.loop.time()}", (dice.choice([*site.roadmap.edges]),)
                )
                await self.ask(vehicles.close_lanes, lanes)
                await self.undo_later(vehicles.open_lanes, lanes.name)

    async def _inject(self, progress):
        async with asyncio.TaskGroup() as group:
            faults = group.create_task(super()._inject(progress))
            for _ in range(60):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.shield(faults), self.dice.expovariate(1 / GAP_S))
                    break
                group.create_task(self.meddle())
        await asyncio.sleep(30)
        for vehicle in self.control.fleet.views():  # a pause that was held up may arrive after its resume
            if "is paused" in (vehicle.waiting_for or ""):
                await self.undo_later(vehicles.resume_vehicle, vehicle.serial)


@cache
def example(task_list):
    site = load_site(task_list.with_name("site.toml"))
    return site, read_task_list(task_list, site)[:12]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("task_list", [DRILL_TASKS, VENDOR_TASKS], ids=["drill", "vendors"])
def test_each_pallet_ends_where_its_task_says_when_faults_meet_interventions(task_list, seed):
    async def main():
        with Meddling(*example(task_list), seed=seed, tell=print) as run:
            return await run.run()

    outcome = run_virtual(main())
    assert outcome.succeeded, outcome
