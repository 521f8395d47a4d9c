"""Runs actions: when each may start, and how it is paused, timed out and aborted.

Rules:
- Order actions start in the order in which they were triggered. NONE and SOFT ones overlap; a HARD or SINGLE
  one runs alone. SOFT and HARD ones need a standing vehicle, and keep it standing.
- To pause an action is to cancel its coroutine; to resume it is to call it again. So nothing goes on behind
  a stop, and an action carries on from what the hardware shows and from its `memo`, never from a guess.
- A time-out counts only the time in which the action ran.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import msgspec
import structlog

from haulway.vda5050.model import Action, ActionState, ActionStatus, BlockingType
from haulway.vehicle.ports import HardwareError
from haulway.vehicle.statechart import State

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

log = structlog.get_logger()

Outcome = str | None | Awaitable[str | None]  # the result to report, now or later
STANDING = (BlockingType.SOFT, BlockingType.HARD)
ALONE = (BlockingType.SINGLE, BlockingType.HARD)
ENDED = (ActionStatus.FINISHED, ActionStatus.FAILED)


class Scope(StrEnum):
    INSTANT = "INSTANT"
    NODE = "NODE"
    EDGE = "EDGE"


class Parameters(msgspec.Struct, rename="camel", frozen=True):
    """Subclass it to declare an action's parameters. Numbers may arrive as text."""


class ActionError(Exception):
    """The action cannot be done. The message is its result."""


@dataclass(frozen=True, slots=True)
class ActionKind:
    name: str
    description: str
    run: Callable[["Job"], Outcome]
    parameters: type[Parameters] = Parameters
    scopes: tuple[Scope, ...] = tuple(Scope)
    needs: tuple[str, ...] = ()  # optional parts of `Hardware`
    state: State | None = None  # where the statechart is meanwhile. Set it if anything moves: it is then HARD
    drives: bool = False  # it moves the whole vehicle
    any_mode: bool = False  # it moves nothing, so it also runs in a pause, in Stop and under a person's hand
    at_once: bool = False  # it steers the other actions, so it never waits for them
    timeout_s: float | None = 60
    check: Callable[["Job"], None] | None = None  # on receipt; raises ActionError
    again: Callable[["Controller"], bool] | None = None  # whether a reused instant actionId is to run anew
    since: str = "2.0.0"


@dataclass(slots=True, eq=False)
class Job:
    """One action, from its receipt to its end."""

    vehicle: "Controller"
    kind: ActionKind
    action: Action
    scope: Scope
    parameters: Any
    blocking: BlockingType
    state: State | None
    drives: bool
    report: ActionState
    left_s: float | None = None
    memo: dict[str, Any] = field(default_factory=dict)  # survives a pause
    task: "asyncio.Future[str | None] | None" = None
    timer: asyncio.TimerHandle | None = None

    @property
    def ended(self) -> bool:
        return self.report.action_status in ENDED

    @property
    def limit_s(self) -> float | None:
        return self.vehicle.config.timeouts_s.get(self.kind.name, self.kind.timeout_s)


def prepare(vehicle: "Controller", action: Action, scope: Scope) -> Job:
    """Raises ActionError if the vehicle could never do this action."""
    name = action.action_type
    kind = vehicle.actions.get(name)
    if kind is None:
        raise ActionError(f"this vehicle has no action {name[:100]!r}")
    if scope not in kind.scopes:
        raise ActionError(f"{name} may have the scopes {', '.join(kind.scopes)}, not {scope}")
    try:
        parameters = msgspec.convert(action.parameters, kind.parameters, strict=False)
    except msgspec.ValidationError as error:
        raise ActionError(f"bad parameters for {name}: {str(error)[:200]}") from None
    report = ActionState(action.action_id, ActionStatus.WAITING, name)
    job = Job(vehicle, kind, action, scope, parameters, action.blocking_type, kind.state, kind.drives, report)
    job.left_s = job.limit_s
    if kind.check:
        kind.check(job)
    if kind.at_once:
        job.blocking = BlockingType.NONE
    elif job.state and scope is Scope.INSTANT:
        job.blocking = BlockingType.HARD  # 3.0 marks every instant action NONE
    elif job.state and job.blocking is not BlockingType.HARD:
        raise ActionError(f"{name} needs the blockingType HARD, not {job.blocking}")
    return job


