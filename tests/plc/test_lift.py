"""One trip throughout: the car fetches P1 from L2 (9 s ride, 10 s in) and takes it to L3 (9 s, 10 s out)."""

import asyncio

import pytest

from haulway.drivers.plc.handshake import LAST_SEQ, Command, after
from haulway.errors import RefusedError
from haulway.flow.ports import Stage
from haulway.safety import Recovery, SystemState
from haulway.sim.clock import run_virtual
from tests.plc.rig import Rig, at, drop, pick, virtual

MOMENTS_S = [0, 1, 4.5, 8.5, 9, 14, 19, 23.5, 28, 33, 38]  # within and at both ends of each of the four steps


@virtual
async def test_a_trip_takes_the_time_of_its_physics_and_no_more(rig):
    rig.carry()
    await rig.finished()
    assert rig.moves == [("hoist", 19), ("L3", 38)]
    assert rig.desk.news == [("handled", "pick"), ("handled", "drop")]
    assert rig.desk.sensed_then["pick"]["L2"] == (False, None)
    assert rig.desk.sensed_then["drop"]["L3"] == (True, "P1")


@virtual
async def test_the_car_is_sent_ahead_and_moves_no_pallet_before_go(rig):
    rig.plant.put_by_hand("P1", "L3")
    rig.desk.direct("hoist", pick("L3", stage=Stage.NEAR))
    await at(1)
    assert rig.control.carriers["hoist"].bound_for() == ("L3", 14)
    await at(99)
    assert (rig.hoist.landing, rig.moves) == (2, [])
    assert rig.control.carriers["hoist"].bound_for() == ("L3", 14)
    rig.desk.direct("hoist", pick("L3"))
    await rig.finished()
    assert rig.moves == [("hoist", 110)]


@pytest.mark.parametrize("moment_s", MOMENTS_S[:-1])
@virtual
async def test_a_stop_anywhere_is_proved_and_the_trip_goes_on_after_resume(rig, moment_s):
    await rig.online()
    rig.carry()
    await at(moment_s)
    assert (await rig.gate.stop_all()).proved
    assert not rig.hoist.moving
    rig.plant.checks.stop_confirmed(["hoist"])
    await at(300)
    rig.plant.checks.resumed()
    await rig.gate.resume("tester")
    await rig.finished()
    assert rig.places == ["hoist", "L3"]
    assert 338 <= rig.moves[-1][1] <= 338 + 4.2  # at worst it starts and stops once more


@pytest.mark.parametrize("down_s", [0, 60])
@pytest.mark.parametrize("moment_s", MOMENTS_S)
def test_a_server_crash_in_any_turn_repeats_no_transfer_and_latches_nothing(site, moment_s, down_s):
    async def main(turns):
        rig = Rig(site).start()
        await rig.online()
        rig.carry()
        rig.journal.commit()
        await at(moment_s, turns)
        rig.crash()
        await at(down_s)
        rig.start()
        await rig.finished()
        assert rig.places == ["hoist", "L3"]
        assert {what for what, _ in rig.desk.news} <= {"handled"}
        assert rig.gate.state is SystemState.OPEN or not rig.desk.news

    for turns in range(7):
        run_virtual(main(turns))


@pytest.mark.parametrize("server_too", [False, True])
@pytest.mark.parametrize("moment_s", MOMENTS_S)
def test_a_plc_restart_in_any_turn_repeats_no_transfer(site, moment_s, server_too):
    async def main(turns, down_s):
        rig = Rig(site).start()
        await rig.online()
        rig.carry()
        rig.journal.commit()
        await at(moment_s, turns)
        if server_too:
            rig.crash()
        rig.plc.restart(down_s)
        if server_too:
            rig.start()
        await rig.finished()
        assert rig.places == ["hoist", "L3"]
        assert {what for what, _ in rig.desk.news} <= {"handled"}

    for turns in range(6):
        for down_s in (0, 5):
            run_virtual(main(turns, down_s))


