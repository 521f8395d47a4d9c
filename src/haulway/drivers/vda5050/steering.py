"""Gets orders onto one vehicle, and off it again. This is the driver that the safety gate sees.

Rules:
- An order is stored before it is sent, and leaves only through the gate.
- It is sent again, under the same ids, only in answer to a state that proves that it has not arrived.
- Whatever goes wrong (a stop, a rejection, a failed action, a reboot, a hand on the controls, an order that
  should not be there) has one remedy: withdraw. That cancels until the vehicle stands without an order.
  Until then it keeps its whole base; afterwards work starts anew from where it stands.
"""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import msgspec

from haulway.backoff import back_off_s
from haulway.drivers.vda5050.channel import LISTED_AT_MOST, Channel, action_state
from haulway.drivers.vda5050.handling import Attempt
from haulway.drivers.vda5050.options import Options
from haulway.drivers.vda5050.orders import Limits, RunningOrder
from haulway.drivers.vda5050.states import (
    ENDED,
    STEERED_MODES,
    describe,
    facts_of,
    has_order,
    hindrance,
    moves,
    shift,
    works,
)
from haulway.journal import Journal
from haulway.safety import Descriptor, Driver, Intent, Permit, Reason, Refusal, SafetyGate
from haulway.safety.leases import SERVER
from haulway.traffic.ports import Pose
from haulway.vda5050.model import ActionStatus, Error, ErrorLevel, OperatingMode, Order, State

RECORD_KIND = "vda5050.vehicle"
PATIENCE_S = 1.0  # for a state that shows a message
MAX_SENDS = 8
FLIGHT_S = 5.0  # a message that no state has shown after this long is taken as lost
LONGEST_CANCEL_PAUSE_S = 30.0
QUIET_S = 20.0  # a link without heartbeats may have lost the state that would have ended a wait
OVERDUE_S = 60.0  # a vehicle owes a state every 30 s
STILL_M = 0.02  # and radians; localization jitters by less between two states
_BROKEN_OFF = (ActionStatus.FAILED, ActionStatus.RETRIABLE)
_NO_LINK = Refusal(Reason.DEVICE_DISCONNECTED, "is not connected")


class Record(msgspec.Struct):
    """What survives a restart."""

    first_id: int = 0  # orders with ids from here to `last_id` are this server's
    last_id: int = 0
    order: RunningOrder | None = None
    withdrawing: str = ""  # the cause
    attempts: list[Attempt] = []  # the last few, oldest first
    anchor: Pose | None = None  # where it stood or passed last; None while traffic has no route for it
    edge: str | None = None  # the one that it may have stopped on, if it has passed no node since
    loaded: bool = False  # by its last pick or drop, for a vehicle that does not say


class News(Protocol):
    def passed(self, order: RunningOrder) -> None: ...

    def came_to_rest(self, state: State, cause: str) -> None:
        """The order is withdrawn: the vehicle stands, and nothing that was sent can start it."""

    def failed(self, cause: str) -> None:
        """It would not or could not follow an order, which is now being withdrawn."""

    def changed(self) -> None: ...


