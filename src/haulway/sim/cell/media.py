"""Simulated sources of frames, and a speaker."""

import asyncio
import math
from abc import abstractmethod
from array import array
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from haulway.cell.ports import Frame, Sample, Source, Speaker, SpeakerState
from haulway.safety import Permit
from haulway.sim.cell.machine import Fault, Machine
from haulway.site.sections import Section

SAMPLE_RATE_HZ, TONE_HZ = 16_000, 400
CHUNKS_PER_S = 50
Pixels = Annotated[int, Meta(ge=8, le=4096)]


class SimulatedSource(Machine[Sample], Source):
    def __init__(self, frames_per_s: float) -> None:
        super().__init__()
        self.frames = 0
        self._period_s = 1 / frames_per_s
        self._timer: asyncio.TimerHandle | None = None

    @abstractmethod
    def capture(self) -> Frame: ...

    def sample(self) -> Sample:
        return Sample(facts=self.facts().but(moving=False, quiescent=self._timer is None))

    def moves(self) -> bool:
        return self._timer is not None

    def brake(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def start(self, deliver: Callable[[Frame], None], permit: Permit) -> None:
        def tick(due_s: float) -> None:
            due_s = max(due_s + self._period_s, self.loop.time())
            self._timer = self.loop.call_at(due_s, tick, due_s)
            self.frames += 1
            if Fault.LINK_CUT not in self.faults:
                deliver(self.capture())

        def begin() -> None:
            self.brake()
            tick(self.loop.time())

        await self.command(begin)


class CameraOptions(Section, frozen=True, kw_only=True):
    width: Pixels = 640
    height: Pixels = 480
    frames_per_s: Annotated[float, Meta(ge=0.1, le=240)] = 30.0


class SimulatedCamera(SimulatedSource):
    """Shows bands of colour that roll upwards."""

    def __init__(self, options: CameraOptions) -> None:
        super().__init__(options.frames_per_s)
        self._width, self._height = options.width, options.height
        shades = [255 * row // options.height for row in range(options.height)]
        self._bands = b"".join(bytes((shade, 255 - shade, 128)) * options.width for shade in shades) * 2

    def capture(self) -> Frame:
        start = self.frames % self._height * self._width * 3
        data = self._bands[start : start + len(self._bands) // 2]
        return Frame(data=data, encoding="rgb24", width=self._width, height=self._height)


class SimulatedMicrophone(SimulatedSource):
    """Hears a steady tone."""

    def __init__(self) -> None:
        super().__init__(CHUNKS_PER_S)
        turns = (TONE_HZ * at / SAMPLE_RATE_HZ for at in range(SAMPLE_RATE_HZ // CHUNKS_PER_S))
        self._chunk = array("h", (round(8000 * math.sin(math.tau * turn)) for turn in turns)).tobytes()

    def capture(self) -> Frame:
        return Frame(data=self._chunk, encoding="pcm_s16le", sample_rate_hz=SAMPLE_RATE_HZ, channels=1)


class SimulatedSpeaker(Machine[SpeakerState], Speaker):
    step_s = 0.02

    def __init__(self) -> None:
        super().__init__()
        self.volume = 0.5
        self._ends_s = 0.0

    def sample(self) -> SpeakerState:
        return SpeakerState(facts=self.facts().but(moving=False), volume=self.volume)

    def moves(self) -> bool:
        return self.now_s < self._ends_s

    busy = moves

    def brake(self) -> None:
        self._ends_s = 0.0

    async def play(self, sound: Frame, permit: Permit) -> None:
        def act() -> None:
            self._ends_s = self.now_s + len(sound.data) / (2 * sound.channels * sound.sample_rate_hz)

        await self.command(act)

    async def set_volume(self, volume: float, permit: Permit) -> None:
        await self.command(lambda: setattr(self, "volume", volume), starts_work=False)
