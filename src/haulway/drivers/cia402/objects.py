"""The objects and states of CiA 301 and CiA 402 that are used here. No EDS file is needed for them."""

from enum import Enum, IntEnum

from canopen import objectdictionary as od

from haulway.cell.ports import DriveState

NMT, SYNC, RPDO_2, SDO_ANSWER, SDO_REQUEST, HEARTBEAT = 0x000, 0x080, 0x300, 0x580, 0x600, 0x700
NMT_START, NMT_OPERATIONAL, BOOT_UP = 0x01, 0x05, 0x00
PDO_OFF = 1 << 31


class Entry(Enum):
    """Index, subindex and type."""

    WATCHED_HEARTBEAT = 0x1016, 1, od.UNSIGNED32
    PDO_ID = 0x1401, 1, od.UNSIGNED32
    PDO_TYPE = 0x1401, 2, od.UNSIGNED8
    PDO_COUNT = 0x1601, 0, od.UNSIGNED8
    PDO_CONTENT = 0x1601, 1, od.UNSIGNED32
    ON_LOST_LINK = 0x6007, 0, od.INTEGER16
    CONTROLWORD = 0x6040, 0, od.UNSIGNED16
    STATUSWORD = 0x6041, 0, od.UNSIGNED16
    QUICK_STOP_OPTION = 0x605A, 0, od.INTEGER16
    MODE = 0x6060, 0, od.INTEGER8
    MODE_SHOWN = 0x6061, 0, od.INTEGER8
    POSITION = 0x6064, 0, od.INTEGER32
    VELOCITY = 0x606C, 0, od.INTEGER32
    TARGET_TORQUE = 0x6071, 0, od.INTEGER16
    TARGET_POSITION = 0x607A, 0, od.INTEGER32
    PROFILE_VELOCITY = 0x6081, 0, od.UNSIGNED32
    INPUTS = 0x60FD, 0, od.UNSIGNED32
    TARGET_VELOCITY = 0x60FF, 0, od.INTEGER32

    def __init__(self, index: int, subindex: int, data_type: int) -> None:
        self.index, self.subindex = index, subindex
        self.variable = od.ODVariable(self.name, index, subindex)
        self.variable.data_type = data_type

    @property
    def mapping(self) -> int:
        """How a PDO names it."""
        return self.index << 16 | self.subindex << 8 | len(self.variable)

    def encode(self, value: int) -> bytes:
        return bytes(self.variable.encode_raw(int(value)))

    def decode(self, data: bytes) -> int:
        return int(self.variable.decode_raw(data[: len(self.variable) // 8]))  # some drives pad to four bytes


class Control(IntEnum):
    DISABLE_VOLTAGE = 0x00
    QUICK_STOP = 0x02
    SHUT_DOWN = 0x06
    SWITCH_ON = 0x07
    ENABLE_OPERATION = 0x0F
    NEW_TARGET_NOW = 0x3F  # holds the bits of ENABLE_OPERATION, too
    FAULT_RESET = 0x80


class Mode(IntEnum):
    PROFILE_POSITION = 1
    PROFILE_VELOCITY = 3
    CYCLIC_POSITION = 8
    CYCLIC_VELOCITY = 9
    CYCLIC_TORQUE = 10


WARNING, REMOTE, TARGET_REACHED, TARGET_TAKEN = 1 << 7, 1 << 9, 1 << 10, 1 << 12  # of the statusword
STATE_BITS = {  # mask and value
    DriveState.NOT_READY_TO_SWITCH_ON: (0x4F, 0x00),
    DriveState.SWITCH_ON_DISABLED: (0x4F, 0x40),
    DriveState.READY_TO_SWITCH_ON: (0x6F, 0x21),
    DriveState.SWITCHED_ON: (0x6F, 0x23),
    DriveState.OPERATION_ENABLED: (0x6F, 0x27),
    DriveState.QUICK_STOP_ACTIVE: (0x6F, 0x07),
    DriveState.FAULT_REACTION_ACTIVE: (0x4F, 0x0F),
    DriveState.FAULT: (0x4F, 0x08),
}
RAMP_THEN_RELEASE, RAMP_THEN_HOLD = 2, 6  # of QUICK_STOP_OPTION
QUICK_STOP_ON_LOST_LINK = 3


def state_of(statusword: int) -> DriveState:
    for state, (mask, value) in STATE_BITS.items():
        if statusword & mask == value:
            return state
    raise ConnectionError(f"the statusword {statusword:#06x} is no state of CiA 402")
