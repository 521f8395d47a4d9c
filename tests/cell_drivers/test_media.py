"""Cameras and microphones through PyAV: from an RTSP server, a file and a device."""

import asyncio
import wave
from contextlib import aclosing
from urllib.parse import quote

import av
import numpy as np
import pytest

from haulway.drivers.media import source
from haulway.drivers.media.simulator import COLOUR, HEIGHT, TONE_HZ, WIDTH
from haulway.errors import InputError, RefusedError
from haulway.safety import Reason
from tests.cell import rigs
from tests.cell_drivers.rigs import PASSWORD, OnTheWire, RtspCamera, RtspMicrophone, benched, build, run_on


class Local(OnTheWire, rigs.SourceRig):
    active = inhibit = None
    close = rigs.SourceRig.close

    def __init__(self, kind, **options):
        super().__init__(**options)
        self.kind = kind

    async def hardware(self):
        return self.driver("pyav")


async def frames(bench, count):
    taken = []
    async with aclosing(bench.unit.watch("ann")) as captures:
        while len(taken) < count:
            taken.append((await anext(captures)).frame)
    return taken


async def until_it_ends(bench):
    taken = []
    with pytest.raises(RefusedError) as ending:
        async for capture in bench.unit.watch("ann"):
            taken.append(capture.frame)
    return taken, ending.value


def pixels_of(frame):
    if frame.encoding in ("rgb24", "gray8"):
        return np.frombuffer(frame.data, np.uint8).reshape(frame.height, frame.width, -1)
    codec = av.CodecContext.create({"jpeg": "mjpeg"}.get(frame.encoding, frame.encoding), "r")
    return [*codec.decode(av.Packet(frame.data)), *codec.decode(None)][0].to_ndarray(format="rgb24")


@pytest.fixture
def film(tmp_path):
    """Five frames, of a width that FFmpeg pads in memory."""
    with av.open(tmp_path / "hall: 100%d.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=50, height=30)
        for level in range(0, 250, 50):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((30, 50, 3), level, np.uint8))))
        container.mux(stream.encode(None))
    return str(tmp_path / "hall: 100%d.mp4")


@pytest.mark.parametrize("encoding", ["jpeg", "rgb24", "gray8", "h264"])
def test_each_key_frame_from_rtsp_shows_the_cameras_picture_by_itself(encoding):
    async def test(bench):
        last = [frame for frame in await frames(bench, 7) if frame.key][-1]
        assert (last.encoding, last.width, last.height) == (encoding, WIDTH, HEIGHT)
        assert pixels_of(last)[60, 80].tolist() == pytest.approx(
            [88] if encoding == "gray8" else COLOUR, abs=6
        )
        await bench.until(lambda: not bench.rig.active(), "closed")

    run_on(RtspCamera(encoding=encoding), test)


@benched(RtspMicrophone)
async def test_sound_from_rtsp_keeps_its_pitch_at_another_rate(bench):
    taken = await frames(bench, 6)
    samples = np.frombuffer(b"".join(frame.data for frame in taken), "<i2")
    assert (taken[0].sample_rate_hz, taken[0].channels) == (16_000, 1)
    assert np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples) == pytest.approx(TONE_HZ, abs=10)


@benched(RtspCamera)
async def test_viewers_share_one_session_and_nothing_is_opened_without_one(bench):
    assert set(bench.simulator.heard) == {"OPTIONS"}
    await asyncio.gather(frames(bench, 2), frames(bench, 4))
    assert bench.simulator.heard.count("PLAY") == 1


@benched(RtspCamera)
async def test_a_camera_that_falls_silent_ends_its_streams(bench, monkeypatch):
    monkeypatch.setattr(source, "SILENCE_LIMIT_S", 0.5)
    watching = asyncio.create_task(until_it_ends(bench))
    await frames(bench, 1)
    bench.simulator.stalled = True
    assert (await watching)[1].reason in (Reason.DEVICE_DISCONNECTED, Reason.DEVICE_UNAVAILABLE)


def test_a_refused_login_is_named_without_the_password():
    async def test(bench):
        bench.simulator.login = "Basic another"
        _, error = await until_it_ends(bench)
        assert "401" in error.detail
        assert PASSWORD not in error.detail and quote(PASSWORD, "") not in error.detail

    run_on(RtspCamera(), test)


@pytest.mark.parametrize("encoding", ["rgb24", "h264"])
def test_a_file_plays_once_at_its_own_pace(film, encoding):
    async def test(bench):
        began_s = bench.gate.loop.time()
        taken, error = await until_it_ends(bench)
        assert (len(taken), pixels_of(taken[0]).shape) == (5, (30, 50, 3))
        assert bench.gate.loop.time() - began_s >= 4 / 25
        assert "stopped capturing" in error.detail

    run_on(Local("camera", file=film, encoding=encoding), test)


def test_a_file_can_repeat(film):
    async def test(bench):
        levels = [pixels_of(frame).mean() for frame in await frames(bench, 7)]
        assert levels == pytest.approx([0, 50, 100, 150, 200, 0, 50], abs=4)

    run_on(Local("camera", file=film, repeat=True), test)


def test_no_sample_of_a_sound_file_is_lost(tmp_path):
    with wave.open(str(tmp_path / "hum.wav"), "wb") as file:
        file.setparams((2, 2, 48_000, 0, "NONE", ""))
        file.writeframes(bytes(4 * 9600))

    async def test(bench):
        taken, _ = await until_it_ends(bench)
        assert sum(len(frame.data) for frame in taken) == 2 * 3200

    run_on(Local("microphone", file=str(tmp_path / "hum.wav")), test)


def test_a_device_is_opened_through_its_format():
    async def test(bench):
        (frame,) = await frames(bench, 1)
        assert pixels_of(frame)[5, 5].tolist() == pytest.approx([0, 0, 255], abs=6)

    run_on(Local("camera", device="color=blue:size=64x48,realtime", format="lavfi"), test)


def test_a_device_node_that_is_gone_is_not_connected(tmp_path):
    async def test(bench):
        await bench.until(lambda: bench.device.failure, "failed")
        assert "video9" in bench.device.failure.detail

    run_on(Local("camera", device=str(tmp_path / "video9")), test, opens=False)


def test_a_file_without_sound_is_no_microphone(film):
    async def test(bench):
        assert "has no audio" in (await until_it_ends(bench))[1].detail

    run_on(Local("microphone", file=film), test)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "exactly one"),
        ({"file": "gone.mp4"}, "no file"),
        ({"url": "rtsp://ann:secret@127.0.0.1/live"}, "url"),
        ({"url": "rtsp://127.0.0.1:port/live"}, "url"),
        ({"device": "/dev/video0", "repeat": True}, "only with file"),
    ],
)
def test_wrong_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        build("camera", "pyav", **options)
