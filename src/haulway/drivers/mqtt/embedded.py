"""The broker that is used when none is given: amqtt, in this process.

It asks for no login, so it listens on loopback only. It runs on the caller's loop: in a thread it would
starve whenever the loop is busy. A plant uses Mosquitto or EMQX instead.
"""

import asyncio
import logging
import socket
from contextlib import suppress
from functools import partial
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from haulway.clock import loop_speed
from haulway.errors import InputError

HOST = "127.0.0.1"
SHUTDOWN_LIMIT_S = 2.0
KEEP_ALIVE_GRACE = 1.5  # as MQTT has it


class _Broker(Broker):  # type: ignore[misc]
    """Ends the connections that MQTT says a broker must end, and amqtt leaves open.

    It would queue without bound for a frozen client, send the will of a replaced one long after its
    successor has said ONLINE, and keep the session of each client that has ever been there.
    """

    async def _initialize_client_session(self, *arguments: Any) -> Any:
        handler, session = await super()._initialize_client_session(*arguments)
        session.keep_alive *= KEEP_ALIVE_GRACE * loop_speed()
        handler.handle_read_timeout = lambda: _cut_off(handler)
        handler.mqtt_publish = partial(_publish, handler.mqtt_publish)
        return handler, session

    async def _publish_retained_messages_for_subscription(
        self, wanted: tuple[str, int], session: Any
    ) -> None:
        # It offers a new client what is retained for everybody's filters, and fails if one is added meanwhile.
        if any(subscriber is session for subscriber, _ in self.subscriptions.get(wanted[0], ())):
            await super()._publish_retained_messages_for_subscription(wanted, session)

    async def _delete_session(self, client_id: str) -> None:
        session, handler = self.sessions.get(client_id, (None, None))
        if session and session.transitions.is_connected():
            _cut_off(handler)
            with suppress(TimeoutError):
                async with asyncio.timeout(SHUTDOWN_LIMIT_S * loop_speed()):
                    while session.transitions.is_connected():  # until its will has gone out
                        await asyncio.sleep(0.001)
        await super()._delete_session(client_id)

    async def _handle_disconnect(self, session: Any, *arguments: Any) -> None:
        await super()._handle_disconnect(session, *arguments)
        if session.clean_session and self.sessions.get(session.client_id, [None])[0] is session:
            await self._delete_session(session.client_id)


async def _publish(publish: Any, *arguments: Any, **options: Any) -> None:
    # It has been sent. The library waits 5 s for its acknowledgement, which on a fast clock is a moment.
    with suppress(TimeoutError):
        await publish(*arguments, **options)


def _cut_off(handler: Any) -> None:
    handler.writer._writer.transport.abort()


class EmbeddedBroker:
    def __init__(self, port: int = 0) -> None:
        """Port 0 takes a free one."""
        if not port:
            with socket.create_server((HOST, 0)) as probe:
                port = probe.getsockname()[1]
        self.port = port
        self.url = f"mqtt://{HOST}:{port}"
        self._broker: Broker | None = None

    async def start(self) -> None:
        # It logs a traceback for every client that leaves abruptly, which vehicles do all day.
        for name in ("amqtt", "transitions"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        broker = _Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{self.port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
            }
        )
        try:
            await broker.start()
        except BrokerError as error:
            raise InputError(
                f"the embedded broker cannot listen on {HOST}:{self.port} ({error.__cause__}); "
                f"if a broker already runs there, pass --broker {self.url}"
            ) from None
        self._broker = broker

    async def stop(self) -> None:
        broker, self._broker = self._broker, None
        if broker:
            with suppress(TimeoutError):
                await asyncio.wait_for(broker.shutdown(), SHUTDOWN_LIMIT_S * loop_speed())
