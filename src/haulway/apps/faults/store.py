"""A journal that behaves like a database: a commit takes time, and the server may die in the middle of it."""

import asyncio
import random
from collections.abc import Callable
from enum import StrEnum

from haulway.journal import Commit, Disk, Event, MemoryJournal

COMMIT_S = 0.002, 0.05


class Moment(StrEnum):
    BEFORE = "before a commit"
    AFTER = "after a commit, before its commands leave"
    AMID = "between the commands of one commit"


class SlowJournal(MemoryJournal):
    def __init__(self, disk: Disk, deliver: Callable[[Event], object], dice: random.Random) -> None:
        super().__init__(disk, deliver)
        self._dice = dice
        self._taken: Commit | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._doom: tuple[Moment, Callable[[], object]] | None = None

    def die_at(self, moment: Moment, crash: Callable[[], object]) -> None:
        """At the next commit that somebody waits for. `crash` must make this journal unwritable."""
        self._doom = moment, crash

    def commit(self) -> None:
        if self._timer is None and self.writable:
            self._taken = self._taken or self._take()
            self._timer = asyncio.get_running_loop().call_later(self._dice.uniform(*COMMIT_S), self._finish)

    def set_writable(self, writable: bool) -> None:
        self._due = False
        super().set_writable(writable)

    def _finish(self) -> None:
        commit, self._timer = self._taken, None
        if commit is None or not self.writable:
            return
        self._taken, self._due = None, False
        moment, crash = self._doom if self._doom and commit.callbacks else (None, None)
        if moment is not Moment.BEFORE:
            self._write(commit)
        told = len(commit.callbacks)
        if moment:
            told = self._dice.randint(1, told) if moment is Moment.AMID else 0
        for callback in commit.callbacks[:told]:
            callback()
        if crash:
            crash()
        elif self._records or self._events or self._callbacks:
            self._commit_soon()