@pytest.mark.parametrize("fault", ["cut_link", "lose_acknowledgement"])
@pytest.mark.parametrize("moment_s", MOMENTS_S[:-1])
def test_silence_in_any_turn_repeats_no_transfer(site, moment_s, fault):
    async def main(turns):
        rig = Rig(site).start()
        await rig.online()
        rig.carry()
        await at(moment_s, turns)
        getattr(rig.plc, fault)(*([30] if fault == "cut_link" else ["hoist", 30]))
        await rig.finished()
        assert rig.places == ["hoist", "L3"]
        assert rig.desk.news == [("handled", "pick"), ("handled", "drop")]
        await at(60)
        assert not rig.desk.alarm_kinds

    for turns in range(6):
        run_virtual(main(turns))


@virtual
async def test_a_frame_that_arrives_after_a_stop_starts_nothing(rig):
    await rig.online()
    late, receive = [], rig.plc.memory.receive
    rig.plc.memory.receive = lambda device, outputs: late.append((device, outputs))
    rig.carry()
    await at(0.5)
    rig.plc.memory.receive = receive
    assert late
    assert (await rig.gate.stop_all()).proved
    rig.plant.checks.stop_confirmed(["hoist"])
    receive(*late[0])
    await at(60)
    assert rig.hoist.landing == 0
    assert not rig.plant.checks.violations


@virtual
async def test_nothing_is_written_before_its_commit(rig):
    await rig.online()
    rig.carry()
    await at(0, turns=1)
    rig.journal.set_writable(False)
    rig.desk.direct("hoist", pick("L2"), drop("L3"))
    await at(100)
    assert rig.moves == []
    rig.journal.set_writable(True)
    await rig.finished()
    assert rig.places == ["hoist", "L3"]


@virtual
async def test_a_fault_holds_the_trip_until_its_cause_is_gone_and_it_is_reset(rig):
    rig.carry()
    await at(14)
    rig.hoist.break_down(7, lasting=True)
    await at(5)
    assert (rig.desk.reports["hoist"].available, rig.desk.reports["hoist"].why) == (False, "has fault 7")
    assert rig.desk.alarm_kinds == {"machine_fault"}
    with pytest.raises(RefusedError, match="still has fault 7"):
        await rig.control.reset_fault("hoist", "tester")
    rig.hoist.repair()
    await rig.control.reset_fault("hoist", "tester")
    await rig.finished()
    assert rig.places == ["hoist", "L3"]
    assert not rig.desk.alarm_kinds


@virtual
async def test_neither_a_reset_nor_a_restore_moves_a_hoist_that_is_held(rig):
    rig.carry()
    await at(5)
    await rig.gate.stop_all()
    rig.plant.checks.stop_confirmed(["hoist"])
    rig.hoist.break_down()
    await at(1)
    await rig.control.reset_fault("hoist", "tester")
    rig.hoist.break_down()
    await at(1)
    await rig.gate.restore(
        Recovery(recovery_id="r", principal="tester", reason="test", expected_epoch=rig.gate.epoch)
    )
    await at(60)
    assert not rig.hoist.fault
    assert not rig.plant.checks.violations


@virtual
async def test_an_errand_can_be_recalled_during_the_ride_but_not_once_the_pallet_moves(rig):
    hoist = rig.control.carriers["hoist"]
    rig.carry()
    await at(5)
    assert hoist.recall("pick")
    await at(60)
    assert rig.moves == []
    rig.desk.direct("hoist", pick("L2", "again"))
    await at(5)
    assert not hoist.recall("again")
    await rig.gate.stop_all()
    assert not hoist.recall("again")


@virtual
async def test_a_transfer_whose_errand_is_gone_is_halted_and_left_to_a_person(rig):
    rig.carry()
    await at(12)
    rig.desk.direct("hoist")
    await at(60)
    assert rig.moves == []
    assert rig.desk.alarm_kinds == {"pallet_on_sill"}
    assert not rig.desk.reports["hoist"].available
    rig.hoist.push_back()
    await at(1)
    assert rig.desk.reports["hoist"].available
    assert not rig.desk.alarm_kinds


