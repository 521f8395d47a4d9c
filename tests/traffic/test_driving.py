"""Vehicles get where they are sent, and the rig's referee sees to it that they never meet."""

import asyncio
import functools
import math

import msgspec
import pytest
from msgspec.structs import replace

from haulway.errors import RefusedError
from haulway.sim.clock import run_virtual
from haulway.site.assemble import assemble
from haulway.site.curves import Nurbs
from haulway.site.roadmap import EdgeUse, NodeUse, Roadmap
from haulway.site.site_file import SiteFile
from haulway.traffic import passage, search
from haulway.traffic.ports import Goal, Urge
from tests.site.sketch import FLEET, roadmap, row, site_on
from tests.traffic.rig import Yard, ladder, virtual


def lane_with_siding(starts, **more):
    return site_on(roadmap(row("abcdefg") | {"s": (9, 3)}, "a-b-c-d-e-f-g d-s", "AG", **more), starts)


@virtual
async def test_two_that_meet_head_on_pass_at_the_siding():
    yard = Yard(lane_with_siding("ag"))
    yard["v1"].give(yard.goal("g"))
    yard["v2"].give(yard.goal("a"))
    await yard.finish()
    assert "s" in yard["v1"].visited + yard["v2"].visited


@virtual
async def test_a_vehicle_alone_always_has_the_next_edge_before_it_must_brake():
    yard = Yard(lane_with_siding("a"))
    truck, bases = yard["v1"], []
    truck.give(yard.goal("g"))
    while truck.node != "f":
        await asyncio.sleep(0.1)
        route = truck.mover.route()
        bases.append(route.released - route.passed)
    assert min(bases) >= 2 and max(bases) <= 3


@virtual
async def test_a_deep_dead_end_is_emptied_for_the_one_who_must_get_to_its_end():
    spots = row("abcdefghi") | {"x": (12, 3), "y": (12, 6), "z": (12, 9)}
    site = site_on(roadmap(spots, "a-b-c-d-e-f-g-h-i e-x-y-z", "AZ"), "dxyz", parking=["x", "y"])
    yard = Yard(site)
    yard["v1"].give(yard.goal("z"))
    await yard.finish()
    assert all("e" in yard[other].visited for other in ("v2", "v3", "v4"))


@virtual
async def test_a_ring_with_one_free_place_turns_until_the_goal_is_reached():
    spots = row("abc") | row("fed", y=3)
    yard = Yard(site_on(roadmap(spots, "a>b>c>d>e>f>a", "AE"), "abcde"))
    yard["v1"].give(yard.goal("e"))
    await yard.finish()
    assert yard["v1"].visited[:4] == list("bcde")


@virtual
async def test_nobody_starves_beside_a_dock_that_others_keep_using():
    yard = Yard(ladder("abcl"))
    for serial in ("v1", "v2", "v3"):
        yard[serial].give(*(yard.goal(node) for _ in range(15) for node in "pq"))
    await asyncio.sleep(20)
    yard["v4"].give(yard.goal("p"))
    await yard.until(lambda: yard["v4"].worked, limit_s=150)
    assert yard["v1"].goals


@virtual
async def test_a_load_that_overhangs_keeps_vehicles_on_close_lanes_apart():
    async def crossing_s(loaded):
        lanes = roadmap(row("abcd") | row("efgh", y=1.2), "a-b-c-d e-f-g-h", "ADEH")
        yard = Yard(site_on(lanes, "ah", {"load_width_m": 1.4}))
        for truck, end in ((yard["v1"], "c"), (yard["v2"], "f")):
            truck.loaded = loaded
            truck.mover.set_loaded(loaded)
            truck.give(yard.goal(end, dwell_s=0))
        began_s = yard.loop.time()
        await yard.until(lambda: yard["v1"].worked and yard["v2"].worked)
        return yard.loop.time() - began_s

    assert await crossing_s(False) < 6 < 10 < await crossing_s(True)


@virtual
async def test_two_kinds_of_vehicle_share_lanes_each_with_its_own_outline_and_edges():
    lanes = ladder("").roadmap
    both = {name: replace(node, uses=node.uses | {"big": NodeUse()}) for name, node in lanes.nodes.items()}
    edges = {
        name: edge if name in ("ci", "ic") else replace(edge, uses=edge.uses | {"big": EdgeUse()})
        for name, edge in lanes.edges.items()
    }
    small = FLEET | {"vehicles": [{"serial": "v1", "start": "a"}, {"serial": "v2", "start": "f"}]}
    big = FLEET | {
        "name": "big",
        "length_m": 2.2,
        "width_m": 1.4,
        "vehicles": [{"serial": "b1", "start": "i"}],
    }
    site = assemble(msgspec.convert({"fleet": [small, big]}, SiteFile), Roadmap(both, edges, lanes.docks))
    yard = Yard(site, stall_share=0.1)
    yard.carry(["PQ", "QP"] * 6)
    await yard.finish()
    assert all(truck.worked for truck in yard.trucks.values())


@virtual
async def test_a_curve_is_reserved_where_it_runs_and_not_along_its_chord():
    bulge = Nurbs(2, (0, 0, 0, 1, 1, 1), ((0, 0, 1), (5, 8, 1), (10, 0, 1)))
    spots = {"a": (0, 0), "b": (10, 0), "c": (5, 4.5), "d": (5, 8), "e": (5, -0.5), "f": (5, -4)}
    yard = Yard(
        site_on(roadmap(spots, "a>b b>f>a c-d e-f", "AB", {"ab": EdgeUse(curve=bulge)}), "ace", parking=["c"])
    )
    yard["v1"].give(yard.goal("b"))
    await yard.finish()
    assert yard["v2"].visited[:1] == ["d"] and not yard["v3"].visited


