"""Kinds of fault that users of other fleet controls have reported, and a network that misbehaves."""

import asyncio
import itertools
import math
import random
from unittest import mock

import msgspec
import pytest

from haulway.api.operations import vehicles
from haulway.safety import Scope
from haulway.sim.clock import run_virtual
from haulway.site.roadmap import Action, NodeUse
from tests.fleet.rig import HEAD_ON, LANES, SPOTS, Yard, has_action, on_yard
from tests.site.sketch import roadmap, site_on

VERSIONS = pytest.mark.parametrize("version", ["2.1.0", "3.0.0"])


@on_yard()
async def test_an_update_starts_on_the_last_released_node_unchanged(yard):
    yard.order("SW")
    await yard.finish()
    orders = yard.tap.sent("order")
    pairs = [(old, new) for old, new in itertools.pairwise(orders) if new["orderUpdateId"]]
    assert any(not old["nodes"][-1]["released"] for old, _ in pairs)
    for old, new in pairs:
        assert new["nodes"][0] == [node for node in old["nodes"] if node["released"]][-1]
        assert [edge["released"] for edge in new["edges"]] == [node["released"] for node in new["nodes"][1:]]


@on_yard()
async def test_a_running_instant_action_is_no_order(yard):
    running = {"actionId": "9", "actionType": "stateRequest", "actionStatus": "RUNNING"}
    yard.tap.edit("state", lambda state: state["actionStates"].append(running))
    yard.order("ST", "TS")
    await yard.finish()


@on_yard()
async def test_unknown_keys_and_a_paused_action_are_read(yard):
    def change(state):
        state["informations"] = state.pop("information", [])
        for action in state["actionStates"]:
            action["actionStatus"] = action["actionStatus"].replace("RUNNING", "PAUSED")

    yard.tap.edit("state", change)
    yard.order("ST")
    await yard.finish()
    assert not yard.tap.instants("cancelOrder")


@pytest.mark.parametrize("key", ["orderId", "order_id", None])
@on_yard("pq")
async def test_a_rejection_is_found_whatever_it_refers_to_and_the_work_goes_to_another(yard, key):
    refused = []

    def complain(state):
        for order in refused[-1:]:
            references = [{"referenceKey": key, "referenceValue": order["orderId"]}] if key else []
            state["errors"] = [
                {"errorType": "orderError", "errorLevel": "WARNING", "errorReferences": references}
            ]

    mend = yard.tap.edit("order", lambda order: refused.append(order) or False)
    yard.tap.edit("state", complain)
    yard.order("ST")
    await yard.soon(lambda: ("vehicle_refuses", "v1") in yard.alarms() or yard.where() == "v2")
    await yard.soon(lambda: yard.plant.people.delivered, 600)
    assert len(refused) < 100
    assert not yard.tap.actions("drop")
    mend()
    refused.clear()
    await yard.ready()
    await yard.call(vehicles.send_vehicle, "v1", vehicles.Send("b"))
    await asyncio.sleep(60)
    await yard.finish()


@on_yard()
async def test_an_old_retained_online_counts_and_a_will_counts_however_old(yard):
    await yard.ready()
    await asyncio.sleep(3600)
    yard.crash()
    yard.restart()
    await yard.ready()
    yard.plant.links["v1"].cut()
    await asyncio.sleep(0.1)
    assert yard.view().waiting_for == "v1 is silent."


@VERSIONS
@pytest.mark.parametrize("moment", ["driving", "picking", "dropping"])
@on_yard()
async def test_a_vehicle_that_reboots_finishes_its_leg(yard, moment, version):
    yard.order("ST")
    await (
        yard.loaded_between() if moment == "driving" else yard.handling("S" if moment == "picking" else "T")
    )
    yard.reboot()
    await yard.finish()


@on_yard()
async def test_a_cancel_that_a_rebooted_vehicle_never_answers_is_not_repeated_for_ever(yard):
    yard.order("ST")
    await yard.loaded_between()
    yard.tap.lose("instantActions", has_action("cancelOrder"))
    stopping = yard.gate.stop_all()
    await asyncio.sleep(0.5)
    yard.reboot()
    assert (await stopping).proved
    await yard.gate.resume("operator")
    await yard.finish()
    assert len(yard.tap.instants("cancelOrder")) <= 3


@on_yard("p", {"acceleration_m_s2": 0.15})
async def test_a_cancel_that_is_running_is_not_sent_again(yard):
    yard.order("ST")
    await yard.loaded_between()
    began_s = yard.loop.time()
    assert (await yard.gate.stop_all()).proved
    assert yard.loop.time() - began_s > 5
    assert len(yard.tap.instants("cancelOrder")) == 1


@on_yard()
async def test_a_lost_cancel_is_sent_again(yard):
    yard.order("ST")
    await yard.loaded_between(6, 7)
    yard.tap.lose("instantActions", has_action("cancelOrder"), 2)
    assert (await yard.gate.stop_all()).proved
    await yard.stays()


