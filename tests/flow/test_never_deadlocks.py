"""Random sites and loads, with random delays and upsets: in the end every pallet is where its task says."""

import asyncio
import contextlib
import random
import re
from unittest import mock

import pytest

from haulway.errors import RefusedError
from haulway.flow import passes
from haulway.flow.booking import MAX_RECALLS
from haulway.flow.ports import Stage
from haulway.flow.tasks import TaskStatus
from haulway.flow.way_out import WayOut
from haulway.sim.clock import run_virtual
from haulway.site.campus import Campus
from haulway.site.load import load_site
from tests.flow.rig import Rig

SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(4, 100))]
VENDOR_SITE = """
[[fleet]]
name = "west"
driver = "hikrobot"
stations = ["A1", "A2", "A3", "A4", "BRIDGE"]
transports = 2
travel_s = 30
[[fleet]]
name = "east"
driver = "hikrobot"
stations = ["BRIDGE", "B1", "B2", "B3", "LOW"]
transports = 3
[[fleet]]
name = "upstairs"
driver = "hikrobot"
stations = ["HIGH", "C1", "C2", "C3", "C4"]
[[lift]]
name = "hoist"
stations = ["LOW", "HIGH"]
transfer_s = 10
start_stop_s = 4
floor_s = 5
"""
NO_SPARE_STATION = re.sub(r'"[ABC][34]", |, "[ABC][34]"', "", VENDOR_SITE)


def random_site(dice, folder):
    if dice.random() < 0.3:
        (folder / "site.toml").write_text(dice.choice([VENDOR_SITE, NO_SPARE_STATION]))
        return load_site(folder / "site.toml")
    campus = Campus(
        buildings=dice.randint(1, 3),
        floors=dice.randint(1, 3),
        hoists=dice.randint(1, 2),
        vehicles=dice.randint(1, 2),
        stations=dice.randint(4, 6),
        links=[dice.choice(["bridge", "corridor", "conveyors"]) for _ in range(2)],
        seed=dice.randrange(1000),
    )
    return load_site(campus.write(folder))


def plain_stations(site):
    return [
        s.name for s in site.stations.values() if not (s.landing or s.buffer or s.name.startswith("BRIDGE"))
    ]


def order_backlog(rig, dice, count):
    stations = plain_stations(rig.site)
    for number in range(count):
        rig.order(f"T{number}", f"P{number}", dice.choice(stations[::2]), dice.choice(stations[1::2]))


def assert_delivered(rig, count):
    assert len(rig.delivered_s) == count
    assert not any(rig.on.values())
    done = [event.subject for event in rig.events if event.kind == "task.done"]
    assert len(done) == len(set(done)) == count


def scenario(play):
    @pytest.mark.parametrize("seed", SEEDS)
    def test(seed, tmp_path, monkeypatch):
        monkeypatch.setattr(passes, "SLICE_S", 0)  # with odd seeds, a pass pauses wherever it can
        dice = random.Random(f"{play.__name__}{seed}")

        async def main():
            await play(Rig(random_site(dice, tmp_path), seed, jitter=0.5, pauses=seed % 2), dice)

        run_virtual(main())

    return test


@scenario
async def test_a_backlog_in_all_directions_arrives_and_parks_only_on_transit_stations(rig, dice):
    order_backlog(rig, dice, 30)
    await rig.finish(20_000)
    assert_delivered(rig, 30)
    for stops in rig.stops.values():
        assert all(rig.site.stations[stop].buffer or rig.site.stations[stop].handover for stop in stops[:-1])


