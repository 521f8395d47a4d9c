"""The states of the gate and of a device.

The gate's moves are the table below. A device's state follows from its facts, latches and restrictions, in
the order of `DeviceState`: the first that applies wins.
"""

from enum import StrEnum, auto


class SystemState(StrEnum):
    STARTING = auto()
    OPEN = auto()
    STOPPING = auto()
    LATCHED = auto()
    RECOVERING = auto()
    SHUTTING_DOWN = auto()


class DeviceState(StrEnum):
    REMOVED = auto()  # out of service
    RECOVERING = auto()
    QUARANTINED = auto()  # good facts do not open it
    OBSERVING = auto()  # not yet seen at rest, nor at work that is accounted for
    BLOCKED = auto()  # opens by itself once the cause is gone
    OPEN = auto()


_S = SystemState
SYSTEM_MOVES: dict[SystemState, tuple[SystemState, ...]] = {
    _S.STARTING: (_S.OPEN, _S.LATCHED, _S.STOPPING, _S.SHUTTING_DOWN),
    _S.OPEN: (_S.STOPPING, _S.LATCHED, _S.RECOVERING, _S.SHUTTING_DOWN),
    _S.STOPPING: (_S.OPEN, _S.LATCHED, _S.STARTING, _S.SHUTTING_DOWN),
    _S.LATCHED: (_S.STOPPING, _S.RECOVERING, _S.SHUTTING_DOWN),
    _S.RECOVERING: (_S.OPEN, _S.LATCHED, _S.STOPPING, _S.STARTING, _S.SHUTTING_DOWN),
    _S.SHUTTING_DOWN: (),
}