class Steering(Driver):
    def __init__(
        self,
        channel: Channel,
        record: Record,
        options: Options,
        journal: Journal,
        gate: SafetyGate,
        news: News,
    ) -> None:
        self.channel = channel
        self.record = record
        self.limits = Limits()
        self._journal = journal
        self._news = news
        self._loop = asyncio.get_running_loop()
        self._speed = gate.speed
        self._silent_after_s = options.silent_after_s * gate.speed
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._stored = True
        self._old_errors: list[Error] = []
        # The server before this one may have sent the stored message a moment ago.
        self._sends = int(record.order is not None and not record.order.confirmed)
        self._sent_s = self._loop.time() if self._sends else -math.inf
        self._cancel_id = ""
        self._cancels = 0
        self._cancelled_s = -math.inf
        self._stop_heard = asyncio.Event()
        descriptor = Descriptor(
            channel.codec.serial,
            "vehicle",
            max_age_s=options.silent_after_s if channel.link.real else None,
            stop_timeout_s=options.stop_timeout_s,
            still_samples=2,
        )
        self.device = gate.register(descriptor, self)
        self.device.watch(self.reconsider)

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()

    def save(self) -> None:
        self._journal.put(RECORD_KIND, self.channel.codec.serial, self.record)

    # Sending

    @property
    def free(self) -> bool:
        """The next message may be written."""
        record = self.record
        return not record.withdrawing and (record.order is None or record.order.confirmed)

    def new_order_id(self) -> str:
        order_id = self.channel.new_id()
        self.record.last_id = int(order_id)
        self.record.first_id = self.record.first_id or self.record.last_id
        return order_id

    def submit(self, order: RunningOrder) -> None:
        """For a new order, or the running one after an update."""
        assert self.channel.state is not None
        self.record.order, self.record.last_id = order, self.channel.last_id
        self._sends, self._stored, self._old_errors = 0, False, self.channel.state.errors
        self.save()
        self._journal.after_commit(partial(self._committed, order.message))

    def command(self, intent: Intent, send: Callable[[], object], owner: str = SERVER) -> Refusal | None:
        return self.device.send(intent, send, owner=owner) if self.channel.alive else _NO_LINK

    def _committed(self, message: Order) -> None:
        if not self._closed and self.record.order and self.record.order.message is message:
            self._stored = True
            self._transmit()
            self._arm()

    def _transmit(self) -> None:
        order, channel = self.record.order, self.channel
        if order is None or order.confirmed or not self._stored or self.record.withdrawing:
            return
        if self._sends:
            if channel.heard_s < self._sent_s + PATIENCE_S * self._speed:
                return
            if self._sends >= MAX_SENDS:
                errors = channel.state.errors if channel.state else []
                self._fail("does not take its order" + (f" ({describe(errors[-1])})" if errors else ""))
                return
        elif self._loop.time() < self._sent_s + self.limits.interval_s:
            return
        if not self.device.send(Intent.ACTUATE, lambda: channel.send(order.message), order.message.order_id):
            self._sends += 1
            self._sent_s = self._loop.time()

    def reconsider(self) -> None:
        if not self._closed:
            self._transmit()
            self._news.changed()
            self._arm()

    # Listening

    def on_state(self, payload: bytes) -> None:
        before, record = self.channel.state, self.record
        state = self.channel.take_state(payload)
        if state is None:
            self._news.changed()
            return
        moving = moves(state) or bool(self.device.stopping and before and shift(before, state) > STILL_M)
        if record.attempts and record.attempts[-1].outcome is None and record.attempts[-1].note(state):
            self.save()
        if order := record.order:
            order.confirmed = order.confirmed or order.shown_by(state)
            if order.advance(state):
                self.save()
                self._news.passed(order)
        if not record.withdrawing:
            self._check(state)
        if record.withdrawing:
            self._go_on_withdrawing(state, moving)
        if not self.device.accounted and (
            self._ours(state.order_id) or state.operating_mode not in STEERED_MODES
        ):
            self.device.adopt(state.order_id)
        quiescent = not (moving or record.withdrawing or works(state) or self._in_flight())
        self.device.publish(facts_of(state, moving=moving, quiescent=quiescent))
        self.reconsider()

    def lost(self) -> None:
        if self.channel.alive:
            self.channel.alive = False
            self.device.lost()
            self.reconsider()

    def _ours(self, order_id: str) -> bool:
        digits = order_id.isascii() and order_id.isdigit() and len(order_id) < 20
        return digits and 0 < self.record.first_id <= int(order_id) <= self.record.last_id

    def _in_flight(self) -> bool:
        order = self.record.order
        if order is None or order.confirmed or not self._sends:
            return False
        return self.channel.heard_s < self._sent_s + FLIGHT_S * self._speed

    def _check(self, state: State) -> None:
        order = self.record.order
        if order and order.shown_by(state):
            self._check_progress(order, state)
        elif order and order.awaited_by(state):
            if error := order.rejection([error for error in state.errors if error not in self._old_errors]):
                self._fail(f"rejected its order ({describe(error)})")
            elif state.operating_mode not in STEERED_MODES:
                self.withdraw("was taken over by hand")
        elif has_order(state) and not self.device.outage:
            if not self._ours(state.order_id):
                self.device.unaccounted(
                    f"runs order {state.order_id[:100]!r}, which this server did not give"
                )
            self.withdraw("ran an order that it should not have")
        elif order:
            self.withdraw("has lost its order")

    def _check_progress(self, order: RunningOrder, state: State) -> None:
        if state.operating_mode not in STEERED_MODES and state.operating_mode is not OperatingMode.INTERVENED:
            self.withdraw("was taken over by hand")
        elif order.cleared(state):
            self.withdraw("had its order cleared")
        for action in state.action_states if order.action_ids else ():
            if action.action_status in _BROKEN_OFF and action.action_id in order.action_ids:
                cause = f"its {action.action_type or 'action'} failed"
                if order.handles:  # more often the station's fault than the vehicle's
                    self.withdraw(cause)
                else:
                    self._fail(f"had to stop: {cause}")
        for error in state.errors:
            if error.error_level is ErrorLevel.CRITICAL and error not in self._old_errors:
                self._fail(f"cannot go on ({describe(error)})")

    # Withdrawing

    def _fail(self, cause: str) -> None:
        if not self.record.withdrawing:
            self.withdraw(cause)
            self._news.failed(cause)

    def withdraw(self, cause: str) -> None:
        if not self.record.withdrawing:
            self.record.withdrawing = cause
            self._cancel_id, self._cancels, self._cancelled_s = "", 0, -math.inf
            self.save()
            state = self.channel.state
            if self._in_flight() or (state and has_order(state)):
                self._cancel()
            self._arm()

    def _cancel(self) -> None:
        """Never waits for the store: a stop that is forgotten shows as a cleared order."""
        self._cancel_id = self._cancel_id or self.channel.new_id()
        self._cancels += 1
        self._cancelled_s = self._loop.time()
        self.device.send(Intent.STOP, lambda: self.channel.send_instant("cancelOrder", self._cancel_id))

    def _go_on_withdrawing(self, state: State, moving: bool) -> None:
        cancel, busy = action_state(state, self._cancel_id), has_order(state)
        if cancel or not busy:
            self._stop_heard.set()
        if busy:
            pause_s = back_off_s(self._cancels // 4, PATIENCE_S, LONGEST_CANCEL_PAUSE_S) * self._speed
            if cancel and cancel.action_status in ENDED:  # the order arrived after it
                self._cancel_id = ""
                pause_s *= self._cancels > 1
            elif cancel:
                return
            if self._loop.time() >= self._cancelled_s + pause_s:
                self._cancel()
        elif not (moving or self._in_flight()):
            cause, self.record.withdrawing, self.record.order = self.record.withdrawing, "", None
            self.save()
            self._news.came_to_rest(state, cause)

    # What the gate asks

    def refresh(self) -> None:
        self.channel.ask()

    def check(self, permit: Permit) -> Refusal | None:
        if permit.intent is Intent.STOP:
            return None
        if self.record.withdrawing:
            return Refusal(Reason.STILL_MOVING, "is being stopped")
        return None if self.channel.alive and self.channel.link.connected else _NO_LINK

    async def stop(self) -> None:
        self._stop_heard.clear()
        self.withdraw("was stopped")
        # Also if it seems idle: that is old news.
        if self._cancelled_s < self._loop.time() - PATIENCE_S / 100:
            self._cancel()
        self._news.changed()
        await self._stop_heard.wait()

    # Time

    def _next_question_s(self) -> float:
        channel, order, state = self.channel, self.record.order, self.channel.state
        last_s = max(channel.heard_s, channel.asked_s)
        if channel.alive and self.record.withdrawing:
            return last_s + PATIENCE_S * self._speed
        if channel.alive and order and not order.confirmed and self._sends:
            return max(self._sent_s, channel.asked_s) + PATIENCE_S * self._speed
        if state and len(state.action_states) + len(state.instant_action_states) > LISTED_AT_MOST:
            return last_s + OVERDUE_S * self._speed
        if channel.link.real:
            return last_s + 0.3 * self._silent_after_s
        if not channel.alive or state is None or works(state) or moves(state) or hindrance(state):
            return last_s + QUIET_S
        return last_s + QUIET_S if self.device.hardware_blockers else math.inf

    def _arm(self) -> None:
        due_s, order, now_s = self._next_question_s(), self.record.order, self._loop.time()
        if self.channel.alive and self.channel.link.real:
            due_s = min(due_s, self.channel.heard_s + self._silent_after_s)
        if (
            order
            and not order.confirmed
            and not self._sends
            and self._sent_s + self.limits.interval_s > now_s
        ):
            due_s = min(due_s, self._sent_s + self.limits.interval_s)
        if self._timer and self._timer.when() > due_s:
            self._timer.cancel()
            self._timer = None
        if self._timer is None and due_s < math.inf:
            # The floor keeps a timer that fires a rounding error early from firing for ever.
            self._timer = self._loop.call_at(max(due_s, now_s + 0.001), self._wake)

    def _wake(self) -> None:
        self._timer = None
        channel, now_s = self.channel, self._loop.time()
        if channel.link.real and now_s >= channel.heard_s + self._silent_after_s:
            self.lost()
        if now_s >= self._next_question_s():
            channel.ask()
        self._transmit()
        self._arm()
