"""Streams of setpoints, and streams of frames."""

import asyncio
import math
from contextlib import aclosing

import pytest

from haulway.cell.arm import MoveJoints, PowerOn
from haulway.cell.media import BACKLOG_FRAMES
from haulway.cell.motor import Enable
from haulway.cell.ports import CyclicMode, DriveState, Frame
from haulway.cell.streams import cycle, teleoperate
from haulway.safety import Execution, Reason
from haulway.sim.cell.arm import HOME_RAD
from haulway.sim.cell.machine import Fault
from tests.cell.bench import NEAR, on_bench, refused


def arm_of_motors(*buses):
    joint = '[[arm.motor]]\nname = "j{}"\ndriver = "simulated"\noptions = {{ bus = "{}" }}\n'
    return '[[arm]]\nname = "arm"\ndriver = "motors"\n' + "".join(
        joint.format(*each) for each in enumerate(buses)
    )


def open_arm(bench):
    return teleoperate(bench.cell.unit("arm"), "ann", 0.1, bench.gate.instance)


def open_motor(bench, mode):
    return cycle(bench.cell.unit("motor"), mode, "ann", 0.1, bench.gate.instance)


async def feed(stream, values_at, count):
    for tick in range(count):
        assert stream.send(stream.session.sequence + 1, 0.05, values_at(tick * 0.002)) is None
        await asyncio.sleep(0.002)


async def sweeping_arm(bench):
    await bench.do("arm", PowerOn())
    stream = await open_arm(bench)
    await feed(stream, lambda at_s: [at_s, *HOME_RAD[1:]], 500)
    assert bench["arm"].active and bench["arm"].joints_rad[0] == pytest.approx(1.0, abs=0.05)
    return stream


@on_bench()
async def test_a_session_has_the_arm_to_itself_and_its_end_is_a_proved_stop(bench):
    stream = await sweeping_arm(bench)
    assert (await bench.send("arm", NEAR)).reason is Reason.CONTROL_BUSY
    with refused(Reason.CONTROL_BUSY):
        await open_arm(bench)
    stream.end()
    assert (await stream.session.stopped()).proved and not bench["arm"].active
    await bench.do("arm", NEAR)


@on_bench()
async def test_old_setpoints_are_dropped_and_do_not_feed_the_watchdog(bench):
    stream = await sweeping_arm(bench)
    for sequence in (499, 3) * 10:
        assert stream.send(sequence, 0.05, HOME_RAD).reason in (Reason.REPLAY, Reason.WATCHDOG_EXPIRED)
        await asyncio.sleep(0.01)
    assert stream.session.ended.reason is Reason.WATCHDOG_EXPIRED and stream.dropped == 20
    assert (await stream.session.stopped()).proved and bench["arm"].joints_rad[0] > 0.95


@pytest.mark.parametrize(
    ("base_rad", "valid_for_s"), [([2.5], 0.1), ([math.nan], 0.1), ([], 0.1), ([1.0, 0.0], 0.1), ([1.0], 0)]
)
@on_bench()
async def test_a_bad_setpoint_ends_the_session_and_is_not_followed(bench, base_rad, valid_for_s):
    stream = await sweeping_arm(bench)
    assert stream.send(1000, valid_for_s, [*base_rad, *HOME_RAD[1:]]).reason is Reason.INVALID_ARGUMENT
    assert (await stream.session.stopped()).proved and bench["arm"].joints_rad[0] < 1.05


@on_bench()
async def test_small_steps_cannot_add_up_to_more_than_the_top_speed(bench):
    await bench.do("arm", PowerOn())
    stream = await open_arm(bench)
    refusals = [stream.send(tick, 0.1, [0.05 * tick, *HOME_RAD[1:]]) for tick in range(40)]
    assert refusals[10] is None and refusals[-1].reason is Reason.INVALID_ARGUMENT


@on_bench()
async def test_the_first_setpoint_must_be_where_the_arm_is(bench):
    await bench.do("arm", PowerOn())
    stream = await open_arm(bench)
    assert stream.send(0, 0.1, NEAR.joints_rad).reason is Reason.INVALID_ARGUMENT
    await bench.stays_still("arm")


@pytest.mark.parametrize("turns", range(12))
@on_bench()
async def test_a_stop_that_races_the_opening_leaves_no_session(bench, turns):
    await bench.do("arm", PowerOn())
    opening = asyncio.ensure_future(open_arm(bench))
    for _ in range(turns):
        await asyncio.sleep(0.001 if turns > 5 else 0)
    assert (await bench.gate.stop_all()).proved
    await asyncio.gather(opening, return_exceptions=True)
    assert bench.device("arm").session is None and not bench["arm"].following


