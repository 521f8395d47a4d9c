"""Recovery, restore, maintenance locks, devices out of service, and the history."""

import asyncio

import msgspec
import pytest

from haulway.errors import RefusedError
from haulway.journal import MemoryJournal
from haulway.safety import (
    MOVING,
    Blocker,
    BlockerScope,
    DeviceSettings,
    DeviceState,
    Driver,
    Family,
    Intent,
    Phase,
    Reason,
    RecoveryResult,
    Refusal,
    Settings,
    SystemState,
)
from tests.safety.rig import (
    Machine,
    broken,
    crash,
    events,
    forever,
    latched,
    metric,
    new_gate,
    now_s,
    opened,
    reasons,
    recover,
    refused,
    restore,
    turns,
    virtual,
)

R = Reason
CHAIN = Blocker(R.EMERGENCY_STOP_ACTIVE, "has the hall's chain open", BlockerScope.SYSTEM)


@pytest.mark.parametrize(
    ("facts", "left"),
    [
        ({"emergency_stop": True}, [R.EMERGENCY_STOP_ACTIVE]),
        ({"protective_stop": True}, [R.PROTECTIVE_STOP_ACTIVE]),
        ({"fault": None}, [R.SAFETY_STATE_UNKNOWN]),
        ({"connected": False}, [R.DEVICE_DISCONNECTED, R.STILL_MOVING]),
        ({"moving": True}, [R.STILL_MOVING]),
        ({"quiescent": None}, [R.STILL_MOVING]),
        ({"blockers": (Blocker(R.HARDWARE_UNSAFE, "is hot"),)}, [R.HARDWARE_UNSAFE]),
        ({"blockers": (Blocker(R.DEVICE_FAULT, "burns", BlockerScope.SYSTEM),)}, [R.DEVICE_FAULT]),
    ],
)
@virtual
async def test_recovery_overlooks_no_hardware_stop_no_motion_and_nothing_unknown(facts, left):
    gate, a = opened()
    await latched(gate, a)
    a.report(**facts)
    report = await recover(gate)
    assert (report.result, report.state, reasons(report), a.calls) == (
        "blocker_remains",
        "latched",
        {"a": left},
        [],
    )
    assert events(gate, "recovery.ended")[0].detail.startswith("a ")


@virtual
async def test_a_fault_does_not_keep_the_latch_but_keeps_its_device_blocked():
    gate, a = opened()
    await latched(gate, a)
    a.report(fault=True)
    report = await recover(gate)
    assert (report.result, report.state, reasons(report)) == (
        "verified_but_still_blocked",
        "open",
        {"a": [R.DEVICE_FAULT]},
    )
    assert (report.targets[0].before, report.targets[0].after) == (
        DeviceState.QUARANTINED,
        DeviceState.BLOCKED,
    )
    assert (await recover(gate)).result is RecoveryResult.NOTHING_TO_RECOVER
    assert reasons(await recover(gate, devices=("a",))) == {"a": [R.DEVICE_FAULT]}
    assert a.calls == ["reconcile"]


@virtual
async def test_verify_only_changes_nothing_so_the_same_epoch_then_clears():
    gate, a = opened()
    await latched(gate, a)
    epoch = gate.epoch
    report = await recover(gate, verify_only=True)
    assert (report.result, report.epoch, report.state, a.calls) == (
        "verified_but_still_blocked",
        epoch,
        "latched",
        [],
    )
    report = await recover(gate, expected_epoch=epoch, recovery_id="real")
    assert (report.result, report.previous_epoch, report.epoch) == ("recovered", epoch, gate.epoch)
    written = [entry for entry in gate.audit.entries if "latches" in entry]
    assert [entry["kind"] for entry in written] == ["recovery.began", "recovery.began", "recovery.verified"]
    assert written[1] == {
        "at_unix_s": 1010,
        "epoch": epoch,
        "kind": "recovery.began",
        "principal": "sam",
        "operation_id": "real",
        "detail": "looked",
        "verify_only": False,
        "latches": {"a": [R.STOP_UNCONFIRMED]},
    }


