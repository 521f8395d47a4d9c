"""The touch task: an arm goes to a pose, feels its way forward until it meets something, and comes back.

It advances in short moves, each admitted anew, so that the force can rise by one step's worth at most.
"""

import asyncio
import math
from collections.abc import Sequence

import msgspec

from haulway.cell.arm import ArmUnit, MoveLinear
from haulway.cell.orders import expect, expect_within, validate
from haulway.cell.plans import Plan, Plans
from haulway.cell.ports import Pose
from haulway.errors import RefusedError
from haulway.safety import Command, Outcome, Reason

PROBE_M_S = 0.02
MAX_PROBES = 500


class Touch(msgspec.Struct, frozen=True):
    """A 0 takes the default."""

    approach: Pose
    direction: Sequence[float]  # x, y and z in the arm's base frame
    travel_m: float = 0.0  # the most that it advances; 0.03
    step_m: float = 0.0  # 0.001
    force_n: float = 0.0  # the rise that counts as contact; 3
    dwell_s: float = 0.0


def run_touch(plans: Plans, arm: ArmUnit, command: Command, touch: Touch) -> asyncio.Future[Outcome]:
    """The outcome's value has the pose of `contact`, if there was one."""
    travel_m, step_m, force_n = touch.travel_m or 0.03, touch.step_m or 0.001, touch.force_n or 3.0
    length = math.hypot(*touch.direction)
    expect(len(touch.direction) == 3 and 1e-9 < length < math.inf, "direction needs an x, y and z, not all 0")
    expect_within("step_m", step_m, 0.0001, 0.01)
    expect_within("travel_m", travel_m, step_m, MAX_PROBES * step_m)
    expect_within("force_n", force_n, 0.1, 100)
    expect_within("dwell_s", touch.dwell_s, 0, 10)
    validate(arm, MoveLinear(touch.approach))
    if arm.state and arm.state.force_n is None:
        raise RefusedError(Reason.UNSUPPORTED_COMMAND, f"{arm.name} measures no force")

    def ahead(way_m: float) -> Pose:
        start = touch.approach
        x_m, y_m, z_m = (at + way_m * part / length for at, part in zip(start, touch.direction, strict=False))
        return start._replace(x_m=x_m, y_m=y_m, z_m=z_m)

    def felt_n() -> float:
        if (felt := arm.known.force_n) is None or math.isnan(felt):
            raise RefusedError(Reason.SAFETY_STATE_UNKNOWN, f"{arm.name} does not report its force")
        return felt

    async def script(plan: Plan) -> None:
        await plan.step("approach", arm, MoveLinear(touch.approach))
        free_n = felt_n()
        for probe in range(1, math.floor(travel_m / step_m + 1e-9) + 1):
            await plan.step(f"probe-{probe}", arm, MoveLinear(ahead(probe * step_m), PROBE_M_S))
            if abs(felt_n() - free_n) >= force_n:
                plan.value["contact"] = arm.known.pose
                await asyncio.sleep(touch.dwell_s)
                break
        await plan.step("retract", arm, MoveLinear(touch.approach))
        if not plan.value:
            raise RefusedError(Reason.COMMAND_FAILED, f"{arm.name} touched nothing within {travel_m:g} m")

    return plans.begin(
        command, [arm], script, {} if command.generation is None else {arm.name: command.generation}
    )
