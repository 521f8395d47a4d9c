"""By default gRPC never notices a peer that has gone without a word, and hangs up on one that pings."""

import asyncio

import grpc
import pytest
from grpc_health.v1 import health_pb2

from haulway.api.gateway import Gateway
from haulway.api.rpc.client import stub
from haulway.api.rpc.dialling import dial
from haulway.api.rpc.server import serve_grpc
from haulway.safety.audit import MemoryAudit
from haulway.site.access import Access


@pytest.mark.soak
def test_a_quiet_stream_lasts_and_ends_once_the_cable_is_pulled():
    async def main():
        plugged = [True]

        async def carry(reader, writer):
            while data := await reader.read(1 << 16):
                if plugged:
                    writer.write(data)

        async with serve_grpc(Gateway(Access(), MemoryAudit()), "127.0.0.1:0", []) as address:

            async def relay(near_reader, near_writer):
                far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
                await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))

            cable = await asyncio.start_server(relay, "127.0.0.1", 0)
            async with dial(grpc.aio, f"127.0.0.1:{cable.sockets[0].getsockname()[1]}", None) as channel:
                health = stub(channel, health_pb2.DESCRIPTOR.services_by_name["Health"])
                watch = health.Watch(health_pb2.HealthCheckRequest())
                await watch.read()
                await asyncio.sleep(55)
                assert not watch.done()
                plugged.clear()
                assert await asyncio.wait_for(watch.code(), 45) == grpc.StatusCode.UNAVAILABLE

    asyncio.run(main())