@on_yard("s")
async def test_a_horizon_that_leads_nowhere_any_more_is_dropped(yard):
    await yard.ready()
    await yard.call(vehicles.send_vehicle, "v1", vehicles.Send("w"))
    await yard.soon(lambda: yard.at()[0] > 1)
    await yard.call(vehicles.send_vehicle, "v1", vehicles.Send(yard.view().base[-1]))
    await asyncio.sleep(60)
    assert yard.tap.sent("state")[-1]["nodeStates"] == []
    yard.order("ST")
    await yard.finish()


@on_yard("sw")
async def test_a_vehicle_with_an_error_in_mid_move_keeps_its_lanes(yard):
    yard.order("ST")
    await yard.loaded_between()
    base = yard.view().base
    yard.agv().press_estop()
    yard.order("WS", "US")
    await yard.soon(lambda: yard.plant.people.delivered == 2, 900)
    assert yard.view().base == base
    assert yard.alarms() == [("vehicle_fault", "v1")]
    yard.agv().release_estop()
    yard.agv().press_start()
    await yard.finish()


@on_yard()
async def test_a_lost_order_is_sent_again_unchanged(yard):
    yard.tap.lose("order", has_action("pick"), 3)
    yard.order("ST")
    await yard.finish()
    copies = [order for order in yard.tap.sent("order") if has_action("pick")(order)][:4]
    assert len({(str(order["nodes"]), order["orderId"], order["orderUpdateId"]) for order in copies}) == 1
    assert len(yard.tap.actions("pick")) == 1


@on_yard()
async def test_a_lost_last_state_is_asked_for(yard):
    yard.tap.lose("state", lambda state: state["loads"], 3)
    yard.order("ST")
    await yard.finish()


@on_yard("s")
async def test_a_base_ends_with_the_heading_of_arrival(yard):
    yard.order("SU")
    await yard.finish()
    for order in yard.tap.sent("order"):
        base = [node["nodePosition"] for node in order["nodes"] if node["released"]]
        if len(base) > 1:
            along = math.atan2(base[-1]["y"] - base[-2]["y"], base[-1]["x"] - base[-2]["x"])
            assert math.sin(base[-1]["theta"] - along) == pytest.approx(0, abs=1e-6)


@on_yard("pq", area=[{"name": "south", "nodes": list("sabcdtp")}])
async def test_a_stop_of_an_area_leaves_the_others_working_and_keeps_them_out(yard):
    await yard.ready()
    south = yard.control.devices_in("south")
    assert south == ("v1",)
    assert (await yard.gate.stop_all("operator", "fire", Scope("south", south))).proved
    yard.order("UW", "ST")
    await yard.soon(lambda: yard.plant.people.delivered)
    for _ in range(200):
        assert yard.at("v2")[1] > 5.9
        await asyncio.sleep(1)
    await yard.gate.resume("operator", "south")
    await yard.finish()


@on_yard("q", area=[{"name": "south", "nodes": list("sabcdtp")}])
async def test_the_stop_of_an_empty_area_keeps_vehicles_out_too(yard):
    await yard.ready()
    assert yard.control.devices_in("south") == ()
    assert (await yard.gate.stop_all("operator", "fire", Scope("south", ()))).proved
    yard.order("ST")
    for _ in range(200):
        assert yard.at()[1] > 5.9
        await asyncio.sleep(1)
    await yard.gate.resume("operator", "south")
    await yard.finish()


@on_yard("sq")
async def test_work_that_a_broken_vehicle_has_not_picked_up_goes_to_another(yard):
    await yard.ready()
    await yard.call(vehicles.send_vehicle, "v2", vehicles.Send("u"))
    await yard.call(vehicles.send_vehicle, "v1", vehicles.Send("p"))
    await asyncio.sleep(60)
    yard.order("TS")
    await yard.soon(lambda: yard.at()[1] > -3.5)
    yard.agv().press_estop()
    await yard.soon(lambda: yard.where() == "v2")
    await yard.soon(lambda: yard.plant.people.delivered)
    assert not yard.plant.plant.checks.violations


@on_yard()
async def test_a_waiting_task_names_what_holds_its_vehicle_up(yard):
    yard.order("ST")
    await yard.loaded_between()
    yard.agv().plc.change(front_field=True)
    await asyncio.sleep(60)
    assert "v1, which has" in yard.dispatcher.explain("T1").sentence
    assert yard.view().waiting_for.startswith("v1 has")
    assert [subject for _, subject in yard.alarms()] == ["v1"]


@on_yard()
async def test_a_state_that_cannot_be_read_is_named_and_changes_nothing(yard):
    mend = yard.tap.edit("state", lambda state: state.update(driving="no"))
    yard.order("ST")
    await yard.stays()
    assert "cannot be read (Expected `bool`, got `str` - at `$.driving`)" in yard.view().waiting_for
    mend()
    await yard.finish()


@on_yard()
async def test_a_vehicle_whose_clock_steps_back_is_still_heard(yard):
    yard.order("ST", "TS")
    await yard.loaded_between()
    yard.tap.edit("state", lambda state: state.update(timestamp="1960" + state["timestamp"][4:]))
    await yard.finish()


