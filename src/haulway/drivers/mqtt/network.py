"""The link to a real broker: paho's protocol engine, driven by the event loop's own socket callbacks.

A message is handled in the turn of the loop in which it is read, and `publish` writes to the socket before
it returns, so no queue stands between a stop and the wire. Only connecting, which blocks, uses a thread.
Each connection has a fresh client and a clean session, so nothing from before a loss is sent after it.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from haulway.clock import loop_speed
from haulway.drivers.mqtt.address import BrokerAddress, parse_broker_url
from haulway.drivers.mqtt.link import Handler, Subscription, Subscriptions
from haulway.drivers.sockets import RESET_ON_CLOSE

KEEP_ALIVE_S = 15  # as VDA 5050 advises
FIRST_RETRY_S = 0.1
LONGEST_RETRY_S = 2.0
GOODBYE_LIMIT_S = 2.0
MAX_BACKLOG_BYTES = 8 << 20  # a broker that is this far behind counts as lost
# Few enough that a flood cannot hold the loop. Enough that reports outrun planning when the processor is short:
# otherwise they queue up, and the vehicles seem silent.
READS_PER_TURN = 128

log = structlog.get_logger()


class NetworkLink:
    real = True

    def __init__(
        self, broker: str | BrokerAddress, client_id: str, may_dial: Callable[[], bool] = lambda: True
    ) -> None:
        """Raises `InputError` for a bad URL.

        Two links with one `client_id` throw each other out; `may_dial` lets the loser stay away.
        """
        self._may_dial = may_dial
        self.address = parse_broker_url(broker) if isinstance(broker, str) else broker
        self.connected = False
        self.trouble = "not connected yet"  # why the link is down
        self._client_id = client_id
        self._subscriptions = Subscriptions()
        self._will: tuple[str, bytes] | None = None
        self._watchers: list[Callable[[bool], object]] = []
        self._task: asyncio.Task[None] | None = None
        self._first_attempt: asyncio.Future[str] | None = None
        self._client: Client | None = None
        self._socket: Any = None
        self._lost = asyncio.Event()
        self._accepted = False
        self._inbox: list[MQTTMessage] = []
        self._backlog_bytes = 0

    def subscribe(self, topic_filter: str, handler: Handler, *, qos: int = 0, retained: bool = False) -> None:
        self._subscriptions.add(Subscription(topic_filter, handler, qos, retained))
        if self.connected and self._client:
            self._client.subscribe(topic_filter, qos)
            self._mind_backlog(len(topic_filter))

    def publish(self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False) -> bool:
        if not self.connected or self._client is None:
            return False
        self._client.publish(topic, payload, qos, retain)
        self._mind_backlog(len(payload))
        return True

    def set_will(self, topic: str, payload: bytes) -> None:
        self._will = topic, payload

    def watch(self, on_change: Callable[[bool], object]) -> None:
        self._watchers.append(on_change)

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task = self._loop.create_task(self._stay_connected())

    def redial(self, address: BrokerAddress) -> "asyncio.Future[str]":
        """Says goodbye, and uses `address` from now on. The result is why its first attempt failed, or empty."""
        self.address, self._first_attempt = address, self._loop.create_future()
        if self._stop_dialling():
            if self._say_goodbye():
                self._tell(False)
            self._drop("it dials again")
            self.start()
        return self._first_attempt

    async def stop(self) -> None:
        self._watchers.clear()
        self._stop_dialling()
        if self._say_goodbye():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._lost.wait(), GOODBYE_LIMIT_S * loop_speed())
        self.close()

    def close(self) -> None:
        self._watchers.clear()
        self._stop_dialling()
        self._drop("closed")

    def _stop_dialling(self) -> bool:
        task, self._task = self._task, None
        return task is not None and task.cancel()

    def _say_goodbye(self) -> bool:
        if not self.connected or self._client is None:
            return False
        self.connected = False
        self._client.disconnect()
        self._mind_backlog(1)
        return True

    def _tell(self, connected: bool) -> None:
        for on_change in self._watchers:
            self._call(on_change, connected)

    def _end_attempt(self) -> None:
        if self._first_attempt and not self._first_attempt.done():
            self._first_attempt.set_result(self.trouble)

    async def _stay_connected(self) -> None:
        retry_s, told = FIRST_RETRY_S, None
        while True:
            self._accepted = False
            while not self._may_dial():
                await asyncio.sleep(FIRST_RETRY_S * loop_speed())
            try:
                client = await self._loop.run_in_executor(None, self._dial)
            except (OSError, ValueError) as error:
                self.trouble = str(error)
            else:
                await self._serve(client)
            self._end_attempt()
            if self._accepted:
                retry_s, told = FIRST_RETRY_S, None
                self._tell(False)
            if told != self.trouble:
                told = self.trouble
                log.warning("no link to the broker; trying again", broker=str(self.address), cause=told)
            await asyncio.sleep(retry_s * loop_speed())
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    def _dial(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        if self.address.username:
            client.username_pw_set(self.address.username, self.address.password)
        if self.address.tls:
            client.tls_set_context(self.address.tls)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        client.connect(self.address.host, self.address.port, KEEP_ALIVE_S)
        if client.socket() is None:
            raise ConnectionError("the broker closed the connection")
        return client

    async def _serve(self, client: Client) -> None:
        self._client, self._socket = client, client.socket()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a round trip takes 44 ms
        self._lost.clear()
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._answered(reason)
        client.on_subscribe = lambda _client, _data, _id, reasons, _properties: self._subscribed(reasons)
        client.on_message = lambda _client, _data, message: self._inbox.append(message)
        client.on_socket_close = lambda *_: self._drop("the connection was lost")
        self._loop.add_reader(self._socket, self._read, client)
        while not self._lost.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(loop_speed()):
                    await self._lost.wait()
            if self._client is client:
                client.loop_misc()  # pings, and gives up on a broker that does not answer them
                self._mind_backlog(1)

    def _answered(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._drop(f"the broker refused the connection: {reason}")
        else:
            self._accepted = True
            self._loop.call_soon(self._come_up, self._client)

    def _come_up(self, client: Client | None) -> None:
        if client is None or client is not self._client:
            return
        self.connected, self.trouble = True, ""
        if self._subscriptions.all:
            client.subscribe([(each.topic_filter, each.qos) for each in self._subscriptions.all])
            self._mind_backlog(1)
        self._end_attempt()
        self._tell(True)

    def _subscribed(self, reasons: list[ReasonCode]) -> None:
        if any(reason.is_failure for reason in reasons):
            log.error("the broker refused a subscription; check its access rules", broker=str(self.address))

    def _read(self, client: Client) -> None:
        for _ in range(READS_PER_TURN):
            if self._client is not client:
                return
            try:
                client.loop_read()
                message = self._inbox.pop() if self._inbox else None
                topic = message.topic if message else ""
            except Exception as error:  # paho raises all sorts at a peer that does not speak MQTT
                self._drop(f"the broker's answer is not MQTT: {error!r}")
                return
            if message is None:
                break
            for subscription in self._subscriptions.of(topic):
                if subscription.retained or not message.retain:
                    self._call(subscription.handler, topic, message.payload)
        if self._client is client:
            self._mind_backlog(1)
            if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
                # It is already decrypted, so the socket will not signal it.
                self._loop.call_soon(self._read, client)

    def _call(self, callback: Callable[..., object], *arguments: object) -> None:
        try:
            callback(*arguments)
        except Exception as error:  # one handler's fault must not cost all the others their link
            self._loop.call_exception_handler({"message": "an MQTT handler failed", "exception": error})

    def _mind_backlog(self, added_bytes: int) -> None:
        if self._client and self._client.want_write():
            if not self._backlog_bytes:
                self._loop.add_writer(self._socket, self._write, self._client)
            self._backlog_bytes += added_bytes + 1
            if self._backlog_bytes > MAX_BACKLOG_BYTES:
                self._drop("the broker does not take what is sent")

    def _write(self, client: Client) -> None:
        client.loop_write()
        if self._client is client and not client.want_write():
            self._loop.remove_writer(self._socket)
            self._backlog_bytes = 0

    def _drop(self, cause: str) -> None:
        if self._client is None:
            return
        self._client.on_socket_close = None
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        if self.connected:
            # No goodbye: after a plain close the kernel would deliver old orders, however late.
            self._socket.setsockopt(*RESET_ON_CLOSE)
        self._socket.close()
        self._client, self._socket, self._backlog_bytes = None, None, 0
        self._inbox.clear()
        self.connected, self.trouble = False, cause
        self._lost.set()
