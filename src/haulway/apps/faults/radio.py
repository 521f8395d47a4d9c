"""What a bad network does to the messages of one vehicle. Each direction has its own trouble."""

import asyncio
import random
from collections import Counter
from collections.abc import Sequence
from typing import Literal

Trouble = Literal["lost", "late", "repeated", "queued"]

SHARE = 0.4  # of the messages, for all but "queued"
LATE_S = 0.05, 3.0  # such a message is overtaken by later ones
QUEUED_S = 2.0, 20.0  # TCP sends again, and all that follows waits behind
_TO_VEHICLE = ("order", "instantActions")


class Radio:
    """The `fault` of a broker in memory."""

    def __init__(self, dice: random.Random) -> None:
        self.troubles: Counter[tuple[str, bool, Trouble]] = Counter()  # serial, towards it, and what
        self._dice = dice
        self._loop = asyncio.get_running_loop()
        self._queued_until_s: dict[tuple[str, bool], float] = {}

    def __call__(self, topic: str, payload: bytes) -> Sequence[float]:
        _, serial, kind = topic.rsplit("/", 2)
        way, now_s, dice = (serial, kind in _TO_VEHICLE), self._loop.time(), self._dice

        def befalls(trouble: Trouble, share: float = SHARE) -> bool:
            return self.troubles[*way, trouble] > 0 and dice.random() < share

        if befalls("lost"):
            return ()
        delay_s = self._queued_until_s.get(way, 0.0) - now_s
        if delay_s < 0 and befalls("queued", 1):
            delay_s = dice.uniform(*QUEUED_S)
        if delay_s >= 0:
            self._queued_until_s[way] = now_s + delay_s + 1e-4  # timers for one instant have no order
            return (delay_s + 1e-4,)
        delay_s = dice.uniform(*LATE_S) if befalls("late") else 0.0
        return (delay_s, dice.uniform(*LATE_S)) if befalls("repeated") else (delay_s,)
