"""Signals in areas of bytes, as Modbus and S7 hold them: the codec, block reads, and a simulator's image."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from haulway.drivers.plc.link import Allowed, Value
from haulway.drivers.plc.memory import PlcMemory
from haulway.drivers.plc.scan import Readings, WireError, polled
from haulway.site.plc import Plc
from haulway.site.plc_addresses import Signal


def _reorder(plc: Plc, signal: Signal, data: bytes) -> bytes:
    """From high-first to the PLC's order, or back."""
    if plc.word_order == "low-first" and signal.at.type == "u32":
        data = data[2:] + data[:2]
    if plc.byte_order == "low-first" and len(data) % 2 == 0:
        swapped = bytearray(data)
        swapped[0::2], swapped[1::2] = data[1::2], data[0::2]
        return bytes(swapped)
    return data


def decode(plc: Plc, signal: Signal, data: bytes) -> Value:
    at, data = signal.at, _reorder(plc, signal, data)
    if at.type in ("text", "s7string"):
        if at.type == "s7string" and data[1] > len(data) - 2:
            return ""  # cut short, it might be another pallet's code
        text = data[2 : 2 + data[1]] if at.type == "s7string" else data.partition(b"\0")[0]
        return text.decode(errors="replace").strip()
    number = int.from_bytes(data, signed=at.type == "i16")
    if signal.kind == "bit":
        return bool(number if at.bit is None else number >> at.bit & 1) != signal.invert
    return number if signal.kind == "number" else str(number or "")


def encode(plc: Plc, signal: Signal, value: Value, before: bytes) -> bytes:
    """`before` is what the signal's byte or word holds now; the other bits in it are kept."""
    at = signal.at
    if at.type in ("text", "s7string"):
        room = at.size - 2 * (at.type == "s7string")
        text = str(value).encode()
        text = text if len(text) <= room else b""
        head = bytes([room, len(text)]) if at.type == "s7string" else b""
        return _reorder(plc, signal, head + text.ljust(room, b"\0"))
    if signal.kind == "text":
        fits = str(value).isdecimal() and int(value) < 1 << 8 * at.size - (at.type == "i16")
        value = int(value) if fits else 0
    number = int(bool(value) != signal.invert if signal.kind == "bit" else value)
    if at.bit is not None:
        number = int.from_bytes(_reorder(plc, signal, before)) & ~(1 << at.bit) | number << at.bit
    return _reorder(plc, signal, (number % (1 << 8 * at.size)).to_bytes(at.size))


@dataclass(slots=True)
class Block:
    area: str
    start: int
    end: int
    signals: list[Signal] = field(default_factory=list)
    data: bytes = b""  # as last read


def plan_blocks(signals: Iterable[Signal], max_bytes: int, max_gap_bytes: int) -> list[Block]:
    """The fewest reads that cover the signals. None is split, so each is read in one piece."""
    blocks: list[Block] = []
    for signal in sorted(signals, key=lambda signal: (signal.at.area, signal.at.offset)):
        at, last = signal.at, blocks[-1] if blocks else None
        end = at.offset + at.size
        if (
            not last
            or last.area != at.area
            or at.offset > last.end + max_gap_bytes
            or end > last.start + max_bytes
        ):
            blocks.append(last := Block(at.area, at.offset, end))
        last.end = max(last.end, end)
        last.signals.append(signal)
    return blocks


