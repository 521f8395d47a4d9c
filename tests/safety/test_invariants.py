"""The invariants of docs/safety.md, one test each. The thirteenth is in tests/api/test_gateway.py."""

import asyncio

import pytest

from haulway.safety import (
    IDLE,
    Descriptor,
    DeviceState,
    Execution,
    Intent,
    Reason,
    RecoveryResult,
    Refusal,
    SystemState,
)
from tests.safety.rig import (
    Machine,
    broken,
    events,
    latched,
    new_gate,
    opened,
    recover,
    refused,
    turns,
    virtual,
)


@virtual
async def test_invariant_01_stop_status_and_recovery_do_not_need_an_open_gate():
    gate, a = opened()
    await latched(gate, a)
    assert a.send() is Reason.SAFETY_LATCHED
    assert gate.status().state is SystemState.LATCHED
    assert a.send(Intent.OBSERVE) is None
    assert a.send(Intent.STOP) is None
    assert (await a.device.stop()).proved
    assert (await recover(gate)).result is RecoveryResult.RECOVERED


@virtual
async def test_invariant_02_no_command_of_an_old_epoch_is_dispatched_once_stop_all_began():
    gate, a = opened(holds_dispatch=False)
    early, late = (a.device.admit(Intent.ACTUATE) for _ in range(2))
    stop = gate.stop_all()
    assert early.dispatch(a.go).reason is Reason.SYSTEM_STOPPING
    assert (await stop).state is SystemState.OPEN
    assert late.dispatch(a.go).reason is Reason.EPOCH_MISMATCH
    assert a.calls == ["stop"]


@pytest.mark.parametrize("head_start", range(6))
@virtual
async def test_invariant_03_a_command_that_races_stop_all_is_either_not_sent_or_stopped(head_start):
    async def slow(permit):
        await asyncio.sleep(1)
        a.go()

    gate, a = opened()
    command = a.execute(submit=slow)
    await turns(head_start)
    assert (await gate.stop_all()).proved
    sent = (await command).execution is Execution.COMPLETED
    assert a.calls == (["stop", "go", "stop"] if sent else ["stop"])
    assert sent == (head_start > 0)
    assert a.facts.still


@virtual
async def test_invariant_04_stale_facts_a_lost_link_and_a_missing_capability_all_refuse_control():
    gate, stale, cut, vague = opened("abc", {"max_age_s": 1.0})
    await asyncio.sleep(1)
    cut.device.lost()
    vague.report(emergency_stop=None)
    absent = gate.register_failed(Descriptor("d", "arm"), "has no SDK")
    assert stale.send() is Reason.SAFETY_STATE_STALE
    assert cut.send() is Reason.DEVICE_DISCONNECTED
    assert vague.send() is Reason.SAFETY_STATE_UNKNOWN
    assert absent.why_not() == Refusal(Reason.DEVICE_UNAVAILABLE, "has no SDK")
    assert stale.calls == cut.calls == vague.calls == []


@virtual
async def test_invariant_05_one_id_of_one_principal_reaches_the_hardware_at_most_once():
    _, a = opened()
    outcomes = await asyncio.gather(*(a.execute("one") for _ in range(20)))
    assert {*outcomes, await a.execute("one")} == {outcomes[0]}
    assert a.calls == ["go"]
    await a.execute("one", principal="bob")
    assert a.calls == ["go", "go"]


@pytest.mark.parametrize(
    "other", [{"payload": b"2"}, {"method": "Home"}, {"device": "b"}, {"generation": 1}, {"instance": "x"}]
)
@virtual
async def test_invariant_06_the_same_id_with_other_content_conflicts_and_keeps_the_first_record(other):
    _, a, _ = opened("ab")
    first = await a.execute("one")
    with refused(Reason.COMMAND_ID_CONFLICT):
        await a.execute("one", **other)
    assert await a.execute("one") == first


@virtual
async def test_invariant_07_a_retry_of_an_unknown_outcome_only_reads_it():
    gate, a = opened()
    first = await a.execute("one", broken)
    assert first.execution is Execution.OUTCOME_UNKNOWN
    await recover(gate)
    assert await a.execute("one") == first
    assert "go" not in a.calls


@virtual
async def test_invariant_08_recovery_neither_powers_nor_enables_nor_moves():
    gate, a = opened()
    await latched(gate, a)
    a.report(enabled=False)
    assert (await recover(gate)).result is RecoveryResult.RECOVERED
    assert a.calls == ["reconcile"]
    assert a.send() is Reason.DISPATCH_HELD


@virtual
async def test_invariant_09_no_driver_or_watcher_is_called_in_the_middle_of_a_change():
    gate, a = opened()
    await turns()
    called = []
    a.refresh = a.check = lambda *_: called.append("driver")
    gate.watch(lambda: called.append("watcher"))
    a.device.watch(lambda: called.append("watcher"))
    gate.events.subscribe(called.append)
    a.report(fault=True)
    a.device.unaccounted("moves")
    gate.stop_all()
    gate.status(), gate.metrics(), a.device.why_not()
    assert called == a.calls == []
    await turns()
    assert "watcher" in called


@virtual
async def test_invariant_10_a_permit_is_worth_nothing_if_the_final_check_fails():
    _, a = opened()
    permit = a.device.admit(Intent.ACTUATE)
    a.objection = Refusal(Reason.HARDWARE_UNSAFE, "has its door open")
    assert permit.dispatch(a.go) == a.objection
    assert a.send() is Reason.HARDWARE_UNSAFE
    assert (await a.execute()).reason is Reason.HARDWARE_UNSAFE
    assert a.calls == []


@virtual
async def test_invariant_11_after_a_restart_a_device_takes_no_command_until_it_is_seen_at_rest():
    gate = new_gate()
    a = Machine(gate, "a")
    assert a.send() is Reason.SYSTEM_STARTING
    gate.start()
    await asyncio.sleep(3)
    assert (gate.state, a.device.state) == (SystemState.OPEN, DeviceState.OBSERVING)
    assert a.send() is Reason.SAFETY_STATE_STALE
    a.report(quiescent=None)
    assert (a.send(), a.device.state) == (Reason.SAFETY_STATE_UNKNOWN, DeviceState.OBSERVING)
    a.report(IDLE)
    assert (a.send(), a.device.state) == (None, DeviceState.OPEN)


@virtual
async def test_invariant_12_every_transition_raises_an_epoch_and_records_an_event_with_a_reason():
    gate, a = opened()
    await latched(gate, a)
    await recover(gate)
    before = a.device.epoch
    a.report(fault=True)
    assert a.device.epoch > before
    await gate.shutdown()
    moves = events(gate, "system.")
    assert [(event.kind, event.reason) for event in moves] == [
        ("system.open", "STARTED"),
        ("system.stopping", "REQUESTED"),
        ("system.latched", "STOP_UNCONFIRMED"),
        ("system.recovering", "REQUESTED"),
        ("system.open", "RECOVERED"),
        ("system.shutting_down", "SHUTTING_DOWN"),
    ]
    assert [event.epoch for event in moves] == sorted({event.epoch for event in moves})
    assert [(event.kind, event.reason) for event in events(gate, "device.")] == [
        ("device.open", "NOMINAL"),
        ("device.quarantined", "STOP_UNCONFIRMED"),
        ("device.recovering", "SYSTEM_RECOVERING"),
        ("device.open", "NOMINAL"),
        ("device.blocked", "DEVICE_FAULT"),
    ]
