"""The event feed and the figures, read from the store, and the clearing out of old history."""

import asyncio
import contextlib
import math
from functools import partial

import msgspec
from sqlalchemy import Connection, Integer, cast, delete, func, select, update

from haulway.errors import RefusedError
from haulway.flow.history import FeedEvent, FeedPage, Figures, Period
from haulway.store.book import MAX_PAGE, parse_cursor
from haulway.store.database import Worker
from haulway.store.journal import SqlJournal
from haulway.store.tables import events, head, tasks

MAX_PERIODS = 10_000
ROWS_PER_SWEEP = 500  # a sweep shares the writer with the commits, so it must be as short as one

_decode = msgspec.json.Decoder(FeedEvent).decode


class SqlPast:
    def __init__(self, journal: SqlJournal, reader: Worker) -> None:
        self._journal = journal
        self._reader = reader

    async def events(self, after: str | None = None, limit: int = 100, wait_s: float = 0) -> FeedPage:
        journal = self._journal
        cursor = journal.last_event_id if after == "latest" else parse_cursor(after or "0")
        if cursor >= journal.last_event_id and wait_s > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await journal.new_events.wait()
        last = journal.last_event_id
        if cursor >= last:
            return FeedPage([], str(cursor))
        items = await self._reader.read(partial(_events, cursor, min(max(limit, 1), MAX_PAGE), not after))
        return FeedPage(items, items[-1].id if items else str(last))

    async def events_by_id(self, ids: list[int]) -> list[FeedEvent]:
        wanted = select(events.c.data).where(events.c.id.in_(ids)).order_by(events.c.id)
        return await self._reader.read(lambda connection: [*map(_decode, connection.scalars(wanted))])

    async def figures(self, since_unix_s: float, until_unix_s: float, period_s: float = 3600) -> Figures:
        if not (period_s > 0 and 0 < (until_unix_s - since_unix_s) / period_s <= MAX_PERIODS):
            raise RefusedError("BAD_SPAN", f"the span must end after it starts, within {MAX_PERIODS} periods")
        return await self._reader.read(partial(_figures, float(since_unix_s), until_unix_s, float(period_s)))


def _events(cursor: int, limit: int, from_oldest: bool, connection: Connection) -> list[FeedEvent]:
    wanted = select(events.c.data).where(events.c.id > cursor).order_by(events.c.id).limit(limit)
    items = [_decode(data) for data in connection.scalars(wanted)]
    # Asked second, so that a sweep between the two queries is noticed.
    if not from_oldest and cursor < connection.execute(select(head.c.events_dropped_to)).scalar_one():
        raise RefusedError(
            "CURSOR_EXPIRED",
            "events after this cursor are no longer kept; list the tasks, and start again without a cursor",
        )
    return items


def _figures(since_unix_s: float, until_unix_s: float, period_s: float, connection: Connection) -> Figures:
    lead = tasks.c.lead_time_s
    within = (tasks.c.finished_unix_s >= since_unix_s, tasks.c.finished_unix_s < until_unix_s)
    periods_in = (tasks.c.finished_unix_s - since_unix_s) / period_s
    if connection.dialect.name != "sqlite":
        periods_in = func.floor(periods_in)  # PostgreSQL's cast rounds; SQLite's cuts, and it may lack floor
    grouped = select(
        cast(periods_in, Integer).label("period"), func.count(), func.count(lead), func.avg(lead)
    )
    counts = {row[0]: row[1:] for row in connection.execute(grouped.where(*within).group_by("period"))}
    periods = []
    for index in range(math.ceil((until_unix_s - since_unix_s) / period_s)):
        ended, delivered, mean_s = counts.get(index, (0, 0, None))
        periods.append(Period(since_unix_s + index * period_s, delivered, ended - delivered, mean_s))
    done = sum(period.done for period in periods)

    def percentile(percent: int) -> float | None:
        ranked = select(lead).where(*within, lead.is_not(None)).order_by(lead)
        return (
            connection.scalar(ranked.offset(math.ceil(done * percent / 100) - 1).limit(1)) if done else None
        )

    return Figures(
        done=done,
        cancelled=sum(period.cancelled for period in periods),
        pallets_per_hour=done * 3600 / (until_unix_s - since_unix_s),
        mean_lead_time_s=sum(p.done * (p.mean_lead_time_s or 0) for p in periods) / done if done else None,
        median_lead_time_s=percentile(50),
        p95_lead_time_s=percentile(95),
        periods=periods,
    )


def sweep(
    connection: Connection, tasks_before_unix_s: float, events_before_unix_s: float, delivered_to: int
) -> bool:
    """Deletes some old tasks, and some old events that no webhook waits for. True if more may be left."""
    old = select(tasks.c.number).where(tasks.c.finished_unix_s < tasks_before_unix_s).limit(ROWS_PER_SWEEP)
    deleted = connection.execute(delete(tasks).where(tasks.c.number.in_(old))).rowcount
    oldest = select(events.c.id, events.c.at_unix_s).order_by(events.c.id).limit(ROWS_PER_SWEEP)
    dropped_to = 0
    for event_id, at_unix_s in connection.execute(oldest).all():
        if at_unix_s >= events_before_unix_s or event_id > delivered_to:
            break
        dropped_to = event_id
    if dropped_to:
        deleted += connection.execute(delete(events).where(events.c.id <= dropped_to)).rowcount
        connection.execute(update(head).values(events_dropped_to=dropped_to))
    return deleted >= ROWS_PER_SWEEP