@pytest.mark.parametrize(
    ("mode", "value_at", "velocity_rad_s"),
    [
        (CyclicMode.POSITION, lambda at_s: 2 * at_s, 2),
        (CyclicMode.VELOCITY, lambda at_s: 30, 30),
        (CyclicMode.TORQUE, lambda at_s: 0.4, 50),
    ],
)
@on_bench()
async def test_a_motor_follows_until_its_watchdog_and_a_new_session_has_no_torque(
    bench, mode, value_at, velocity_rad_s
):
    await bench.do("motor", Enable())
    stream = await open_motor(bench, mode)
    await feed(stream, lambda at_s: [value_at(at_s)], 500)
    assert bench["motor"].truth().velocity_rad_s == pytest.approx(velocity_rad_s, abs=1)
    assert (await stream.session.stopped()).proved and stream.session.ended.reason is Reason.WATCHDOG_EXPIRED
    assert stream.send(10_000, 0.1, [value_at(1)]).reason is Reason.WATCHDOG_EXPIRED
    with refused(Reason.DEVICE_NOT_READY):
        await open_motor(bench, mode)
    assert (bench["motor"].active, bench["motor"].drive) == (False, DriveState.SWITCH_ON_DISABLED)


@on_bench()
async def test_a_cut_link_ends_the_session_and_its_return_resumes_nothing(bench):
    await bench.do("motor", Enable())
    stream = await open_motor(bench, CyclicMode.VELOCITY)
    await feed(stream, lambda at_s: [30], 100)
    bench["motor"].inject(Fault.LINK_CUT)
    assert not (await stream.session.stopped()).proved
    bench["motor"].inject(Fault.LINK_CUT, False)
    await asyncio.sleep(1)
    assert bench["motor"].truth().drive is DriveState.SWITCH_ON_DISABLED


@on_bench(arm_of_motors("can0", "can0"))
async def test_an_arm_of_motors_on_one_bus_moves_and_follows_as_one(bench):
    await bench.do("arm", PowerOn(), MoveJoints([1.0, -2.0], 2.0), MoveJoints([0.0, 0.0], 2.0))
    stream = await open_arm(bench)
    await feed(stream, lambda at_s: [at_s, -at_s], 250)
    assert bench["j0"].truth().position_rad == -bench["j1"].truth().position_rad > 0.45


@on_bench(arm_of_motors("can0", "can1"))
async def test_an_arm_of_motors_on_two_buses_refuses_teleoperation(bench):
    await bench.do("arm", PowerOn())
    with refused(Reason.UNSUPPORTED_COMMAND):
        await open_arm(bench)


@pytest.mark.parametrize("fault", [Fault.LINK_CUT, Fault.FAULT, Fault.QUEUE_FULL])
@on_bench(arm_of_motors("can0", "can0"))
async def test_trouble_with_one_joint_stops_the_others(bench, fault):
    await bench.do("arm", PowerOn())
    move = bench.send("arm", MoveJoints([10.0, 10.0], 1.0))
    await asyncio.sleep(0 if fault is Fault.QUEUE_FULL else 1)
    bench["j0"].inject(fault)
    assert (await move).execution is (Execution.FAILED if fault is Fault.FAULT else Execution.OUTCOME_UNKNOWN)
    await asyncio.sleep(0.5)
    assert not bench["j1"].active and bench["j1"].shaft.position < 1.5


@on_bench()
async def test_viewers_share_one_producer_which_ends_with_the_last(bench):
    camera, unit = bench["camera"], bench.cell.unit("camera")
    async with aclosing(unit.watch("ann")) as first:
        async with aclosing(unit.watch("bob")) as second:
            one, other = await asyncio.gather(anext(first), anext(second))
            assert one.frame is other.frame and len(one.frame.data) == 640 * 480 * 3
        await asyncio.sleep(0.2)
        assert camera.active and camera.commands == 1
    async with aclosing(unit.watch("ann")) as straight_after:
        await anext(straight_after)
    await asyncio.sleep(0.2)
    assert not camera.active


@on_bench()
async def test_a_viewer_that_only_joins_is_admitted_too(bench):
    async with aclosing(bench.cell.unit("microphone").watch("ann")) as first:
        await anext(first)
        bench.device("motor").unaccounted("is under test")
        with refused(Reason.SAFETY_LATCHED):
            await anext(bench.cell.unit("microphone").watch("bob"))


@on_bench()
async def test_a_slow_viewer_loses_old_frames_and_goes_on_from_a_key_frame(bench):
    camera = bench["camera"]
    camera.capture = lambda: Frame(data=b"", encoding="h264", key=camera.frames % 10 == 1)
    async with aclosing(bench.cell.unit("camera").watch("ann")) as slow:
        await anext(slow)
        await asyncio.sleep(5)
        after_gap, following = await anext(slow), await anext(slow)
        assert after_gap.frame.key and camera.frames - after_gap.sequence <= BACKLOG_FRAMES
        assert following.sequence == after_gap.sequence + 1


@pytest.mark.parametrize(
    ("fault", "reason"), [(Fault.LINK_CUT, Reason.DEVICE_DISCONNECTED), (Fault.FAULT, Reason.DEVICE_FAULT)]
)
@on_bench()
async def test_trouble_ends_a_stream_of_frames_for_good(bench, fault, reason):
    with refused(reason):
        async for capture in bench.cell.unit("camera").watch("ann"):
            bench["camera"].inject(fault, capture.sequence > 5)
    bench["camera"].inject(fault, False)
    await asyncio.sleep(1)
    await bench.stays_still("camera")
