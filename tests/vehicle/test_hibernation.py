"""3.0's hibernation, as fleet control sees it."""

from datetime import UTC, datetime

import pytest

from haulway.vehicle.ports import Fault
from tests.vehicle.rig import V3, V21, action, each_body, order, rig, virtual, wheeled


def connections(r):
    return [message["connectionState"] for message in r.sent["connection"]]


def in_seconds(r, seconds):
    return datetime.fromtimestamp(r.loop.time() + seconds, UTC).isoformat()


@each_body
@virtual
async def test_it_brakes_clears_its_order_and_hears_nothing_until_it_is_woken(body):
    r, pick = await body(V3, real_link=True).start(), action("pick")
    await r.send(order([0, 30], actions={1: [pick]}))
    await r.wait(5)
    sleep = await r.instant("startHibernation")
    assert (r.status(sleep), connections(r)) == ("RUNNING", ["ONLINE"])
    assert await r.outcome(sleep) == "FINISHED"
    assert (r.state["driving"], r.state["nodeStates"], r.status(pick)) == (False, [], "FAILED")
    assert r.state["mobileRobotPosition"]["x"] == pytest.approx(r.pose.x, abs=0.01)
    count, x = len(r.states), r.pose.x
    onward = order([x, 30], name="o2")
    await r.send(onward)
    ignored = [await r.instant(kind, angle=1) for kind in ("stateRequest", "rotate", "shutdown")]
    for topic in ("order", "instantActions", "zoneSet"):
        await r.raw(topic, b"{")
    await r.wait(100)
    assert (len(r.states), connections(r)) == (count, ["ONLINE", "HIBERNATING"])
    assert r.is_at(x) and not r.vehicle.asked_to_shut_down.is_set()
    wake = await r.instant("stopHibernation")
    assert (r.status(wake), connections(r)[2:], r.errors) == ("FINISHED", ["ONLINE"], [])
    assert [r.status(sent) for sent in ignored] == [None] * 3
    await r.send(onward)
    await r.finish()
    assert r.is_at(30)


@virtual
async def test_it_wakes_at_its_time_and_an_old_alarm_does_not_ring():
    r = await rig(V3)
    await r.instant("startHibernation", wakeUpTime=in_seconds(r, 50))
    await r.instant("stopHibernation")
    await r.instant("startHibernation", wakeUpTime=in_seconds(r, 100))
    await r.wait(99)
    count = len(r.states)
    assert connections(r)[-1] == "HIBERNATING"
    await r.wait(2)
    assert connections(r)[-1] == "ONLINE" and len(r.states) > count


@pytest.mark.parametrize("time", ["1969-01-01T00:00:00Z", "2100-01-01T00:00:00", "soon"])
@virtual
async def test_a_wake_up_time_that_is_past_or_unclear_keeps_the_order(time):
    r = await rig(V3)
    await r.send(order([0, 5]))
    sent = await r.instant("startHibernation", wakeUpTime=time)
    assert r.status(sent) == "FAILED" and "wakeUpTime" in r.result(sent)
    await r.finish()
    assert r.is_at(5) and connections(r) == ["ONLINE"]


@pytest.mark.parametrize(
    "event", [lambda r: r.plc.switch("manual"), lambda r: r.vehicle.failed(Fault.BATTERY, "empty")]
)
@virtual
async def test_a_person_or_a_fault_wakes_it_and_keeps_it_awake(event):
    r = await rig(V3)
    await r.instant("startHibernation")
    event(r)
    await r.wait()
    assert r.state["operatingMode"] == "MANUAL" or r.errors == ["batteryFault"]
    assert r.status(await r.instant("startHibernation")) == "FAILED"
    assert connections(r) == ["ONLINE", "HIBERNATING", "ONLINE"]


@virtual
async def test_its_drive_stays_disabled_through_a_released_stop_and_waking_releases_no_stop():
    r = await wheeled(V3)
    await r.instant("startHibernation")
    r.plc.change(left_motor_ready=False)
    r.plc.press("bumper")
    await r.release_stop()
    await r.wait(10)
    assert not r.gate.enabled and connections(r)[-1] == "HIBERNATING"
    r.plc.press("bumper")
    await r.instant("stopHibernation")
    assert (r.gate.enabled, r.errors) == (False, ["stopped"])


@virtual
async def test_waking_it_while_it_brakes_fails_the_request():
    r = await rig(V3)
    await r.send(order([0, 30]))
    await r.wait(5)
    sleep, wake = await r.instant("startHibernation"), await r.instant("stopHibernation")
    await r.finish()
    assert (r.status(sleep), r.status(wake), connections(r)) == ("FAILED", "FINISHED", ["ONLINE"])


@virtual
async def test_it_charges_on_and_says_hibernating_again_after_a_lost_link():
    r = await rig(V3)
    await r.outcome(await r.instant("startCharging"))
    await r.instant("startHibernation")
    count = len(r.states)
    r.link.cut()
    r.link.mend()
    await r.wait(5)
    assert connections(r)[1:] == ["HIBERNATING", "CONNECTION_BROKEN", "HIBERNATING"]
    assert r.plc.signals.charging and len(r.states) == count


@virtual
async def test_a_late_copy_does_not_put_it_to_sleep_again_but_a_reused_id_does():
    r, sleep = await rig(V3), action("startHibernation", "NONE")
    first = r.stamp({"actions": [sleep]})
    await r.raw("instantActions", first)
    await r.instant("stopHibernation")
    await r.raw("instantActions", first)
    assert connections(r)[-1] == "ONLINE"
    await r.instant(sleep)
    assert connections(r)[-1] == "HIBERNATING"


@pytest.mark.parametrize(("version", "kind"), [(V21, "startHibernation"), (V3, "updateCertificate")])
@virtual
async def test_an_older_version_cannot_hibernate_and_by_default_no_certificate_is_replaced(version, kind):
    r = await rig(version)
    assert "has no action" in r.result(await r.instant(kind))
    assert kind not in str(r.sent["factsheet"])
