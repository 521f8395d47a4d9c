"""Tags that are not read, and pallets that are not where they should be."""

import asyncio

from haulway.api.operation import Body
from haulway.api.operations import stations, tasks
from tests.operations.shift import DESTINATION, HIGH, HOIST, LOW, REJECT, SOURCE, on_shift


@on_shift
async def test_a_tag_that_is_not_read_is_read_again(shift):
    shift.hardware.sensors[LOW].misread()
    shift.order("A")
    alarm = await shift.alarm("no_read")
    assert (alarm.subject, shift.where("A")) == (LOW, LOW)
    assert (await shift.do(stations.acknowledge_alarm, alarm.id, Body())).acknowledged_by == "operator"
    await shift.do(stations.read_tag_again, LOW, Body())
    await shift.end_of("A")


@on_shift
async def test_a_tag_that_cannot_be_read_is_keyed_in(shift):
    for station in (SOURCE, HIGH):
        shift.hardware.sensors[station].misread(times=9)
    shift.order("A")
    for station in (SOURCE, HIGH):
        await shift.until(lambda station=station: shift.where("A") == station)
        assert (await shift.alarm("no_read")).subject == station
        await shift.do(stations.report_arrival, stations.Arrival(station, "A"))
    await shift.end_of("A")


@on_shift
async def test_a_wrong_pallet_is_held_until_it_is_sent_to_the_reject_station(shift):
    shift.hardware.sensors[HIGH].misread("X")  # so that the pallet waits there while it is swapped
    shift.order("A")
    shift.order("B", "B1_L1_02", "B1_L2_05", priority=-1)
    await shift.until(lambda: shift.where("A") == HIGH)
    shift.plant.take_by_hand("A")
    shift.plant.put_by_hand("X", HIGH)
    assert (await shift.alarm("wrong_pallet")).pallet == "X"
    await asyncio.sleep(300)
    assert shift.where("X") == HIGH
    assert "reads X" in shift.waits("B")
    shift.people.look_out_for("X", HIGH, REJECT)
    rejection = await shift.do(stations.reject_pallet, HIGH, stations.Reject())
    await shift.end_of("A", "B", rejection.id)
    assert ("task.lost", "A") in shift.heard
    assert shift.way["X"][-1] == REJECT


@on_shift
async def test_an_unknown_pallet_closes_its_station_until_it_is_sent_to_the_reject_station(shift):
    shift.plant.put_by_hand("X", LOW)
    shift.order("A")
    assert (await shift.alarm("unmatched_pallet")).subject == LOW
    assert "not booked there" in shift.waits("A")
    shift.people.look_out_for("X", LOW, REJECT)
    rejection = await shift.do(stations.reject_pallet, LOW, stations.Reject())
    await shift.end_of("A", rejection.id)
    assert shift.way["X"][-1] == REJECT


@on_shift
async def test_a_pallet_that_appears_in_front_of_a_loaded_vehicle_is_not_run_into(shift):
    shift.order("A")
    await shift.until(lambda: shift.on_vehicle("A"))
    await asyncio.sleep(3)
    shift.plant.put_by_hand("X", LOW)
    await shift.alarm("unmatched_pallet")
    await asyncio.sleep(120)
    shift.plant.take_by_hand("X")
    await shift.end_of("A")
    assert shift.way["A"][-1] == DESTINATION


@on_shift
async def test_a_pallet_that_vanishes_is_confirmed_lost_and_the_wms_is_told(shift):
    shift.order("A")
    shift.order("B", "B1_L1_02", "B1_L2_05", priority=-1)
    await shift.until(lambda: shift.where("A") == HIGH)
    shift.plant.take_by_hand("A")
    assert (await shift.alarm("pallet_missing")).task == "A"
    await shift.do(tasks.confirm_lost, "A", tasks.Note("fell off"))
    await shift.end_of("A", "B")
    assert ("task.lost", "A") in shift.heard


@on_shift
async def test_a_pallet_that_is_moved_by_hand_goes_on_from_where_it_is_confirmed(shift):
    shift.order("A")
    await shift.until(lambda: shift.on_vehicle("A"))
    await asyncio.sleep(3)
    shift.plant.put_by_hand("A", "B1_L2_01")
    assert (await shift.alarm("pallet_misplaced")).subject == "B1_L2_01"
    await asyncio.sleep(60)
    await shift.do(tasks.locate_pallet, "A", tasks.Locate("B1_L2_01"))
    await shift.end_of("A")
    assert ("task.located", "A") in shift.heard
    assert HOIST not in shift.way["A"]


@on_shift
async def test_flickering_sensors_disturb_nothing(shift):
    shift.order("A")
    for place in (SOURCE, LOW, HOIST, HIGH):
        await shift.until(lambda place=place: shift.where("A") == place)
        for station in (SOURCE, LOW, HIGH, DESTINATION):
            shift.hardware.sensors[station].flicker()
    await shift.end_of("A")
    assert shift.stations_of("A") == [SOURCE, LOW, HIGH, DESTINATION]
    assert not [kind for kind, _ in shift.heard if kind in ("alarm.raised", "task.unplaced")]
