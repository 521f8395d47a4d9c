"""Ending a connection to a device, so that no old command can arrive after a stop."""

import asyncio
import socket
import struct

# After a plain close the kernel would still deliver what was not sent.
RESET_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)


def reset_on_close(transport: object) -> None:
    """Call as soon as it is connected, so that it also holds if a library closes it, or the process dies."""
    if isinstance(transport, asyncio.Transport) and not transport.is_closing():
        transport.get_extra_info("socket").setsockopt(*RESET_ON_CLOSE)


def abandon(transport: object) -> None:
    if isinstance(transport, asyncio.Transport) and not transport.is_closing():
        transport.abort()
