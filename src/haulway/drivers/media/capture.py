"""One run of capturing, on a thread of its own: FFmpeg's calls block.

Rules:
- Frames reach the loop through a short queue. When that is full, the thread waits.
- After `end`, no frame is delivered. The input is closed when the call that is under way returns, which its
  time-out bounds.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from av.container import InputContainer

from haulway.cell.ports import Frame

IN_FLIGHT_LIMIT = 8
Packet = Any
Convert = Callable[[Packet], Iterator[Frame]]


class Capture:
    def __init__(
        self,
        open_input: Callable[[], InputContainer],
        prepare: Callable[[InputContainer], tuple[Any, Convert]],
        deliver: Callable[[Frame], None],
        *,
        recorded: bool,
        repeat: bool,
    ) -> None:
        """`prepare` picks the stream. What is `recorded` is played at its own pace."""
        self._open, self._prepare, self._deliver = open_input, prepare, deliver
        self._recorded, self._repeat = recorded, repeat
        self._loop = asyncio.get_running_loop()
        self._ending = threading.Event()
        self._room = threading.Semaphore(IN_FLIGHT_LIMIT)
        self.begun = asyncio.Event()  # also if it failed to
        self.closed: asyncio.Future[None] = self._loop.create_future()
        self.opened = False
        self.problem = ""
        threading.Thread(target=self._run, name="capture", daemon=True).start()

    def end(self) -> None:
        self._ending.set()
        self._room.release()

    def _tell(self, callback: Callable[..., object], *news: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback, *news)

    def _hand_over(self, frame: Frame) -> None:
        self._room.release()
        if not self._ending.is_set():
            self._deliver(frame)

    def _run(self) -> None:
        try:
            while self._play() and self._repeat and not self._ending.is_set():
                pass
            if not self._recorded and not self._ending.is_set():
                self.problem = "the stream has ended"
        except Exception as error:
            # FFmpeg's full message holds the address, and with it the password.
            self.problem = getattr(error, "strerror", None) or str(error)
        finally:
            self._tell(self.begun.set)
            self._tell(self.closed.set_result, None)

    def _play(self) -> bool:
        """Whether there was anything to play."""
        played = False
        with self._open() as container:
            stream, convert = self._prepare(container)
            self.opened = True
            self._tell(self.begun.set)
            due_s = time.monotonic()
            for packet in container.demux(stream):
                if self._ending.wait(due_s - time.monotonic() if self._recorded else 0):
                    break
                if self._recorded:
                    due_s += (
                        float(packet.duration * packet.time_base) if packet.duration else _frame_s(stream)
                    )
                for frame in convert(packet):
                    if self._ending.is_set():
                        break
                    self._room.acquire()
                    self._tell(self._hand_over, frame)
                    played = True
        return played


def _frame_s(stream: Any) -> float:
    return 1 / float(getattr(stream, "guessed_rate", None) or 25)
