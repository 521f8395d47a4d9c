"""What a client may ask of a device. An order's type fixes its intent; a client never chooses one.

Rules:
- `validate` looks only at the order and the device's limits, so a whole queue can be checked up front.
- `submit` returns once the hardware has taken the order. A stop waits for that, and is then sent again.
- `finish` waits for the end, and a stop cancels it. A motion ends at proved rest, where it must have arrived.
"""

import asyncio
import math
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from haulway.cell.guard import AnyUnit, Unit, inhibit_of
from haulway.errors import RefusedError
from haulway.safety import Command, Intent, Outcome, Permit, Reason

Target = TypeVar("Target", bound=AnyUnit)

GENTLE_SHARE = 0.1  # of the top speed, where an order gives none
MOTION_LIMIT_S = 3600.0
SWITCH_LIMIT_S = 90.0  # to power on, enable, or load a map
RESET_LIMIT_S = 3.0
POWER_CUT_GRACE_S = 2.0  # for a controlled stop before power is cut


def expect(condition: object, detail: str) -> None:
    if not condition:
        raise RefusedError(Reason.INVALID_ARGUMENT, detail)


def expect_within(what: str, value: float, low: float, high: float) -> None:
    if not (low <= value <= high and math.isfinite(value)):
        raise RefusedError(Reason.INVALID_ARGUMENT, f"{what} must be from {low:g} to {high:g}, not {value:g}")


def expect_duration(duration_s: float, limit_s: float) -> None:
    """To some hardware, 0 means for ever, and a very short time may be rounded to that."""
    expect_within("duration_s", duration_s, 0.01, limit_s)


class Order(msgspec.Struct, Generic[Target], frozen=True):
    intent: ClassVar[Intent]
    takes: ClassVar[type[AnyUnit]] = Unit
    sets_to_work: ClassVar = False  # `submit` does

    def validate(self, unit: Target) -> None:
        """Raises RefusedError."""

    def expect_ready(self, unit: Target) -> None:
        """Raises RefusedError if the device's present state rules it out. Asked just before `submit`."""

    async def submit(self, unit: Target, permit: Permit) -> None:
        """Does nothing for an order that is all `finish`, because a stop must be able to cut it short."""

    async def finish(self, unit: Target, permit: Permit) -> None:
        """Does nothing for an order that is answered as soon as it is taken."""


AnyOrder = Order[Any]


def validate(unit: AnyUnit, order: AnyOrder) -> None:
    try:
        if not isinstance(unit, order.takes):
            raise RefusedError(Reason.UNSUPPORTED_COMMAND, f"takes no {type(order).__name__}")
        order.validate(unit)
    except RefusedError as error:
        raise RefusedError(error.reason, f"{unit.name}: {error.detail}") from None


def execute(unit: AnyUnit, order: AnyOrder, command: Command) -> asyncio.Future[Outcome]:
    """`command` says who asks, and under which id."""
    validate(unit, order)

    async def submit(permit: Permit) -> Permit:
        order.expect_ready(unit)
        if order.sets_to_work:
            with unit.sending():
                await order.submit(unit, permit)
            unit.latest = order
        else:
            await order.submit(unit, permit)
        return permit

    return unit.gate.execute(command, submit, lambda permit: order.finish(unit, permit), 2 * MOTION_LIMIT_S)


def issue(
    unit: AnyUnit, order: AnyOrder, principal: str, command_id: str = "", generation: int | None = None
) -> asyncio.Future[Outcome]:
    """For a caller within the process."""
    command = Command(
        device=unit.name,
        intent=order.intent,
        method=type(order).__name__,
        principal=principal,
        command_id=command_id or unit.gate.new_id("order"),
        payload=msgspec.msgpack.encode(order),
        instance=unit.gate.instance,
        generation=generation,
    )
    return execute(unit, order, command)


def raise_unless_done(outcome: Outcome) -> None:
    if outcome.reason:
        raise RefusedError(outcome.reason, outcome.detail)


async def confirmed(unit: AnyUnit, condition: Callable[[], object], what: str, limit_s: float) -> None:
    """Waits for a new sample that meets the condition."""
    try:
        async with asyncio.timeout(limit_s * unit.gate.speed):
            await unit.until(condition)
    except TimeoutError:
        raise RefusedError(Reason.COMMAND_FAILED, f"did not {what} within {limit_s:g} s") from None


class Actuation(Order[Target], frozen=True):
    """Is answered as soon as the hardware has taken it."""

    intent = Intent.ACTUATE
    sets_to_work = True


