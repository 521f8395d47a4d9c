"""The gate's state and counters, read from memory. Nothing here calls a driver."""

from collections import Counter
from hashlib import blake2b
from typing import TYPE_CHECKING

import msgspec

from haulway.safety.device import Device
from haulway.safety.facts import Blocker, Condition, Health, Remedy, condition_of
from haulway.safety.policy import STALE
from haulway.safety.reasons import Reason
from haulway.safety.reports import DeviceStatus, Metric, Operation, ParticipantStatus, Phase, SafetyStatus
from haulway.safety.states import DeviceState, SystemState

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate


def status_of(gate: "SafetyGate") -> SafetyStatus:
    now_s = gate.loop.time()
    operations = [
        Operation(round_.operation_id, "stop", round_.name, round_.phase, round_.deadline_s - now_s)
        for round_ in gate.stops.rounds.values()
    ]
    if recovery := gate.recoveries.current:
        kind = "restore" if recovery.restore else "recover"
        operations.append(
            Operation(recovery.request.recovery_id, kind, "", Phase.VERIFICATION, recovery.deadline_s - now_s)
        )
    return SafetyStatus(
        state=gate.state,
        epoch=gate.epoch,
        instance=gate.instance,
        dispatch_held=gate.held,
        store_writable=gate.journal.writable,
        blockers=tuple(gate.system_latches()),
        devices=tuple(device_status(device) for device in gate.devices.values()),
        participants=tuple(
            ParticipantStatus(one.name, one.phase, tuple(one.latches.values()))
            for one in gate.subsystems.values()
        ),
        operations=tuple(operations),
        holds=tuple(gate.restrictions.holds.values()),
        locks=tuple(gate.restrictions.locks.values()),
        out_of_service=tuple(gate.restrictions.outages.values()),
    )


def device_status(device: Device) -> DeviceStatus:
    now_s, fresh = device.gate.loop.time(), device.fresh
    owner = device.control.holder(now_s)
    return DeviceStatus(
        name=device.name,
        kind=device.descriptor.kind,
        family=device.descriptor.family,
        state=device.state,
        lifecycle=device.lifecycle,
        health=device.facts.health if fresh else Health.UNKNOWN,
        condition=condition_of(device.facts, device.hardware_blockers) if fresh else Condition.UNKNOWN,
        fresh=fresh,
        age_s=None if device.observed_s is None else now_s - device.observed_s,
        sample=device.sample,
        generation=device.generation,
        epoch=device.epoch,
        facts=device.facts,
        blockers=_blockers(device),
        owner=owner and blake2b(owner.encode(), digest_size=4).hexdigest(),
        shadow=device.shadow,
        held=device.hold is not None,
    )


def _blockers(device: Device) -> tuple[Blocker, ...]:
    name = device.name
    blockers = list(device.latches.values())
    blockers += [
        Blocker(refusal.reason, refusal.detail, remedy=Remedy.MANUAL_INSPECTION_REQUIRED, source=name)
        for refusal in (device.failure, device.outage, device.lock)
        if refusal
    ]
    if not device.fresh:
        blockers.append(Blocker(STALE.reason, STALE.detail, remedy=Remedy.REFRESH_ONLY, source=name))
    if device.hardware_blockers:
        age_s = device.gate.loop.time() - (device.observed_s or 0.0)
        times = {"since_unix_s": device.blocked_since_unix_s, "updated_unix_s": device.gate.wall_s() - age_s}
        blockers += [msgspec.structs.replace(one, source=name, **times) for one in device.hardware_blockers]
    return tuple(blockers)


def metrics_of(gate: "SafetyGate") -> list[Metric]:
    now_s, devices = gate.loop.time(), gate.devices.values()
    decisions = {(device.name, *key): count for device in devices for key, count in device.decisions.items()}
    conflicts: Counter[tuple[str, ...]] = Counter()
    for (name, _, _, reason), count in decisions.items():
        if reason == Reason.CONTROL_BUSY:
            conflicts[name,] += count
    stops = [stop for one in (*gate.subsystems.values(), *devices) if (stop := one.last_stop)]
    samples: dict[str, dict[tuple[str, ...], float]] = {
        "safety_admission_decisions_total": {tuple(key): count for key, count in decisions.items()},
        "safety_snapshot_age_ms": {
            (device.name,): (now_s - device.observed_s) * 1000
            for device in devices
            if device.observed_s is not None
        },
        "safety_device_state": {
            (device.name, state): float(device.state is state) for device in devices for state in DeviceState
        },
        "safety_device_shadow": {(device.name,): 1 for device in devices if device.shadow},
        "safety_global_state": {(state,): float(gate.state is state) for state in SystemState},
        "safety_stop_duration_ms": {
            (stop.name, "proved" if stop.proved else "unconfirmed"): stop.duration_s * 1000 for stop in stops
        },
        "safety_recovery_attempts_total": {
            (result,): count for result, count in gate.recovery_results.items()
        },
        "command_dedup_total": {(status,): count for status, count in gate.ledger.lookups.items()},
        "command_outcome_unknown_total": {tuple(key): count for key, count in gate.unknown_outcomes.items()},
        "control_lease_conflicts_total": dict(conflicts),
    }
    return [
        Metric(
            f"haulway_{name}", "counter" if name.endswith("_total") else "gauge", text, labels, samples[name]
        )
        for name, (labels, text) in _METRICS.items()
    ]


_METRICS: dict[str, tuple[tuple[str, ...], str]] = {
    "safety_admission_decisions_total": (("device", "intent", "decision", "reason"), "Commands judged."),
    "safety_snapshot_age_ms": (("device",), "Age of the newest sample."),
    "safety_device_state": (("device", "state"), "1 for the state that the device is in."),
    "safety_device_shadow": (("device",), "1 for a device whose facts are not enforced."),
    "safety_global_state": (("state",), "1 for the state that the gate is in."),
    "safety_stop_duration_ms": (("participant", "result"), "From request to verdict in the last stop."),
    "safety_recovery_attempts_total": (("result",), "Recoveries and restores."),
    "command_dedup_total": (("status",), "What the ledger made of command ids."),
    "command_outcome_unknown_total": (("device", "method"), "Commands that may or may not have been taken."),
    "control_lease_conflicts_total": (("resource",), "Commands refused because another was in control."),
}
