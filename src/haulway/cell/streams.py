"""Streams of setpoints: teleoperation of an arm, and a motor's cyclic modes.

The gate's `Session` holds the sequence, the validity, the watchdog and the stop. This adds the limits.

Rules:
- A stream begins at rest, with torque that was asked for beforehand. Opening one never gives torque.
- A setpoint beyond a limit ends the stream. So does one that is further from the last than the device could go.
"""

import sys
from collections.abc import Callable, Sequence

from haulway.cell.arm import ArmUnit, BeginServo
from haulway.cell.guard import AnyUnit
from haulway.cell.motor import BeginCyclic, MotorUnit
from haulway.cell.orders import AnyOrder, expect_within, issue, raise_unless_done, validate
from haulway.cell.ports import CyclicMode
from haulway.errors import RefusedError
from haulway.safety import Intent, Reason, Refusal, Session
from haulway.safety.permits import RECONNECTED
from haulway.safety.policy import STOPPING
from haulway.safety.sessions import WATCHDOG_LIMIT_S

DEFAULT_WATCHDOG_S = 0.2
SHORTEST_WATCHDOG_S = 0.01
CATCH_UP_S = 0.25  # setpoints that were held up for this long may arrive in a bunch
FIRST_STEP_RAD = 0.1  # from where the device stands
LARGEST = sys.float_info.max  # an endless travel still ends before infinity

Values = Sequence[float]


class Stream:
    """`end` it in a `finally`."""

    def __init__(
        self,
        session: Session,
        limits: Sequence[tuple[float, float]],
        write: Callable[[Values], None],
        start_rad: Values | None,
        max_speed_rad_s: float,
    ) -> None:
        """`limits` has a pair for each value. `start_rad` is None where the values are no positions."""
        self.session = session
        self.end = session.end
        self.accepted = self.dropped = 0
        self._limits = [(max(low, -LARGEST), min(high, LARGEST)) for low, high in limits]
        self._write = write
        self._now_s = session.device.gate.loop.time
        self._last = start_rad or [0.0] * len(limits)
        self._last_s: float | None = None
        self._max_speed_rad_s = max_speed_rad_s if start_rad else None
        self._allowance_rad = FIRST_STEP_RAD

    def send(self, sequence: int, valid_for_s: float, values: Values) -> Refusal | None:
        session = self.session
        if flaw := self._flaw(sequence, valid_for_s, values):
            session.end(Refusal(Reason.INVALID_ARGUMENT, f"got a bad setpoint: {flaw}"))
        refusal = session.send(sequence, valid_for_s, lambda: self._write(values))
        if refusal:
            self.dropped += 1
        else:
            self.accepted += 1
            self._last = values
        return refusal

    def _flaw(self, sequence: int, valid_for_s: float, values: Values) -> str | None:
        """Calls next to nothing: between two setpoints the caches go cold, and each call then costs most."""
        if not valid_for_s > 0:
            return "it needs a validity above 0"
        if len(values) != len(self._limits):
            return f"it has {len(values)} values, where {len(self._limits)} belong"
        step_rad, last = 0.0, self._last
        for index, (low, high) in enumerate(self._limits):
            value = values[index]
            if not low <= value <= high:
                return f"values[{index}] must be from {low:g} to {high:g}, not {value:g}"
            way_rad = value - last[index] if value > last[index] else last[index] - value
            step_rad = way_rad if way_rad > step_rad else step_rad
        top = self._max_speed_rad_s
        if top is None or sequence <= self.session.sequence:
            return None
        now_s, allowance_rad, most_rad = self._now_s(), self._allowance_rad, top * CATCH_UP_S
        if self._last_s is not None:
            allowance_rad += top * (now_s - self._last_s)
            allowance_rad = allowance_rad if allowance_rad < most_rad else most_rad
        if step_rad > allowance_rad:
            return f"it jumps by {step_rad:.3f} rad, where {allowance_rad:.3f} can be followed"
        self._allowance_rad = most_rad if self._last_s is None else allowance_rad - step_rad
        self._last_s = now_s
        return None


async def _open(
    unit: AnyUnit, begin: AnyOrder, principal: str, watchdog_s: float, instance: str, generation: int | None
) -> Session:
    """The mode is set first, so that the time it takes does not count against the watchdog."""
    device, watchdog_s = unit.device, watchdog_s or DEFAULT_WATCHDOG_S
    validate(unit, begin)
    expect_within("the watchdog in seconds", watchdog_s, SHORTEST_WATCHDOG_S, WATCHDOG_LIMIT_S)
    unit.gate.expect_instance(instance)
    refusal = RECONNECTED if generation not in (None, device.generation) else None
    if refusal := refusal or device.why_not(Intent.ACTUATE, principal):
        raise refusal.error(unit.name)
    if not unit.idle:
        raise RefusedError(Reason.STILL_MOVING, f"{unit.name} is not at rest")
    epoch = device.epoch
    try:
        raise_unless_done(await issue(unit, begin, principal))
        if device.epoch != epoch or unit.latest is not begin:
            raise STOPPING.error(unit.name)
        return device.open_session(principal, watchdog_s, instance=instance, generation=generation)
    except BaseException as error:
        if unit.latest is begin or not isinstance(error, RefusedError):
            unit.halt_soon()
        raise


async def teleoperate(
    unit: ArmUnit, principal: str, watchdog_s: float, instance: str, generation: int | None = None
) -> Stream:
    """Its values are joint angles."""
    session = await _open(unit, BeginServo(), principal, watchdog_s, instance, generation)
    arm = unit.hardware
    return Stream(session, arm.limits_rad, arm.servo, unit.known.joints_rad, arm.max_speed_rad_s)


async def cycle(
    unit: MotorUnit,
    mode: CyclicMode,
    principal: str,
    watchdog_s: float,
    instance: str,
    generation: int | None = None,
) -> Stream:
    """Its one value is in rad, rad/s or Nm."""
    session = await _open(unit, BeginCyclic(mode), principal, watchdog_s, instance, generation)
    motor = unit.hardware
    limits = {
        CyclicMode.POSITION: motor.limits_rad,
        CyclicMode.VELOCITY: (-motor.max_speed_rad_s, motor.max_speed_rad_s),
        CyclicMode.TORQUE: (-motor.max_torque_nm, motor.max_torque_nm),
    }[mode]

    def write(values: Values) -> None:
        motor.setpoint(values[0])
        if motor.sync:
            motor.sync()

    start_rad = (unit.known.position_rad,) if mode is CyclicMode.POSITION else None
    return Stream(session, [limits], write, start_rad, motor.max_speed_rad_s)
