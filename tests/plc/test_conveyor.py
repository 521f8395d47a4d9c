import pytest

from haulway.drivers.plc.handshake import Command
from haulway.sim.clock import run_virtual
from tests.plc.rig import Rig, at, drop, pick, virtual


def load(rig, pallet):
    rig.plant.put_by_hand(pallet, "L3")
    errands = pick("L3", f"in-{pallet}", pallet=pallet), drop("end", f"out-{pallet}", pallet=pallet)
    rig.desk.direct("belt", *rig.desk.errands.get("belt", ()), *errands)


@virtual
async def test_pallets_leave_in_their_order_and_a_full_belt_takes_none(rig):
    rig.plant.on_move.append(
        lambda move: move.destination == "end" and rig.loop.call_soon(rig.plant.take_by_hand, move.pallet)
    )
    for pallet in "ABC":
        load(rig, pallet)
        await at(5)
    await rig.finished()
    assert rig.moves == [("belt", 0), ("belt", 5), ("end", 20), ("belt", 20), ("end", 25), ("end", 40)]
    assert [name for _, name in rig.desk.news if name.startswith("out")] == ["out-A", "out-B", "out-C"]


@virtual
async def test_a_stop_halts_the_belt_and_resume_runs_it_on_without_any_errand(rig):
    rig.plant.put_by_hand("A", "L3")
    rig.desk.direct("belt", pick("L3"))
    await at(5)
    assert (await rig.gate.stop_all()).proved
    await at(100)
    assert not rig.belt.moving
    await rig.gate.resume("tester")
    await at(14)
    assert not rig.belt.at_end
    await at(2)
    assert rig.belt.at_end


@virtual
async def test_a_drop_can_be_recalled_until_the_pallet_is_at_the_end(rig):
    load(rig, "A")
    await at(10)
    assert rig.control.carriers["belt"].recall("out-A")
    await at(60)
    assert rig.plant.where == {"A": "belt"}


@virtual
async def test_a_drop_onto_a_full_station_and_one_from_an_empty_belt_are_refused(rig):
    load(rig, "A")
    rig.plant.put_by_hand("B", "end")
    await rig.finished()
    rig.plant.take_by_hand("A")
    rig.desk.direct("belt", drop("end", "again"))
    await rig.finished()
    assert rig.desk.news == [("handled", "in-A"), ("refused", "out-A"), ("refused", "again")]


@pytest.mark.parametrize("moment_s", [0, 10, 20])
def test_a_server_crash_in_any_turn_repeats_no_transfer(site, moment_s):
    async def main(turns):
        rig = Rig(site).start()
        await rig.online()
        load(rig, "A")
        rig.journal.commit()
        await at(moment_s, turns)
        rig.crash()
        rig.start()
        await rig.finished()
        assert rig.places == ["belt", "end"]
        assert not rig.gate.system_latches()

    for turns in range(10):
        run_virtual(main(turns))


@virtual
async def test_a_transfer_that_a_restarted_plc_has_forgotten_is_in_doubt_and_never_repeated(rig):
    def next_pallet_and_restart(move):
        if move.destination == "belt":
            rig.plc.memory.set_connected(False)
            rig.loop.call_soon(rig.plant.put_by_hand, "B", "L3")
            rig.loop.call_soon(rig.plc.restart, 3)

    rig.plant.on_move.append(next_pallet_and_restart)
    load(rig, "A")
    await rig.finished()
    assert rig.desk.news == [("in doubt", "in-A"), ("handled", "out-A")]
    assert rig.plant.where == {"A": "end", "B": "L3"}


async def stopped_on_the_sill(rig):
    """The simulated belt hands over in no time, so its PLC is made to show a transfer that takes some."""
    await rig.online()
    program = rig.plc._machines[1]
    execute = program._execute

    def slowly(prefix, command):
        if command != Command.TAKE_IN:
            return execute(prefix, command)
        del program._execute
        rig.plc.memory.publish("belt", {"in_straddling": True})
        return None

    program._execute = slowly
    load(rig, "A")
    await at(1)
    assert (await rig.gate.stop_all()).proved


@pytest.mark.parametrize("server_down", [False, True])
@virtual
async def test_a_transfer_that_was_finished_by_hand_does_not_take_the_next_pallet(rig, server_down):
    await stopped_on_the_sill(rig)
    if server_down:
        rig.crash()
    rig.plant.take_by_hand("A")
    rig.plant.put_by_hand("B", "L3")
    rig.plc.memory.publish("belt", {"in_straddling": False})
    if server_down:
        rig.start()
    await at(1)
    assert not rig.control.carriers["belt"].recall("in-A")
    await rig.gate.resume("tester")
    await at(5)
    assert (rig.desk.news[0], rig.plant.where) == (("in doubt", "in-A"), {"B": "L3"})


@virtual
async def test_a_transfer_that_was_stopped_on_the_sill_is_finished_after_resume(rig):
    await stopped_on_the_sill(rig)
    rig.plant.on_move.append(lambda _: rig.plc.memory.publish("belt", {"in_straddling": False}))
    await rig.gate.resume("tester")
    await rig.finished()
    assert rig.desk.news == [("handled", "in-A"), ("handled", "out-A")]


@virtual
async def test_a_belt_is_not_run_on_under_a_pallet_that_was_left_on_its_sill(rig):
    load(rig, "first")
    await at(5)
    await stopped_on_the_sill(rig)
    rig.desk.direct("belt")
    await rig.gate.resume("tester")
    await at(1)
    assert (rig.belt.moving, rig.desk.alarm_kinds) == (False, {"pallet_on_sill"})
