"""The faults that real hardware must be tried with, run against the simulators."""

import asyncio

import pytest

from haulway.cell.agv import Navigate, SwitchMap
from haulway.cell.arm import EmergencyStop, MoveJoints, PowerOn
from haulway.cell.fittings import MoveFingers, MovePtz, Speak
from haulway.cell.motor import Enable, Spin
from haulway.cell.orders import ResetFault, Stop
from haulway.cell.ports import DriveState
from haulway.safety import DeviceState, Execution, Reason, RecoveryResult, SystemState
from haulway.sim.cell.machine import Fault
from tests.cell.bench import FAR, NEAR, on_bench, refused

LONG_WORK = {
    "hand": MoveFingers([1.0] * 5, 0.02),
    "ptz": MovePtz(pan=0.2, duration_s=60),
    "head": Speak("Mind the pallet. " * 60),
}


@on_bench()
async def test_arm_link_cut_in_a_move(bench):
    [move] = await bench.moving_arm()
    bench["arm"].inject(Fault.LINK_CUT)
    assert (await move).execution is Execution.OUTCOME_UNKNOWN
    await asyncio.sleep(1)
    assert bench["arm"].active
    bench["arm"].inject(Fault.LINK_CUT, False)
    await asyncio.sleep(1)
    assert not bench["arm"].active and bench["arm"].joints_rad[0] < 2
    assert (await bench.send("arm", NEAR)).reason is Reason.DEVICE_QUARANTINED
    assert (await bench.gate.recover(bench.recovery())).result is RecoveryResult.RECOVERED
    await bench.do("arm", NEAR)


@on_bench()
async def test_arm_acknowledgement_lost(bench):
    await bench.do("arm", PowerOn())
    bench["arm"].inject(Fault.LOST_ACK)
    before = bench["arm"].commands
    first = await bench.send("arm", FAR, "move-1")
    assert first.execution is Execution.OUTCOME_UNKNOWN
    assert await bench.send("arm", FAR, "move-1") == first
    with refused(Reason.COMMAND_ID_CONFLICT):
        bench.send("arm", NEAR, "move-1")
    await asyncio.sleep(0.5)
    assert bench["arm"].commands == before + 1 and bench.device("arm").state is DeviceState.QUARANTINED
    assert not bench["arm"].active and bench["arm"].joints_rad[0] < 2.9
    await bench.do("hand", MoveFingers([1.0] * 5))


@on_bench('[[arm]]\nname = "arm"\ndriver = "simulated"\noptions = { queue = 2 }')
async def test_arm_queue_full(bench):
    [first] = await bench.moving_arm()
    second, third = bench.send("arm", NEAR), bench.send("arm", FAR)
    assert ((await third).execution, third.result().reason) == (
        Execution.REJECTED_BEFORE_DISPATCH,
        Reason.BACKPRESSURE,
    )
    assert [(await move).execution for move in (first, second)] == [Execution.COMPLETED] * 2
    assert bench["arm"].joints_rad == pytest.approx(NEAR.joints_rad)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Fault.PROTECTIVE_STOP, Reason.PROTECTIVE_STOP_ACTIVE),
        (Fault.EMERGENCY_STOP, Reason.EMERGENCY_STOP_ACTIVE),
        (Fault.FAULT, Reason.DEVICE_FAULT),
    ],
)
@on_bench()
async def test_arm_hardware_stop_in_a_move_and_its_release(bench, fault, reason):
    [move] = await bench.moving_arm()
    queued = bench.send("arm", NEAR)
    await asyncio.sleep(0.1)
    bench["arm"].inject(fault)
    assert [((await each).execution, each.result().reason) for each in (move, queued)] == [
        (Execution.FAILED, reason)
    ] * 2
    await asyncio.sleep(1)
    assert (await bench.send("arm", NEAR)).reason is reason
    bench["arm"].inject(fault, False)
    await bench.stays_still("arm")
    assert bench["arm"].powered == (fault is Fault.PROTECTIVE_STOP)
    await bench.do("arm", PowerOn(), NEAR)


