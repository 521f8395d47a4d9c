"""Stops, faults and the mode switch, on the vehicle with the real path follower and drive gate."""

import pytest
from msgspec.structs import replace

from haulway.sim.agv_parts import READY
from haulway.vehicle.modes import HandleMode
from haulway.vehicle.plc import Output, Signals
from haulway.vehicle.plc_parts import PlcLift
from haulway.vehicle.ports import STILL, Pose
from tests.vehicle.rig import V3, V20, V21, Rig, WheeledRig, action, each_body, order, virtual, wheeled

STOP_INPUTS = ["emergency", "bumper", "front_field", "back_field", "front_tim_field", "stop_button"]


async def under_way(version=V21, body=WheeledRig):
    r = await body(version).start()
    r.pick = action("pick")
    await r.send(order([0, 5, 10, 15], base=2, actions={2: [r.pick]}))
    await r.wait(3)
    assert r.state["driving"]
    return r


async def stands(r, seconds=5):
    before = r.pose
    await r.wait(seconds)
    return r.pose == before and not r.state["driving"]


@pytest.mark.parametrize("signal", STOP_INPUTS)
@virtual
async def test_a_stop_holds_until_start_is_pressed_and_the_order_then_goes_on(signal):
    r = await under_way()
    r.plc.change(**{signal: True})
    assert (r.leaf, r.drive.commanded, r.drive.enabled) == ("Stop", STILL, False)
    await r.release_stop()
    assert await stands(r) and r.errors == ["stopped"]
    assert r.state["safetyState"] == {"eStop": "MANUAL", "fieldViolation": "field" in signal}
    r.plc.change(**{signal: False})
    assert await stands(r) and r.leaf == "Stop"
    await r.release_stop()
    assert r.visited[-3:] == ["Stop", "Standby", "Moving"] and r.drive.enabled
    assert await r.outcome(r.pick) == "FINISHED"
    assert r.is_at(10) and (r.errors, r.state["safetyState"]["eStop"]) == ([], "NONE")


@pytest.mark.parametrize("pressed", ["before it is clear", "in the scan in which it clears"])
@virtual
async def test_a_start_button_that_is_held_down_releases_nothing(pressed):
    r = await under_way()
    r.plc.change(bumper=True)
    r.plc.change(start_button=pressed == "before it is clear")
    r.plc.change(bumper=False, start_button=True)
    await r.wait(0.1)
    assert await stands(r) and r.leaf == "Stop"
    r.plc.change(start_button=False)
    assert r.leaf == "Stop"
    r.plc.change(start_button=True)
    assert r.leaf == "Moving"


@virtual
async def test_a_stop_pauses_a_pick_and_returns_into_it():
    r = await under_way()
    await r.until(lambda: r.leaf == "Loading")
    r.plc.change(emergency=True)
    await r.wait(200)  # longer than its time-out, which counts only while it runs
    assert (r.status(r.pick), r.state["loads"]) == ("PAUSED", [])
    r.plc.change(emergency=False)
    await r.release_stop()
    assert r.visited[-3:] == ["Stop", "Standby", "Loading"]
    assert await r.outcome(r.pick) == "FINISHED"


@virtual
async def test_an_order_that_comes_during_a_stop_waits_for_start():
    r = await wheeled()
    r.plc.press("bumper")
    await r.send(order([0, 2]))
    assert r.state["orderId"] == "o1" and await stands(r)
    await r.release_stop()
    await r.finish()
    assert r.is_at(2)


@virtual
async def test_a_lost_plc_link_is_a_stop_and_its_return_starts_nothing():
    r = await under_way()
    r.plc.update(Signals())
    assert (r.leaf, r.drive.commanded) == ("Stop", STILL)
    r.plc.update(replace(READY, start_button=True))
    await r.wait(0.1)
    assert await stands(r)
    r.plc.update(READY)
    await r.release_stop()
    assert await r.outcome(r.pick) == "FINISHED"


@pytest.mark.parametrize(
    ("missed", "leaf"),
    [
        ({"bumper": True}, "Stop"),
        ({"switch_automatic": False, "switch_manual": True}, "Manual"),
        ({"lifted_up": True}, "Fault"),
    ],
)
@virtual
async def test_the_backup_monitor_catches_a_missed_event_within_its_period(missed, leaf):
    r = await under_way()
    r.plc.signals = replace(r.plc.signals, **missed)
    await r.wait(0.201)
    assert r.leaf == leaf