@virtual
async def test_a_partial_recovery_clears_its_devices_and_the_gate_opens_with_the_last():
    gate, a, b, _ = opened("abc")
    await latched(gate, a, b)
    report = await recover(gate, devices=("a", "c"))
    assert (report.result, report.state) == ("verified_but_still_blocked", "latched")
    assert [(target.name, target.result) for target in report.targets] == [("a", "recovered")]
    assert (await recover(gate, devices=("b",))).state is SystemState.OPEN


@virtual
async def test_naming_devices_does_not_leave_out_a_subsystem():
    async def stop(devices):
        await behaviour()

    gate, _ = opened()
    gate.enlist("queue", Phase.SCHEDULER, stop)
    behaviour = lambda: asyncio.sleep(20)  # noqa: E731
    await gate.stop_all()
    assert reasons(await recover(gate, devices=("a",))) == {"queue": [R.WORKER_RUNNING]}
    await asyncio.sleep(20)
    began_s = now_s()
    assert reasons(await recover(gate, timeout_s=1)) == {"queue": [R.WORKER_RUNNING]}
    assert now_s() == began_s + 1
    await asyncio.sleep(20)
    behaviour = broken
    assert reasons(await recover(gate)) == {"queue": [R.STOP_UNCONFIRMED]}
    behaviour = turns
    assert (await recover(gate, verify_only=True)).result == "verified_but_still_blocked"
    assert (await recover(gate, devices=("a",))).result is RecoveryResult.RECOVERED


@virtual
async def test_the_safety_chain_latches_the_whole_gate_until_it_is_released_and_recovered():
    gate, a, b = opened("ab")
    await asyncio.sleep(1)
    a.report(blockers=(CHAIN,))
    await asyncio.sleep(1)
    a.report(moving=None)
    await asyncio.sleep(1)
    assert b.send() is R.SAFETY_LATCHED
    blocker = gate.status().devices[0].blockers[-1]
    assert (blocker.source, blocker.since_unix_s, blocker.updated_unix_s) == ("a", 1001, 1002)
    assert len(events(gate, "latch.set")) == 1
    await gate.stop_all()
    await gate.take_out_of_service("a", "sam", "tries to get round it", may_recover=True)
    assert (await recover(gate)).state is SystemState.LATCHED
    a.report(blockers=())
    assert gate.state is SystemState.LATCHED
    assert (await recover(gate)).state is SystemState.OPEN


@pytest.mark.parametrize(
    ("worsen", "left"),
    [
        (lambda a: a.report(MOVING), R.STILL_MOVING),
        (lambda a: a.device.quarantine("two", "lost another reply"), R.OUTCOME_UNKNOWN),
        (lambda a: setattr(a, "reconcile", crash), R.INTERNAL_ERROR),
        (lambda a: setattr(a, "answers", False) or a.device.stop(), R.WORKER_RUNNING),
    ],
)
@virtual
async def test_a_device_that_gets_worse_during_a_recovery_keeps_its_latch(worsen, left):
    gate, a, b = opened("ab")
    for machine in (a, b):
        machine.device.quarantine("one", "lost a reply")
    b.answers = False
    recovering = recover(gate, recovery_id="slow")
    await asyncio.sleep(1)
    assert msgspec.structs.astuple(gate.status().operations[0]) == (
        "slow",
        "recover",
        "",
        Phase.VERIFICATION,
        9,
    )
    worsen(a)
    b.report()
    assert reasons(await recovering) == {"a": [left], "b": []}
    assert (a.device.state, gate.status().operations) == (DeviceState.QUARANTINED, ())


@virtual
async def test_facts_that_grow_old_during_a_recovery_do_not_count():
    gate, a, b = opened("ab", {"max_age_s": 1.0})
    await latched(gate, a, b)
    b.answers = False
    began_s = now_s()
    assert reasons(await recover(gate, timeout_s=1e9))["a"] == [R.SAFETY_STATE_STALE]
    assert now_s() == began_s + 10


