"""What the Aubo, Huayan and MuJoCo arms must all do. Every check is on the simulated hardware."""

import asyncio

import pytest

from haulway.cell.arm import MoveJoints, MoveLinear, PowerOff, PowerOn, SetOutput, read_io
from haulway.cell.orders import ResetFault
from haulway.cell.ports import Pose
from haulway.cell.streams import teleoperate
from haulway.drivers.arm_controller import QUEUE_LIMIT
from haulway.errors import RefusedError
from haulway.safety import DeviceState, Execution, Reason, Recovery, RecoveryResult
from tests.cell_drivers.rigs import Aubo, Huayan, Mujoco, benched

ARMS = Aubo, Huayan, Mujoco
NEAR = [0.1, -0.05, 0.02, 0.0, 0.03, -0.1]


@benched(*ARMS)
async def test_joint_and_linear_moves_arrive_in_metres_and_radians(bench):
    arm = bench.rig.arm
    await bench.do(PowerOn(), MoveJoints(NEAR, 2, 20))
    assert arm.joints_rad == pytest.approx(NEAR, abs=1e-5)
    here = arm.pose
    there = Pose(here.x_m + 0.02, here.y_m - 0.01, here.z_m + 0.03, 0.1, -0.1, 0.2)
    await bench.do(MoveLinear(there, 0.5, 5))
    assert arm.pose == pytest.approx(there, abs=1e-3)
    await bench.do(MoveLinear(there, 0.5, 5), PowerOff())
    assert not arm.powered


@benched(*ARMS)
async def test_pins_are_read_and_written_and_one_that_is_not_there_is_refused(bench):
    arm = bench.rig.arm
    arm.inputs[3] = True
    await bench.do(SetOutput(2, True))
    assert arm.outputs == [index == 2 for index in range(8)]
    levels = [await read_io(bench.unit, index, output=output) for output in (False, True) for index in (2, 3)]
    assert levels == [False, True, True, False]
    assert await bench.refusal(SetOutput(8, True)) is Reason.INVALID_ARGUMENT
    with pytest.raises(RefusedError, match="no pin 8"):
        await read_io(bench.unit, 8, output=False)


@benched(*ARMS)
async def test_a_move_that_met_a_protective_stop_does_not_go_on_when_that_is_lifted(bench):
    await bench.at_work()
    bench.rig.inhibit("protective_stop", True)
    assert (await bench.rig.working).reason
    await bench.until(lambda: bench.unit.idle, "idle")
    bench.rig.inhibit("protective_stop", False)
    await bench.stays_idle()


@benched(*ARMS)
async def test_a_fault_reset_gives_no_power_and_power_does_not_start_an_old_path(bench):
    arm = bench.rig.arm
    await bench.do(PowerOn())
    arm.inhibit("fault", True)
    await bench.sees(fault=True)
    arm.move_joints([1] * 6, 1, 1)
    await bench.do(ResetFault())
    assert (arm.stops, arm.powered) == (set(), False)
    await bench.until(lambda: bench.unit.at_rest, "at rest")
    await bench.do(PowerOn())
    await bench.stays_idle()


@benched(*ARMS)
async def test_restore_resets_and_powers(bench):
    bench.rig.inhibit("fault", True)
    await bench.sees(fault=True)
    report = await bench.gate.restore(Recovery(recovery_id="r", principal="sam", reason="looked"))
    assert (report.result, bench.rig.arm.powered) == (RecoveryResult.RECOVERED, True)


@pytest.mark.parametrize("asked_for", [False, True])
@benched(Aubo, Mujoco)
async def test_power_comes_back_after_an_emergency_stop_only_if_the_file_asks_for_it(bench, asked_for):
    bench.unit.powers_on_after_emergency_stop = asked_for
    await bench.at_work()
    bench.rig.inhibit("emergency_stop", True)
    await bench.sees(emergency_stop=True, quiescent=True)
    bench.rig.inhibit("emergency_stop", False)
    await bench.sees(emergency_stop=False, enabled=asked_for)
    await bench.stays_idle()
    assert bench.rig.arm.powered == asked_for


