"""A CiA 402 drive with a flywheel, on python-can's virtual bus. It answers on the bus's own thread.

As real drives do, it keeps its targets through a stop, and follows them again as soon as it is enabled.
"""

import math
import threading
import time
from collections import deque

import canopen
from canopen import objectdictionary as od

from haulway.cell.ports import DriveState
from haulway.drivers.cia402 import objects
from haulway.drivers.cia402.bus import Network
from haulway.drivers.cia402.objects import Entry, Mode

COUNTS_PER_TURN = 4096
RAMP, QUICK_RAMP, FRICTION = (each * COUNTS_PER_TURN for each in (20, 40, 10))  # counts/s²
STEP_S = 0.002
EMERGENCY_INPUT = 16
_S = DriveState
_POWERED = (_S.READY_TO_SWITCH_ON, _S.SWITCHED_ON, _S.OPERATION_ENABLED)
# The first row fits whose mask and value match the controlword, and that lists the present state.
TRANSITIONS = (
    (0x02, 0x00, (*_POWERED, _S.QUICK_STOP_ACTIVE), _S.SWITCH_ON_DISABLED),
    (0x06, 0x02, (_S.OPERATION_ENABLED,), _S.QUICK_STOP_ACTIVE),
    (0x06, 0x02, _POWERED, _S.SWITCH_ON_DISABLED),
    (0x07, 0x06, (_S.SWITCH_ON_DISABLED, *_POWERED), _S.READY_TO_SWITCH_ON),
    (0x0F, 0x07, _POWERED, _S.SWITCHED_ON),
    (0x0F, 0x0F, (*_POWERED, _S.QUICK_STOP_ACTIVE), _S.OPERATION_ENABLED),
)


class _Cable(Network):
    def __init__(self, drive: "DriveSimulator") -> None:
        super().__init__()
        self._drive = drive

    def notify(self, can_id: int, data: bytearray, timestamp: float) -> None:
        with self._drive.turn:
            self._drive.advance()
            if self._drive.linked:
                super().notify(can_id, data, timestamp)
                self._drive.hear(can_id, bytes(data))


