"""What each kind of device does when nothing goes wrong, and what it refuses."""

import asyncio
import math

import pytest

from haulway.cell.agv import Drive, Navigate, SwitchMap
from haulway.cell.arm import (
    EmergencyStop,
    MoveJoints,
    MoveLinear,
    PowerOff,
    PowerOn,
    ReleaseEmergencyStop,
    SetOutput,
    read_io,
)
from haulway.cell.fittings import Express, MoveFingers, MovePtz, Play, SetVolume, Speak
from haulway.cell.motor import Disable, Enable, MoveTo, Spin
from haulway.cell.orders import ResetFault, Stop
from haulway.cell.ports import DriveState, Frame, Pose, Velocity
from haulway.safety import Execution, Reason, RecoveryResult, SystemState
from haulway.sim.cell.arm import HOME_RAD
from haulway.sim.cell.machine import Fault
from tests.cell.bench import FAR, NEAR, on_bench, refused

SECOND = Frame(data=bytes(16_000), encoding="pcm_s16le", sample_rate_hz=8000, channels=1)
AUTO_POWER = '[[arm]]\nname = "arm"\ndriver = "simulated"\npower_on_after_emergency_stop = true'


@on_bench()
async def test_a_move_is_answered_when_the_arm_stands_at_its_target(bench):
    assert (await bench.send("arm", NEAR)).reason is Reason.DEVICE_NOT_READY
    await bench.do("arm", PowerOn(), NEAR)
    assert not bench["arm"].active
    assert bench["arm"].truth().joints_rad == pytest.approx(NEAR.joints_rad)


@on_bench()
async def test_a_linear_move_keeps_the_tool_on_its_line_and_to_its_speed(bench):
    await bench.do("arm", PowerOn(), MoveLinear(Pose(1.0, -0.5, 0.4), 1.0))
    move, last_y_m = bench.send("arm", MoveLinear(Pose(1.0, 0.5, 0.4, yaw_rad=1.0), 0.5)), -0.5
    while not move.done():
        await asyncio.sleep(0.1)
        x_m, y_m, z_m, *_ = bench["arm"].truth().pose
        assert (x_m, z_m) == pytest.approx((1.0, 0.4)) and 0 <= y_m - last_y_m + 1e-9 < 0.053
        last_y_m = y_m
    assert move.result().execution is Execution.COMPLETED
    assert bench["arm"].truth().pose == pytest.approx((1.0, 0.5, 0.4, 0, 0, 1.0))
    assert (
        await bench.send("arm", MoveLinear(Pose(3, 0, 0)))
    ).execution is Execution.REJECTED_BEFORE_DISPATCH


@on_bench()
async def test_moves_queue_up_and_another_client_is_kept_out(bench):
    [first] = await bench.moving_arm()
    second = bench.send("arm", NEAR)
    assert (await bench.send("arm", NEAR, principal="bob")).reason is Reason.CONTROL_BUSY
    await bench.do("arm", PowerOn())  # must not drop the moves
    assert [(await move).execution for move in (first, second)] == [Execution.COMPLETED] * 2
    assert bench["arm"].truth().joints_rad == pytest.approx(NEAR.joints_rad)


@on_bench()
async def test_a_move_that_ends_short_of_its_target_has_failed(bench):
    [move] = await bench.moving_arm()
    bench["arm"].brake()  # as from the teach pendant
    assert ((await move).execution, move.result().reason) == (Execution.FAILED, Reason.COMMAND_FAILED)


@on_bench()
async def test_io_is_read_but_not_written_while_the_gate_is_latched(bench):
    arm = bench.cell.unit("arm")
    await bench.do("arm", SetOutput(3, True))
    bench.device("motor").unaccounted("is under test")
    assert (await bench.send("arm", SetOutput(3, False))).reason is Reason.SAFETY_LATCHED
    assert [await read_io(arm, 3, output=output) for output in (True, False)] == [True, False]


@on_bench()
async def test_power_is_cut_after_standstill_and_no_move_slips_in(bench):
    await bench.moving_arm()
    cut = bench.send("arm", PowerOff())
    while not cut.done():
        assert bench["arm"].powered or not bench["arm"].active
        assert (await bench.send("arm", NEAR)).execution is Execution.REJECTED_BEFORE_DISPATCH
        await asyncio.sleep(0.001)
    assert cut.result().execution is Execution.COMPLETED and not bench["arm"].powered