@benched(Aubo, Huayan)
async def test_a_stop_ends_a_power_on_before_the_brakes_are_released(bench):
    bench.simulator.boot_s = 0.5
    powering = bench.begin(PowerOn())
    await bench.until(lambda: {"poweron", "Electrify"} & set(bench.simulator.heard), "powering")
    assert (await bench.gate.stop_all()).proved
    assert (await powering).reason is Reason.SYSTEM_STOPPING
    await asyncio.sleep(0.6)
    assert not {"startup", "StartMaster", "GrpEnable"} & set(bench.simulator.heard)


@benched(Aubo, Huayan)
async def test_a_move_whose_answer_is_lost_is_unknown_is_stopped_and_is_not_sent_again(bench):
    await bench.do(PowerOn())
    bench.simulator.unanswered |= {"moveJoint", "WayPoint"}
    assert (await bench.begin(bench.rig.order())).execution is Execution.OUTCOME_UNKNOWN
    assert bench.device.state is DeviceState.QUARANTINED
    await bench.until(lambda: not bench.rig.active(), "stopped")
    assert sum(name in ("moveJoint", "WayPoint") for name in bench.simulator.heard) == 1


@benched(Aubo, Huayan)
async def test_a_stop_does_not_wait_for_the_answer_to_a_move(bench):
    await bench.do(PowerOn())
    bench.simulator.unanswered |= {"moveJoint", "WayPoint"}
    moving = bench.begin(bench.rig.order())
    await bench.until(bench.rig.active, "moving")
    bench.gate.stop_all()
    await bench.until(lambda: not bench.rig.active(), "stopped")
    assert not moving.done()


@benched(Aubo, Huayan)
async def test_an_arm_that_moved_on_while_its_link_was_cut_is_stopped_when_that_is_back(bench):
    await bench.at_work()
    generation = bench.device.generation
    await bench.cut_off()
    assert bench.rig.active()
    bench.rig.mend()
    await bench.until(lambda: not bench.rig.active(), "stopped")
    assert bench.device.generation > generation


@benched(Aubo, Mujoco)
async def test_a_full_queue_is_backpressure_and_no_cause_for_doubt(bench):
    await bench.do(PowerOn())
    for _ in range(QUEUE_LIMIT):
        bench.rig.arm.move_joints([1] * 6, 0.01, 1)
    assert await bench.refusal(MoveJoints(NEAR)) is Reason.BACKPRESSURE
    assert bench.device.state is DeviceState.OPEN


@benched(*ARMS)
async def test_it_follows_setpoints_until_a_stop_and_none_after_it(bench):
    arm = bench.rig.arm
    await bench.do(PowerOn())
    stream = await teleoperate(bench.unit, "ann", 5, bench.gate.instance)
    assert stream.send(1, 1, NEAR) is None
    await bench.until(lambda: bench.unit.known.joints_rad == pytest.approx(NEAR, abs=1e-3), "there")
    assert stream.send(2, 1, [0.5] * 6) is None
    assert (await bench.gate.stop_all()).proved
    bench.unit.hardware.servo([0.5] * 6)
    await bench.stays_idle()
    assert arm.setpoint is None


@pytest.mark.parametrize(
    ("stop", "reason"),
    [("protective_stop", Reason.PROTECTIVE_STOP_ACTIVE), ("emergency_stop", Reason.EMERGENCY_STOP_ACTIVE)],
)
@benched(Aubo, Huayan)
async def test_a_hardware_stop_ends_a_stream_by_its_own_name_and_for_good(bench, stop, reason):
    await bench.do(PowerOn())
    stream = await teleoperate(bench.unit, "ann", 5, bench.gate.instance)
    assert stream.send(1, 1, NEAR) is None
    bench.rig.inhibit(stop, True)
    assert (await stream.session.stopped()).proved
    assert stream.session.ended.reason is reason
    bench.rig.inhibit(stop, False)
    await bench.stays_idle()
    assert bench.rig.arm.setpoint is None


@benched(Aubo, Huayan)
async def test_a_controller_that_refuses_setpoints_ends_the_stream_with_a_proved_stop(bench):
    await bench.do(PowerOn())
    stream = await teleoperate(bench.unit, "ann", 5, bench.gate.instance)
    bench.rig.arm.setpoint = None
    assert (await stream.session.stopped()).proved
    assert "takes no more setpoints" in stream.session.ended.detail
    await bench.opened()