class DriveSimulator:
    def __init__(self, channel: str, node: int) -> None:
        self.turn = threading.RLock()
        self.linked = True
        self.ignores_quick_stop = False
        self.fault_persists = False
        self.states: deque[DriveState] = deque(maxlen=1000)  # all that it has been in
        self.position = self.velocity = 0.0
        self._node = node
        self._reached_s = time.monotonic()
        self._power_up()
        self._network = _Cable(self)
        local = self._network.create_node(node, _dictionary())
        local.add_read_callback(lambda index, subindex, od: self._read(Entry[od.name]))
        local.add_write_callback(
            lambda index, subindex, od, data: self._write(Entry[od.name], Entry[od.name].decode(data))
        )
        self._network.connect(interface="virtual", channel=channel)

    def _power_up(self) -> None:
        self.values = dict.fromkeys(Entry, 0)
        self.values[Entry.PDO_ID] = objects.RPDO_2 + self._node
        self.states.append(_S.SWITCH_ON_DISABLED)
        self._goal = self.position
        self._operational = False
        self._pending: bytes | None = None
        self._heartbeat_s = math.inf  # it is watched from the first one on

    @property
    def state(self) -> DriveState:
        return self.states[-1]

    @property
    def moving(self) -> bool:
        self.advance()
        return self.velocity != 0

    def close(self) -> None:
        self._network.disconnect()

    def reboot(self) -> None:
        with self.turn:
            self._power_up()
            self._network.send_message(objects.HEARTBEAT + self._node, bytes([objects.BOOT_UP]))

    def inhibit(self, what: str, on: bool) -> None:
        """An "emergency_stop" takes the torque away. A "fault" is reset on the spot when it is lifted."""
        with self.turn:
            self.advance()
            if what == "emergency_stop":
                self.values[Entry.INPUTS] = on << EMERGENCY_INPUT
            self.states.append(_S.FAULT if on and what == "fault" else _S.SWITCH_ON_DISABLED)

    def hear(self, can_id: int, data: bytes) -> None:
        values = self.values
        if can_id == objects.NMT and data == bytes([objects.NMT_START, self._node]):
            self._operational = True
        elif can_id == objects.HEARTBEAT + (values[Entry.WATCHED_HEARTBEAT] >> 16):
            self._heartbeat_s = time.monotonic()
        elif can_id == values[Entry.PDO_ID] and self._operational and values[Entry.PDO_COUNT]:
            self._pending = data
        elif can_id == objects.SYNC and self._pending is not None:
            target = next(entry for entry in Entry if entry.mapping == values[Entry.PDO_CONTENT])
            values[target], self._pending = target.decode(self._pending), None

    def _read(self, entry: Entry) -> int:
        values = self.values
        if entry is Entry.STATUSWORD:
            reached = self.position == self._goal and not self.velocity
            taken = values[Entry.MODE] == Mode.PROFILE_POSITION and bool(values[Entry.CONTROLWORD] & 0x10)
            flags = objects.REMOTE | reached * objects.TARGET_REACHED | taken * objects.TARGET_TAKEN
            return objects.STATE_BITS[self.state][1] | flags
        measured = {
            Entry.POSITION: self.position,
            Entry.VELOCITY: self.velocity,
            Entry.MODE_SHOWN: values[Entry.MODE],
        }
        return round(measured.get(entry, values[entry]))

    def _write(self, entry: Entry, value: int) -> None:
        values = self.values
        if entry in (Entry.PDO_COUNT, Entry.PDO_CONTENT) and not values[Entry.PDO_ID] & objects.PDO_OFF:
            raise canopen.SdoAbortedError(0x06010000)  # a PDO in use cannot be changed
        rising, values[entry] = value & ~values[entry], value
        if entry is Entry.MODE:
            self._goal = self.position
        elif entry is Entry.CONTROLWORD:
            self._obey(value, rising)

    def _obey(self, word: int, rising: int) -> None:
        if self.state is _S.FAULT and rising & 0x80 and not self.fault_persists:
            self.states.append(_S.SWITCH_ON_DISABLED)
        if word & 0x80 or self.values[Entry.INPUTS]:
            return
        for mask, value, sources, state in TRANSITIONS:
            if word & mask == value and self.state in sources:
                if state is not self.state and not (
                    state is _S.QUICK_STOP_ACTIVE and self.ignores_quick_stop
                ):
                    self.states.append(state)
                break
        if rising & 0x10:
            self._goal = self.values[Entry.TARGET_POSITION]

    def advance(self) -> None:
        with self.turn:
            now_s = time.monotonic()
            while self._reached_s + STEP_S <= now_s:
                self._reached_s += STEP_S
                self._step()

    def _step(self) -> None:
        values = self.values
        patience_s = (values[Entry.WATCHED_HEARTBEAT] & 0xFFFF) / 1000 or math.inf
        if self._reached_s > self._heartbeat_s + patience_s:
            self._heartbeat_s = math.inf
            if (
                values[Entry.ON_LOST_LINK] == objects.QUICK_STOP_ON_LOST_LINK
                and self.state is _S.OPERATION_ENABLED
            ):
                self.states.append(_S.QUICK_STOP_ACTIVE)
        wanted, ramp = 0.0, FRICTION
        if self.state is _S.OPERATION_ENABLED:
            wanted, ramp = self._wanted_velocity(), RAMP
        elif self.state is _S.QUICK_STOP_ACTIVE:
            ramp = QUICK_RAMP if values[Entry.QUICK_STOP_OPTION] else FRICTION
            if not self.velocity and values[Entry.QUICK_STOP_OPTION] < 5:
                self.states.append(_S.SWITCH_ON_DISABLED)
        self.velocity += min(max(wanted - self.velocity, -ramp * STEP_S), ramp * STEP_S)
        self.position += self.velocity * STEP_S

    def _wanted_velocity(self) -> float:
        values = self.values
        mode = values[Entry.MODE]
        if mode in (Mode.PROFILE_VELOCITY, Mode.CYCLIC_VELOCITY):
            return values[Entry.TARGET_VELOCITY]
        if mode == Mode.CYCLIC_TORQUE:
            return self.velocity + values[Entry.TARGET_TORQUE] / 1000 * RAMP * STEP_S
        cyclic = mode == Mode.CYCLIC_POSITION
        goal = values[Entry.TARGET_POSITION] if cyclic else self._goal
        if abs(way := goal - self.position) < 1:
            self.position = goal
            return 0.0
        return math.copysign(
            min(math.inf if cyclic else values[Entry.PROFILE_VELOCITY], math.sqrt(RAMP * abs(way))), way
        )


def _dictionary() -> od.ObjectDictionary:
    dictionary = od.ObjectDictionary()
    records: dict[int, od.ODRecord] = {}
    for entry in Entry:
        if entry.index >= 0x6000:
            dictionary.add_object(entry.variable)
        else:
            records.setdefault(entry.index, od.ODRecord(hex(entry.index), entry.index)).add_member(
                entry.variable
            )
    for record in records.values():
        dictionary.add_object(record)
    return dictionary
