"""The history, the status and the metrics."""

import asyncio

import msgspec

from haulway.safety import (
    Reason,
    Settings,
)
from tests.safety.rig import (
    Machine,
    metric,
    opened,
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
