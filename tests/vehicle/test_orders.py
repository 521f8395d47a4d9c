"""Taking, stitching, driving, pausing and cancelling orders, as fleet control sees it."""

import math
from itertools import pairwise

import pytest

from haulway.vehicle.ports import Fault
from tests.vehicle.rig import (
    HANDLING_S,
    V3,
    V20,
    V21,
    Rig,
    action,
    each_body,
    each_version,
    order,
    rig,
    virtual,
)


@each_version
@each_body
@virtual
async def test_an_order_from_a_over_a_pick_at_b_to_a_drop_at_c(version, body):
    r = await body(version).start()
    pick, drop = action("pick", loadId="P1", loadType="EPAL"), action("drop")
    await r.send(order([0, 4, (4, 3)], actions={1: [pick], 2: [drop]}))
    assert (r.leaf, r.state["lastNodeId"], r.status(pick)) == ("Moving", "n0", "WAITING")
    assert [node["nodeId"] for node in r.state["nodeStates"]] == ["n1", "n2"]
    await r.until(lambda: r.leaf == "Loading")
    assert r.is_at(4) and (r.state["driving"], r.state["loads"], r.status(pick)) == (False, [], "RUNNING")
    assert await r.outcome(pick) == "FINISHED"
    assert r.state["loads"] == [{"loadId": "P1", "loadType": "EPAL"}]
    await r.finish()
    assert r.is_at(4, 3) and (r.status(drop), r.state["loads"], r.errors) == ("FINISHED", [], [])
    assert (r.state["lastNodeSequenceId"], r.state["nodeStates"], r.state["edgeStates"]) == (4, [], [])
    assert " ".join(r.visited) == (
        "Standby Idle Moving Docking Docked Loading Docked Undocking Docking "
        "Moving Docking Docked Unloading Docked Idle"
    )


@each_version
@each_body
@virtual
async def test_it_waits_at_the_end_of_its_base_and_an_update_releases_the_horizon(version, body):
    r = await body(version).start()
    await r.send(order([0, 3, 6, 9], base=1))
    await r.wait(30)
    assert r.is_at(3) and r.state["newBaseRequest"] and not r.state["driving"]
    assert [node["released"] for node in r.state["nodeStates"]] == [False, False]
    await r.send(order([3, 6, 9], first=1, update=1))  # it starts at the base's end, not at the horizon's
    await r.finish()
    assert r.is_at(9) and (r.errors, r.state["orderUpdateId"]) == ([], 1)


@virtual
async def test_an_update_replaces_or_drops_the_horizon_with_its_actions():
    r = await rig()
    dropped = action("pick")
    await r.send(order([0, 3, 6], base=1, actions={2: [dropped]}))
    assert r.status(dropped) == "WAITING"
    await r.send(order([3, (3, 5)], first=1, update=1, base=1))
    assert r.status(dropped) is None
    await r.wait(30)
    await r.send(order([3, 9], name="o2"))
    assert r.errors == ["orderUpdateError"]  # a waiting horizon is an order
    await r.send(order([3], first=1, update=5))
    await r.send(order([3, 9], name="o2"))
    await r.finish()
    assert r.is_at(9) and r.errors == []


@each_version
@pytest.mark.parametrize("update_after_s", [0.1, 5, 30])
@virtual
async def test_an_action_on_the_stitching_node_is_listed_and_run_once(version, update_after_s):
    r = await rig(version)
    pick = action("pick")
    await r.send(order([0, 2], actions={1: [pick]}))
    await r.wait(update_after_s)
    await r.send(order([2, 4], first=1, update=1, actions={1: [pick]}))
    await r.finish()
    assert [each["actionStatus"] for each in r.state["actionStates"]] == ["FINISHED"]
    assert r.is_at(4) and r.visited.count("Loading") == 1