@on_yard("pq")
async def test_a_broker_that_restarts_loses_no_pallet(yard):
    yard.order(*HEAD_ON)
    for _ in range(8):
        await asyncio.sleep(13)
        yard.broker.stop()
        await asyncio.sleep(6)
        assert "no link to the broker" in yard.view().waiting_for
        yard.broker.start()
    await yard.finish()


@VERSIONS
@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.soak) for n in range(3, 60))])
@on_yard("pqr")
async def test_lost_repeated_and_reordered_messages_move_each_pallet_once(yard, seed, version):
    dice = random.Random(seed)
    fates = [(), (0, dice.uniform(0, 3)), (0.7,), (2.5,), *[(0,)] * 8]
    yard.broker.fault = lambda topic, payload: dice.choice(fates)
    yard.order(*HEAD_ON, "SU", "WT")
    await yard.finish(3000)


@on_yard(real_link=True)
async def test_a_vehicle_that_goes_quiet_with_no_will_is_silent_by_the_age_of_its_state(yard):
    await yard.ready()
    await asyncio.sleep(100)
    assert yard.view().available
    mend = yard.tap.lose("state")
    await asyncio.sleep(5.1)
    assert yard.view().waiting_for == "v1 is silent."
    yard.order("ST")
    await yard.stays()
    mend()
    await yard.finish()


@VERSIONS
@on_yard(real_link=True)
async def test_the_answers_of_an_idle_vehicle_do_not_pile_up(yard, version):
    answers, key = [], "instantActionStates" if version == "3.0.0" else "actionStates"

    def hear(message):
        for action in message["actions"]:
            answers.append({"actionId": action["actionId"], "actionStatus": "FINISHED"})
            if action["actionType"] == "clearInstantActions":
                answers.clear()

    lengths = []
    yard.tap.edit("instantActions", hear)
    yard.tap.edit("order", lambda order: answers.clear() if version == "2.1.0" else None)
    yard.tap.edit("state", lambda state: lengths.append(len(answers)) or state.update({key: list(answers)}))
    await yard.stays(900)
    assert len(lengths) > 500 and max(lengths) < 60


@on_yard(real_link=True)
async def test_answers_pile_up_only_so_far_on_a_charger_or_in_manual_mode(yard):
    """Past the limit on a message its states could not be read, so no order would ever clear them."""
    answers, changes = [], {"batteryState": {"batteryCharge": 100, "charging": True}}

    def pile_up(count):
        answers.extend({"actionId": f"old{n}", "actionStatus": "FINISHED"} for n in range(count))

    yard.tap.edit("order", lambda order: answers.clear())
    yard.tap.edit("state", lambda state: state.update(changes, actionStates=list(answers)))
    pile_up(900)
    await yard.stays(10)
    assert answers
    pile_up(200)
    await yard.stays(10)
    assert not answers

    changes["operatingMode"] = "MANUAL"
    pile_up(5001)
    await yard.stays(10)
    asked = len(yard.tap.instants("stateRequest"))
    await yard.stays(40)
    assert len(yard.tap.instants("stateRequest")) == asked
    changes.clear()
    await yard.soon(lambda: not answers and yard.view().available)


@pytest.mark.parametrize(
    ("fleet", "sent_again"), [({"version": "3.0.0"}, True), ({"dialect": "vda-5050-lib"}, False)]
)
def test_the_action_of_a_stitching_node_runs_once(fleet, sent_again):
    roads = roadmap(SPOTS, LANES, "ST")
    look = NodeUse(actions=(Action("detectObject", "SOFT", "REQUIRED"),))
    roads.nodes["c"] = msgspec.structs.replace(roads.nodes["c"], uses={"agv": look})

    async def main():
        with Yard(site_on(roads, "s", fleet)) as yard:
            yard.order("ST")
            await yard.soon(lambda: yard.where() == "v1")
            with mock.patch.object(
                yard.agv().controller.hardware.scanner, "detect", return_value="pallet"
            ) as detect:
                await yard.soon(lambda: yard.plant.people.delivered)
            return yard.tap.sent("order"), detect.call_count

    orders, runs = run_virtual(main())
    (stitch,) = [
        order["nodes"][0] for order in orders if order["orderUpdateId"] and order["nodes"][0]["nodeId"] == "c"
    ]
    assert (bool(stitch["actions"]), runs) == (sent_again, 1)


@on_yard("s", {"version": "3.0.0"})
async def test_a_vehicle_that_is_put_to_sleep_says_so_and_finishes_when_it_is_woken(yard):
    channel = yard.control.fleet.vehicles["v1"].channel
    yard.order("ST")
    await yard.loaded_between()
    channel.send_instant("startHibernation")
    await yard.soon(lambda: yard.view().waiting_for == "v1 hibernates.", 30)
    await yard.stays()
    channel.send_instant("stopHibernation")
    await yard.finish()
