"""Stops, their proof, and the dispatch hold."""

import asyncio
import itertools

import msgspec
import pytest

from haulway.errors import RefusedError
from haulway.journal import MemoryJournal
from haulway.safety import (
    IDLE,
    MOVING,
    Family,
    Intent,
    Phase,
    Reason,
    Remedy,
    Scope,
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
    recover,
    refused,
    turns,
    virtual,
)

HALL = Scope("hall", ("a", "b"))


async def gives_up(*_):
    raise asyncio.CancelledError


async def declines(*_):
    raise RefusedError(Reason.DEVICE_DISCONNECTED, "is offline")


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
@virtual
async def test_the_phases_keep_their_order_whatever_the_order_of_registration(order):
    async def note(name):
        await turns()
        stopped.append(name)

    gate, stopped = new_gate(), []
    joins = [
        lambda: gate.enlist("queue", Phase.SCHEDULER, lambda devices: note("queue")),
        lambda: gate.enlist("teleop", Phase.CONTROL_SESSION, lambda devices: note("teleop")),
        lambda: setattr(Machine(gate, "arm"), "stop", lambda: note("arm")),
        lambda: setattr(Machine(gate, "camera", family=Family.SENSOR), "stop", lambda: note("camera")),
    ]
    for index in order:
        joins[index]()
    battery = Machine(gate, "battery", family=Family.SENSOR, needs_stop=False)
    report = await gate.stop_all()
    assert stopped == [target.name for target in report.targets] == ["queue", "teleop", "arm", "camera"]
    assert [event.detail for event in events(gate, "stop.phase")] == [
        target.phase for target in report.targets
    ]
    assert (report.proved, report.state, battery.calls) == (True, SystemState.STARTING, [])


@pytest.mark.parametrize(
    ("stop", "detail"),
    [
        (broken, "raised OSError('broken') when told to stop"),
        (declines, "is offline"),
        (forever, "did not answer the stop in time"),
        (gives_up, "gave up its stop"),
    ],
)
@virtual
async def test_a_participant_that_fails_latches_the_gate_and_keeps_no_other_from_stopping(stop, detail):
    gate, a, b = opened("ab")
    gate.enlist("queue", Phase.SCHEDULER, stop)
    a.stop = stop
    b.report(MOVING)
    stopping = gate.stop_all("ann", "smoke")
    await asyncio.sleep(0.021)
    assert b.facts.still
    report = await stopping
    assert [(target.proved, target.reason, target.detail) for target in report.targets] == [
        *[(False, Reason.STOP_UNCONFIRMED, detail)] * 2,
        (True, None, ""),
    ]
    status = gate.status()
    assert (report.proved, status.state, gate.dispatching) == (False, SystemState.LATCHED, False)
    assert [(one.source, one.operation_id) for one in status.blockers] == [
        (name, report.operation_id) for name in ("queue", "a")
    ]
    assert status.participants[0].blockers == status.blockers[:1]
    assert events(gate, "stop.ended")[0].reason == "STOP_UNCONFIRMED"
    assert list(metric(gate, "safety_stop_duration_ms")) == [
        ("queue", "unconfirmed"),
        ("a", "unconfirmed"),
        ("b", "proved"),
    ]


@virtual
async def test_proof_takes_still_samples_in_a_row_that_are_later_than_the_stop():
    gate, a = opened(descriptor={"still_samples": 3})
    a.answers = False
    for _ in range(5):
        a.report()
    stopping = gate.stop_all()
    for facts in (IDLE, IDLE, IDLE.but(moving=True), IDLE, IDLE, IDLE.but(quiescent=None), IDLE, IDLE, IDLE):
        await asyncio.sleep(1)
        assert not stopping.done()
        [operation] = gate.status().operations
        a.report(facts)
    report = await stopping
    assert (report.proved, report.targets[0].duration_s, report.previous_epoch) == (True, 9, 2)
    assert msgspec.structs.astuple(operation) == (report.operation_id, "stop", "", Phase.VERIFICATION, 51)
    assert metric(gate, "safety_stop_duration_ms") == {("a", "proved"): 9000}
    assert [event.reason for event in events(gate, "stop.ended")] == ["STOP_PROVED"]
    assert events(gate, "stop.late") == []