class BlockWire(ABC):
    """A wire over a protocol that reads and writes runs of bytes."""

    max_bytes: int

    def __init__(self, plc: Plc, signals: Sequence[Signal]) -> None:
        self.plc = plc
        self._polled = polled(signals)
        self._blocks: list[Block] = []

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def read_bytes(self, area: str, start: int, size: int) -> bytes: ...

    @abstractmethod
    async def write_bytes(self, area: str, start: int, data: bytes) -> None: ...

    async def connect(self) -> None:
        await self.open()
        self._blocks = plan_blocks(self._polled, self.max_bytes, self.plc.max_gap_bytes)

    async def poll(self) -> Readings:
        return await self._read_blocks(self._blocks)

    async def read(self, signals: Sequence[Signal]) -> Readings:
        return await self._read_blocks(plan_blocks(signals, self.max_bytes, self.plc.max_gap_bytes))

    async def _read_blocks(self, blocks: list[Block]) -> Readings:
        readings: Readings = []
        for block in blocks:
            data = await self._read_exactly(block.signals[0], block.start, block.end - block.start)
            if data != block.data:
                for signal in block.signals:
                    start = signal.at.offset - block.start
                    part = data[start : start + signal.at.size]
                    if part != block.data[start : start + signal.at.size]:
                        readings.append((signal, decode(self.plc, signal, part)))
                block.data = data
        return readings

    async def _read_exactly(self, first: Signal, start: int, size: int) -> bytes:
        try:
            data = await self.read_bytes(first.at.area, start, size)
        except WireError as error:
            raise WireError(f"{error} for {size} bytes from {first.address}") from error
        if len(data) < size:
            raise WireError(f"sent {len(data)} of {size} bytes from {first.address}")
        return data[:size]

    async def write(self, outputs: Readings, allowed: Allowed) -> bool:
        """Neighbours go in one request, which a PLC takes as a whole."""
        area, start, run = "", 0, b""
        for signal, value in outputs:
            at = signal.at
            if run and (at.area != area or at.offset != start + len(run) or at.bit is not None):
                if not await self._write_run(area, start, run, allowed):
                    return False
                run = b""
            if not run:
                area, start = at.area, at.offset
            before = b"" if at.bit is None else await self._read_exactly(signal, at.offset, at.size)
            run += encode(self.plc, signal, value, before)
        return await self._write_run(area, start, run, allowed)

    async def _write_run(self, area: str, start: int, data: bytes, allowed: Allowed) -> bool:
        if not allowed():
            return False
        await self.write_bytes(area, start, data)
        for block in self._blocks:
            if block.area == area and block.start < start + len(data) and start < block.end:
                block.data = b""  # or an output that the PLC has set back would look unchanged
        return True


class Image:
    """A simulated PLC's memory as the bytes that a wire-level simulator serves."""

    def __init__(self, plc: Plc, signals: Sequence[Signal], memory: PlcMemory) -> None:
        self._plc, self._memory = plc, memory
        self._signals: dict[str, list[Signal]] = {}
        self._outputs: dict[tuple[str, int], list[Signal]] = {}
        self._shown: dict[tuple[str, str], Value] = {}
        self.areas: dict[str, bytearray] = {}
        for signal in sorted(
            signals, key=lambda signal: signal.leads
        ):  # as a PLC must: sequence numbers last
            at = signal.at
            self._signals.setdefault(signal.device, []).append(signal)
            if signal.output:
                self._outputs.setdefault((at.area, at.offset), []).append(signal)
            area = self.areas.setdefault(at.area, bytearray())
            area.extend(bytes(max(0, at.offset + at.size - len(area))))
        for device in self._signals:
            self._refresh(device)
        memory.readers.append(self._refresh)

    def close(self) -> None:
        self._memory.readers.remove(self._refresh)

    def _refresh(self, device: str) -> None:
        values = self._memory.values.get(device, {})
        for signal in self._signals.get(device, ()):
            value = values.get(signal.name)
            if value is not None and value != self._shown.get((device, signal.name)):
                self._shown[device, signal.name] = value
                area, span = self.areas[signal.at.area], _span(signal)
                area[span] = encode(self._plc, signal, value, bytes(area[span]))

    def read(self, area: str, start: int, size: int) -> bytes | None:
        """None if the PLC has no such memory."""
        data = bytes(self.areas.get(area, b"")[start : start + size])
        return data if len(data) == size else None

    def write(self, area: str, start: int, data: bytes) -> bool:
        if self.read(area, start, len(data)) is None:
            return False
        self.areas[area][start : start + len(data)] = data
        self.written(area, start, len(data))
        return True

    def written(self, area: str, start: int, size: int) -> None:
        """Hands the outputs in these bytes to the program."""
        received: dict[str, dict[str, Value]] = {}
        for offset in range(start, start + size):
            for signal in self._outputs.get((area, offset), ()):
                value = decode(self._plc, signal, bytes(self.areas[area][_span(signal)]))
                received.setdefault(signal.device, {})[signal.name] = value
                self._shown[signal.device, signal.name] = value
        for device, outputs in received.items():
            self._memory.receive(device, outputs)


def _span(signal: Signal) -> slice:
    return slice(signal.at.offset, signal.at.offset + signal.at.size)
