"""The site file's tables for PLCs, their signals, and inputs that stop the plant."""

from typing import Annotated, Literal

from msgspec import Meta

from haulway.site.sections import Name, Section

Order = Literal["high-first", "low-first"]
WireType = Literal["bit", "u8", "u16", "i16", "u32", "text", "s7string"]


class Plc(Section, frozen=True, kw_only=True):
    """One PLC. Without a `url` it is the one that `--plc` names."""

    name: Name
    url: Annotated[Name, Meta(examples=["modbus://plc:502", "opc.tcp://plc:4840", "s7://plc"])] | None = None
    default_map: bool = False  # it runs the default register map, for all signals that have no address
    scan_ms: Annotated[int, Meta(ge=10, le=1000)] = 100
    timeout_s: Annotated[float, Meta(ge=0.1, le=10)] = 2  # for a scan, and for a change of its heartbeat
    word_order: Order = "high-first"  # of the two halves of a u32
    byte_order: Order = "high-first"  # within each word, in text too
    max_gap_bytes: Annotated[int, Meta(ge=0, le=250)] = 0  # unused memory that one block read may span
    unit: Annotated[int, Meta(ge=0, le=255)] = 1  # Modbus
    rack: Annotated[int, Meta(ge=0, le=7)] = 0  # S7
    slot: Annotated[int, Meta(ge=0, le=31)] = 1  # S7
    user: Name | None = None  # OPC UA, as are the next four
    password_env: Name | None = None  # the environment variable that holds the password
    certificate: Name | None = None  # with the next two, traffic is signed and encrypted
    private_key: Name | None = None
    server_certificate: Name | None = None


class SignalSettings(Section, frozen=True, kw_only=True):
    """Where one signal of a device lies. `haulway io-list` names the signals that each device has."""

    device: Name  # a station, lift, conveyor, door, stop input or PLC
    signal: Name
    address: Annotated[Name, Meta(examples=["hr:100", "hr:100.3", "DB10.DBX0.1", "ns=3;s=Hoist.Floor"])]
    plc: Name | None = None  # may be left out where there is only one
    type: WireType | None = None  # by default, what the address and the signal imply
    length: Annotated[int, Meta(ge=1, le=240)] | None = None  # of text, in bytes; 32 by default
    invert: bool = False  # a bit that is 0 when the signal is true


class StopInput(Section, frozen=True, kw_only=True):
    """A contact, such as a fire alarm's, that stops an area when it opens. Without `area`, the whole site."""

    name: Name
    area: Name | None = None
    simulated: bool = False
