"""The arm in MuJoCo, judged by its physics."""

import asyncio
import math

import numpy as np
import pytest

from haulway.cell.arm import MoveJoints, MoveLinear, PowerOn
from haulway.cell.ports import Pose
from haulway.errors import InputError
from haulway.safety import Reason
from haulway.sim.clock import run_virtual
from tests.cell_drivers.rigs import Mujoco, benched, build

PENDULUM = """<mujoco><option integrator="implicitfast"/><worldbody><body>
<joint name="j" axis="0 1 0" range="-90 90"/><geom size="0.05" pos="0.5 0 0" mass="3"/><site name="tip"/>
</body></worldbody><actuator>{}</actuator></mujoco>"""


@benched(Mujoco)
async def test_the_body_still_moves_when_the_stop_is_acknowledged_and_not_when_it_is_proved(bench):
    physics = bench.rig.arm
    await bench.do(PowerOn())
    bench.begin(MoveJoints([6, 0, 0, 0, 0, 0], 3, 10))
    await asyncio.sleep(1)
    stopping = bench.gate.stop_all()
    await asyncio.sleep(0.1)
    assert physics.true_speeds_rad_s[0] > 1 and not stopping.done()
    assert (await stopping).proved
    assert abs(physics.true_speeds_rad_s).max() < 1e-3


@benched(Mujoco)
async def test_a_linear_move_keeps_to_its_line_and_its_speed(bench):
    await bench.do(PowerOn())
    start, goal, seen = bench.unit.known.pose[:3], (0.6, 0.5, 0.3), []
    bench.unit.on_sample.append(lambda: seen.append(bench.unit.known.pose[:3]))
    await bench.do(MoveLinear(Pose(*goal, yaw_rad=0.5), 0.25, 2))
    along = np.subtract(goal, start) / math.dist(start, goal)
    assert np.linalg.norm(np.cross(np.subtract(seen, start), along), axis=1).max() < 0.001
    assert max(map(math.dist, seen, seen[1:])) == pytest.approx(0.25 * 0.02, rel=0.15)


@benched(Mujoco)
async def test_a_pose_out_of_reach_is_refused_before_anything_moves(bench):
    await bench.do(PowerOn())
    assert await bench.refusal(MoveLinear(Pose(2, 0, 0.5))) is Reason.INVALID_ARGUMENT
    await bench.stays_idle()


@benched(Mujoco)
async def test_the_floor_stops_the_tool_short_and_shows_as_a_force(bench):
    await bench.do(PowerOn(), MoveLinear(Pose(0.8, 0, -0.09), 1, 4))
    assert bench.unit.known.force_n == 0
    assert await bench.refusal(MoveLinear(Pose(0.8, 0, -0.11))) is Reason.COMMAND_FAILED
    assert bench.unit.known.force_n > 20


def test_a_model_of_ones_own_gives_its_joints_and_limits_and_does_not_sag(tmp_path):
    async def main():
        (tmp_path / "arm.xml").write_text(PENDULUM.format('<position joint="j" kp="200" dampratio="1"/>'))
        arm = build("arm", "mujoco", tmp_path, model="arm.xml", tool_site="tip")
        assert arm.limits_rad == [pytest.approx((-math.pi / 2, math.pi / 2))]
        await arm.power_on(None)
        await arm.move_joints([0.5], 1, 5, None)
        await asyncio.sleep(1.9)
        assert (await arm.read()).joints_rad == pytest.approx((0.5,), abs=1e-3)

    run_virtual(main())


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("<mujoco", "no MuJoCo model"),
        (PENDULUM.format(""), "position servo"),
        (PENDULUM.format('<motor joint="j"/>'), "position servo"),
        (PENDULUM.format('<position joint="j"/>'), "no site named 'tool'"),
    ],
)
def test_an_unfit_model_is_refused_with_its_cause(tmp_path, model, cause):
    (tmp_path / "arm.xml").write_text(model)
    with pytest.raises(InputError, match=cause):
        build("arm", "mujoco", tmp_path, model="arm.xml")
