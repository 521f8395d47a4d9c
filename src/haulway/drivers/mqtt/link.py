"""The port to an MQTT broker.

Rules:
- Nothing is kept for later: while the link is down, `publish` refuses. A command that waited out an outage
  would arrive after the facts that allowed it had gone stale.
- A retained message is old news, so a subscriber gets it only by asking.
- Subscriptions outlive reconnects, and are renewed before watchers hear that the link is up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

Handler = Callable[[str, bytes], object]  # topic, payload
MAX_CACHED_TOPICS = 20_000


class Link(Protocol):
    @property
    def connected(self) -> bool: ...

    @property
    def real(self) -> bool:
        """It can fail unnoticed, so its users need heartbeats. A link in memory is fresh until cut."""

    def subscribe(
        self, topic_filter: str, handler: Handler, *, qos: int = 0, retained: bool = False
    ) -> None: ...

    def publish(self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False) -> bool:
        """Never waits. False means that it provably was not sent; True promises no delivery."""

    def set_will(self, topic: str, payload: bytes) -> None:
        """For the next connect. It is retained, at QoS 1."""

    def watch(self, on_change: Callable[[bool], object]) -> None:
        """Calls back with True after each connect, and False after each loss."""

    def start(self) -> None:
        """Connects in the background, and again after every loss."""

    async def stop(self) -> None:
        """Sends what is still queued and says goodbye, so that the broker drops the will."""

    def close(self) -> None:
        """Ends at once, as a crash would: the broker sends the will, and no handler or watcher is called."""


def matches(topic_filter: str, topic: str) -> bool:
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted.pop()
        levels = levels[: len(wanted)]
    return len(wanted) == len(levels) and all(
        w in ("+", level) for w, level in zip(wanted, levels, strict=True)
    )


@dataclass(frozen=True, slots=True)
class Subscription:
    topic_filter: str
    handler: Handler
    qos: int
    retained: bool


class Subscriptions:
    """Checks topics on receipt, because some brokers send what nobody asked for."""

    def __init__(self) -> None:
        self.all: list[Subscription] = []
        self._by_topic: dict[str, list[Subscription]] = {}

    def add(self, subscription: Subscription) -> None:
        self.all.append(subscription)
        self._by_topic.clear()

    def of(self, topic: str) -> list[Subscription]:
        found = self._by_topic.get(topic)
        if found is None:
            if len(self._by_topic) >= MAX_CACHED_TOPICS:
                self._by_topic.clear()
            found = self._by_topic[topic] = [each for each in self.all if matches(each.topic_filter, topic)]
        return found
