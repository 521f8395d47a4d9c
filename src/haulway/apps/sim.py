"""The real control code and the simulated plant, joined by links in memory, on a virtual clock.

    async def scenario():
        with Simulation(site, tasks) as simulation:
            await simulation.until(lambda: simulation.plant.people.delivered == 3)
            simulation.crash()
            simulation.restart()
            return await simulation.run()

    outcome = run_virtual(scenario())

Figures come from the plant, never from what the controller believes.
"""

import asyncio
import contextlib
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

import msgspec

from haulway.apps.control import Control, Links
from haulway.apps.plant import SimulatedPlant
from haulway.apps.warehouse import Warehouse
from haulway.drivers.mqtt.memory import MemoryBroker
from haulway.errors import RefusedError
from haulway.flow.dispatcher import Dispatcher
from haulway.flow.memory import MemoryTaskBook
from haulway.flow.network import Network
from haulway.journal import Disk, Event, MemoryJournal
from haulway.safety import MemoryAudit, SafetyGate
from haulway.sim.plant import Move
from haulway.sim.report.recording import Recording
from haulway.site.model import Site
from haulway.site.problems import Problems
from haulway.site.task_list import ListedTask, read_task_list

LOOK_S = 30.0  # between looks at the progress
STALL_S = 3600.0  # without a pallet changing place; a fleet's time to charge comes on top
STALLS_WITHOUT_DELIVERY = 12  # pallets that move in circles are a stall too
SETTLE_S = 300  # after the last delivery, for the server to hear of it


def read_routable_tasks(path: Path, site: Site, encoding: str | None = None) -> list[ListedTask]:
    tasks, network, problems = read_task_list(path, site, encoding=encoding), Network(site), Problems()
    for task in tasks:
        try:
            network.fastest(task.source, task.destination)
        except RefusedError as refusal:
            problems.error(f"{path}, task {task.id}", refusal.detail)
    problems.raise_errors()
    return tasks


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    tasks: int
    delivered: int
    makespan_s: float
    pallets_per_hour: float
    seed: int
    violations: list[str]
    waiting: dict[str, str]  # after a stall: what each open task waits for
    alarms: list[str]  # those still active
    faults: dict[str, int] = {}  # how many of each kind were injected

    @property
    def succeeded(self) -> bool:
        return self.delivered == self.tasks and not self.violations and not self.waiting


