"""One drive's state machine, by SDO. All of it blocks, so it runs on the device's threads.

Rules:
- The controlword is written directly. The `canopen` package's own 402 node enables a drive on its way to a quick
  stop, and at the end of a fault reset.
- The word that keeps a drive enabled also enables one that is in a quick stop. So each write of a command
  first checks, within the same turn on the bus, that no stop has come, and the controlword also that the drive
  is in the state that the command found it in.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from canopen import ObjectDictionary, SdoAbortedError, SdoCommunicationError
from canopen.sdo.client import SdoClient

from haulway.cell.ports import DriveState
from haulway.drivers.cia402.bus import Network
from haulway.drivers.cia402.objects import (
    BOOT_UP,
    HEARTBEAT,
    PDO_OFF,
    RPDO_2,
    SDO_ANSWER,
    SDO_REQUEST,
    TARGET_TAKEN,
    Control,
    Entry,
    Mode,
    state_of,
)
from haulway.errors import RefusedError
from haulway.safety import Reason

STEP_LIMIT_S = 2.0
LOOK_EVERY_S = 0.002
_S = DriveState
TOWARDS_ENABLED = {
    _S.SWITCH_ON_DISABLED: Control.SHUT_DOWN,
    _S.READY_TO_SWITCH_ON: Control.SWITCH_ON,
    _S.SWITCHED_ON: Control.ENABLE_OPERATION,
    _S.QUICK_STOP_ACTIVE: Control.ENABLE_OPERATION,
}


class Drive:
    def __init__(self, network: Network, node: int, answer_limit_s: float) -> None:
        self.network, self.node = network, node
        self.rebooted = False
        self.turn = threading.RLock()
        self._sdo = SdoClient(SDO_REQUEST + node, SDO_ANSWER + node, ObjectDictionary())
        self._sdo.network, self._sdo.RESPONSE_TIMEOUT = network, answer_limit_s
        network.subscribe(SDO_ANSWER + node, self._sdo.on_response)
        network.subscribe(HEARTBEAT + node, self._on_heartbeat)

    def _on_heartbeat(self, can_id: int, data: bytearray, timestamp: float) -> None:
        self.rebooted |= data[:1] == bytes([BOOT_UP])

    def detach(self) -> None:
        self.network.unsubscribe(SDO_ANSWER + self.node)
        self.network.unsubscribe(HEARTBEAT + self.node)

    @contextmanager
    def _transfer(self) -> Iterator[None]:
        with self.turn:
            try:
                yield
            except SdoCommunicationError as error:
                raise ConnectionError(f"node {self.node}: {error}") from error

    def get(self, entry: Entry) -> int:
        with self._transfer():
            return entry.decode(self._sdo.upload(entry.index, entry.subindex))

    def put(self, entry: Entry, value: int) -> None:
        with self._transfer():
            try:
                self._sdo.download(entry.index, entry.subindex, entry.encode(value))
            except SdoAbortedError as error:
                detail = f"refuses {value} for object {entry.index:#06x}:{entry.subindex}: {error}"
                raise RefusedError(Reason.COMMAND_FAILED, detail) from None

    @property
    def state(self) -> DriveState:
        return state_of(self.get(Entry.STATUSWORD))

    def wait(self, condition: Callable[[], object], what: str) -> None:
        deadline_s = time.monotonic() + STEP_LIMIT_S
        while not condition():
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"the drive did not {what}")
            time.sleep(LOOK_EVERY_S)

    def disable(self) -> None:
        self.put(Entry.CONTROLWORD, Control.DISABLE_VOLTAGE)
        self.wait(lambda: self.state in (_S.SWITCH_ON_DISABLED, _S.FAULT), "switch off")

    def reset_fault(self) -> None:
        """Only in a fault: in any other state these words would take a holding drive's torque away."""
        if self.state is _S.FAULT:
            for word in (Control.DISABLE_VOLTAGE, Control.FAULT_RESET):  # the rising edge counts
                self.put(Entry.CONTROLWORD, word)
            try:
                self.wait(lambda: self.state is not _S.FAULT, "leave its fault")
            except TimeoutError:
                raise RefusedError(Reason.DEVICE_FAULT, "still has its fault") from None