@each_version
@virtual
async def test_a_node_appended_in_place_adds_actions_without_moving(version):
    r = await rig(version)
    await r.send(order([0, 2]))
    await r.finish()
    pick, since = action("pick"), len(r.states)
    await r.send(order([2, 2], first=1, update=1, actions={2: [pick]}))
    assert r.status(pick) == "RUNNING"
    await r.finish()
    assert not any(state["driving"] for state in r.states[since:])


def changed(message, path, value):
    *steps, last = path
    part = message
    for step in steps:
        part = part[step]
    part[last] = value
    return message


def update(**more):
    return order([4, 8], first=1, update=3, **more)


def on_edge(**fields):
    return update(edges={2: fields})


STRAY = {"degree": 1, "knotVector": [0, 0, 1, 1], "controlPoints": [{"x": 4, "y": 0}, {"x": 8, "y": 5}]}
BAD_ACTION, UNSUPPORTED = ("orderError", "INVALID_ORDER_ACTION"), ("orderError", "UNSUPPORTED_PARAMETER")
INVALID, NO_ROUTE = ("validationError", "VALIDATION_FAILURE"), ("noRouteError", "NO_ROUTE_TO_TARGET")
REJECTIONS = {
    "wrong type": (changed(update(), ("nodes", 1, "released"), "yes"), INVALID),
    "an edge missing": (changed(update(), ("edges",), []), INVALID),
    "released edge to an unreleased node": (changed(update(), ("nodes", 1, "released"), False), INVALID),
    "sequence gap": (changed(update(), ("nodes", 1, "sequenceId"), 8), INVALID),
    "an actionId twice": (update(actions={2: [action("pick")] * 2}), INVALID),
    "trajectory misses its node": (on_edge(trajectory=STRAY), INVALID),
    "bad knots": (on_edge(trajectory=STRAY | {"knotVector": [0, 1]}), INVALID),
    "corridor": (on_edge(corridor={"leftWidth": 1, "rightWidth": 1}), UNSUPPORTED),
    "direction": (on_edge(direction="left"), UNSUPPORTED),
    "sideways": (on_edge(orientation=1.57), UNSUPPORTED),
    "zones": (update() | {"zoneSetId": "z"}, UNSUPPORTED),
    "unknown action": (update(actions={2: [action("fly")]}), BAD_ACTION),
    "instant action on a node": (update(actions={2: [action("cancelOrder")]}), BAD_ACTION),
    "pick while driving": (update(actions={2: [action("pick", "NONE")]}), BAD_ACTION),
    "bad parameter": (update(actions={2: [action("rotate", angle="nan")]}), BAD_ACTION),
    "unknown map": (update(nodes={2: {"mapId": "L9"}}), ("orderError", "UNKNOWN_MAP_ID")),
    "no position": (changed(update(), ("nodes", 1, "nodePosition"), None), NO_ROUTE),
    "no speed": (on_edge(maxSpeed=0, maximumSpeed=0), NO_ROUTE),
    "too low": (on_edge(maxHeight=0.1, maximumMobileRobotHeight=0.1), NO_ROUTE),
    "too many nodes": (order(range(4, 1005), first=1, update=3), ("orderError", "INSUFFICIENT_MEMORY")),
    "another order": (order([0, 1], name="o2"), ("orderUpdateError", "OTHER_ORDER_ACTIVE")),
    "older update": (order([4, 8], first=1, update=1), ("orderUpdateError", "OUTDATED_ORDER_UPDATE")),
    "not at the base's end": (order([8, 9], first=2, update=3), ("orderUpdateError", "INVALID_ORDER_UPDATE")),
}