class Simulation:
    def __init__(
        self,
        site: Site,
        tasks: Sequence[ListedTask] = (),
        *,
        seed: int = 0,
        trace: TextIO | None = None,
        keep_spans: bool = False,
        keep_ended: bool = True,
    ) -> None:
        """Needs a running virtual loop, and starts at once. Without `keep_ended`, ended tasks are forgotten."""
        self.site, self.seed = site, seed
        self.dice = random.Random(seed)  # the one source of chance, for whoever injects faults
        self.loop = asyncio.get_running_loop()
        self.broker = MemoryBroker()
        self.disk: Disk = {}
        self.audit = MemoryAudit()
        self.on_event: list[Callable[[Event], object]] = []
        self.plant = SimulatedPlant(
            site, self.broker.link, wall_s=self.loop.time, trace=trace, keep_spans=keep_spans
        )
        self.warehouse = Warehouse(site, self.plant.people)
        self.running = False  # the server is
        self._keep_ended = keep_ended
        self._moved_s = self.loop.time()
        self.plant.plant.on_move.append(self._note_move)
        self.plant.start()
        self.restart()
        self.add(tasks)

    def __enter__(self) -> "Simulation":
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        self.plant.close()

    @property
    def dispatcher(self) -> Dispatcher:
        return self.control.dispatcher

    @property
    def gate(self) -> SafetyGate:
        return self.control.gate

    def add(self, tasks: Sequence[ListedTask]) -> None:
        """The warehouse system orders them, and people bring their pallets, at their `release_s`."""
        self.warehouse.order(tasks)
        self.plant.expect(tasks)

    def crash(self) -> None:
        """The server dies, and all that it had not committed is lost. The plant goes on."""
        if self.running:
            self.running = False
            self.journal.set_writable(False)
            self.warehouse.connect(None)
            self.control.close()

    def restart(self) -> None:
        self.journal = self._open_journal()
        links = Links(
            mqtt=self.broker.link("haulway-server"),
            simulated_plc=self.plant.plc.memory,
            builder_for=self.plant.vendors.builder_for,
        )
        book = MemoryTaskBook(self.journal, self._keep_ended)
        self.control = Control(self.site, self.journal, book, links, wall_s=self.loop.time, audit=self.audit)
        self.control.start()
        self.running = True
        self.warehouse.connect(self.control)

    def _open_journal(self) -> MemoryJournal:
        return MemoryJournal(self.disk, self._deliver)

    async def until(
        self, condition: Callable[[], object], limit_s: float = STALL_S, step_s: float = 0.1
    ) -> None:
        """For scripts. Raises `TimeoutError`, with what the tasks wait for."""
        deadline_s = self.loop.time() + limit_s
        while not condition():
            if self.loop.time() >= deadline_s:
                raise TimeoutError(f"not so by t={self.loop.time():.0f} s; tasks wait: {self.waiting()}")
            await asyncio.sleep(step_s)

    async def run(self, progress: Callable[[int], object] = lambda delivered: None) -> Outcome:
        """Until every pallet has arrived, or nothing moves any more."""
        people = self.plant.people
        charging_h = (fleet.battery.charging_h for fleet in self.site.fleets.values() if fleet.battery)
        stall_s = STALL_S + 3600 * max(charging_h, default=0)
        idle_s = self.loop.time()  # the last time at which nothing could be expected to move
        while people.delivered < people.expected:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_S):
                    await people.all_delivered()
            progress(people.delivered)
            now_s = self.loop.time()
            if not self.dispatcher.open_tasks and now_s <= self.warehouse.last_release_s + LOOK_S:
                idle_s = now_s
            if (
                now_s - max(self._moved_s, idle_s) > stall_s
                or now_s - max(people.makespan_s, idle_s) > stall_s * STALLS_WITHOUT_DELIVERY
            ):
                break
        else:
            with contextlib.suppress(TimeoutError):
                await self.until(lambda: not self.dispatcher.open_tasks, SETTLE_S)
        return self.outcome()

    def outcome(self) -> Outcome:
        people = self.plant.people
        return Outcome(
            tasks=people.expected,
            delivered=people.delivered,
            makespan_s=round(people.makespan_s, 1),
            pallets_per_hour=round(people.delivered * 3600 / people.makespan_s, 1)
            if people.makespan_s
            else 0.0,
            seed=self.seed,
            violations=[str(violation) for violation in self.plant.plant.checks.violations],
            waiting=self.waiting(),
            alarms=[alarm.cause for alarm in self.dispatcher.alarms.active],
        )

    def waiting(self) -> dict[str, str]:
        """Tasks whose pallets are in the plant come first: the others only queue behind them."""
        tasks = sorted(self.dispatcher.open_tasks.values(), key=lambda task: task.location is None)
        return {task.id: self.dispatcher.explain(task.id).sentence or "" for task in tasks}

    def _note_move(self, move: Move) -> None:
        self._moved_s = self.loop.time()

    def _deliver(self, event: Event) -> None:
        for hear in self.on_event:
            hear(event)


def start_simulation(
    site: Site,
    tasks: Sequence[ListedTask],
    seed: int,
    faults: bool,
    trace: TextIO | None,
    tell: Callable[[str], object] | None = None,
) -> Simulation:
    """A whole run. A `Recording` as the trace also keeps all else that a report needs."""
    recorded = isinstance(trace, Recording)
    if faults:
        from haulway.apps.faults.drill import Drill  # its operator needs the whole API

        simulation: Simulation = Drill(site, tasks, seed=seed, trace=trace, keep_spans=recorded, tell=tell)
    else:
        simulation = Simulation(site, tasks, seed=seed, trace=trace, keep_spans=recorded, keep_ended=False)
    if isinstance(trace, Recording):
        trace.watch(simulation.plant.hardware, simulation.plant.people, simulation.plant.vendors.robots)
    return simulation
