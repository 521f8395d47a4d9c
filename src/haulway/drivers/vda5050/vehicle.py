"""One VDA 5050 vehicle as flow's carrier: errands become goals for traffic, and routes become orders.

Rules:
- After every piece of news, `changed` looks at the whole situation again. Nothing waits in a coroutine.
- A vehicle that cannot work is halted in traffic and unavailable to flow, both for the one reason in `why`.
- An errand is sent to the vehicle at most once. Its attempt is stored with the order that carries it.
- Flow hears of a pick or drop before it hears of the load that this has changed.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from haulway.backoff import back_off_s
from haulway.drivers.mqtt.link import Link
from haulway.drivers.vda5050.channel import LISTED_ACTIONS, Channel
from haulway.drivers.vda5050.charging import Charging
from haulway.drivers.vda5050.handling import Attempt, Outcome
from haulway.drivers.vda5050.headway import Headway
from haulway.drivers.vda5050.options import Options
from haulway.drivers.vda5050.orders import RunningOrder, limits_of
from haulway.drivers.vda5050.states import hindrance, works
from haulway.drivers.vda5050.steering import Record, Steering
from haulway.drivers.vda5050.troubles import Troubles
from haulway.drivers.vda5050.whereabouts import Whereabouts
from haulway.drivers.vda5050.wording import Wording
from haulway.drivers.vda5050.writing import OrderWriter
from haulway.flow.alarms import Alarms
from haulway.flow.ports import CarrierNews, CarrierReport, Errand, Handling, Stage
from haulway.journal import Journal
from haulway.safety import Reason, SafetyGate
from haulway.traffic.mover import Mover
from haulway.traffic.ports import Goal, Urge
from haulway.vda5050.codec import Codec
from haulway.vda5050.model import State

BLOCKED_S = 10.0  # a protective field that stays violated this long is an obstacle, not a passer-by
FIRST_BACK_OFF_S = 1.0
MAX_BACK_OFF_S = 60.0
ID_DIGITS = 13  # milliseconds since 1970


@dataclass(frozen=True, slots=True)
class Surroundings:
    journal: Journal
    gate: SafetyGate
    news: CarrierNews
    alarms: Alarms
    link: Link
    wall_s: Callable[[], float]


class Vehicle:
    def __init__(
        self,
        codec: Codec,
        record: Record,
        wording: Wording,
        options: Options,
        mover: Mover,
        around: Surroundings,
    ) -> None:
        self.serial = codec.serial
        self.record = record
        self.wording = wording
        self.mover = mover
        self.channel = Channel(codec, around.link, around.wall_s, record.last_id)
        self.steering = Steering(self.channel, record, options, around.journal, around.gate, self)
        self.whereabouts = Whereabouts(self.steering, mover, wording, options)
        self.errands: list[Errand] | None = None  # until flow has spoken
        self.why = "has not reported yet"  # it cannot work
        self.failures = 0  # orders in a row that it would not follow
        self.failure = ""
        self.locating = False  # a person is setting its position
        self.charging = Charging(self.steering, around.gate.speed)
        self.headway = Headway(wording.fleet, around.gate.speed)
        self._troubles = Troubles(self, around.alarms, around.gate.speed)
        self._writer = OrderWriter(self.steering, wording, options.horizon_nodes)
        self._news = around.news
        self._speed = around.gate.speed
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._halted: str | None = None  # as last told to traffic
        self._loaded: bool | None = None  # the same
        self._report: tuple[str, bool | None, bool] | None = None
        self._followed: State | None = None
        self._recalled: Attempt | None = None  # to be cancelled, if a new state shows that it has not begun
        self._blocked_s = math.inf
        self._back_off_until_s = -math.inf
        mover.on_change = self.changed

    def close(self) -> None:
        self._closed = True
        self.steering.close()
        if self._timer:
            self._timer.cancel()

    # Messages

    def on_connection(self, payload: bytes) -> None:
        if not self.channel.take_connection(payload):
            self.steering.lost()
            self.changed()

    def on_factsheet(self, payload: bytes) -> None:
        self.channel.take_factsheet(payload)
        self.steering.limits = limits_of(self.channel.factsheet)
        self.changed()

    # What flow asks

    def direct(self, errands: Sequence[Errand]) -> None:
        spoken, self.errands = self.errands is not None, list(errands)
        attempt, first = self._open_attempt(), errands[0] if errands else None
        if attempt and not (first and first.command_id == attempt.command_id and first.stage is Stage.GO):
            self.steering.withdraw("had its errand taken back")
            self._halt("is being stopped")
        elif first and (attempt := self._attempt_at(first.command_id)) and attempt.outcome:
            self._loop.call_soon(self._tell, attempt)
        self._set_goals()
        if not spoken or self.record.withdrawing:
            self._loop.call_soon(self.changed)

    def recall(self, command_id: str) -> bool:
        if attempt := self._attempt_at(command_id):
            if attempt.outcome is None and not attempt.began:
                if self.why and self.channel.alive:
                    self.steering.withdraw(self.why)  # the refusal that follows lets the work go to another
                elif self.channel.alive and self._recalled is not attempt:
                    # The next state decides: a station may see a pallet move before a state that says so arrives.
                    self._recalled = attempt
                    self.channel.ask()
            return attempt.outcome is Outcome.REFUSED
        ids = [errand.command_id for errand in self.errands or ()]
        if self.errands and command_id in ids:
            # Cut, not filtered: the errand behind it must not move up before flow has directed anew.
            del self.errands[ids.index(command_id) :]
            self._set_goals()
        return True

    def bound_for(self) -> tuple[str, float] | None:
        return self.mover.bound_for()

    # What steering tells

    def passed(self, order: RunningOrder) -> None:
        self.whereabouts.passed(order)
        if len(order.route) == 1:
            self.failures = 0

    def came_to_rest(self, state: State, cause: str) -> None:
        self._halt(cause)
        self.whereabouts.came_to_rest()
        if attempt := self._open_attempt():
            self._settle(
                attempt, *attempt.judge_at_rest(state, f"it {cause}" if cause[:4] != "its " else cause)
            )

    def failed(self, cause: str) -> None:
        pause_s = back_off_s(self.failures, FIRST_BACK_OFF_S, MAX_BACK_OFF_S)
        self.failures, self.failure = self.failures + 1, cause
        self._back_off_until_s = self._loop.time() + pause_s * self._speed

    def changed(self) -> None:
        if self._closed:
            return
        state = self.channel.state if self.channel.alive else None
        if state and state is not self._followed:
            self._followed = state
            self._follow(state)
        if state and self.steering.device.outage and self.record.order and hindrance(state) and works(state):
            # It must not set off by itself once it is mended, and can return to service only at rest.
            self.steering.withdraw("was taken out of service")
        why = self.why = self._why_not(state)
        self._halt(why)
        if state and not why and self.steering.free:
            self._drive(state)
        self._tell_flow(state)
        if (
            why
            or self.mover.unadmitted
            or self.mover.stuck
            or self.failures
            or self.charging.starts
            or self._troubles.sounding
            or self._blocked_s < math.inf
        ):
            self.wake(self._troubles.review())

    # What people say

    def confirm_gone(self) -> None:
        """Should it come back with its order, that is cancelled at once."""
        self.steering.withdraw("was confirmed gone")
        self.whereabouts.forget()
        if attempt := self._open_attempt():
            self._settle(attempt, Outcome.IN_DOUBT, f"was taken away during its {attempt.handling.value}")
        self.mover.remove()
        self._halted = None
        self.changed()

    def locate_again(self) -> None:
        self.whereabouts.forget()
        self._followed = None
        self.changed()

    # Errands

    def _open_attempt(self) -> Attempt | None:
        attempts = self.record.attempts
        return attempts[-1] if attempts and attempts[-1].outcome is None else None

    def _attempt_at(self, command_id: str) -> Attempt | None:
        for attempt in self.record.attempts:
            if attempt.command_id == command_id:
                return attempt
        return None

    def _outcome(self, errand: Errand) -> Outcome | None:
        attempt = self._attempt_at(errand.command_id)
        return attempt.outcome if attempt else None

    def _set_goals(self) -> None:
        site, fleet, goals = self.wording.site, self.wording.fleet, []
        for errand in self.errands or ():
            outcome, picks = self._outcome(errand), errand.handling is Handling.PICK
            if outcome is Outcome.HANDLED:
                continue
            docks = site.docks(fleet.name, errand.station)
            if outcome:  # it stays, and gives way, until flow knows what is next
                goals.append(Goal(errand.command_id, docks, Urge.AT))
                break
            dwell_s = fleet.pick_s if picks else fleet.drop_s
            goals.append(
                Goal(errand.command_id, docks, Urge(errand.stage), dwell_s, picks, due_s=errand.due_s)
            )
        self.mover.direct(goals)

    def _settle(self, attempt: Attempt, outcome: Outcome, why: str) -> None:
        attempt.outcome, attempt.why = outcome, why
        if outcome is not Outcome.REFUSED:  # in doubt, it needs the room of a loaded one
            self.record.loaded = outcome is Outcome.IN_DOUBT or attempt.handling is Handling.PICK
        self.steering.save()
        if outcome is Outcome.HANDLED:
            self.failures = 0
            if self.record.anchor:
                self.mover.advance(attempt.step)
        self._set_goals()
        self._tell(attempt)

    def _tell(self, attempt: Attempt) -> None:
        if self._closed:
            return
        if attempt.outcome is Outcome.HANDLED:
            self._news.handled(self.serial, attempt.command_id)
        elif attempt.outcome is Outcome.REFUSED:
            self._news.refused(self.serial, attempt.command_id, attempt.why)
        else:
            self._news.in_doubt(self.serial, attempt.command_id, attempt.why)

    def _carries(self, state: State) -> bool:
        """For its footprint. Flow's word counts too: a vehicle may not report loads, or may have rebooted."""
        for errand in self.errands or ():
            if (outcome := self._outcome(errand)) is not Outcome.HANDLED:
                return bool(state.loads) or errand.handling is Handling.DROP or outcome is Outcome.IN_DOUBT
        return self.record.loaded if state.loads is None else bool(state.loads)

    # The pass

    def _follow(self, state: State) -> None:
        attempt = self._open_attempt()
        if attempt and not self.record.withdrawing and attempt.finished(state):
            if attempt.load_agrees(state) is False:  # judged by a later state, since a load sensor may lag
                self.steering.withdraw(f"finished its {attempt.handling.value}")
            else:
                self._settle(attempt, Outcome.HANDLED, "")
        elif attempt and attempt is self._recalled and not attempt.began:
            self.steering.withdraw("had its errand taken back")
        loaded, anchor = self._carries(state), self.record.anchor
        self.whereabouts.follow(state, loaded)
        if self.record.anchor is not anchor:
            self._halted = None  # placing ends a halt
        if loaded != self._loaded and not self._open_attempt():
            self._loaded = loaded
            self.mover.set_loaded(loaded)
        self.mover.set_battery(state.battery.charge_percent)
        excused = state.safety_state.field_violation or bool(hindrance(state) or self.record.withdrawing)
        self.headway.note(state, self._loop.time(), excused=excused)
        if not state.safety_state.field_violation:
            self._blocked_s = math.inf
        elif self._blocked_s == math.inf:
            self._blocked_s = self._loop.time() + BLOCKED_S * self._speed
            self.wake(self._blocked_s)

    def _why_not(self, state: State | None) -> str:
        record, channel, now_s = self.record, self.channel, self._loop.time()
        if self.mover.gone:
            return "is gone from the roadmap"
        if state is None:
            if not channel.link.connected:
                return "cannot be reached, as the server has no link to the broker"
            if channel.hibernates:
                return "hibernates"
            if channel.unreadable:
                return f"sends states that cannot be read ({channel.unreadable})"
            return "is silent" if channel.state else "has not reported yet"
        if why := hindrance(state):
            return why
        if record.withdrawing:
            return "is being stopped"
        if self.locating:
            return "is being told its position"
        refusal = self.steering.device.why_not()
        if refusal and refusal.reason is not Reason.PROTECTIVE_STOP_ACTIVE:
            return refusal.detail
        if now_s >= self._blocked_s:
            return "has something in its protective field"
        if self.headway.lacking:
            return self.headway.lacking
        if record.anchor is None:
            return self.whereabouts.trouble or "does not stand at a known place"
        if now_s < self._back_off_until_s:
            self.wake(self._back_off_until_s)
            return self.failure
        if self.steering.limits.id_length < ID_DIGITS:
            return (
                f"takes ids of only {self.steering.limits.id_length:g} characters, and {ID_DIGITS} are needed"
            )
        return "waits for dispatch to start" if self.errands is None else ""

    def _halt(self, why: str) -> None:
        if why != self._halted and not self.mover.gone:
            self._halted = why
            if why:
                self.mover.halt(why)
            else:
                self.mover.resume()

    def _drive(self, state: State) -> None:
        if self._open_attempt() or state.safety_state.field_violation:
            return
        route, order = self.mover.route(), self.record.order
        leaving = route.released > route.passed
        if self.mover.charging and not leaving and not (order and order.has_horizon):
            self.wake(self.charging.start(state))
        elif (again_s := self.charging.stop(state, leaving=leaving)) is not None:
            self.wake(again_s)
        elif (leaving or (order and order.has_horizon)) and (pose := self.whereabouts.pose(state)):
            errand = next(
                (each for each in self.errands or () if self._outcome(each) is not Outcome.HANDLED), None
            )
            may_start = errand and errand.stage is Stage.GO and not self._attempt_at(errand.command_id)
            self._writer.write(route, errand if may_start else None, state, pose)
        crowded = len(state.action_states) > LISTED_ACTIONS and not leaving and self.steering.free
        if crowded and (pose := self.whereabouts.pose(state)):
            self._writer.clear_actions(route, state, pose)

    def _tell_flow(self, state: State | None) -> None:
        loaded = None
        if state and state.loads is not None:
            # A load sensor trips somewhere in the middle of a pick.
            loaded = self._report[1] if self._report and self._open_attempt() else bool(state.loads)
        why = self.why or ("" if self.errands else self.mover.unadmitted)  # it ends the work that it has
        report = why, loaded, self.mover.wants_rest
        if report != self._report:
            self._report = report
            self._news.carrier_changed(self.serial, CarrierReport(not why, *report))

    def wake(self, at_s: float) -> None:
        if at_s < (self._timer.when() if self._timer else math.inf):
            if self._timer:
                self._timer.cancel()
            # The floor keeps a timer that fires a rounding error early from firing for ever.
            self._timer = self._loop.call_at(max(at_s, self._loop.time() + 0.001), self._woken)

    def _woken(self) -> None:
        self._timer = None
        if self._loop.time() < self._blocked_s:
            self.wake(self._blocked_s)
        self.changed()
