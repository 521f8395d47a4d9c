"""The whole vehicle on a real Modbus TCP connection to its PLC."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
from pymodbus.client import AsyncModbusTcpClient

from haulway.apps.vehicle import Assembly, VehicleFile
from haulway.drivers.onboard.register_map import PlcConfig, read_map
from haulway.drivers.onboard.simulator import PlcSimulator
from haulway.errors import InputError
from haulway.vehicle.config import Motion
from haulway.vehicle.plc import SystemState
from haulway.vehicle.ports import STILL
from tests.conftest import free_port
from tests.vehicle.rig import Rig, action, order

REWIRED = {
    "inputs": {"emergency": "!di:3", "bumper": "coil:7", "back_field": False, "safety_speed": "ir:20"},
    "outputs": {"system_state": "hr:300", "lift_up": "coil:9", "mute_load": False},
}


@asynccontextmanager
async def wired(start_held=False, **settings):
    port = free_port()
    config = PlcConfig(url=f"modbus://127.0.0.1:{port}", scan_ms=20, timeout_s=2, **settings)
    r = Rig()
    r.plc, r.port = PlcSimulator(config), port
    async with AsyncExitStack() as parts:
        r.plc.change(start_button=start_held)
        await r.plc.start()
        parts.push_async_callback(r.plc.stop)
        r.mount(Assembly(VehicleFile(plc=config, motion=Motion(watchdog_s=5)), Path(), True, r.link, parts))
        await r.until(lambda: r.leaf == "Stop", 30)
        if not start_held:
            await press_start(r)
            await r.until(lambda: r.plc.values["system_state"] == SystemState.IDLE, 30)
        yield r


async def press_start(r):
    await r.until(lambda: not r.vehicle.modes.hazards, 30)
    r.plc.change(start_button=True)
    await r.until(lambda: r.leaf != "Stop", 30)
    r.plc.change(start_button=False)


@pytest.mark.parametrize("wiring", [{}, REWIRED], ids=["default map", "own map"])
def test_lift_table_charger_muting_and_a_stop_work_through_the_plc(wiring):
    async def main():
        async with wired(**wiring) as r:
            values = r.plc.values
            assert await r.outcome(await r.instant("pick", loadId="P1")) == "FINISHED"
            assert values["lifted_up"] and r.state["loads"] == [{"loadId": "P1"}]
            assert await r.outcome(await r.instant("liftRotate", angle=-1.5708)) == "FINISHED"
            assert values["table_deg"] == -90
            assert await r.outcome(await r.instant("drop")) == "FINISHED"
            assert values["lifted_down"] and r.state["loads"] == []
            r.plc.pallet = False
            empty = await r.instant("pick")
            assert (await r.outcome(empty), r.result(empty)) == ("FAILED", "the lift came up empty")
            assert await r.outcome(await r.instant("mutedBaseOn")) == "FINISHED" and values["mute_base"]
            assert await r.outcome(await r.instant("startCharging")) == "FINISHED"
            assert values["system_state"] == SystemState.CHARGING
            await r.send(order([0, 100], actions={1: [action("pick")]}))
            await r.until(lambda: r.drive.commanded.moves, 30)
            assert not values["enable_charger"]
            r.plc.change(bumper=True)
            await r.until(lambda: values["system_state"] == SystemState.PAUSED, 30)
            assert (r.leaf, r.drive.commanded) == ("Stop", STILL)
            r.plc.change(bumper=False)
            await press_start(r)
            await r.until(lambda: r.drive.commanded.moves, 30)
        assert not values["mute_base"]

    asyncio.run(main())


@pytest.mark.parametrize("loss", ["no answer", "frozen heartbeat"])
def test_a_lost_plc_stops_the_vehicle_until_start(loss):
    async def main():
        async with wired() as r:
            await r.send(order([0, 100]))
            await r.until(lambda: r.drive.commanded.moves, 30)
            r.plc.running = False
            if loss == "no answer":
                await r.plc.stop()
            await r.until(lambda: r.leaf == "Stop", 30)
            assert r.drive.commanded == STILL
            r.plc.running = True
            if loss == "no answer":
                await r.plc.start()
            await r.until(lambda: not r.vehicle.modes.hazards, 30)
            assert r.leaf == "Stop"
            await press_start(r)
            assert r.leaf == "Moving"

    asyncio.run(main())


def test_a_controller_that_starts_moves_only_after_a_fresh_press_of_start():
    async def main():
        async with wired(start_held=True) as r:
            await r.send(order([0, 100]))
            await r.wait(0.3)
            assert (r.leaf, r.drive.commanded) == ("Stop", STILL)
            r.plc.change(start_button=False)
            await r.until(lambda: not r.vehicle.hardware.plc.signals.start_button, 30)
            await press_start(r)
            await r.until(lambda: r.drive.commanded.moves, 30)

    asyncio.run(main())


def test_the_handle_is_read_and_its_mode_asked_for_through_the_plc():
    async def main():
        async with wired() as r:
            r.plc.change(handle_signal=True, handle_mode_button=True, handle_speed_percent=50)
            await r.until(lambda: r.plc.values["system_state"] == SystemState.MAINTENANCE, 30)
            await r.wait(0.2)
            r.plc.change(handle_backward=True)
            await r.until(lambda: r.drive.commanded == (-0.15, 0), 30)

    asyncio.run(main())


def test_the_default_map_is_as_another_client_reads_it_and_a_cleared_word_is_a_stop():
    async def main():
        async with wired() as r, AsyncModbusTcpClient("127.0.0.1", port=r.port) as client:
            assert (await client.read_holding_registers(0, count=4)).registers == [0x13F, 0x37, 0b10, 4]
            assert (await client.read_holding_registers(100)).registers == [2]
            await client.write_register(0, 0)
            await r.until(lambda: len(r.vehicle.modes.hazards) == 6, 30)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("wiring", "cause"),
    [
        ({"inputs": {"bumber": "di:1"}}, "did you mean 'bumper'"),
        ({"inputs": {"emergency": False}}, "emergency: it needs an address"),
        ({"inputs": {"safety_speed": "!hr:9"}}, "cannot be inverted"),
        ({"inputs": {"bumper": "X1"}}, r"\[plc.inputs\] bumper"),
        ({"outputs": {"lift_up": "di:1"}}, "cannot be written"),
        ({"outputs": {"lift_up": "hr:0"}}, "also the address of emergency"),
    ],
)
def test_a_faulty_map_is_refused(wiring, cause):
    with pytest.raises(InputError, match=cause):
        read_map(PlcConfig(url="modbus://127.0.0.1", **wiring))
