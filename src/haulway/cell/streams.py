"""Streams of setpoints: teleoperation of an arm, and a motor's cyclic modes.

The gate's `Session` holds the sequence, the validity, the watchdog and the stop. This adds the limits.

Rules:
- A stream begins at rest, with torque that was asked for beforehand. Opening one never gives torque.
- A setpoint beyond a limit ends the stream. So does one that is further from the last than the device could go.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import sub

from haulway.cell.arm import ArmUnit, BeginServo
from haulway.cell.guard import AnyUnit
from haulway.cell.motor import BeginCyclic, MotorUnit
from haulway.cell.orders import AnyOrder, expect, expect_within, issue, raise_unless_done, validate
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

Values = Sequence[float]


class Stream:
    """`end` it in a `finally`."""

    def __init__(
        self,
        session: Session,
        expect_values: Callable[[Values], None],
        write: Callable[[Values], None],
        start_rad: Values | None,
        max_speed_rad_s: float,
    ) -> None:
        self.session = session
        self.end = session.end
        self.accepted = self.dropped = 0
        self._expect_values, self._write = expect_values, write
        self._now_s = session.device.gate.loop.time
        self._last_rad = start_rad  # None where the values are no positions
        self._last_s: float | None = None
        self._max_speed_rad_s = max_speed_rad_s
        self._allowance_rad = FIRST_STEP_RAD

    def send(self, sequence: int, valid_for_s: float, values: Values) -> Refusal | None:
        session = self.session
        try:
            if not valid_for_s > 0:
                expect(False, "a setpoint needs a validity above 0")
            self._expect_values(values)
            if self._last_rad is not None and sequence > session.sequence:
                self._expect_reachable(self._last_rad, values)
        except RefusedError as error:
            session.end(Refusal(Reason.INVALID_ARGUMENT, f"got a bad setpoint: {error.detail}"))
        refusal = session.send(sequence, valid_for_s, partial(self._write, values))
        if refusal:
            self.dropped += 1
        else:
            self.accepted += 1
            if self._last_rad is not None:
                self._last_rad = values
        return refusal

    def _expect_reachable(self, last_rad: Values, values: Values) -> None:
        now_s, top = self._now_s(), self._max_speed_rad_s
        if self._last_s is not None:
            self._allowance_rad = min(self._allowance_rad + top * (now_s - self._last_s), top * CATCH_UP_S)
        step_rad = max(map(abs, map(sub, values, last_rad)))
        if step_rad > self._allowance_rad:
            expect(False, f"it jumps by {step_rad:.3f} rad, where {self._allowance_rad:.3f} can be followed")
        self._allowance_rad = top * CATCH_UP_S if self._last_s is None else self._allowance_rad - step_rad
        self._last_s = now_s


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
    return Stream(session, unit.expect_joints, arm.servo, unit.known.joints_rad, arm.max_speed_rad_s)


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
    low, high = {
        CyclicMode.POSITION: motor.limits_rad,
        CyclicMode.VELOCITY: (-motor.max_speed_rad_s, motor.max_speed_rad_s),
        CyclicMode.TORQUE: (-motor.max_torque_nm, motor.max_torque_nm),
    }[mode]

    def expect_values(values: Values) -> None:
        expect(len(values) == 1, "a motor takes one value")
        expect_within(mode, values[0], low, high)

    def write(values: Values) -> None:
        motor.setpoint(values[0])
        if motor.sync:
            motor.sync()

    start_rad = (unit.known.position_rad,) if mode is CyclicMode.POSITION else None
    return Stream(session, expect_values, write, start_rad, motor.max_speed_rad_s)
