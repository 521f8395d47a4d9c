"""What has happened: the event feed for a warehouse system, and figures."""

from typing import Annotated

from msgspec import Meta

from haulway.api.operation import Body, Call, Limit, operation
from haulway.api.policy import OBSERVE
from haulway.clock import loop_speed
from haulway.errors import RefusedError
from haulway.flow.history import FeedPage, Figures, Past

DAY_S = 86_400
UnixTime = Annotated[float, Meta(ge=0, le=1e11)]


class FeedQuery(Body, frozen=True):
    after: str | None = None
    limit: Limit = 100
    wait_s: Annotated[float, Meta(ge=0, le=60)] = 0


class Span(Body, frozen=True):
    since_unix_s: UnixTime | None = None
    until_unix_s: UnixTime | None = None
    period_s: Annotated[float, Meta(ge=1, le=1e9)] = 3600


@operation("GET", "events", OBSERVE)
async def read_events(call: Call, query: FeedQuery) -> FeedPage:
    """Task and alarm events after a cursor, oldest first.

    Pass each page's `next` as `after`. With no cursor the feed starts at the oldest event kept, and with
    `latest` at the next one to come. With `wait_s`, an empty page waits that long for an event.
    """
    return await _past(call).events(query.after, query.limit, query.wait_s * loop_speed())


@operation("GET", "figures", OBSERVE)
async def read_figures(call: Call, query: Span) -> Figures:
    """Throughput and lead times of the tasks that ended in a span, by default the last day."""
    until_s = call.backend.gate.wall_s() if query.until_unix_s is None else query.until_unix_s
    since_s = until_s - DAY_S if query.since_unix_s is None else query.since_unix_s
    return await _past(call).figures(since_s, until_s, query.period_s)


def _past(call: Call) -> Past:
    if call.backend.past is None:
        raise RefusedError("HISTORY_NOT_FOUND", "a simulation keeps no history")
    return call.backend.past
