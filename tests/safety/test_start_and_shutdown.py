"""The gate's start and shutdown."""

import asyncio

import pytest

from haulway.errors import InputError
from haulway.journal import MemoryJournal
from haulway.safety import (
    IDLE,
    MOVING,
    Descriptor,
    DeviceSettings,
    DeviceState,
    Lifecycle,
    Phase,
    Reason,
    Settings,
    SystemState,
)
from tests.safety.rig import (
    Machine,
    crash,
    events,
    forever,
    new_gate,
    now_s,
    opened,
    recover,
    refused,
    turns,
    virtual,
)


@virtual
async def test_the_gate_opens_within_seconds_when_devices_are_missing_or_fail_to_start():
    gate = new_gate()
    a, b, _ = (Machine(gate, name) for name in "abc")
    absent = gate.register_failed(Descriptor("d", "arm"), "has no SDK")
    a.report()
    b.device.failed("cannot open its port")
    gate.start()
    await asyncio.sleep(1.9)
    assert gate.state is SystemState.STARTING
    with refused(Reason.SYSTEM_STARTING):
        recover(gate)
    await asyncio.sleep(0.2)
    assert (gate.state, a.send(), b.send()) == (SystemState.OPEN, None, Reason.DEVICE_UNAVAILABLE)
    assert [(one.lifecycle, one.state) for one in gate.status().devices] == [
        ("running", "open"), ("error", "blocked"), ("initializing", "observing"), ("error", "blocked")
    ]  # fmt: skip
    assert [event.subject for event in events(gate, "device.failed")] == ["d", "b"]
    b.device.lost()
    assert b.device.lifecycle is Lifecycle.ERROR
    b.report()
    assert (b.send(), b.device.lifecycle) == (None, Lifecycle.RUNNING)
    assert absent.driver.check(None).reason is Reason.DEVICE_UNAVAILABLE
    absent.refresh()
    assert (await absent.stop()).detail == "has no driver"


@pytest.mark.parametrize("reports", [True, False])
@virtual
async def test_a_required_device_that_is_missing_at_the_start_latches(reports):
    gate = new_gate(settings=Settings(devices={"a": DeviceSettings(required=True)}))
    a = Machine(gate, "a")
    gate.start()
    if reports:
        a.report()
    await asyncio.sleep(3)
    assert gate.state is (SystemState.OPEN if reports else SystemState.LATCHED)


@virtual
async def test_motion_under_an_adopted_command_does_not_latch():
    gate = new_gate()
    a, b = Machine(gate, "a", MOVING), Machine(gate, "b", IDLE.but(quiescent=False))
    gate.start()
    a.device.adopt("leg-1")
    a.device.adopt("leg-1")
    assert a.device.state is DeviceState.OBSERVING
    a.report(), b.report()
    b.device.adopt("leg-2")
    assert (gate.state, a.send(), b.device.state) == (SystemState.OPEN, None, DeviceState.OPEN)
    assert [event.operation_id for event in events(gate, "device.adopted")] == ["leg-1", "leg-2"]


@virtual
async def test_mistakes_in_the_set_up_are_named():
    gate = new_gate(settings=Settings(devices={"typo": DeviceSettings()}))
    Machine(gate, "a")
    gate.enlist("queue", Phase.SCHEDULER, forever)
    for mistake, message in [
        (gate.start, "'typo', which is not a device"),
        (lambda: Machine(gate, "queue"), "named 'queue'"),
        (lambda: gate.enlist("a", Phase.SCHEDULER, forever), "named 'a'"),
        (lambda: gate.enlist("x", Phase.INGRESS, forever), "gate's own"),
        (lambda: gate.enlist("x", Phase.VERIFICATION, forever), "gate's own"),
        (lambda: gate.enlist("x", Phase.SCHEDULER, forever, 0), "timeout_s"),
    ]:
        with pytest.raises(InputError, match=message):
            mistake()


@pytest.mark.parametrize(("trouble", "took_s"), [("offline", 1), ("hung", 5)])
@virtual
async def test_shutdown_stops_everything_in_bounded_time_and_leaves_no_latch_or_hold(trouble, took_s):
    gate, a, b = opened("ab")
    a.report(MOVING)
    a.stop_s, b.stop = 1, forever
    if trouble == "offline":
        b.device.lost()
    closing = asyncio.ensure_future(gate.shutdown())
    await turns(1)
    assert a.send() is Reason.SHUTTING_DOWN
    report = await closing
    assert ([target.proved for target in report.targets], now_s()) == ([True, False], took_s)
    await turns()
    assert (gate.journal.disk, a.device.lifecycle, len(asyncio.all_tasks())) == ({}, Lifecycle.STOPPED, 1)
    with refused(Reason.SHUTTING_DOWN):
        gate.stop_all()


@virtual
async def test_stop_all_during_shutdown_still_holds_dispatch():
    gate, a = opened()
    a.stop_s = 1
    closing = asyncio.ensure_future(gate.shutdown())
    await turns()
    stopping = gate.stop_all()
    await asyncio.wait([closing, stopping])
    assert (gate.state, new_gate(journal=MemoryJournal(gate.journal.disk)).held) == (
        SystemState.SHUTTING_DOWN,
        True,
    )


@pytest.mark.parametrize("started", [True, False])
@virtual
async def test_a_closed_gate_sends_nothing_calls_nobody_and_keeps_no_timer(started):
    gate = new_gate()
    a, b = Machine(gate, "a", max_age_s=1.0), Machine(gate, "b")
    gate.start()
    a.report()
    if started:
        b.report()
        b.session()
        a.device.lease("ann", 10)
    gate.watch(crash)
    gate.reconsider()
    gate.close()
    b.report(MOVING)
    await turns()
    assert [timer for timer in gate.loop._scheduled if not timer.cancelled()] == []
    assert (b.calls, b.device.latches, gate.journal.disk) == ([], {}, {})
