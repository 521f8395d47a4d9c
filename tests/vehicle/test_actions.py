"""Each action's work on the hardware, and how actions are checked, paused, cancelled and timed out."""

import math

import pytest

from haulway.drivers.onboard.logs import Reports
from haulway.errors import InputError
from haulway.vehicle.jobs import ActionKind
from haulway.vehicle.plc import Output
from haulway.vehicle.ports import Pose
from tests.vehicle.rig import V3, Rig, action, each_body, each_version, order, rig, virtual

SCRIPTS = {
    "swap": [
        {"action": "pick"},
        {"action": "rotate", "angle": 1.5},
        {"action": "drop"},
    ]
}


async def done(r, kind, **parameters):
    return await r.outcome(await r.instant(kind, **parameters)) == "FINISHED"


@virtual
async def test_pick_and_drop_refuse_what_the_load_forbids():
    r = await rig()
    assert not await done(r, "drop")
    assert await done(r, "pick", loadId=17, height="0.1")
    assert not await done(r, "pick")
    assert not await done(r, "drop", loadId="18")
    assert [(load.load_id, load.height_m) for load in r.forks.loads] == [("17", 0.1)]
    assert await done(r, "drop", loadId="17") and r.state["loads"] == []


@each_body
@virtual
async def test_charging_lasts_until_it_is_ended_or_the_vehicle_drives(body):
    r = await body().start()
    for end in (lambda: done(r, "stopCharging"), lambda: r.send(order([0, 2]))):
        assert await done(r, "startCharging")
        await r.wait(100)
        assert (r.leaf, r.state["batteryState"]["charging"]) == ("Charging", True)
        await end()
        await r.finish()
        assert (r.leaf, r.plc.outputs[Output.ENABLE_CHARGER]) == ("Idle", False)
    assert r.is_at(2) and not any(
        state["driving"] and state["batteryState"]["charging"] for state in r.states
    )


@virtual
async def test_a_charger_that_gives_no_current_times_out_and_is_switched_off():
    r = await rig(timeouts_s={"startCharging": 7})
    r.plc.set = r.plc.outputs.__setitem__
    sent = await r.instant("startCharging")
    await r.wait(6.9)
    assert (r.status(sent), r.plc.outputs[Output.ENABLE_CHARGER]) == ("RUNNING", True)
    await r.wait(0.2)
    assert (r.result(sent), r.plc.outputs[Output.ENABLE_CHARGER]) == ("it did not end within 7 s", False)


@each_body
@virtual
async def test_turns_of_the_vehicle_and_its_table(body):
    r = await body().start()
    for kind, angle, heading, table in (
        ("rotate", 1, 1, 0),
        ("liftRotate", 0.5, 1, 0.5),
        ("rotateKeepLift", -1, -1, 2.5),
    ):
        assert await done(r, kind, angle=angle)
        assert (r.pose.theta, r.forks.table_rad) == pytest.approx((heading, table), abs=0.01)
    assert r.is_at(0) and not r.plc.outputs[Output.HORIZONTAL_LOAD]


@each_body
@virtual
async def test_straight_moves_reach_their_target_through_a_pause(body):
    r = await body().start()
    move = await r.instant("moveStraightWithDistance", distance=-4, speed=0.5)
    await r.wait(3)
    assert await done(r, "startPause") and r.status(move) == "PAUSED"
    await r.instant("stopPause")
    assert await r.outcome(move) == "FINISHED" and r.is_at(-4)
    assert await done(r, "moveStraightToCoor", x=-4, y=2) and r.is_at(-4, 2)
    assert not await done(r, "moveStraightToCoor", x=50, y=2) and r.is_at(-4, 2)


@virtual
async def test_an_instant_move_and_an_order_exclude_each_other():
    r = await rig()
    move = await r.instant("moveStraightWithDistance", distance=5)
    await r.send(order([0, 2]))
    assert r.state["orderId"] == ""
    assert await done(r, "cancelOrder") and r.status(move) == "FAILED"
    await r.send(order([0, 9]))
    assert not await done(r, "rotate", angle=1)
    await r.finish()
    assert r.is_at(9)


@each_body
@pytest.mark.parametrize("kind", ["dockTo", "finePositioning"])
@virtual
async def test_it_docks_at_what_the_scanner_finds_and_backs_out_before_it_drives_on(body, kind):
    r = await body().start()
    r.scanner.stations["S"] = Pose(2, 1, math.pi / 2, "local")
    dock, pick = action(kind, stationName="S"), action("pick")
    await r.send(order([0, 2, 6], actions={1: [dock, pick]}))
    await r.until(lambda: r.leaf == "Loading")
    assert r.is_at(2, 1) and r.pose.theta == pytest.approx(math.pi / 2, abs=0.01)
    await r.until(lambda: r.leaf == "Moving")
    assert r.is_at(2, within=0.05)
    await r.finish()
    assert r.is_at(6)


