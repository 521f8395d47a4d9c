"""The action queue and the touch task."""

import asyncio
import math

import pytest
from msgspec.structs import replace

from haulway.cell.actions import Step
from haulway.cell.arm import MoveJoints, PowerOn, ReleaseEmergencyStop
from haulway.cell.fittings import MoveFingers
from haulway.cell.motor import Enable, Spin
from haulway.cell.orders import Stop
from haulway.cell.ports import Pose
from haulway.cell.touch import Touch, run_touch
from haulway.safety import Execution, Intent, Reason, Refusal
from haulway.sim.cell.machine import Fault
from tests.cell.bench import FAR, NEAR, on_bench, refused

POWER, CLOSE = Step("power", "arm", PowerOn()), Step("close", "hand", MoveFingers([1.0] * 5))
BELT = [Step("enable", "motor", Enable()), Step("spin", "motor", Spin(20, 600))]
PRESS = Touch(Pose(1.0, 0.0, 0.02), (0, 0, -2), force_n=8)


def steps_of(outcome):
    return {step.outcome.command_id: step.outcome.execution for step in outcome.value["steps"]}


def touch(bench, task=PRESS):
    return run_touch(bench.cell.plans, bench.cell.unit("arm"), bench.command("touch", "arm"), task)


@on_bench()
async def test_steps_run_in_order_under_derived_ids_and_only_once(bench):
    steps = [POWER, *BELT, Step("halt", "motor", Stop(), wait_s=1), Step("go", "arm", NEAR), CLOSE]
    first, joined = await asyncio.gather(bench.run(steps), bench.run(steps))
    assert steps_of(first) == {f"job/{step.step_id}": Execution.COMPLETED for step in steps}
    assert first == joined == await bench.run(steps) and first.reason is None
    assert bench["hand"].commands == 1 and bench["motor"].shaft.position == pytest.approx(20, abs=1)
    with refused(Reason.COMMAND_ID_CONFLICT):
        bench.run([POWER])
    with refused(Reason.COMMAND_ID_CONFLICT):
        bench.send("arm", NEAR, "job")


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (Step("go", "arm", MoveJoints([0.0])), Reason.INVALID_ARGUMENT),
        (Step("go", "leg", NEAR), Reason.DEVICE_NOT_FOUND),
        (Step("go", "hand", NEAR), Reason.UNSUPPORTED_COMMAND),
        (Step("close", "arm", NEAR), Reason.INVALID_ARGUMENT),
        (Step("a/b", "arm", NEAR), Reason.INVALID_ARGUMENT),
        (Step("nothing"), Reason.INVALID_ARGUMENT),
        (Step("free", "arm", ReleaseEmergencyStop()), Reason.INVALID_ARGUMENT),
    ],
)
@on_bench()
async def test_a_queue_with_one_bad_step_moves_nothing(bench, last, reason):
    with refused(reason, "step 2"):
        bench.run([CLOSE, last])
    await bench.stays_still("hand", for_s=0.2)


@on_bench()
async def test_a_queue_does_not_begin_if_a_later_device_is_blocked(bench):
    bench["arm"].inject(Fault.EMERGENCY_STOP)
    await asyncio.sleep(0.5)
    outcome = await bench.run([CLOSE, POWER])
    assert (outcome.execution, bench["hand"].commands) == (Execution.REJECTED_BEFORE_DISPATCH, 0)


@on_bench()
async def test_each_step_is_admitted_anew_and_a_failed_queue_stops_what_it_started(bench):
    job = bench.run([*BELT, Step("pause", wait_s=2), CLOSE])
    await asyncio.sleep(1)
    assert (await bench.send("hand", CLOSE.order)).reason is Reason.CONTROL_BUSY
    assert (await bench.run([CLOSE], "other")).reason is Reason.CONTROL_BUSY
    bench.device("hand").interlock(
        lambda intent: Refusal(Reason.INTERLOCKED, "no") if intent is Intent.ACTUATE else None
    )
    assert ((await job).execution, job.result().reason) == (Execution.FAILED, Reason.INTERLOCKED)
    assert not bench["motor"].active and bench["hand"].commands == 0
    await bench.do("motor", Enable())