class Jobs:
    def __init__(self, changed: Callable[[], None], failed: Callable[[Job], None]) -> None:
        self.started: list[Job] = []  # running, paused or waiting for a retry
        self.unwinding = 0  # cancelled coroutines that are still bringing their hardware to rest
        self._ordered: deque[Job] = deque()
        self._instant: deque[Job] = deque()
        self._changed, self._failed = changed, failed
        self._loop = asyncio.get_running_loop()

    @property
    def open(self) -> list[Job]:
        return [*self.started, *self._instant, *self._ordered]

    @property
    def keep_standing(self) -> bool:
        return bool(self.started or self._ordered or self._instant) and any(
            job.blocking in STANDING for job in self.open
        )

    def trigger(self, job: Job, working: bool = False) -> None:
        """An instant action that need not wait starts here, so that it acts before the next message does."""
        if job.scope is not Scope.INSTANT:
            self._ordered.append(job)
        elif job.blocking is BlockingType.NONE and (working or job.kind.any_mode):
            self._start(job)
        else:
            self._instant.append(job)

    def advance(self, working: bool, driving: bool) -> None:
        """`working`: in automatic mode, and neither paused nor stopped."""
        for job in tuple(self.started):
            status = job.report.action_status
            if working or job.kind.any_mode:
                if status is ActionStatus.PAUSED and not self._waits_for_rest(job, driving):
                    self._run(job)
            elif status is ActionStatus.RUNNING:
                self._interrupt(job)
                job.report.action_status = ActionStatus.PAUSED
        for job in tuple(self._instant):
            if self._may_start(job, working, driving):
                self._instant.remove(job)
                self._start(job)
        while self._ordered and self._may_start(self._ordered[0], working, driving):
            self._start(self._ordered.popleft())

    def end(self, job: Job, status: ActionStatus, result: str | None) -> None:
        if job.ended:
            return
        if (task := job.task) and task.done() and not task.cancelled() and not task.exception():
            status, result = ActionStatus.FINISHED, task.result()  # in this very turn of the loop
        self._interrupt(job)
        job.report.action_status, job.report.result_description = status, result
        for jobs in (self.started, self._instant, self._ordered):
            if job in jobs:
                jobs.remove(job)

    def retry(self, job: Job) -> None:
        job.left_s = job.limit_s
        job.report.action_status, job.report.result_description = ActionStatus.PAUSED, None

    def _waits_for_rest(self, job: Job, driving: bool) -> bool:
        return job.blocking in STANDING and (driving or self.unwinding > 0)

    def _may_start(self, job: Job, working: bool, driving: bool) -> bool:
        instant = job.scope is Scope.INSTANT
        if not (working or (instant and job.kind.any_mode)) or self._waits_for_rest(job, driving):
            return False
        others = [other for other in self.started if not other.kind.at_once]
        if instant and job.kind.any_mode:
            # Or a paused pick would keep out the initPosition that it waits for.
            others = [other for other in others if other.task]
        return not others or not (job.blocking in ALONE or any(other.blocking in ALONE for other in others))

    def _start(self, job: Job) -> None:
        self.started.append(job)
        self._run(job)

    def _run(self, job: Job) -> None:
        job.report.action_status = ActionStatus.RUNNING
        try:
            outcome = job.kind.run(job)
        except Exception as error:
            self._fail(job, error)
            return
        if outcome is None or isinstance(outcome, str):
            self.end(job, ActionStatus.FINISHED, outcome)
            return
        job.task = asyncio.ensure_future(outcome)
        job.task.add_done_callback(lambda task: self._returned(job, task))
        if job.left_s is not None:
            job.timer = self._loop.call_later(job.left_s, self._time_out, job)

    def _interrupt(self, job: Job) -> None:
        if job.timer:
            job.left_s = job.timer.when() - self._loop.time()
            job.timer.cancel()
        task, job.task, job.timer = job.task, None, None
        if task:
            task.cancel()
            self.unwinding += 1

    def _returned(self, job: Job, task: "asyncio.Future[str | None]") -> None:
        current = task is job.task
        if current:
            job.task = None
        else:
            self.unwinding -= 1
        if task.cancelled():
            if current:
                self._fail(job, ActionError("it was interrupted"))
        elif error := task.exception():
            self._fail(job, error)
        else:  # also if a pause came too late for it: done again, a pick would find no pallet
            self.end(job, ActionStatus.FINISHED, task.result())
        self._changed()

    def _time_out(self, job: Job) -> None:
        self._fail(job, ActionError(f"it did not end within {job.limit_s:g} s"))
        self._changed()

    def _fail(self, job: Job, error: BaseException) -> None:
        if job.ended:
            return
        cause = str(error)
        if not isinstance(error, ActionError | HardwareError):  # a maker's bug must not end the controller
            log.error("an action crashed", action=job.kind.name, exc_info=error)
            cause = f"it crashed: {error!r}"
        if job.action.retriable and job.scope is not Scope.INSTANT and job.vehicle.v3:
            self._interrupt(job)
            job.report.action_status, job.report.result_description = ActionStatus.RETRIABLE, cause[:300]
        else:
            self.end(job, ActionStatus.FAILED, cause[:300])
        self._failed(job)
