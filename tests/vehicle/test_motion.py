"""The path follower on a drive that lags and pulls, and the exact body that simulations use."""

import math
from itertools import pairwise

import pytest

from haulway.sim.agv_drive import SimulatedDrive
from haulway.vehicle.drive_gate import DriveGate
from haulway.vehicle.follower import PathFollower
from haulway.vehicle.ports import STILL, Pose, Velocity
from tests.vehicle.rig import ORIGIN, Rig, WheeledRig, each_body, order, rig, virtual, wheeled

STEP_S = 0.1
QUARTER_CIRCLE = {  # of radius 3 around (2, 3)
    "degree": 2,
    "knotVector": [0, 0, 0, 1, 1, 1],
    "controlPoints": [{"x": 2, "y": 0}, {"x": 5, "y": 0, "weight": math.sqrt(0.5)}, {"x": 5, "y": 3}],
}


class WornRig(WheeledRig):
    def wheels(self):
        self.drive = SimulatedDrive(ORIGIN, lag_s=0.08, pull_rad_m=0.05)
        self.gate = DriveGate(self.drive, self.plc, self.config.motion)
        return PathFollower(self.config.motion, self.gate), self.gate


every_body = pytest.mark.parametrize("body", [Rig, WheeledRig, WornRig])


async def drive(r, message=None):
    """Poses and velocities until it stands, all checked against the limits."""
    if message:
        await r.send(message)
    track = []
    while r.navigation.driving:
        track.append((r.pose, r.navigation.velocity()))
        await r.wait(STEP_S)
    for (_, before), (_, after) in pairwise(track):
        assert abs(after.forward_m_s) <= 1.2001 and abs(after.turn_rad_s) <= math.radians(60.01)
        assert abs(after.forward_m_s - before.forward_m_s) <= 0.6 * STEP_S * 1.05
    assert r.errors == []
    return track


@every_body
@virtual
async def test_it_does_not_slow_at_released_nodes_and_stops_on_the_last(body):
    r = await body().start()
    track = await drive(r, order([*range(13), 20], base=12))
    assert all(velocity.forward_m_s > 1.19 for pose, velocity in track if 1.6 < pose.x < 10.4)
    assert r.is_at(12) and max(pose.x for pose, _ in track) <= 12.005
    assert list(dict.fromkeys(state["lastNodeId"] for state in r.states[1:])) == [f"n{i}" for i in range(13)]


@each_body
@virtual
async def test_an_update_in_time_costs_no_speed(body):
    r = await body().start()
    await r.send(order([0, 5]))
    await r.wait(3)
    track = await drive(r, order([5, 10], first=1, update=1))
    assert all(velocity.forward_m_s > 1.19 for pose, velocity in track if pose.x < 8)


@pytest.mark.parametrize(
    ("points", "least_s"),
    [
        ([0, 12], 12),
        ([0, 0.6], 2),
        ([0, 6, (6, 6)], 7 + 1.5 + 7),
        ([0, 6, 0], 7 + 7),  # back tail first
        ([0, (-6, 0)], 7),
    ],
)
@virtual
async def test_the_exact_body_takes_just_the_time_that_its_limits_demand(points, least_s):
    r = await rig()
    began_s = r.loop.time()
    await drive(r, order(points))
    assert r.passed_at(f"n{len(points) - 1}") - began_s == pytest.approx(least_s, abs=1e-6)


@every_body
@virtual
async def test_it_stops_to_turn_at_a_corner_and_takes_a_nodes_heading(body):
    r = await body().start()
    track = await drive(r, order([0, 4, (4, 4)], nodes={2: {"theta": 3}}))
    assert all(min(abs(pose.y), abs(pose.x - 4)) < 0.02 for pose, _ in track)
    assert r.is_at(4, 4) and r.pose.theta == pytest.approx(3, abs=0.01)


@every_body
@pytest.mark.parametrize("orientation", [0, math.pi])
@virtual
async def test_it_follows_a_nurbs_edge_nose_or_tail_first_without_stopping(body, orientation):
    r = await body().start()
    edges = {index: {"orientation": orientation} for index in (1, 2, 3)}
    edges[2]["trajectory"] = QUARTER_CIRCLE
    track = await drive(r, order([0, 2, (5, 3), (5, 6)], edges=edges))
    bend = [(pose, velocity) for pose, velocity in track if pose.x > 2 and pose.y < 3]
    assert max(abs(math.hypot(pose.x - 2, pose.y - 3) - 3) for pose, _ in bend) < 0.04
    assert all(velocity.forward_m_s * math.cos(orientation) > 1.1 for _, velocity in bend)
    assert r.is_at(5, 6)


@every_body
@virtual
async def test_an_edges_speed_is_met_on_entry(body):
    r = await body().start()
    track = await drive(r, order([0, 5, 7, 12], edges={2: {"maxSpeed": 0.4}}))
    assert max(velocity.forward_m_s for pose, velocity in track if 5 <= pose.x <= 7) == pytest.approx(
        0.4, abs=0.02
    )


@virtual
async def test_a_vehicle_that_finds_itself_off_its_lane_stops_with_a_fault():
    r = await wheeled()
    await r.send(order([0, 10]))
    await r.wait(3)
    r.drive.relocate(Pose(3, 0.5, 0, "local"))
    await r.wait(0.021)
    assert (r.errors, r.drive.velocity()) == (["navigationFault"], STILL)


@virtual
async def test_the_watchdog_stops_a_navigation_that_falls_silent():
    r = await wheeled()
    assert r.gate.command(Velocity(0.5, 0))
    await r.wait(0.24)
    assert r.drive.commanded.moves
    await r.wait(0.02)
    assert (r.errors, r.drive.commanded, r.drive.enabled) == (["navigationFault"], STILL, False)


@pytest.mark.parametrize("velocity", [(1.3, 0), (0, -2), (math.nan, 0), (0, math.inf)])
@virtual
async def test_a_velocity_beyond_the_limits_never_reaches_the_wheels(velocity):
    r = await wheeled()
    assert not r.gate.command(Velocity(*velocity))
    await r.wait()
    assert (r.errors, r.drive.commanded) == (["navigationFault"], STILL)
