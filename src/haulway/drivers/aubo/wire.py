"""JSON-RPC 2.0 as the controller speaks it: one JSON text after another, with no length and no delimiter."""

import asyncio
from contextlib import suppress
from enum import IntEnum
from typing import Any

import msgspec

PORT = 30004
TEXT_LIMIT = 1 << 16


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
    while len(text) < TEXT_LIMIT:
        text += await reader.readuntil(b"}")
        with suppress(msgspec.DecodeError):  # that brace closed an inner object, or stood in a string
            return msgspec.json.decode(text, type=dict[str, Any])
    raise ConnectionError("the peer does not speak JSON-RPC")
