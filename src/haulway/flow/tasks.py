"""A task is one pallet's trip. Its legs are the stretches that single carriers cover, in order."""

import re
from enum import StrEnum
from typing import Annotated, Literal

import msgspec

MAX_CODE = 64
# Printable, with no space at either end: codes travel in URLs, tags and spreadsheets.
Code = Annotated[
    str,
    msgspec.Meta(
        min_length=1,
        max_length=MAX_CODE,
        pattern=r"^[^\x00-\x20\x7f]([^\x00-\x1f\x7f]*[^\x00-\x20\x7f])?(?![\s\S])",
    ),
]
Text = Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00-\x1f]*(?![\s\S])")]
Priority = Annotated[int, msgspec.Meta(ge=-1000, le=1000)]
Direction = Literal["inbound", "outbound"]


def code_of(tag: str) -> str | None:
    """What a reader has sent, as a `Code`: a misread pallet gets a task too, when it is rejected."""
    code = re.sub(r"[\x00-\x1f\x7f]", "\ufffd", tag.strip())
    return f"{code[: MAX_CODE - 1]}\u2026" if len(code) > MAX_CODE else code or None


class TaskStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    HELD = "held"
    DONE = "done"
    CANCELLED = "cancelled"


class LegStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"


class TaskRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a warehouse system asks for. A higher priority goes first."""

    id: Code
    pallet: Code
    source: Text = msgspec.field(name="from")
    destination: Text = msgspec.field(name="to")
    priority: Priority = 0
    type: Direction | None = None
    category: Text | None = None
    material: Text | None = None


class Leg(msgspec.Struct):
    order: int  # from 1
    carrier: str  # a fleet, lift or conveyor
    kind: Literal["agv", "lift", "conveyor"]
    source: str = msgspec.field(name="from")
    destination: str = msgspec.field(name="to")
    status: LegStatus = LegStatus.PENDING
    vehicle: str | None = None  # once booked, where Haulway chooses the vehicle
    started_unix_s: float | None = None
    picked_unix_s: float | None = None
    finished_unix_s: float | None = None


class Task(msgspec.Struct, kw_only=True):
    id: str
    pallet: str
    source: str = msgspec.field(name="from")
    destination: str = msgspec.field(name="to")  # a redirect changes this, never `request`
    priority: int
    type: Direction | None
    category: str | None
    material: str | None
    request: TaskRequest  # as first received, to tell a repeat from a conflict
    status: TaskStatus = TaskStatus.PENDING
    legs: list[Leg]
    location: str | None = None  # the station, vehicle, lift or conveyor that has the pallet
    note: str | None = None  # why it was held or cancelled
    created_unix_s: float
    placed_unix_s: float | None = None
    finished_unix_s: float | None = None

    @property
    def ended(self) -> bool:
        return self.status in (TaskStatus.DONE, TaskStatus.CANCELLED)
