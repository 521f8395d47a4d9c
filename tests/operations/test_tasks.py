"""Cancel, redirect, reprioritise, hold and release, at each stage of a trip."""

import asyncio

import pytest

from haulway.api.operation import Body
from haulway.api.operations import tasks
from tests.operations.shift import DESTINATION, HIGH, HOIST, LOW, SOURCE, on_shift, play

STAGES = {
    "on its source": lambda shift: shift.where("A") == SOURCE,
    "being picked up": lambda shift: shift.plant.in_transfer(SOURCE),
    "on a vehicle": lambda shift: shift.on_vehicle("A"),
    "being set on a landing": lambda shift: shift.plant.in_transfer(LOW),
    "entering the hoist": lambda shift: shift.plant.in_transfer(HOIST),
    "in the hoist": lambda shift: shift.where("A") == HOIST,
    "on a landing": lambda shift: shift.where("A") == HIGH,
    "on its last vehicle": lambda shift: shift.on_vehicle("A") and HIGH in shift.way["A"],
}
at_each_stage = pytest.mark.parametrize("stage", STAGES)


async def reach(shift, stage):
    """Task A gets to the stage, with task B behind it on the same route."""
    shift.order("A")
    shift.order("B", "B1_L1_02", "B1_L2_05", priority=-1)
    await shift.until(lambda: STAGES[stage](shift))
    await asyncio.sleep(0.1)


@at_each_stage
def test_a_cancelled_pallet_is_set_down_out_of_the_way_at_a_named_place(stage):
    async def scenario(shift):
        await reach(shift, stage)
        assert not (await shift.see(tasks.read_task, "A")).cancelling
        answer = await shift.do(tasks.cancel_task, "A", tasks.Note("order withdrawn"))
        assert answer.cancelling == (answer.status != "cancelled")
        await shift.end_of("A", "B")
        told, place = shift.ended["A"]
        assert (told["status"], told["note"]) == ("cancelled", "order withdrawn")
        assert not shift.simulation.site.stations[place].landing

    play(scenario)


@on_shift
async def test_a_task_whose_pallet_has_not_come_is_cancelled_at_once(shift):
    shift.order("A")
    shift.order("B")
    await asyncio.sleep(1)
    assert (await shift.do(tasks.cancel_task, "B", tasks.Note())).status == "cancelled"
    await shift.end_of("A")
    assert "B" not in shift.way


@at_each_stage
def test_a_redirected_pallet_arrives_at_its_new_destination(stage):
    async def scenario(shift):
        await reach(shift, stage)
        await shift.do(tasks.redirect_task, "A", tasks.Redirect("B2_L1_05"))
        await shift.end_of("A", "B")
        assert shift.way["A"][-1] == "B2_L1_05"
        assert DESTINATION not in shift.way["A"]

    play(scenario)


@at_each_stage
def test_a_held_pallet_lets_others_pass_and_arrives_once_released(stage):
    async def scenario(shift):
        await reach(shift, stage)
        await shift.do(tasks.hold_task, "A", tasks.Note("quality check"))
        await shift.end_of("B")
        await asyncio.sleep(200)
        held = await shift.see(tasks.read_task, "A")
        assert (held.status, held.location) == ("held", shift.where("A"))
        assert "quality check" in held.waiting_for
        await shift.do(tasks.release_task, "A", Body())
        await shift.end_of("A")
        assert shift.way["A"][-1] == DESTINATION

    play(scenario)


@on_shift
async def test_a_task_that_is_made_urgent_overtakes_and_arrives_when_expected(shift):
    names = [f"T{number}" for number in range(1, 7)]
    for number, name in enumerate(names, 1):
        shift.order(name, f"B1_L1_0{number}", f"B1_L2_0{number}")
    await asyncio.sleep(5)
    waiting = [await shift.see(tasks.read_task, name) for name in names]
    last = max(waiting, key=lambda task: task.eta_unix_s)
    await shift.do(tasks.reprioritise_task, last.id, tasks.Reprioritise(10))
    await asyncio.sleep(1)
    eta_unix_s = (await shift.see(tasks.read_task, last.id)).eta_unix_s
    await shift.end_of(last.id)
    assert len(shift.ended) <= 2
    assert shift.simulation.loop.time() == pytest.approx(eta_unix_s, abs=30)


@on_shift
async def test_an_idle_vehicle_waits_near_a_busy_source_for_its_next_pallet(shift):
    for name in "AB":
        shift.order(name, SOURCE, "B1_L1_05")
    await shift.until(lambda: shift.on_vehicle("A"))
    first_s = shift.simulation.loop.time()
    await shift.until(lambda: shift.on_vehicle("B"))
    assert (
        shift.simulation.loop.time() - first_s < first_s - 10
    )  # the first came all the way from its parking place


@on_shift
async def test_a_vehicle_that_is_called_off_on_its_last_metres_is_not_blamed_for_it(shift):
    shift.order("A")
    records = [vehicle.record for vehicle in shift.simulation.control.fleet.vehicles.values()]
    await shift.until(lambda: shift.on_vehicle("A") and sum(len(one.attempts) for one in records) == 2)
    await shift.do(tasks.redirect_task, "A", tasks.Redirect("B1_L1_03"))
    while "A" not in shift.ended:
        assert "refused" not in (shift.waits("A") or "")
        await asyncio.sleep(0.2)
    assert shift.stations_of("A") == [SOURCE, "B1_L1_03"]
