"""The cell's side of its link to a site: the station interlock, and the hold after the site's stop.

Rules:
- The site says its whole wish again and again. An interlocked arm moves only while the last word was CLEAR and
  is recent. So it starts locked, and locks when the site falls silent.
- While a vehicle waits, the arms take no new work, but a move, a queue or a session that has begun may end.
  They are then locked, and the vehicle is let in for as long as all of them are proved still.
- An arm that is not at rest while it is locked, or while a vehicle is there, is stopped.
- A word that frees anything counts only if it quotes the last answer's ticket. One that was held up on the
  network can therefore never undo a later one.
"""

import os
from collections.abc import Sequence
from enum import StrEnum, auto
from functools import partial

import msgspec

from haulway.cell.guard import AnyUnit
from haulway.errors import RefusedError
from haulway.safety import Intent, Reason, Refusal, SafetyGate

WORD_LASTS_S = 2.0


class Claim(StrEnum):
    NONE = auto()  # the site interlocks no station with this cell
    CLEAR = auto()
    WANTED = auto()  # a vehicle waits to come in, or has been let in
    OCCUPIED = auto()  # one is there


class SiteWord(msgspec.Struct, frozen=True):
    claim: Claim
    held: bool  # the site has stopped the cell, and has not resumed it
    ticket: str


_SILENT = Refusal(Reason.INTERLOCKED, "has no word from the site that its stations are clear")
_LOCKED = Refusal(Reason.INTERLOCKED, "is locked while a vehicle is at its station")
_WAITING = Refusal(Reason.INTERLOCKED, "takes no new work while a vehicle waits for its station")
_HELD = Refusal(Reason.DISPATCH_HELD, "waits for the site to resume after its stop")


class Interlock:
    def __init__(
        self, gate: SafetyGate, name: str, units: Sequence[AnyUnit], arms: Sequence[AnyUnit]
    ) -> None:
        """`arms` are the interlocked ones."""
        self._gate, self._name, self._units, self._arms = gate, name, units, arms
        self.word_lasts_s = WORD_LASTS_S * gate.speed
        self.ticket = os.urandom(8).hex()
        self._claim = Claim.NONE
        self._locked = self._held = False
        self._heard_s = float("-inf")
        for unit in units:
            unit.device.interlock(partial(self._why_held, unit))
        for arm in arms:
            arm.device.interlock(partial(self._why_locked, arm))
            arm.on_sample.append(partial(self._keep_still, arm))

    def _why_held(self, unit: AnyUnit, intent: Intent) -> Refusal | None:
        """A restore gives power and no motion, and is needed just when the site is held."""
        return _HELD if self._held and intent is Intent.ACTUATE and not unit.device.recovering else None

    def _why_locked(self, arm: AnyUnit, intent: Intent) -> Refusal | None:
        if intent is not Intent.ACTUATE:
            return None
        if self._locked:
            return _LOCKED
        if self._claim is Claim.NONE or self._gate.loop.time() - self._heard_s > self.word_lasts_s:
            return _SILENT
        return _WAITING if self._claim is Claim.WANTED and not (arm.engaged or arm.device.session) else None

    def _keep_still(self, arm: AnyUnit) -> None:
        if self._locked and arm.device.facts.moving:
            arm.halt_soon()

    def hear(self, word: SiteWord) -> bool:
        """Returns whether a vehicle may come in."""
        if word.claim is not Claim.NONE and not self._arms:
            detail = f"the site interlocks stations with {self._name}, whose file needs `interlocked = true`"
            raise RefusedError(Reason.UNSUPPORTED_COMMAND, detail)
        before, current = (self._claim, self._locked, self._held), word.ticket == self.ticket
        self.ticket = os.urandom(8).hex()
        self._held = word.held or (self._held and not current)
        if current or word.claim in (Claim.WANTED, Claim.OCCUPIED):
            self._claim, self._heard_s = word.claim, self._gate.loop.time()
        if self._claim is Claim.CLEAR:
            self._locked = False
        elif self._claim is Claim.OCCUPIED and not self._locked:
            self._locked = True
            for arm in self._arms:
                if not arm.idle:
                    arm.halt_soon()
        elif self._claim is Claim.WANTED and all(arm.idle for arm in self._arms):
            self._locked = True
        self._note(before)
        return self._locked and all(arm.at_rest for arm in self._arms)

    def hold(self) -> None:
        before, self._held = (self._claim, self._locked, self._held), True
        self.ticket = os.urandom(8).hex()
        self._note(before)

    def _note(self, before: tuple[Claim, bool, bool]) -> None:
        if before != (self._claim, self._locked, self._held):
            detail = ", ".join(
                word for word, on in (("arms locked", self._locked), ("held", self._held)) if on
            )
            self._gate.events.record("cell.site", self._name, self._claim.name, detail)
            for unit in self._units:
                unit.device.reconsider()
