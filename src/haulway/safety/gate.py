"""The safety gate: one for each process, between all that decides and all that moves.

Rules:
- It lives on one event loop and takes no lock. Whatever happens between two awaits is one step.
- It calls a watcher only on a later turn of the loop, never in the middle of a change.
- It is closed until `start`. A device that is missing then blocks only itself, unless it is `required`.
- Roles are judged by the gateway in front of it. A principal is only a name here.
"""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from itertools import count
from typing import Any, TypeVar

from haulway.errors import InputError, RefusedError
from haulway.journal import Journal, MemoryJournal
from haulway.safety import commands
from haulway.safety.audit import AuditLog
from haulway.safety.device import Device, Interlock
from haulway.safety.driver import TIMEOUT_LIMIT_S, AbsentDriver, Descriptor, Driver, within
from haulway.safety.events import History
from haulway.safety.facts import Blocker, BlockerScope
from haulway.safety.leases import SERVER
from haulway.safety.ledger import Ledger
from haulway.safety.participants import LATCHES, Devices, Participant, Subsystem
from haulway.safety.policy import CLOSED
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.recovery import Recoveries
from haulway.safety.reports import (
    Command,
    Metric,
    Outcome,
    Phase,
    Recovery,
    RecoveryReport,
    SafetyStatus,
    Scope,
    StopReport,
)
from haulway.safety.restrictions import Restrictions
from haulway.safety.settings import Settings
from haulway.safety.states import SYSTEM_MOVES, SystemState
from haulway.safety.status import metrics_of, status_of
from haulway.safety.stopping import Stops

Result = TypeVar("Result")
AUDIT_TIMEOUT_S = 5.0
_DEFAULTS = Settings()