class Command:
    """The steps of one command. `stopped` says whether a stop has come since it began."""

    def __init__(self, drive: Drive, stopped: Callable[[], bool]) -> None:
        self._drive, self._stopped = drive, stopped

    def _expect_no_stop(self) -> None:
        if self._stopped():
            raise RefusedError(Reason.SYSTEM_STOPPING, "was stopped first")

    def _put(self, entry: Entry, value: int, state: DriveState | None = None) -> None:
        with self._drive.turn:
            if state and (found := self._drive.state) is not state:
                raise RefusedError(Reason.DEVICE_NOT_READY, f"is in the state {found}")
            self._expect_no_stop()
            self._drive.put(entry, value)

    def _wait(self, condition: Callable[[], object], what: str) -> None:
        self._drive.wait(lambda: self._stopped() or condition(), what)

    def _enter(self, mode: Mode) -> None:
        """The target of the new mode must be set first, or the drive would follow an old one."""
        if self._drive.get(Entry.MODE_SHOWN) != mode:
            self._put(Entry.MODE, mode)
            self._wait(lambda: self._drive.get(Entry.MODE_SHOWN) == mode, f"enter mode {mode}")

    def enable(self) -> None:
        drive = self._drive
        if (state := drive.state) is _S.OPERATION_ENABLED:
            return
        self._put(Entry.TARGET_VELOCITY, 0)
        self._enter(Mode.PROFILE_VELOCITY)
        for _ in TOWARDS_ENABLED:
            if state not in TOWARDS_ENABLED:
                break
            self._put(Entry.CONTROLWORD, TOWARDS_ENABLED[state], state)
            self._wait(lambda left=state: drive.state is not left, f"leave the state {state}")  # type: ignore[misc]
            self._expect_no_stop()
            state = drive.state
        if state is not _S.OPERATION_ENABLED:
            raise RefusedError(Reason.DEVICE_NOT_READY, f"is in the state {state}")

    def spin(self, velocity: int) -> None:
        self._put(Entry.TARGET_VELOCITY, velocity, _S.OPERATION_ENABLED)
        self._enter(Mode.PROFILE_VELOCITY)

    def move_to(self, position: int, speed: int) -> None:
        drive = self._drive
        self._put(Entry.CONTROLWORD, Control.ENABLE_OPERATION, _S.OPERATION_ENABLED)
        self._put(Entry.PROFILE_VELOCITY, speed)
        self._enter(Mode.PROFILE_POSITION)  # here alone a target counts only at the controlword's signal
        self._put(Entry.TARGET_POSITION, position)
        self._wait(lambda: not drive.get(Entry.STATUSWORD) & TARGET_TAKEN, "get ready for a target")
        self._put(Entry.CONTROLWORD, Control.NEW_TARGET_NOW, _S.OPERATION_ENABLED)
        self._wait(lambda: drive.get(Entry.STATUSWORD) & TARGET_TAKEN, "take the target")

    def begin_cyclic(self, mode: Mode, target: Entry) -> None:
        """The PDO carries the target alone, so a setpoint that is late cannot undo a stop."""
        drive = self._drive
        hold = drive.get(Entry.POSITION) if target is Entry.TARGET_POSITION else 0
        self._put(Entry.PDO_ID, PDO_OFF | RPDO_2 + drive.node, _S.OPERATION_ENABLED)
        for entry, value in (
            (Entry.PDO_TYPE, 1),  # takes effect at the next SYNC
            (Entry.PDO_COUNT, 0),
            (Entry.PDO_CONTENT, target.mapping),
            (Entry.PDO_COUNT, 1),
            (Entry.PDO_ID, RPDO_2 + drive.node),
            (target, hold),
        ):
            self._put(entry, value)
        self._enter(mode)