class Motion(Actuation[Target], frozen=True):
    """Is answered when the device is at rest again. Moves in one queue are answered together."""

    def miss(self, unit: Target) -> str | None:
        """How the device, now at rest, has failed the order."""
        return None

    async def finish(self, unit: Target, permit: Permit) -> None:
        def replaced() -> bool:
            return unit.latest is not self and not unit.queues_motion

        def ended() -> object:
            return unit.at_rest or replaced() or inhibit_of(unit.device.facts)

        try:
            await confirmed(unit, ended, "come to rest", MOTION_LIMIT_S)
        except RefusedError:
            unit.halt_soon()
            raise
        if refusal := inhibit_of(unit.device.facts):
            raise refusal.error()
        if replaced():
            raise RefusedError(Reason.COMMAND_FAILED, "took a later command in its place")
        last = unit.latest if isinstance(unit.latest, Motion) else self
        if miss := last.miss(unit):
            raise RefusedError(Reason.COMMAND_FAILED, miss)


class Stop(Order[Target], frozen=True):
    """Ends all of the device's work, and is answered on proof of standstill."""

    intent = Intent.STOP

    async def finish(self, unit: Target, permit: Permit) -> None:
        stopping = unit.device.stop(permit.owner)
        await self.meanwhile(unit, stopping)
        if not (stopped := await stopping).proved:
            raise RefusedError(Reason.STOP_UNCONFIRMED, stopped.detail)

    async def meanwhile(self, unit: Target, stopping: asyncio.Future[Any]) -> None:
        return


class TorqueOff(Stop[Target], frozen=True):
    """A stop, after which torque is taken away: also if the stop is slow, or fails."""

    async def cut(self, unit: Target) -> None:
        raise NotImplementedError

    async def meanwhile(self, unit: Target, stopping: asyncio.Future[Any]) -> None:
        device, speed = unit.device, unit.gate.speed
        device.stopping += 1  # or a move could slip in between the stop and the cut
        try:
            await asyncio.wait([stopping], timeout=POWER_CUT_GRACE_S * speed)
            async with asyncio.timeout(device.descriptor.submit_timeout_s * speed):
                await self.cut(unit)
            await confirmed(
                unit, lambda: device.facts.enabled is False, "lose torque", device.descriptor.stop_timeout_s
            )
        finally:
            device.reopen_after_stop()


class TorqueOn(Order[Target], frozen=True):
    intent = Intent.ACTUATE

    def expect_ready(self, unit: Target) -> None:
        if not unit.device.facts.enabled and not unit.device.facts.still:
            raise RefusedError(Reason.STILL_MOVING, "is not at rest")

    async def finish(self, unit: Target, permit: Permit) -> None:
        device = unit.device
        if device.facts.enabled:  # making it ready again would drop the work that it is doing
            return
        with unit.sending():
            async with asyncio.timeout(SWITCH_LIMIT_S * unit.gate.speed):
                await unit.make_ready(permit)
        ready = lambda: (device.facts.enabled and unit.at_rest) or inhibit_of(device.facts)  # noqa: E731
        await confirmed(unit, ready, "get ready", SWITCH_LIMIT_S)
        if refusal := inhibit_of(device.facts):
            raise refusal.error()


def expect_torque(unit: AnyUnit) -> None:
    if not unit.device.facts.enabled:
        raise RefusedError(Reason.DEVICE_NOT_READY, "has no torque; power or enable it first")


def expect_rest(unit: AnyUnit) -> None:
    if not unit.at_rest:
        raise RefusedError(Reason.STILL_MOVING, "is not known to stand still")


class ResetFault(Order[AnyUnit], frozen=True):
    """Clears a fault or a protective stop. It enables nothing, and clears no latch."""

    intent = Intent.RESET_FAULT

    def expect_ready(self, unit: AnyUnit) -> None:
        """Work that has met a fault which the cell has not seen yet is not stopped yet, and would go on."""
        if not inhibit_of(unit.device.facts):
            expect_rest(unit)

    async def submit(self, unit: AnyUnit, permit: Permit) -> None:
        await unit.hardware.reset_fault(permit)

    async def finish(self, unit: AnyUnit, permit: Permit) -> None:
        def cleared() -> bool:
            return not (unit.device.facts.fault or unit.device.facts.protective_stop)

        await confirmed(unit, cleared, "clear its fault", RESET_LIMIT_S)
