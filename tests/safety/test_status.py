"""The history, the status and the metrics."""

import asyncio

import msgspec

from haulway.safety import (
    DeviceState,
    Intent,
    Reason,
    Settings,
)
from tests.safety.rig import (
    Machine,
    crash,
    metric,
    opened,
    recover,
    refused,
    turns,
    virtual,
)

R = Reason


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


@virtual
async def test_counters_count_every_time():
    gate, a, b = opened("ab", settings=Settings(ledger_results=1))
    for name in ("old", "new"):
        await a.execute(name)
    a.device.lease("ann", 60)
    for _ in range(2):
        assert a.send() is R.CONTROL_BUSY
        with refused(R.COMMAND_ID_CONFLICT):
            a.execute("new", payload=b"other")
        with refused(R.RESULT_EXPIRED):
            a.execute("old")
        assert b.send(Intent.STOP) is None
        b.device.send(Intent.STOP, crash)
        await recover(gate, expected_epoch=0)
    gate.audit.writable = False
    for _ in range(2):
        with refused(R.AUDIT_UNAVAILABLE):
            await recover(gate)
    assert metric(gate, "control_lease_conflicts_total") == {("a",): 2}
    assert metric(gate, "command_dedup_total") == {("new",): 2, ("conflict",): 2, ("retired",): 2}
    assert metric(gate, "command_outcome_unknown_total") == {("b", ""): 2}
    assert metric(gate, "safety_recovery_attempts_total") == {("epoch_mismatch",): 2, ("refused",): 2}


@virtual
async def test_a_device_shows_all_its_blockers_and_names_what_it_does_not_report():
    gate, a = opened()
    a.device.quarantine("lost", "is in doubt")
    a.report(fault=None)
    assert [(one.reason, one.detail) for one in gate.status().devices[0].blockers] == [
        (R.OUTCOME_UNKNOWN, "is in doubt"),
        (R.SAFETY_STATE_UNKNOWN, "does not report fault"),
    ]


@virtual
async def test_the_state_says_stale_as_soon_as_the_last_sample_is():
    _, a = opened(descriptor={"max_age_s": 1})
    await asyncio.sleep(0.1)
    a.report()
    await asyncio.sleep(1.01)
    assert a.device.state is DeviceState.BLOCKED
