"""Maintenance locks, and devices out of service."""

import asyncio

import pytest

from haulway.errors import RefusedError
from haulway.journal import MemoryJournal
from haulway.safety import (
    MOVING,
    DeviceSettings,
    DeviceState,
    Intent,
    Reason,
    RecoveryResult,
    Restriction,
    Scope,
    Settings,
    SystemState,
)
from tests.safety.rig import (
    Machine,
    events,
    forever,
    new_gate,
    now_s,
    opened,
    recover,
    refused,
    virtual,
)

R = Reason


@virtual
async def test_a_lock_refuses_everyones_actuation_over_a_restart_until_it_is_released():
    gate, a, b = opened("ab")
    session = a.session()
    for _ in range(2):
        await gate.lock("belt", ["a"], "max", "new belt")
    await gate.lock("floor", ["a"], "eva", "cleaning")
    assert session.ended.reason is R.MAINTENANCE_LOCK
    gate, a, b = opened("ab", journal=MemoryJournal(gate.journal.disk))
    assert (a.send(), a.send(Intent.CONFIGURE), (await a.execute()).reason) == (R.MAINTENANCE_LOCK,) * 3
    assert a.send(Intent.STOP) is a.send(Intent.START_ACTIVITY) is b.send() is None
    status = gate.status()
    assert [lock.name for lock in status.locks] == ["belt", "floor"]
    assert [blocker.detail for blocker in status.devices[0].blockers] == ["is under the lock belt: new belt"]
    await gate.unlock("belt", "max")
    assert a.device.state is DeviceState.BLOCKED
    await gate.unlock("floor", "eva")
    assert a.send() is None
    assert new_gate(journal=MemoryJournal(gate.journal.disk)).status().locks == ()


@virtual
async def test_a_lock_is_refused_if_it_is_unclear_or_cannot_be_stored(monkeypatch):
    gate, a, _ = opened("ab")
    await gate.lock("belt", ["b"], "max", "x" * 1000)
    for arguments, reason in [
        (("", ["a"], "max", "why"), R.INVALID_ARGUMENT),
        (("new", ["a"], "max", ""), R.INVALID_ARGUMENT),
        (("new", ["z"], "max", "why"), R.DEVICE_NOT_FOUND),
        (("belt", ["a"], "max", "why"), R.COMMAND_ID_CONFLICT),
        (("belt", ["b"], "eva", "why"), R.COMMAND_ID_CONFLICT),
    ]:
        with refused(reason):
            await gate.lock(*arguments)
    with refused(R.INVALID_ARGUMENT):
        await gate.unlock("new", "max")
    gate.journal.set_writable(False)
    for change in (gate.lock("new", ["a"], "max", "why"), gate.take_out_of_service("a", "max", "why")):
        with refused(R.STORE_UNAVAILABLE):
            await change
    gate.journal.set_writable(True)
    assert a.send() is None
    gate.journal.after_commit = lambda callback: None  # a store that hangs
    for change in (gate.lock("new", ["a"], "max", "why"), gate.take_out_of_service("b", "max", "why")):
        with pytest.raises(RefusedError, match="in force, but not yet stored"):
            await change
    monkeypatch.setattr("haulway.safety.restrictions.LOCK_LIMIT", 2)
    with refused(R.BACKPRESSURE):
        await gate.lock("third", ["a"], "max", "why")


@virtual
async def test_an_unconfirmed_device_leaves_service_only_with_the_right_to_recover_and_on_the_audit_log():
    gate, a, b = opened("ab")
    a.report(MOVING)
    a.obeys, b.answers = False, False
    await gate.stop_all()
    take_out = lambda name, **right: gate.take_out_of_service(name, "sam", "chocked", **right)  # noqa: E731
    with refused(R.STILL_MOVING):
        await take_out("a", may_recover=True)
    a.device.lost()
    with refused(R.PERMISSION_DENIED):
        await take_out("b")
    with refused(R.INVALID_ARGUMENT):
        await gate.take_out_of_service("a", "sam", "", may_recover=True)
    gate.audit.writable = False
    with refused(R.AUDIT_UNAVAILABLE):
        await take_out("b", may_recover=True)
    gate.audit.writable = True
    await take_out("a", may_recover=True)
    assert (gate.state, len(events(gate, "system.latched"))) == (SystemState.LATCHED, 1)
    await take_out("b", may_recover=True)
    assert (gate.state, gate.held, a.send(), a.device.state) == ("open", True, R.OUT_OF_SERVICE, "removed")
    vouched = [entry for entry in gate.audit.entries if entry["kind"] == "device.vouched_for"]
    assert [(entry["subject"], entry["principal"], entry["detail"]) for entry in vouched] == [
        (name, "sam", "chocked") for name in "ab"
    ]


