"""The rules by which a tag read starts a leg, on the coarse plant."""

import asyncio
from functools import cache
from importlib.resources import files
from itertools import pairwise

import pytest

from haulway.errors import InputError, RefusedError
from haulway.flow.dispatcher import Dispatcher
from haulway.flow.memory import MemoryTaskBook
from haulway.flow.network import Network
from haulway.flow.ports import Stage
from haulway.flow.tasks import LegStatus, TaskRequest, TaskStatus
from haulway.journal import MemoryJournal
from haulway.sim.clock import run_virtual
from haulway.site.campus import Campus
from haulway.site.load import load_site
from tests.flow.rig import Rig

SOURCE, LANDING, DESTINATION = "14#_L1_02", "14#_L1_HOIST", "14#_L3_05"


@cache
def campus():
    return load_site(files("haulway") / "examples" / "campus" / "site.toml")


def on_campus(play):
    async def main():
        await play(Rig(campus()))

    return lambda: run_virtual(main())


def alarms(rig):
    return [(alarm.kind, alarm.subject) for alarm in rig.flow.alarms.active]


def given(rig):
    return [
        errand for carrier in rig.carriers.values() for errand in carrier.errands if errand.stage is Stage.GO
    ]


@on_campus
async def test_legs_run_in_order_each_on_its_carrier_and_the_wms_hears_of_each_move(rig):
    task = rig.order("T", "P", SOURCE, DESTINATION)
    await rig.finish()
    await asyncio.sleep(0)
    assert [(leg.order, leg.carrier, leg.destination, leg.status) for leg in task.legs] == [
        (1, "agv-14", LANDING, LegStatus.DONE),
        (2, "hoist-14", "14#_L3_HOIST", LegStatus.DONE),
        (3, "agv-14", DESTINATION, LegStatus.DONE),
    ]
    assert [leg.vehicle and leg.vehicle[:4] for leg in task.legs] == ["14-1", None, "14-3"]
    assert [event.kind[5:] for event in rig.events] == [
        "created",
        "placed",
        "started",
        *["moved"] * 5,
        "done",
    ]


@on_campus
async def test_nothing_moves_until_the_right_tag_is_read_at_the_source(rig):
    task = rig.order("T", "P", SOURCE, DESTINATION, place=False)
    rig.flow.sense(SOURCE, True, None)
    await asyncio.sleep(100)
    assert (task.status, given(rig), alarms(rig)) == (TaskStatus.PENDING, [], [("no_read", SOURCE)])
    rig.put(SOURCE, "P")
    await rig.finish()
    assert alarms(rig) == []


@on_campus
async def test_a_pallet_that_is_placed_before_its_task_raises_an_alarm_and_starts_when_the_task_comes(rig):
    rig.put(SOURCE, "P")
    await asyncio.sleep(100)
    assert alarms(rig) == [("unmatched_pallet", SOURCE)]
    rig.order("T", "P", SOURCE, DESTINATION, place=False)
    await rig.finish()
    assert (list(rig.delivered_s), alarms(rig)) == (["P"], [])


@on_campus
async def test_a_pallet_ahead_of_its_legs_waits_and_raises_an_alarm(rig):
    task = rig.order("T", "P", SOURCE, DESTINATION, place=False)
    rig.put(LANDING, "P")
    await asyncio.sleep(100)
    assert (alarms(rig), given(rig), task.status) == ([("pallet_ahead", LANDING)], [], TaskStatus.PENDING)


@on_campus
async def test_a_station_that_is_occupied_too_long_raises_an_alarm_until_it_is_emptied(rig):
    rig.unattended.add(DESTINATION)
    rig.order("T", "P", SOURCE, DESTINATION)
    await rig.finish()
    await asyncio.sleep(campus().flow.occupied_too_long_s - 5)
    assert alarms(rig) == []
    await asyncio.sleep(10)
    assert alarms(rig) == [("occupied_too_long", DESTINATION)]
    rig.put(DESTINATION, None)
    await asyncio.sleep(5)
    assert alarms(rig) == []


@on_campus
async def test_a_leg_is_dispatched_once_however_often_its_events_repeat(rig):
    rig.order("T", "P", SOURCE, DESTINATION)
    while rig.flow.open_tasks:
        for station, pallet in rig.on.items():
            if pallet:
                rig.flow.sense(station, True, None)
                rig.show(station)
        for command_id in rig.done_ids:
            rig.flow.handled("hoist-14", command_id)
        await asyncio.sleep(3)
    assert len(rig.done_ids) == 6


