"""Actions of the load handler, the charger and the scanners. Each ends when the hardware confirms it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from msgspec import Meta

from haulway.vehicle.actions.values import Metres, Radians, Text
from haulway.vehicle.jobs import ActionError, ActionKind, Job, Parameters, Scope
from haulway.vehicle.plc import Output
from haulway.vehicle.ports import Cargo, LoadHandler
from haulway.vehicle.statechart import State


class Handling(Parameters, frozen=True):
    load_id: Text | int | None = None
    load_type: Text | None = None
    station_name: Text | int | None = None
    station_type: Text | None = None
    height: Metres | None = None
    depth: Metres | None = None
    side: Text | None = None
    lhd: Text | None = None

    def cargo(self, action_id: str) -> Cargo:
        load_id, station = (None if name is None else str(name) for name in (self.load_id, self.station_name))
        place = station, self.station_type, self.height, self.depth, self.side
        return Cargo(load_id, self.load_type, *place, self.lhd, action_id)


class Angle(Parameters, frozen=True):
    angle: Radians


class Sought(Parameters, frozen=True):
    object_type: Text | None = None


class Example(Parameters, frozen=True):
    duration: Annotated[float, Meta(ge=0, le=3600)] = 1.0


def handler(job: Job) -> LoadHandler:
    assert job.vehicle.hardware.load_handler
    return job.vehicle.hardware.load_handler


async def pick(job: Job) -> None:
    if handler(job).loads and "begun" not in job.memo:
        raise ActionError("it already carries a load")
    job.memo["begun"] = True
    await handler(job).pick(job.parameters.cargo(job.action.action_id))


async def drop(job: Job) -> None:
    loads, cargo = handler(job).loads, job.parameters.cargo(job.action.action_id)
    if loads is not None and not loads and "begun" not in job.memo:
        raise ActionError("it carries no load")
    if loads and cargo.load_id and loads[0].load_id not in (None, cargo.load_id):
        raise ActionError(f"it carries {loads[0].load_id!r}, not {cargo.load_id!r}")
    job.memo["begun"] = True
    await handler(job).drop(cargo)


async def start_charging(job: Job) -> None:
    """The state Charging switches the charger on. It lasts until the vehicle is told to stop or to drive."""
    await job.vehicle.hardware.plc.until(lambda signals: signals.charging)
    job.vehicle.charge_wanted = True


async def stop_charging(job: Job) -> None:
    job.vehicle.charge_wanted = False
    await job.vehicle.hardware.plc.until(lambda signals: not signals.charging)


async def detect_object(job: Job) -> str:
    assert job.vehicle.hardware.scanner
    found = await job.vehicle.hardware.scanner.detect(job.parameters.object_type)
    if found is None:
        raise ActionError(f"it sees no {job.parameters.object_type or 'object'}")
    return found


def _muting(output: Output, signal: str, muted: bool) -> Callable[[Job], Coroutine[Any, Any, None]]:
    async def run(job: Job) -> None:
        plc = job.vehicle.hardware.plc
        plc.set(output, muted)
        try:
            await plc.until(lambda signals: getattr(signals, signal) == muted)
        except asyncio.CancelledError:
            plc.set(output, False)  # a field must not go blind after its action was reported as failed
            raise

    return run


async def example(job: Job) -> str:
    """The smallest action that uses a port, to try a fleet control's handling of actions."""
    await asyncio.sleep(job.parameters.duration)
    return f"battery at {job.vehicle.hardware.battery.percent():.0f}%"


LIFT = ("load_handler",)
KINDS = (
    ActionKind("pick", "Takes a load.", pick, Handling, needs=LIFT, state=State.LOADING, timeout_s=120),
    ActionKind(
        "drop", "Puts the load down.", drop, Handling, needs=LIFT, state=State.UNLOADING, timeout_s=120
    ),
    ActionKind(
        "liftRotate",
        "Turns the turntable to an angle against the vehicle.",
        lambda job: handler(job).turn_table(job.parameters.angle),
        Angle,
        needs=LIFT,
        state=State.TECH_ACTION,
    ),
    ActionKind(
        "startCharging", "Ends once current flows.", start_charging, state=State.CHARGING, timeout_s=30
    ),
    ActionKind(
        "stopCharging", "Ends once no current flows.", stop_charging, state=State.DOCKED, timeout_s=30
    ),
    ActionKind(
        "detectObject",
        "Names what it sees.",
        detect_object,
        Sought,
        (Scope.NODE, Scope.EDGE),
        needs=("scanner",),
    ),
    ActionKind("example", "Waits, then reads the battery.", example, Example, timeout_s=3601),
    *(
        ActionKind(
            f"muted{part.title()}{'On' if muted else 'Off'}",
            f"{'Mutes' if muted else 'Arms'} the protective field of the {part}.",
            _muting(output, f"muted_{part}", muted),
            scopes=(Scope.INSTANT,),
            any_mode=not muted,
            timeout_s=5,
        )
        for part, output in (("base", Output.MUTE_BASE), ("load", Output.MUTE_LOAD))
        for muted in (True, False)
    ),
)
