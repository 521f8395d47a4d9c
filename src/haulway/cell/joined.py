"""The site's side of a cell: one device behind the site's gate, and a door to traffic.

Rules:
- The door is open only on the cell's answer to the present claim. A lost link shuts it.
- Until traffic has spoken, a vehicle is taken to be waiting, so the arms stay locked.
- The cell's clients move it without the site, so motion at the site's start is no surprise.
- After the site's stop, the cell takes no motion until the site resumes.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Callable

from haulway.cell.cell import Cell, CellState
from haulway.cell.guard import Unit
from haulway.cell.interlock import Claim, SiteWord
from haulway.cell.ports import Hardware, Timing
from haulway.errors import RefusedError
from haulway.safety import SERVER, Facts, Reason, SafetyGate, SystemState


class CellLink(Hardware[CellState]):
    timing = Timing(poll_s=0.1, idle_poll_s=0.4, max_age_s=2.0, stop_timeout_s=30.0, still_samples=1)
    claim = Claim.NONE
    answered = Claim.NONE  # what the last sample is the answer to
    _ticket = ""

    @abstractmethod
    async def exchange(self, word: SiteWord) -> CellState: ...

    @abstractmethod
    async def halt(self, *, hold: bool) -> None:
        """Returns on the cell's own proof of standstill."""

    @property
    def _held(self) -> bool:
        device, state = self.device, self.device.gate.state
        stopped = device.stopping and state is not SystemState.SHUTTING_DOWN
        return bool(stopped or device.hold or device.lock or device.latches or state is SystemState.LATCHED)

    async def read(self) -> CellState:
        claim = self.claim
        state = await self.exchange(SiteWord(claim, self._held, self._ticket))
        self._ticket, self.answered = state.ticket, claim
        return state

    async def stop(self) -> None:
        await self.halt(hold=self._held)


class LocalLink(CellLink):
    """To a cell that the site runs itself. It falls silent only with the site."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        cell.interlock.word_lasts_s = float("inf")
        for unit in cell.units.values():
            if unit.device.is_control:
                unit.on_sample.append(lambda: self.changed())
                unit.device.watch(lambda: self.changed())

    async def exchange(self, word: SiteWord) -> CellState:
        return self.cell.exchange(SiteWord(word.claim, word.held, self.cell.interlock.ticket))

    async def halt(self, *, hold: bool) -> None:
        await self.cell.halt(SERVER, hold=hold)


class JoinedCell(Unit[CellLink, CellState]):
    def __init__(self, gate: SafetyGate, name: str, link: CellLink, *, interlocked: bool) -> None:
        super().__init__(gate, name, "cell", link)
        link.claim = Claim.WANTED if interlocked else Claim.NONE
        self.is_open = False
        self.on_change: list[Callable[[str, bool], object]] = []
        self.device.adopt("the work of its own clients")
        self.device.watch(self._changed)
        gate.watch(self._changed)

    def claim(self, claim: Claim) -> None:
        if claim is not self.hardware.claim:
            if claim is Claim.CLEAR:
                self.hardware.answered = Claim.NONE
            self.hardware.claim = claim
            self._changed()

    def _changed(self) -> None:
        self.refresh()
        self._set_door()

    def _set_door(self) -> None:
        link, claims = self.hardware, (Claim.WANTED, Claim.OCCUPIED)
        heard = self.device.fresh and self.device.facts.connected and link.answered in claims
        is_open = bool(heard and link.claim in claims and self.known.admits)
        if is_open != self.is_open:
            self.is_open = is_open
            for changed in self.on_change:
                changed(self.name, is_open)

    def took_sample(self, before: Facts) -> None:
        self._set_door()
        if self.hardware.claim is Claim.WANTED and not self.is_open and not self.gate.steady_links:
            self.refresh()

    def stops_after_link_loss(self) -> bool:
        return False

    async def _send_stop(self) -> None:
        """The cell's proof takes as long as its slowest device. A cell that finds none has still had its stop."""
        try:
            async with asyncio.timeout(self.device.stop_timeout_s):
                await self.hardware.stop()
        except RefusedError as error:
            self._owes_stop = error.reason != Reason.STOP_UNCONFIRMED
            raise
        self._owes_stop = False
