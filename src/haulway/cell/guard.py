"""The guarding of a cell's device, written once. It stands between the safety gate and a driver's port.

Rules:
- A sample that overlaps the sending of a command does not prove rest, since it may be older than the command.
- A sample that took longer than the device's age limit can bring bad news, but admits and proves nothing.
- Work that meets an emergency stop, a protective stop or a fault is stopped, so that no release resumes it.
  So is work whose outcome is unknown.
- A device that was at work when its link broke, or that missed a stop, is stopped before it is heard again.
- Under `steady_links`, a device at rest is not polled: its driver calls `changed`.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Generic, TypeVar

import structlog

from haulway.cell.ports import Hardware, Sample
from haulway.errors import RefusedError
from haulway.safety import (
    Blocker,
    Descriptor,
    Driver,
    Facts,
    Family,
    Intent,
    Permit,
    Reason,
    Refusal,
    Remedy,
    SafetyGate,
)
from haulway.safety.policy import STOPPING

log = structlog.get_logger()

Port = TypeVar("Port", bound=Hardware[Any])
State = TypeVar("State", bound=Sample)

RECONNECT_S = 0.5
STOP_TRIES = 3
INHIBITS = {
    "emergency_stop": Refusal(Reason.EMERGENCY_STOP_ACTIVE, "met an emergency stop"),
    "protective_stop": Refusal(Reason.PROTECTIVE_STOP_ACTIVE, "met a protective stop"),
    "fault": Refusal(Reason.DEVICE_FAULT, "met a fault"),
}
_SLOW = Blocker(Reason.SAFETY_STATE_STALE, "answers too slowly", remedy=Remedy.REFRESH_ONLY)


def inhibit_of(facts: Facts) -> Refusal | None:
    return next((refusal for name, refusal in INHIBITS.items() if getattr(facts, name)), None)


class Unit(Driver, Generic[Port, State]):
    family: ClassVar = Family.CONTROL
    needs_stop: ClassVar = True
    queues_motion: ClassVar = False  # otherwise a motion replaces the one before

    def __init__(self, gate: SafetyGate, name: str, kind: str, hardware: Port) -> None:
        self.gate, self.name, self.kind, self.hardware = gate, name, kind, hardware
        self.state: State | None = None  # the newest sample, however old
        self.heard_s = 0.0  # when it was asked for
        self.latest: object = None  # the last motion that it took
        self.engaged = False  # a queue or a touch task has it, also between two steps
        self.on_sample: list[Callable[[], object]] = []
        self.on_stop: list[Callable[[], object]] = []
        self.own_stops = 0  # those that nobody asked for
        self.device = hardware.device = gate.register(self.describe(), self)
        hardware.changed = self.refresh
        self._linked = self._owes_stop = False
        self._sending = 0
        self._sent = 0  # rises as a command leaves, and again as it is answered
        self._seen = 0  # the same, as it was when the last read began
        self._eager_reads = 0
        self._wake = asyncio.Event()
        self._sampled = asyncio.Event()
        self._polling: asyncio.Task[None] | None = None

    def describe(self) -> Descriptor:
        timing = self.hardware.timing
        return Descriptor(
            self.name,
            self.kind,
            self.family,
            timing.max_age_s,
            timing.stop_timeout_s,
            timing.submit_timeout_s,
            timing.still_samples,
            self.needs_stop,
            self.hardware.resets_faults,
        )

    def start(self) -> None:
        self._polling = self.gate.spawn(self._keep_linked())

    async def closed(self) -> None:
        """Returns once the link is dropped, which closing the gate begins."""
        if self._polling:
            await asyncio.wait([self._polling], timeout=self._link_timeout_s)

    # What a kind may change

    def facts_of(self, state: State) -> Facts:
        return state.facts

    def took_sample(self, before: Facts) -> None:
        """`before` is the sample before. Also called when the link breaks."""

    def stops_after_link_loss(self) -> bool:
        return not self.at_rest

    async def make_ready(self, permit: Permit) -> None:
        """Powers or enables it."""

    # Facts

    @property
    def at_rest(self) -> bool:
        """By enough fresh samples in a row, the last of them later than every command."""
        device = self.device
        proved = device.fresh and device.still_samples >= device.descriptor.still_samples
        return proved and self._seen == self._sent and not self._sending

    @property
    def idle(self) -> bool:
        """At rest, and nobody is about to move it."""
        return self.at_rest and not (self.engaged or self.device.session or self.device.working)

    @property
    def known(self) -> State:
        if self.state is None:
            raise RefusedError(Reason.DEVICE_UNAVAILABLE, "has not reported yet")
        return self.state

    async def until(self, condition: Callable[[], object] = lambda: True) -> None:
        """Waits for a sample that is later than every command and meets the condition. The caller bounds it."""
        generation = self.device.generation
        self.refresh()
        while True:
            await self._sampled.wait()
            if self.device.generation != generation:
                raise ConnectionError("its link broke before it had finished")
            if self._seen == self._sent and condition():
                return

    def refresh(self) -> None:
        self._eager_reads = self.hardware.timing.still_samples
        self._wake.set()

    @property
    def _link_timeout_s(self) -> float:
        return self.hardware.timing.link_timeout_s * self.gate.speed

    async def _keep_linked(self) -> None:
        while True:
            try:
                async with asyncio.timeout(self._link_timeout_s):
                    await self.hardware.connect()
                if self._owes_stop:
                    with suppress(RefusedError):  # its facts then show whether it is at rest
                        await self._send_stop()
                while True:
                    await self._read()
                    await self._pause()
            except Exception as error:
                self._lose(error)
            finally:
                with suppress(Exception):
                    async with asyncio.timeout(self._link_timeout_s):
                        await self.hardware.close()
            await asyncio.sleep(RECONNECT_S * self.gate.speed)

    async def _read(self) -> None:
        sent, asked_s = self._sent, self.gate.loop.time()
        self._wake.clear()
        self._eager_reads -= 1
        async with asyncio.timeout(self._link_timeout_s):
            self.state = state = await self.hardware.read()
        facts, before, was_at_rest = self.facts_of(state), self.device.facts, self.at_rest
        if facts.quiescent and (self._sending or sent != self._sent or self.device.session):
            facts = facts.but(quiescent=False)
        if self.gate.loop.time() - asked_s > self.hardware.timing.max_age_s * self.gate.speed:
            facts = facts.but(quiescent=None, blockers=(*facts.blockers, _SLOW))
        self._linked, self._seen, self.heard_s = True, sent, asked_s
        self.device.publish(facts)
        self._announce(before)
        if inhibit_of(facts) and not inhibit_of(before) and before.connected and not was_at_rest:
            self.halt_soon()

    def _lose(self, error: Exception) -> None:
        before, cause = self.device.facts, str(error) or type(error).__name__
        if self._linked:
            log.warning("a link is lost", device=self.name, cause=cause)
            self._linked = False
            self._owes_stop |= self.stops_after_link_loss()
            self.device.lost()
        elif self.state is None and not self.device.failure:
            log.warning("a device cannot be reached", device=self.name, cause=cause)
            self.device.failed(f"cannot be reached: {cause}")
        self._announce(before)

    def _announce(self, before: Facts) -> None:
        self._sampled.set()
        self._sampled.clear()
        self.took_sample(before)
        for callback in self.on_sample:
            callback()

    async def _pause(self) -> None:
        """Never shorter than `poll_s`, or samples in a row would say no more than one."""
        timing, speed = self.hardware.timing, self.gate.speed
        await asyncio.sleep(timing.poll_s * speed)
        if self.at_rest and self._eager_reads <= 0:
            rest_s = None if self.gate.steady_links else (timing.idle_poll_s - timing.poll_s) * speed
            with suppress(TimeoutError):
                async with asyncio.timeout(rest_s):
                    await self._wake.wait()

    # Commands

    def check(self, permit: Permit) -> Refusal | None:
        return None if self._linked else Refusal(Reason.DEVICE_DISCONNECTED, "is not connected")

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Encloses whatever may set the hardware to work."""
        self._sending += 1
        self._sent += 1
        try:
            yield
        except RefusedError:
            raise
        except BaseException:
            self.halt_soon()
            raise
        finally:
            self._sending -= 1
            self._sent += 1
            self.refresh()

    async def restore(self) -> None:
        permit = _RestorePermit(self.device, Intent.ACTUATE, "", "restore", "", float("inf"))
        if refusal := permit.claim():
            raise refusal.error()
        with self.sending():
            if self.hardware.resets_faults and inhibit_of(self.device.facts):
                await self.hardware.reset_fault(permit)
            if refusal := permit.lapsed():
                raise refusal.error()
            await self.make_ready(permit)

    # Stopping

    def halt_soon(self) -> None:
        """On the loop's next turn, so that a command that waits can first end with the true cause."""
        self.gate.tell([self._halt])

    def _halt(self) -> None:
        if not self.device.stopping:
            self.own_stops += 1
            self.device.stop()

    async def stop(self) -> None:
        """A stop is safe to repeat, so one whose answer is lost is sent again."""
        self._owes_stop = True
        self.gate.tell(self.on_stop)
        for tries_left in reversed(range(STOP_TRIES)):
            try:
                await self._send_stop()
                return
            except OSError as error:  # a time-out is one too
                if not (tries_left and self._linked):
                    cause = str(error) or "no answer"
                    raise RefusedError(
                        Reason.STOP_UNCONFIRMED, f"did not confirm the stop: {cause}"
                    ) from None

    async def _send_stop(self) -> None:
        async with asyncio.timeout(self._link_timeout_s):
            await self.hardware.stop()
        self._owes_stop = False


AnyUnit = Unit[Any, Any]


class _RestorePermit(Permit):
    """Admission is closed during a restore, which has made the gate's checks itself."""

    def lapsed(self) -> Refusal | None:
        return STOPPING if self.device.stopping or not self.device.recovering else None
