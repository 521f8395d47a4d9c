"""What holds for every vendor's fleet, and then what is particular to one. All on lines in memory."""

import asyncio

import pytest

from haulway.safety import SystemState
from haulway.sim.clock import run_virtual
from tests.plc.rig import at
from tests.vendors.rig import FLEETS, Rig, fleet_text, virtual

every_fleet = pytest.mark.parametrize("driver", FLEETS)
with_a_server = pytest.mark.parametrize("driver", ["hikrobot", "http"])
MOMENTS_S = [0, 15, 30, 35, 40, 55, 70, 75, 80]  # of pallet 2: within and at the ends of its four steps


def delivered(rig, *numbers):
    assert rig.plant.where == {f"P{number}": f"B{number}" for number in numbers}
    assert len(rig.moves) == 2 * len(numbers)
    assert not rig.plant.checks.violations


@every_fleet
@virtual
async def test_a_transport_takes_its_own_time_and_frees_its_source_at_the_pick(rig):
    began_s = rig.plant.now_s()
    rig.carry(2)
    await at(41)
    assert rig.desk.news == [("handled", "2p")]
    await rig.finished()
    assert [(place, at_s - began_s) for place, at_s in rig.moves] == [("agv-1", 40), ("B2", 80)]
    await at(1)
    assert not rig.disk["vendor.transport"]


@every_fleet
@pytest.mark.parametrize("moment_s", MOMENTS_S[:-1])
@virtual
async def test_a_stop_anywhere_is_proved_and_the_transport_goes_on_after_resume(rig, moment_s):
    rig.carry(2)
    await at(moment_s)
    assert (await rig.gate.stop_all()).proved
    assert not any(robot.moving for robot in rig.robots)
    rig.plant.checks.stop_confirmed(["agv"])
    await at(3000)
    rig.plant.checks.resumed()
    await rig.gate.resume("tester")
    await rig.finished()
    delivered(rig, 2)
    assert not rig.bad_news and not rig.desk.alarm_kinds


@every_fleet
@pytest.mark.parametrize("down_s", [0, 200])
@pytest.mark.parametrize("moment_s", [0, 35, 40, 80])
def test_a_server_crash_in_any_turn_creates_no_transport_twice(driver, moment_s, down_s):
    async def main(turns):
        rig = Rig(fleet_text(driver)).start()
        await rig.online()
        rig.carry(2)
        rig.journal.commit()
        await at(moment_s, turns)
        rig.crash()
        await at(down_s)
        rig.start()
        await rig.finished()
        delivered(rig, 2)
        assert not rig.bad_news
        assert rig.gate.state is not SystemState.LATCHED

    for turns in range(0, 40, 1 if moment_s == 0 else 5):
        run_virtual(main(turns))


@every_fleet
@pytest.mark.parametrize("seed", range(8))
@virtual
async def test_lost_and_repeated_messages_create_no_transport_twice(rig, seed):
    losses = rig.stage.disturb(lose=0.3, repeat=0.2, seed=seed)
    for number in range(1, 7):
        rig.carry(number)
    await rig.finished()
    delivered(rig, *range(1, 7))
    assert not rig.bad_news
    assert all(losses.counts.values())


@every_fleet
@virtual
async def test_a_stop_over_a_cut_link_reaches_the_fleet_after_a_restart(rig):
    rig.carry(2)
    await at(5)
    rig.connect(False)
    stopping = rig.gate.stop_all()
    await at(1)
    rig.crash()
    stopping.cancel()
    rig.connect(True)
    rig.start()
    await at(5)
    assert not any(robot.moving for robot in rig.robots)


@every_fleet
@virtual
async def test_a_transport_can_be_recalled_only_until_it_has_left(rig):
    rig.journal.set_writable(False)
    rig.carry(1)
    await at(1)
    assert rig.carrier.recall("1p")
    rig.journal.set_writable(True)
    rig.gate.reconsider()
    await at(100)
    assert not rig.moves
    rig.desk.direct("agv")
    rig.carry(2)
    await at(1)
    assert not rig.carrier.recall("2p")


@every_fleet
@virtual
async def test_a_transport_that_a_person_has_settled_is_never_carried_out(rig):
    rig.carry(2)
    await at(5)
    await rig.gate.stop_all()
    rig.desk.direct("agv")
    await at(5)
    await rig.gate.resume("tester")
    await at(500)
    assert not rig.moves
    assert not rig.disk["vendor.transport"]


@every_fleet
@virtual
async def test_a_transport_without_a_pallet_is_refused(rig):
    rig.carry(2, place=False)
    rig.plant.put_by_hand("P2", "A2")
    rig.plant.take_by_hand("P2")
    await rig.finished()
    assert rig.desk.news == [("refused", "2p")]


@every_fleet
@virtual
async def test_a_destination_that_a_person_has_filled_raises_an_alarm_and_is_waited_for(rig):
    rig.carry(2)
    await at(50)
    rig.plant.put_by_hand("X", "B2")
    await at(700)
    assert rig.desk.alarm_kinds == {"transport_overdue"}
    rig.plant.take_by_hand("X")
    await rig.finished()
    await at(1)
    delivered(rig, 2)
    assert not rig.desk.alarm_kinds


