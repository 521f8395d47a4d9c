"""What people do to vehicles and lanes, and charging."""

import asyncio
import json
import math

import pytest

from haulway.api.operation import Body
from haulway.api.operations import vehicles as api
from haulway.errors import RefusedError
from haulway.sim.clock import run_virtual
from tests.fleet.rig import LANES, SPOTS, Yard, has_action, on_yard
from tests.site.sketch import roadmap, row, site_on

BATTERY = {"battery": {"low_percent": 25, "resume_percent": 60, "idle_percent": 80, "charging_h": 0.2}}


async def refusal(call):
    with pytest.raises(RefusedError) as caught:
        await call
    return caught.value.reason


async def arrives(yard, node, serial="v1"):
    await yard.soon(lambda: math.dist(yard.at(serial), SPOTS[node]) < 1e-9)


def driven(yard):
    return {edge["edgeId"] for order in yard.tap.sent("order") for edge in order["edges"] if edge["released"]}


@on_yard()
async def test_a_vehicle_is_sent_to_a_node_stays_there_and_the_call_is_audited(yard):
    await yard.ready()
    await yard.call(api.send_vehicle, "v1", api.Send("i"))
    await asyncio.sleep(1)
    view = yard.view()
    assert (view.doing, view.goal, view.base[0], view.horizon[-1]) == ("drive", "i", "b", "i")
    await arrives(yard, "i")
    await yard.stays(600)
    entry = next(entry for entry in yard.audit.entries if entry.get("subject") == "v1" and "request" in entry)
    assert (entry["principal"], entry["request"]) == ("operator", {"node": "i"})
    assert await refusal(yard.call(api.send_vehicle, "v1", api.Send("nowhere"))) == "UNKNOWN_NODE"
    assert await refusal(yard.call(api.send_vehicle, "v9", api.Send("a"))) == "VEHICLE_NOT_FOUND"


@on_yard("p", BATTERY)
async def test_the_gate_refuses_what_would_move_a_locked_vehicle_but_never_a_pause(yard):
    await yard.ready()
    await yard.gate.lock("repair", ["v1"], "fitter", "a wheel")
    assert (await yard.call(api.pause_vehicle, "v1", Body())).paused
    for operation, body in (
        (api.send_vehicle, api.Send("a")),
        (api.charge_vehicle, Body()),
        (api.resume_vehicle, Body()),
        (api.set_position, api.SetPosition("a")),
    ):
        assert await refusal(yard.call(operation, "v1", body)) == "MAINTENANCE_LOCK"
    await yard.stays()


@on_yard("s")
async def test_a_paused_vehicle_keeps_its_order_and_goes_on_when_resumed(yard):
    yard.order("ST")
    await yard.loaded_between()
    yard.tap.lose("instantActions", has_action("startPause"), 1)
    for _ in range(2):
        assert (await yard.call(api.pause_vehicle, "v1", Body())).waiting_for == "v1 is paused."
    assert len({action["actionId"] for action in yard.tap.instants("startPause")}) == 1
    await yard.stands()
    await yard.stays()
    await yard.call(api.resume_vehicle, "v1", Body())
    await yard.finish()
    assert not yard.tap.instants("cancelOrder")


@on_yard()
async def test_a_pause_that_is_not_confirmed_says_so(yard):
    await yard.ready()
    yard.tap.lose("instantActions")
    assert await refusal(yard.call(api.pause_vehicle, "v1", Body())) == "NO_ANSWER"
    yard.plant.links["v1"].cut()
    await asyncio.sleep(1)
    assert await refusal(yard.call(api.pause_vehicle, "v1", Body())) == "DEVICE_DISCONNECTED"


@pytest.mark.parametrize("version", ["2.1.0", "3.0.0"])
@on_yard("s")
async def test_a_position_is_set_only_at_rest_and_the_leg_goes_on_from_it(yard, version):
    yard.order("ST")
    await yard.loaded_between()
    assert await refusal(yard.call(api.set_position, "v1", api.SetPosition("h"))) == "STILL_MOVING"
    assert await refusal(yard.call(api.set_position, "v1", api.SetPosition(x=1))) == "INVALID_ARGUMENT"
    assert (
        await refusal(yard.call(api.set_position, "v1", api.SetPosition(map="L9", x=1, y=1))) == "UNKNOWN_MAP"
    )
    await yard.call(api.pause_vehicle, "v1", Body())
    await yard.stands()
    view = await yard.call(api.set_position, "v1", api.SetPosition("h", theta_deg=180))
    assert (view.x, view.y, abs(view.theta), view.node) == (10, 6, pytest.approx(math.pi), "h")
    await yard.call(api.resume_vehicle, "v1", Body())
    await yard.finish()


@on_yard("s")
async def test_a_closed_lane_is_avoided_both_ways_also_after_a_restart(yard):
    await yard.ready()
    closure = await yard.call(api.close_lanes, api.CloseLanes("oil", edges=("bc",)))
    assert closure.edges == ["bc", "cb"]
    yard.crash()
    yard.restart()
    yard.order("ST", "TS")
    await yard.finish()
    assert not driven(yard) & {"bc", "cb"}
    assert (await yard.call(api.list_closures)).items == [closure]
    assert (await yard.call(api.open_lanes, "oil", Body())).items == []
    yard.order("ST")
    await yard.finish()
    assert "bc" in driven(yard)


