"""`script` runs a sequence of actions that the vehicle's config names. A message supplies only the name."""

import asyncio
from typing import TYPE_CHECKING

from haulway.vda5050.model import Action, ActionParameter, BlockingType
from haulway.vehicle.actions.values import Id
from haulway.vehicle.jobs import ActionError, ActionKind, Job, Parameters, Scope, prepare
from haulway.vehicle.statechart import State

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller


class Script(Parameters, frozen=True):
    name: Id


def read_script(vehicle: "Controller", name: str, scope: Scope) -> list[Job]:
    """Raises ActionError. Each step is checked as if fleet control had sent it."""
    if name not in vehicle.config.scripts:
        raise ActionError(f"the vehicle's config has no script {name!r}")
    steps = []
    for number, table in enumerate(vehicle.config.scripts[name], 1):
        kind = vehicle.actions.get(str(table.get("action")))
        if kind is None or kind.at_once or kind.name in ("script", "initPosition"):
            raise ActionError(f"step {number}: a script cannot run the action {table.get('action')!r}")
        known = kind.parameters.__struct_encode_fields__
        if unknown := [key for key in table if key != "action" and key not in known]:
            raise ActionError(f"step {number}: {kind.name} has no parameter {unknown[0]!r}")
        if kind.drives and scope is not Scope.INSTANT and Scope.NODE not in kind.scopes:
            raise ActionError(f"step {number}: {kind.name} would leave the order's way")
        parameters = [ActionParameter(key, value) for key, value in table.items() if key != "action"]
        action = Action(kind.name, f"{name}.{number}", BlockingType.HARD, parameters)
        try:
            steps.append(prepare(vehicle, action, scope if scope in kind.scopes else kind.scopes[0]))
        except ActionError as error:
            raise ActionError(f"step {number}: {error}") from None
    return steps


def _check(job: Job) -> None:
    steps = job.memo["steps"] = read_script(job.vehicle, job.parameters.name, job.scope)
    job.state = State.TECH_ACTION if any(step.state for step in steps) else None
    job.drives = any(step.drives for step in steps)


async def run_script(job: Job) -> None:
    steps: list[Job] = job.memo["steps"]  # those still to do, so a paused script goes on with its step
    while steps:
        step = steps[0]
        if job.state:
            job.state = step.state or (State.CHARGING if job.vehicle.charge_wanted else State.TECH_ACTION)
        asyncio.get_running_loop().call_soon(job.vehicle.settle)
        try:
            async with asyncio.timeout(step.left_s):
                outcome = step.kind.run(step)
                if outcome is not None and not isinstance(outcome, str):
                    await outcome
        except TimeoutError:
            raise ActionError(f"its step {step.kind.name} did not end within {step.left_s:g} s") from None
        del steps[0]


KINDS = (
    ActionKind(
        "script",
        "Runs a sequence from the vehicle's config.",
        run_script,
        Script,
        timeout_s=None,
        check=_check,
    ),
)
