"""Vehicles of which nobody knows where they stand."""

import asyncio

import pytest

from haulway.api.operations import vehicles
from haulway.errors import RefusedError
from tests.fleet.rig import on_yard

GONE = vehicles.Gone("in the workshop")


def unlocalized(state):
    state["agvPosition"].update(positionInitialized=False, x=0, y=0)


def on_another_map(state):
    state["agvPosition"].update(mapId="workshop")


UNTOLD = pytest.mark.parametrize("garble", [lambda state: False, unlocalized, on_another_map])


@UNTOLD
@on_yard("pc")
async def test_nobody_drives_until_every_vehicle_has_told_its_place(yard, garble):
    mend = yard.tap.edit("state", garble, "v2")
    yard.order("ST")
    await yard.stays()
    [alarm] = yard.dispatcher.alarms.active
    assert (alarm.kind, alarm.subject) == ("vehicle_unlocated", "v2")
    assert "haulway fleet gone v2 --reason" in alarm.remedy
    assert "until v2 reports its place or is confirmed gone" in yard.dispatcher.explain("T1").sentence

    await yard.gate.take_out_of_service("v2", "operator", "flat battery", may_recover=True)
    yard.crash()
    yard.restart()
    await yard.stays(150)
    assert yard.alarms() == [("vehicle_unlocated", "v2")], "out of service, it may still stand in a lane"
    mend()
    yard.control.fleet.vehicles["v2"].channel.ask()
    await yard.soon(lambda: yard.view("v2").x == 15 and not yard.alarms())
    await yard.finish()


@UNTOLD
@on_yard("pq")
async def test_a_vehicle_in_the_workshop_is_confirmed_gone_once_and_joins_when_it_reports(yard, garble):
    mend = yard.tap.edit("state", garble, "v2")
    await asyncio.sleep(20)
    await yard.call(vehicles.confirm_gone, "v2", GONE)
    yard.crash()
    yard.restart()
    yard.order("ST")
    await yard.finish()
    assert yard.view("v2").doing == "gone"
    mend()
    yard.control.fleet.vehicles["v2"].channel.ask()
    await yard.ready()
    with pytest.raises(RefusedError, match="still reports"):
        await yard.call(vehicles.confirm_gone, "v2", GONE)


@pytest.mark.parametrize("garble", [unlocalized, lambda state: state.pop("agvPosition")])
@on_yard("pq")
async def test_a_vehicle_that_is_driven_away_without_a_position_halts_its_floor(yard, garble):
    await yard.ready()
    yard.agv("v2").plc.switch("manual")
    await asyncio.sleep(1)
    blind = yard.tap.edit("state", lambda state: garble(state) and None, "v2")
    driven = yard.tap.edit("state", lambda state: state.update(driving=True), "v2")
    yard.push(15, 0, "v2")
    await asyncio.sleep(25)
    driven()
    yard.order("ST")
    await yard.stays()
    yard.crash()
    yard.restart()
    await yard.stays()
    assert yard.alarms() == [("vehicle_unlocated", "v2")]
    blind()
    yard.agv("v2").plc.switch("automatic")
    await yard.finish()


@on_yard("pq")
async def test_a_vehicle_that_loses_its_position_at_rest_holds_only_its_own_place(yard):
    await yard.ready()
    yard.tap.edit("state", unlocalized, "v2")
    yard.control.fleet.vehicles["v2"].channel.ask()
    yard.order("ST")
    await yard.soon(lambda: yard.plant.people.delivered)
    assert yard.alarms() == [("vehicle_lost", "v2")]
