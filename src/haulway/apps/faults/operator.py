"""The operator of a simulation. They follow the runbook, and reach the server only through its API.

They may look at the plant and lay hands on a pallet, as a person on the spot would. They never help unasked:
each step answers an alarm, a latch or a hold that the API shows.
"""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import msgspec

from haulway.api.gateway import Gateway
from haulway.api.operation import Body, InProcess
from haulway.api.operations import commissioning, safety, stations, tasks
from haulway.apps.control import Control
from haulway.apps.faults.referee import Referee
from haulway.apps.plant import SimulatedPlant
from haulway.errors import RefusedError
from haulway.flow.alarms import Alarm
from haulway.safety.audit import AuditLog
from haulway.safety.states import DeviceState, SystemState

ROUND_S = 3.0, 30.0  # between two looks at the console


class Operator:
    def __init__(
        self,
        plant: SimulatedPlant,
        referee: Referee,
        audit: AuditLog,
        dice: random.Random,
        note: Callable[[str], object],
    ) -> None:
        self._plant, self._referee, self._dice, self._note = plant, referee, dice, note
        self._loop = asyncio.get_running_loop()
        access = msgspec.structs.replace(plant.site.access, recovery="local")
        self._gateway = Gateway(access, audit, self._loop.time)
        self._recoveries = itertools.count(1)
        self._calls: dict[asyncio.Task[None], None] = {}
        self._at_the_button = asyncio.Lock()  # they do not stop and resume at once
        self._unstored: dict[str, None] = {}  # holds that the database has yet to take
        self._delivered_s: dict[str, float] = {}  # by pallet
        plant.people.on_delivered.append(
            lambda one: self._delivered_s.update({one.pallet: self._loop.time()})
        )
        self._answers: dict[str, Callable[[Alarm], Awaitable[None]]] = {
            **dict.fromkeys(
                ("no_read", "wrong_pallet", "unmatched_pallet", "pallet_ahead", "pallet_misplaced"),
                self._look_at_station,
            ),
            **dict.fromkeys(("pallet_missing", "outcome_unknown"), self._look_for_pallet),
            "unexpected_load": self._look_at_carrier,
            "pallet_on_sill": self._clear_sill,
            "machine_fault": self._reset,
            "robots_paused": self._resume_robots,
        }

    def connect(self, control: Control | None) -> None:
        """None while the server is down, which ends every call."""
        for call in self._calls:
            call.cancel()
        while self._unstored:
            self._referee.resumed(self._unstored.popitem()[0])
        if control:
            self._journal = control.journal
            self._api = InProcess(control.backend(), self._gateway, "operator")
            self._spawn(self._make_rounds())

    def stop(self, area: str | None) -> None:
        self._spawn(self._stop(area))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._calls[task] = None
        task.add_done_callback(self._ended)

    def _ended(self, task: "asyncio.Task[None]") -> None:
        del self._calls[task]
        if not task.cancelled():
            task.result()  # an error in an operation ends the run

    async def _stop(self, area: str | None) -> None:
        async with self._at_the_button:
            if area is None:
                report = await self._api.call(safety.stop_all, safety.StopAll("drill"))
            else:
                report = await self._api.call(safety.stop_part, safety.StopPart("drill", area=area))
            self._note(f"the stop is {'proved' if report.proved else 'not proved'}")
            self._referee.stopped(report)
            if not self._journal.writable:
                self._unstored[report.scope] = None
                self._journal.after_commit(self._unstored.clear)

    async def _make_rounds(self) -> None:
        while True:
            await asyncio.sleep(self._dice.uniform(*ROUND_S))
            for alarm in (await self._api.call(stations.list_alarms)).items:
                if (
                    alarm.kind in self._answers
                    and alarm in (await self._api.call(stations.list_alarms)).items
                ):
                    await self._try(self._answers[alarm.kind](alarm))
            await self._try(self._reopen())

    async def _try(self, step: Awaitable[None]) -> None:
        try:
            await step
        except RefusedError as refusal:  # they try again on their next round
            self._note(f"the operator is refused: {refusal.detail}")

    async def _reopen(self) -> None:
        view = await self._api.call(safety.read_safety)
        if view.operations:
            return
        if view.state is SystemState.LATCHED or any(d.state is DeviceState.QUARANTINED for d in view.devices):
            request = safety.Recover(
                recovery_id=f"drill-{next(self._recoveries)}",
                reason="looked on the spot",
                expected_epoch=view.epoch,
                mode="clear",
            )
            self._note(f"the operator recovers: {(await self._api.call(safety.recover, request)).result}")
        elif view.state is SystemState.OPEN and view.holds and not self._at_the_button.locked():
            async with self._at_the_button:
                scope = self._dice.choice(view.holds).name
                self._note(f"the operator resumes {scope or 'everything'}")
                self._referee.resumed(scope)
                await self._api.call(safety.resume, safety.Resume(scope))

    async def _look_at_station(self, alarm: Alarm) -> None:
        station = alarm.subject
        pallet = self._plant.plant.pallet_on(station)
        if pallet is None or pallet == alarm.pallet:
            await self._look_for_pallet(alarm)
        elif self._plant.site.stations[station].sensing == "reader" and self._dice.random() < 0.5:
            self._note(f"the operator has the tag on {station} read again")
            await self._api.call(stations.read_tag_again, station, Body())
        else:
            self._note(f"the operator keys in {pallet} on {station}")
            await self._api.call(stations.report_arrival, stations.Arrival(station, pallet))

    async def _look_at_carrier(self, alarm: Alarm) -> None:
        plant, site = self._plant.plant, self._plant.site
        shipment = self._plant.people.under_way.get(plant.pallet_on(alarm.subject) or "")
        if shipment is None or plant.in_transfer(alarm.subject):
            return
        pallet, fleet = shipment.pallet, site.fleet_of.get(alarm.subject)
        served = (
            s.name for s in site.stations.values() if (fleet.name if fleet else alarm.subject) in s.carriers
        )
        # From its destination people would take it away before its task knows of it.
        station = next((s for s in served if plant.open_to_people(s) and s != shipment.destination), None)
        if station is None:
            return
        self._note(f"the operator lifts {pallet} off {alarm.subject}")
        plant.put_by_hand(pallet, station)
        await asyncio.sleep(ROUND_S[0])
        for task in (await self._api.call(tasks.list_tasks, tasks.Search(pallet=pallet))).items:
            if task.finished_unix_s is None:
                await self._locate(task.id)

    async def _look_for_pallet(self, alarm: Alarm) -> None:
        if alarm.task:
            await self._locate(alarm.task, doubted=alarm.subject == alarm.task)

    async def _locate(self, task_id: str, doubted: bool = False) -> None:
        plant = self._plant.plant
        task = await self._api.call(tasks.read_task, task_id)
        place = plant.where.get(task.pallet)
        if task.location is not None and task.created_unix_s < self._delivered_s.get(task.pallet, 0):
            place = task.destination  # where it is by now, if anywhere, is the business of its next task
        if place is None or plant.in_transfer(place):
            return
        if belt := plant.site.conveyors.get(place):
            if task.location == place and not doubted:
                return  # it has gone on since the alarm, as it should
            place = next((end for end in (belt.destination, belt.source) if plant.has_room(end)), None)
            if place is None:
                return
            self._note(f"the operator lifts {task.pallet} off {belt.name}")
            plant.put_by_hand(task.pallet, place)
            await asyncio.sleep(ROUND_S[0])
        self._note(f"the operator says that {task.pallet} is on {place}")
        await self._api.call(tasks.locate_pallet, task_id, tasks.Locate(place))

    async def _clear_sill(self, alarm: Alarm) -> None:
        if lift := self._plant.hardware.lifts.get(alarm.subject):
            self._note(f"the operator pushes the pallet off the sill of {lift.name}")
            lift.push_back()

    async def _resume_robots(self, alarm: Alarm) -> None:
        view = await self._api.call(safety.read_safety)
        if view.state is SystemState.OPEN and not view.holds:
            self._note(f"the operator resumes the robots of {alarm.subject} at their server")
            for robot in self._plant.vendors.robots[alarm.subject]:
                robot.set(paused=False)

    async def _reset(self, alarm: Alarm) -> None:
        with contextlib.suppress(RefusedError):  # until it is repaired
            await self._api.call(commissioning.reset_fault, alarm.subject, Body())
            self._note(f"the operator has reset {alarm.subject}")
