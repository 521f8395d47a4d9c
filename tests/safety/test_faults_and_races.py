"""The tables of faults and of races in docs/safety.md, one test for each row."""

import asyncio

import pytest

from haulway.safety import (
    IDLE,
    MOVING,
    DeviceState,
    Execution,
    Intent,
    Reason,
    RecoveryResult,
    Remedy,
    Scope,
    SystemState,
)
from tests.safety.rig import (
    Machine,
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
    turns,
    virtual,
)


@virtual
async def test_fault_facts_expire_after_admission_so_nothing_is_dispatched():
    _, a = opened(descriptor={"max_age_s": 1.0})
    permit = a.device.admit(Intent.ACTUATE)
    await asyncio.sleep(1.5)
    assert permit.dispatch(a.go).reason is Reason.SAFETY_STATE_STALE
    assert a.calls == []


@virtual
async def test_fault_the_sdk_times_out_so_the_outcome_is_unknown_and_that_device_is_in_quarantine():
    gate, a, b = opened("ab")
    outcome = await a.execute("one", forever)
    assert (outcome.execution, outcome.reason, now_s()) == (
        Execution.OUTCOME_UNKNOWN,
        Reason.OUTCOME_UNKNOWN,
        5,
    )
    a.report()
    assert (a.send(), b.send(), gate.state) == (Reason.DEVICE_QUARANTINED, None, SystemState.OPEN)
    [latch] = gate.status().devices[0].blockers
    assert (latch.operation_id, latch.remedy, latch.source) == ("one", Remedy.MANUAL_INSPECTION_REQUIRED, "a")
    assert metric(gate, "command_outcome_unknown_total") == {("a", "Move"): 1}
    assert (await recover(gate)).result is RecoveryResult.RECOVERED


@virtual
async def test_fault_a_stop_worker_times_out_so_the_gate_latches_and_the_worker_keeps_recovery_away():
    gate, a = opened()
    a.stop_s = 100
    report = await gate.stop_all()
    assert (report.proved, report.state, now_s()) == (False, SystemState.LATCHED, 10)
    assert reasons(await recover(gate)) == {"a": [Reason.WORKER_RUNNING]}
    assert gate.state is SystemState.LATCHED


@virtual
async def test_fault_the_refresh_of_a_recovery_times_out_so_the_blocker_remains():
    gate, a = opened()
    await latched(gate, a)
    a.answers = False
    began_s = now_s()
    report = await recover(gate, timeout_s=3)
    assert (report.result, report.state) == (RecoveryResult.BLOCKER_REMAINS, SystemState.LATCHED)
    assert (reasons(report), now_s() - began_s) == ({"a": [Reason.SAFETY_STATE_STALE]}, 3)


@virtual
async def test_fault_the_same_id_comes_with_another_payload_so_there_is_no_second_dispatch():
    _, a = opened()
    first = a.execute("one", payload=b"left")
    with refused(Reason.COMMAND_ID_CONFLICT):
        await a.execute("one", payload=b"right")
    await first
    assert a.calls == ["go"]


@virtual
async def test_fault_hardware_still_moves_at_a_restart_so_the_gate_does_not_open():
    gate = new_gate()
    a = Machine(gate, "a", MOVING)
    gate.start()
    a.report()
    a.report(ready=False)
    a.report(IDLE)
    await asyncio.sleep(60)
    assert gate.state is SystemState.LATCHED
    assert [blocker.reason for blocker in gate.status().blockers] == [Reason.UNACCOUNTED_ACTIVITY]
    assert [event.kind for event in events(gate, "system.") + events(gate, "latch.")] == [
        "system.latched",
        "latch.set",
    ]


@pytest.mark.parametrize("writes_that_work", [0, 1])
@virtual
async def test_fault_the_audit_log_cannot_be_written_so_recovery_fails_closed(writes_that_work):
    gate, a = opened()
    await latched(gate, a)
    gate.audit.writable = bool(writes_that_work)
    a.refresh = lambda: (a.report(), setattr(gate.audit, "writable", False))
    with refused(Reason.AUDIT_UNAVAILABLE):
        await recover(gate, recovery_id="again")
    assert (gate.state, a.device.state, a.calls) == (SystemState.LATCHED, DeviceState.QUARANTINED, [])
    gate.audit.writable = True
    del a.refresh
    assert (await recover(gate, recovery_id="again")).result is RecoveryResult.RECOVERED
    assert metric(gate, "safety_recovery_attempts_total") == {("refused",): 1, ("recovered",): 1}


@virtual
async def test_fault_one_health_worker_hangs_so_status_stop_and_recovery_go_on_for_the_others():
    gate, a, b = opened("ab")
    a.answers = False
    b.device.quarantine("one", "lost a reply")
    report = await gate.stop_all()
    assert {target.name: target.proved for target in report.targets} == {"a": False, "b": True}
    assert len(gate.status().devices) == 2
    assert reasons(await recover(gate)) == {"a": [Reason.SAFETY_STATE_STALE], "b": []}
    assert b.device.state is DeviceState.OPEN