@each_version
@pytest.mark.parametrize("case", REJECTIONS)
@virtual
async def test_a_rejection_has_its_error_and_leaves_the_order_alone(version, case):
    message, (old, new) = REJECTIONS[case]
    r = await rig(version)
    await r.send(order([0, 4, 8], base=1))
    await r.send(order([4, 8], first=1, update=2, base=1))
    before = r.state
    await r.send(message)
    (error,) = r.state["errors"]
    level = {"UNSUPPORTED_PARAMETER": "CRITICAL", "INSUFFICIENT_MEMORY": "URGENT"}.get(new, "WARNING")
    assert (error["errorType"], error["errorLevel"]) == ((new, level) if version == V3 else (old, "WARNING"))
    references = {each["referenceKey"]: each["referenceValue"] for each in error["errorReferences"]}
    assert references.items() >= {(key, str(message[key])) for key in ("orderId", "orderUpdateId")}
    for key in ("orderId", "orderUpdateId", "nodeStates", "edgeStates", "actionStates", "driving"):
        assert r.state[key] == before[key]
    await r.wait(20)
    assert r.is_at(4) and r.state["errors"] == [error]
    await r.send(update())
    await r.finish()
    assert r.is_at(8) and r.errors == []


@each_version
@virtual
async def test_the_first_node_must_be_within_its_deviation(version):
    r = await rig(version)
    await r.send(order([1.5, 4]))
    assert r.errors == ["START_NODE_OUT_OF_RANGE" if version == V3 else "noRouteError"]
    if version == V3:
        await r.send(order([1.5, 4], nodes={0: {"allowedDeviationXY": {"a": 2, "b": 1, "theta": 1.57}}}))
        assert r.state["orderId"] == ""
    deviation = {"a": 2, "b": 1, "theta": 0} if version == V3 else 2
    await r.send(order([1.5, 4], nodes={0: {"allowedDeviationXY": deviation}}))
    await r.finish()
    assert r.is_at(4)


@virtual
async def test_rejections_that_only_3_0_has():
    r = await rig(V3)
    await r.send(order([0, 4], update=1))
    assert (r.errors, r.state["orderId"]) == (["INVALID_ORDER_UPDATE"], "")
    await r.send(order([0, 4]))
    await r.send(order([0, 5]))
    await r.send(order([4, 6], first=1, update=1, actions={1: [action("pick")]}))
    await r.raw("zoneSet", r.stamp({"zoneSet": {}}))
    assert r.errors == ["SAME_ORDER_UPDATE_ID", "INVALID_ORDER_UPDATE", "UNSUPPORTED_PARAMETER"]
    await r.finish()
    assert r.is_at(4)


@each_version
@pytest.mark.parametrize("cause", ["manual", "service", "fault"])
@virtual
async def test_it_takes_no_order_in_a_mode_that_forbids_them(version, cause):
    r = await rig(version)
    r.vehicle.failed(Fault.DRIVER, "under test") if cause == "fault" else r.plc.switch(cause)
    await r.send(order([0, 4]))
    assert r.errors[0] == ("MOBILE_ROBOT_NOT_AVAILABLE" if version == V3 else "orderError")
    r.plc.switch("automatic")
    await r.leave_fault()
    await r.wait(10)
    assert r.is_at(0) and r.errors == ([] if version == V3 else ["orderError"])


@each_version
@virtual
async def test_a_resent_order_is_answered_and_not_started_again(version):
    r = await rig(version)
    message = order([0, 2, 4], actions={1: [action("pick")]})
    for _ in range(20):
        count = len(r.states)
        await r.send(message)
        assert len(r.states) > count and (r.state["orderId"], r.errors) == ("o1", [])
        await r.wait(1)
    assert r.is_at(4) and r.visited.count("Loading") == 1


@each_version
@virtual
async def test_a_running_instant_action_does_not_block_a_new_order(version):
    r = await rig(version)
    slow = await r.instant("example", duration=100)
    await r.send(order([0, 4]))
    await r.finish()
    assert r.is_at(4) and (r.errors, r.status(slow)) == ([], "RUNNING")