@virtual
async def test_it_does_not_dock_far_from_its_node():
    r = await rig()
    dock = action("dockTo", x=0, y=3)
    await r.send(order([0], actions={0: [dock]}))
    assert await r.outcome(dock) == "FAILED" and r.is_at(0) and r.errors == ["actionFailed"]


@virtual
async def test_detect_object_and_example_report_what_they_found():
    r = await rig()
    seen, unseen, example = (
        action("detectObject"),
        action("detectObject", objectType="cat"),
        action("example"),
    )
    await r.send(order([0], actions={0: [seen, unseen, example]}))
    await r.finish()
    assert [r.result(each) for each in (seen, unseen, example)] == [
        "pallet",
        "it sees no cat",
        "battery at 100%",
    ]


@pytest.mark.parametrize("part", ["Base", "Load"])
@virtual
async def test_muting_ends_on_request_and_when_a_person_takes_over(part):
    r = await rig()
    muted = f"muted_{part.lower()}"
    assert await done(r, f"muted{part}On") and getattr(r.plc.signals, muted)
    assert await done(r, f"muted{part}Off") and not getattr(r.plc.signals, muted)
    assert await done(r, f"muted{part}On")
    r.plc.switch("manual")
    assert not await done(r, f"muted{part}On") and not getattr(r.plc.signals, muted)


@pytest.mark.parametrize("source", ["LOCAL", "FLEET_CONTROL"])
@virtual
async def test_wait_for_trigger_ends_only_on_its_own_trigger(source):
    r = await rig(V3)
    wait = action("waitForTrigger", triggerType=[source])
    await r.send(order([0, 2], actions={0: [wait]}))

    async def press():
        r.plc.change(start_button=True)
        await r.wait(0.1)
        r.plc.change(start_button=False)

    triggers = {"LOCAL": press, "FLEET_CONTROL": lambda: r.instant("trigger")}
    right = triggers.pop(source)
    await triggers.popitem()[1]()
    await r.wait(1000)
    assert r.status(wait) == "RUNNING" and r.is_at(0)
    await right()
    await r.finish()
    assert r.result(wait) == source and r.is_at(2)


@virtual
async def test_init_position_on_a_node_changes_the_map_as_after_a_lift_ride():
    r = await rig()
    arrive = action("initPosition", x=50, y=0, theta=0, mapId="L2", lastNodeId="n1")
    await r.send(order([0, 2, 53], actions={1: [arrive]}, nodes={2: {"mapId": "L2"}}))
    assert not await done(r, "initPosition", x=9, y=9, theta=0, mapId="local")
    await r.finish()
    assert r.is_at(53) and r.pose.map_id == "L2"


@each_version
@virtual
async def test_requests_are_answered_and_the_factsheet_lists_just_what_it_can_do(version, tmp_path):
    r = Rig(version)
    r.hardware.logs, r.hardware.scanner = Reports(tmp_path), None
    await r.start()
    assert await done(r, "stateRequest") and await done(r, "factsheetRequest")
    _, sheet = r.sent["factsheet"]
    features = sheet["protocolFeatures"]
    listed = {
        each["actionType"] for each in features["mobileRobotActions" if version == V3 else "agvActions"]
    }
    assert {"pick", "logReport"} <= listed and not {"detectObject", "downloadMap"} & listed
    assert ("initializePosition" in listed, "initPosition" in listed) == (version == V3, version != V3)
    assert not any("corridor" in each["parameter"] for each in features["optionalParameters"])
    assert sheet["typeSpecification"].get("supportedZones") == ([] if version == V3 else None)
    report = await r.instant("logReport", reason="odd noise")
    text = (tmp_path / r.result(report)).read_text()
    assert "odd noise" in text and "EnterAuto -> Idle" in text


@virtual
async def test_a_retriable_action_waits_for_retry_or_skip():
    r = await rig(V3)
    first, second = (action("detectObject", objectType=name) | {"retriable": True} for name in ("cat", "dog"))
    await r.send(order([0, 2], actions={0: [first, second]}))
    await r.wait(10)
    assert r.status(first) == "RETRIABLE" and r.is_at(0)
    r.scanner.objects.append("cat")
    assert await done(r, "retry", actionId=first["actionId"])
    await r.wait(10)
    assert await done(r, "skipRetry", actionId=second["actionId"])
    await r.finish()
    assert (r.status(first), r.status(second)) == ("FINISHED", "FAILED")
    clear = await r.instant("clearInstantActions")
    assert [each["actionId"] for each in r.state["instantActionStates"]] == [clear["actionId"]]


