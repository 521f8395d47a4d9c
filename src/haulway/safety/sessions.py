"""Streams of setpoints, such as teleoperation. They bypass the ledger and nothing else.

Rules:
- A session has the device to itself, even against other calls by the same principal.
- Sequence numbers rise strictly. A repeated or late setpoint is dropped, and does not feed the watchdog.
- However it ends, the device is stopped with proof. It never comes back: a reconnect opens a new one.
"""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from haulway.errors import RefusedError
from haulway.safety.driver import Intent
from haulway.safety.permits import LATE, RECONNECTED, Permit
from haulway.safety.policy import judge
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.reports import Stopped

if TYPE_CHECKING:
    from haulway.safety.device import Device

WATCHDOG_LIMIT_S = 5.0
_OLD = Refusal(Reason.REPLAY, "has had this or a later setpoint")


class Session:
    def __init__(
        self, device: "Device", principal: str, watchdog_s: float, instance: str, generation: int | None
    ) -> None:
        gate = device.gate
        if not 0 < watchdog_s <= WATCHDOG_LIMIT_S:
            raise RefusedError(
                Reason.INVALID_ARGUMENT, f"a watchdog is above 0 and at most {WATCHDOG_LIMIT_S:g} s"
            )
        gate.expect_instance(instance)
        self.session_id = gate.new_id("session")
        self._owner = f"{principal} {self.session_id}"
        refusal = RECONNECTED if generation not in (None, device.generation) else None
        refusal = refusal or judge(device, Intent.ACTUATE, self._owner)
        device.count(Intent.ACTUATE, refusal, self.session_id)
        if refusal:
            raise refusal.error(device.name)
        self.device = device
        self.principal = principal
        self.sequence = -1
        self.ended: Refusal | None = None
        self._over = asyncio.Event()
        self._watchdog_s = watchdog_s * gate.speed
        self._due_s = gate.loop.time() + self._watchdog_s
        self._timer = gate.loop.call_at(self._due_s, self._watch, self._due_s)
        device.control.take(self._owner)
        device.control.until_s = float("inf")
        device.session = self
        gate.events.record("session.opened", device.name, "REQUESTED", "", self.session_id, principal)

    def send(
        self, sequence: int, valid_for_s: float, submit: Callable[[], object], received_s: float | None = None
    ) -> Refusal | None:
        """Sends one setpoint. `received_s` is when it came in, on the loop's clock."""
        device = self.device
        now_s = device.gate.loop.time()
        if now_s > self._due_s:  # the loop was held up, and the timer has not had its turn
            self._watch(self._due_s)
        if self.ended:
            return self.ended
        if sequence <= self.sequence:
            return _OLD
        self.sequence = sequence
        deadline_s = (now_s if received_s is None else received_s) + valid_for_s * device.gate.speed
        if not now_s < deadline_s:
            return LATE
        permit = Permit(device, Intent.ACTUATE, self.session_id, "setpoint", self._owner, deadline_s)
        refusal = permit.dispatch(submit)
        if refusal is None:
            self._due_s = now_s + self._watchdog_s
        elif refusal.reason not in (Reason.BACKPRESSURE, LATE.reason):
            self.end(refusal)
        return refusal

    def _watch(self, due_s: float) -> None:
        if due_s == self._due_s:
            self.end(Refusal(Reason.WATCHDOG_EXPIRED, "got no setpoint in time"))
        else:
            self._timer = self.device.gate.loop.call_at(self._due_s, self._watch, self._due_s)

    def end(self, why: Refusal | None = None) -> None:
        """Begins the stop at once, so it is safe in a `finally` of a call that is being cancelled."""
        if self.ended:
            return
        device = self.device
        self.ended = why = why or Refusal(Reason.SESSION_ENDED, "has had its session closed")
        self._timer.cancel()
        device.session = None
        device.gate.events.record(
            "session.ended", device.name, why.reason, why.detail, self.session_id, self.principal
        )
        self._stop = device.stop(self.principal)
        self._over.set()

    async def stopped(self) -> Stopped:
        """Waits for the session to end, for whatever cause, and for the verdict on its stop."""
        await self._over.wait()
        return await asyncio.shield(self._stop)
