"""A link to a real PLC: reads all signals every scan period, writes at once, and watches the heartbeat.

Rules:
- One task does all the talking, so requests never overlap and writes keep their order.
- A scan takes several requests, and the PLC runs on between them. So when a leading signal (a sequence
  number) has changed, everything else is read once more: what is published with "done" is no older than it.
- A PLC in STOP still answers, with frozen values. Where it has a heartbeat, it counts as online only while
  that is seen to change. Finding out takes a while, so a stop's proof waits for the next beat.
- A reply that is late ends the connection. The next one starts by reading everything.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

import structlog

from haulway.clock import loop_speed
from haulway.drivers.plc.link import BLANK, Allowed, Link, Value
from haulway.site.plc import Plc
from haulway.site.plc_addresses import Signal

log = structlog.get_logger()

HEARTBEAT_S = 0.5
RETRY_S = 0.5
SHORTEST_SCAN_S = 0.025  # on the wall's clock, however fast the loop's runs
MAX_WAITING_WRITES = 10_000
COUNTER_TOP = 32767  # fits an INT as well as a WORD

Readings = list[tuple[Signal, Value]]


class WireError(Exception):
    """The PLC cannot be used just now. The text follows its name in a sentence."""


class Wire(Protocol):
    """One protocol's way to read and write signals. Failures are WireError, OSError or EOFError."""

    async def connect(self) -> None: ...

    async def disconnect(self) -> None:
        """Whatever has not left yet must never leave."""

    async def poll(self) -> Readings:
        """Reads what `polled` names. It may leave out what has neither changed nor been written since."""

    async def read(self, signals: Sequence[Signal]) -> Readings: ...

    async def write(self, outputs: Readings, allowed: Allowed) -> bool:
        """Asks `allowed` before each request. False if that kept the last output back."""


def polled(signals: Sequence[Signal]) -> list[Signal]:
    return [signal for signal in signals if signal.read_back or not (signal.output or signal.follows)]