@scenario
async def test_pallets_arrive_although_people_put_others_on_their_destinations(rig, dice):
    stations = plain_stations(rig.site)
    for number in range(30):
        await rig.until(lambda: len(rig.flow.open_tasks) < max(len(stations) // 2, 2))
        await asyncio.sleep(dice.expovariate(1 / 20))
        rig.order(f"T{number}", f"P{number}", *dice.sample(stations, 2))
    await rig.finish(20_000)
    assert_delivered(rig, 30)


@scenario
async def test_pallets_between_any_stations_arrive_or_a_person_is_called(rig, dice):
    stations = list(rig.site.stations)
    for number in range(12):
        rig.order(f"T{number}", f"P{number}", *dice.sample(stations, 2))
    await rig.until(
        lambda: not rig.flow.open_tasks or any(alarm.kind == "no_room" for alarm in rig.flow.alarms.active),
        20_000,
    )
    assert len(rig.delivered_s) + len(rig.flow.open_tasks) == 12


@scenario
async def test_pallets_arrive_after_breakdowns_outages_refusals_and_crashes(rig, dice):
    order_backlog(rig, dice, 25)
    await asyncio.sleep(1)
    for _ in range(12):
        await asyncio.sleep(dice.uniform(0, 120))
        carrier, name = dice.choice(list(rig.carriers.values())), dice.choice([*rig.on, *rig.carriers])
        match dice.randrange(5):
            case 0:
                carrier.set_broken(True)
                rig.loop.call_later(dice.uniform(1, 400), carrier.set_broken, False)
            case 1:
                rig.do.set_outage(name, dice.choice(["draining", "out_of_service"]))
            case 2:
                carrier.refusals = 3
            case 3:
                rig.unattended.add(name)
            case 4:
                rig.crash()
    await asyncio.sleep(400)
    rig.unattended.clear()
    for name in [*rig.on, *rig.carriers]:
        rig.do.set_outage(name, None)
    for station in rig.on:
        rig.people(station)
    await rig.finish(20_000)
    assert_delivered(rig, 25)
    await asyncio.sleep(200)
    assert rig.flow.alarms.active == []


@scenario
async def test_each_pallet_ends_where_its_task_says_whatever_operators_do(rig, dice):
    order_backlog(rig, dice, 20)
    tasks = dict(rig.flow.open_tasks)
    rig.goal.clear()  # here, people wait for the task to end before they take a pallet
    cleared = {}

    def clear_ended():
        for task in tasks.values():
            if task.ended and task.id not in cleared:
                cleared[task.id] = rig.where(task.pallet)
                if task.location:
                    assert cleared[task.id] == task.location
                    rig.put(task.location, None)
                else:
                    rig.to_place[task.source].remove(task.pallet)
        return len(cleared) == len(tasks)

    for _ in range(25):
        for _ in range(dice.randrange(60)):
            await asyncio.sleep(1)
            clear_ended()
        placed = [task for task in rig.flow.open_tasks.values() if task.location]
        with contextlib.suppress(RefusedError, IndexError):
            task_id = dice.choice(placed).id
            dice.choice(
                [
                    lambda task_id: rig.do.cancel(task_id),
                    lambda task_id: rig.do.hold(task_id),
                    lambda task_id: rig.do.release(task_id),
                    lambda task_id: rig.do.reprioritise(task_id, dice.randrange(5)),
                    lambda task_id: rig.do.redirect(task_id, dice.choice(plain_stations(rig.site)[1::2])),
                ]
            )(task_id)
    for task in tasks.values():
        if task.status is TaskStatus.HELD:
            rig.do.release(task.id)
    await rig.until(clear_ended, 20_000)
    assert all(
        cleared[task.id] == task.destination for task in tasks.values() if task.status is TaskStatus.DONE
    )


def order_among_four(tmp_path, vehicles, trips):
    rig = Rig(load_site(Campus(buildings=1, floors=1, vehicles=vehicles, stations=4).write(tmp_path)))
    for number, (source, destination) in enumerate(trips.split()):
        rig.order(f"T{number}", f"P{number}", f"B1_L1_0{source}", f"B1_L1_0{destination}")
    return rig


@pytest.mark.parametrize(
    ("vehicles", "trips"),
    [
        (1, "12 21"),
        (2, "12 34 21 43"),
        (2, "34 12 23 14 12 41 43"),
        (3, "24 12 21 42 14 24 43 42"),
        (3, "12 12 21 12 12 21 31 41"),
        (2, "12 42 24 24 32 12 13 43"),
        (2, "14 12 13 14 42 24 23 41 43 32"),
        (3, "34 43 21 34 12 34 21 21 24 14 41"),
    ],
)
def test_pallets_that_stand_on_each_others_destinations_arrive(tmp_path, vehicles, trips):
    async def main():
        rig = order_among_four(tmp_path, vehicles, trips)
        await rig.finish()
        assert_delivered(rig, len(trips.split()))

    run_virtual(main())


def test_a_person_is_called_where_the_plant_has_no_room_to_exchange_pallets(tmp_path):
    async def main():
        rig = order_among_four(tmp_path, 1, "12 21 34 43")
        await rig.until(lambda: rig.flow.alarms.active, 300)
        alarm = rig.flow.alarms.active[0]
        assert alarm.kind == "no_room"
        rig.put(alarm.subject, None)
        await rig.until(lambda: len(rig.delivered_s) == 3)
        rig.put(alarm.subject, alarm.pallet)
        await rig.finish()
        assert rig.flow.alarms.active == []

    run_virtual(main())


def test_a_pallet_rides_away_from_a_landing_that_the_floors_only_vehicle_waits_to_unload_on(tmp_path):
    async def main():
        rig = Rig(load_site(Campus(buildings=1, floors=2, vehicles=1, stations=4).write(tmp_path)))
        for number in (2, 3, 4):
            rig.put(f"B1_L2_0{number}", f"stray{number}")
        rig.order("down", "down", "B1_L2_01", "B1_L1_01")
        rig.order("up", "up", "B1_L1_02", "B1_L2_01", place=False)
        await rig.until(lambda: rig.where("down") in rig.site.vehicles)
        rig.put("B1_L2_01", "stray1")
        rig.put("B1_L2_HOIST1", "up")
        await asyncio.sleep(1)
        rig.do.locate("up", "B1_L2_HOIST1")
        await rig.until(lambda: "down" in rig.delivered_s)
        rig.put("B1_L2_01", None)
        await rig.finish()

    run_virtual(main())


def test_no_way_out_is_sought_to_a_destination_that_a_held_pallet_keeps(tmp_path):
    async def main():
        rig = Rig(load_site(Campus(buildings=1, floors=2, stations=4).write(tmp_path)))
        rig.order("up", "up", "B1_L1_01", "B1_L2_01")
        await rig.until(lambda: rig.where("up") in rig.site.vehicles)
        rig.order("held", "held", "B1_L2_01", "B1_L1_02")
        rig.do.hold("held")
        with mock.patch.object(WayOut, "_moves", return_value=()) as tried:
            await asyncio.sleep(300)
        assert not tried.called
        rig.do.release("held")
        await rig.finish()

    run_virtual(main())


def order_on_a_tower(tmp_path, text, trips):
    (tmp_path / "site.toml").write_text(text)
    rig = Rig(load_site(tmp_path / "site.toml"))
    for number, trip in enumerate(trips.split()):
        rig.order(f"T{number}", f"P{number}", *trip.split(">"))
    return rig


@pytest.mark.parametrize("crash_s", [None, 100])
def test_pallets_pass_each_other_where_people_put_them_on_the_way(tmp_path, crash_s):
    async def main():
        trips = "BRIDGE>C1 LOW>A1 HIGH>A2 LOW>C2 BRIDGE>C2"
        rig = order_on_a_tower(tmp_path, VENDOR_SITE, trips)
        if crash_s:
            rig.loop.call_later(crash_s, rig.crash)
        await rig.finish()
        assert_delivered(rig, 5)

    run_virtual(main())


def test_a_person_is_called_where_pallets_cannot_pass_each_other_on_their_way(tmp_path):
    async def main():
        lift = '[[lift]]\nname = "{0}{1}"\nstations = ["{0}", "{1}"]\ntransfer_s = 5\nstart_stop_s = 4\nfloor_s = 5\n'
        stations = '[[station]]\nname = "A"\n[[station]]\nname = "D"\n'
        text = stations + "".join(lift.format(*pair) for pair in ("AB", "BC", "CD"))
        rig = order_on_a_tower(tmp_path, text, "B>D C>A")
        await rig.until(lambda: rig.flow.alarms.active, 300)
        [alarm] = rig.flow.alarms.active
        assert (alarm.kind, alarm.subject in "BC") == ("no_room", True)

    run_virtual(main())


def test_an_urgent_pallet_that_has_waited_for_hours_still_sets_off(tmp_path):
    async def main():
        rig = order_on_a_tower(tmp_path, VENDOR_SITE, "")
        rig.do.set_outage("hoist", "out_of_service")
        for priority in (1, 2, 3):
            rig.order(f"T{priority}", f"P{priority}", f"A{priority}", f"C{priority}", priority)
        await asyncio.sleep(2 * 3600)
        rig.do.set_outage("hoist", None)
        await rig.finish()
        assert min(rig.delivered_s, key=rig.delivered_s.get) == "P3"

    run_virtual(main())


def test_a_held_pallet_that_is_then_cancelled_keeps_the_only_refuge(tmp_path):
    async def main():
        rig = Rig(load_site(Campus(buildings=1, floors=2, vehicles=1, stations=2).write(tmp_path)))
        rig.order("T", "P", "B1_L1_01", "B1_L2_01")
        rig.do.set_outage("B1_L1_01", "draining")
        await rig.until(lambda: rig.where("P") in rig.site.vehicles)
        task = rig.do.hold("T")
        await asyncio.sleep(0.1)
        booked = task.legs[0].destination
        rig.do.cancel("T")
        await asyncio.sleep(0.1)
        assert task.legs[0].destination == booked == "B1_L1_02"
        await rig.until(lambda: task.ended)
        assert rig.where("P") == "B1_L1_02"

    run_virtual(main())


def test_a_pick_is_not_passed_round_for_ever_where_the_other_vehicle_always_seems_nearer(tmp_path):
    async def main():
        rig = order_among_four(tmp_path, 2, "12")
        given = set()
        for vehicle in rig.carriers.values():

            def bound_for(vehicle=vehicle):
                going = {errand.command_id for errand in vehicle.errands if errand.stage is Stage.GO}
                given.update(going)
                return vehicle.at, rig.loop.time() + 100 * len(going)

            vehicle.work, vehicle.bound_for = lambda: None, bound_for
        await asyncio.sleep(300)
        assert 1 < len(given) <= MAX_RECALLS + 1

    run_virtual(main())
