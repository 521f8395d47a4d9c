"""A simulation with faults, all drawn from its seed.

Faults strike until most pallets have arrived. Then all is mended, and the run must finish: every pallet
arrives, every task ends done, and no alarm, latch or hold is left.

Each seed has its own mix: a few kinds are common in it, and the gaps between faults are short or long. Rare
meetings of two faults come about far more often that way than with one even mix.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TextIO

import msgspec

from haulway.apps.faults.mishaps import Mishaps
from haulway.apps.faults.operator import Operator
from haulway.apps.faults.referee import Referee
from haulway.apps.faults.store import SlowJournal
from haulway.apps.sim import Outcome, Simulation
from haulway.journal import Event
from haulway.site.model import Site
from haulway.site.task_list import ListedTask

MEAN_GAPS_S = 8.0, 20.0, 50.0
WEIGHTS = 1, 1, 1, 4, 16
CALM_AT = 0.8  # the share of pallets after which no fault begins
MAX_FAULTS_PER_TASK = 12  # or a mix in which nothing can move would never end
QUIET_LIMIT_S = 600  # after the last pallet, for the last alarm to clear


class Drill(Simulation):
    journal: SlowJournal

    def __init__(
        self,
        site: Site,
        tasks: Sequence[ListedTask],
        *,
        seed: int,
        trace: TextIO | None = None,
        keep_spans: bool = False,
        tell: Callable[[str], object] | None = None,
    ) -> None:
        """`tell` hears of each fault, alarm and step of the operator."""
        self.injected: Counter[str] = Counter()
        self.database_up = True
        self._tell = tell
        self._watched = False
        self._kinds: dict[asyncio.Task[None] | None, str] = {}  # of the faults in force
        super().__init__(site, tasks, seed=seed, trace=trace, keep_spans=keep_spans)
        self.referee = Referee(self.plant)
        self.operator = Operator(self.plant, self.referee, self.audit, self.dice, self.note)
        self.mishaps = Mishaps(self)
        self.on_event += [self.referee.hear, self._note_event]
        self._watched = True
        self._watch_server()

    def note(self, what: str) -> None:
        if self._tell:
            self._tell(f"t={self.loop.time():.2f} s: {what}")

    def struck(self, what: str) -> None:
        self.injected[self._kinds.get(asyncio.current_task(), "scripted")] += 1
        self.note(what)

    def set_database(self, up: bool) -> None:
        self.database_up = up
        if self.running:
            self.journal.set_writable(up)
            self.gate.reconsider()

    def crash(self) -> None:
        self.operator.connect(None)
        super().crash()

    def restart(self) -> None:
        super().restart()
        if self._watched:
            self.note("the server has started")
            self._watch_server()

    async def run(self, progress: Callable[[int], object] = lambda delivered: None) -> Outcome:
        await self._inject(progress)
        self.note("the faults are over")
        outcome = await super().run(progress)
        if outcome.succeeded:
            with contextlib.suppress(TimeoutError):
                await self.until(lambda: not self._left_over(), QUIET_LIMIT_S, step_s=5)
            for what in self._left_over():
                self.referee.violate(f"long after the last fault, {what}")
        return self.outcome()

    def outcome(self) -> Outcome:
        return msgspec.structs.replace(
            super().outcome(), violations=self.referee.violations, faults=dict(sorted(self.injected.items()))
        )

    async def _inject(self, progress: Callable[[int], object]) -> None:
        dice, people, kinds = self.dice, self.plant.people, self.mishaps.kinds
        gap_s, weights = dice.choice(MEAN_GAPS_S), [dice.choice(WEIGHTS) for _ in kinds]
        most = MAX_FAULTS_PER_TASK * people.expected
        gap_s = max(gap_s, self.warehouse.last_release_s / max(most, 1))  # so that they last through a shift

        async def suffer(kind: str) -> None:
            self._kinds[task := asyncio.current_task()] = kind
            await kinds[kind]()
            del self._kinds[task]

        async with asyncio.TaskGroup() as faults:
            for _ in range(most):
                await asyncio.sleep(dice.expovariate(1 / gap_s))
                progress(people.delivered)
                if people.delivered >= CALM_AT * people.expected:
                    break
                faults.create_task(suffer(dice.choices(list(kinds), weights)[0]))

    def _left_over(self) -> list[str]:
        return [
            *([] if self.gate.dispatching and not self.gate.restrictions.holds else ["dispatch is held"]),
            *(f"there is an alarm: {alarm.cause}" for alarm in self.dispatcher.alarms.active),
            *(f"{one.name} {one.waiting_for}" for one in self.dispatcher.carriers() if not one.available),
        ]

    def _open_journal(self) -> SlowJournal:
        return SlowJournal(self.disk, self._deliver, self.dice)

    def _watch_server(self) -> None:
        self.gate.events.subscribe(self.referee.hear_gate)
        self.operator.connect(self.control)

    def _note_event(self, event: Event) -> None:
        if event.kind == "alarm.raised":
            self.note(f"alarm {event.body['kind']}: {event.body['cause']}")
        elif event.kind.startswith("task."):
            self.note(f"{event.kind} {event.subject}: {event.body['pallet']} on {event.body['location']}")