@on_bench(AUTO_POWER)
async def test_only_its_own_release_ends_the_software_emergency_stop(bench):
    await bench.moving_arm()
    bench["arm"].inject(Fault.EMERGENCY_STOP)
    await bench.do("arm", EmergencyStop())
    bench["arm"].inject(Fault.EMERGENCY_STOP, False)
    await bench.do("arm", ResetFault())
    await bench.gate.recover(bench.recovery())
    assert (await bench.gate.restore(bench.recovery())).result is RecoveryResult.BLOCKER_REMAINS
    await bench.crash()
    await bench.start()
    assert (await bench.send("arm", PowerOn())).reason is Reason.EMERGENCY_STOP_ACTIVE
    await bench.do("arm", ReleaseEmergencyStop())
    await asyncio.sleep(2)
    assert not bench["arm"].powered
    await bench.do("arm", PowerOn(), NEAR)


@pytest.mark.parametrize("between", [None, Stop(), PowerOff(), "stop all", "no power before"])
@on_bench(AUTO_POWER)
async def test_power_comes_back_after_an_emergency_stop_unless_it_is_called_off(bench, between):
    if between != "no power before":
        await bench.moving_arm()
    bench["arm"].inject(Fault.EMERGENCY_STOP)
    await asyncio.sleep(1)
    if between == "stop all":
        await bench.gate.stop_all()
    elif isinstance(between, Stop):
        await bench.do("arm", between)
    bench["arm"].inject(Fault.EMERGENCY_STOP, False)
    await bench.stays_still("arm")
    assert bench["arm"].powered == (between is None)


@on_bench()
async def test_restore_resets_and_powers_but_moves_nothing(bench):
    bench["motor"].inject(Fault.FAULT)
    await asyncio.sleep(0.5)
    assert (await bench.gate.restore(bench.recovery())).result is RecoveryResult.RECOVERED
    assert bench["arm"].powered and bench["motor"].drive is DriveState.OPERATION_ENABLED
    await bench.stays_still("arm", "motor")


@on_bench()
async def test_an_agv_navigates_and_a_velocity_runs_out_by_itself(bench):
    await bench.do("agv", Navigate("dock"))
    assert (bench["agv"].truth().station, bench["agv"].active) == ("dock", False)
    await bench.do("agv", Drive(Velocity(0.3), duration_s=1))
    await asyncio.sleep(3)
    assert not bench["agv"].active and bench["agv"].x_m == pytest.approx(3.3, abs=0.02)
    await bench.do("agv", SwitchMap("upstairs"))
    assert bench["agv"].map == "upstairs"
    assert "did you mean 'dock'" in (await bench.send("agv", Navigate("dok"))).detail


@on_bench()
async def test_a_navigation_that_is_replaced_does_not_claim_to_have_arrived(bench):
    [first] = await bench.under_way("agv", Navigate("store"))
    assert (await bench.send("agv", Drive(Velocity(0.3), 1))).reason is Reason.CONTROL_BUSY
    await bench.do("agv", Navigate("dock"))
    assert first.result().execution is Execution.FAILED


@on_bench()
async def test_a_motor_has_torque_only_after_enable(bench):
    motor = bench["motor"]
    assert (await bench.send("motor", Spin(5, 600))).reason is Reason.DEVICE_NOT_READY
    await bench.do("motor", Enable(), MoveTo(20.0))
    assert motor.truth().position_rad == pytest.approx(20.0)
    for ending in (Stop(), Disable()):
        await bench.do("motor", Enable())
        await bench.under_way("motor", Spin(80, 600))
        await bench.do("motor", ending)
        assert (motor.active, motor.drive) == (False, DriveState.SWITCH_ON_DISABLED)
    await bench.do("motor", Enable())
    motor.inject(Fault.FAULT)
    await asyncio.sleep(0.5)
    assert motor.drive is DriveState.FAULT
    await bench.do("motor", Stop(), ResetFault())
    assert motor.drive is DriveState.SWITCH_ON_DISABLED


