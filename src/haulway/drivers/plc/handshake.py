"""The one handshake with lifts and conveyors. docs/plcs.md tells it from the PLC programmer's side.

Haulway writes `run`, `command` and, last, `seq`. The PLC takes a command only if `seq` is the number after
its `ack`, copies it to `ack`, and when the command has ended sets `result` and then `done`. So:

- Writing the same frame again is never a second command, and a frame that comes late is ignored.
- To withdraw a command, Haulway writes the same frame with `run` off. Whether or not the PLC had it, it
  then ends with a result. No outcome stays unknown while the PLC keeps its memory.
- A PLC that has restarted shows `ack` 0. Number 1 never moves a pallet, so for a transfer 0 can never be
  mistaken for "not received yet".
- A command's number is stored before it is written, so a restarted server recognises its own.
"""

from enum import Enum, IntEnum, auto

import msgspec

FIRST_SEQ = 1
LAST_SEQ = 32767  # fits an INT as well as a WORD


class Command(IntEnum):
    CONTINUE = 1  # nothing but to enable; a conveyor's belt then carries on
    GO_TO = 2
    TAKE_IN = 3
    HAND_OUT = 4
    RESET = 5  # clears a fault, whatever `run` says, and never enables


class Result(IntEnum):
    DONE = 1
    STOPPED = 2  # by `run`, a fault or the mode, before or after it began
    NO_PALLET = 3
    NO_ROOM = 4
    NOT_POSSIBLE = 5


class Progress(Enum):
    UNANSWERED = auto()
    RUNNING = auto()
    ENDED = auto()
    FORGOTTEN = auto()  # the PLC has restarted, or someone else has commanded it since


class Order(msgspec.Struct, frozen=True):
    """One frame of the handshake, as the journal keeps it."""

    seq: int
    command: Command
    target: int = 0

    @property
    def moves_pallet(self) -> bool:
        return self.command in (Command.TAKE_IN, Command.HAND_OUT)


def after(seq: int) -> int:
    return seq + 1 if seq < LAST_SEQ else FIRST_SEQ + 1


def progress(order: Order, ack: int, done: int) -> Progress:
    if ack == order.seq:
        return Progress.ENDED if done == order.seq else Progress.RUNNING
    return Progress.UNANSWERED if after(ack) == order.seq else Progress.FORGOTTEN