@on_bench()
async def test_a_fault_reset_resumes_nothing_however_soon_it_comes(bench):
    await bench.do("arm", PowerOn())
    for after_s in (0, 0.01, 0.02, 0.03, 0.05):
        await bench.under_way("arm", MoveJoints([6.0, *FAR.joints_rad[1:]], 0.5))
        bench["arm"].inject(Fault.PROTECTIVE_STOP)
        await asyncio.sleep(after_s)
        await bench.send("arm", ResetFault())
        await asyncio.sleep(0.5)
        await bench.do("arm", ResetFault())
        await bench.stays_still("arm", for_s=0.5)


@on_bench()
async def test_arm_controller_restarts(bench):
    await bench.do("arm", PowerOn())
    generation = bench.device("arm").generation
    bench["arm"].inject(Fault.RESTART)
    await asyncio.sleep(1)
    assert (await bench.send("arm", PowerOn(), generation=generation)).reason is Reason.GENERATION_MISMATCH
    assert not bench["arm"].powered
    await bench.do("arm", PowerOn(), NEAR)


@on_bench()
async def test_arm_software_emergency_stop_cuts_power_if_the_stop_is_ignored(bench):
    await bench.moving_arm()
    bench["arm"].inject(Fault.IGNORES_STOP)
    await bench.do("arm", EmergencyStop())
    assert not bench["arm"].powered and bench["arm"].joints_rad[0] < 2


@on_bench()
async def test_agv_still_rolls_after_its_cancel_is_acknowledged(bench):
    [trip] = await bench.under_way("agv", Navigate("store"))
    await asyncio.sleep(3)
    cancel = bench.send("agv", Stop())
    await asyncio.sleep(1)
    assert bench["agv"].truth().navigation == "canceled" and bench["agv"].active and not cancel.done()
    while bench["agv"].active:
        await asyncio.sleep(0.001)
    samples = bench.device("agv").sample
    assert (await cancel).execution is Execution.COMPLETED and trip.result().execution is Execution.CANCELED
    assert bench.device("agv").sample >= samples + 2


@on_bench()
async def test_agv_speed_feedback_lost(bench):
    await bench.under_way("agv", Navigate("store"))
    bench["agv"].inject(Fault.NO_SPEED_FEEDBACK)
    assert not (await bench.gate.stop_all()).proved
    assert (await bench.gate.recover(bench.recovery())).result is RecoveryResult.BLOCKER_REMAINS
    bench["agv"].inject(Fault.NO_SPEED_FEEDBACK, False)
    assert (await bench.gate.recover(bench.recovery())).result is RecoveryResult.RECOVERED


@on_bench()
async def test_agv_stop_all_during_a_map_switch(bench):
    switch = bench.send("agv", SwitchMap("upstairs"))
    await asyncio.sleep(0.5)
    assert (await bench.gate.stop_all()).proved
    assert not bench["agv"].busy() and switch.result().execution is Execution.CANCELED


@pytest.mark.parametrize("fault", [Fault.LINK_CUT, Fault.RESTART])
@pytest.mark.parametrize("velocity_rad_s", [0, 50])
@on_bench()
async def test_motor_comes_back_without_torque_from_a_cut_link_or_a_new_bus_epoch(
    bench, fault, velocity_rad_s
):
    await bench.do("motor", Enable(), Spin(velocity_rad_s, 600))
    await asyncio.sleep(1)
    bench["motor"].inject(fault)
    await asyncio.sleep(1)
    bench["motor"].inject(fault, False)
    await asyncio.sleep(1)
    assert bench["motor"].truth().drive is DriveState.SWITCH_ON_DISABLED and not bench["motor"].active
    assert (await bench.send("motor", Enable(), generation=1)).reason is Reason.GENERATION_MISMATCH


@on_bench()
async def test_motor_quick_stop_unconfirmed(bench):
    await bench.do("motor", Enable(), Spin(50, 600))
    bench["motor"].inject(Fault.IGNORES_STOP)
    assert (await bench.send("motor", Stop())).reason is Reason.STOP_UNCONFIRMED
    assert (bench.device("motor").state, bench.gate.state) == (DeviceState.QUARANTINED, SystemState.OPEN)
    assert (await bench.gate.recover(bench.recovery())).result is RecoveryResult.BLOCKER_REMAINS
    bench["motor"].inject(Fault.IGNORES_STOP, False)
    await bench.do("motor", Stop())
    assert (await bench.send("motor", Enable())).reason is Reason.DEVICE_QUARANTINED