@virtual
async def test_a_secured_device_is_told_to_stop_but_need_not_prove_it_unless_it_says_that_it_moves():
    gate, a = opened()
    await gate.take_out_of_service("a", "ann", "in the workshop")
    a.device.lost()
    await gate.take_out_of_service("a", "ann", "still there")
    gate = new_gate(
        journal=MemoryJournal(gate.journal.disk),
        settings=Settings(devices={"a": DeviceSettings(required=True)}),
    )
    a = Machine(gate, "a")
    gate.start()
    assert (gate.state, gate.status().out_of_service[0].reason) == (SystemState.OPEN, "still there")
    a.answers = a.obeys = False
    report = await gate.stop_all()
    assert (report.proved, report.targets[0].required, a.calls, now_s()) == (True, False, ["stop"], 0)
    a.report(MOVING)
    assert gate.state is SystemState.OPEN
    assert not (await gate.stop_all()).proved
    a.report(fault=True)
    a.device.lost()
    assert not (await gate.stop_all()).proved
    assert not gate.journal.load("safety.outage", Restriction)["a"].settled


@pytest.mark.parametrize("how", ["offline", "stale", "moving", "busy"])
@virtual
async def test_a_device_that_left_service_unsecured_must_still_prove_a_stop(how):
    gate, a = opened(descriptor={"max_age_s": 1.0})
    if how == "offline":
        a.device.lost()
    elif how == "moving":
        a.report(MOVING)
    elif how == "busy":
        a.execute(finish=forever)
    await asyncio.sleep(2 if how == "stale" else 0.1)
    await gate.take_out_of_service("a", "ann", "gone", may_recover=how == "moving")
    a.answers = False
    report = await gate.stop_all()
    assert (report.state, report.targets[0].required) == (SystemState.LATCHED, True)


@virtual
async def test_a_device_comes_back_only_on_new_facts_and_after_the_stop_that_it_missed():
    gate, a = opened()
    await gate.return_to_service("a", "ann")
    a.device.quarantine("one", "lost a reply")
    await gate.take_out_of_service("a", "ann", "in the workshop")
    assert (await recover(gate)).result is RecoveryResult.NOTHING_TO_RECOVER
    a.facts = MOVING
    with refused(R.STILL_MOVING):
        await gate.return_to_service("a", "ann")
    a.answers = False
    with refused(R.SAFETY_STATE_STALE):
        await gate.return_to_service("a", "ann")
    assert (now_s(), a.calls) == (10, [])
    a.stop = forever
    await gate.stop_all()
    await asyncio.sleep(60)
    del a.stop
    a.answers = True
    await asyncio.gather(*(gate.return_to_service("a", "ann") for _ in range(2)))
    assert (a.calls, a.device.state) == (["stop"], DeviceState.QUARANTINED)


@virtual
async def test_a_lock_on_an_area_keeps_its_name_and_may_be_repeated_when_other_vehicles_are_there():
    gate, *_ = opened("ab")
    for present in ("a", "ab"):
        await gate.lock("floor work", present, "max", "new floor", area="hall")
    assert [(lock.area, lock.devices) for lock in gate.status().locks] == [("hall", ("a",))]
    with refused(R.COMMAND_ID_CONFLICT):
        await gate.lock("floor work", "a", "max", "new floor", area="yard")


@virtual
async def test_a_silent_device_that_a_person_vouches_for_need_not_prove_a_stop():
    gate, a = opened()
    a.answers = False
    a.device.lost()
    await gate.take_out_of_service("a", "sam", "chocked", may_recover=True)
    assert (await gate.stop_all()).proved


@virtual
async def test_a_second_stop_of_an_area_holds_the_vehicles_of_both_and_no_others():
    gate, a, b, c = opened("abc")
    for present in "ab":
        await gate.stop_all(scope=Scope("hall", (present,)))
    assert [a.send(), b.send(), c.send()] == [R.DISPATCH_HELD, R.DISPATCH_HELD, None]
    assert a.device.why_not().detail == "is held after the stop of hall"
