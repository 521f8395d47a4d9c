"""Clients' commands, their ledger, and streaming sessions."""

import asyncio

import msgspec
import pytest

from haulway.errors import RefusedError
from haulway.safety import (
    DeviceState,
    Execution,
    Intent,
    Reason,
    Refusal,
    Settings,
)
from tests.safety.rig import (
    broken,
    crash,
    events,
    forever,
    metric,
    now_s,
    opened,
    reasons,
    recover,
    refused,
    turns,
    virtual,
)


async def not_taken(*_):
    raise RefusedError(Reason.BACKPRESSURE, "has a full queue")


@virtual
async def test_an_outcome_carries_the_drivers_answer_and_what_the_next_command_needs():
    gate, a = opened()
    outcome = await a.execute("one", generation=1)
    assert msgspec.structs.astuple(outcome) == (
        "completed",
        None,
        "",
        "one",
        gate.instance,
        gate.epoch,
        1,
        "taken",
    )
    await asyncio.sleep(1000)
    assert (a.device.state, events(gate, "command.")) == (DeviceState.OPEN, [])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"command_id": ""}, Reason.INVALID_ARGUMENT),
        ({"command_id": "x" * 129}, Reason.INVALID_ARGUMENT),
        ({"command_id": "one\n"}, Reason.INVALID_ARGUMENT),
        ({"valid_for_s": -1}, Reason.INVALID_ARGUMENT),
        ({"valid_for_s": float("nan")}, Reason.INVALID_ARGUMENT),
        ({"device": "nobody"}, Reason.DEVICE_NOT_FOUND),
        ({"instance": ""}, Reason.SERVICE_INSTANCE_MISMATCH),
        ({"instance": "before-the-restart"}, Reason.SERVICE_INSTANCE_MISMATCH),
    ],
)
@virtual
async def test_a_malformed_command_reserves_no_id(fields, reason):
    gate, a = opened()
    with refused(reason):
        await a.execute(**fields)
    assert (len(gate.ledger), a.calls) == (0, [])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"generation": 0}, Reason.GENERATION_MISMATCH),
        ({"received_s": -0.2, "valid_for_s": 0.1}, Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH),
        ({"received_s": -5.1}, Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH),
        ({"received_s": -61, "valid_for_s": 1e9}, Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH),
        ({"submit": not_taken}, Reason.BACKPRESSURE),
    ],
)
@virtual
async def test_a_rejection_is_kept_under_its_id_and_is_no_cause_for_quarantine(fields, reason):
    _, a = opened()
    outcome = await a.execute("one", **fields)
    assert (outcome.execution, outcome.reason) == (Execution.REJECTED_BEFORE_DISPATCH, reason)
    assert outcome.detail.startswith("a ")
    assert await a.execute("one", generation=fields.get("generation"), valid_for_s=60) == outcome
    assert (a.calls, a.device.state) == ([], DeviceState.OPEN)
    assert (await a.execute(received_s=-4.9)).reason is None


@virtual
async def test_a_stop_needs_no_id_no_instance_and_no_waiting_caller_and_outlasts_its_validity():
    gate, a = opened()
    a.stop_s = 8
    stale = {"intent": Intent.STOP, "instance": "old", "generation": 0, "received_s": -1000.0}
    a.execute("", lambda permit: a.stop(), **stale).cancel()
    assert (await a.execute("", lambda permit: a.device.stop(), **stale)).value.proved
    assert (a.calls, len(gate.ledger), now_s()) == (["stop", "stop"], 0, 8)
    assert (await a.execute("", broken, **stale)).execution is Execution.OUTCOME_UNKNOWN
    assert a.device.state is DeviceState.QUARANTINED


@pytest.mark.parametrize(("read", "took_s"), [(broken, 0), (forever, 5)])
@virtual
async def test_a_read_that_fails_casts_no_doubt(read, took_s):
    _, a = opened()
    outcome = await a.execute("", read, intent=Intent.OBSERVE)
    assert (outcome.execution, outcome.reason, now_s()) == (
        Execution.FAILED,
        Reason.DEVICE_UNAVAILABLE,
        took_s,
    )
    assert a.device.state is DeviceState.OPEN


