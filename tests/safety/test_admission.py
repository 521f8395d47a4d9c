"""Facts, freshness, the two policies, permits, leases, interlocks and shadow mode."""

import asyncio

import pytest

from haulway.errors import InputError, RefusedError
from haulway.safety import (
    IDLE,
    MOVING,
    Blocker,
    Condition,
    Descriptor,
    DeviceSettings,
    DeviceState,
    Facts,
    Family,
    Health,
    Intent,
    Lifecycle,
    Reason,
    Refusal,
    Settings,
    SystemState,
)
from tests.safety.rig import (
    Machine,
    crash,
    events,
    forever,
    latched,
    metric,
    now_s,
    opened,
    refused,
    turns,
    virtual,
)

R = Reason
INTENTS = (Intent.START_ACTIVITY, Intent.CONFIGURE, Intent.ACTUATE, Intent.RESET_FAULT)
DOOR = Blocker(R.HARDWARE_UNSAFE, "has its door open")

# What each of INTENTS is refused with on a control device. A sensor differs only in that it cannot actuate.
POLICY = [
    ({}, Condition.NOMINAL, (None, None, None, None)),
    ({"moving": True, "quiescent": False}, Condition.NOMINAL, (None, None, None, None)),
    ({"enabled": False}, Condition.NOMINAL, (None, None, None, None)),
    ({"connected": False}, Condition.UNKNOWN, (R.DEVICE_DISCONNECTED,) * 4),
    ({"connected": None}, Condition.UNKNOWN, (R.DEVICE_DISCONNECTED,) * 4),
    ({"ready": False}, Condition.RESTRICTED, (None, None, R.DEVICE_NOT_READY, None)),
    ({"fault": True}, Condition.RESTRICTED, (R.DEVICE_FAULT, None, R.DEVICE_FAULT, None)),
    ({"emergency_stop": True}, Condition.RESTRICTED, (None, None, R.EMERGENCY_STOP_ACTIVE, None)),
    ({"emergency_stop": True, "moving": True}, Condition.UNSAFE, (None, None, R.EMERGENCY_STOP_ACTIVE, None)),
    ({"protective_stop": True}, Condition.RESTRICTED, (None, None, R.PROTECTIVE_STOP_ACTIVE, None)),
    ({"blockers": (DOOR,), "ready": False}, Condition.UNSAFE, (None, None, R.HARDWARE_UNSAFE, None)),
    *(
        ({fact: None}, Condition.UNKNOWN, (None, None, R.SAFETY_STATE_UNKNOWN, None))
        for fact in ("ready", "emergency_stop", "protective_stop", "fault")
    ),
]


@pytest.mark.parametrize(("facts", "condition", "refusals"), POLICY)
@virtual
async def test_each_intent_is_judged_by_the_policy_of_its_family(facts, condition, refusals):
    gate, control = opened(descriptor={"resets_faults": True})
    sensor = Machine(gate, "s", family=Family.SENSOR, resets_faults=True)
    for machine in (control, sensor):
        machine.report(**facts)
        assert machine.send(Intent.OBSERVE) is machine.send(Intent.STOP) is None
        assert machine.send(Intent.RECOVER_ADMISSION) is R.UNSUPPORTED_COMMAND
    assert tuple(map(control.send, INTENTS)) == refusals
    assert tuple(map(sensor.send, INTENTS)) == (*refusals[:2], R.UNSUPPORTED_COMMAND, refusals[3])
    assert gate.status().devices[0].condition is condition
    assert control.device.state is (DeviceState.BLOCKED if refusals[2] else DeviceState.OPEN)


@pytest.mark.parametrize("family", Family)
@virtual
async def test_a_latch_or_a_quarantine_lets_only_a_fault_reset_through_and_outlasts_it(family):
    gate, a = opened(descriptor={"resets_faults": True, "family": family})
    a.device.quarantine("one", "lost a reply")
    assert [a.send(intent) for intent in (Intent.START_ACTIVITY, Intent.CONFIGURE)] == [
        R.DEVICE_QUARANTINED
    ] * 2
    await latched(gate, a)
    assert [a.send(intent) for intent in (Intent.START_ACTIVITY, Intent.CONFIGURE)] == [R.SAFETY_LATCHED] * 2
    sample = a.device.sample
    assert (await a.execute(submit=lambda _: asyncio.sleep(0), intent=Intent.RESET_FAULT)).reason is None
    assert (a.device.sample, a.device.state) == (sample + 1, DeviceState.QUARANTINED)
    gate.stop_all()
    assert a.send(Intent.RESET_FAULT) is R.SYSTEM_STOPPING