@every_fleet
@virtual
async def test_one_broken_robot_raises_an_alarm_and_the_others_work_on(rig):
    rig.robots[0].set(fault=True)
    await at(1)
    rig.carry(1)
    await rig.finished()
    assert rig.moves[0][0] == "agv-2"
    assert rig.desk.alarm_kinds == {"robot_trouble"}
    rig.robots[1].set(fault=True)
    await at(1)
    assert rig.desk.reports["agv"].why == "has no robot that can work"


@with_a_server
@virtual
async def test_a_resume_leaves_a_robot_paused_that_someone_else_had_paused(rig):
    rig.robots[0].set(paused=True)
    await at(1)
    await rig.gate.stop_all()
    await rig.gate.resume("tester")
    await at(1)
    assert [robot.paused for robot in rig.robots] == [True, False]
    assert rig.desk.alarm_kinds == {"robots_paused"}


@with_a_server
@pytest.mark.parametrize("turns", range(0, 30, 2))
@virtual
async def test_a_stop_right_behind_a_resume_does_not_take_its_own_pause_for_someone_elses(rig, turns):
    rig.carry(2)
    await at(5)
    for _ in range(2):
        assert (await rig.gate.stop_all()).proved
        assert not rig.robots[0].moving
        await rig.gate.resume("tester")
        await at(0, turns)
    await rig.finished()


@with_a_server
@virtual
async def test_a_robot_that_is_resumed_behind_a_hold_is_paused_again(rig):
    rig.carry(2)
    await at(5)
    await rig.gate.stop_all()
    rig.robots[0].set(paused=False)
    await at(3)
    assert not rig.robots[0].moving


@with_a_server
@virtual
async def test_a_transport_that_is_cancelled_at_the_server_is_in_doubt(rig):
    rig.carry(2)
    await at(50)
    depot = rig.simulator.depots["agv"]
    depot.cancel(depot.orders["2p"])
    await at(1)
    assert rig.bad_news == [("in doubt", "2d")]


@pytest.mark.parametrize("reply_lost", [False, True])
def test_a_transport_that_an_rcs_has_done_and_forgotten_is_not_sent_again(reply_lost):
    async def main():
        rig = Rig(fleet_text("hikrobot")).start()
        await rig.online()
        depot = rig.simulator.depots["agv"]
        if reply_lost:
            depot.on_change.append(lambda: rig.crash() if not rig.gate.closed else None)
        rig.carry(2)
        await at(1)
        rig.crash()
        depot.on_change[1:] = []
        await at(1000)
        depot.forget()
        rig.plant.take_by_hand("P2")
        rig.plant.put_by_hand("next", "A2")
        rig.start()
        await at(1000)
        assert rig.plant.where == {"next": "A2"}
        assert rig.bad_news == [("in doubt", "2p")]

    run_virtual(main())


@pytest.mark.parametrize("moment_s", MOMENTS_S)
def test_a_seer_vehicle_that_restarts_is_judged_by_its_jack(moment_s):
    async def main():
        rig = Rig(fleet_text("seer")).start()
        await rig.online()
        rig.carry(2)
        await at(moment_s)
        rig.connect(False)
        await at(0.1)
        rig.simulator.restart()
        rig.connect(True)
        await rig.finished()
        delivered(rig, 2)
        assert not rig.bad_news

    run_virtual(main())


def test_a_seer_vehicle_without_a_jack_that_is_stopped_at_its_station_leaves_the_pallet_in_doubt():
    async def main(moment_s):
        rig = Rig(fleet_text("seer", options="jack = false")).start()
        await rig.online()
        rig.carry(2)
        await at(moment_s)
        await rig.gate.stop_all()
        await rig.gate.resume("tester")
        await at(200)
        return rig.desk.news

    assert run_virtual(main(15)) == [("handled", "2p"), ("handled", "2d")]
    assert run_virtual(main(35)) == [("in doubt", "2p")]


def test_a_seer_vehicle_that_fails_on_its_way_hands_over_and_a_silent_one_leaves_a_stop_unproved():
    async def main():
        rig = Rig(fleet_text("seer")).start()
        await rig.online()
        rig.carry(2)
        await at(5)
        rig.robots[0].set(fault=True)
        await at(5)
        rig.simulator.set_connected(False)
        await rig.finished()
        assert [place for place, _ in rig.moves] == ["agv-2", "B2"]
        assert not (await rig.gate.stop_all()).proved

    run_virtual(main())


def test_a_seer_vehicle_goes_home_after_its_work_and_is_called_off_the_way():
    async def main():
        rig = Rig(fleet_text("seer", robots=1).replace('"agv-1"', '"agv-1", home = "LM9"')).start()
        await rig.online()
        await asyncio.sleep(100)
        rig.carry(1)
        await rig.finished()
        await at(1)
        assert rig.robots[0].moving
        rig.carry(2)
        await rig.finished()
        await at(100)
        assert rig.robots[0].station == "LM9"
        delivered(rig, 1, 2)

    run_virtual(main())
