"""Dead vehicles, hands on the controls, closed lanes, doors and restarts."""

import asyncio
import math
from itertools import groupby

import pytest

from haulway.site.load import load_site
from haulway.traffic.ports import Pose
from tests.apps.rig import CAMPUS
from tests.site.sketch import roadmap, row, site_on
from tests.traffic.rig import Yard, ladder, virtual


def die(truck):
    truck.stop()
    truck.frozen = True
    truck.mover.halt("is silent")


@virtual
async def test_a_silent_vehicle_keeps_its_whole_base_and_the_others_go_round():
    yard = Yard(ladder("ba"))
    yard["v1"].give(yard.goal("f"))
    yard["v2"].give(yard.goal("f"))
    await asyncio.sleep(0.5)
    route = yard["v1"].mover.route()
    held = {route.node, *(step.node for step in route.steps[: route.released - route.passed])}
    die(yard["v1"])
    await yard.until(lambda: yard["v2"].worked)
    assert len(held) >= 3 and held.isdisjoint(yard["v2"].visited)
    yard["v1"].frozen = False
    yard["v1"].mover.resume()
    await yard.finish()


@virtual
async def test_a_vehicle_that_is_cut_off_says_so_and_goes_on_once_the_wreck_is_gone():
    yard = Yard(ladder("qa"))
    die(yard["v1"])
    yard["v2"].give(yard.goal("q"))
    await asyncio.sleep(300)
    assert yard["v2"].mover.waiting == "is cut off by a stopped vehicle from q"
    yard["v1"].claim = None
    yard["v1"].mover.remove()
    await yard.until(lambda: yard["v2"].worked, limit_s=60)


@virtual
async def test_a_vehicle_that_only_stalls_is_driven_round_too():
    yard = Yard(ladder("ba"))
    yard["v1"].frozen = True
    yard["v1"].give(yard.goal("f"))
    yard["v2"].give(yard.goal("l"))
    await yard.until(lambda: not yard["v2"].goals, limit_s=200)


@virtual
async def test_the_room_around_a_hand_driven_vehicle_is_kept_free():
    yard = Yard(ladder("ra"))
    truck = yard["v1"]
    truck.frozen, truck.pose = True, Pose("L1", 7.5, 0.9, 1.0)
    truck.occupy([truck.pose[1:]], False)
    truck.mover.seen(truck.pose)
    yard["v2"].give(yard.goal("f"))
    await yard.until(lambda: yard["v2"].worked)
    assert "cd" not in "".join(yard["v2"].visited)
    assert truck.place() == "is more than 0.5 m from its lanes" and not truck.mover.placed


@pytest.mark.parametrize(
    ("pose", "node"),
    [((7.5, 0.05, math.pi), None), ((6.02, 0, 0.7), "c"), ((7.5, 0, 1.2), None), ((6, 0.3, 0), None)],
)
@virtual
async def test_a_loaded_vehicle_that_comes_back_elsewhere_finishes_from_there(pose, node):
    yard = Yard(ladder("ag"))
    truck = yard["v1"]
    truck.give(yard.goal("q", loaded_after=False))
    yard["v2"].give(yard.goal("p"))
    await asyncio.sleep(0.5)
    truck.stop()
    truck.pose, truck.loaded = Pose("L1", *pose), True
    assert truck.place() == ""
    assert truck.mover.route().node == node
    await yard.finish()


@virtual
async def test_placing_and_halting_in_one_turn_releases_nothing():
    yard = Yard(ladder("a"))
    yard["v1"].give(yard.goal("q"))
    yard["v1"].mover.halt("is on hold")
    await asyncio.sleep(60)
    assert not yard["v1"].visited and yard["v1"].mover.bound_for()[0] == "a"


@virtual
async def test_vehicles_that_are_left_too_close_stay_put_and_say_why():
    yard = Yard(ladder("bl"))
    yard["v2"].frozen = True
    yard["v2"].mover.place(Pose("L1", 3, 0.05, 0), False)
    yard["v1"].give(yard.goal("q"))
    await asyncio.sleep(100)
    assert not yard["v1"].visited and yard["v1"].mover.waiting == "stands too close to v2"
    yard["v2"].place()
    yard["v2"].frozen = False
    await yard.finish()


@virtual
async def test_a_closed_lane_is_driven_round_and_stays_closed_after_a_restart():
    yard = Yard(ladder("a"))
    yard["v1"].give(yard.goal("f"))
    await asyncio.sleep(0.5)
    yard.traffic.close_lanes("spill", edges=["de", "ed"])
    yard.restart()
    await yard.finish()
    assert "de" not in "".join(yard["v1"].visited) and list(yard.traffic.closures) == ["spill"]


@virtual
async def test_vehicles_leave_a_closed_area_and_work_in_it_waits_until_it_opens():
    yard = Yard(ladder("qa"))
    yard.traffic.close_lanes("fire", nodes=["q", "e", "f"])
    yard["v2"].give(yard.goal("q"))
    await asyncio.sleep(200)
    assert yard["v1"].node not in "qef" and set(yard["v2"].visited).isdisjoint("qef")
    assert yard["v2"].mover.waiting == "has no way to q"
    yard.traffic.open_lanes("fire")
    await yard.until(lambda: yard["v2"].worked, limit_s=40)


@virtual
async def test_a_door_is_asked_for_in_time_passed_only_when_open_and_let_go_behind_the_vehicle():
    door = {"name": "D", "edges": ["fg", "gf"], "open_s": 3}
    yard = Yard(site_on(roadmap(row("abcdefghij"), "a-b-c-d-e-f-g-h-i-j", "AJ"), "a", door=[door]))
    truck, asked = yard["v1"], []
    yard.traffic.on_door = lambda name, wanted: asked.append((wanted, truck.node))
    truck.give(yard.goal("j"))
    await asyncio.sleep(100)
    assert (truck.node, truck.mover.waiting) == ("f", "waits for the door D")
    yard.traffic.door("D", True)
    await yard.until(lambda: truck.worked)
    assert [next(run) for _, run in groupby(asked, key=lambda each: each[0])] == [
        (False, "a"),
        (True, "c"),
        (False, "h"),
    ]


@virtual
async def test_after_a_restart_a_vehicle_that_has_not_reported_still_holds_its_base():
    yard = Yard(ladder("bg"))
    yard["v1"].give(yard.goal("f"))
    await asyncio.sleep(0.5)
    before = yard["v1"].mover.route()
    yard["v1"].stop()
    yard["v1"].frozen = True
    yard.restart(silent=["v1"])
    after = yard["v1"].mover.route()
    assert after[:3] == before[:3] and after.steps == before.steps[: before.released - before.passed]
    yard["v2"].give(yard.goal("d"))
    await asyncio.sleep(200)
    assert not yard["v2"].worked


@virtual
async def test_a_lost_vehicle_halts_only_those_that_could_run_into_it():
    yard = Yard(load_site(CAMPUS))
    yard["13-2a"].mover.lose()
    for serial, node in (("13-2b", "13-2-p3"), ("13-1a", "13-1-p1"), ("15-2a", "15-2-p3")):
        yard[serial].give(yard.goal(node))
    await asyncio.sleep(100)
    assert yard["13-1a"].worked and yard["15-2a"].worked and not yard["13-2b"].visited
    assert yard["13-2b"].mover.waiting == "waits until 13-2a reports its place or is confirmed gone"
    yard["13-2a"].place()
    await yard.finish()