@virtual
async def test_a_caller_that_gives_up_cancels_a_command_only_before_dispatch():
    async def slow(permit):
        await asyncio.sleep(1)
        a.go()

    _, a = opened()
    a.execute("early").cancel()
    late = a.execute("late", slow)
    await turns()
    late.cancel()
    assert (await a.execute("early")).execution is Execution.CANCELED_BEFORE_DISPATCH
    assert (await a.execute("late")).execution is Execution.COMPLETED
    assert a.calls == ["go"]


@pytest.mark.parametrize(
    ("finish", "execution", "took_s"),
    [
        (lambda accepted: asyncio.sleep(20, accepted + " and done"), Execution.COMPLETED, 20),
        (not_taken, Execution.FAILED, 0),
        (broken, Execution.OUTCOME_UNKNOWN, 0),
        (forever, Execution.OUTCOME_UNKNOWN, 30),
    ],
)
@virtual
async def test_a_long_command_ends_in_the_way_that_its_motion_does(finish, execution, took_s):
    gate, a = opened()
    outcome = await gate.execute(a.command(), a.submit, finish, 30)
    assert (outcome.execution, now_s()) == (execution, took_s)
    assert outcome.value == ("taken and done" if execution is Execution.COMPLETED else None)
    await turns()
    assert not a.device.working


@virtual
async def test_a_command_keeps_other_principals_out_until_it_ends():
    _, a = opened()
    told = []
    running = a.execute(finish=lambda _: asyncio.sleep(5))
    await turns()
    assert (await a.execute(principal="bob")).reason is a.send() is Reason.CONTROL_BUSY
    assert (await a.execute(principal="bob", intent=Intent.START_ACTIVITY)).reason is None
    assert (await a.execute()).reason is None
    assert a.send() is Reason.CONTROL_BUSY
    await turns()
    a.device.watch(lambda: told.append(a.device.why_not()))
    await running
    await turns()
    assert told == [None]


@virtual
async def test_the_permit_of_a_command_under_way_holds_until_a_stop():
    async def submit(permit):
        seen.append(permit.lapsed())
        await asyncio.sleep(1)
        seen.append(permit.lapsed().reason)

    gate, a = opened()
    seen = []
    command = a.execute(submit=submit, finish=forever)
    await turns()
    assert (await gate.stop_all()).proved
    assert ((await command).execution, seen) == (Execution.CANCELED, [None, Reason.SYSTEM_STOPPING])


@virtual
async def test_a_long_read_is_no_business_of_a_stop():
    gate, a = opened()
    read = a.execute(
        "", lambda _: asyncio.sleep(1), lambda _: asyncio.sleep(1, "image"), intent=Intent.OBSERVE
    )
    await turns()
    await gate.stop_all()
    assert (now_s(), (await read).value) == (0, "image")


@pytest.mark.parametrize("fails", [False, True])
@virtual
async def test_an_answer_after_the_time_out_is_recorded_and_changes_nothing(fails):
    async def stubborn(permit):
        try:
            await forever()
        except asyncio.CancelledError:
            await asyncio.sleep(20)
        if fails:
            crash()

    gate, a = opened()
    outcome = await a.execute("one", stubborn, forever)
    assert reasons(await recover(gate)) == {"a": [Reason.WORKER_RUNNING]}
    await asyncio.sleep(30)
    assert await a.execute("one") == outcome
    assert [event.operation_id for event in events(gate, "command.late")] == ["one"]
    assert len(events(gate, "latch.set")) == 1


@virtual
async def test_closing_the_gate_answers_every_caller_truthfully():
    gate, a = opened()
    sent = a.execute(submit=forever)
    await turns()
    unsent = a.execute()
    gate.close()
    assert [(await each).execution for each in (sent, unsent)] == [
        "outcome_unknown",
        "canceled_before_dispatch",
    ]
    assert not a.device.latches
    with refused(Reason.SHUTTING_DOWN):
        a.execute()