@virtual
async def test_the_backup_monitor_respects_the_handle_but_still_stops():
    r = await wheeled()
    await r.handle(5, mode=HandleMode.MAINTENANCE)
    assert r.leaf == "Service"
    r.plc.signals = replace(r.plc.signals, emergency=True)
    await r.wait(0.201)
    assert r.leaf == "Stop"


@virtual
async def test_the_drive_gate_stops_the_wheels_even_if_the_statechart_hears_nothing():
    r = await WheeledRig().start(monitor=False)
    await r.send(order([0, 10]))
    await r.wait(3)
    r.plc.signals = replace(r.plc.signals, front_field=True)
    await r.wait(0.021)
    assert (r.leaf, r.drive.commanded) == ("Moving", STILL)


@each_body
@pytest.mark.parametrize(
    ("version", "switch"), [(V20, "manual"), (V21, "manual"), (V21, "service"), (V3, "service")]
)
@virtual
async def test_a_person_who_takes_over_clears_the_order(version, switch, body):
    r = await under_way(version, body)
    r.plc.switch(switch)
    await r.wait(3)
    assert (r.state["operatingMode"], r.state["nodeStates"]) == (switch.upper(), [])
    assert (r.state["orderId"], r.state["lastNodeId"], r.status(r.pick)) == ("o1", "", "FAILED")
    r.plc.switch("automatic")
    await r.send(order([10, 15], first=2, update=1))
    assert await stands(r) and (r.leaf, r.state["operatingMode"]) == ("Idle", "AUTOMATIC")


@each_body
@pytest.mark.parametrize("pushed_to", [None, 1.0, 7.0])
@virtual
async def test_under_3_0_it_keeps_the_order_and_resumes_anywhere_on_its_base(body, pushed_to):
    r = await under_way(V3, body)
    r.plc.switch("manual")
    await r.wait(3)
    assert await stands(r) and (r.state["operatingMode"], len(r.state["nodeStates"])) == ("INTERVENED", 3)
    if pushed_to:
        r.navigation.relocate(Pose(pushed_to, 0.05, 0.1, "local"))
    r.plc.switch("automatic")
    assert r.visited[-2:] == ["Manual", "Moving"]
    assert await r.outcome(r.pick) == "FINISHED"
    assert r.is_at(10, within=0.03) and r.errors == []


@each_body
@pytest.mark.parametrize("pushed_to", [(4, 1), (12, 0)])
@virtual
async def test_under_3_0_it_gives_up_the_order_if_it_was_moved_off_its_base(body, pushed_to):
    r = await under_way(V3, body)
    r.plc.switch("manual")
    await r.wait(3)
    r.navigation.relocate(Pose(*pushed_to, 0, "local"))
    r.plc.switch("automatic")
    assert await stands(r)
    emptied = next(state for state in r.states[1:] if not state["nodeStates"])
    assert (emptied["operatingMode"], r.status(r.pick, emptied)) == ("MANUAL", "FAILED")
    assert (r.leaf, r.state["operatingMode"]) == ("Idle", "AUTOMATIC") and "Recovering" in r.visited


def signals(**wrong):
    return lambda r, on: r.plc.update(replace(READY, **wrong) if on else READY)


FAULTS = {
    "two switch positions": (signals(switch_manual=True), "safetyFault"),
    "lift up and down": (signals(lifted_up=True), "safetyFault"),
    "motor not ready": (signals(left_motor_ready=False), "driverFault"),
    "lift motor not ready": (signals(lift_motor_ready=False), "peripheralsFault"),
    "blocked wheels": (lambda r, on: setattr(r.drive, "blocked", on), "driverFault"),
    "silent drive": (lambda r, on: setattr(r.drive, "answers", not on), "communicationFault"),
    "lost position": (lambda r, on: setattr(r.drive, "localized", not on), "localizationFault"),
    "empty battery": (lambda r, on: r.battery.set_percent(0 if on else 50), "batteryFault"),
}


