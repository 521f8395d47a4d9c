"""PLC addresses as their programmers write them, and the signal that lies at one.

Modbus and S7 are both read as areas of bytes, so that one codec and one block planner serve both. A Modbus
register is two bytes; a coil or a discrete input is one byte that holds 0 or 1.
"""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from haulway.addresses import is_loopback, join_address
from haulway.site.plc import WireType

Protocol = Literal["modbus", "opcua", "s7"]
Kind = Literal["bit", "number", "text"]

SCHEMES: dict[str, tuple[Protocol, int]] = {
    "modbus": ("modbus", 502),
    "opc.tcp": ("opcua", 4840),
    "s7": ("s7", 102),
}
TEXT_BYTES = 32
BIT_TABLES = ("coil", "di")
READ_ONLY_AREAS = ("di", "ir", "I")
_SIZES = {"bit": 1, "u8": 1, "u16": 2, "i16": 2, "u32": 4}
_MODICON_TABLES = {"0": "coil", "1": "di", "3": "ir", "4": "hr"}
_S7_TYPES: dict[str, WireType] = {"B": "u8", "W": "u16", "D": "u32"}

_MODBUS = re.compile(r"(?:(hr|ir|coil|di):([0-9]{1,5})|([0134])([0-9]{4,5}))(?:[.,]([0-9]{1,2}))?")
_S7 = re.compile(r"%?(?:DB([0-9]{1,5})[.,](?:DB)?|([MIEQA]))([XBWD]?)([0-9]{1,5})(?:[.,]([0-7]))?")
_NODE_ID = re.compile(r"(ns=[0-9]{1,4};|nsu=[^;]+;)?(i=[0-9]{1,9}|s=.+|g=[0-9a-fA-F-]{36})")


@dataclass(frozen=True, slots=True)
class Endpoint:
    protocol: Protocol
    host: str
    port: int
    path: str = ""

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        scheme = next(name for name, (protocol, _) in SCHEMES.items() if protocol == self.protocol)
        return f"{scheme}://{join_address(self.host, self.port)}{self.path}"


@dataclass(frozen=True, slots=True)
class Location:
    area: str  # a Modbus table or an S7 area; under OPC UA, the whole node id
    offset: int  # in bytes
    size: int
    type: WireType
    bit: int | None = None  # within the byte or word; 0 is the least significant


@dataclass(frozen=True, slots=True)
class Signal:
    device: str
    name: str
    kind: Kind
    output: bool  # Haulway writes it
    address: str
    at: Location
    invert: bool = False
    leads: bool = False  # when it changes, all other signals are read after it
    follows: str | None = None  # read only when this counter of the device changes, or while this bit is set
    meaning: str = ""
    read_back: bool = False  # an output that is scanned too, since a PLC that restarts clears it

    @property
    def needs_word(self) -> bool:
        """It counts up to 32767."""
        return self.kind != "bit" and self.name.rpartition("_")[2] in (
            "seq",
            "ack",
            "done",
            "id",
            "heartbeat",
        )


def parse_endpoint(url: str) -> Endpoint:
    """A bare HOST:PORT is a Modbus server."""
    try:
        parts = urlsplit(url if "://" in url else f"modbus://{url}")
        protocol, port = SCHEMES[parts.scheme]
        if parts.hostname and parts.username is None and parts.port != 0:
            return Endpoint(protocol, parts.hostname, parts.port or port, parts.path)
    except (KeyError, ValueError):
        pass
    raise ValueError("a PLC's address is HOST:PORT, with or without modbus://, opc.tcp:// or s7:// before it")


def locate(
    protocol: Protocol, address: str, kind: Kind, typed: WireType | None = None, length: int | None = None
) -> Location:
    """Raises ValueError with the cause."""
    if typed in ("text", "s7string") and kind != "text":
        raise ValueError(f"this signal is a {kind}, so its type cannot be {typed}")
    if protocol == "opcua":
        if not _NODE_ID.fullmatch(address):
            raise ValueError(f"{address!r} is no OPC UA node id, such as ns=3;s=Hoist.Floor")
        implied: WireType = "text" if kind == "text" else "bit" if kind == "bit" else "u16"
        return Location(address, 0, 1, typed or implied)
    compact = "".join(address.split())
    at = _modbus(compact.lower()) if protocol == "modbus" else _s7(compact.upper())
    if at.type == "bit" or at.bit is not None:
        if kind == "text" and at.bit == 0 and protocol == "s7":  # TIA Portal shows a string at DBX10.0
            at = Location(at.area, at.offset, 1, "u8")
        elif kind != "bit" or typed not in (None, "bit"):
            raise ValueError(f"{address} is one bit, which cannot hold a {typed or kind}")
        else:
            return at
    wire = typed or ("text" if kind == "text" else at.type)
    if wire == "bit":
        raise ValueError(f"{address} names no bit; add its number, as in hr:100.3 or DB10.DBX0.3")
    size = _SIZES.get(wire) or (length or TEXT_BYTES) + (2 if wire == "s7string" else 0)
    if protocol == "modbus":
        wire, size = "u16" if wire == "u8" else wire, size + size % 2
    if at.offset + size > (131072 if protocol == "modbus" else 65536):
        raise ValueError(f"{address} reaches past the end of the PLC's memory")
    return Location(at.area, at.offset, size, wire)


def _modbus(address: str) -> Location:
    if not (found := _MODBUS.fullmatch(address)):
        raise ValueError(
            f"{address!r} is no Modbus address. Write hr:, ir:, coil: or di: and a number from 0, "
            "or five or six digits such as 40001"
        )
    table = found[1] or _MODICON_TABLES[found[3]]
    number = int(found[2]) if found[1] else int(found[4]) - 1
    bit = None if found[5] is None else int(found[5])
    if not 0 <= number <= 65535:
        raise ValueError(f"{address} is out of range: hr:0 to hr:65535 are 400001 to 465536")
    if bit is not None and (bit > 15 or table in BIT_TABLES):
        raise ValueError(f"{address} names a bit that is not there: only registers have bits, 0 to 15")
    if table in BIT_TABLES:
        return Location(table, number, 1, "bit")
    return Location(table, 2 * number, 2, "u16", bit)


def _s7(address: str) -> Location:
    found = _S7.fullmatch(address)
    if not found or (found[3] in _S7_TYPES) == (found[5] is not None) or not 0 < int(found[1] or 1) < 65536:
        raise ValueError(f"{address!r} is no S7 address, such as DB10.DBX0.1, DB10.DBW2, I0.3 or MW4")
    area = f"DB{int(found[1])}" if found[1] else {"E": "I", "A": "Q"}.get(found[2], found[2])
    if found[5] is not None:
        return Location(area, int(found[4]), 1, "u8", int(found[5]))
    wire = _S7_TYPES[found[3]]
    return Location(area, int(found[4]), _SIZES[wire], wire)
