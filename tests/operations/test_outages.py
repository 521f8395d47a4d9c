"""Equipment that goes out of service, destinations that stay full, and stops of a part of the site."""

import asyncio

import pytest

from haulway.api.operation import Body
from haulway.api.operations import commissioning, devices, safety, stations, tasks
from tests.operations.shift import DESTINATION, HIGH, HOIST, LOW, on_shift, play

AT_ONCE, DRAIN = devices.DeviceOutage("repair"), devices.DeviceOutage("repair", drain=True)


@pytest.mark.parametrize("what", [HOIST, LOW, HIGH])
def test_flow_goes_round_a_hoist_or_landing_that_is_out_of_service(what):
    async def scenario(shift):
        for number in (1, 2, 3):
            shift.order(f"T{number}", f"B1_L1_0{number}")
        await shift.until(lambda: any(map(shift.on_vehicle, shift.way)))
        if what == HOIST:
            await shift.do(devices.take_device_out, what, AT_ONCE)
        else:
            await shift.do(stations.take_station_out, what, stations.StationOutage())
        await shift.end_of("T1", "T2", "T3")
        assert all("hoist-1-2" in way for way in shift.way.values())

    play(scenario, hoists=2)


@on_shift
async def test_without_a_way_round_a_task_waits_and_says_so(shift):
    await shift.do(devices.take_device_out, HOIST, AT_ONCE)
    shift.order("A")
    shift.order("B", "B1_L1_02", "B2_L1_05")
    await shift.end_of("B")
    assert shift.waits("A").endswith(f"for {HOIST}, which is out of service; there is no way round.")
    assert (await shift.see(tasks.read_task, "A")).eta_unix_s is None
    await shift.do(devices.return_device, HOIST, Body())
    await shift.end_of("A")


CARRIERS = {
    "vehicle": lambda shift: shift.on_vehicle("A"),
    "hoist": lambda shift: shift.where("A") == HOIST,
    "conveyor": lambda shift: shift.where("A") == "belt-1-2",
}


async def board(shift, kind):
    shift.order("A", "B1_L2_01", "B2_L1_05")
    await shift.until(lambda: CARRIERS[kind](shift))
    shift.order("B", "B1_L2_02", "B2_L1_06")
    return shift.where("A")


@pytest.mark.parametrize("kind", CARRIERS)
def test_a_draining_carrier_delivers_its_pallet_and_takes_no_other(kind):
    async def scenario(shift):
        carrier = await board(shift, kind)
        await shift.do(devices.take_device_out, carrier, DRAIN)
        await shift.end_of("A")
        await asyncio.sleep(400)
        assert carrier not in shift.way["B"]
        await shift.do(devices.return_device, carrier, Body())
        await shift.end_of("B")

    play(scenario, link="conveyors")


@pytest.mark.parametrize("kind", CARRIERS)
def test_a_carrier_that_is_taken_out_at_once_keeps_its_pallet_until_it_is_back(kind):
    async def scenario(shift):
        carrier = await board(shift, kind)
        await shift.do(safety.stop_part, safety.StopPart(devices=(carrier,)))
        await shift.do(devices.take_device_out, carrier, AT_ONCE)
        await shift.do(safety.resume, safety.Resume(carrier))
        await asyncio.sleep(400)
        assert shift.where("A") == carrier
        assert f"{carrier}, which is out of service" in shift.waits("A")
        await shift.do(devices.return_device, carrier, Body())
        await shift.end_of("A", "B")

    play(scenario, link="conveyors")


@on_shift
async def test_a_pallet_is_taken_off_a_broken_hoist_by_hand_and_goes_on(shift):
    shift.order("A")
    await shift.until(lambda: shift.where("A") == HOIST)
    await asyncio.sleep(3)
    shift.hardware.lifts[HOIST].break_down(lasting=True)
    await asyncio.sleep(60)
    assert HOIST in shift.waits("A")
    shift.plant.put_by_hand("A", "B1_L2_01")
    await asyncio.sleep(5)
    await shift.do(tasks.locate_pallet, "A", tasks.Locate("B1_L2_01"))
    await shift.end_of("A")
    shift.hardware.lifts[HOIST].repair()
    await shift.do(commissioning.reset_fault, HOIST, Body())
    shift.order("B")
    await shift.end_of("B")


@on_shift
async def test_a_destination_that_stays_full_blocks_neither_hoists_nor_the_bridge(shift):
    full, free = "B2_L2_04", "B2_L2_05"
    shift.people.neglect(full)
    for number in range(6):
        shift.order(f"FULL{number}", f"B1_L2_0{1 + number % 2}", full)
    await shift.end_of("FULL0")
    for number in range(3):
        shift.order(f"FREE{number}", "B1_L2_03", free)
    await shift.end_of("FREE0", "FREE1", "FREE2")
    assert sum(task.startswith("FULL") for task in shift.ended) == 1
    assert all(full in shift.waits(task) for task in shift.simulation.dispatcher.open_tasks)
    shift.people.neglect(full, False)


async def stop_by_api(shift):
    report = await shift.do(safety.stop_part, safety.StopPart("drill", area="building-1"))
    assert report.proved


async def stop_by_fire_alarm(shift):
    shift.hardware.stop_contacts["fire-1"].set_tripped(True)
    await shift.alarm("stop_input")


@pytest.mark.parametrize("stop", [stop_by_api, stop_by_fire_alarm])
def test_a_stop_of_one_building_lets_the_other_work_on(stop):
    async def scenario(shift):
        shift.order("A")
        shift.order("B", "B1_L2_01", "B1_L1_05")
        shift.order("C", "B2_L1_01", "B2_L2_04")
        await shift.until(lambda: shift.on_vehicle("A"))
        await asyncio.sleep(5)
        await stop(shift)
        await asyncio.sleep(5)
        stopped = {pallet: list(shift.way[pallet]) for pallet in "AB"}
        shift.order("D", "B2_L2_01", "B2_L1_04")
        await shift.end_of("C", "D")
        assert {pallet: shift.way[pallet] for pallet in "AB"} == stopped
        assert "building-1" in shift.waits("A")
        shift.hardware.stop_contacts["fire-1"].set_tripped(False)
        await asyncio.sleep(60)
        assert {pallet: shift.way[pallet] for pallet in "AB"} == stopped
        await shift.do(safety.resume, safety.Resume("building-1"))
        await shift.end_of("A", "B")
        assert shift.way["A"][-1] == DESTINATION

    play(scenario)


@on_shift
async def test_every_idle_carrier_says_what_it_waits_for(shift):
    shift.order("A")
    await shift.until(lambda: shift.on_vehicle("A"))
    await asyncio.sleep(1)
    says = {view.name: view.waiting_for for view in (await shift.see(commissioning.list_carriers)).items}
    assert says[HOIST].startswith(f"{HOIST} waits for its next pallet: Task A is being taken to {LOW}")
    assert says["hoist-2-1"] == "hoist-2-1 has no work: no pallet is booked on it."
    assert all(sentence.startswith(name) for name, sentence in says.items())