@virtual
async def test_a_sensor_need_be_at_rest_only_if_its_stop_was_in_doubt():
    gate, a = opened(descriptor={"family": Family.SENSOR})
    a.report(MOVING)
    a.device.quarantine("one", "lost a reply")
    assert (await recover(gate)).result is RecoveryResult.RECOVERED
    await latched(gate, a)
    a.report(MOVING)
    assert reasons(await recover(gate)) == {"a": [R.STILL_MOVING]}


@pytest.mark.parametrize(
    ("begin", "fields", "reason"),
    [
        (recover, {"recovery_id": ""}, R.INVALID_ARGUMENT),
        (recover, {"reason": " "}, R.INVALID_ARGUMENT),
        (recover, {"reason": "x" * 1001}, R.INVALID_ARGUMENT),
        (recover, {"expected_epoch": None}, R.INVALID_ARGUMENT),
        (recover, {"devices": ()}, R.INVALID_ARGUMENT),
        (recover, {"devices": ("a", "a")}, R.INVALID_ARGUMENT),
        (recover, {"devices": ("z",)}, R.DEVICE_NOT_FOUND),
        (recover, {"timeout_s": -0.5}, R.INVALID_ARGUMENT),
        (restore, {"devices": ("a",)}, R.INVALID_ARGUMENT),
        (restore, {"verify_only": True}, R.INVALID_ARGUMENT),
        (restore, {"recovery_id": "used"}, R.COMMAND_ID_CONFLICT),
        (recover, {"recovery_id": "used", "reason": "other"}, R.COMMAND_ID_CONFLICT),
        (recover, {"recovery_id": "used", "verify_only": True}, R.COMMAND_ID_CONFLICT),
    ],
)
@virtual
async def test_a_bad_recovery_is_refused_at_once(begin, fields, reason):
    gate, _ = opened()
    await recover(gate, recovery_id="used")
    with refused(reason):
        begin(gate, **fields)


@virtual
async def test_a_recovery_waits_for_a_stop_and_the_queue_of_them_is_bounded():
    gate, a = opened()
    a.stop_s = 2
    gate.stop_all()
    waiting = [restore(gate, expected_epoch=None) for _ in range(16)]
    with refused(R.BACKPRESSURE):
        recover(gate)
    assert ({report.result for report in await asyncio.gather(*waiting)}, now_s()) == ({"recovered"}, 2)
    assert len(await asyncio.gather(*(recover(gate) for _ in range(16)))) == 16


@pytest.mark.parametrize("audit", ["missing", "hung"])
@virtual
async def test_without_a_working_audit_log_nothing_is_recovered(audit):
    gate, a = opened(**({"audit": None} if audit == "missing" else {}))
    await latched(gate, a)
    if gate.audit:
        gate.audit.write = forever
    with refused(R.AUDIT_UNAVAILABLE):
        await recover(gate)
    assert now_s() == (15 if gate.audit else 10)


@virtual
async def test_restore_makes_ready_what_is_not_and_leaves_alone_what_is_locked_or_out_of_service():
    gate, a, b, c, d, e = opened("abcde")
    await latched(gate, a)
    for machine in (a, d, e):
        machine.report(fault=True, protective_stop=True)
    b.report(enabled=False)
    await gate.lock("belt", ["d"], "max", "new belt")
    await gate.take_out_of_service("e", "max", "in the workshop")
    for machine in (b, c, d, e):
        machine.calls.clear()
    report = await restore(gate, expected_epoch=None)
    assert (report.result, report.state, list(reasons(report))) == ("recovered", "open", ["a", "b", "c"])
    assert [machine.calls for machine in (a, b, c, d, e)] == [
        ["restore", "reconcile"],
        ["restore"],
        [],
        [],
        [],
    ]
    assert (gate.held, b.device.facts.enabled) == (True, True)
    assert "restore.verified" in [entry["kind"] for entry in gate.audit.entries]


async def declines():
    raise RefusedError(R.DEVICE_NOT_READY, "has its key turned")