@virtual
async def test_a_request_for_a_sample_that_is_lost_or_raises_is_repeated():
    gate, a = opened()
    a.refresh = crash
    stopping = gate.stop_all()
    await asyncio.sleep(1.2)
    del a.refresh
    assert ((await stopping).proved, now_s()) == (True, 1.5)


@virtual
async def test_a_device_that_moves_again_while_others_are_verified_is_not_proved():
    gate, a, b = opened("ab")
    b.stop_s = 2
    stopping = gate.stop_all()
    await asyncio.sleep(1)
    a.report(MOVING)
    assert [target.detail for target in (await stopping).targets] == ["moved again after it had stopped", ""]


@virtual
async def test_the_whole_stop_has_a_deadline_too():
    gate, a = opened(settings=Settings(stop_timeout_s=3))
    gate.enlist("queue", Phase.SCHEDULER, forever)
    a.stop_s = 5
    report = await gate.stop_all()
    assert ([target.proved for target in report.targets], now_s()) == ([False, False], 3)


@virtual
async def test_a_stop_goes_out_again_after_a_command_in_flight_even_if_the_first_one_failed():
    async def slow(permit):
        a.stop = broken
        await asyncio.sleep(1)
        del a.stop
        a.go()

    gate, a = opened()
    a.execute(submit=slow)
    await turns()
    assert (await gate.stop_all()).proved
    assert a.calls == ["go", "stop"]


@virtual
async def test_a_later_stop_replaces_a_hung_one_and_its_proof_answers_doubts_about_motion_alone():
    gate, a, b, c = opened("abc")
    gate.enlist("queue", Phase.SCHEDULER, lambda devices: asyncio.sleep(a.stop_s))
    a.stop_s = 1000
    await gate.stop_all()
    b.device.unaccounted("runs an order of its own")
    c.device.quarantine("one", "lost a reply")
    a.stop_s = 0
    assert (await gate.stop_all()).state is SystemState.OPEN
    assert [machine.device.state for machine in (a, b, c)] == ["open", "open", "quarantined"]
    await asyncio.sleep(2000)
    assert events(gate, "stop.late") == []


@virtual
async def test_a_doubt_that_comes_after_the_proof_stays():
    gate, a, b = opened("ab")
    b.stop_s = 2
    stopping = gate.stop_all()
    await asyncio.sleep(1)
    a.report(quiescent=False)
    a.device.unaccounted("has an order from elsewhere")
    assert (await stopping).state is SystemState.LATCHED


@virtual
async def test_stop_all_holds_the_servers_own_actuation_over_a_restart_until_a_person_resumes():
    gate, a = opened()
    told = []
    gate.watch(lambda: told.append(gate.dispatching))
    await gate.resume("ann")
    stopping = gate.stop_all("ann", "smoke" * 1000)
    with refused(Reason.SYSTEM_STOPPING):
        await gate.resume("ann")
    await stopping
    assert not any(told)
    gate.close()
    gate, a = opened(journal=MemoryJournal(gate.journal.disk))
    gate.watch(lambda: told.append(gate.dispatching))
    status = gate.status()
    assert (status.state, status.dispatch_held, status.devices[0].held) == (SystemState.OPEN, True, True)
    assert [(hold.principal, len(hold.reason), hold.since_unix_s) for hold in status.holds] == [
        ("ann", 1000, 1000)
    ]
    assert (a.send(), a.send(Intent.CONFIGURE), (await a.execute()).reason) == (
        Reason.DISPATCH_HELD,
        None,
        None,
    )
    await gate.resume("bob")
    assert (a.send(), told[-1], gate.epoch) == (None, True, status.epoch + 1)
    assert [event.principal for event in events(gate, "hold.lifted")] == ["bob"]
    assert not new_gate(journal=MemoryJournal(gate.journal.disk)).held