@on_bench()
async def test_a_spin_ends_when_its_client_no_longer_renews_it(bench):
    motor = bench["motor"]
    await bench.do("motor", Enable())
    for _ in range(5):
        await bench.do("motor", Spin(10, 2))
        await asyncio.sleep(1.5)
        assert motor.truth().velocity_rad_s == pytest.approx(10)
    await asyncio.sleep(2)
    assert (motor.active, motor.drive) == (False, DriveState.SWITCH_ON_DISABLED)


@on_bench()
async def test_a_spin_that_was_replaced_or_stopped_cuts_nothing_short(bench):
    await bench.do("motor", Enable(), Spin(10, 1), MoveTo(100.0, 20))
    await bench.do("motor", Spin(10, 30), Stop(), Enable())
    await asyncio.sleep(40)
    assert bench["motor"].drive is DriveState.OPERATION_ENABLED


@on_bench('[[hand]]\nname = "hand"\ndriver = "simulated"\noptions = { fingers = 2, object_at = 0.5 }')
async def test_a_hand_closes_on_an_object_and_keeps_it_through_a_stop(bench):
    await bench.do("hand", MoveFingers([1, 1]))
    assert (await bench.gate.stop_all()).proved
    assert bench["hand"].truth().gripping
    await bench.do("hand", MoveFingers([0, 0]))
    assert not bench["hand"].truth().gripping


@on_bench()
async def test_a_head_a_speaker_and_a_battery(bench):
    await bench.do("head", Express({"smile": 1.0}), Speak("Hello"))
    assert bench["head"].truth().features["smile"] == 1.0
    began_s = bench.gate.loop.time()
    await bench.do("speaker", SetVolume(0.8), Play(SECOND))
    assert 1 < bench.gate.loop.time() - began_s < 1.3 and bench["speaker"].volume == 0.8
    await asyncio.sleep(72)
    assert bench.cell.unit("battery").known.percent == pytest.approx(89.9, abs=0.01)
    assert "battery" not in [target.name for target in (await bench.gate.stop_all()).targets]


@on_bench()
async def test_pan_and_tilt_can_be_stopped_but_not_started_while_latched(bench):
    await bench.under_way("ptz", MovePtz(pan=1, duration_s=10))
    bench.device("motor").unaccounted("is under test")
    assert bench.gate.state is SystemState.LATCHED
    assert (await bench.send("ptz", MovePtz(tilt=1))).reason is Reason.SAFETY_LATCHED
    await bench.do("ptz", Stop())
    assert not bench["ptz"].active


BAD_ORDERS = [
    ("arm", MoveJoints([0.0] * 5), "6 joints"),
    ("arm", MoveJoints([math.nan, *HOME_RAD[1:]]), r"joints_rad\[0\]"),
    ("arm", MoveJoints([90.0, *HOME_RAD[1:]]), "not 90"),
    ("arm", MoveJoints(FAR.joints_rad, -1), "speed_rad_s"),
    ("arm", MoveLinear(Pose(500, 0, 300)), "x_m"),
    ("agv", Drive(Velocity(0.5), 0), "duration_s"),
    ("agv", Drive(Velocity(math.inf), 1), "speed"),
    ("agv", Navigate("a\nb"), "printable"),
    ("motor", MoveTo(math.inf), "position_rad"),
    ("motor", Spin(1e6, 600), "velocity_rad_s"),
    ("motor", Spin(1, 0), "duration_s"),
    ("hand", MoveFingers([2.0] * 5), "fingers"),
    ("head", Express({"smil": 1}), "did you mean 'smile'"),
    ("ptz", MovePtz(pan=1, duration_s=0), "duration_s"),
    (
        "speaker",
        Play(Frame(data=b"x", encoding="pcm_s16le", sample_rate_hz=8000, channels=1)),
        "whole samples",
    ),
]


@on_bench()
async def test_a_bad_order_is_refused_with_its_cause_and_never_sent(bench):
    for name, order, cause in BAD_ORDERS:
        with refused(Reason.INVALID_ARGUMENT, cause):
            bench.send(name, order)
    with refused(Reason.UNSUPPORTED_COMMAND):
        bench.send("camera", NEAR)
    assert not any(machine.commands for machine in bench.hardware.values())