@on_campus
async def test_stations_work_in_parallel(rig):
    for floor in range(1, 6):
        rig.order(f"T{floor}", f"P{floor}", f"13#_L{floor}_02", f"13#_L{floor}_05")
    await asyncio.sleep(1)
    assert len(given(rig)) == 5


@on_campus
async def test_a_refused_dispatch_is_tried_again_later_each_time_under_a_new_id(rig):
    tries, refused = {}, rig.flow.refused
    rig.flow.refused = lambda *news: (tries.setdefault(news[1], rig.loop.time()), refused(*news))
    rig.carriers["hoist-14"].refusals = 5
    rig.order("T", "P", SOURCE, DESTINATION)
    await rig.until(lambda: len(tries) == 5)
    times_s = list(tries.values())
    assert [round(later - earlier) for earlier, later in pairwise(times_s)] == [1, 2, 4, 8]
    assert alarms(rig) == [("dispatch_refused", "T")]
    await rig.finish()
    assert alarms(rig) == []


@on_campus
async def test_no_go_leaves_while_the_store_cannot_be_written(rig):
    rig.journal.set_writable(False)
    rig.order("T", "P", SOURCE, DESTINATION)
    await asyncio.sleep(300)
    assert rig.done_ids == set()
    with pytest.raises(RefusedError, match="cannot be written"):
        await rig.flow.create([TaskRequest("U", "Q", SOURCE, DESTINATION)])
    rig.journal.set_writable(True)
    await rig.finish()


@on_campus
async def test_a_flicker_neither_loses_a_pallet_nor_frees_its_station(rig):
    rig.unattended.add(DESTINATION)
    rig.order("T", "P", "14#_L3_02", DESTINATION)
    await rig.finish()
    rig.order("U", "Q", "14#_L3_03", DESTINATION)
    for _ in range(100):
        await asyncio.sleep(3)
        rig.flow.sense(DESTINATION, False, None)
        await asyncio.sleep(0.2)
        assert all(errand.station != DESTINATION for errand in given(rig))
        rig.show(DESTINATION)
    assert alarms(rig) == []


@on_campus
async def test_a_station_whose_sensor_is_stale_is_not_taken_for_empty(rig):
    rig.flow.sense(DESTINATION, None, None)
    rig.order("T", "P", "14#_L3_02", DESTINATION)
    await asyncio.sleep(600)
    assert rig.delivered_s == {}
    assert "has no reading from its sensor" in rig.flow.explain("T").sentence
    rig.show(DESTINATION)
    await rig.finish()


@on_campus
async def test_an_unknown_outcome_is_never_sent_again_and_settles_when_sensor_and_carrier_agree(rig):
    handled = rig.flow.handled
    rig.flow.handled = lambda carrier, command_id: rig.flow.in_doubt(carrier, command_id, "no reply")
    rig.order("T", "P", SOURCE, DESTINATION)
    await rig.until(lambda: len(rig.done_ids) == 5)
    rig.flow.handled = handled
    await rig.finish()
    assert len(rig.done_ids) == 6


@on_campus
async def test_a_drop_in_doubt_counts_if_its_tag_was_read_before_people_took_the_pallet(rig):
    task = rig.order("T", "P", SOURCE, "14#_L1_05")
    await rig.until(lambda: "14#_L1_05" in rig.reserved)
    rig.flow.handled = lambda carrier, command_id: rig.flow.in_doubt(carrier, command_id, "it rebooted")
    rig.flow.sense("14#_L1_05", True, "P")
    rig.flow.sense("14#_L1_05", False, None)
    await rig.finish(60)
    assert (task.status, alarms(rig)) == (TaskStatus.DONE, [])


@on_campus
async def test_an_urgent_task_overtakes_a_backlog_and_its_expected_arrival_holds(rig):
    for number in range(24):
        rig.order(
            f"T{number}",
            f"P{number}",
            f"14#_L{3 + number % 3}_0{2 + number % 2}",
            f"14#_L1_0{5 + number % 3}",
        )
    await asyncio.sleep(200)
    rig.order("urgent", "U", "14#_L5_04", "14#_L1_05", priority=5)
    await asyncio.sleep(30)
    expected_s = rig.flow.explain("urgent").eta_unix_s
    await rig.until(lambda: "U" in rig.delivered_s)
    alone_s = Network(rig.site).route_s(Network(rig.site).fastest("14#_L5_04", "14#_L1_05"))
    assert rig.delivered_s["U"] - 200 < alone_s + 150
    assert rig.delivered_s["U"] == pytest.approx(expected_s, abs=45)


