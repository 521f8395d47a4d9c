"""A simulated hand, head, pan-tilt-zoom unit and battery."""

import math
from array import array
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from haulway.cell.ports import Battery, BatteryState, Frame, Hand, HandState, Head, HeadState, Ptz, PtzState
from haulway.safety import Permit
from haulway.sim.cell.machine import Axis, Machine
from haulway.sim.cell.media import SimulatedSource
from haulway.site.sections import Percent, Section

SQUEEZE = 0.05  # how far a finger presses into an object before it stalls
GRIP_N = 20.0
SPEECH_S_PER_CHARACTER = 0.06
PTZ_TRAVEL_PER_S = 0.05  # at full speed


class HandOptions(Section, frozen=True, kw_only=True):
    fingers: Annotated[int, Meta(ge=1, le=24)] = 5
    object_at: Annotated[float, Meta(ge=0, le=1)] = 1.0  # the closure at which the fingers meet something


class _Pads(SimulatedSource):
    def __init__(self, hand: "SimulatedHand") -> None:
        super().__init__(frames_per_s=100)
        self._hand = hand

    def capture(self) -> Frame:
        self._hand.advance()
        forces_n = self._hand.forces_n()
        return Frame(data=array("f", forces_n).tobytes(), encoding="f32le", channels=len(forces_n))


class SimulatedHand(Machine[HandState], Hand):
    def __init__(self, options: HandOptions) -> None:
        super().__init__()
        self.finger_count, self._object_at = options.fingers, options.object_at
        self.axes = [
            Axis(8.0, 0.0, 0.0, min(options.object_at + SQUEEZE, 1.0)) for _ in range(options.fingers)
        ]
        self.tactile = _Pads(self)

    def forces_n(self) -> list[float]:
        return [GRIP_N * max(axis.position - self._object_at, 0.0) / SQUEEZE for axis in self.axes]

    def sample(self) -> HandState:
        fingers = tuple(axis.position for axis in self.axes)
        return HandState(facts=self.facts(), fingers=fingers, gripping=any(self.forces_n()))

    async def move_fingers(self, fingers: Sequence[float], speed_per_s: float, permit: Permit) -> None:
        def act() -> None:
            for axis, closure in zip(self.axes, fingers, strict=True):
                axis.seek(closure, speed_per_s)

        await self.command(act)


class SimulatedHead(Machine[HeadState], Head):
    feature_names = ("brows", "eyelids", "gaze_x", "gaze_y", "smile", "jaw", "neck_pan", "neck_tilt")
    step_s = 0.01

    def __init__(self) -> None:
        super().__init__()
        self._servos = {name: Axis(10.0, 0.5, 0.0, 1.0) for name in self.feature_names}
        self.axes = list(self._servos.values())
        self._speaks_until_s = 0.0

    @property
    def speaking(self) -> bool:
        return self.now_s < self._speaks_until_s

    def sample(self) -> HeadState:
        features = {name: axis.position for name, axis in self._servos.items()}
        return HeadState(facts=self.facts(), features=features, speaking=self.speaking)

    def busy(self) -> bool:
        return self.speaking or super().busy()

    def moves(self) -> bool:
        return self.speaking or super().moves()

    def step(self) -> None:
        if self.speaking and not (jaw := self._servos["jaw"]).busy:
            jaw.seek(0.2 if jaw.position > 0.4 else 0.6, 2.0)
        super().step()

    def brake(self) -> None:
        super().brake()
        self._speaks_until_s = 0.0

    async def express(self, features: Mapping[str, float], permit: Permit) -> None:
        def act() -> None:
            self.brake()
            for name, value in features.items():
                self._servos[name].seek(value, 1.5)

        await self.command(act)

    async def speak(self, text: str, permit: Permit) -> None:
        def act() -> None:
            self._speaks_until_s = self.now_s + SPEECH_S_PER_CHARACTER * len(text)

        await self.command(act)


class SimulatedPtz(Machine[PtzState], Ptz):
    step_s = 0.02

    def __init__(self) -> None:
        super().__init__()
        self.axes = [Axis(0.2, 0.0, low, 1.0) for low in (-1.0, -1.0, 0.0)]
        self._moves_until_s = math.inf

    def sample(self) -> PtzState:
        pan, tilt, zoom = (axis.position for axis in self.axes)
        return PtzState(facts=self.facts(), pan=pan, tilt=tilt, zoom=zoom)

    def step(self) -> None:
        if self.now_s >= self._moves_until_s:
            self.brake()
        super().step()

    async def move(self, pan: float, tilt: float, zoom: float, duration_s: float, permit: Permit) -> None:
        def act() -> None:
            self._moves_until_s = self.now_s + duration_s
            for axis, speed in zip(self.axes, (pan, tilt, zoom), strict=True):
                axis.run(PTZ_TRAVEL_PER_S * speed)

        await self.command(act)


class BatteryOptions(Section, frozen=True, kw_only=True):
    percent: Percent = 90.0
    current_a: Annotated[float, Meta(ge=-1000, le=1000)] = -2.0


class SimulatedBattery(Machine[BatteryState], Battery):
    """48 V and 40 Ah, under a steady load."""

    def __init__(self, options: BatteryOptions) -> None:
        super().__init__()
        self._options, self._since_s = options, self.now_s

    def sample(self) -> BatteryState:
        current_a = self._options.current_a
        percent = self._options.percent + current_a * (self.now_s - self._since_s) / 3600 / 40 * 100
        if not 0 < percent < 100:
            percent, current_a = min(max(percent, 0.0), 100.0), 0.0
        voltage_v = 42 + 0.12 * percent + 0.05 * current_a
        return BatteryState(facts=self.facts(), percent=percent, voltage_v=voltage_v, current_a=current_a)
