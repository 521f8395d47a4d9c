"""A driver's handle on the gate: it publishes facts here, and sends every command through here.

Rules:
- Freshness is judged on the loop's clock at the moment of asking. A timer only announces it.
- A device opens once it has been seen at rest, or its driver has adopted the work that it is doing. Motion
  before either latches the gate.
- The device's epoch rises with every change of its state or of the gate's, and with every stop. That voids
  its permits and ends its session.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from haulway.errors import RefusedError
from haulway.safety.driver import Descriptor, Driver, Family, Intent
from haulway.safety.events import describe
from haulway.safety.facts import Blocker, BlockerScope, Facts, Lifecycle, blockers_of
from haulway.safety.leases import LEASE_LIMIT_S, SERVER, Control
from haulway.safety.participants import Devices, Participant
from haulway.safety.permits import DEFAULT_VALID_S, RECONNECTED, VALID_LIMIT_S, Permit
from haulway.safety.policy import RULES, SAFETY_LANE, STALE, STOPPING, by_facts, judge
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.reports import Phase, Stopped
from haulway.safety.sessions import Session
from haulway.safety.settings import DeviceSettings
from haulway.safety.states import DeviceState
from haulway.safety.threads import Lane

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate

Result = TypeVar("Result")
Interlock = Callable[[Intent], Refusal | None]
REFRESH_PERIOD_S = 0.5  # while a stop or a recovery waits for samples; a request may be lost
_SILENT = Facts()
_DEFAULTS = DeviceSettings()


class Device(Participant):
    def __init__(self, gate: "SafetyGate", descriptor: Descriptor, driver: Driver) -> None:
        settings = gate.settings.devices.get(descriptor.name, _DEFAULTS)
        self.is_control = descriptor.family is Family.CONTROL
        phase = Phase.ACTUATOR if self.is_control else Phase.PERIPHERAL_ACTIVITY
        super().__init__(
            gate, descriptor.name, phase, min(descriptor.stop_timeout_s, settings.stop_timeout_s)
        )
        self.descriptor = descriptor
        self.driver = driver
        self.shadow = settings.shadow
        self.required = settings.required
        self.rules = dict(RULES[descriptor.family])
        if not descriptor.resets_faults:
            del self.rules[Intent.RESET_FAULT]
        self._max_age_s = None
        if descriptor.max_age_s is not None and not gate.steady_links:
            self._max_age_s = min(descriptor.max_age_s, settings.max_age_s) * gate.speed

        self.facts = _SILENT
        self.hardware_blockers: tuple[Blocker, ...] = ()
        self.blocked_since_unix_s = 0.0
        self.sample = 0
        self.still_samples = 0  # in a row, up to now
        self.observed_s: float | None = None
        self.accounted = not self.is_control
        self.lifecycle = Lifecycle.INITIALIZING
        self.state = DeviceState.OBSERVING
        self.generation = 1
        self.epoch = 0

        self.stopping = 0  # stops under way that cover it
        self.stops_begun = 0
        self.recovering = False
        self.failure: Refusal | None = None
        self.outage: Refusal | None = None
        self.lock: Refusal | None = None
        self.hold: Refusal | None = None
        self.control = Control()
        self.session: Session | None = None
        self.interlocks: list[Interlock] = []
        self.watchers: list[Callable[[], object]] = []
        # The fence: commands on their way to the hardware. Dicts keep their order, so a run replays.
        self.submitting: dict[asyncio.Task[Any], None] = {}
        self.finishing: dict[asyncio.Task[Any], None] = {}
        self.decisions: Counter[tuple[Intent, str, str]] = Counter()

        self._last_refusal: Refusal | None = None
        self._lanes: dict[str, Lane] = {}
        self._published = asyncio.Event()
        self._age_timer: asyncio.TimerHandle | None = None
        self._lease_timer: asyncio.TimerHandle | None = None

    # Facts

    def publish(self, facts: Facts) -> None:
        """Call for every sample, also an unchanged one."""
        if self.gate.closed:
            return
        was_fresh = self.fresh
        self.observed_s = self.gate.loop.time()
        self.sample += 1
        self.still_samples = self.still_samples + 1 if facts.still else 0
        self._published.set()
        if self._max_age_s is not None and self._age_timer is None:
            self._age_timer = self.gate.loop.call_later(self._max_age_s, self._check_age)
        if facts != self.facts or not was_fresh or self.failure:
            self._take_in(facts, was_fresh)

    def _take_in(self, facts: Facts, was_fresh: bool) -> None:
        before, self.facts = self.facts, facts
        if self.lifecycle is Lifecycle.INITIALIZING or (
            self.lifecycle is Lifecycle.ERROR and facts.connected
        ):
            self.lifecycle, self.failure = Lifecycle.RUNNING, None
        if before.connected and not facts.connected:
            self.reconnected()
        blockers = blockers_of(facts, control=self.is_control)
        news = blockers != self.hardware_blockers or not was_fresh or self.state is not DeviceState.OPEN
        if blockers != self.hardware_blockers:
            self.hardware_blockers, self.blocked_since_unix_s = blockers, self.gate.wall_s()
        for blocker in blockers:
            if blocker.scope is BlockerScope.SYSTEM and blocker.reason not in self.latches:
                self.latch(blocker.reason, blocker.detail, BlockerScope.SYSTEM)
        if facts.moving and self.outage:
            self.gate.restrictions.unsecure(self.name)
        if not self.accounted:
            self.accounted = facts.still
            if facts.moving:
                self.unaccounted("is moving, and no command accounts for it")
        if news:
            self.reconsider()
        if not before.connected:
            self.gate.device_reported()

    def lost(self) -> None:
        """The link is cut."""
        self.publish(Facts(connected=False))

    def reconnected(self) -> None:
        """The link or the controller has begun anew, so commands made for the old one are void."""
        self.generation += 1
        self.void_permits(RECONNECTED)
        self.gate.events.record("device.generation", self.name, Reason.GENERATION_MISMATCH)

    def failed(self, detail: str) -> None:
        """The driver could not start, or has died. Facts from a connected device undo this."""
        self.lost()
        self.lifecycle = Lifecycle.ERROR
        self.failure = Refusal(Reason.DEVICE_UNAVAILABLE, detail)
        self.gate.events.record("device.failed", self.name, Reason.DEVICE_UNAVAILABLE, detail)
        self.reconsider()

    def adopt(self, command_id: str) -> None:
        """What it is doing is known, such as a stored command that it confirms. Call before `publish`."""
        if not self.accounted:
            self.accounted = True
            self.gate.events.record("device.adopted", self.name, "ADOPTED", operation_id=command_id)
            self.reconsider()

    def unaccounted(self, detail: str) -> None:
        """It is doing something that nobody is known to have asked for. Latches the gate."""
        if Reason.UNACCOUNTED_ACTIVITY not in self.latches and not self.outage:
            self.latch(Reason.UNACCOUNTED_ACTIVITY, detail, BlockerScope.SYSTEM)

    def quarantine(self, command_id: str, detail: str, method: str = "") -> None:
        """Nobody can tell whether it took this command. It takes no other until a person recovers it."""
        self.gate.unknown_outcomes[self.name, method] += 1
        self.latch(Reason.OUTCOME_UNKNOWN, detail, BlockerScope.DEVICE, command_id)

    @property
    def fresh(self) -> bool:
        if self.observed_s is None:
            return False
        return self._max_age_s is None or self.gate.loop.time() - self.observed_s < self._max_age_s

    @property
    def moves(self) -> bool:
        return self.fresh and bool(self.facts.moving)

    def _check_age(self) -> None:
        assert self.observed_s is not None and self._max_age_s is not None
        self._age_timer = None
        if self.fresh:
            # The floor keeps a timer that fires a rounding error early from firing for ever.
            left_s = max(self.observed_s + self._max_age_s - self.gate.loop.time(), 0.001)
            self._age_timer = self.gate.loop.call_later(left_s, self._check_age)
        else:
            self.still_samples = 0
            self.reconsider()

    # Commands

    def why_not(self, intent: Intent = Intent.ACTUATE, owner: str = SERVER) -> Refusal | None:
        """What `send` would refuse with, short of the final check."""
        return judge(self, intent, owner)

    def watch(self, callback: Callable[[], object]) -> None:
        """Calls back soon after the answer of `why_not` may have changed."""
        self.watchers.append(callback)

    def interlock(self, condition: Interlock) -> None:
        """Asked before each command but Observe and Stop. Call `reconsider` when its answer changes."""
        self.interlocks.append(condition)

    def send(
        self, intent: Intent, submit: Callable[[], object], command_id: str = "", *, owner: str = SERVER
    ) -> Refusal | None:
        """Admits and sends one of this process's own commands. None means that `submit` was called."""
        return Permit(self, intent, command_id, "", owner, float("inf")).dispatch(submit)

    def admit(
        self,
        intent: Intent,
        command_id: str = "",
        *,
        owner: str = SERVER,
        valid_for_s: float = DEFAULT_VALID_S,
    ) -> Permit | Refusal:
        """For a command that is decided now and sent later, such as after a commit."""
        if refusal := judge(self, intent, owner):
            self.count(intent, refusal, command_id)
            return refusal
        deadline_s = self.gate.loop.time() + min(valid_for_s, VALID_LIMIT_S) * self.gate.speed
        return Permit(self, intent, command_id, "", owner, deadline_s)

    def count(self, intent: Intent, refusal: Refusal | None, command_id: str) -> None:
        decision = "deny" if refusal else "allow"
        if self.shadow and not refusal and intent not in SAFETY_LANE:
            refusal = by_facts(self, self.rules[intent])
            decision = "would_deny" if refusal else decision
        self.decisions[intent, decision, refusal.reason if refusal else ""] += 1
        # A driver may ask again and again; that must not push all else out of the history.
        if refusal and refusal != self._last_refusal:
            self.gate.events.record(
                f"command.{decision}", self.name, refusal.reason, refusal.detail, command_id
            )
        self._last_refusal = refusal

    def lease(self, owner: str, for_s: float) -> None:
        """Takes or renews control. A stop revokes it."""
        if not 0 < for_s <= LEASE_LIMIT_S:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"a lease lasts at most {LEASE_LIMIT_S:g} s")
        if refusal := judge(self, Intent.CONFIGURE, owner):
            self.count(Intent.CONFIGURE, refusal, "")
            raise refusal.error(self.name)
        self.control.take(owner)
        self.control.until_s = self.gate.loop.time() + for_s * self.gate.speed
        if self._lease_timer:
            self._lease_timer.cancel()
        self._lease_timer = self.gate.loop.call_at(self.control.until_s, self.release, owner)

    def release(self, owner: str) -> None:
        if self.control.owner == owner:
            self.control.release()
            self.gate.tell(self.watchers)

    def open_session(
        self, principal: str, watchdog_s: float, *, instance: str, generation: int | None = None
    ) -> Session:
        return Session(self, principal, watchdog_s, instance, generation)

    async def in_thread(self, call: Callable[[], Result], *, stop: bool = False) -> Result:
        """Runs a blocking read, or a stop, each on a thread of its own. Commands use `Permit.in_thread`."""
        return await self.lane("stop" if stop else "status").run(call)

    def lane(self, name: str) -> Lane:
        if name not in self._lanes:
            self._lanes[name] = Lane(f"{self.name} {name}")
        return self._lanes[name]

    # Stopping

    def stop(self, principal: str = SERVER) -> "asyncio.Future[Stopped]":
        """Stops this device alone, with proof and without a hold. If unproved, it is put in quarantine."""
        return self.gate.stops.stop_device(self, principal)

    def close_for_stop(self) -> None:
        self.stopping += 1
        self.stops_begun += 1
        self.void_permits(STOPPING)
        self.control.release()
        for command in self.finishing:
            command.cancel()

    def reopen_after_stop(self) -> None:
        self.stopping -= 1
        self.reconsider()

    def _lane_busy(self, name: str) -> bool:
        return name in self._lanes and self._lanes[name].busy

    @property
    def working(self) -> bool:
        commands = self.submitting or self.finishing or self._lane_busy("command")
        return bool(commands or self.stopping or self._lane_busy("stop") or super().working)

    async def request_stop(self, devices: Devices) -> None:
        # The stop goes out at once. A command within the fence may arrive after it, so it goes out again.
        pending = list(self.submitting)
        if pending or self._lane_busy("command"):
            with suppress(Exception):  # such as a driver that is busy with that command; the second counts
                await self.driver.stop()
            if pending:
                await asyncio.wait(pending)
            if "command" in self._lanes:
                await self._lanes["command"].drained()
        await self.driver.stop()

    async def standstill(self) -> None:
        await self.new_samples(lambda: self.still_samples >= self.descriptor.still_samples)

    async def new_samples(self, enough: Callable[[], bool] = lambda: True) -> None:
        """Waits for as many samples as prove standstill, all later than this call. The caller bounds it."""
        wanted = self.sample + self.descriptor.still_samples
        self.refresh()
        while self.sample < wanted or not enough():
            self._published.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(REFRESH_PERIOD_S * self.gate.speed):
                    await self._published.wait()
                    continue
            self.refresh()

    def refresh(self) -> None:
        try:
            self.driver.refresh()
        except Exception as error:
            describe(error)  # no sample comes, which fails closed

    # State

    def void_permits(self, why: Refusal) -> None:
        self.epoch += 1
        if self.session:
            self.session.end(why)

    def reconsider(self) -> None:
        """Works out the state anew, and tells the watchers."""
        state, cause = self._assess()
        if state is not self.state:
            self.state = state
            self.void_permits(cause or Refusal(Reason.EPOCH_MISMATCH, "changed its state"))
            reason, detail = (cause.reason, cause.detail) if cause else ("NOMINAL", "")
            self.gate.events.record(f"device.{state}", self.name, reason, detail)
        self.gate.tell(self.watchers)

    def _assess(self) -> tuple[DeviceState, Refusal | None]:
        if self.outage:
            return DeviceState.REMOVED, self.outage
        if self.recovering:
            return DeviceState.RECOVERING, Refusal(Reason.SYSTEM_RECOVERING, "is being recovered")
        for latch in self.latches.values():
            return DeviceState.QUARANTINED, Refusal(latch.reason, latch.detail)
        if not self.failure and not (self.sample and self.accounted):
            return DeviceState.OBSERVING, STALE
        cause = self.failure or self.lock
        if not cause and self.hardware_blockers:
            cause = Refusal(self.hardware_blockers[0].reason, self.hardware_blockers[0].detail)
        cause = cause or (None if self.fresh else STALE)
        return DeviceState.BLOCKED if cause else DeviceState.OPEN, cause

    def close(self) -> None:
        self.lifecycle = Lifecycle.STOPPED
        self.failure = Refusal(Reason.DEVICE_UNAVAILABLE, "is no longer served")
        for timer in (self._age_timer, self._lease_timer):
            if timer:
                timer.cancel()
        for lane in self._lanes.values():
            lane.close()