@pytest.mark.parametrize(
    ("trouble", "left"),
    [
        (lambda b: b.report(emergency_stop=True), R.EMERGENCY_STOP_ACTIVE),
        (lambda b: b.report(moving=True), R.STILL_MOVING),
        (lambda b: setattr(b, "answers", False), R.SAFETY_STATE_STALE),
        (lambda b: b.device.interlock(lambda intent: Refusal(R.INTERLOCKED, "has a visitor")), R.INTERLOCKED),
        (lambda b: b.device.gate.journal.set_writable(False), R.STORE_UNAVAILABLE),
        (lambda b: setattr(b, "restore", lambda: Driver.restore(b)), R.DEVICE_FAULT),
        (lambda b: setattr(b, "restore", declines), R.DEVICE_NOT_READY),
        (lambda b: setattr(b, "restore", broken), R.OUTCOME_UNKNOWN),
        (lambda b: setattr(b, "restore", forever), R.OUTCOME_UNKNOWN),
    ],
)
@virtual
async def test_restore_releases_nothing_unless_every_device_gets_ready(trouble, left):
    gate, a, b = opened("ab")
    await latched(gate, a)
    b.report(fault=True)
    trouble(b)
    report = await restore(gate, timeout_s=4)
    assert (report.result, report.state, reasons(report)["b"][0]) == ("blocker_remains", "latched", left)
    assert (a.device.state, a.calls, b.calls) == (DeviceState.QUARANTINED, [], ["stop"])
    await turns()
    assert now_s() <= 14
    assert not b.device.working


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("head_start", range(8))
@virtual
async def test_a_restore_that_races_a_stop_enables_nothing_after_it(head_start, alone):
    async def enable():
        assert not a.device.stopping
        a.calls.append("restore")
        await asyncio.sleep(0.01)

    gate, a = opened()
    a.report(fault=True)
    a.restore, a.stop_s = enable, 1
    restoring = restore(gate)
    await turns(head_start)
    if gate.status().operations:
        assert gate.status().operations[0].kind == "restore"
    assert (await (a.device.stop() if alone else gate.stop_all())).proved
    assert (await restoring).result is not RecoveryResult.RECOVERED
    assert a.calls in (["stop"], ["stop", "stop"], ["restore", "stop", "stop"])
    assert list(a.device.latches) == []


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
async def test_the_history_is_bounded_resumable_and_copied_to_the_audit_log():
    gate, a = opened(settings=Settings(event_history=3))
    heard = []
    unsubscribe = gate.events.subscribe(heard.append)
    for _ in range(5):
        a.device.reconnected()
    unsubscribe()
    a.device.reconnected()
    await turns()
    assert [event.sequence for event in heard] == [3, 4, 5, 6, 7]
    assert [[event.sequence for event in gate.events.since(after)] for after in (0, 6, 8, 99)] == [
        [6, 7, 8],
        [7, 8],
        [],
        [],
    ]
    assert gate.audit.entries[-1] == msgspec.structs.asdict(gate.events.since()[-1])


@virtual
async def test_status_and_metrics_are_plain_data():
    gate, a = opened()
    Machine(gate, "b")
    await asyncio.sleep(1)
    a.report(fault=True)
    a.device.reconnected()
    await asyncio.sleep(2)
    status = gate.status()
    assert msgspec.json.decode(msgspec.json.encode(status), type=type(status)) == status
    assert [(one.kind, one.sample, one.generation, one.age_s, one.held) for one in status.devices] == [
        ("machine", 2, 2, 2, False),
        ("machine", 0, 1, None, False),
    ]
    assert [key for key, on in metric(gate, "safety_device_state").items() if on] == [
        ("a", "blocked"),
        ("b", "observing"),
    ]
    assert [key for key, on in metric(gate, "safety_global_state").items() if on] == [("open",)]
    assert metric(gate, "safety_snapshot_age_ms") == {("a",): 2000}
    for one in gate.metrics():
        assert (one.kind == "counter") == one.name.endswith("_total")
        assert all(len(key) == len(one.labels) for key in one.samples)
