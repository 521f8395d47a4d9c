"""The smaller kinds. Hands, heads and pan-tilt units move, so they are control; speakers and batteries are not."""

from collections.abc import Mapping, Sequence

from haulway.cell.guard import Unit
from haulway.cell.orders import (
    RESET_LIMIT_S,
    Actuation,
    Motion,
    Order,
    confirmed,
    expect,
    expect_duration,
    expect_within,
)
from haulway.cell.ports import (
    Battery,
    BatteryState,
    Frame,
    Hand,
    HandState,
    Head,
    HeadState,
    Ptz,
    PtzState,
    Speaker,
    SpeakerState,
)
from haulway.safety import Family, Intent, Permit
from haulway.site.problems import unknown

ARRIVAL = 0.02  # of a finger's or a feature's travel
MAX_FINGER_SPEED_PER_S = 10.0
MAX_SPEECH_LENGTH = 2000
PTZ_LIMIT_S = 60.0


class HandUnit(Unit[Hand, HandState]):
    pass


class MoveFingers(Motion[HandUnit], frozen=True):
    """Succeeds at the target, or on an object. A speed of 0 is the whole travel in a second."""

    takes = HandUnit
    fingers: Sequence[float]
    speed_per_s: float = 0.0

    def validate(self, unit: HandUnit) -> None:
        count = unit.hardware.finger_count
        expect(len(self.fingers) == count, f"it has {count} fingers, and fingers has {len(self.fingers)}")
        for index, closure in enumerate(self.fingers):
            expect_within(f"fingers[{index}]", closure, 0, 1)
        expect_within("speed_per_s", self.speed_per_s, 0, MAX_FINGER_SPEED_PER_S)

    async def submit(self, unit: HandUnit, permit: Permit) -> None:
        await unit.hardware.move_fingers(self.fingers, self.speed_per_s or 1.0, permit)

    def miss(self, unit: HandUnit) -> str | None:
        shorts = [goal - now for goal, now in zip(self.fingers, unit.known.fingers, strict=True)]
        arrived = min(shorts) >= -ARRIVAL and (max(shorts) <= ARRIVAL or unit.known.gripping)
        return None if arrived else "stopped short of its target"


class HeadUnit(Unit[Head, HeadState]):
    pass


class Express(Motion[HeadUnit], frozen=True):
    """Features that are not named stay as they are."""

    takes = HeadUnit
    features: Mapping[str, float]

    def validate(self, unit: HeadUnit) -> None:
        expect(self.features, "name at least one feature")
        for name, value in self.features.items():
            if name not in unit.hardware.feature_names:
                expect(False, unknown("feature", name, unit.hardware.feature_names))
            expect_within(name, value, 0, 1)

    async def submit(self, unit: HeadUnit, permit: Permit) -> None:
        await unit.hardware.express(self.features, permit)

    def miss(self, unit: HeadUnit) -> str | None:
        short = [
            name for name, goal in self.features.items() if abs(unit.known.features[name] - goal) > ARRIVAL
        ]
        return f"stopped short with {', '.join(short)}" if short else None


class Speak(Motion[HeadUnit], frozen=True):
    """Speech moves the jaw, so it is actuation."""

    takes = HeadUnit
    text: str

    def validate(self, unit: HeadUnit) -> None:
        expect(0 < len(self.text) <= MAX_SPEECH_LENGTH, f"text must have 1 to {MAX_SPEECH_LENGTH} characters")

    async def submit(self, unit: HeadUnit, permit: Permit) -> None:
        await unit.hardware.speak(self.text, permit)


class PtzUnit(Unit[Ptz, PtzState]):
    pass


class MovePtz(Actuation[PtzUnit], frozen=True):
    """Speeds from -1 to 1, for `duration_s` or until a stop."""

    takes = PtzUnit
    pan: float = 0.0
    tilt: float = 0.0
    zoom: float = 0.0
    duration_s: float = 1.0

    def validate(self, unit: PtzUnit) -> None:
        for name in ("pan", "tilt", "zoom"):
            expect_within(name, getattr(self, name), -1, 1)
        expect_duration(self.duration_s, PTZ_LIMIT_S)

    async def submit(self, unit: PtzUnit, permit: Permit) -> None:
        await unit.hardware.move(self.pan, self.tilt, self.zoom, self.duration_s, permit)


class SpeakerUnit(Unit[Speaker, SpeakerState]):
    family = Family.SENSOR


class Play(Motion[SpeakerUnit], frozen=True):
    """Is answered when the sound has ended."""

    intent = Intent.START_ACTIVITY
    takes = SpeakerUnit
    sound: Frame

    def validate(self, unit: SpeakerUnit) -> None:
        sound = self.sound
        expect(sound.encoding == "pcm_s16le", "the encoding must be pcm_s16le")
        expect_within("sample_rate_hz", sound.sample_rate_hz, 8000, 192_000)
        expect_within("channels", sound.channels, 1, 2)
        expect(sound.data and len(sound.data) % (2 * sound.channels) == 0, "data must hold whole samples")

    async def submit(self, unit: SpeakerUnit, permit: Permit) -> None:
        await unit.hardware.play(self.sound, permit)


class SetVolume(Order[SpeakerUnit], frozen=True):
    intent = Intent.CONFIGURE
    takes = SpeakerUnit
    volume: float

    def validate(self, unit: SpeakerUnit) -> None:
        expect_within("volume", self.volume, 0, 1)

    async def submit(self, unit: SpeakerUnit, permit: Permit) -> None:
        await unit.hardware.set_volume(self.volume, permit)

    async def finish(self, unit: SpeakerUnit, permit: Permit) -> None:
        await confirmed(
            unit, lambda: abs(unit.known.volume - self.volume) <= ARRIVAL, "follow", RESET_LIMIT_S
        )


class BatteryUnit(Unit[Battery, BatteryState]):
    family = Family.SENSOR
    needs_stop = False