@virtual
async def test_race_stop_all_against_a_command_either_refuses_it_or_stops_it():
    gate, a, b = opened("ab")
    running = a.execute(finish=forever)
    await turns()
    waiting = b.execute()
    await gate.stop_all()
    assert ((await running).execution, a.calls) == (Execution.CANCELED, ["go", "stop"])
    assert ((await waiting).reason, b.calls) == (Reason.SYSTEM_STOPPING, ["stop"])


@virtual
async def test_race_stop_all_against_stop_all_is_one_round_with_one_result():
    gate, a = opened()
    a.stop_s = 2
    first = gate.stop_all("ann", operation_id="first")
    await asyncio.sleep(1)
    second = gate.stop_all("bob", "smoke", operation_id="second")
    assert await first is await second
    assert (first.result().operation_id, a.calls) == ("first", ["stop"])
    [joined] = events(gate, "stop.joined")
    assert (joined.principal, joined.detail, joined.operation_id) == ("bob", "smoke", "first")


@virtual
async def test_race_recovery_against_a_command_keeps_admission_closed_throughout():
    gate, a, b = opened("ab")
    permit = b.device.admit(Intent.ACTUATE)
    a.device.quarantine("one", "lost a reply")
    a.answers = False
    recovering = recover(gate)
    await asyncio.sleep(1)
    assert (b.send(), a.device.state) == (Reason.SYSTEM_RECOVERING, DeviceState.RECOVERING)
    a.report()
    assert (await recovering).state is SystemState.OPEN
    assert permit.dispatch(b.go).reason is Reason.EPOCH_MISMATCH


@pytest.mark.parametrize("scope", [None, Scope("hall", ("b",))])
@pytest.mark.parametrize("head_start", range(12))
@virtual
async def test_race_recovery_against_stop_all_lets_the_stop_go_first(head_start, scope):
    gate, a, b = opened("ab")
    a.device.quarantine("one", "lost a reply")
    a.answers, b.stop_s = False, 1
    recovering = recover(gate)
    await turns(head_start)
    stop = gate.stop_all(scope=scope)
    assert gate.state is (SystemState.OPEN if scope else SystemState.STOPPING)
    assert a.device.state is DeviceState.QUARANTINED
    a.answers = True
    a.report()
    assert (await stop).proved
    report = await recovering
    assert report.result is RecoveryResult.EPOCH_MISMATCH or reasons(report) == {
        "a": [Reason.SYSTEM_STOPPING]
    }
    assert (gate.state, a.device.state) == (SystemState.OPEN, DeviceState.QUARANTINED)


@virtual
async def test_race_recovery_against_recovery_joins_the_same_id_and_queues_another():
    gate, a = opened()
    await latched(gate, a)
    first, same, other = await asyncio.gather(
        recover(gate, recovery_id="one"), recover(gate, recovery_id="one"), recover(gate, recovery_id="two")
    )
    assert first is same
    assert (first.result, other.result) == (RecoveryResult.RECOVERED, RecoveryResult.EPOCH_MISMATCH)
    assert a.calls == ["reconcile"]


@virtual
async def test_race_a_cancelled_call_ends_only_the_wait_for_a_stop_or_a_recovery():
    gate, a = opened()
    a.stop_s = 1
    a.report(MOVING)
    gate.stop_all().cancel()
    gate.stop_all().cancel()
    a.device.stop().cancel()
    await asyncio.sleep(2)
    assert (gate.state, a.facts.still, a.device.stopping) == (SystemState.OPEN, True, 0)
    a.device.quarantine("one", "lost a reply")
    recover(gate).cancel()
    await asyncio.sleep(1)
    assert a.device.state is DeviceState.OPEN


@virtual
async def test_race_a_late_worker_writes_only_to_its_own_round_and_opens_nothing():
    gate, a = opened()
    a.stop_s = 30
    report = await gate.stop_all()
    await asyncio.sleep(60)
    assert (gate.state, gate.epoch) == (SystemState.LATCHED, report.epoch)
    assert [(event.subject, event.operation_id) for event in events(gate, "stop.late")] == [
        ("a", report.operation_id)
    ]
    assert (await recover(gate)).result is RecoveryResult.RECOVERED


@virtual
async def test_race_shutdown_ends_a_recovery_keeps_the_gate_closed_and_stops_everything():
    gate, a = opened()
    await latched(gate, a)
    a.answers, a.stop_s = False, 1
    running, queued = recover(gate), recover(gate)
    await asyncio.sleep(1)
    a.answers = True
    a.refresh = lambda: a.device.stopping and a.report()
    assert (await gate.shutdown()).proved
    assert reasons(await running) == {"a": [Reason.SHUTTING_DOWN]}
    with refused(Reason.SHUTTING_DOWN):
        await queued
    with refused(Reason.SHUTTING_DOWN):
        recover(gate)
    assert (gate.state, a.calls, list(a.device.latches)) == (
        SystemState.SHUTTING_DOWN,
        ["stop"],
        [Reason.STOP_UNCONFIRMED],
    )
