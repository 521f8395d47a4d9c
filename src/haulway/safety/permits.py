"""Leave to send one command.

Rules:
- A permit is used once, and dies with the device's epoch, its owner or its deadline. So the server's own
  commands cannot be replayed, though nothing is remembered of them.
- `claim` is where a command and a stop are put in order. It never waits, so a stop comes either before it,
  and the command is refused, or after it, and the command is stopped with the rest.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from haulway.errors import RefusedError
from haulway.safety.driver import Intent
from haulway.safety.events import describe
from haulway.safety.policy import NO_STORE, SAFETY_LANE, judge
from haulway.safety.reasons import Reason, Refusal

if TYPE_CHECKING:
    from haulway.safety.device import Device

Result = TypeVar("Result")
DEFAULT_VALID_S = 5.0
VALID_LIMIT_S = 60.0

_USED = Refusal(Reason.REPLAY, "has already used this permit")
LATE = Refusal(Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH, "was not sent the command in time")
RECONNECTED = Refusal(Reason.GENERATION_MISMATCH, "has reconnected since")
_OVERTAKEN = Refusal(Reason.EPOCH_MISMATCH, "was stopped or changed its state since")
_TAKEN = Refusal(Reason.CONTROL_BUSY, "was taken over by someone else")


class Permit:
    __slots__ = (
        "_granted",
        "_used",
        "authority",
        "command_id",
        "deadline_s",
        "device",
        "epoch",
        "generation",
        "intent",
        "method",
        "owner",
    )

    def __init__(
        self, device: "Device", intent: Intent, command_id: str, method: str, owner: str, deadline_s: float
    ) -> None:
        self.device = device
        self.intent = intent
        self.command_id = command_id
        self.method = method
        self.owner = owner
        self.deadline_s = deadline_s
        self.epoch = device.epoch
        self.generation = device.generation
        self.authority = device.control.generation
        self._used = self._granted = False

    def lapsed(self) -> Refusal | None:
        """Why it no longer holds. A driver that waits before it sends asks again at the last moment."""
        device = self.device
        if self.intent in SAFETY_LANE:
            return None
        if self.generation != device.generation:
            return RECONNECTED
        if refusal := judge(device, self.intent, self.owner):
            return refusal
        if self.epoch != device.epoch:
            return _OVERTAKEN
        if self.authority != device.control.generation and device.rules[self.intent].takes_control:
            return _TAKEN
        return LATE if device.gate.loop.time() > self.deadline_s else None

    def claim(self) -> Refusal | None:
        """Uses the permit up. After None, the command must begin before the loop's next turn."""
        device = self.device
        refusal: Refusal | None
        if self._used:
            refusal = _USED
        elif self.intent in SAFETY_LANE:
            refusal = None
            if self.intent is Intent.STOP:
                device.void_permits(Refusal(Reason.SYSTEM_STOPPING, "was told to stop"))
        else:
            refusal = self.lapsed() or self._final_check()
        self._used, self._granted = True, self._granted or refusal is None
        device.count(self.intent, refusal, self.command_id)
        return refusal

    def _final_check(self) -> Refusal | None:
        try:
            refusal = self.device.driver.check(self)
        except Exception as error:
            return Refusal(Reason.INTERNAL_ERROR, f"{describe(error)} in its final check")
        # A check may come upon news and publish it.
        return refusal or (None if self.epoch == self.device.epoch else self.lapsed())

    def dispatch(self, submit: Callable[[], object]) -> Refusal | None:
        """Calls `submit`, which must not wait, and raises RefusedError only if nothing left.

        Any other exception leaves the outcome unknown, and puts the device in quarantine.
        """
        if refusal := self.claim():
            return refusal
        try:
            submit()
        except RefusedError as error:
            return Refusal.of(error)
        except Exception as error:
            detail = describe(error)
            self.device.quarantine(self.command_id, detail, self.method)
            return Refusal(Reason.OUTCOME_UNKNOWN, detail)
        return None

    async def in_thread(self, call: Callable[[], Result]) -> Result:
        """Runs a blocking command on the device's command thread, unless it lapsed while it was queued."""
        device = self.device
        if not self._granted and (refusal := self.claim()):
            raise refusal.error()
        if self.intent in SAFETY_LANE:
            return await device.in_thread(call, stop=self.intent is Intent.STOP)

        def checked() -> Result:
            # Off the loop, only plain reads are safe. A stop just after them finds this thread busy.
            if self.epoch != device.epoch:
                raise _OVERTAKEN.error()
            if device.gate.loop.time() > self.deadline_s:
                raise LATE.error()
            if not device.gate.journal.writable:  # also a frozen leader that has just woken up
                raise NO_STORE.error()
            return call()

        return await device.lane("command").run(checked)