@virtual
async def test_an_old_result_leaves_a_tombstone_and_a_full_ledger_begins_a_new_instance():
    gate, a = opened(settings=Settings(ledger_results=2, ledger_ids=4))
    commands = [a.command(f"c{number}") for number in range(5)]
    outcomes = [await gate.execute(command, a.submit) for command in commands[:4]]
    assert await gate.execute(commands[2], a.submit) == outcomes[2]
    with refused(Reason.RESULT_EXPIRED):
        gate.execute(commands[1], a.submit)
    with refused(Reason.COMMAND_ID_CONFLICT):
        a.execute("c1", payload=b"other")
    with refused(Reason.LEDGER_EXHAUSTED):
        gate.execute(commands[4], a.submit)
    for replay in (commands[0], commands[4]):
        with refused(Reason.SERVICE_INSTANCE_MISMATCH):
            gate.execute(replay, a.submit)
    assert await gate.execute(commands[3], a.submit) == outcomes[3]
    assert len(a.calls) == 4
    await asyncio.gather(a.execute("c5"), a.execute("c5"))
    assert len(events(gate, "system.instance")) == 1
    assert {key[0]: count for key, count in metric(gate, "command_dedup_total").items()} == {
        "new": 5, "repeated": 2, "joined": 1, "retired": 1, "conflict": 1, "exhausted": 1
    }  # fmt: skip


@virtual
async def test_a_ledger_full_of_commands_under_way_refuses_and_forgets_nothing():
    gate, a = opened(settings=Settings(ledger_results=1, ledger_ids=2))
    instance = gate.instance
    a.execute(submit=forever), a.execute(submit=forever)
    with refused(Reason.LEDGER_EXHAUSTED):
        a.execute()
    assert gate.instance == instance


@virtual
async def test_commands_under_way_and_callers_of_one_command_are_bounded_but_stops_are_not():
    _, a = opened()
    for number in range(32):
        a.execute(f"c{number}", forever)
        a.execute(finish=forever)
    assert (await a.execute()).reason is Reason.BACKPRESSURE
    assert (await a.execute(submit=lambda _: a.stop(), intent=Intent.STOP)).reason is None
    waiters = [a.execute("c0") for _ in range(255)]
    with refused(Reason.CONTROL_BUSY):
        a.execute("c0")
    waiters[0].cancel()
    assert (await a.execute("c0")).execution is Execution.OUTCOME_UNKNOWN


@virtual
async def test_a_session_sends_rising_setpoints_in_time_and_drops_the_rest():
    gate, a = opened()
    session = a.session(generation=1)
    sent = []
    for sequence, valid_for_s, age_s, reason in [
        (0, 0.02, 0, None),
        (0, 0.02, 0, Reason.REPLAY),
        (5, 0.02, 0.01, None),
        (4, 0.02, 0, Reason.REPLAY),
        (6, 0.02, 0.03, Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH),
        (7, 0, 0, Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH),
        (8, float("nan"), 0, Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH),
        (9, 0.02, 0, None),
    ]:
        refusal = session.send(sequence, valid_for_s, lambda n=sequence: sent.append(n), now_s() - age_s)
        assert (refusal and refusal.reason) == reason
    assert (sent, session.ended, len(gate.ledger)) == ([0, 5, 9], None, 0)


@virtual
async def test_only_setpoints_that_were_sent_feed_the_watchdog_which_then_stops_the_device():
    def full():
        raise RefusedError(Reason.BACKPRESSURE, "has a full queue")

    gate, a = opened()
    session = a.session(watchdog_s=1)
    for sequence in range(4):
        await asyncio.sleep(0.75)
        assert session.send(sequence, 1, a.go) is None
    await asyncio.sleep(0.5)
    session.send(3, 1, a.go)
    assert session.send(4, 1, full).reason is Reason.BACKPRESSURE
    assert (await session.stopped()).proved
    assert (now_s(), session.ended.reason, a.facts.still) == (4, Reason.WATCHDOG_EXPIRED, True)
    assert [(event.kind, event.principal) for event in events(gate, "session.")] == [
        ("session.opened", "ann"),
        ("session.ended", "ann"),
    ]