@pytest.mark.parametrize("name", LONG_WORK)
@on_bench()
async def test_stop_all_among_a_run_of_commands_beside_a_sensor_stream(bench, name):
    frames, sent = [], []

    async def watch():
        with refused(Reason.SYSTEM_STOPPING):
            async for capture in bench.cell.unit("hand.tactile").watch("bob"):
                frames.append(capture)

    async def command():
        while bench.gate.state is SystemState.OPEN:
            sent.append(bench.send(name, LONG_WORK[name]))
            await asyncio.sleep(0.003 if len(sent) % 2 else 0.05)

    streams = asyncio.gather(watch(), command())
    await asyncio.sleep(1)
    assert bench[name].active and len(frames) > 90
    assert (await bench.gate.stop_all()).proved
    await bench.stays_still(name, "hand.tactile")
    await streams
    assert Execution.OUTCOME_UNKNOWN not in [each.result().execution for each in sent]


@pytest.mark.parametrize("name", LONG_WORK)
@pytest.mark.parametrize("lost_for_s", [1, 60])
@on_bench()
async def test_stop_acknowledgement_lost(bench, name, lost_for_s):
    await bench.under_way(name, LONG_WORK[name])
    bench[name].inject(Fault.LOST_STOP_ACK)
    bench.gate.loop.call_later(lost_for_s, bench[name].inject, Fault.LOST_STOP_ACK, False)
    report = await bench.gate.stop_all()
    assert [target.name for target in report.targets if not target.proved] == (
        [name] if lost_for_s == 60 else []
    )
    assert bench.gate.state is (SystemState.LATCHED if lost_for_s == 60 else SystemState.OPEN)


@on_bench()
async def test_a_sensor_stream_says_nothing_of_the_hand(bench):
    pads = bench.cell.unit("hand.tactile").watch("bob")
    await anext(pads)
    await bench.do("hand", MoveFingers([0.5] * 5), Stop())
    assert bench.device("hand").facts.still and bench["hand.tactile"].active
    await pads.aclose()


@on_bench()
async def test_the_service_restarts_while_hardware_moves(bench):
    await bench.do("motor", Enable(), Spin(50, 600))
    await bench.crash()
    await bench.start()
    assert bench.gate.state is SystemState.LATCHED
    assert (await bench.send("arm", PowerOn())).reason is Reason.SAFETY_LATCHED
    assert (await bench.gate.stop_all()).proved
    assert bench.gate.state is SystemState.OPEN and not bench["motor"].active


@on_bench()
async def test_a_device_that_fails_to_start_blocks_only_itself(bench):
    await bench.crash()
    bench["motor"].inject(Fault.LINK_CUT)
    await bench.start()
    await asyncio.sleep(2)
    await bench.do("arm", PowerOn(), NEAR)
    assert "cannot be reached" in (await bench.send("motor", Enable())).detail
    bench["motor"].inject(Fault.LINK_CUT, False)
    await asyncio.sleep(1)
    await bench.do("motor", Enable())


@on_bench()
async def test_a_slow_sample_from_before_a_move_does_not_end_it(bench):
    arm, read = bench["arm"], bench["arm"].read

    async def late():
        state = await read()
        await asyncio.sleep(0.3)
        return state

    await bench.do("arm", PowerOn())
    arm.read = late
    await asyncio.sleep(0.5)
    await bench.do("arm", NEAR)
    assert arm.joints_rad == pytest.approx(NEAR.joints_rad)


@on_bench()
async def test_a_sample_that_is_older_than_the_limit_when_it_arrives_admits_and_proves_nothing(bench):
    arm, read = bench["arm"], bench["arm"].read

    async def late():
        state = await read()
        await asyncio.sleep(1.5)
        return state

    arm.read = late
    await asyncio.sleep(2)
    for _ in range(20):
        assert (await bench.send("arm", PowerOn())).reason is Reason.SAFETY_STATE_STALE
        await asyncio.sleep(0.2)
    assert not (await bench.gate.stop_all()).proved
