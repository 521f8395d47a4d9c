"""Vehicles that fall silent, are driven by hand or fail a pick; stops; and a server that restarts."""

import asyncio
import random

import pytest

from haulway.api.operations import vehicles
from haulway.errors import RefusedError
from haulway.safety import Reason, Recovery, RecoveryResult, SystemState
from haulway.vehicle.ports import HardwareError
from tests.fleet.rig import HEAD_ON, SPOTS, has_action, on_yard

VERSIONS = pytest.mark.parametrize("version", ["2.1.0", "3.0.0"])
GONE = vehicles.Gone("towed to the workshop")


@on_yard("sw")
async def test_a_silent_vehicle_keeps_its_base_and_goes_on_when_it_is_back(yard):
    yard.order("ST")
    await yard.loaded_between(6, 8)
    yard.plant.links["v1"].cut()
    yard.order("WU", "WU")
    await yard.soon(lambda: yard.plant.people.delivered == 2, 900)
    assert yard.alarms() == [("vehicle_silent", "v1")]
    assert yard.view().base and not yard.view().online
    yard.plant.links["v1"].mend()
    await yard.finish()
    assert not yard.tap.instants("cancelOrder")


@on_yard("sq")
async def test_a_dead_vehicle_blocks_its_station_until_it_is_confirmed_gone(yard):
    await yard.ready()
    with pytest.raises(RefusedError, match="still reports"):
        await yard.call(vehicles.confirm_gone, "v1", GONE)
    await yard.call(vehicles.send_vehicle, "v1", vehicles.Send("s"))
    await asyncio.sleep(60)
    yard.plant.links["v1"].cut()
    await asyncio.sleep(20)
    yard.order("ST")
    await asyncio.sleep(300)
    assert yard.where() == "S"
    yard.push(50, 50)
    view = await yard.call(vehicles.confirm_gone, "v1", GONE)
    assert (view.doing, view.x) == ("gone", None)
    await yard.finish()
    yard.crash()
    yard.restart()
    await asyncio.sleep(60)
    assert (yard.view().doing, yard.alarms()) == ("gone", [])
    yard.push(15, 10, theta=1.57)
    yard.plant.links["v1"].mend()
    await yard.ready()


@on_yard("s")
async def test_a_vehicle_that_was_confirmed_gone_and_comes_back_with_its_order_is_stopped(yard):
    yard.order("ST")
    await yard.loaded_between()
    yard.agv().body.stall()
    yard.plant.links["v1"].cut()
    await asyncio.sleep(20)
    await yard.call(vehicles.confirm_gone, "v1", GONE)
    yard.plant.links["v1"].mend()
    await yard.soon(lambda: yard.view().available, 10)
    assert any(has_action("cancelOrder")(message) for message in yard.tap.sent("instantActions"))
    yard.agv().body.unstall()
    await yard.finish()


@VERSIONS
@pytest.mark.parametrize("mode", ["manual", "service"])
@pytest.mark.parametrize("place", [(10, 6), (12.5, 6)])
@on_yard("sr")
async def test_a_loaded_vehicle_that_comes_back_elsewhere_finishes_its_leg(yard, place, mode, version):
    yard.order("ST")
    await yard.loaded_between()
    yard.agv().plc.switch(mode)
    await yard.stands()
    yard.push(*place)
    await asyncio.sleep(30)
    assert "mode" in yard.view().waiting_for
    assert (yard.view().x, yard.view().y, yard.view().base) == (*place, [])
    yard.agv().plc.switch("automatic")
    await yard.finish()
    assert len(yard.tap.actions("pick")) == 1


@on_yard("pu")
async def test_others_go_round_a_vehicle_that_is_left_on_a_lane_in_manual_mode(yard):
    await yard.ready()
    yard.agv().plc.switch("manual")
    yard.push(12.5, 0)
    yard.order("ST", "TS")
    await yard.finish()
    assert not any(
        edge["edgeId"] in ("bc", "cb") for order in yard.tap.sent("order", "v2") for edge in order["edges"]
    )


@on_yard("s", {"version": "3.0.0"})
async def test_a_short_intervention_keeps_the_order(yard):
    yard.order("ST")
    await yard.loaded_between()
    yard.agv().plc.switch("manual")
    await asyncio.sleep(8)
    yard.agv().plc.switch("automatic")
    await yard.finish()
    assert not yard.tap.instants("cancelOrder")


@on_yard()
async def test_a_vehicle_that_is_pushed_off_the_lanes_gets_no_order_until_it_is_back(yard):
    await yard.ready()
    yard.push(12.5, 3)
    yard.order("ST")
    await yard.stays()
    assert yard.alarms() == [("vehicle_lost", "v1")]
    yard.push(15, 0)
    await yard.finish()


@VERSIONS
@on_yard()
async def test_a_pick_that_fails_is_tried_again_under_a_new_id(yard, version):
    forks = yard.agv().forks

    async def jam(cargo):
        del forks.pick
        raise HardwareError("the forks are jammed")

    forks.pick = jam
    yard.order("ST")
    await yard.finish()
    assert len(yard.tap.actions("pick")) == 2