@virtual
async def test_a_fault_reset_needs_a_device_that_declares_one():
    _, a = opened()
    assert a.send(Intent.RESET_FAULT) is R.UNSUPPORTED_COMMAND


@virtual
async def test_a_sensor_need_report_only_its_link_and_may_be_active_at_the_start():
    gate, _ = opened()
    sensor = Machine(gate, "s", Facts(connected=True, moving=True), family=Family.SENSOR)
    assert sensor.device.state is DeviceState.OBSERVING
    sensor.report()
    assert (sensor.device.state, gate.state) == (DeviceState.OPEN, SystemState.OPEN)


@pytest.mark.parametrize(
    ("facts", "health"),
    [
        ({}, Health.HEALTHY),
        ({"emergency_stop": True}, Health.HEALTHY),
        ({"degraded": True}, Health.DEGRADED),
        ({"fault": True, "degraded": True}, Health.FAULT),
        ({"fault": None}, Health.UNKNOWN),
        ({"connected": False}, Health.UNKNOWN),
    ],
)
@virtual
async def test_health_is_separate_from_lifecycle_and_condition(facts, health):
    gate, a = opened()
    a.report(**facts)
    [status] = gate.status().devices
    assert (status.lifecycle, status.health) == (Lifecycle.RUNNING, health)


@virtual
async def test_silence_blocks_a_device_and_tells_its_watchers_and_a_sample_opens_it_again():
    gate, a = opened(descriptor={"max_age_s": 2.0})
    await asyncio.sleep(1.5)
    told = []
    a.device.watch(lambda: told.append((now_s(), a.device.state)))
    a.report()
    await asyncio.sleep(10)
    [status] = gate.status().devices
    assert (status.fresh, status.age_s, status.health, status.condition) == (
        False,
        10,
        Health.UNKNOWN,
        Condition.UNKNOWN,
    )
    assert [blocker.reason for blocker in status.blockers] == [R.SAFETY_STATE_STALE]
    assert metric(gate, "safety_snapshot_age_ms") == {("a",): 10_000}
    a.report()
    await asyncio.sleep(10)
    assert told == [(3.5, DeviceState.BLOCKED), (11.5, DeviceState.OPEN), (13.5, DeviceState.BLOCKED)]


@virtual
async def test_watchers_hear_of_each_new_blocker_and_not_of_plain_motion():
    _, a = opened()
    told = []
    a.device.watch(lambda: told.append(a.device.why_not()))
    for facts in (MOVING, IDLE, IDLE.but(fault=True), IDLE.but(ready=False), IDLE):
        a.report(facts)
        await turns()
    assert [refusal and refusal.reason for refusal in told] == [R.DEVICE_FAULT, R.DEVICE_NOT_READY, None]


@virtual
async def test_a_steady_link_is_fresh_until_it_is_lost():
    _, a = opened(descriptor={"max_age_s": 1.0}, steady_links=True)
    await asyncio.sleep(86_400)
    assert a.send() is None
    a.device.lost()
    assert a.send() is R.DEVICE_DISCONNECTED


@virtual
async def test_a_fast_clock_stretches_the_limits_of_a_link():
    asyncio.get_running_loop().speed = 10
    gate, a = opened(descriptor={"max_age_s": 1.0})
    permit = a.device.admit(Intent.ACTUATE, valid_for_s=0.5)
    await asyncio.sleep(4.9)
    assert permit.lapsed() is None
    await asyncio.sleep(5)
    assert (a.send(), permit.lapsed().reason) == (None, R.DEADLINE_EXCEEDED_BEFORE_DISPATCH)
    assert (await a.execute(submit=forever)).reason is R.OUTCOME_UNKNOWN
    assert now_s() == pytest.approx(59.9)
    a.stop_s = 99
    assert (await gate.stop_all()).proved


@pytest.mark.parametrize(("setting_s", "limit_s"), [(1.0, 1.0), (100.0, 4.0)])
@virtual
async def test_settings_tighten_a_drivers_limits_and_never_widen_them(setting_s, limit_s):
    settings = Settings(devices={"a": DeviceSettings(max_age_s=setting_s, stop_timeout_s=setting_s)})
    gate, a = opened(descriptor={"max_age_s": 4.0, "stop_timeout_s": 4.0}, settings=settings)
    a.answers = False
    await asyncio.sleep(limit_s - 0.25)
    assert a.send() is None
    await asyncio.sleep(0.25)
    assert a.send() is R.SAFETY_STATE_STALE
    assert (await gate.stop_all()).targets[0].duration_s == limit_s


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_no_limit_can_be_zero_or_endless(value):
    limits = {
        Settings: [name for name in Settings.__struct_fields__ if name != "devices"],
        DeviceSettings: ["max_age_s", "stop_timeout_s"],
        lambda **limit: Descriptor("a", "arm", **limit): [
            "max_age_s",
            "stop_timeout_s",
            "submit_timeout_s",
            "still_samples",
        ],
    }
    for make, names in limits.items():
        for name in names:
            with pytest.raises(InputError, match=name):
                make(**{name: value})


