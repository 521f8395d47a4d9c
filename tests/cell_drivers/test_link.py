import asyncio
import socket

import pytest

from haulway.drivers.tcp.link import TcpLink
from haulway.drivers.vendor.web import HttpLine
from tests.cell_drivers.rigs import build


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


@pytest.mark.parametrize("client", ["fleet", "camera"])
def test_an_http_request_that_is_given_up_is_reset_too(client):
    async def give_up(url):
        camera = build("ptz", "onvif", url=url)
        asking = asyncio.create_task(
            HttpLine(url, 30).ask("/", b"") if client == "fleet" else camera.connect()
        )
        loop = asyncio.get_running_loop()
        device, _ = await loop.sock_accept(listener)
        await loop.sock_recv(device, 1)
        asking.cancel()
        await asyncio.wait([asking])
        return device

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        device = asyncio.run(give_up(f"http://127.0.0.1:{listener.getsockname()[1]}"))
    with device:
        assert device.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