class SafetyGate:
    def __init__(
        self,
        journal: Journal | None = None,
        wall_s: Callable[[], float] = time.time,
        audit: AuditLog | None = None,
        settings: Settings = _DEFAULTS,
        *,
        steady_links: bool = False,
        holds_dispatch: bool = True,
    ) -> None:
        """Needs a running loop. Without an audit log, nothing can be recovered.

        `steady_links` is for a simulation: facts never age, and a link is fresh until it is `lost`.
        `holds_dispatch` is False where nothing dispatches by itself, such as on board a vehicle.
        """
        self.loop = asyncio.get_running_loop()
        self.speed: float = getattr(self.loop, "speed", 1.0)  # a link is no faster under a fast clock
        self.journal: Journal = MemoryJournal() if journal is None else journal
        self.wall_s = wall_s
        self.audit = audit
        self.settings = settings
        self.steady_links = steady_links
        self.holds_dispatch = holds_dispatch

        self.state = SystemState.STARTING
        self.epoch = 1
        self.instance = os.urandom(8).hex()
        self.closed = False
        self.devices: dict[str, Device] = {}
        self.subsystems: dict[str, Subsystem] = {}
        self.interlocks: list[Interlock] = []
        self.watchers: list[Callable[[], object]] = []
        self.stored_latches = self.journal.load(LATCHES, tuple[Blocker, ...])
        self.unknown_outcomes: Counter[tuple[str, str]] = Counter()
        self.recovery_results: Counter[str] = Counter()

        self.events = History(self)
        self.ledger: Ledger[Outcome] = Ledger(settings.ledger_results, settings.ledger_ids)
        self.restrictions = Restrictions(self)
        self.stops = Stops(self)
        self.recoveries = Recoveries(self)

        self._ids = count(1)
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._start_timer: asyncio.TimerHandle | None = None
        self._started = False
        self._awaits_store = False

    # Setting up and ending

    def register(self, descriptor: Descriptor, driver: Driver) -> Device:
        self._expect_new(descriptor.name)
        device = self.devices[descriptor.name] = Device(self, descriptor, driver)
        self.restrictions.apply(device)
        device.reconsider()
        if device.shadow:
            self.events.record("device.shadow", device.name, "SETTING", "its facts are not enforced")
        if device.latches:
            self.latch_if_needed()
        return device

    def register_failed(self, descriptor: Descriptor, detail: str) -> Device:
        """Lists a device whose driver could not even be built. It refuses commands and proves no stop."""
        device = self.register(descriptor, AbsentDriver())
        device.failed(detail)
        return device

    def enlist(
        self, name: str, phase: Phase, stop: Callable[[Devices], Awaitable[object]], timeout_s: float = 5.0
    ) -> None:
        """Adds a subsystem to every stop. `stop` gets the scope's devices, and returns once it is quiet."""
        self._expect_new(name)
        within(f"{name}: timeout_s", timeout_s, TIMEOUT_LIMIT_S)
        if phase in (Phase.INGRESS, Phase.VERIFICATION):
            raise InputError(f"{name}: the phase {phase} is the gate's own")
        self.subsystems[name] = Subsystem(self, name, phase, stop, timeout_s)
        self.latch_if_needed()

    def _expect_new(self, name: str) -> None:
        if name in self.devices or name in self.subsystems:
            raise InputError(f"two devices are named {name!r}")

    def start(self) -> None:
        """Call once all devices are registered. Opens when all have reported, or after `start_timeout_s`."""
        for name in self.settings.devices:
            if name not in self.devices:
                raise InputError(f"the safety settings name {name!r}, which is not a device")
        self._start_timer = self.loop.call_later(
            self.settings.start_timeout_s * self.speed, self._finish_start
        )
        self.device_reported()

    def device_reported(self) -> None:
        if self._start_timer and all(one.facts.connected or one.outage for one in self.devices.values()):
            self._finish_start()

    def _finish_start(self) -> None:
        assert self._start_timer
        self._start_timer.cancel()
        self._start_timer, self._started = None, True
        for device in self.devices.values():
            if device.required and not (device.facts.connected or device.outage):
                detail = "is required, and did not report at the start"
                device.latch(Reason.DEVICE_UNAVAILABLE, detail, BlockerScope.SYSTEM)
        for hold in list(self.restrictions.holds.values()):
            # The last process died during this stop, so its requests may never have left.
            devices = tuple(name for name in hold.devices or () if name in self.devices)
            if not hold.settled and (devices or hold.devices is None):
                self.stop_all(hold.principal, hold.reason, Scope(hold.name, devices) if devices else None)
        self.settle("STARTED", SystemState.STARTING)

    async def shutdown(self) -> StopReport:
        """Closes admission, stops everything within `shutdown_timeout_s`, and lets go. Links close after."""
        self._shut()
        try:
            return await self.stops.for_shutdown()
        finally:
            self.close()

    def close(self) -> None:
        """Lets go of all timers, tasks and threads, without stopping any device."""
        self.closed = True
        self._shut()
        for device in self.devices.values():
            device.close()
        for task in self._tasks:
            task.cancel()

    def _shut(self) -> None:
        if self._start_timer:
            self._start_timer.cancel()
            self._start_timer = None
        if self.state is not SystemState.SHUTTING_DOWN:
            self.move(SystemState.SHUTTING_DOWN, Reason.SHUTTING_DOWN)

    # Asking

    def device(self, name: str) -> Device:
        if name not in self.devices:
            raise RefusedError(Reason.DEVICE_NOT_FOUND, f"there is no device named {name!r}")
        return self.devices[name]

    @property
    def held(self) -> bool:
        """Everything was stopped, and nobody has resumed dispatch."""
        return "" in self.restrictions.holds

    @property
    def dispatching(self) -> bool:
        return self.state is SystemState.OPEN and not self.held and self.store_writable

    @property
    def store_writable(self) -> bool:
        if self.journal.writable:
            return True
        if not self._awaits_store:  # whoever was turned away is told when it is back
            self._awaits_store = True
            self.journal.after_commit(self._store_is_back)
        return False

    def _store_is_back(self) -> None:
        self._awaits_store = False
        self.reconsider()

    def why_not(self, device: str) -> Refusal | None:
        """Why the server may not put that device to work now."""
        return self.device(device).why_not()

    def watch(self, callback: Callable[[], object]) -> None:
        """Calls back soon after a change of the gate's state, a latch, a hold, a lock or an outage."""
        self.watchers.append(callback)

    def interlock(self, condition: Interlock) -> None:
        """Like `Device.interlock`, for every device. Call `reconsider` when its answer changes."""
        self.interlocks.append(condition)

    def reconsider(self) -> None:
        self.tell(self.watchers)
        for device in self.devices.values():
            device.reconsider()

    def status(self) -> SafetyStatus:
        return status_of(self)

    def metrics(self) -> list[Metric]:
        return metrics_of(self)

    # Commanding. Each of the next four begins within the call; cancelling its future ends only the wait.

    def execute(
        self,
        command: Command,
        submit: commands.Submit,
        finish: commands.Finish | None = None,
        finish_timeout_s: float = TIMEOUT_LIMIT_S,
    ) -> asyncio.Future[Outcome]:
        """`submit(permit)` returns once the hardware has taken the command; a stop waits for it.

        For a long motion, `finish(what submit returned)` then waits for its end; a stop cancels it.
        """
        return commands.begin(self, command, submit, finish, finish_timeout_s)

    def stop_all(
        self, principal: str = SERVER, reason: str = "", scope: Scope | None = None, operation_id: str = ""
    ) -> asyncio.Future[StopReport]:
        return self.stops.stop(principal, reason, scope, operation_id)

    def recover(self, request: Recovery) -> asyncio.Future[RecoveryReport]:
        return self.recoveries.begin(request, restore=False)

    def restore(self, request: Recovery) -> asyncio.Future[RecoveryReport]:
        return self.recoveries.begin(request, restore=True)

    async def resume(self, principal: str, scope: str = "") -> None:
        """Lifts the hold of that name. Resuming after StopAll leaves the holds of scoped stops in place."""
        await self.restrictions.resume(principal, scope)

    async def lock(
        self, name: str, devices: Iterable[str], principal: str, reason: str, area: str = ""
    ) -> None:
        await self.restrictions.lock(name, tuple(devices), principal, reason, area)

    async def unlock(self, name: str, principal: str) -> None:
        await self.restrictions.unlock(name, principal)

    async def take_out_of_service(
        self, device: str, principal: str, reason: str, *, may_recover: bool = False
    ) -> None:
        await self.restrictions.take_out_of_service(self.device(device), principal, reason, may_recover)

    async def return_to_service(self, device: str, principal: str) -> None:
        await self.restrictions.return_to_service(self.device(device), principal)

    # For the gate's own parts

    def move(self, state: SystemState, reason: str, operation_id: str = "") -> None:
        assert state in SYSTEM_MOVES[self.state], f"{self.state} to {state}"
        self.state = state
        self.epoch += 1
        self.events.record(f"system.{state}", "", reason, "", operation_id)
        if state in (SystemState.STOPPING, SystemState.SHUTTING_DOWN):
            self.recoveries.interrupt(CLOSED[state].reason)
        if closed := CLOSED.get(state):
            for device in self.devices.values():
                device.void_permits(closed)
        self.reconsider()

    def settle(self, reason: str, leaving: SystemState, operation_id: str = "") -> None:
        """Ends a start, a stop or a recovery, unless something else has taken over."""
        if self.state is not leaving:
            return
        if latches := self.system_latches():
            self.move(SystemState.LATCHED, latches[0].reason, operation_id)
        else:
            self.move(SystemState.OPEN if self._started else SystemState.STARTING, reason, operation_id)

    def latch_if_needed(self) -> None:
        if self.state in (SystemState.STARTING, SystemState.OPEN) and (latches := self.system_latches()):
            self.move(SystemState.LATCHED, latches[0].reason, latches[0].operation_id)

    def system_latches(self) -> list[Blocker]:
        participants: list[Participant] = [*self.subsystems.values(), *self.devices.values()]
        return [
            one for each in participants for one in each.latches.values() if one.scope is BlockerScope.SYSTEM
        ]

    def expect_instance(self, instance: str) -> None:
        if instance != self.instance:
            detail = "the request must name the present service instance, which changes with every restart"
            raise RefusedError(Reason.SERVICE_INSTANCE_MISMATCH, detail)

    def renew_instance(self) -> None:
        self.instance = os.urandom(8).hex()
        self.events.record("system.instance", "", Reason.LEDGER_EXHAUSTED)

    async def audit_or_refuse(self, kind: str, principal: str, **fields: object) -> None:
        if self.audit is None:
            raise RefusedError(Reason.AUDIT_UNAVAILABLE, "there is no audit log")
        entry = {"at_unix_s": self.wall_s(), "epoch": self.epoch, "kind": kind, "principal": principal}
        try:
            async with asyncio.timeout(AUDIT_TIMEOUT_S * self.speed):
                await self.audit.write(entry | fields)
        except OSError as error:  # a time-out is one too
            raise RefusedError(
                Reason.AUDIT_UNAVAILABLE, f"the audit log cannot be written: {error!r}"
            ) from error

    def new_id(self, kind: str) -> str:
        return f"{kind}-{int(self.wall_s())}-{next(self._ids)}"

    def spawn(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = self.loop.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        if self.closed:
            task.cancel()
        return task

    def tell(self, callbacks: Sequence[Callable[..., object]], *news: object) -> None:
        for callback in callbacks:
            self.loop.call_soon(self._call, callback, news)

    def _call(self, callback: Callable[..., object], news: tuple[object, ...]) -> None:
        if not self.closed:
            callback(*news)
