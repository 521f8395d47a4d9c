"""The only way to the wheels. The path follower, a maker's navigation and the handle all command it.

A velocity other than zero passes the vehicle's own safety gate, on facts that are read for that very command.
So a stop input holds even if the statechart has missed it. Zero always passes. A velocity lasts only until
the watchdog: a navigation that falls silent stops the vehicle, and so does one that asks for too much.
"""

import asyncio
import math
from collections.abc import Callable

from haulway.safety import Descriptor, Driver, Facts, Intent, Permit, Reason, Refusal, SafetyGate
from haulway.vehicle.config import Motion
from haulway.vehicle.plc import Plc
from haulway.vehicle.ports import STILL, Drive, Fault, Pose, Velocity

ROUNDING = 1.001
DISABLED = Refusal(Reason.DEVICE_NOT_READY, "is disabled")


class DriveGate(Driver):
    """It is the vehicle's `Power`. Set `on_fault` to the controller's `failed`."""

    def __init__(self, drive: Drive, plc: Plc, motion: Motion, gate: SafetyGate | None = None) -> None:
        """Without a `gate` it has one of its own. One that is given is its owner's to start."""
        self.on_fault: Callable[[Fault, str], None] = lambda _fault, _cause: None
        self.enabled = False
        self.commanded = STILL
        self._drive, self._plc, self._motion = drive, plc, motion
        self._loop = asyncio.get_running_loop()
        self._commanded_s = 0.0
        self._watchdog: asyncio.TimerHandle | None = None
        self.gate = gate or SafetyGate(holds_dispatch=False)
        self._device = self.gate.register(Descriptor("drive", "differential drive", max_age_s=None), self)
        self._halt()
        self._device.adopt("start")  # if it still rolls, it is braking from that halt
        self.refresh()
        if gate is None:
            self.gate.start()

    def command(self, velocity: Velocity) -> bool:
        """False if it was refused. The wheels are then told to stand."""
        if velocity == STILL:
            self._send(STILL)
            return True
        forward_m_s, turn_rad_s = velocity
        top_m_s, top_rad_s = self._motion.speed_m_s, math.radians(self._motion.turn_deg_s)
        if not (abs(forward_m_s) <= top_m_s * ROUNDING and abs(turn_rad_s) <= top_rad_s * ROUNDING):
            self._trip(Fault.NAVIGATION, f"{forward_m_s:g} m/s at {turn_rad_s:g} rad/s is beyond the limits")
            return False
        self.refresh()
        if self._device.send(Intent.ACTUATE, lambda: self._send(velocity)) is None:
            return True
        self._send(STILL)
        if self.enabled and self._drive.velocity() is None:
            self._trip(Fault.COMMUNICATION, "the drive does not answer")
        return False

    def disable(self) -> None:
        if self.enabled:
            self._halt()

    def enable(self) -> None:
        if not self.enabled:
            self.enabled = True
            self._drive.set_enabled(True)

    def locate(self) -> Pose | None:
        return self._drive.locate()

    def relocate(self, pose: Pose) -> None:
        self._drive.relocate(pose)

    def velocity(self) -> Velocity:
        """As measured; what was commanded, if the drive does not answer."""
        return self._drive.velocity() or self.commanded

    def close(self) -> None:
        self._halt()
        self.gate.close()

    # What the safety gate asks.

    def refresh(self) -> None:
        signals, measured = self._plc.signals, self._drive.velocity()
        moving = measured is not None and measured.moves
        fields = signals.front_field or signals.back_field or signals.front_tim_field
        self._device.publish(
            Facts(
                connected=signals.linked and measured is not None,
                ready=signals.left_motor_ready and signals.right_motor_ready and not signals.charging,
                quiescent=not moving and self.commanded == STILL,
                moving=moving,
                enabled=self.enabled,
                emergency_stop=signals.emergency,
                protective_stop=fields or signals.bumper or signals.stop_button,
                fault=False,
            )
        )

    def check(self, permit: Permit) -> Refusal | None:
        return None if self.enabled else DISABLED

    async def stop(self) -> None:
        self._trip(Fault.SAFETY, "the safety gate stopped the drive")

    def _send(self, velocity: Velocity) -> None:
        self.commanded, self._commanded_s = velocity, self._loop.time()
        self._drive.set_velocity(velocity)
        if self._watchdog is None and velocity != STILL:
            self._watchdog = self._loop.call_later(self._motion.watchdog_s, self._watch, self._commanded_s)

    def _watch(self, fed_s: float) -> None:
        self._watchdog = None
        if self.commanded == STILL:
            return
        if self._commanded_s == fed_s:
            self._trip(Fault.NAVIGATION, f"no velocity came for {self._motion.watchdog_s:g} s")
        else:
            due_s = self._commanded_s + self._motion.watchdog_s
            self._watchdog = self._loop.call_at(due_s, self._watch, self._commanded_s)

    def _halt(self) -> None:
        self.enabled = False
        self._send(STILL)
        self._drive.set_enabled(False)

    def _trip(self, fault: Fault, cause: str) -> None:
        self._halt()
        self._loop.call_soon(self.on_fault, fault, cause)
