"""StopAll with everything at work reports success only once the physics shows standstill."""

import asyncio
from importlib.util import find_spec

import pytest

from haulway.cell.actions import Step
from haulway.cell.arm import MoveJoints, PowerOn
from haulway.cell.streams import teleoperate
from haulway.safety import Execution, Reason
from tests.cell.bench import on_bench, refused

pytestmark = pytest.mark.skipif(not find_spec("mujoco"), reason="MuJoCo is not installed")

ARMS = ("moved", "steered", "queued")
CELL = '[[camera]]\nname = "camera"\ndriver = "simulated"\n' + "".join(
    f'[[arm]]\nname = "{name}"\ndriver = "mujoco"\n' for name in ARMS
)
SWING = MoveJoints([2.5, 0.3, 0, 0, 0, 0], speed_rad_s=1.5)
BACK = MoveJoints([0.0] * 6)
STILL_RAD_S = 1e-3


def true_speed_rad_s(bench, name):
    bench[name].physics.advance()
    return max(abs(bench[name].physics.true_speeds_rad_s))


@pytest.mark.parametrize("after_s", [0.31, 0.7, 1.23])
@on_bench(CELL)
async def test_stop_all_during_a_move_a_teleoperation_a_queue_and_a_camera_stream(bench, after_s):
    async def steer():
        stream = await teleoperate(bench.cell.unit("steered"), "bob", 0.1, bench.gate.instance)
        for tick in range(5000):  # it goes on sending, long after the stop
            stream.send(tick, 0.05, [min(tick * 0.002, 2.5), 0, 0, 0, 0, 0])
            await asyncio.sleep(0.002)

    async def watch():
        with refused(Reason.SYSTEM_STOPPING):
            async for capture in bench.cell.unit("camera").watch("cat"):
                frames.append(capture.sequence)

    frames = []
    for name in ARMS:
        await bench.do(name, PowerOn())
    move = bench.send("moved", SWING)
    queue = bench.run([Step("out", "queued", SWING), Step("back", "queued", BACK)])
    steering, watching = asyncio.create_task(steer()), asyncio.create_task(watch())
    await asyncio.sleep(after_s)
    assert frames and all(true_speed_rad_s(bench, name) > 0.5 for name in ARMS)

    stop = bench.gate.stop_all()
    await asyncio.sleep(0.02)
    assert all(true_speed_rad_s(bench, name) > 0.1 for name in ARMS), "told to stop, they have momentum"
    assert (await stop).proved
    seen = len(frames)
    for _ in range(200):
        assert all(true_speed_rad_s(bench, name) <= STILL_RAD_S for name in ARMS)
        assert not bench["camera"].active and len(frames) == seen
        await asyncio.sleep(0.005)
    assert move.result().execution is queue.result().execution is Execution.CANCELED
    assert [step.step_id for step in queue.result().value["steps"]] == ["out"]
    await watching
    steering.cancel()
