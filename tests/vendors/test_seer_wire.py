import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from haulway.drivers.seer import wire
from haulway.drivers.seer.simulator import SeerSimulator
from haulway.drivers.seer.wire import Message, SeerClient, SeerLine, SeerRefusalError, TaskStatus
from haulway.drivers.vendor.line import MemoryLine, NoAnswerError, NotSentError
from haulway.sim.clock import run_virtual
from tests.vendors.ports import free_seer_ports

PLACES = {"LM1": (0, 0), "LM2": (10, 0)}


@asynccontextmanager
async def on_the_wire(timeout_s=30):
    vehicle, port = SeerSimulator.alone(PLACES), free_seer_ports()
    await vehicle.listen("127.0.0.1", port)
    client = SeerClient(SeerLine("127.0.0.1", port, timeout_s))
    try:
        yield vehicle, client, port
    finally:
        client.line.close()
        vehicle.close()


def test_the_simulator_answers_a_frame_built_by_hand_from_the_header_layout():
    async def main():
        async with on_the_wire() as (_, _, port):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(bytes.fromhex("5a01 0007 00000000 03ec 000000000000"))
            head = await reader.readexactly(16)
            assert (head[:4].hex(), head[8:10].hex()) == ("5a010007", "2afc")
            assert json.loads(await reader.readexactly(int.from_bytes(head[4:8])))["current_station"] == "LM1"
            writer.close()

    asyncio.run(main())


def test_a_refusal_a_lapsed_command_and_a_lost_reply_are_three_different_errors():
    async def main():
        async with on_the_wire() as (vehicle, client, port):
            with pytest.raises(SeerRefusalError, match="40003"):
                await client.command(Message.GO_TO, {"id": "nowhere"})
            with pytest.raises(NotSentError):
                await client.command(Message.GO_TO, {"id": "LM2"}, lambda: False)
            assert not vehicle.moving
            vehicle.set_connected(False)
            hasty = SeerClient(SeerLine("127.0.0.1", port, 0.5))
            with pytest.raises(NoAnswerError, match="does not answer"):
                await hasty.command(Message.GO_TO, {"id": "LM2"})
            vehicle.set_connected(True)
            assert (await client.read(Message.SPEED, wire.Speed)).still

    asyncio.run(main())


def test_a_stop_ends_navigation_and_open_loop_motion_ends_by_itself():
    async def main():
        vehicle = SeerSimulator.alone(PLACES)
        client = SeerClient(MemoryLine(vehicle))
        await client.command(Message.GO_TO, {"id": "LM2", "task_id": "a"})
        await asyncio.sleep(4)
        await client.stop()
        assert not (await client.read(Message.SPEED, wire.Speed)).still
        await asyncio.sleep(20)
        tasks = await client.read(Message.TASKS, wire.Tasks, {"task_ids": ["a", "b"]})
        assert [tasks.status("a"), tasks.status("b")] == [TaskStatus.CANCELLED, TaskStatus.NOT_FOUND]
        await client.command(Message.MOTION, {"vx": 0.5, "duration": 2000})
        await asyncio.sleep(20)
        assert await client.read(Message.POSE, wire.Pose) == wire.Pose(5, 0, 0, "")

    run_virtual(main())
