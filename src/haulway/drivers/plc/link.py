"""The one port to a PLC's signals, whatever the protocol.

Rules:
- `values` mean something only while the link is `online`. A stale value is unknown, never its last state.
- Writes leave in order. One that is not sent when the link fails is dropped, never sent late: the writer
  hears of the failure, and decides again from fresh values. Only `switch_off` does not wait for the
  link to be online: a machine may still obey although what it shows cannot be trusted.
- Watchers are called in the order in which they were added. Stations are added before carriers, so the
  sensors have been told by the time that a transfer is reported.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

Value = bool | int | str
Values = dict[str, Value]
Allowed = Callable[[], bool]

BLANK: Mapping[str, Value] = {"bit": False, "number": 0, "text": ""}


class Link(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.title = f"the PLC {name}"
        self.online = False
        self.why = "has not answered yet"  # while it is not online; follows the PLC's name in a sentence
        self.values: dict[str, Values] = {}  # by device, then by signal; outputs as they were last written
        self.max_age_s: float | None = None  # of a scan, on the wall's clock; None where nothing polls
        self.on_scan: list[Callable[[], object]] = []  # called after each poll, changed or not
        self._watchers: dict[str, tuple[int, Callable[[], object]]] = {}

    def watch(self, device: str, changed: Callable[[], object]) -> None:
        """Calls back when an input of the device changes, and when the link comes or goes."""
        self._watchers[device] = len(self._watchers), changed

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def write(self, device: str, outputs: Mapping[str, Value], allowed: Allowed | None = None) -> None:
        """Sends the outputs in the order given. It never waits, and does nothing while the link is down.

        `allowed` is asked before each request, so that a write can be dropped until its last output has left.
        """

    def switch_off(self, device: str) -> None:
        """Clears `run` ahead of all other writes, and also while offline if the PLC can be reached."""
        self.write(device, {"run": False})

    @abstractmethod
    def after_scan(self, callback: Callable[[], object]) -> None:
        """Calls back once all writes so far have left and the inputs were read anew, or the link is down."""

    def after_heartbeat(self, callback: Callable[[], object]) -> None:
        """Like `after_scan`, and the PLC's program has run since those writes, where a heartbeat tells."""
        self.after_scan(callback)

    def _tell(self, devices: Iterable[str]) -> None:
        for _, changed in sorted(self._watchers[device] for device in devices if device in self._watchers):
            changed()

    def _set_online(self, online: bool, why: str = "") -> None:
        if (online, why) != (self.online, self.why):
            self.online, self.why = online, why
            self._tell(self._watchers)
