"""The gate's recent history: a bounded ring in memory, with a copy of each event in the audit log."""

from collections import deque
from collections.abc import Callable
from itertools import islice
from traceback import format_exception
from typing import TYPE_CHECKING

import msgspec

from haulway.safety.reports import SafetyEvent

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate


class History:
    def __init__(self, gate: "SafetyGate") -> None:
        self._gate = gate
        self._ring: deque[SafetyEvent] = deque(maxlen=gate.settings.event_history)
        self._subscribers: list[Callable[[SafetyEvent], object]] = []
        self.sequence = 0

    def record(
        self,
        kind: str,
        subject: str,
        reason: str,
        detail: str = "",
        operation_id: str = "",
        principal: str = "",
    ) -> None:
        gate = self._gate
        self.sequence += 1
        event = SafetyEvent(
            self.sequence, gate.wall_s(), gate.epoch, kind, subject, reason, detail, operation_id, principal
        )
        self._ring.append(event)
        if gate.audit is not None:
            gate.audit.note(msgspec.structs.asdict(event))
        gate.tell(self._subscribers, event)

    def since(self, sequence: int = 0) -> list[SafetyEvent]:
        """The events after that one, oldest first, as far as they are still kept."""
        return list(islice(self._ring, max(0, len(self._ring) - self.sequence + sequence), None))

    def subscribe(self, callback: Callable[[SafetyEvent], object]) -> Callable[[], None]:
        """Calls back soon after each event. Returns the call that ends the subscription."""
        self._subscribers.append(callback)
        return lambda: self._subscribers.remove(callback)


def describe(error: BaseException) -> str:
    """Logs a driver's exception with its traceback, and returns the short form for reports."""
    import structlog  # only ever needed after a fault, and slow to import

    # As plain text: a decorated traceback takes so long to draw that it would hold up other devices' stops.
    structlog.get_logger().error("a driver raised", exception="".join(format_exception(error)))
    return f"raised {error!r}"
