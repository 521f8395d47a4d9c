"""The broker that is used when none is given: amqtt, in this process.

It asks for no login, so it listens on loopback only. It runs on the caller's loop: in a thread it would
starve whenever the loop is busy. A plant uses Mosquitto or EMQX instead.
"""

import asyncio
import logging
import socket
from contextlib import suppress

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from haulway.errors import InputError
from haulway.sim.clock import loop_speed

HOST = "127.0.0.1"
SHUTDOWN_LIMIT_S = 2.0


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
        broker = Broker(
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
