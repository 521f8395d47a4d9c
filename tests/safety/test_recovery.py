"""Recovery and restore."""

import asyncio

import msgspec
import pytest

from haulway.errors import RefusedError
from haulway.safety import (
    IDLE,
    MOVING,
    Blocker,
    BlockerScope,
    DeviceState,
    Driver,
    Family,
    Phase,
    Reason,
    RecoveryResult,
    Refusal,
    SystemState,
)
from haulway.safety.recovery import QUEUE_LIMIT
from tests.safety.rig import (
    broken,
    crash,
    events,
    forever,
    latched,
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


@pytest.mark.parametrize(("answers", "result"), [(1, "blocker_remains"), (2, "recovered")])
@virtual
async def test_recovery_needs_exactly_the_still_samples_that_the_driver_asks_for(answers, result):
    gate, a = opened(descriptor={"still_samples": 2})
    a.device.quarantine("lost", "is in doubt")
    samples = iter([MOVING, IDLE, IDLE][answers - 1 :])
    a.report(MOVING)
    a.refresh = lambda: a.report(next(samples))
    assert (await recover(gate)).result == result


@pytest.mark.parametrize("restriction", ["lock", "outage"])
@virtual
async def test_restore_does_not_enable_a_device_that_is_restricted_at_the_last_moment(restriction):
    gate, a = opened()
    a.report(enabled=False)
    a.refresh = lambda: (
        a.report(),
        gate.loop.call_soon(setattr, a.device, restriction, Refusal(R.MAINTENANCE_LOCK, "is being repaired")),
    )
    assert reasons(await restore(gate)) == {"a": [R.MAINTENANCE_LOCK]}
    assert "restore" not in a.calls


@virtual
async def test_a_subsystem_keeps_its_latch_if_its_hung_stop_ends_only_during_the_recovery():
    gate, a = opened()
    gate.enlist("queue", Phase.SCHEDULER, lambda devices: asyncio.sleep(6), timeout_s=5)
    await gate.stop_all()
    a.device.quarantine("lost", "is in doubt")
    a.refresh = lambda: gate.loop.call_later(2, a.report)
    queue, _ = (await recover(gate)).targets
    assert (queue.result, queue.after) == (RecoveryResult.BLOCKER_REMAINS, DeviceState.QUARANTINED)


@virtual
async def test_a_device_that_passes_a_verification_is_reported_as_still_blocked():
    gate, a = opened()
    a.device.quarantine("lost", "is in doubt")
    (target,) = (await recover(gate, verify_only=True)).targets
    assert target.result is RecoveryResult.VERIFIED_BUT_STILL_BLOCKED


@virtual
async def test_recoveries_that_have_ended_make_no_extra_room_and_closing_answers_those_that_wait():
    gate, a = opened()
    await recover(gate)
    a.device.quarantine("lost", "is in doubt")
    a.answers = False
    waiting = [recover(gate) for _ in range(QUEUE_LIMIT)]
    with refused(R.BACKPRESSURE):
        recover(gate)
    await turns()
    gate.close()
    for each in waiting:
        with refused(R.SHUTTING_DOWN):
            await each


@pytest.mark.parametrize(("settles_s", "blockers"), [(1, []), (99, [R.STILL_MOVING])])
@virtual
async def test_restore_gives_a_device_time_to_settle_after_it_was_enabled(settles_s, blockers):
    gate, a = opened()
    a.report(enabled=False)

    async def twitch():
        a.facts = MOVING
        gate.loop.call_later(settles_s, a.report, IDLE)

    a.restore = twitch
    assert reasons(await restore(gate)) == {"a": blockers}


@virtual
async def test_a_driver_that_keeps_no_doubts_needs_no_reconcile_of_its_own():
    gate, a = opened()
    a.reconcile = lambda: Driver.reconcile(a)
    a.device.quarantine("c1", "may have moved")
    assert (await recover(gate)).result is RecoveryResult.RECOVERED