@on_campus
async def test_a_waiting_task_names_the_root_cause(rig):
    rig.order("T", "P", SOURCE, DESTINATION)
    rig.order("U", "Q", SOURCE, DESTINATION)
    rig.do.set_outage("hoist-14", "out_of_service")
    await asyncio.sleep(60)
    waiting = rig.flow.explain("U")
    assert [link.task for link in waiting.chain] == ["U", "T"]
    assert waiting.sentence.endswith("for hoist-14, which is out of service; there is no way round.")


@on_campus
async def test_a_bad_task_stores_nothing_of_its_batch(rig):
    good = TaskRequest("T", "P", SOURCE, DESTINATION)
    for bad, reason in [
        (TaskRequest("U", "Q", "nowhere", DESTINATION), "UNKNOWN_STATION"),
        (TaskRequest("U", "Q", SOURCE, SOURCE), "SAME_STATION"),
        (TaskRequest("U", "P", SOURCE, DESTINATION), "PALLET_IN_OPEN_TASK"),
        (TaskRequest("T", "Q", SOURCE, DESTINATION), "TASK_ID_CONFLICT"),
    ]:
        with pytest.raises(RefusedError) as refusal:
            await rig.flow.create([good, bad])
        assert refusal.value.reason == reason
    await asyncio.sleep(1)
    assert (dict(rig.flow.open_tasks), rig.disk.get("task")) == ({}, None)


@on_campus
async def test_a_request_that_is_repeated_after_its_task_is_done_moves_nothing(rig):
    task = rig.order("T", "P", SOURCE, DESTINATION)
    await rig.finish()
    assert await rig.flow.create([task.request]) == [(task, False)]
    assert not rig.flow.open_tasks


def test_a_site_that_no_longer_fits_the_stored_work_is_refused(tmp_path):
    async def main():
        rig = Rig(load_site(Campus(buildings=1, floors=2, hoists=2).write(tmp_path / "old")))
        rig.do.set_outage("hoist-1-1", "out_of_service")
        rig.order("T", "P", "B1_L1_01", "B1_L2_04")
        await asyncio.sleep(30)
        journal = MemoryJournal(rig.disk)
        site = load_site(Campus(buildings=1, floors=2, hoists=1).write(tmp_path / "new"))
        with pytest.raises(
            InputError, match=r"no longer fits the stored work: task T is booked over B1_L1_HOIST2,"
        ):
            Dispatcher(site, journal, MemoryTaskBook(journal), rig.gate, rig.loop.time)

    run_virtual(main())


@pytest.mark.parametrize("change", ["priority", "redirect", "taken off"])
def test_a_station_without_a_reader_knows_its_pallets_by_the_order_of_their_tasks(tmp_path, change):
    file = Campus(buildings=1, floors=2).write(tmp_path)
    file.write_text(file.read_text() + '\n[[station]]\nname = "B1_L1_01"\nsensing = "sensor"\n')

    async def main():
        rig = Rig(load_site(file))
        rig.gate.dispatching = False

        async def shows(occupied):
            rig.flow.sense("B1_L1_01", occupied, None)
            await asyncio.sleep(10)

        first, second = (rig.order(name, f"P{name}", "B1_L1_01", "B1_L2_04", place=False) for name in "AB")
        if change == "priority":
            rig.do.reprioritise("A", 5)
        elif change == "redirect":
            rig.do.redirect("A", "B1_L2_05")
        else:
            await shows(True)
            await shows(False)
            assert first.location is None
        await shows(True)
        assert (first.location, second.location) == ("B1_L1_01", None)

    run_virtual(main())


@on_campus
async def test_tasks_that_queue_at_a_source_are_expected_in_their_order(rig):
    def expected():
        return [rig.flow.explain(task_id).eta_unix_s for task_id in rig.flow.open_tasks]

    for number in range(4):
        rig.order(f"T{number}", f"P{number}", SOURCE, DESTINATION)
    await asyncio.sleep(5)
    before = expected()
    rig.order("T4", "P4", SOURCE, DESTINATION)
    assert expected()[:4] == before and all(one < other for one, other in pairwise(expected()))
    rig.do.cancel("T1")
    assert expected()[:4] == before


@on_campus
async def test_a_cancel_stands_if_the_pallet_is_taken_off_while_its_vehicle_cannot_be_recalled(rig):
    task = rig.order("T", "P", SOURCE, DESTINATION)
    await rig.until(lambda: given(rig))
    [vehicle] = [carrier for carrier in rig.carriers.values() if given(rig)[0] in carrier.errands]
    vehicle.recall = lambda command_id: False
    rig.do.cancel("T")
    rig.put(SOURCE, None)
    await rig.finish(limit_s=600)
    assert (task.status, task.location, alarms(rig)) == (TaskStatus.CANCELLED, None, [])