@virtual
async def test_shutdown_is_obeyed_only_when_idle():
    r = await rig(V3)
    await r.send(order([0, 2]))
    assert not await done(r, "shutdown") and not r.vehicle.asked_to_shut_down.is_set()
    await r.finish()
    r.plc.switch("manual")
    assert not await done(r, "shutdown") and not r.vehicle.asked_to_shut_down.is_set()
    r.plc.switch("automatic")
    assert await done(r, "shutdown") and r.vehicle.asked_to_shut_down.is_set()


@virtual
async def test_a_script_runs_its_steps_once_each_through_a_stop():
    r = await rig(scripts=SCRIPTS)
    script = await r.instant("script", name="swap")
    await r.until(lambda: r.pose.theta > 0.5)
    r.plc.press("bumper")
    await r.wait(5)
    assert (r.status(script), len(r.forks.loads)) == ("PAUSED", 1)
    await r.release_stop()
    assert await r.outcome(script) == "FINISHED"
    assert (r.pose.theta, r.forks.loads, r.visited.count("Loading")) == (pytest.approx(1.5), (), 1)


@pytest.mark.parametrize("parameters", [{}, {"name": ""}, {"name": "print(1)"}, {"name": SCRIPTS["swap"]}])
@virtual
async def test_a_message_can_only_name_a_script(parameters):
    r = await rig(scripts=SCRIPTS)
    assert not await done(r, "script", **parameters)
    assert r.errors == ["instantActionError"] and r.visited[-1] == "Idle"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scripts": {"s": [{"action": "script", "name": "s"}]}}, "cannot run the action 'script'"),
        ({"scripts": {"s": [{"action": "pick"}, {"action": "rotate"}]}}, "step 2: .*angle"),
        ({"scripts": {"s": [{"action": "pick", "hight": 1}]}}, "no parameter 'hight'"),
        ({"timeouts_s": {"pik": 1}}, "timeouts_s.pik"),
    ],
)
@virtual
async def test_a_faulty_config_is_refused_at_the_start(settings, cause):
    with pytest.raises(InputError, match=cause):
        await rig(**settings)


@virtual
async def test_a_cancelled_pick_has_moved_nothing():
    r = await rig()
    pick = action("pick")
    await r.send(order([0], actions={0: [pick]}))
    await r.wait(2)
    assert await done(r, "cancelOrder")
    await r.wait(10)
    assert (r.status(pick), r.forks.loads, r.leaf) == ("FAILED", (), "Idle")


@virtual
async def test_a_makers_action_that_crashes_fails_alone():
    r = await Rig().start(more_actions=[ActionKind("beep", "Beeps.", lambda job: 1 / 0)])
    beep = action("beep")
    await r.send(order([0, 2], actions={0: [beep]}))
    await r.finish()
    assert "ZeroDivisionError" in r.result(beep) and r.is_at(2)


@virtual
async def test_a_reused_id_is_obeyed_from_a_sender_that_trims_its_timestamps():
    r = await rig()
    pause, resume = action("startPause", "NONE"), action("stopPause", "NONE")
    for sent, seconds in ((pause, "04.9"), (resume, "05"), (pause, "05.1"), (resume, "05.12")):
        await r.raw(
            "instantActions", r.stamp({"actions": [sent], "timestamp": f"2030-01-01T00:00:{seconds}Z"})
        )
        assert r.state["paused"] == (sent is pause)


@virtual
async def test_a_pause_or_cancel_under_a_reused_id_is_obeyed_each_time():
    r = await rig()
    pause, resume, cancel = (action(kind, "NONE") for kind in ("startPause", "stopPause", "cancelOrder"))
    for name in ("o1", "o2"):
        await r.send(order([r.pose.x, 100], name=name))
        for sent, leaf in ((pause, "Paused"), (resume, "Moving"), (cancel, "Idle"), (cancel, "Idle")):
            await r.instant(sent)
            await r.wait(3)
            assert (r.leaf, r.status(sent), r.errors) == (leaf, "FINISHED", [])
    await r.instant(action("startCharging") | {"actionId": pause["actionId"]})
    assert r.leaf == "Charging"
