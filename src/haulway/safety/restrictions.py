"""What people impose and lift: dispatch holds, maintenance locks, and devices out of service.

Rules:
- Each takes effect within the call, and is stored, so it outlasts a restart.
- A hold refuses only the server's own actuation; a lock refuses everyone's. Neither stops what is moving.
- A device out of service is excused from proving a stop only if it is known to be secured: it reported
  standstill, or a person who may recover vouched for it, on the audit log. That ends when it reports motion.
"""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from haulway.errors import RefusedError
from haulway.journal import committed
from haulway.safety.device import Device
from haulway.safety.participants import MOTION_DOUBTS, Devices
from haulway.safety.policy import CLOSED
from haulway.safety.reasons import Reason, Refusal
from haulway.safety.reports import Restriction
from haulway.safety.states import SystemState
from haulway.safety.verification import hindrances, sampled

if TYPE_CHECKING:
    from haulway.safety.gate import SafetyGate

HOLDS, LOCKS, OUTAGES = "safety.hold", "safety.lock", "safety.outage"
COMMIT_TIMEOUT_S = 2.0
LOCK_LIMIT = 1000
TEXT_LIMIT = 1000


class Restrictions:
    def __init__(self, gate: "SafetyGate") -> None:
        self._gate = gate
        self._kinds = {kind: gate.journal.load(kind, Restriction) for kind in (HOLDS, LOCKS, OUTAGES)}
        self.holds, self.locks, self.outages = self._kinds.values()

    def apply(self, device: Device) -> None:
        device.hold = device.lock = device.outage = None
        if hold := _covering(self.holds, device.name):
            detail = f"is held after the stop of {hold.name or 'everything'}"
            device.hold = Refusal(Reason.DISPATCH_HELD, detail)
        if lock := _covering(self.locks, device.name):
            device.lock = Refusal(Reason.MAINTENANCE_LOCK, f"is under the lock {lock.name}: {lock.reason}")
        if outage := self.outages.get(device.name):
            device.outage = Refusal(Reason.OUT_OF_SERVICE, f"is out of service: {outage.reason}")

    def hold(self, name: str, devices: Devices, principal: str, reason: str) -> None:
        earlier = self.holds.get(name)
        if earlier and earlier.devices and devices is not None:
            devices = tuple(dict.fromkeys(earlier.devices + devices))
        self._impose(HOLDS, Restriction(name, devices, principal, reason[:TEXT_LIMIT], self._gate.wall_s()))

    async def settle_hold(self, name: str) -> None:
        """Its stop ran to the end, so a restart need not repeat it."""
        self.holds[name] = msgspec.structs.replace(self.holds[name], settled=True)
        self._gate.journal.put(HOLDS, name, self.holds[name])
        if self._gate.store_writable:
            with suppress(RefusedError):
                await self._stored()

    async def resume(self, principal: str, scope: str) -> None:
        gate = self._gate
        if scope and scope not in self.holds:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"no hold is named {scope!r}")
        if any(round_.name == scope for round_ in gate.stops.rounds.values()):
            raise RefusedError(Reason.SYSTEM_STOPPING, "the stop is still under way")
        if closed := CLOSED.get(gate.state):
            raise closed.error("dispatch")
        if scope in self.holds:
            await self._lift(HOLDS, scope, principal)

    async def lock(self, name: str, devices: tuple[str, ...], principal: str, reason: str, area: str) -> None:
        check_text("a lock's name", name)
        check_text("a reason", reason)
        covered = tuple(self._gate.device(device).name for device in devices)
        if earlier := self.locks.get(name):
            # An area's vehicles come and go, so a repeated request may list others.
            if (earlier.area or earlier.devices, earlier.principal) != (area or covered, principal):
                raise RefusedError(Reason.COMMAND_ID_CONFLICT, f"another lock is named {name!r}")
        elif len(self.locks) >= LOCK_LIMIT:
            raise RefusedError(Reason.BACKPRESSURE, f"there are {LOCK_LIMIT} locks already")
        else:
            self._need_store()
            self._impose(LOCKS, Restriction(name, covered, principal, reason, self._gate.wall_s(), area=area))
        await self._stored()

    async def unlock(self, name: str, principal: str) -> None:
        if name not in self.locks:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"no lock is named {name!r}")
        await self._lift(LOCKS, name, principal)

    async def take_out_of_service(
        self, device: Device, principal: str, reason: str, may_recover: bool
    ) -> None:
        gate, name = self._gate, device.name
        check_text("a reason", reason)
        self._need_store()
        doubted = any(doubt in device.latches for doubt in MOTION_DOUBTS)
        secured = device.fresh and device.facts.still and not doubted and not device.working
        if doubted and not may_recover:
            detail = f"{name} is not known to stand still, so this needs the right to recover"
            raise RefusedError(Reason.PERMISSION_DENIED, detail)
        if doubted and device.moves:
            raise RefusedError(Reason.STILL_MOVING, f"{name} reports that it is moving; secure it first")
        if may_recover and not secured and not device.moves:
            await gate.audit_or_refuse("device.vouched_for", principal, subject=name, detail=reason)
            secured = True
        earlier = self.outages.get(name)
        secured = secured or bool(earlier and earlier.settled)
        self._impose(OUTAGES, Restriction(name, (name,), principal, reason, gate.wall_s(), secured))
        if may_recover:
            device.unlatch(MOTION_DOUBTS, "")
            if gate.state is SystemState.LATCHED and not gate.system_latches():
                gate.move(SystemState.RECOVERING, Reason.OUT_OF_SERVICE)
                gate.settle(Reason.OUT_OF_SERVICE, SystemState.RECOVERING)
        await self._stored()

    def unsecure(self, name: str) -> None:
        """It has moved, so if it now falls silent, it may still be moving."""
        if (outage := self.outages[name]).settled:
            self.outages[name] = msgspec.structs.replace(outage, settled=False)
            self._gate.journal.put(OUTAGES, name, self.outages[name])

    async def return_to_service(self, device: Device, principal: str) -> None:
        gate = self._gate
        if device.name not in self.outages:
            return
        if device.last_stop and not device.last_stop.proved:  # it missed a stop, so its old work may be alive
            await asyncio.wait([device.begin_stop(gate.new_id("stop")).verdict])
        answered = await sampled(device, gate.loop.time() + gate.settings.recovery_timeout_s * gate.speed)
        for blocker in hindrances(device, answered):
            raise RefusedError(blocker.reason, f"{device.name} {blocker.detail}")
        if device.name in self.outages:
            await self._lift(OUTAGES, device.name, principal)

    def _impose(self, kind: str, restriction: Restriction) -> None:
        self._kinds[kind][restriction.name] = restriction
        self._gate.journal.put(kind, restriction.name, restriction)
        self._changed(kind, "set", restriction, restriction.principal)

    async def _lift(self, kind: str, name: str, principal: str) -> None:
        self._need_store()
        self._gate.journal.drop(kind, name)
        self._changed(kind, "lifted", self._kinds[kind].pop(name), principal)
        await self._stored()

    def _changed(self, kind: str, how: str, restriction: Restriction, principal: str) -> None:
        gate = self._gate
        gate.epoch += 1
        event = f"{kind.removeprefix('safety.')}.{how}"
        gate.events.record(event, restriction.name, "REQUESTED", restriction.reason, principal=principal)
        for device in gate.devices.values():
            self.apply(device)
        gate.reconsider()

    def _need_store(self) -> None:
        if not self._gate.store_writable:
            raise RefusedError(Reason.STORE_UNAVAILABLE, "the store cannot be written")

    async def _stored(self) -> None:
        try:
            async with asyncio.timeout(COMMIT_TIMEOUT_S * self._gate.speed):
                await committed(self._gate.journal)
        except TimeoutError:
            detail = "the change is in force, but not yet stored: a restart now would undo it"
            raise RefusedError(Reason.STORE_UNAVAILABLE, detail) from None


def _covering(restrictions: dict[str, Restriction], device: str) -> Restriction | None:
    return next((one for one in restrictions.values() if one.devices is None or device in one.devices), None)


def check_text(what: str, text: str) -> None:
    if not text.strip() or len(text) > TEXT_LIMIT:
        raise RefusedError(Reason.INVALID_ARGUMENT, f"{what} of 1 to {TEXT_LIMIT} characters is required")