@each_version
@each_body
@virtual
async def test_cancel_brakes_fails_the_actions_and_ends_at_standstill(version, body):
    r = await body(version).start()
    pick = action("pick")
    await r.send(order([0, 10, 20], actions={2: [pick]}))
    await r.wait(4)
    cancel = await r.instant("cancelOrder")
    assert (r.leaf, r.status(cancel), r.status(pick)) == ("Canceling", "RUNNING", "FAILED")
    assert await r.outcome(cancel) == "FINISHED"
    assert not any(state["driving"] for state in r.states if r.status(cancel, state) == "FINISHED")
    assert (r.leaf, r.state["orderId"], r.state["nodeStates"], r.state["edgeStates"]) == (
        "Idle",
        "o1",
        [],
        [],
    )
    await r.send(order([20, 22], first=2, update=1))
    assert r.errors == ["ORDER_UPDATE_FOLLOWING_CANCEL" if version == V3 else "orderUpdateError"]
    await r.wait(5)
    assert 4 < r.pose.x < 5.5


@pytest.mark.parametrize("from_last_node", [False, True])
@virtual
async def test_between_nodes_it_restarts_from_its_pose_or_from_the_last_node(from_last_node):
    r = await rig()
    await r.send(order([0, 10]))
    await r.wait(4)
    await r.outcome(await r.instant("cancelOrder"))
    x, since = r.pose.x, len(r.states)
    await r.send(order([0 if from_last_node else x, 10], name="o2", nodes={0: {"allowedDeviationXY": 6}}))
    await r.finish()
    assert r.is_at(10) and min(state["agvPosition"]["x"] for state in r.states[since:]) >= x


@each_version
@virtual
async def test_a_cancel_without_an_order_is_answered(version):
    r = await rig(version)
    cancel = await r.instant("cancelOrder")
    (error,) = r.state["errors"]
    assert r.status(cancel) == "FAILED"
    assert error["errorType"] == ("NO_ORDER_TO_CANCEL" if version == V3 else "noOrderToCancel")
    assert error["errorReferences"] == [{"referenceKey": "actionId", "referenceValue": cancel["actionId"]}]


@virtual
async def test_a_cancel_that_names_another_order_fails():
    r = await rig(V3)
    await r.send(order([0, 4]))
    assert r.status(await r.instant("cancelOrder", orderId="o0")) == "FAILED"
    await r.finish()
    assert r.is_at(4)


@each_version
@each_body
@virtual
async def test_a_pause_holds_the_drive_and_a_running_action(version, body):
    r = await body(version).start()
    pick = action("pick")
    await r.send(order([0, 10], actions={1: [pick]}))
    for moment, status in ((lambda: r.pose.x > 2, "WAITING"), (lambda: r.leaf == "Loading", "PAUSED")):
        await r.until(moment)
        assert await r.outcome(await r.instant("startPause")) == "FINISHED"
        x = r.pose.x
        await r.wait(2 * HANDLING_S)
        assert r.is_at(x, within=0.001) and (r.leaf, r.status(pick)) == ("Paused", status)
        assert (r.state["paused"], r.state["driving"], r.state["loads"]) == (True, False, [])
        await r.instant("stopPause")
    assert (r.leaf, r.state["paused"]) == ("Loading", False)
    assert await r.outcome(pick) == "FINISHED"


def spans(r, *sent):
    """When each action ran."""

    def first(one, status):
        return next(t for t, state in zip(r.times, r.states, strict=True) if r.status(one, state) == status)

    began_s = first(sent[0], "RUNNING")
    return [(round(first(one, "RUNNING") - began_s), round(first(one, "FINISHED") - began_s)) for one in sent]


@pytest.mark.parametrize(
    ("blocking", "expected", "stands_s"),
    [
        ("NONE NONE", [(0, 2), (0, 2)], 0),
        ("SOFT NONE SOFT", [(0, 2), (0, 2), (0, 2)], 2),
        ("NONE SOFT HARD HARD NONE", [(0, 2), (0, 2), (2, 4), (4, 6), (6, 8)], 6),
        ("NONE SINGLE NONE", [(0, 2), (2, 4), (4, 6)], 0),
    ],
)
@virtual
async def test_blocking_types_decide_what_overlaps_and_whether_it_drives(blocking, expected, stands_s):
    r = await rig(V3)
    work = [action("example", kind, duration=2) for kind in blocking.split()]
    await r.send(order([0, 6, 30], actions={1: work}))
    await r.finish()
    assert spans(r, *work) == expected
    stop_and_start_s = 2 if stands_s else 0
    assert r.passed_at("n2") == pytest.approx(27 + stop_and_start_s + stands_s, abs=0.01)


