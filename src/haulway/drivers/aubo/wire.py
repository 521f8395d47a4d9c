"""JSON-RPC 2.0 as the controller speaks it: one JSON text after another, with no length and no delimiter."""

import asyncio
from contextlib import suppress
from enum import IntEnum
from typing import Any

import msgspec

PORT = 30004
MAX_OBJECTS = 32  # closing braces in one text; the stream's own limit bounds what lies between two


class Code(IntEnum):
    """What a command returns. With a minus sign it is an error, without one a warning."""

    OK = 0
    BAD_STATE = 1
    QUEUE_FULL = 2
    BUSY = 3
    TIMEOUT = 4
    INVALID_ARGUMENT = 5
    IGNORED = 13


async def read_text(reader: asyncio.StreamReader) -> dict[str, Any]:
    text = b""
    for _ in range(MAX_OBJECTS):
        text += await reader.readuntil(b"}")
        with suppress(msgspec.DecodeError):  # that brace closed an inner object, or stood in a string
            return msgspec.json.decode(text, type=dict[str, Any])
    raise ConnectionError("the peer does not speak JSON-RPC")
