"""A broker in memory, for simulation and tests. It carries real encoded bytes, and can misbehave."""

import asyncio
from collections.abc import Callable, Sequence

from haulway.drivers.mqtt.link import Handler, Subscription, Subscriptions, matches

Fault = Callable[[str, bytes], Sequence[float]]
"""For each message, the delay in seconds of each copy: () loses it, (0,) is normal, (0, 2) repeats it."""


class MemoryBroker:
    def __init__(self) -> None:
        self.fault: Fault | None = None  # applies to QoS 0 only
        self.running = True
        self.links: dict[str, MemoryLink] = {}
        self.retained: dict[str, bytes] = {}
        self._routes: dict[str, list[MemoryLink]] = {}
        self._index: _Index | None = None

    def link(self, client_id: str) -> "MemoryLink":
        """As on a real broker, a second client with the same id throws out the first."""
        if client_id in self.links:
            self.links[client_id].close()
        link = self.links[client_id] = MemoryLink(self)
        self.forget_routes()
        return link

    def stop(self) -> None:
        """A crash: no will is sent, and retained messages are lost."""
        self.running = False
        self.retained.clear()
        for link in list(self.links.values()):
            link.refresh()

    def start(self) -> None:
        self.running = True
        for link in list(self.links.values()):
            link.refresh()

    def forget_routes(self) -> None:
        self._routes.clear()
        self._index = None

    def publish(self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False) -> None:
        if retain:
            self.retained[topic] = payload
        links = self._routes.get(topic)
        if links is None:
            self._index = self._index or _Index(list(self.links.values()))
            links = self._routes[topic] = self._index.hearing(topic)
        loop = asyncio.get_running_loop()
        for delay_s in self.fault(topic, payload) if self.fault and not qos else (0,):
            for link in links:
                if delay_s:
                    loop.call_later(delay_s, link.receive, link.session, topic, payload)
                else:
                    loop.call_soon(link.receive, link.session, topic, payload)


class _Index:
    """Who hears a topic, without asking every vehicle about every other's topics."""

    def __init__(self, links: list["MemoryLink"]) -> None:
        self._links = links
        self._exact: dict[str, list[int]] = {}
        self._wild: list[tuple[str, int]] = []
        for place, link in enumerate(links):
            for each in link.subscriptions.all:
                if "+" in each.topic_filter or "#" in each.topic_filter:
                    self._wild.append((each.topic_filter, place))
                else:
                    self._exact.setdefault(each.topic_filter, []).append(place)

    def hearing(self, topic: str) -> list["MemoryLink"]:
        wild = (place for topic_filter, place in self._wild if matches(topic_filter, topic))
        return [self._links[place] for place in sorted({*self._exact.get(topic, ()), *wild})]


class MemoryLink:
    real = False

    def __init__(self, broker: MemoryBroker) -> None:
        self.connected = False
        self.session = 0  # a message under way dies with the connection that it was meant for
        self.subscriptions = Subscriptions()
        self._broker = broker
        self._will: tuple[str, bytes] | None = None
        self._watchers: list[Callable[[bool], object]] = []
        self._started = False
        self._cut = False

    def subscribe(self, topic_filter: str, handler: Handler, *, qos: int = 0, retained: bool = False) -> None:
        subscription = Subscription(topic_filter, handler, qos, retained)
        self.subscriptions.add(subscription)
        self._broker.forget_routes()
        if self.connected:
            self._send_retained(subscription)

    def publish(self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False) -> bool:
        if self.connected:
            self._broker.publish(topic, payload, qos=qos, retain=retain)
        return self.connected

    def set_will(self, topic: str, payload: bytes) -> None:
        self._will = topic, payload

    def watch(self, on_change: Callable[[bool], object]) -> None:
        self._watchers.append(on_change)

    def start(self) -> None:
        self._started = True
        asyncio.get_running_loop().call_soon(self.refresh)

    async def stop(self) -> None:
        self._will = None
        self.close()

    def close(self) -> None:
        self._started = False
        self._watchers.clear()
        self.refresh()

    def cut(self) -> None:
        """A fault: the radio is gone until `mend`. Both ends notice at once."""
        self._cut = True
        self.refresh()

    def mend(self) -> None:
        self._cut = False
        self.refresh()

    def refresh(self) -> None:
        connected = self._started and self._broker.running and not self._cut
        if connected == self.connected:
            return
        self.connected = connected
        self.session += 1
        if connected:
            for subscription in self.subscriptions.all:
                self._send_retained(subscription)
        elif self._will and self._broker.running:
            self._broker.publish(*self._will, qos=1, retain=True)
        for on_change in self._watchers:
            on_change(connected)

    def receive(self, session: int, topic: str, payload: bytes, only: Subscription | None = None) -> None:
        if self.connected and session == self.session:
            for subscription in (only,) if only else self.subscriptions.of(topic):
                subscription.handler(topic, payload)

    def _send_retained(self, subscription: Subscription) -> None:
        if subscription.retained:
            for topic, payload in self._broker.retained.items():
                if matches(subscription.topic_filter, topic):
                    asyncio.get_running_loop().call_soon(
                        self.receive, self.session, topic, payload, subscription
                    )
