"""What flow needs from the outside: carriers, and a place to keep tasks.

Flow tells a carrier what it wants, not what to do next: `direct` replaces the whole wish, and may be
called again with the same one at any time, also after a restart. The driver makes the hardware follow,
through the safety gate, and carries out each `command_id` at most once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Protocol

from haulway.flow.tasks import Task, TaskStatus


class Handling(Enum):
    PICK = "pick"  # station to carrier; for a lift or conveyor, moving the pallet in
    DROP = "drop"


class Stage(IntEnum):
    """How far a carrier may go with an errand. Below GO it holds nothing, and gives way to anyone."""

    NEAR = 0  # be close by at `due_s`, but leave the station's dock to others
    AT = 1  # it is this carrier's turn at the dock, so wait on it
    GO = 2  # the pallet is there, or the place is free: handle it now


@dataclass(frozen=True, slots=True)
class Errand:
    handling: Handling
    station: str
    pallet: str
    command_id: str  # from task, leg and attempt; at most 32 of [A-Za-z0-9_.:-]; stored before GO is given
    stage: Stage
    due_s: float  # when the timetable expects GO, on the loop's clock


class Carrier(Protocol):
    """One vehicle, lift or conveyor, or a whole fleet that chooses its own vehicles."""

    def direct(self, errands: Sequence[Errand]) -> None:
        """Sets the errands, first one first. With none, the carrier is free to park or charge.

        A vehicle or lift acts on the first; the rest are a forecast. A conveyor acts on its first pick and
        its first drop. A carrier that takes whole legs gets pairs, a pick and its drop, and starts a pair
        when both are GO; the pair stays whole until its drop is reported.
        An errand at GO stays in the list until it is reported on or recalled, or a person
        has said where the pallet is: then the driver must see to it that it is never carried out.
        """

    def recall(self, command_id: str) -> bool:
        """Takes back an errand at GO. True only if the hardware can no longer carry it out.

        One that was sent and has not begun may be cancelled all the same; `refused` then follows.
        """

    def bound_for(self) -> tuple[str, float] | None:
        """The last place that it is committed to reach, and when it gets or got there on the loop's clock.

        For a vehicle that is the node at the end of its base, for a lift a landing. Others return None.
        """


@dataclass(frozen=True, slots=True)
class CarrierReport:
    """Until its first report, a carrier is unavailable."""

    available: bool  # it can work now; if not, its unstarted legs go to others after a short grace
    why: str = ""  # if it cannot, in a few words, such as "is silent" or "is in manual mode"
    loaded: bool | None = None  # None if unknown
    wants_rest: bool = False  # it finishes its leg and takes no new one, such as to charge


class CarrierNews(Protocol):
    """What drivers tell flow; the dispatcher implements it. Repeats and unknown ids are harmless."""

    def carrier_changed(self, carrier: str, report: CarrierReport) -> None: ...

    def handled(self, carrier: str, command_id: str) -> None:
        """The pallet has changed hands. Said again for as long as the errand is still directed."""

    def refused(self, carrier: str, command_id: str, why: str) -> None:
        """The errand provably moved no pallet and never will. Flow tries again later under a new id."""

    def in_doubt(self, carrier: str, command_id: str, why: str) -> None:
        """Nobody can tell whether the pallet moved. Flow asks the sensors, then a person."""


@dataclass(frozen=True, slots=True)
class TaskQuery:
    status: TaskStatus | None = None
    pallet: str | None = None
    text: str | None = None  # a task id or pallet code that starts with this
    newest_first: bool = False
    after: str | None = None  # `TaskPage.next` of the page before
    limit: int = 100


@dataclass(frozen=True, slots=True)
class TaskPage:
    items: list[Task]
    next: str | None


class TaskBook(Protocol):
    """Every task, ended ones too. It writes in the journal's transactions; flow keeps only open tasks."""

    def open_tasks(self) -> list[Task]:
        """The tasks that had not ended when this process started, oldest first."""

    def save(self, task: Task) -> None: ...

    async def find(self, task_ids: Sequence[str]) -> dict[str, Task]:
        """Sees every task that was saved, also if its commit is still under way."""

    async def page(self, query: TaskQuery) -> TaskPage: ...