@virtual
async def test_dispatch_cannot_be_resumed_while_the_gate_is_latched_which_a_restart_does_not_change():
    gate, a = opened()
    await latched(gate, a)
    with refused(Reason.SAFETY_LATCHED):
        await gate.resume("ann")
    blockers = gate.status().blockers
    gate, a = opened(journal=MemoryJournal(gate.journal.disk))
    assert (gate.state, gate.status().blockers, a.calls) == (SystemState.LATCHED, blockers, [])
    await recover(gate)
    await turns()
    assert opened(journal=MemoryJournal(gate.journal.disk))[0].state is SystemState.OPEN


@pytest.mark.parametrize(
    ("scope", "names", "stopped"), [(None, "abc", "abc"), (HALL, "ac", "a"), (HALL, "c", "")]
)
@virtual
async def test_a_stop_that_a_crash_cut_short_is_run_again_at_the_start(scope, names, stopped):
    gate, a, _ = opened("ab")
    a.stop_s = 5
    gate.stop_all(scope=scope)
    await asyncio.sleep(1)
    gate.close()
    gate, *machines = opened(names, journal=MemoryJournal(gate.journal.disk))
    await asyncio.sleep(1)
    assert "".join(machine.name for machine in machines if machine.calls) == stopped
    assert (gate.state, gate.held) == (SystemState.OPEN, scope is None)


@virtual
async def test_a_stop_needs_neither_the_store_nor_the_audit_log():
    gate, a = opened()
    gate.audit.writable = False
    gate.journal.set_writable(False)
    assert ((await gate.stop_all()).proved, now_s()) == (True, 0)
    with refused(Reason.STORE_UNAVAILABLE):
        await gate.resume("ann")
    gate.journal.set_writable(True)
    gate.journal.after_commit = lambda callback: None  # a store that hangs
    assert ((await gate.stop_all()).proved, now_s(), a.send()) == (True, 2, Reason.DISPATCH_HELD)


@virtual
async def test_a_stop_with_a_scope_stops_and_holds_its_devices_while_the_rest_work_on():
    gate, a, b, c = opened("abc")
    scopes = []
    gate.enlist("queue", Phase.SCHEDULER, lambda devices: asyncio.sleep(0, scopes.append(devices)))
    a.stop_s, b.obeys = 1, False
    b.report(MOVING)
    outside, epoch = c.device.admit(Intent.ACTUATE, valid_for_s=60), gate.epoch
    stopping = gate.stop_all("fire alarm", scope=HALL)
    assert (a.send(), c.send(), gate.dispatching) == (Reason.SYSTEM_STOPPING, None, True)
    assert events(gate, "stop.began")[0].epoch > epoch
    with refused(Reason.SYSTEM_STOPPING):
        await gate.resume("ann", "hall")
    report = await stopping
    assert (report.scope, report.proved, report.state, scopes) == (
        "hall",
        False,
        SystemState.OPEN,
        [("a", "b")],
    )
    assert (a.send(), b.send(), outside.lapsed()) == (Reason.DISPATCH_HELD, Reason.DEVICE_QUARANTINED, None)
    b.obeys = True
    await gate.stop_all(scope=Scope("hall", ("b",)))
    await gate.resume("ann")
    assert a.send() is b.send() is Reason.DISPATCH_HELD
    await gate.resume("ann", "hall")
    assert a.send() is b.send() is None
    with refused(Reason.INVALID_ARGUMENT):
        await gate.resume("ann", "hall")


