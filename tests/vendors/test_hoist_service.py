import pytest

from haulway.drivers.services import messages
from haulway.sim.clock import run_virtual
from tests.plc.rig import at, drop, pick
from tests.vendors.rig import Rig, hoist_text


async def carrying():
    rig = Rig(hoist_text()).start()
    await rig.online()
    rig.plant.put_by_hand("P1", "L2")
    rig.desk.direct("hoist", pick("L2"), drop("L3"))
    rig.journal.commit()
    return rig


async def delivered_once(rig):
    await rig.finished()
    assert [place for place, _ in rig.moves] == ["hoist", "L3"]
    assert not rig.bad_news
    assert not rig.gate.system_latches()


def test_a_trip_takes_the_time_of_its_physics_and_no_more():
    async def main():
        rig = await carrying()
        began_s = rig.plant.now_s()
        await rig.finished()
        assert [(place, at_s - began_s) for place, at_s in rig.moves] == [("hoist", 19), ("L3", 38)]

    run_virtual(main())


@pytest.mark.parametrize("moment_s", [0, 4.5, 9, 14, 19, 28, 33, 38])
@pytest.mark.parametrize("event", ["crash", "service restart", "stop"])
def test_nothing_that_happens_in_any_turn_repeats_a_transfer(event, moment_s):
    async def main(turns):
        rig = await carrying()
        await at(moment_s, turns)
        if event == "crash":
            rig.crash()
            rig.start()
        elif event == "stop":
            assert (await rig.gate.stop_all()).proved
            rig.plant.checks.stop_confirmed(["hoist"])
            await at(100)
            rig.plant.checks.resumed()
            await rig.gate.resume("tester")
        else:
            rig.simulator.plc.restart()
        await delivered_once(rig)

    for turns in range(14):
        run_virtual(main(turns))


@pytest.mark.parametrize("seed", range(20))
def test_lost_and_repeated_messages_repeat_no_transfer(seed):
    async def main():
        rig = await carrying()
        rig.stage.disturb(lose=0.5, repeat=0.25, seed=seed)
        await delivered_once(rig)

    run_virtual(main())


def test_a_fault_is_reset_through_the_service():
    async def main():
        rig = await carrying()
        await at(14)
        rig.hardware.lifts["hoist"].break_down(7)
        await at(1)
        assert rig.desk.reports["hoist"].why == "has fault 7"
        await rig.carrier.reset_fault("tester")
        await delivered_once(rig)

    run_virtual(main())


@pytest.mark.parametrize("unanswered", [messages.FREE, messages.DISPATCH])
def test_a_stop_waits_behind_no_request_that_is_unanswered(unanswered):
    async def main():
        rig = Rig(hoist_text()).start()
        await rig.online()
        receive, car = rig.simulator.receive, rig.hardware.lifts["hoist"]

        def losing(path, body):
            reply = receive(path, body)
            return None if path == unanswered and car.moving else reply

        rig.simulator.receive = losing
        rig.desk.direct("hoist", pick("L3"))
        await at(0.1)
        assert car.moving
        stop = rig.gate.stop_all()
        await at(0.1)
        assert not car.moving
        assert (await stop).proved

    run_virtual(main())


def test_a_stop_is_sent_until_it_arrives_although_the_service_shows_no_state():
    async def main():
        rig = Rig(hoist_text(floor_s=500)).start()
        await rig.online()
        rig.desk.direct("hoist", pick("L3"))
        await at(1)
        answer, car = rig.simulator.answer, rig.hardware.lifts["hoist"]
        rig.simulator.answer = lambda path, body: b"?" if path == messages.FREE else answer(path, body)
        rig.connect(False)
        await at(1)
        stop = rig.gate.stop_all()
        await at(3)
        assert car.moving
        rig.connect(True)
        assert not (await stop).proved
        assert not car.moving

    run_virtual(main())
