"""Orders that are no longer wanted, and questions that have to be asked again."""

import asyncio

from haulway.api.operation import Body
from haulway.api.operations import vehicles
from haulway.drivers.vda5050.operating import MAX_CLOSURES
from haulway.safety import Scope
from haulway.traffic.control import Closure
from tests.fleet.rig import has_action, on_yard


@on_yard()
async def test_a_pick_that_was_sent_is_called_off_when_its_pallet_is_swapped(yard):
    yard.order("ST")
    await yard.soon(lambda: yard.tap.actions("pick"))
    yard.agv().body.stall()
    plant = yard.plant.plant
    plant.take_by_hand("P1")
    plant.put_by_hand("X9", "S")
    await asyncio.sleep(5)
    yard.agv().body.unstall()
    await asyncio.sleep(120)
    assert yard.where("X9") == "S"


@on_yard("p", {"pick_s": 10}, real_link=True)
async def test_a_pick_is_not_broken_off_because_the_station_has_seen_it_before_the_server(yard):
    def picking(state):
        return ("pick", "RUNNING") in [(a["actionType"], a["actionStatus"]) for a in state["actionStates"]]

    hear = yard.tap.lose("state", picking)
    yard.order("ST")
    await yard.handling("S")
    yard.dispatcher.sense("S", False, None)  # a real sensor is clear once the forks have lifted the pallet
    await asyncio.sleep(2)
    hear()
    await yard.finish()
    assert not yard.tap.instants("cancelOrder")


@on_yard("s")
async def test_a_vehicle_that_is_paused_and_then_taken_out_of_service_can_return(yard):
    yard.order("ST")
    await yard.loaded_between()
    await yard.call(vehicles.pause_vehicle, "v1", Body())
    await yard.gate.take_out_of_service("v1", "operator", "noise")
    await asyncio.sleep(10)
    await yard.gate.return_to_service("v1", "operator")
    await yard.call(vehicles.resume_vehicle, "v1", Body())
    await yard.finish()


@on_yard("s")
async def test_a_cancel_that_was_ignored_for_days_is_still_repeated(yard):
    yard.order("ST")
    await yard.loaded_between()
    yard.agv().body.stall()
    hear = yard.tap.lose("instantActions", has_action("cancelOrder"))
    steering = yard.control.fleet.vehicles["v1"].steering
    steering.withdraw("was stopped")
    steering._cancels = 10_000
    await asyncio.sleep(40)
    hear()
    yard.agv().body.unstall()
    await yard.soon(lambda: not steering.record.withdrawing, 60)
    await yard.finish()


@on_yard()
async def test_a_factsheet_that_is_lost_is_asked_for_again_but_not_for_ever(yard):
    yard.tap.lose("factsheet")
    yard.order("ST")
    await yard.finish()
    assert len(yard.tap.instants("factsheetRequest")) == 3


@on_yard("pq", area=[{"name": "east", "nodes": ["d", "t"]}])
async def test_a_stopped_area_is_closed_however_many_closures_there_are(yard):
    operating = yard.control.fleet.operating
    yard.control.traffic.closures.update(dict.fromkeys(map(str, range(MAX_CLOSURES)), Closure()))
    await yard.gate.stop_all(scope=Scope("east", ()))
    assert operating.closures()[-1].nodes == ["d", "t"]