@virtual
async def test_a_narrower_stop_never_lifts_or_narrows_a_latch_of_the_whole_gate():
    gate, a, _ = opened("ab")
    await latched(gate, a)
    [first] = gate.status().blockers
    await gate.stop_all(scope=HALL)
    a.answers = False
    await a.device.stop()
    [last] = gate.status().blockers
    assert (gate.state, last.since_unix_s, last.updated_unix_s) == (
        SystemState.LATCHED,
        first.since_unix_s,
        1020,
    )
    assert first.remedy is Remedy.CLEAR_SOFTWARE_LATCH


@virtual
async def test_a_subsystem_that_fails_a_stop_with_a_scope_latches_the_gate_also_after_a_restart():
    gate, *_ = opened("ab")
    gate.enlist("queue", Phase.SCHEDULER, broken)
    assert (await gate.stop_all(scope=HALL)).state is SystemState.LATCHED
    gate = new_gate(journal=MemoryJournal(gate.journal.disk))
    gate.enlist("queue", Phase.SCHEDULER, broken)
    assert gate.state is SystemState.LATCHED


@virtual
async def test_stops_that_overlap_share_a_request_and_each_keeps_its_devices_closed():
    gate, a, b = opened("ab", holds_dispatch=False)
    a.stop_s, b.stop_s = 1, 3
    alone, hall = a.device.stop(), gate.stop_all(scope=HALL)
    assert (await alone).proved
    assert (a.send(), a.calls) == (Reason.SYSTEM_STOPPING, ["stop"])
    await hall
    assert a.send() is None


@virtual
async def test_a_hold_counts_as_settled_only_after_the_last_stop_of_its_name():
    gate, a, _ = opened("ab")
    a.stop_s = 3
    slow = gate.stop_all(scope=Scope("hall", ("a",)))
    await gate.stop_all(scope=Scope("hall", ("b",)))
    assert not gate.status().holds[0].settled
    await slow
    assert gate.status().holds[0].settled


@virtual
async def test_one_device_that_cannot_prove_its_own_stop_goes_into_quarantine_without_a_hold():
    gate, a = opened()
    assert (await a.device.stop()).proved
    assert a.send() is None
    a.answers = False
    assert not (await a.device.stop("ann")).proved
    assert (a.send(), gate.dispatching) == (Reason.DEVICE_QUARANTINED, True)
    assert [(event.subject, event.principal) for event in events(gate, "stop.ended")] == [("a", "ann")]


@pytest.mark.parametrize(
    ("scope", "reason"),
    [
        (Scope("", ("a",)), Reason.INVALID_ARGUMENT),
        (Scope("hall", ("a", "z")), Reason.DEVICE_NOT_FOUND),
    ],
)
@virtual
async def test_a_bad_scope_is_refused_whole(scope, reason):
    gate, a = opened()
    with refused(reason):
        gate.stop_all(scope=scope)
    assert a.send() is None


@virtual
async def test_a_device_that_moves_again_after_its_proof_latches_the_gate():
    gate, a, b = opened("ab")
    b.stop_s = 2
    gate.loop.call_later(1, a.report, MOVING)
    assert not (await gate.stop_all()).proved
    assert gate.state is SystemState.LATCHED


@virtual
async def test_an_unproved_stop_all_widens_the_latch_of_a_narrower_stop():
    gate, a = opened()
    a.obeys = False
    a.report(MOVING)
    await a.device.stop()
    assert gate.state is SystemState.OPEN
    await gate.stop_all()
    assert gate.state is SystemState.LATCHED


@virtual
async def test_the_end_of_a_stop_with_a_scope_raises_the_epoch_again():
    gate, *_ = opened("ab")
    stopping = gate.stop_all(scope=HALL)
    during = gate.epoch
    assert (await stopping).epoch > during


@virtual
async def test_each_stop_cancels_the_long_command_that_it_overtakes():
    _, a = opened()
    for _ in range(2):
        moving = a.execute(submit=lambda permit: asyncio.sleep(1), finish=forever)
        await turns()
        assert (await a.device.stop()).proved
        assert (await moving).reason is Reason.SYSTEM_STOPPING
