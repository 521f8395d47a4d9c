"""The action queue: orders for several devices, checked up front, then carried out one after the other."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from haulway.cell.orders import MOTION_LIMIT_S, AnyOrder, expect, expect_within, validate
from haulway.cell.plans import MAX_ID_LENGTH, Plan
from haulway.errors import RefusedError
from haulway.safety import Command, Intent, Outcome

if TYPE_CHECKING:
    from haulway.cell.cell import Cell

MAX_STEPS = 1000
_STEP_ID = re.compile(
    rf"[A-Za-z0-9_.:-]{{1,{MAX_ID_LENGTH}}}"
)  # no slash, so that derived ids cannot collide


class Step(msgspec.Struct, frozen=True):
    """An order for a device, or a pause alone. `wait_s` comes before the order."""

    step_id: str
    device: str = ""
    order: AnyOrder | None = None
    wait_s: float = 0.0


def run_action(
    cell: "Cell", command: Command, steps: Sequence[Step], generations: Mapping[str, int]
) -> asyncio.Future[Outcome]:
    """The command's id is the action's. Nothing moves unless every step is sound.

    `generations` are those that the client expects, by device.
    """
    expect(0 < len(steps) <= MAX_STEPS, f"an action has 1 to {MAX_STEPS} steps")
    seen: set[str] = set()
    for number, step in enumerate(steps, 1):
        try:
            _check(cell, step, seen)
        except RefusedError as error:
            raise RefusedError(error.reason, f"step {number}: {error.detail}") from None
    names = dict.fromkeys(step.device for step in steps if step.order is not None)

    async def script(plan: Plan) -> None:
        for step in steps:
            if step.wait_s:
                await asyncio.sleep(step.wait_s)
            if step.order is not None:
                await plan.step(step.step_id, cell.unit(step.device), step.order)

    return cell.plans.begin(command, [cell.unit(name) for name in names], script, generations)


def _check(cell: "Cell", step: Step, seen: set[str]) -> None:
    expect(_STEP_ID.fullmatch(step.step_id), f"step_id needs 1 to {MAX_ID_LENGTH} letters, digits and _.:-")
    expect(step.step_id not in seen, f"the step_id {step.step_id} is used twice")
    seen.add(step.step_id)
    expect_within("wait_s", step.wait_s, 0, MOTION_LIMIT_S / 2)
    if step.order is None:
        expect(step.wait_s, "it has neither a known command nor a wait")
    else:
        expect(step.order.intent is not Intent.RESET_FAULT, "a queue does not reset faults")
        validate(cell.unit(step.device), step.order)