@virtual
async def test_lanes_that_take_no_load_are_driven_only_empty():
    empty = dict.fromkeys(["bc", "cb"], EdgeUse(loaded=False))
    yard = Yard(ladder("a", uses=empty))
    yard["v1"].give(yard.goal("d", loaded_after=True), yard.goal("a", loaded_after=False))
    await yard.finish()
    assert "".join(yard["v1"].visited).startswith("bcd") and "cb" not in "".join(yard["v1"].visited[:9])


@virtual
async def test_a_slow_lane_is_avoided():
    yard = Yard(ladder("a", uses={"bc": EdgeUse(max_speed_m_s=0.05)}))
    yard["v1"].give(yard.goal("d"))
    await yard.finish()
    assert "bc" not in "".join(yard["v1"].visited)


@virtual
async def test_where_the_layout_cares_which_end_leads_each_step_says_so():
    yard = Yard(lane_with_siding("b", thetas={"a": 0.0, "b": 0.0}))
    yard["v1"].give(yard.goal("a"))
    await asyncio.sleep(0.1)
    assert yard["v1"].mover.route().steps[0] == ("a", "ba", math.pi, None)
    await yard.finish()
    assert math.cos(yard["v1"].pose.theta) == pytest.approx(1)


@virtual
async def test_a_vehicle_waits_near_then_on_the_dock_and_works_only_at_go():
    yard = Yard(ladder("a"))
    truck, goal = yard["v1"], functools.partial(Goal, "pick", ("q",), dwell_s=5)
    truck.give(goal(Urge.NEAR))
    await asyncio.sleep(60)
    assert truck.visited and "q" not in truck.visited
    for urge, worked in ((Urge.AT, []), (Urge.GO, ["pick"])):
        truck.goals[0] = goal(urge)
        truck.direct()
        await asyncio.sleep(6 if worked else 60)
        assert (truck.node, truck.worked) == ("q", worked)


@virtual
async def test_one_that_waits_on_a_dock_gives_way_to_work_and_comes_back():
    yard = Yard(ladder("qa"))
    yard["v1"].give(yard.goal("q", urge=Urge.AT))
    yard["v2"].give(yard.goal("q"))
    await yard.until(lambda: yard["v2"].worked)
    await yard.until(lambda: yard["v1"].node == "q")


@virtual
async def test_two_that_wait_for_one_dock_do_not_keep_pushing_each_other_off():
    yard = Yard(ladder("ab"))
    for truck in yard.trucks.values():
        truck.give(yard.goal("q", urge=Urge.AT))
    await asyncio.sleep(200)
    driven = [len(truck.visited) for truck in yard.trucks.values()]
    await asyncio.sleep(600)
    assert driven == [len(truck.visited) for truck in yard.trucks.values()]
    assert "q" in [truck.node for truck in yard.trucks.values()]


@virtual
async def test_released_work_that_is_called_off_is_skipped_and_loads_nothing():
    yard = Yard(ladder("a", uses={"cb": EdgeUse(loaded=False), "ih": EdgeUse(loaded=False)}))
    truck = yard["v1"]
    truck.give(yard.goal("c", loaded_after=True))
    await asyncio.sleep(0.1)
    route = truck.mover.route()
    assert route.steps[route.released - route.passed - 1].goal
    truck.goals.clear()
    truck.give(back := yard.goal("a"))
    await yard.finish()
    assert truck.worked == [back.key]


@virtual
async def test_idle_vehicles_park_and_then_nothing_is_left_to_happen():
    yard = Yard(ladder("bc"))
    await asyncio.sleep(300)
    assert {truck.node for truck in yard.trucks.values()} == {"r", "s"}
    assert not [timer for timer in yard.loop._scheduled if not timer.cancelled()]


@virtual
async def test_an_operator_sends_a_vehicle_to_a_node():
    yard = Yard(ladder("a"))
    yard["v1"].mover.send_to("j")
    await asyncio.sleep(100)
    assert yard["v1"].node == "j"
    with pytest.raises(RefusedError, match="no node 'nowhere'"):
        yard["v1"].mover.send_to("nowhere")


@virtual
async def test_a_low_battery_takes_the_charger_from_one_that_only_tops_up():
    yard = Yard(ladder("ab", fleet={"battery": {}}, charger=[{"node": "s"}]))
    topping_up, low = yard["v1"].mover, yard["v2"].mover
    topping_up.set_battery(70)
    await yard.until(lambda: topping_up.charging)
    low.set_battery(20)
    await yard.until(lambda: low.charging)
    assert (low.wants_rest, topping_up.wants_rest, topping_up.charging) == (True, False, False)
    low.set_battery(59)
    assert low.wants_rest
    low.set_battery(61)
    assert not low.wants_rest and low.charging
    low.set_battery(100)
    await yard.until(lambda: topping_up.charging)


def test_a_run_replays_exactly_also_before_the_kernels_are_compiled(monkeypatch):
    async def routes():
        yard = Yard(ladder("abcd"), seed=3, stall_share=0.2)
        yard.carry(["PQ", "QP"] * 2)
        await yard.finish()
        return [truck.visited for truck in yard.trucks.values()]

    compiled = run_virtual(routes())
    for kernel in (passage.keep, search.search):
        monkeypatch.setattr(kernel, "_fast", kernel._plain)
    assert run_virtual(routes()) == compiled