class ScannedLink(Link):
    def __init__(
        self,
        plc: Plc,
        signals: Sequence[Signal],
        wire: Wire,
        map_id: int | None = None,
        leading: Allowed = lambda: True,
    ) -> None:
        """`leading` is false while this server may not command the PLC; it then sends no heartbeat."""
        super().__init__(plc.name)
        self.scans = 0
        self.max_age_s = plc.timeout_s + plc.scan_ms / 1000
        self._plc, self._wire, self._map_id, self._leading = plc, wire, map_id, leading
        self._outputs = {(signal.device, signal.name): signal for signal in signals if signal.output}
        self._followers = {(signal.device, signal.follows): signal for signal in signals if signal.follows}
        self._map_signals = [signal for signal in signals if signal.name == "map_id"]
        for signal in signals:
            self.values.setdefault(signal.device, {})[signal.name] = BLANK[signal.kind]
        self._wanted: dict[str, Signal] = {}  # by device: followers of a bit that is set
        self._held: Readings = []
        self._writes: deque[tuple[Readings, Allowed]] = deque()
        self._to_switch_off: dict[str, None] = {}
        self._callbacks: list[Callable[[], object]] = []
        self._awaiting_beat: list[Callable[[], object]] = []
        self._wake = asyncio.Event()
        self._closed = False
        self._task: asyncio.Task[None] | None = None
        self._heard_s: float | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._run(), name=f"PLC {self.name}")

    def close(self) -> None:
        self.online, self._closed = False, True
        self._writes.clear()
        if self._task:
            self._task.cancel()

    def write(self, device: str, outputs: Mapping[str, Value], allowed: Allowed | None = None) -> None:
        if self.online and len(self._writes) < MAX_WAITING_WRITES:
            readings = [(self._outputs[device, name], new) for name, new in outputs.items()]
            self._writes.append((readings, allowed or (lambda: True)))
            self._wake.set()

    def switch_off(self, device: str) -> None:
        self._to_switch_off[device] = None
        self._wake.set()

    def after_scan(self, callback: Callable[[], object]) -> None:
        if self.online:
            self._callbacks.append(callback)
            self._wake.set()
        else:
            asyncio.get_running_loop().call_soon(callback)

    def after_heartbeat(self, callback: Callable[[], object]) -> None:
        self.after_scan(partial(self._await_beat, callback))

    def _await_beat(self, callback: Callable[[], object]) -> None:
        if self.online and "heartbeat" in self.values.get(self.name, ()):
            self._awaiting_beat.append(callback)
        else:
            callback()

    def _end_wait_for_beat(self) -> None:
        """One more scan follows, since this one may have read other signals before the heartbeat."""
        while self._awaiting_beat:
            self.after_scan(self._awaiting_beat.pop(0))

    async def _run(self) -> None:
        while not self._closed:
            try:
                async with self._reply_limit(5):  # an OPC UA session takes several round trips to set up
                    await self._wire.connect()
                await self._converse()
            except TimeoutError:
                self._fail("does not answer")
            except (WireError, OSError, EOFError) as error:
                self._fail(str(error) if isinstance(error, WireError) else f"cannot be reached ({error})")
            except Exception:
                # A frozen picture that still counts as fresh would be worse than a link that comes and goes.
                log.exception("PLC scan failed", plc=self.name)
                self._fail("cannot be scanned; see the log")
            finally:
                await self._wire.disconnect()
            await asyncio.sleep(RETRY_S * loop_speed())

    def _reply_limit(self, replies: int = 1) -> asyncio.Timeout:
        return asyncio.timeout(self._plc.timeout_s * replies * loop_speed())

    def _fail(self, why: str) -> None:
        if why != self.why:
            log.warning("PLC is offline", plc=self.name, why=why)
        self._writes.clear()
        self._held = []
        self._set_online(False, why)
        self._end_wait_for_beat()
        self._call_back(len(self._callbacks))

    def _call_back(self, count: int) -> None:
        due, self._callbacks = self._callbacks[:count], self._callbacks[count:]
        for callback in due:
            callback()

    async def _converse(self) -> None:
        loop, speed = asyncio.get_running_loop(), loop_speed()
        period_s = self._plc.scan_ms / 1000
        period_s = max(period_s, min(period_s, SHORTEST_SCAN_S) * speed)
        async with self._reply_limit(5):
            self._store(await self._wire.read([*self._map_signals, *self._outputs.values()]))
            self._check_map()
            await self._flush()  # before the scan, which one wrong address would fail
            await self._scan(everything=True)
        connected_s = beat_s = loop.time()
        self._heard_s = None
        while True:
            started_s = loop.time()
            self._wake.clear()
            waiting = len(self._callbacks)
            async with self._reply_limit():
                if started_s >= beat_s and self.online and self._leading():
                    beat_s = started_s + HEARTBEAT_S * speed
                    await self._beat()
                await self._flush()
                changed = await self._scan()
            self._publish(changed, connected_s)
            self._call_back(waiting)
            due = loop.call_at(started_s + period_s, self._wake.set)
            await self._wake.wait()
            due.cancel()

    async def _flush(self) -> None:
        while self._to_switch_off or self._writes:
            if device := next(iter(self._to_switch_off), None):
                await self._send([(self._outputs[device, "run"], False)], lambda: True)
                del self._to_switch_off[device]
            else:
                await self._send(*self._writes.popleft())

    async def _send(self, outputs: Readings, allowed: Allowed) -> None:
        if await self._wire.write(outputs, lambda: not self._closed and allowed()):
            self._store(outputs)

    async def _beat(self) -> None:
        if signal := self._outputs.get((self.name, "host_heartbeat")):
            count = int(self.values[self.name][signal.name])
            beat: Readings = [(signal, not count if signal.kind == "bit" else count % COUNTER_TOP + 1)]
            await self._send(beat, self._leading)

    async def _scan(self, everything: bool = False) -> Readings:
        """Reads first and stores last, so that nobody sees half a scan."""
        readings = [*self._held, *await self._wire.poll()]
        self._held = []
        if any(signal.leads and self.values[signal.device][signal.name] != new for signal, new in readings):
            for reading in await self._wire.poll():
                # One that has moved again waits for the next scan, and gets its own second read.
                (self._held if reading[0].leads else readings).append(reading)
        due: dict[str, Signal] = {}
        for signal, value in readings:
            if follower := self._followers.get((signal.device, signal.name)):
                if signal.kind != "bit":
                    if everything or self.values[signal.device][signal.name] != value:
                        due[signal.device] = follower
                elif value:
                    self._wanted[signal.device] = follower
                else:
                    self._wanted.pop(signal.device, None)
        if due or self._wanted:
            readings += await self._wire.read([*due.values(), *self._wanted.values()])
        if self._closed:  # `wait_for`, which the libraries use, swallows a cancel that meets a reply
            raise asyncio.CancelledError
        self.scans += 1
        return self._store(readings)

    def _store(self, readings: Readings) -> Readings:
        changed = []
        for signal, value in readings:
            values = self.values[signal.device]
            if values[signal.name] != value:
                values[signal.name] = value
                changed.append((signal, value))
        return changed

    def _check_map(self) -> None:
        if self._map_id is not None and (shown := self.values[self.name]["map_id"]) != self._map_id:
            raise WireError(
                f"has register map {shown}, but this site's is {self._map_id}: "
                "it was set up from another site file"
            )

    def _publish(self, changed: Readings, connected_s: float) -> None:
        self._check_map()
        now_s = asyncio.get_running_loop().time()
        if "heartbeat" in self.values.get(self.name, ()):
            if any(signal.name == "heartbeat" for signal, _ in changed):
                self._heard_s = now_s
                self._end_wait_for_beat()
            if now_s - (self._heard_s or connected_s) > self._plc.timeout_s * loop_speed():
                raise WireError("answers, but its heartbeat stands still")
            if self._heard_s is None:
                return
        if self.online:
            self._tell({signal.device for signal, _ in changed if signal.name != "heartbeat"})
            for scanned in self.on_scan:
                scanned()
        else:
            log.info("PLC is online", plc=self.name)
            self._set_online(True)
