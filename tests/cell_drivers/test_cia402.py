"""A CiA 402 drive on a virtual CAN bus."""

import asyncio
import math
import time

import can
import pytest

from haulway.cell.motor import Disable, Enable, MoveTo, Spin
from haulway.cell.orders import ResetFault, Stop
from haulway.cell.ports import CyclicMode, DriveState
from haulway.cell.streams import cycle
from haulway.drivers.cia402.drive import Command
from haulway.drivers.cia402.objects import Entry
from haulway.errors import InputError, RefusedError
from haulway.safety import DeviceState, Reason
from tests.cell_drivers.rigs import Cia402, benched, run_on

S = DriveState
PER_RAD = 4096 / math.tau


@pytest.mark.parametrize(
    "state", [S.SWITCH_ON_DISABLED, S.READY_TO_SWITCH_ON, S.SWITCHED_ON, S.QUICK_STOP_ACTIVE, S.FAULT]
)
@benched(Cia402)
async def test_neither_a_stop_nor_a_fault_reset_ever_enables_the_drive(bench, state):
    for order in (ResetFault(), Stop()):
        bench.simulator.states.append(state)
        await bench.do(order)
    assert S.OPERATION_ENABLED not in bench.simulator.states


@benched(Cia402)
async def test_enabling_and_stopping_put_the_standards_words_on_the_bus(bench):
    with can.Bus(interface="virtual", channel=bench.rig.channel) as tap:
        await bench.do(Enable(), Stop(), Disable())
        frames = [(each.arbitration_id, each.data.hex()) for each in iter(lambda: tap.recv(0), None)]
    words = [data[8:12] for sender, data in frames if (sender, data[:8]) == (0x605, "2b406000")]
    assert words == ["0600", "0700", "0f00", "0200", "0200", "0000"]


@benched(Cia402)
async def test_it_goes_to_one_position_after_another_and_turns_at_a_velocity(bench):
    await bench.do(Enable(), MoveTo(1.5, 20), MoveTo(-0.5, 20))
    assert bench.simulator.position == round(-0.5 * PER_RAD)
    await bench.do(Spin(-3, 600))
    await bench.until(lambda: bench.unit.known.velocity_rad_s == pytest.approx(-3, abs=0.01), "at speed")
    assert bench.simulator.velocity == round(-3 * PER_RAD)
    assert await bench.refusal(MoveTo(1e7)) is Reason.INVALID_ARGUMENT


@benched(Cia402)
async def test_enabling_after_a_stop_does_not_take_up_the_old_target(bench):
    await bench.at_work()
    await bench.do(Stop())
    assert bench.simulator.state is S.QUICK_STOP_ACTIVE
    await bench.do(Enable())
    await bench.stays_idle()


def test_it_can_let_go_after_a_quick_stop():
    async def test(bench):
        await bench.at_work()
        await bench.do(Stop())
        assert bench.simulator.state is S.SWITCH_ON_DISABLED

    run_on(Cia402(after_quick_stop="release"), test)


@benched(Cia402)
async def test_a_move_does_not_enable_a_drive_that_has_just_stopped_by_itself(bench):
    await bench.do(Enable())
    bench.simulator.states.append(S.QUICK_STOP_ACTIVE)
    assert await bench.refusal(MoveTo(1)) is Reason.DEVICE_NOT_READY
    assert bench.simulator.state is S.QUICK_STOP_ACTIVE


@benched(Cia402)
async def test_a_stop_between_two_steps_of_enabling_ends_them(bench):
    command = Command(bench.unit.hardware._drive, lambda: bench.simulator.state is S.SWITCHED_ON)
    with pytest.raises(RefusedError, match="stopped first"):
        await asyncio.to_thread(command.enable)
    assert S.OPERATION_ENABLED not in bench.simulator.states


@benched(Cia402)
async def test_a_quick_stop_that_is_acknowledged_and_not_obeyed_puts_it_in_quarantine(bench):
    bench.simulator.ignores_quick_stop, bench.device.stop_timeout_s = True, 0.5
    await bench.at_work()
    assert await bench.refusal(Stop()) is Reason.STOP_UNCONFIRMED
    assert bench.device.state is DeviceState.QUARANTINED


@pytest.mark.parametrize(
    ("mode", "target", "raw"),
    [
        (CyclicMode.POSITION, Entry.TARGET_POSITION, 65),
        (CyclicMode.VELOCITY, Entry.TARGET_VELOCITY, 65),
        (CyclicMode.TORQUE, Entry.TARGET_TORQUE, 50),
    ],
)
@benched(Cia402)
async def test_setpoints_arrive_by_pdo_and_one_after_a_stop_moves_nothing(bench, mode, target, raw):
    motor = bench.unit.hardware
    await bench.do(Enable())
    stream = await cycle(bench.unit, mode, "ann", 5, bench.gate.instance)
    assert stream.send(1, 1, [0.1]) is None
    await bench.until(
        lambda: bench.simulator.values[target] == raw and bench.simulator.position > 0, "followed"
    )
    assert (await bench.gate.stop_all()).proved
    motor.setpoint(1)
    motor.sync()
    await bench.stays_idle()


def test_the_drive_stops_by_itself_when_our_loop_hangs():
    async def test(bench):
        await bench.at_work()
        await asyncio.sleep(0.15)
        time.sleep(1)
        assert (bench.rig.active(), bench.simulator.state) == (False, S.QUICK_STOP_ACTIVE)

    run_on(Cia402(heartbeat_timeout_s=0.8), test)


@benched(Cia402)
async def test_a_drive_that_restarts_is_a_new_generation_and_is_set_up_again_without_torque(bench):
    await bench.do(Enable())
    generation = bench.device.generation
    bench.simulator.reboot()
    await bench.until(lambda: bench.device.generation > generation, "seen to have restarted")
    await bench.opened()
    assert (bench.simulator.values[Entry.ON_LOST_LINK], bench.simulator.state) == (3, S.SWITCH_ON_DISABLED)


@benched(Cia402)
async def test_drives_on_one_bus_share_its_sync_and_cannot_share_a_node(bench):
    assert bench.rig.motor(6).sync == bench.unit.hardware.sync
    for node in (5, 127):
        with pytest.raises(InputError, match=f"node {node} is taken"):
            bench.rig.motor(node)