@on_yard("p", station=[{"name": "*", "sensing": "none"}])
async def test_a_broken_off_pick_that_nothing_can_judge_goes_to_a_person(yard):
    yard.tap.edit("state", lambda state: state.pop("loads") and None)
    yard.order("ST")
    await yard.handling("S")
    await yard.gate.stop_all()
    await yard.gate.resume("operator")
    await asyncio.sleep(300)
    assert yard.alarms() == [("outcome_unknown", "T1")]
    assert len(yard.tap.actions("pick")) == 1
    yard.dispatcher.interventions.locate("T1", "S")
    await yard.finish()


@on_yard()
async def test_a_load_sensor_that_lags_is_waited_for(yard):
    changed_s = []

    def lag(state):
        if state["loads"]:
            changed_s.append(yard.loop.time())
            state["loads"] = state["loads"] if yard.loop.time() > changed_s[0] + 0.5 else []

    yard.tap.edit("state", lag)
    yard.order("ST")
    await yard.finish()
    assert len(yard.tap.actions("pick")) == 1


@VERSIONS
@pytest.mark.parametrize("moment", ["empty", "picking", "loaded", "turning", "dropping"])
@on_yard("pq")
async def test_after_a_stop_nothing_moves_until_resume_and_then_all_is_delivered(yard, moment, version):
    yard.order("ST", "WU")
    await {
        "empty": lambda: yard.soon(lambda: 6 < yard.at()[0] < 8),
        "turning": lambda: yard.soon(lambda: abs(yard.agv().body.velocity()[1]) > 0.1),
        "picking": lambda: yard.handling("S"),
        "loaded": yard.loaded_between,
        "dropping": lambda: yard.handling("T"),
    }[moment]()
    await asyncio.sleep(0.4)
    assert (await yard.gate.stop_all()).proved
    yard.plant.plant.checks.stop_confirmed(["v1", "v2"])
    orders = len(yard.tap.sent("order"))
    await yard.stays(200)
    assert len(yard.tap.sent("order")) == orders
    yard.plant.plant.checks.resumed()
    await yard.gate.resume("operator")
    await yard.finish()


@on_yard()
async def test_an_order_that_is_overtaken_by_the_stop_is_stopped_too(yard):
    await yard.ready()
    yard.broker.fault = lambda topic, payload: (2,) if topic.endswith("/order") else (0,)
    yard.order("ST")
    await yard.soon(lambda: yard.tap.sent("order"))
    assert (await yard.gate.stop_all()).proved
    await yard.stays()


@VERSIONS
@pytest.mark.parametrize("down_s", [0, 40])
@pytest.mark.parametrize("moment", ["loaded", "picking"])
@on_yard("pq")
async def test_a_restarted_server_adopts_the_orders_that_it_had_given(yard, moment, down_s, version):
    yard.order("ST", "WU")
    await (yard.loaded_between() if moment == "loaded" else yard.handling("S"))
    yard.crash()
    await asyncio.sleep(down_s)
    yard.restart()
    await yard.finish()
    assert yard.gate.state is SystemState.OPEN
    assert not yard.tap.instants("cancelOrder")
    assert len(yard.tap.actions("pick")) == 1


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.soak) for n in range(2, 60))])
@on_yard("pqr")
async def test_a_server_that_dies_in_the_middle_of_any_exchange_moves_each_pallet_once(yard, seed):
    dice = random.Random(seed)
    due = asyncio.Event()
    yard.tap.edits.append(lambda *_: due.set() if dice.random() < 0.04 else None)
    yard.order(*HEAD_ON, "SU", "WT")
    for _ in range(10):
        due.clear()
        await asyncio.wait([asyncio.ensure_future(due.wait())], timeout=60)
        for _ in range(dice.randrange(4)):
            await asyncio.sleep(0)
        yard.crash()
        await asyncio.sleep(dice.choice([0, 1, 15]))
        yard.restart()
    await yard.finish(3000)
    assert yard.gate.state is SystemState.OPEN


@on_yard("s")
async def test_an_order_that_the_store_does_not_know_is_stopped_and_latches(yard):
    await yard.ready()
    await yard.call(vehicles.send_vehicle, "v1", vehicles.Send("t"))
    await yard.soon(lambda: yard.at()[0] > 6)
    yard.crash()
    yard.disk.clear()
    yard.restart()
    await asyncio.sleep(10)
    assert yard.gate.state is SystemState.LATCHED
    assert Reason.UNACCOUNTED_ACTIVITY in yard.gate.device("v1").latches
    yard.order("TS")
    await yard.stays()
    request = Recovery(recovery_id="r", principal="operator", reason="looked", expected_epoch=yard.gate.epoch)
    assert (await yard.gate.recover(request)).result is RecoveryResult.RECOVERED
    await yard.gate.resume("operator")
    await yard.finish()


@on_yard("s")
async def test_no_order_leaves_while_the_store_cannot_be_written(yard):
    yard.order("ST")
    await yard.loaded_between(2, 3)
    yard.journal.set_writable(False)
    orders = len(yard.tap.sent("order"))
    await asyncio.sleep(60)
    assert len(yard.tap.sent("order")) == orders
    yard.journal.set_writable(True)
    await yard.finish()