@virtual
async def test_an_edge_action_lives_only_on_its_edge():
    r = await rig()
    endless, blocking = action("example", "NONE", duration=999), action("example", "HARD", duration=3)
    await r.send(order([0, 4, 8, 12], edges={2: {"actions": [endless]}, 3: {"actions": [blocking]}}))
    await r.finish()
    for state in r.states[1:]:
        expected = {"n0": "WAITING", "n1": "RUNNING"}.get(state["lastNodeId"], "FINISHED")
        assert r.status(endless, state) == expected
        if r.status(blocking, state) == "RUNNING":
            assert (state["agvPosition"]["x"], state["driving"]) == (8, False)
    assert r.is_at(12) and r.status(blocking) == "FINISHED"


@each_body
@virtual
async def test_it_holds_its_heading_at_a_decision_point_without_theta(body):
    r = await body().start()
    await r.send(order([0, (3, 3), (9, 3)], base=1))
    await r.wait(20)
    assert r.is_at(3, 3) and r.pose.theta == pytest.approx(math.pi / 4, abs=0.02)


@pytest.mark.parametrize(("version", "prefix"), [(V20, "uagv/v2"), (V21, "uagv/v2"), (V3, "vda5050/v3")])
@virtual
async def test_topics_and_names_follow_the_one_version(version, prefix):
    r = await rig(version)
    assert list(r.broker.retained) == [
        f"{prefix}/haulway/agv-1/{name}" for name in ("connection", "factsheet")
    ]
    assert r.state["version"] == version
    assert r.state["information"][0]["infoReferences"] == [
        {"referenceKey": "STATE", "referenceValue": "Idle"}
    ]


@virtual
async def test_the_spellings_of_the_2_0_schemas_are_understood():
    r = await rig(V20)
    await r.send(order([1.5, 4], nodes={0: {"allowedDeviationXy": 2}}))
    pause = {"actionName": "startPause", "actionId": "p", "blockingType": "NONE"}
    await r.raw("instantActions", r.stamp({"instantActions": [pause]}))
    assert (r.state["orderId"], r.state["paused"]) == ("o1", True)


@virtual
async def test_a_real_link_carries_a_state_each_second_and_positions_while_it_moves():
    r = await Rig(real_link=True).start()
    await r.wait(5.5)
    assert len(r.states) == 6 and not r.sent["visualization"]
    await r.send(order([0, 6]))
    await r.wait(20)
    assert max(b - a for a, b in pairwise(r.times)) <= 1.001
    positions = [message["agvPosition"]["x"] for message in r.sent["visualization"]]
    assert positions == sorted(positions) and len(positions) in (35, 36)
    assert [state["headerId"] for state in r.states] == list(range(len(r.states)))


@each_version
@virtual
async def test_without_the_broker_it_drives_its_base_and_reports_on_return(version):
    r = await rig(version)
    await r.send(order([0, 4, 8], base=1))
    r.link.cut()
    await r.wait(30)
    r.link.mend()
    await r.wait()
    assert r.is_at(4) and r.state["lastNodeId"] == "n1"
    await r.vehicle.shutdown()
    await r.wait()
    broken = "CONNECTION_BROKEN" if version == V3 else "CONNECTIONBROKEN"
    assert [each["connectionState"] for each in r.sent["connection"]] == [
        "ONLINE",
        broken,
        "ONLINE",
        "OFFLINE",
    ]


@virtual
async def test_a_late_copy_of_a_replaced_order_does_not_start_the_idle_vehicle():
    r = await rig()
    for message in (order([0, 2]), order([2, 0], name="back"), order([0, 2])):
        await r.send(message)
        await r.finish()
    assert r.is_at(0) and (r.state["orderId"], r.errors) == ("back", ["orderUpdateError"])
