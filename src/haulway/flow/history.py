"""What the store can tell of the past: the event feed, and figures about ended tasks.

Both refuse with `STORE_UNAVAILABLE` while the database cannot be read.
"""

from typing import Any, Protocol

import msgspec


class FeedEvent(msgspec.Struct, frozen=True):
    """An event as the feed and the webhooks give it. Ids rise as numbers, with gaps, and never repeat."""

    id: str
    kind: str
    subject: str
    at_unix_s: float
    body: dict[str, Any]


class FeedPage(msgspec.Struct, frozen=True):
    items: list[FeedEvent]
    next: str  # pass it as `after` to go on, also when there were no items


class Period(msgspec.Struct, frozen=True):
    start_unix_s: float
    done: int
    cancelled: int
    mean_lead_time_s: float | None


class Figures(msgspec.Struct, frozen=True):
    """Counts the tasks that ended in a span. Lead time runs from a task's creation to its delivery."""

    done: int
    cancelled: int
    pallets_per_hour: float
    mean_lead_time_s: float | None
    median_lead_time_s: float | None
    p95_lead_time_s: float | None
    periods: list[Period]


class Past(Protocol):
    async def events(self, after: str | None = None, limit: int = 100, wait_s: float = 0) -> FeedPage:
        """Events after a cursor, oldest first; if there are none, waits up to `wait_s` for one.

        With no cursor it starts at the oldest event kept, and with "latest" at the next one to come.
        Refuses with `BAD_CURSOR`, or with `CURSOR_EXPIRED` if events after it are no longer kept.
        """

    async def figures(self, since_unix_s: float, until_unix_s: float, period_s: float = 3600) -> Figures:
        """Refuses with `BAD_SPAN` unless the span is 1 to 10,000 periods long."""