@virtual
async def test_a_missing_pallet_and_a_full_landing_are_refused(rig):
    rig.carry()
    await at(5)
    rig.plant.take_by_hand("P1")
    await rig.finished()
    assert rig.desk.news == [("refused", "pick"), ("refused", "drop")]
    rig.plant.put_by_hand("P1", "L2")
    rig.plant.put_by_hand("P2", "L3")
    rig.desk.direct("hoist", pick("L2", "pick2"), drop("L3", "drop2"))
    await rig.finished()
    assert rig.desk.news[2:] == [("handled", "pick2"), ("refused", "drop2")]
    assert rig.plant.where == {"P1": "hoist", "P2": "L3"}


@virtual
async def test_a_pallet_moved_in_by_hand_during_a_stop_is_in_doubt(rig):
    rig.carry()
    await at(12)
    await rig.gate.stop_all()
    rig.hoist.push_back()
    rig.plant.put_by_hand("P1", "hoist")
    await rig.gate.resume("tester")
    await at(1)
    assert rig.desk.news == [("in doubt", "pick")]


@virtual
async def test_someone_elses_command_latches_the_gate(rig):
    await rig.online()
    rig.plc.memory.receive("hoist", {"run": True, "target": 3, "command": Command.GO_TO, "seq": 1})
    await at(1)
    assert rig.gate.state is SystemState.LATCHED
    assert (await rig.gate.stop_all()).proved


@virtual
async def test_a_person_can_call_the_car_while_it_is_idle_or_held(rig):
    await rig.online()
    rig.control.call_lift("hoist", "L3", "tester")
    await at(15)
    assert rig.hoist.landing == 2
    rig.desk.direct("hoist", pick("L3", stage=Stage.AT))
    with pytest.raises(RefusedError, match="at work"):
        rig.control.call_lift("hoist", "L1", "tester")
    await rig.gate.stop_all()
    rig.control.call_lift("hoist", "L1", "tester")
    await at(15)
    assert rig.hoist.landing == 0
    await rig.gate.lock("repair", ["hoist"], "tester", "a fitter is in the shaft")
    with pytest.raises(RefusedError, match="fitter"):
        rig.control.call_lift("hoist", "L2", "tester")
    with pytest.raises(RefusedError, match="serves L1, L2, L3"):
        rig.control.call_lift("hoist", "end", "tester")


@virtual
async def test_the_sequence_number_wraps_past_the_number_that_moves_no_pallet(rig):
    assert [after(0), after(LAST_SEQ)] == [1, 2]
    channel = rig.plc._machines[0]._channels[""]
    channel.ack = channel.done = LAST_SEQ - 1
    rig.hoist.halt()
    rig.carry()
    await rig.finished()
    assert rig.moves == [("hoist", 19), ("L3", 38)]


@virtual
async def test_in_manual_mode_it_gets_no_command_and_back_in_automatic_it_works(rig):
    await rig.online()
    rig.hoist.set_manual(True)
    await at(1)
    rig.carry()
    await at(100)
    assert (rig.hoist.landing, rig.moves) == (0, [])
    rig.hoist.set_manual(False)
    await rig.finished()
    assert [place for place, _ in rig.moves] == ["hoist", "L3"]


@virtual
async def test_a_car_that_has_lost_its_floor_is_not_sent_off_with_a_pallet_on_its_sill(rig):
    rig.carry()
    await at(12)
    await rig.gate.stop_all()
    program = rig.plc._machines[0]
    program._inputs = lambda: {"floor": 0, "straddling": True}
    rig.plc.restart()
    await rig.gate.resume("tester")
    await at(5)
    assert (rig.plc.memory.values["hoist"]["command"], rig.desk.alarm_kinds) == (0, {"pallet_on_sill"})


@virtual
async def test_a_restore_that_is_cut_short_before_its_commit_leaves_the_hoist_free(rig):
    await rig.online()
    rig.hoist.break_down()
    await at(1)
    restoring = asyncio.ensure_future(rig.control.carriers["hoist"].restore())
    rig.journal.set_writable(False)
    await at(1)
    restoring.cancel()
    rig.journal.set_writable(True)
    await at(1)
    assert rig.hoist.fault
    await rig.control.reset_fault("hoist", "tester")
    assert not rig.hoist.fault