@virtual
async def test_a_setpoint_that_comes_after_the_watchdog_but_before_its_timer_is_too_late():
    gate, a = opened()
    session = a.session()
    gate.loop._jump.now_s += 0.2  # the loop was held up
    assert session.send(0, 1, a.go).reason is Reason.WATCHDOG_EXPIRED


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (lambda a, session: session.end(), Reason.SESSION_ENDED),
        (lambda a, session: a.device.gate.stop_all(), Reason.SYSTEM_STOPPING),
        (lambda a, session: a.device.stop(), Reason.SYSTEM_STOPPING),
        (lambda a, session: a.device.reconnected(), Reason.GENERATION_MISMATCH),
        (lambda a, session: (a.report(fault=True), a.report(fault=False)), Reason.DEVICE_FAULT),
        (
            lambda a, session: setattr(a, "objection", Refusal(Reason.HARDWARE_UNSAFE, "is hot")),
            Reason.HARDWARE_UNSAFE,
        ),
    ],
)
@virtual
async def test_however_a_session_ends_the_device_is_stopped_and_only_a_new_session_moves_it(end, reason):
    _, a = opened()
    session = a.session()
    session.send(0, 1, a.go)
    end(a, session)
    assert session.send(1, 1, a.go).reason is reason
    assert (await session.stopped()).proved
    await asyncio.sleep(1)
    session.end()
    a.objection = None
    assert (session.send(2, 1, a.go).reason, a.calls[:2], a.facts.still) == (reason, ["go", "stop"], True)
    assert a.session().send(0, 1, a.go) is None


@virtual
async def test_a_session_has_the_device_to_itself_and_is_admitted_like_a_command():
    _, a = opened()
    for fields, reason in [
        ({"watchdog_s": 0}, Reason.INVALID_ARGUMENT),
        ({"watchdog_s": 5.1}, Reason.INVALID_ARGUMENT),
        ({"instance": "old"}, Reason.SERVICE_INSTANCE_MISMATCH),
        ({"generation": 0}, Reason.GENERATION_MISMATCH),
    ]:
        with refused(reason):
            a.session(**fields)
    a.session(watchdog_s=5)
    with refused(Reason.CONTROL_BUSY):
        a.session()
    assert (await a.execute()).reason is a.send() is Reason.CONTROL_BUSY


@virtual
async def test_a_command_whose_caller_gave_up_is_no_success_when_it_is_asked_for_again():
    _, a = opened()
    a.execute("once").cancel()
    await turns()
    assert (await a.execute("once")).reason is Reason.CANCELED_BEFORE_DISPATCH


@virtual
async def test_a_stop_command_has_the_time_to_be_sent_and_the_time_to_stop():
    _, a = opened(descriptor={"submit_timeout_s": 5, "stop_timeout_s": 10})
    outcome = await a.execute(intent=Intent.STOP, submit=lambda permit: asyncio.sleep(14))
    assert outcome.reason is None


@virtual
async def test_a_permit_stays_void_when_control_comes_back_to_its_owner():
    _, a = opened()
    a.device.lease("ann", 1)
    permit = a.device.admit(Intent.ACTUATE, owner="ann")
    a.device.release("ann")
    a.device.lease("bob", 1)
    a.device.release("bob")
    a.device.lease("ann", 1)
    assert permit.lapsed().reason is Reason.CONTROL_BUSY


@virtual
async def test_each_new_service_instance_differs_from_all_before_it():
    gate, _ = opened()
    seen = {gate.instance}
    for _ in range(2):
        gate.renew_instance()
        seen.add(gate.instance)
    assert len(seen) == 3


@pytest.mark.parametrize("finish", [None, lambda taken: asyncio.sleep(1)])
@virtual
async def test_a_device_is_free_by_the_time_that_the_caller_has_its_outcome(finish):
    _, a = opened()
    await a.execute(finish=finish)
    assert not a.device.working