def test_a_device_that_can_move_cannot_opt_out_of_stops():
    with pytest.raises(InputError, match="every stop"):
        Descriptor("a", "arm", needs_stop=False)


@virtual
async def test_a_permit_is_used_once_even_if_it_was_refused():
    _, a = opened()
    sent, objected = (a.device.admit(Intent.ACTUATE) for _ in range(2))
    assert sent.dispatch(a.go) is None
    a.objection = Refusal(R.HARDWARE_UNSAFE, "has its door open")
    objected.dispatch(a.go)
    a.objection = None
    assert sent.dispatch(a.go).reason is objected.dispatch(a.go).reason is R.REPLAY
    assert a.calls == ["go"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda a: a.device.reconnected(), R.GENERATION_MISMATCH),
        (lambda a: (a.device.lost(), a.report()), R.GENERATION_MISMATCH),
        (lambda a: (a.report(fault=True), a.report(fault=False)), R.EPOCH_MISMATCH),
        (lambda a: a.send(Intent.STOP), R.EPOCH_MISMATCH),
        (lambda a: a.device.lease("bob", 1), R.CONTROL_BUSY),
        (lambda a: (a.device.lease("bob", 1), a.device.release("bob")), R.CONTROL_BUSY),
    ],
)
@virtual
async def test_a_permit_never_becomes_valid_again(change, reason):
    _, a = opened()
    permit = a.device.admit(Intent.ACTUATE)
    change(a)
    assert permit.dispatch(a.go).reason is reason
    assert "go" not in a.calls


@virtual
async def test_a_permit_lasts_a_minute_at_most_but_one_to_stop_never_lapses():
    _, a = opened()
    permit, stop = (a.device.admit(intent, valid_for_s=1e9) for intent in (Intent.ACTUATE, Intent.STOP))
    a.send(Intent.OBSERVE)
    await asyncio.sleep(60)
    assert permit.lapsed() is None
    await asyncio.sleep(0.1)
    assert permit.lapsed().reason is R.DEADLINE_EXCEEDED_BEFORE_DISPATCH
    a.device.lost()
    assert stop.lapsed() is None
    assert a.device.admit(Intent.ACTUATE).reason is R.DEVICE_DISCONNECTED


@virtual
async def test_a_final_check_that_raises_or_finds_bad_news_refuses():
    _, a = opened()
    a.check = crash
    assert a.send() is R.INTERNAL_ERROR
    a.check = lambda permit: a.report(emergency_stop=True)
    assert a.send() is R.EMERGENCY_STOP_ACTIVE
    assert a.calls == []


@virtual
async def test_an_own_command_that_raises_is_in_doubt_unless_it_provably_did_not_leave():
    def full():
        raise RefusedError("BACKPRESSURE", "has a full queue")

    _, a = opened()
    assert a.device.send(Intent.ACTUATE, full) == Refusal(R.BACKPRESSURE, "has a full queue")
    assert a.device.send(Intent.ACTUATE, crash, "one") == Refusal(
        R.OUTCOME_UNKNOWN, "raised OSError('broken')"
    )
    assert (a.send(), a.device.latches[R.OUTCOME_UNKNOWN].operation_id) == (R.DEVICE_QUARANTINED, "one")


@virtual
async def test_own_commands_leave_nothing_behind_but_counts():
    gate, a = opened(settings=Settings(ledger_results=1, ledger_ids=2))
    before = gate.events.sequence
    assert not any(a.send() for _ in range(1000))
    a.objection = Refusal(R.HARDWARE_UNSAFE, "has its door open")
    assert all(a.send() for _ in range(500))
    assert (len(gate.ledger), [event.kind for event in gate.events.since(before)]) == (0, ["command.deny"])
    assert metric(gate, "safety_admission_decisions_total") == {
        ("a", "actuate", "allow", ""): 1000,
        ("a", "actuate", "deny", "HARDWARE_UNSAFE"): 500,
    }