@on_yard("su")
async def test_a_vehicle_that_stalls_without_a_reason_is_named_and_gone_round(yard):
    yard.order("ST")
    await yard.loaded_between(11, 12)
    yard.agv().body.stall()
    await yard.soon(lambda: yard.alarms() == [("vehicle_stalled", "v1")], 60)
    assert "v1, which does not move on" in yard.dispatcher.explain("T1").sentence
    yard.order("WS")
    await yard.soon(lambda: yard.plant.people.delivered)
    yard.agv().body.unstall()
    await yard.finish()


@on_yard("s")
async def test_a_pick_that_hangs_raises_an_alarm_and_is_left_to_end(yard):
    yard.agv().forks._pick_s = 125
    yard.order("ST")
    await yard.handling("S")
    await asyncio.sleep(121)
    yard.agv().controller.settle()
    await asyncio.sleep(1)
    assert yard.view().waiting_for == "v1 takes too long over its pick."
    await yard.finish()
    assert len(yard.tap.actions("pick")) == 1


@on_yard("s")
async def test_a_vehicle_that_stands_off_its_route_loses_its_order(yard):
    yard.order("ST")
    await yard.loaded_between()
    yard.agv().body.stall()
    mend = yard.tap.edit("state", lambda state: state["agvPosition"].update(y=3))
    await yard.soon(lambda: yard.alarms() == [("vehicle_lost", "v1")], 20)
    assert yard.tap.instants("cancelOrder")
    mend()
    yard.agv().body.unstall()
    await yard.finish()


@on_yard("pq")
async def test_a_broker_that_is_away_is_one_alarm(yard):
    await yard.ready()
    yard.broker.stop()
    await asyncio.sleep(60)
    assert yard.alarms() == [("broker_unreachable", "broker")]
    yard.broker.start()
    await yard.ready()
    assert yard.alarms() == []


@VERSIONS
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.soak) for n in range(2, 100))])
@on_yard("pqr")
async def test_every_mishap_at_once_moves_each_pallet_once(yard, seed, version):
    dice, checks = random.Random(seed), yard.plant.plant.checks
    fates = [(), (0, 1.5), (0.7,), *[(0,)] * 12]
    yard.broker.fault = lambda topic, payload: dice.choice(fates)
    yard.order(*HEAD_ON * 3)

    async def pause():
        await asyncio.sleep(dice.choice([0.01, 1, 5, 40]))

    async def stop(serial):
        assert (await yard.gate.stop_all()).proved
        checks.stop_confirmed(yard.site.vehicles)
        await pause()
        checks.resumed()
        await yard.gate.resume("operator")

    async def crash(serial):
        yard.crash()
        await pause()
        yard.restart()

    async def cut(serial):
        yard.plant.links[serial].cut()
        await pause()
        yard.plant.links[serial].mend()

    async def reboot(serial):
        yard.reboot(serial)

    async def take_over(serial):
        yard.agv(serial).plc.switch("manual")
        await pause()
        yard.agv(serial).plc.switch("automatic")

    async def emergency(serial):
        yard.agv(serial).press_estop()
        await pause()
        yard.agv(serial).release_estop()
        yard.agv(serial).press_start()

    async def clear_stations():
        """A drop that a reboot has wiped out can be settled only while its pallet is still there."""
        while True:
            for station in "TU":
                pallet = yard.plant.plant.pallet_on(station)
                yard.plant.people.neglect(station, not pallet or bool(yard.dispatcher.task_of_pallet(pallet)))
            await asyncio.sleep(2)

    clearing = asyncio.create_task(clear_stations())
    await yard.ready()
    for _ in range(20):
        await asyncio.sleep(dice.uniform(0, 15))
        await dice.choice([stop, crash, cut, reboot, take_over, emergency])(dice.choice(["v1", "v2", "v3"]))
    await yard.finish(3000)
    clearing.cancel()


@pytest.mark.parametrize("says_how_far", [True, False])
@on_yard("s")
async def test_a_vehicle_without_a_position_is_not_taken_for_being_on_its_last_node(yard, says_how_far):
    def blind(state):
        x = state.pop("agvPosition")["x"]
        state.pop("distanceSinceLastNode", None)
        if says_how_far and state["lastNodeId"] in ("a", "b"):
            state["distanceSinceLastNode"] = abs(x - SPOTS[state["lastNodeId"]][0])

    yard.tap.edit("state", blind)
    yard.order("ST")
    await yard.loaded_between(10.5, 11.5)
    assert (await yard.gate.stop_all()).proved
    await yard.gate.resume("operator")
    if not says_how_far:
        yard.crash()
        yard.restart()
        await yard.stays()
        assert yard.alarms() == [("vehicle_lost", "v1")] and yard.view().base[0] == "c"
        await yard.call(vehicles.set_position, "v1", vehicles.SetPosition("b"))
    await yard.finish()
    assert not any(state["errors"] for state in yard.tap.sent("state"))
