"""What a device must show before it is trusted again: new samples, standstill, no hardware stop."""

import asyncio

from haulway.safety.device import Device
from haulway.safety.facts import Blocker, BlockerScope, Remedy
from haulway.safety.reasons import Reason

WORKING = Blocker(Reason.WORKER_RUNNING, "has a stop or a command under way", remedy=Remedy.REFRESH_ONLY)
_SILENT = Blocker(Reason.SAFETY_STATE_STALE, "sent no new report", remedy=Remedy.REFRESH_ONLY)
_MOVING = Blocker(
    Reason.STILL_MOVING, "is not known to stand still", remedy=Remedy.MANUAL_INSPECTION_REQUIRED
)
# A fault or a mode keeps the device blocked by itself, so it need not keep a latch as well.
_NEVER_OVERLOOKED = (
    Reason.EMERGENCY_STOP_ACTIVE,
    Reason.PROTECTIVE_STOP_ACTIVE,
    Reason.HARDWARE_UNSAFE,
    Reason.DEVICE_DISCONNECTED,
    Reason.SAFETY_STATE_UNKNOWN,
)


async def sampled(device: Device, deadline_s: float) -> bool:
    try:
        async with asyncio.timeout_at(deadline_s):
            await device.new_samples()
    except TimeoutError:
        return False
    return True


def hindrances(device: Device, answered: bool) -> list[Blocker]:
    found = [WORKING] if device.working else []
    if not (answered and device.fresh):
        return [*found, _SILENT]
    found += [
        blocker
        for blocker in device.hardware_blockers
        if blocker.reason in _NEVER_OVERLOOKED or blocker.scope is BlockerScope.SYSTEM
    ]
    must_rest = device.is_control or Reason.STOP_UNCONFIRMED in device.latches
    if must_rest and device.still_samples < device.descriptor.still_samples:
        found.append(_MOVING)
    return found