@on_yard("s", area=[{"name": "east", "nodes": list("dtjw")}])
async def test_a_task_into_a_closed_area_waits_and_says_why(yard):
    await yard.ready()
    await yard.call(api.close_lanes, api.CloseLanes("painting", area="east"))
    yard.order("ST")
    await asyncio.sleep(300)
    assert yard.where() != "T" and not yard.plant.people.delivered
    assert "no way" in yard.dispatcher.explain("T1").sentence
    await yard.soon(lambda: [kind for kind, _ in yard.alarms()] == ["vehicle_stuck"], 120)
    await yard.call(api.open_lanes, "painting", Body())
    await yard.soon(lambda: not yard.alarms(), 10)
    await yard.finish()


@on_yard(area=[{"name": "east", "nodes": list("dtjw")}])
async def test_closures_refuse_what_is_unknown_empty_taken_or_the_gate_s(yard):
    await yard.ready()
    await yard.call(api.close_lanes, api.CloseLanes("oil", edges=("bc",)))
    await yard.call(api.close_lanes, api.CloseLanes("oil", edges=("bc",)))
    for body, reason in (
        (api.CloseLanes("x", edges=("zz",)), "UNKNOWN_EDGE"),
        (api.CloseLanes("x", nodes=("z",)), "UNKNOWN_NODE"),
        (api.CloseLanes("x", area="west"), "UNKNOWN_AREA"),
        (api.CloseLanes("x"), "INVALID_ARGUMENT"),
        (api.CloseLanes("oil", edges=("ab",)), "COMMAND_ID_CONFLICT"),
        (api.CloseLanes("safety: east", area="east"), "INVALID_ARGUMENT"),
    ):
        assert await refusal(yard.call(api.close_lanes, body)) == reason
    assert await refusal(yard.call(api.open_lanes, "safety: east", Body())) == "INVALID_ARGUMENT"
    assert await refusal(yard.call(api.open_lanes, "x", Body())) == "CLOSURE_NOT_FOUND"


@on_yard("s")
async def test_the_view_and_the_messages_show_a_vehicle_at_work(yard):
    yard.order("ST")
    await yard.loaded_between()
    (view,) = (await yard.call(api.list_vehicles)).items
    assert (view.pallet, view.loaded, view.goal, view.node, view.map) == ("P1", True, "T", "b", "L1")
    assert (view.base + view.horizon)[:3] == ["c", "d", "t"] and view.base
    messages = (await yard.call(api.list_vehicle_messages, "v1")).items
    assert (
        json.loads([each for each in messages if each.topic == "order"][-1].payload)
        == yard.tap.sent("order")[-1]
    )
    assert {each.to_vehicle for each in messages if each.topic == "state"} == {False}


@on_yard("p", BATTERY)
async def test_a_low_vehicle_finishes_its_leg_charges_and_comes_back(yard):
    yard.order("ST", "SW")
    await yard.loaded_between()
    yard.agv().battery.set_percent(20)
    await yard.soon(lambda: yard.view().doing == "charge")
    assert yard.plant.people.delivered == 1 and yard.at() == pytest.approx(SPOTS["r"])
    await yard.soon(lambda: yard.agv().body.driving, 900)
    assert 59.9 <= yard.agv().battery.percent() < 65
    assert len(yard.tap.instants("startCharging")) == len(yard.tap.instants("stopCharging")) == 1
    await yard.finish()


@on_yard("p", BATTERY)
async def test_an_idle_vehicle_charges_and_is_called_off_for_work(yard):
    yard.agv().battery.set_percent(70)
    yard.tap.lose("instantActions", has_action("startCharging"), 1)
    await yard.soon(lambda: yard.view().charging)
    yard.tap.lose("instantActions", has_action("stopCharging"), 1)
    yard.order("ST")
    await yard.soon(lambda: yard.agv().body.driving, 10)
    await yard.finish()


@on_yard("p", BATTERY)
async def test_a_vehicle_is_sent_to_charge_and_a_dead_charger_raises_an_alarm(yard):
    await yard.ready()
    yard.agv().battery.set_percent(90)
    mend = yard.tap.lose("instantActions", has_action("startCharging"))
    await yard.call(api.charge_vehicle, "v1", Body())
    await yard.soon(lambda: yard.alarms() == [("vehicle_not_charging", "v1")])
    mend()
    await yard.soon(lambda: yard.view().charging and not yard.alarms())


def test_a_vehicle_that_is_brought_to_lanes_that_are_full_gets_no_work_until_there_is_room():
    async def main():
        with Yard(site) as yard:
            await yard.ready()
            yard.push(0, 30, "v2")
            await yard.soon(lambda: yard.alarms() == [("too_many_vehicles", "v2")], 60)
            assert yard.view("v2").waiting_for == "v2 is too many for its lanes, which have room for 1."
            assert "is too many" in yard.dispatcher.carriers()[1].waiting_for
            yard.push(10, -4, "v1", theta=1.57)
            await yard.soon(lambda: not yard.alarms(), 60)
            yard.order("XZ", "ST")
            await yard.finish()

    spots = SPOTS | row("xyz", 30, 5)
    site = site_on(roadmap(spots, f"{LANES} x-y-z", "STUWXZ"), "zp")
    run_virtual(main())
