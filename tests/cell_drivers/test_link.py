import asyncio
import socket

import pytest

from haulway.drivers.tcp.link import TcpLink


def test_a_dropped_link_is_reset_so_that_nothing_unsent_arrives_later():
    async def open_and_drop(address):
        link = TcpLink(*address)
        await link.open()
        device, _ = listener.accept()
        link.close()
        await asyncio.sleep(0)
        return device

    with socket.create_server(("127.0.0.1", 0)) as listener:
        device = asyncio.run(open_and_drop(listener.getsockname()))
    with device, pytest.raises(ConnectionResetError):
        device.recv(1)
