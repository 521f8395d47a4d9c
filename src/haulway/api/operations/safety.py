"""The safety gate: its state, stops, recovery, locks and the audit log."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from haulway.api.gateway import AccessInfo
from haulway.api.operation import Body, Call, Items, Limit, Page, Why, check_fits_a_path, operation
from haulway.api.policy import ACTUATE, CONFIGURE, INSPECT, MAX_STOP_TEXT, OBSERVE, RECOVER, STOP, Role
from haulway.errors import RefusedError
from haulway.flow.tasks import Code
from haulway.safety.reasons import Reason
from haulway.safety.reports import (
    Recovery,
    RecoveryReport,
    Restriction,
    SafetyEvent,
    SafetyStatus,
    Scope,
    StopReport,
)

Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
Devices = Annotated[tuple[str, ...], Meta(min_length=1, max_length=10_000)]


class SafetyView(SafetyStatus, frozen=True):
    access: AccessInfo


class StopAll(Body, frozen=True):
    reason: str = ""
    operation_id: str = ""


class StopPart(StopAll, frozen=True):
    area: str | None = None
    devices: Devices | None = None


class Resume(Body, frozen=True):
    scope: str = ""  # the name of a partial stop's hold


class Restore(Body, frozen=True, kw_only=True):
    recovery_id: Code
    reason: Why
    expected_epoch: Count | None = None
    timeout_s: Annotated[float, Meta(ge=0)] = 0


class Recover(Restore, frozen=True, kw_only=True):
    expected_epoch: Count
    mode: Literal["verify", "clear"]
    devices: Devices | None = None  # all, if left out


class Lock(Body, frozen=True):
    name: Code
    reason: Why
    area: str | None = None
    devices: Devices | None = None


class EventQuery(Body, frozen=True):
    after: Count = 0


class AuditQuery(Body, frozen=True):
    after: str | None = None
    limit: Limit = 100


@operation("GET", "safety", OBSERVE)
async def read_safety(call: Call) -> SafetyView:
    """The gate's state, and every device's facts and blockers. It never waits for a device."""
    return SafetyView(**msgspec.structs.asdict(call.plane.gate.status()), access=call.gateway.describe())


@operation("POST", "safety/stop-all", STOP)
async def stop_all(call: Call, body: StopAll) -> StopReport:
    """Stops everything and holds dispatch.

    Answers once every standstill is proved or has timed out. The stop goes on if the caller hangs up.
    """
    return await _stop(call, body, None)


@operation("POST", "safety/stop", STOP)
async def stop_part(call: Call, body: StopPart) -> StopReport:
    """Stops an area or some devices, and holds them. The rest of the site works on."""
    return await _stop(call, body, _scope(call, body.area, body.devices))


@operation("POST", "dispatch/resume", ACTUATE)
async def resume(call: Call, body: Resume) -> SafetyView:
    """Ends the hold of a stop of everything or, with `scope`, of a partial stop."""
    await call.plane.gate.resume(call.principal, scope=body.scope)
    return await read_safety.handler(call)


@operation("POST", "safety/recover", RECOVER)
async def recover(call: Call, body: Recover) -> RecoveryReport:
    """Checks the hardware again and, in the mode `clear`, clears software latches.

    It never powers, enables or moves anything. The same `recovery_id` again returns the first result.
    """
    recovery = _recovery(call, body, devices=body.devices, verify_only=body.mode == "verify")
    return await call.plane.gate.recover(recovery)


@operation("POST", "safety/restore", RECOVER)
async def restore(call: Call, body: Restore) -> RecoveryReport:
    """Resets, powers and enables every device that is at rest, and clears the latches. No work is resumed."""
    return await call.plane.gate.restore(_recovery(call, body))


@operation("POST", "safety/locks", CONFIGURE)
async def lock(call: Call, body: Lock) -> Restriction:
    """Refuses all actuation of an area or some devices until the lock is released, also across restarts."""
    check_fits_a_path(body.name)
    scope = _scope(call, body.area, body.devices)
    await call.plane.gate.lock(body.name, scope.devices, call.principal, body.reason, body.area or "")
    return _lock_named(call, body.name)


@operation("POST", "safety/locks/{name}/release", ACTUATE)
async def unlock(call: Call, name: str, body: Body) -> Restriction:
    """Releases a lock. Somebody may be working behind it, so another's needs a safety administrator."""
    held = _lock_named(call, name)
    if held.principal != call.principal and not call.context.principal.has(Role.SAFETY_ADMIN):
        raise RefusedError(
            Reason.PERMISSION_DENIED, f"only {held.principal} or a safety administrator may release {name}"
        )
    await call.plane.gate.unlock(name, call.principal)
    return held


@operation("GET", "safety/events", OBSERVE)
async def list_safety_events(call: Call, query: EventQuery) -> Items[SafetyEvent]:
    """The gate's recent events after a sequence number, oldest first."""
    return Items(call.plane.gate.events.since(query.after))


@operation("GET", "audit", INSPECT)
async def read_audit(call: Call, query: AuditQuery) -> Page[dict[str, Any]]:
    """The audit log, newest first."""
    if call.plane.audit is None:
        raise RefusedError("HISTORY_NOT_FOUND", "a simulation keeps no audit log")
    page = await call.plane.audit.page(query.after, query.limit)
    return Page(page.items, page.next)


async def _stop(call: Call, body: StopAll, scope: Scope | None) -> StopReport:
    call.summary = {"reason": (reason := body.reason[:MAX_STOP_TEXT]), "scope": scope and scope.name}
    return await call.plane.gate.stop_all(
        call.principal, reason=reason, scope=scope, operation_id=body.operation_id[:MAX_STOP_TEXT]
    )


def _scope(call: Call, area: str | None, devices: tuple[str, ...] | None) -> Scope:
    if area is not None and devices is None:
        return Scope(area, call.plane.devices_in(area))
    if devices is not None and area is None:
        more = f" and {len(devices) - 1} more" if len(devices) > 1 else ""
        return Scope(devices[0] + more, devices)
    raise RefusedError(Reason.INVALID_ARGUMENT, "give either an area or devices")


def _recovery(call: Call, body: Restore, **more: Any) -> Recovery:
    return Recovery(
        recovery_id=body.recovery_id,
        principal=call.principal,
        reason=body.reason,
        expected_epoch=body.expected_epoch,
        timeout_s=body.timeout_s,
        **more,
    )


def _lock_named(call: Call, name: str) -> Restriction:
    if held := call.plane.gate.restrictions.locks.get(name):
        return held
    raise RefusedError("LOCK_NOT_FOUND", f"there is no lock {name!r}")
