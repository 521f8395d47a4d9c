"""The client's end of a stream of setpoints."""

import queue
import threading
from collections.abc import Sequence
from itertools import count
from typing import Any

import grpc

from haulway.api.v1.cell_work_pb2 import SessionFeedback, SessionFrame
from haulway.client.errors import CellError, error_in, error_of
from haulway.safety import Reason

BACKLOG = 64  # setpoints that have not left; beyond it they are dropped, and the watchdog will have its say
END_LIMIT_S = 60.0


class Session:
    """Leaving its `with` block ends it, and waits for the proof of standstill. It never reconnects."""

    def __init__(self, method: Any, opening: SessionFrame.Open) -> None:
        self._outbox: queue.SimpleQueue[SessionFrame | None] = queue.SimpleQueue()
        self._outbox.put(SessionFrame(open=opening))
        self._sequence = count(1)
        self._error: CellError | None = None
        self._call = method(iter(self._outbox.get, None))
        try:
            self.feedback: SessionFeedback = next(self._call)  # the newest
        except grpc.RpcError as failure:
            self._outbox.put(None)
            raise error_of(failure) from None
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        try:
            for self.feedback in self._call:  # noqa: B020
                pass
            self._error = error_in(self.feedback)
        except grpc.RpcError as failure:
            self._error = error_of(failure)

    def send(self, values: Sequence[float], valid_for_s: float = 0.1) -> None:
        """Does not wait. Raises CellError once the session is known to have ended."""
        if not self._listener.is_alive():
            raise self._error or CellError(Reason.SESSION_ENDED, "the session is closed")
        if self._outbox.qsize() < BACKLOG:
            setpoint = SessionFrame.Setpoint(
                sequence=next(self._sequence), valid_for_ms=max(round(valid_for_s * 1000), 1), values=values
            )
            self._outbox.put(SessionFrame(setpoint=setpoint))

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._outbox.put(None)
        self._listener.join(END_LIMIT_S)
        self._call.cancel()
        self._listener.join()
        if self._error and not error:
            raise self._error
