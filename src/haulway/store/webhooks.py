"""Sends the outbox to the site's webhooks, signed as the Standard Webhooks specification describes.

- An event is sent until it gets a 2xx reply; none is ever given up.
- Each subject has its own lane, so a receiver that chokes on one task still hears of the others.
- A lane goes on only once its last delivery is stored. So after a crash the receiver may get an event
  again, but never after a later one of the same task.
- Redirects and proxy settings are not followed: events go to the configured address alone.
"""

import asyncio
import base64
import binascii
import hmac
import os
import ssl
import time
from collections import deque
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

import httpx
import msgspec

from haulway.backoff import back_off_s
from haulway.clock import loop_speed
from haulway.errors import InputError, RefusedError
from haulway.flow.history import FeedEvent
from haulway.journal import committed
from haulway.site.webhooks import Webhook
from haulway.store.store import Store

PROGRESS = "webhook"
WINDOW = 1000  # events in memory for one webhook; the rest wait in the store
PARALLEL = 8
FIRST_RETRY_S = 0.5
LAST_RETRY_S = 60.0
TROUBLE_AFTER = 5  # failed tries of one event
MIN_SECRET_BYTES = 24
MAX_REPLY_BYTES = 65_536


class Progress(msgspec.Struct):
    read_to: int
    pending: set[int]  # read, and not yet delivered


def sign(secret: bytes, event_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(secret, f"{event_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(digest).decode()


class Receiver:
    """A webhook whose secret and certificates have been read, so that a mistake shows at start-up."""

    def __init__(self, webhook: Webhook, site_folder: Path) -> None:
        self.webhook = webhook
        encoded = os.environ.get(webhook.secret_env, "").strip().removeprefix("whsec_")
        try:
            self.secret = base64.b64decode(encoded, validate=True)
        except (binascii.Error, ValueError):
            self.secret = b""
        if len(self.secret) < MIN_SECRET_BYTES:
            raise InputError(
                f"webhook {webhook.name!r}: the environment variable {webhook.secret_env} must hold a secret "
                f"of at least {MIN_SECRET_BYTES} bytes in base64. Make one with: openssl rand -base64 32"
            )
        authority = site_folder / webhook.ca_file if webhook.ca_file else None
        try:
            self.trust = ssl.create_default_context(cafile=authority)
        except OSError as error:
            raise InputError(f"webhook {webhook.name!r}: cannot read {authority}: {error.strerror}") from None


class Courier:
    """Serves one webhook. `trouble` hears why deliveries keep failing, and None once they no longer do."""

    def __init__(self, receiver: Receiver, store: Store, trouble: Callable[[str | None], object]) -> None:
        self._receiver = receiver
        self._webhook = receiver.webhook
        self._store = store
        self._trouble = trouble
        stored = store.journal.load(PROGRESS, Progress).get(self._webhook.name)
        self._progress = stored or Progress(store.journal.last_event_id, set())
        self._lanes: dict[str, deque[FeedEvent]] = {}
        self._troubled: set[str] = set()
        self._slots = asyncio.Semaphore(PARALLEL)
        self._room = asyncio.Event()
        self._save()

    @property
    def delivered_to(self) -> int:
        """No event up to this id is still needed."""
        return min(self._progress.pending, default=self._progress.read_to + 1) - 1

    async def run(self) -> None:
        client = httpx.AsyncClient(verify=self._receiver.trust, trust_env=False, timeout=None)
        async with client, asyncio.TaskGroup() as group:
            unread = sorted(self._progress.pending)
            while True:
                try:
                    events = await (self._store.past.events_by_id(unread) if unread else self._read_on())
                except RefusedError as refusal:
                    if refusal.reason == "CURSOR_EXPIRED":  # it was out of the site file for that long
                        self._progress.read_to = 0
                    await asyncio.sleep(FIRST_RETRY_S * loop_speed())
                    continue
                self._progress.pending -= set(unread) - {int(event.id) for event in events}
                unread = []
                for event in events:
                    if event.subject not in self._lanes:
                        self._lanes[event.subject] = deque()
                        group.create_task(self._empty_lane(client, event.subject))
                    self._lanes[event.subject].append(event)

    async def _read_on(self) -> list[FeedEvent]:
        progress = self._progress
        while len(progress.pending) > WINDOW * 0.9:
            self._room.clear()
            await self._room.wait()
        after = str(progress.read_to) if progress.read_to else None
        page = await self._store.past.events(after, WINDOW - len(progress.pending), wait_s=3600)
        wanted = [e for e in page.items if any(fnmatchcase(e.kind, glob) for glob in self._webhook.events)]
        progress.read_to = int(page.next)
        progress.pending.update(int(event.id) for event in wanted)
        self._save()
        return wanted

    async def _empty_lane(self, client: httpx.AsyncClient, subject: str) -> None:
        lane = self._lanes[subject]
        while lane:
            await self._deliver(client, lane[0])
            self._progress.pending.discard(int(lane.popleft().id))
            self._save()
            self._room.set()
            await committed(self._store.journal)
        del self._lanes[subject]

    async def _deliver(self, client: httpx.AsyncClient, event: FeedEvent) -> None:
        tries = 0
        while True:
            async with self._slots:
                while not self._store.journal.leading:
                    await committed(self._store.journal)
                failure = await self._post(client, event)
                if failure is None:
                    break
                # Keeping the slot limits the rate at which a receiver that is down gets tried.
                await asyncio.sleep(FIRST_RETRY_S * loop_speed())
            tries += 1
            if tries == TROUBLE_AFTER:
                if not self._troubled:
                    self._trouble(f"{event.kind} of {event.subject}: {failure}")
                self._troubled.add(event.id)
            pause_s = back_off_s(tries - 1, FIRST_RETRY_S, LAST_RETRY_S)
            await asyncio.sleep((pause_s - FIRST_RETRY_S) * loop_speed())
        self._troubled.discard(event.id)
        if not self._troubled:
            self._trouble(None)

    async def _post(self, client: httpx.AsyncClient, event: FeedEvent) -> str | None:
        """Returns why it failed."""
        body, timestamp = msgspec.json.encode(event), str(int(time.time()))
        headers = {
            "content-type": "application/json",
            "webhook-id": event.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": sign(self._receiver.secret, event.id, timestamp, body),
        }
        try:
            async with (
                asyncio.timeout(self._webhook.timeout_s * loop_speed()),
                client.stream("POST", self._webhook.url, content=body, headers=headers) as reply,
            ):
                async for _ in reply.aiter_raw():  # read to its end, the connection can be used again
                    if reply.num_bytes_downloaded > MAX_REPLY_BYTES:
                        break
        except TimeoutError:
            return f"no reply within {self._webhook.timeout_s:g} s"
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return str(error) or type(error).__name__
        return None if reply.is_success else f"it answered {reply.status_code}"

    def _save(self) -> None:
        self._store.journal.put(PROGRESS, self._webhook.name, self._progress)
