"""What must never happen in the plant, judged from the physics alone.

| Kind      | Seen when                                                                       |
| collision | the outlines of two vehicles overlap                                            |
| occupied  | a carrier is sent to put a pallet where another carrier has put one             |
| twice     | a command id comes again, or a carrier is sent for a pallet that it has moved   |
| stop      | a carrier starts between a confirmed stop and the word to resume                |

A violation is recorded, not raised: the run goes on, so that its trace shows what followed.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

Kind = Literal["collision", "occupied", "twice", "stop"]

MAX_VIOLATIONS = 100
REMEMBERED_COMMANDS = 64  # for each carrier


@dataclass(frozen=True, slots=True)
class Violation:
    at_s: float
    kind: Kind
    what: str

    def __str__(self) -> str:
        return f"t={self.at_s:.1f} s: {self.what}"


class Checks:
    def __init__(self, now_s: Callable[[], float]) -> None:
        self.violations: list[Violation] = []
        self.on_violation: list[Callable[[Violation], object]] = []
        self.commands = 0
        self._now_s = now_s
        self._stopped: set[str] = set()
        self._commands: dict[str, deque[str]] = {}

    def violate(self, kind: Kind, what: str) -> None:
        if len(self.violations) < MAX_VIOLATIONS:
            self.violations.append(violation := Violation(self._now_s(), kind, what))
            for tell in self.on_violation:
                tell(violation)

    def stop_confirmed(self, carriers: Iterable[str]) -> None:
        """The controller has claimed that these stand still. From now on none may start."""
        self._stopped.update(carriers)

    def resumed(self, carriers: Iterable[str] | None = None) -> None:
        self._stopped = set() if carriers is None else self._stopped.difference(carriers)

    def starts(self, carrier: str) -> None:
        if carrier in self._stopped:
            self.violate("stop", f"{carrier} starts after its stop was confirmed")

    def carries_out(self, carrier: str, command_id: str) -> None:
        earlier = self._commands.setdefault(carrier, deque(maxlen=REMEMBERED_COMMANDS))
        if command_id in earlier:
            self.violate("twice", f"{carrier} carries out {command_id} a second time")
        earlier.append(command_id)
        self.commands += 1