@on_campus
async def test_no_alarm_about_refusals_outlasts_the_pallet_that_was_refused(rig):
    for carrier in rig.carriers.values():
        carrier.refusals = 99
    rig.order("T", "P", SOURCE, DESTINATION)
    await rig.until(lambda: ("dispatch_refused", "T") in alarms(rig))
    rig.put(SOURCE, None)
    await rig.until(lambda: alarms(rig) == [("pallet_missing", "T")], limit_s=600)
    rig.do.cancel("T")
    assert alarms(rig) == []


@pytest.mark.parametrize("tag", ["\x0201\x1d17", "P\0P", "9" * 200])
def test_the_task_of_a_rejected_pallet_with_a_garbled_tag_survives_a_restart(tag):
    async def main():
        rig = Rig(campus())
        rig.put(SOURCE, tag)
        await rig.until(lambda: alarms(rig))
        task = rig.do.reject(SOURCE, DESTINATION)
        await asyncio.sleep(0.1)
        rig.crash()
        assert list(rig.flow.open_tasks) == [task.id]
        assert rig.flow.station(SOURCE).pallet == task.pallet

    run_virtual(main())


def test_a_pallet_is_not_given_up_for_lost_while_a_vehicle_is_picking_it():
    async def main():
        rig = Rig(campus(), unsensed=[SOURCE])
        task = rig.order("T", "P", SOURCE, DESTINATION)
        rig.do.arrival(SOURCE, "P")
        await rig.until(lambda: any(carrier.busy for carrier in rig.carriers.values()))
        with pytest.raises(RefusedError, match="is handling this pallet"):
            rig.do.confirm_lost("T")
        await rig.finish()
        assert task.status is TaskStatus.DONE

    run_virtual(main())


@on_campus
async def test_a_code_that_was_keyed_in_does_not_pass_to_a_pallet_that_came_while_the_reader_was_away(rig):
    rig.gate.dispatching = False
    task = rig.order("T", "P", SOURCE, DESTINATION, place=False)
    rig.flow.sense(SOURCE, True, "garbled")
    rig.do.arrival(SOURCE, "P")
    for reading in ((None, None), (True, "garbled"), (True, None)):
        rig.flow.sense(SOURCE, *reading)
        await asyncio.sleep(10)
    assert task.location == SOURCE
    rig.flow.sense(SOURCE, None, None)
    rig.put(SOURCE, "other")
    await asyncio.sleep(10)
    assert task.location is None and ("pallet_missing", "T") in alarms(rig)


@on_campus
async def test_a_pallet_that_a_vehicle_has_taken_unasked_goes_on_once_a_person_says_whose_it_is(rig):
    task = rig.order("T", "P", SOURCE, DESTINATION, place=False)
    upstairs, here = rig.carriers["14-3a"], rig.carriers["14-1a"]
    here.load.append("P")
    here.report()
    await rig.until(lambda: alarms(rig) == [("unexpected_load", here.name)])
    with pytest.raises(RefusedError, match="was not to carry this pallet"):
        rig.do.locate("T", upstairs.name)
    rig.do.locate("T", here.name)
    await rig.finish()
    assert (task.status, rig.stops["P"][-1], alarms(rig)) == (TaskStatus.DONE, DESTINATION, [])


@on_campus
async def test_a_vehicle_on_its_way_does_not_pick_at_a_station_that_has_lost_its_reading(rig):
    rig.order("T", "P", SOURCE, DESTINATION)
    await rig.until(lambda: given(rig))
    rig.flow.sense(SOURCE, None, None)
    await asyncio.sleep(300)
    assert rig.where("P") == SOURCE
    rig.show(SOURCE)
    await rig.finish()


@on_campus
async def test_an_unread_pallet_does_not_pass_for_one_that_left_while_its_vehicle_was_out_of_reach(rig):
    rig.order("T", "P", SOURCE, DESTINATION)
    await rig.until(lambda: given(rig))
    [vehicle] = [carrier for carrier in rig.carriers.values() if given(rig)[0] in carrier.errands]
    vehicle.recall = lambda command_id: False
    for occupied in (False, True):
        rig.flow.sense(SOURCE, occupied, None)
        await asyncio.sleep(1)
    del vehicle.recall
    await rig.until(lambda: alarms(rig) == [("no_read", SOURCE)], limit_s=60)
    assert rig.where("P") == SOURCE
