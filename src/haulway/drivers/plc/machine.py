"""A lift or a conveyor towards the safety gate: its facts, its stop, and one command at a time.

Rules:
- An order is admitted, stored, and only then written, with a last look at its permit as it leaves.
- An order without an answer is written again under the same number while it is still wanted and admitted.
  Otherwise it is withdrawn. Either way the PLC ends it, so it is never guessed at.
- A stop ends the order for good. What was left undone is a new order, from the facts as they are then.
- A halt is repeated until the PLC shows that it has dropped `enabled`. Until then nothing else is written.
- A stop counts only on values that the PLC's program has refreshed since: frozen ones may look still too.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from haulway.drivers.plc.channel import Channel, Record
from haulway.drivers.plc.handshake import Command, Order, Progress, Result
from haulway.drivers.plc.link import Link, Values
from haulway.drivers.plugin import AlarmBell
from haulway.errors import RefusedError
from haulway.flow.ports import CarrierNews
from haulway.journal import Journal, committed
from haulway.safety.driver import Descriptor, Driver, Intent
from haulway.safety.facts import Blocker, Facts, Remedy
from haulway.safety.gate import SafetyGate
from haulway.safety.leases import SERVER
from haulway.safety.permits import Permit
from haulway.safety.reasons import Reason, Refusal

REPEAT_S = 1.0
PATIENCE_S = 10.0  # for an answer, and on top of twice a command's proper time
STOP_TIMEOUT_S = 15.0

_HALTING = Refusal(Reason.SYSTEM_STOPPING, "has not confirmed its stop yet")
_BUSY = Refusal(Reason.CONTROL_BUSY, "is carrying out a command")


@dataclass(frozen=True, slots=True)
class Surroundings:
    journal: Journal
    gate: SafetyGate
    news: CarrierNews
    alarms: AlarmBell
    links: dict[str, Link]  # by device
    stored: dict[str, Record]


class Machine(Driver):
    def __init__(self, name: str, kind: str, prefixes: tuple[str, ...], around: Surroundings) -> None:
        self.name, self.around = name, around
        self.link = link = around.links[name]
        self.loop = around.gate.loop
        self.channels = [Channel(name, prefix, link, around.journal, around.stored) for prefix in prefixes]
        descriptor = Descriptor(
            name, kind, max_age_s=link.max_age_s, stop_timeout_s=STOP_TIMEOUT_S, resets_faults=True
        )
        self.device = around.gate.register(descriptor, self)
        self._halted = asyncio.Event()  # clear from a wish to halt until the PLC has confirmed it
        self._halted.set()
        self._halt_timer: asyncio.TimerHandle | None = None
        self._rest_timer: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()
        self._seen = self._due = self._closed = False
        self._halt_was_blind = False  # it was last written while the link was offline
        link.watch(name, self._advance)
        link.on_scan.append(self._sample)
        self.device.watch(self.advance_soon)

    @abstractmethod
    def wanted(self, channel: Channel, order: Order) -> bool | None:
        """Whether an order that is under way still serves a purpose. None until flow has spoken."""

    @abstractmethod
    def ended(self, channel: Channel, order: Order, result: Result | None) -> None:
        """None if the PLC no longer knows the order."""

    @abstractmethod
    def duration_s(self, order: Order) -> float: ...

    @abstractmethod
    def report(self) -> None: ...

    @abstractmethod
    def plan(self) -> None:
        """Called only while the link is online and no halt is pending."""

    @property
    def signals(self) -> Values:
        return self.link.values[self.name]

    def close(self) -> None:
        self._closed = True
        for timer in (self._halt_timer, self._rest_timer, *(channel.timer for channel in self.channels)):
            if timer:
                timer.cancel()

    # Towards the gate

    def refresh(self) -> None:
        self.link.after_scan(self._sample)

    def check(self, permit: Permit) -> Refusal | None:
        if not self.link.online:
            return Refusal(Reason.DEVICE_DISCONNECTED, self.offline())
        return None if self._halted.is_set() else _HALTING

    async def stop(self) -> None:
        while True:  # the gate bounds the wait, and the next stop ends this one
            self.halt()
            await self._halted.wait()
            alive = asyncio.Event()
            self.link.after_heartbeat(alive.set)
            await alive.wait()
            if self.link.online and not self.signals["enabled"]:
                return

    async def restore(self) -> None:
        if self.link.online and self.signals["fault"]:
            # Recovery has been admitted already, and keeps every other command away.
            channel = await self._channel_after_fault()
            order = channel.begin(Command.RESET, 0, "")
            try:
                await committed(self.around.journal)
            except asyncio.CancelledError:  # nothing else would ever write it, or end it
                if channel.order is order and not self._closed:
                    channel.end()
                    self.advance_soon()
                raise
            if channel.order is order and not self._closed:
                self._write(channel, order, None)
            await self._until(lambda: channel.order is not order)

    async def reset_fault(self, principal: str) -> None:
        """Raises RefusedError if the fault is still there. The machine stays disabled."""
        if self.link.online and not self.signals["fault"]:
            return
        channel = await self._channel_after_fault()
        if refusal := self.give(channel, Command.RESET, owner=principal):
            raise refusal.error(self.name)
        order = channel.order
        await self._until(lambda: channel.order is not order)
        if self.signals["fault"]:
            raise RefusedError(
                Reason.DEVICE_FAULT, f"{self.name} still has fault {int(self.signals['fault'])}"
            )

    def free_channel(self) -> Channel:
        if not self.link.online:
            raise RefusedError(Reason.DEVICE_DISCONNECTED, f"{self.name} {self.offline()}")
        if any(channel.busy for channel in self.channels):
            raise _BUSY.error(self.name)
        return self.channels[0]

    async def _channel_after_fault(self) -> Channel:
        """A fault ends the command under way, but a scan may show the fault before it shows that."""
        await self._until(lambda: not self.link.online or not any(one.busy for one in self.channels))
        return self.free_channel()

    async def _until(self, reached: Callable[[], bool]) -> None:
        try:
            async with asyncio.timeout(PATIENCE_S * self.around.gate.speed):
                while not reached():
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise RefusedError(Reason.DEVICE_UNAVAILABLE, f"{self.name} did not answer in time") from None

    def offline(self) -> str:
        return f"is cut off: {self.link.title} {self.link.why}"

    def _sample(self) -> None:
        if not self._closed:
            self.device.publish(self._facts())

    def _facts(self) -> Facts:
        if not self.link.online:
            cut_off = Blocker(Reason.DEVICE_DISCONNECTED, self.offline(), remedy=Remedy.REFRESH_ONLY)
            return Facts(connected=False, blockers=(cut_off,))
        signals, blockers = self.signals, []
        if signals["fault"]:
            blockers.append(Blocker(Reason.DEVICE_FAULT, f"has fault {int(signals['fault'])}"))
        if not signals["automatic"]:
            blockers.append(Blocker(Reason.DEVICE_NOT_READY, "is not in automatic mode"))
        at_work = signals["moving"] or any(channel.busy for channel in self.channels)
        return Facts(
            connected=True,
            ready=bool(signals["automatic"]),
            quiescent=not at_work and self._halted.is_set(),
            moving=bool(signals["moving"]),
            enabled=bool(signals["enabled"]),
            emergency_stop=bool(signals["emergency_stop"]),
            protective_stop=False,
            fault=bool(signals["fault"]),
            blockers=tuple(blockers),
        )

    # Following the PLC

    def advance_soon(self) -> None:
        if not self._due:
            self._due = True
            self.loop.call_soon(self._advance)

    def _advance(self) -> None:
        self._due = False
        if self._closed:
            return
        if self.link.online:
            if not self._seen:
                self._adopt()
            for channel in self.channels:
                self._follow(channel)
            if not self._halted.is_set():
                self._press_halt()
            self._raise_alarms()
        # Only a scan is a sample: a change of errands must not make old facts look fresh.
        if self._seen and (facts := self._facts()) != self.device.facts:
            self.device.publish(facts)
        self.report()
        self._changed.set()
        if self.link.online and self._halted.is_set() and not self._rest_timer:
            self.plan()

    def _adopt(self) -> None:
        self._seen = True
        ours = [channel for channel in self.channels if channel.progress() is not Progress.FORGOTTEN]
        if ours or not self.signals["automatic"]:
            self.device.adopt(ours[0].record.errand if ours else "manual mode")
        if self.device.hold and self.signals["enabled"]:  # the last server's stop never got through
            self.halt()

    def _follow(self, channel: Channel) -> None:
        order = channel.order
        if order is None or not channel.written:
            if channel.read("ack") != channel.read("done") and self._halted.is_set():
                self.device.unaccounted("is carrying out a command that this server did not give")
            if order and self.wanted(channel, order) is False:
                channel.end()
            return
        progress = channel.progress()
        if progress in (Progress.ENDED, Progress.FORGOTTEN):
            self._conclude(channel, order, progress)
        elif self.wanted(channel, order) is False and self.around.journal.writable:
            self._halted.clear()
        elif progress is Progress.RUNNING and not channel.acknowledged:
            channel.acknowledged = True
            channel.cancel_timer()
            limit_s = 2 * self.duration_s(order) + PATIENCE_S * self.around.gate.speed
            channel.timer = self.loop.call_later(
                limit_s, self._overdue, "has not finished its command in time"
            )
        elif progress is Progress.UNANSWERED and (channel.acknowledged or not channel.timer):
            channel.acknowledged = False
            self._repeat_later(channel, order, 0)

    def _conclude(self, channel: Channel, order: Order, progress: Progress) -> None:
        code = channel.read("result")
        result = Result(code) if progress is Progress.ENDED and code in list(Result) else None
        channel.end()
        self.around.alarms.clear("machine_overdue", self.name)
        if progress is Progress.FORGOTTEN:
            self.device.reconnected()
            self._follow(channel)
        if result is not Result.DONE and self._halted.is_set():
            self._rest()
        self.ended(channel, order, result)

    def _rest(self) -> None:
        """Without a pause, an order that fails at once would be given again in an endless loop."""
        self._rest_timer = self._rest_timer or self.loop.call_later(REPEAT_S, self._rested)

    def _rested(self) -> None:
        self._rest_timer = None
        self._advance()

    def _raise_alarms(self) -> None:
        alarms, signals = self.around.alarms, self.signals
        if signals["fault"]:
            cause = f"{self.name} has fault {int(signals['fault'])}"
            alarms.sound(
                "machine_fault", self.name, cause, "Remove the cause on the spot, then reset the fault."
            )
        elif signals["emergency_stop"]:
            cause = f"an emergency stop or a guard of {self.name} is open"
            alarms.sound("machine_fault", self.name, cause, "Release it on the spot.")
        else:
            alarms.clear("machine_fault", self.name)

    def _overdue(self, what: str) -> None:
        remedy = "Look at the machine and at its PLC's program."
        self.around.alarms.sound("machine_overdue", self.name, f"{self.name} {what}", remedy)

    # Commanding

    def give(
        self, channel: Channel, command: Command, target: int = 0, errand: str = "", owner: str = SERVER
    ) -> Refusal | None:
        """None means that the order is admitted, and leaves after the next commit."""
        if not self._halted.is_set():
            return _HALTING
        intent = Intent.RESET_FAULT if command is Command.RESET else Intent.ACTUATE
        permit = self.device.admit(intent, errand, owner=owner)
        if isinstance(permit, Refusal):
            return permit
        if channel.read("ack") == 0 and command in (Command.TAKE_IN, Command.HAND_OUT):
            command = Command.CONTINUE
        order = channel.begin(command, target, errand)
        self.around.journal.after_commit(partial(self._dispatch, channel, order, permit))
        return None

    def _dispatch(self, channel: Channel, order: Order, permit: Permit) -> None:
        if self._closed or channel.order is not order:
            return
        # The PLC may have restarted during the commit, and flow may have changed its mind.
        stale = channel.progress() is not Progress.UNANSWERED or self.wanted(channel, order) is False
        if stale or permit.dispatch(partial(self._write, channel, order, permit)):
            channel.end()
            if not stale:
                self._rest()
            self.advance_soon()

    def _write(self, channel: Channel, order: Order, permit: Permit | None, attempts: int = 0) -> None:
        def allowed() -> bool:
            current = (
                channel.order is order and self._halted.is_set() and self.wanted(channel, order) is not False
            )
            return current and (not permit.lapsed() if permit else self.around.journal.writable)

        channel.written = True
        self._repeat_later(channel, order, attempts)
        self.link.write(self.name, channel.frame(order, run=order.command is not Command.RESET), allowed)

    def _repeat_later(self, channel: Channel, order: Order, attempts: int) -> None:
        channel.cancel_timer()
        repeat: Callable[[], None] = partial(self._repeat, channel, order, attempts + 1)
        channel.timer = self.loop.call_later(REPEAT_S * self.around.gate.speed, repeat)

    def _repeat(self, channel: Channel, order: Order, attempts: int) -> None:
        channel.timer = None
        if not self.link.online or not self._halted.is_set() or channel.progress() is not Progress.UNANSWERED:
            return
        if attempts * REPEAT_S >= PATIENCE_S:
            self._overdue("does not acknowledge its command")
        intent = Intent.RESET_FAULT if order.command is Command.RESET else Intent.ACTUATE
        permit = self.device.admit(intent, channel.record.errand if order.moves_pallet else "")
        admitted = permit if isinstance(permit, Permit) and self.wanted(channel, order) else None
        if admitted and not admitted.dispatch(partial(self._write, channel, order, admitted, attempts)):
            return
        if self.around.journal.writable:
            self.halt()
        else:
            self._repeat_later(channel, order, attempts)

    def halt(self) -> None:
        """Ends whatever the machine is doing or has been sent. It needs neither the gate nor the store."""
        self._halted.clear()
        for channel in self.channels:
            if channel.order and not channel.written:
                channel.end()
        self._write_halt()
        self.advance_soon()

    def _press_halt(self) -> None:
        if self.signals["enabled"] or any(channel.busy for channel in self.channels):
            if self._halt_timer is None or self._halt_was_blind:
                self._write_halt()
            return
        if self._halt_timer:
            self._halt_timer.cancel()
            self._halt_timer = None
        self._halted.set()

    def _write_halt(self) -> None:
        if self._closed:
            return
        self._halt_was_blind = not self.link.online
        self.link.switch_off(self.name)
        for channel in self.channels if self.link.online else ():
            if channel.order and channel.written and channel.progress() is Progress.UNANSWERED:
                self.link.write(self.name, channel.frame(channel.order, run=False))
        if self._halt_timer:
            self._halt_timer.cancel()
        self._halt_timer = self.loop.call_later(REPEAT_S * self.around.gate.speed, self._halt_again)

    def _halt_again(self) -> None:
        self._halt_timer = None
        if not self.link.online:
            self._write_halt()
        self._advance()