@pytest.mark.parametrize("name", FAULTS)
@virtual
async def test_a_fault_is_left_by_reset_and_then_start(name):
    cause, reported = FAULTS[name]
    r = await under_way()
    cause(r, True)
    await r.until(lambda: r.leaf == "Fault", 6)
    await r.wait(0.3)
    assert (r.state["errors"][0]["errorType"], r.state["errors"][0]["errorLevel"]) == (reported, "FATAL")
    assert not r.drive.enabled
    cause(r, False)
    await r.release_stop()
    assert r.leaf == "Fault"
    r.plc.press("reset_button")
    await r.wait(0.3)
    assert await stands(r) and r.leaf == "Stop"
    await r.release_stop()
    assert await r.outcome(r.pick) == "FINISHED"
    assert r.is_at(10) and r.errors == [] and "Recovering" in r.visited


@virtual
async def test_reset_does_not_leave_a_fault_whose_cause_remains():
    r = await wheeled()
    r.plc.change(lifted_up=True)
    await r.leave_fault()
    assert r.leaf == "Fault"


@virtual
async def test_a_load_that_vanishes_from_the_raised_lift_is_a_fault():
    r = await under_way()
    r.plc.change(lifted_up=True, lifted_down=False, has_load=True)
    r.plc.change(has_load=False)
    await r.wait()
    assert r.errors == ["shelfFault"]


@virtual
async def test_a_lost_vehicle_takes_no_order_until_it_is_told_where_it_is():
    r = await wheeled()
    r.drive.localized = False
    await r.wait(0.201)
    assert r.errors == ["localizationError"] and not r.state["agvPosition"]["positionInitialized"]
    await r.send(order([0, 2]))
    assert r.state["orderId"] == ""
    await r.instant("initPosition", x=7, y=0, theta=0, mapId="local", lastNodeId="dock")
    assert r.state["lastNodeId"] == "dock"
    await r.send(order([7, 9]))
    await r.finish()
    assert r.is_at(9) and r.errors == []


@each_body
@virtual
async def test_the_safety_speed_limits_the_drive(body):
    r = await under_way(body=body)
    for level, speed_m_s in ((0, 0.24), (2, 0.72), (99, 0.24)):
        r.plc.change(safety_speed=level)
        await r.wait(2)
        assert r.navigation.velocity().forward_m_s == pytest.approx(speed_m_s, abs=0.01)


@virtual
async def test_it_starts_up_in_the_mode_of_the_switch_once_the_plc_answers():
    r = Rig(V3)
    r.plc.signals = Signals()
    await r.start()
    await r.send(order([0, 2]))
    assert (r.leaf, r.state["operatingMode"], r.state["orderId"]) == ("Initializing", "STARTUP", "")
    assert r.plc.outputs[Output.SYSTEM_STATE].name == "INIT"
    r.plc.update(replace(READY, switch_automatic=False))  # between two positions
    assert r.visited == ["Standby", "Manual"]


@virtual
async def test_shutdown_brakes_before_it_says_offline():
    r = await under_way()
    await r.vehicle.shutdown()
    await r.wait()
    assert r.visited[-2:] == ["Shutting_Down", "Standby"] and not r.drive.enabled
    assert (r.state["driving"], r.status(r.pick)) == (False, "FAILED")
    assert r.sent["connection"][-1]["connectionState"] == "OFFLINE"


@virtual
async def test_it_does_not_drive_on_after_a_lift_that_stuck_half_way():
    r = WheeledRig(timeouts_s={"pick": 5})
    r.hardware.load_handler = PlcLift(r.plc)
    await r.start()
    pick = action("pick")
    await r.send(order([0, 4], actions={0: [pick]}))
    r.plc.change(lifted_down=False)
    assert await r.outcome(pick) == "FAILED"
    await r.leave_fault()
    assert await stands(r) and r.is_at(0) and "loads" not in r.state
    assert r.errors == ["actionFailed", "shelfFault"] and not r.plc.outputs[Output.LIFT_UP]
    r.plc.change(lifted_down=True)
    await r.leave_fault()
    await r.finish()
    assert r.is_at(4)


@each_body
@virtual
async def test_it_takes_no_order_while_it_rolls_out_of_a_cleared_one(body):
    r = await under_way(body=body)
    r.plc.switch("manual")
    r.plc.switch("automatic")
    await r.send(order([r.pose.x], name="o2"))
    assert (r.state["orderId"], r.errors) == ("o1", ["orderError"])