@pytest.mark.parametrize("by", ["stop all", "cancel", "stop"])
@pytest.mark.parametrize("after_s", [0, 0.1, 0.5, 3, 7.5])
@on_bench()
async def test_a_stop_at_any_moment_ends_the_queue_for_good(bench, by, after_s):
    job = bench.run([POWER, Step("go", "arm", FAR), Step("pause", wait_s=2), CLOSE])
    await asyncio.sleep(after_s)
    if by == "stop all":
        assert (await bench.gate.stop_all()).proved
    elif by == "cancel":
        assert await bench.cell.plans.cancel("job") == []
    else:
        await bench.do("arm", Stop())
    await bench.stays_still("arm", "hand")
    assert job.result().execution is Execution.CANCELED and bench["hand"].commands == 0
    await bench.do("arm", PowerOn(), NEAR)


@on_bench()
async def test_a_stop_of_one_of_its_devices_ends_the_step_that_another_is_doing(bench):
    job = bench.run([POWER, Step("go", "arm", FAR), CLOSE])
    await asyncio.sleep(1)
    await bench.do("hand", Stop())
    await job
    assert bench["arm"].joints_rad[0] < 1


@on_bench()
async def test_an_emergency_stop_during_a_pause_ends_the_queue(bench):
    job = bench.run([Step("pause", wait_s=3), CLOSE])
    for on in (True, False):
        await asyncio.sleep(0.5)
        bench["hand"].inject(Fault.EMERGENCY_STOP, on)
    assert ((await job).reason, bench["hand"].commands) == (Reason.EMERGENCY_STOP_ACTIVE, 0)


@on_bench()
async def test_a_step_of_unknown_outcome_makes_the_queue_one_too(bench):
    bench["hand"].inject(Fault.LOST_ACK)
    outcome = await bench.run([CLOSE, POWER])
    assert outcome.execution is Execution.OUTCOME_UNKNOWN
    assert steps_of(outcome) == {"job/close": Execution.OUTCOME_UNKNOWN}


@on_bench()
async def test_a_touch_presses_gently_and_comes_back_with_each_move_admitted(bench):
    await bench.do("arm", PowerOn())
    task, hardest_n = touch(bench), 0
    while not task.done():
        await asyncio.sleep(0.01)
        hardest_n = max(hardest_n, bench["arm"].truth().force_n)
    outcome = task.result()
    assert outcome.value["contact"].z_m == pytest.approx(-0.002) and 8 <= hardest_n < 11
    assert bench["arm"].truth().pose == pytest.approx(PRESS.approach)
    assert bench.device("arm").decisions[Intent.ACTUATE, "allow", ""] == 1 + len(steps_of(outcome)) == 25


@on_bench()
async def test_a_touch_that_meets_nothing_comes_back_and_fails(bench):
    await bench.do("arm", PowerOn())
    outcome = await touch(bench, Touch(Pose(1.0, 0.0, 0.5), (1, 0, 0)))
    assert (outcome.reason, bench["arm"].truth().pose.x_m) == (Reason.COMMAND_FAILED, pytest.approx(1.0))


@on_bench()
async def test_a_touch_whose_leave_is_withdrawn_makes_no_further_move(bench):
    await bench.do("arm", PowerOn())
    task = touch(bench)
    while bench["arm"].truth().pose.z_m > 0.015:
        await asyncio.sleep(0.01)
    await bench.gate.lock("cleaning", ["arm"], "bob", "test")
    assert (await task).reason is Reason.MAINTENANCE_LOCK
    await bench.stays_still("arm")
    assert 0.013 < bench["arm"].truth().pose.z_m <= 0.015


@on_bench()
async def test_a_queue_keeps_its_device_to_itself_after_a_stop_of_its_own(bench):
    action = bench.run([Step("halt", "hand", Stop()), Step("pause", wait_s=5)])
    await asyncio.sleep(2)
    assert (await bench.send("hand", CLOSE.order, principal="bob")).reason is Reason.CONTROL_BUSY
    assert (await action).reason is None


@on_bench()
async def test_a_touch_does_not_press_on_with_a_force_that_is_no_number(bench):
    await bench.do("arm", PowerOn())
    sample = bench["arm"].sample
    bench["arm"].sample = lambda: replace(sample(), force_n=math.nan)
    assert (await touch(bench)).reason is Reason.SAFETY_STATE_UNKNOWN
    assert sample().pose == pytest.approx(PRESS.approach)