@virtual
async def test_a_lease_keeps_others_out_until_it_is_released_runs_out_or_is_revoked_by_a_stop():
    gate, a = opened(holds_dispatch=False)
    free = []
    a.device.watch(lambda: free.append(a.device.why_not() is None))
    for end in (lambda: asyncio.sleep(10), gate.stop_all, lambda: asyncio.sleep(0, a.device.release("bob"))):
        activity = a.device.admit(Intent.START_ACTIVITY)
        a.device.lease("bob", 1)
        a.device.lease("bob", 10)
        await asyncio.sleep(2)
        a.device.release("ann")
        assert a.send() is a.send(Intent.CONFIGURE) is R.CONTROL_BUSY
        assert a.send(owner="bob") is a.send(Intent.START_ACTIVITY) is None
        assert activity.lapsed() is None
        with refused(R.CONTROL_BUSY):
            a.device.lease("ann", 10)
        assert len(gate.status().devices[0].owner) == 8
        free.clear()
        await end()
        await turns()
        assert free[-1]
        assert (a.send(), gate.status().devices[0].owner) == (None, "")
    assert metric(gate, "control_lease_conflicts_total") == {("a",): 9}


@virtual
async def test_renewing_a_lease_keeps_its_permits_and_none_is_endless():
    _, a = opened()
    a.device.lease("bob", 1)
    permit = a.device.admit(Intent.ACTUATE, owner="bob")
    a.device.lease("bob", 3600)
    assert permit.lapsed() is None
    for for_s in (0, 3601, float("nan")):
        with refused(R.INVALID_ARGUMENT):
            a.device.lease("bob", for_s)


@virtual
async def test_two_devices_can_be_interlocked_from_outside_the_gate():
    def needs_still(other):
        still = lambda: other.device.fresh and other.device.facts.still  # noqa: E731
        return lambda intent: None if still() else Refusal(R.INTERLOCKED, f"waits for {other.name}")

    _, arm, vehicle = opened("av")
    arm.device.interlock(needs_still(vehicle))
    vehicle.device.interlock(needs_still(arm))
    arm.report(MOVING)
    assert (vehicle.send(), vehicle.send(Intent.STOP), arm.send()) == (R.INTERLOCKED, None, None)
    arm.device.interlock(crash)
    assert arm.send() is R.INTERNAL_ERROR


@virtual
async def test_a_server_that_does_not_lead_sends_only_stops():
    gate, a = opened()
    gate.interlock(lambda intent: Refusal(R.NOT_LEADER, "is served by another server"))
    assert gate.why_not("a").reason is a.send(Intent.CONFIGURE) is R.NOT_LEADER
    assert (await gate.stop_all()).proved


@virtual
async def test_an_unwritable_store_refuses_commands_spares_stops_and_announces_its_return():
    gate, a = opened()
    await turns()
    told = []
    a.device.watch(lambda: told.append(a.device.why_not()))
    for _ in range(2):
        gate.journal.set_writable(False)
        assert a.send() is a.send() is R.STORE_UNAVAILABLE
        assert (gate.dispatching, gate.status().store_writable, a.send(Intent.STOP)) == (False, False, None)
        gate.journal.set_writable(True)
        await turns()
        assert gate.dispatching
    assert told == [None, None]


@virtual
async def test_shadow_mode_records_what_the_facts_would_refuse_and_waives_nothing_else():
    gate, a, b = opened("ab", settings=Settings(devices={"a": DeviceSettings(shadow=True)}))
    assert a.send() is a.send(Intent.STOP) is None
    for machine in (a, b):
        machine.report(fault=True)
    assert (a.send(), b.send()) == (None, R.DEVICE_FAULT)
    assert [(event.subject, event.reason) for event in events(gate, "command.would_deny")] == [
        ("a", "DEVICE_FAULT")
    ]
    assert [event.subject for event in events(gate, "device.shadow")] == ["a"]
    assert metric(gate, "safety_admission_decisions_total")["a", "actuate", "allow", ""] == 1
    assert metric(gate, "safety_device_shadow") == {("a",): 1}
    assert [device.shadow for device in gate.status().devices] == [True, False]
    a.device.quarantine("one", "lost a reply")
    assert a.send() is R.DEVICE_QUARANTINED
    await latched(gate, a)
    assert a.send() is R.SAFETY_LATCHED


def test_every_reason_has_a_grpc_status_and_advice():
    import grpc

    for reason in Reason:
        assert reason == reason.name
        assert grpc.StatusCode[reason.grpc_status] is not grpc.StatusCode.OK
        assert reason.advice.endswith(".")
