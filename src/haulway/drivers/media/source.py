"""The drivers of a camera and a microphone.

The input is open only while somebody watches or listens. In between, an RTSP server is asked for its options
and a file or a device node is looked for, so that one that is gone does not seem to be ready.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

import av
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer
from msgspec import Meta, field

from haulway.cell.config import Mount
from haulway.cell.ports import Frame, Sample, Source, Timing, expect_permitted
from haulway.drivers.media.capture import Capture, Convert, Packet
from haulway.drivers.passwords import read_password
from haulway.drivers.tcp.link import TcpLink
from haulway.errors import InputError, RefusedError
from haulway.safety import IDLE, Permit, Reason
from haulway.site.sections import Name, Section

RTSP_PORT = 554
OPEN_LIMIT_S, SILENCE_LIMIT_S = 8.0, 3.0
# Over UDP a stream tears; and FFmpeg would study a live one for five seconds before its first frame.
RTSP_OPTIONS = {"rtsp_transport": "tcp", "analyzeduration": "500000"}


class Options(Section, frozen=True, kw_only=True):
    url: Annotated[str, Meta(pattern=r"^rtsp://[^/@\s]+(/\S*)?$")] | None = None
    user: Name | None = None
    password_file: str | None = None
    file: str | None = None
    repeat: bool = False
    device: Name | None = None
    format: Name | None = None  # FFmpeg's name for the kind of device
    ffmpeg: dict[str, str] = field(default_factory=dict)


class CameraOptions(Options, frozen=True, kw_only=True):
    encoding: Literal["jpeg", "rgb24", "gray8", "h264"] = "jpeg"


class MicrophoneOptions(Options, frozen=True, kw_only=True):
    sample_rate_hz: Annotated[int, Meta(ge=8000, le=192_000)] = 16_000
    channels: Literal[1, 2] = 1


class MediaSource(Source):
    timing = Timing(poll_s=0.25, idle_poll_s=1.0, max_age_s=4.0, still_samples=1, submit_timeout_s=15.0)
    medium: str
    device_format: str

    def __init__(self, mount: Mount, options: Options) -> None:
        if sum(each is not None for each in (options.url, options.file, options.device)) != 1:
            raise InputError(f"{mount.place}: give exactly one of url, file and device")
        for name, owner in (("user", "url"), ("repeat", "file"), ("format", "device")):
            if getattr(options, name) and not getattr(options, owner):
                raise InputError(f"{mount.place}: {name} goes only with {owner}")
        password = read_password(mount, options.user, options.password_file)
        self._options = options
        self._capture: Capture | None = None
        self._probe: TcpLink | None = None
        self._format, self._ffmpeg = None, options.ffmpeg
        self._input: str | Path
        if options.url:
            try:
                address = urlsplit(options.url)
                self._probe = TcpLink(address.hostname or "", address.port or RTSP_PORT)
            except ValueError as error:
                raise InputError(f"{mount.place}: url: {error}") from None
            login = f"{quote(options.user, '')}:{quote(password, '')}@" if options.user else ""
            self._input = options.url.replace("//", f"//{login}", 1)
            self._ffmpeg = RTSP_OPTIONS | {"allowed_media_types": self.medium} | options.ffmpeg
        elif options.device:
            self._input, self._format = options.device, options.format or self.device_format
        else:
            self._input = mount.folder / str(options.file)
            if not self._input.is_file():
                raise InputError(f"{mount.place}: there is no file {self._input}")

    @abstractmethod
    def _converter(self, stream: Any) -> Convert: ...

    def _open(self) -> InputContainer:
        limits_s = OPEN_LIMIT_S, SILENCE_LIMIT_S
        return av.open(
            self._input, "r", format=self._format, container_options=self._ffmpeg, timeout=limits_s
        )

    def _prepare(self, container: InputContainer) -> tuple[Any, Convert]:
        if not (streams := getattr(container.streams, self.medium)):
            raise ValueError(f"it has no {self.medium}")
        return streams[0], self._converter(streams[0])

    async def start(self, deliver: Callable[[Frame], None], permit: Permit) -> None:
        await self.stop()
        expect_permitted(permit)
        options = self._options
        capture = Capture(
            self._open, self._prepare, deliver, recorded=bool(options.file), repeat=options.repeat
        )
        self._capture = capture
        capture.closed.add_done_callback(lambda _: self.changed())
        try:
            await capture.begun.wait()
        except asyncio.CancelledError:
            capture.end()
            raise
        if not capture.opened:
            self._capture = None
            raise RefusedError(Reason.DEVICE_UNAVAILABLE, f"cannot be opened: {capture.problem}")

    async def stop(self) -> None:
        if capture := self._capture:
            capture.end()
            await asyncio.shield(capture.closed)

    async def close(self) -> None:
        if self._capture:
            self._capture.end()

    async def read(self) -> Sample:
        if capture := self._capture:
            if not capture.closed.done():
                return Sample(facts=IDLE.but(quiescent=False))
            self._capture = None
            if capture.opened and capture.problem:
                raise ConnectionError(capture.problem)
        fault = False
        if self._probe:
            try:
                status = await self._probe.ask(
                    f"OPTIONS {self._options.url} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode(),
                    asyncio.StreamReader.readline,
                )
            finally:
                self._probe.close()
            if not status.startswith(b"RTSP/"):
                raise ConnectionError("that is no RTSP server")
            fault = status.split()[1].startswith(b"5")  # a demand for the password shows that it works
        elif isinstance(self._input, Path) or self._input.startswith("/"):
            await self.device.in_thread(Path(self._input).stat)
        return Sample(facts=IDLE.but(fault=fault, quiescent=self._capture is None))


class Camera(MediaSource):
    medium, device_format = "video", "v4l2"

    def __init__(self, mount: Mount) -> None:
        options = mount.read(CameraOptions)
        super().__init__(mount, options)
        self._encoding = options.encoding

    def _converter(self, stream: Any) -> Convert:
        if self._encoding == "h264":
            return _relay(stream)
        encode = _Jpeg() if self._encoding == "jpeg" else self._raw

        def convert(packet: Packet) -> Iterator[Frame]:
            for picture in _decoded(packet):
                yield Frame(
                    data=encode(picture), encoding=self._encoding, width=picture.width, height=picture.height
                )

        return convert

    def _raw(self, picture: av.VideoFrame) -> bytes:
        return picture.to_ndarray(format=self._encoding.removesuffix("8")).tobytes()


class Microphone(MediaSource):
    medium, device_format = "audio", "alsa"

    def __init__(self, mount: Mount) -> None:
        self._sound = mount.read(MicrophoneOptions)
        super().__init__(mount, self._sound)

    def _converter(self, stream: Any) -> Convert:
        rate_hz, channels = self._sound.sample_rate_hz, self._sound.channels
        resampler = av.AudioResampler("s16", "mono" if channels == 1 else "stereo", rate_hz)

        def convert(packet: Packet) -> Iterator[Frame]:
            last = [] if packet.size else [None]  # at the end of a file, this brings out what is still held
            for sound in (*_decoded(packet), *last):
                for part in resampler.resample(sound):
                    data = part.to_ndarray().astype("<i2").tobytes()
                    yield Frame(data=data, encoding="pcm_s16le", sample_rate_hz=rate_hz, channels=channels)

        return convert


def _decoded(packet: Packet) -> list[Any]:
    try:
        return list(packet.decode())
    except av.InvalidDataError:  # a live stream is joined between two key frames, and may lose packets
        return []


def _relay(stream: Any) -> Convert:
    """Without decoding. Each key frame gets the parameter sets, so that a viewer can begin at any."""
    codec = stream.codec_context
    if codec.name != "h264":
        raise ValueError(f"it sends {codec.name}, so the encoding cannot be h264")
    in_mp4_form = (codec.extradata or b"").startswith(b"\x01")
    annex_b = BitStreamFilterContext("h264_mp4toannexb" if in_mp4_form else "dump_extra", stream)

    def convert(packet: Packet) -> Iterator[Frame]:
        for each in annex_b.filter(packet) if packet.size else ():
            yield Frame(
                data=bytes(each),
                encoding="h264",
                width=codec.width,
                height=codec.height,
                key=each.is_keyframe,
            )

    return convert


class _Jpeg:
    def __init__(self) -> None:
        self._size = 0, 0

    def __call__(self, picture: av.VideoFrame) -> bytes:
        if (picture.width, picture.height) != self._size:
            self._codec = codec = av.CodecContext.create("mjpeg", "w")
            codec.width, codec.height = self._size = picture.width, picture.height
            codec.pix_fmt, codec.time_base, codec.thread_count = "yuvj420p", Fraction(1, 25), 1
            codec.qmin = codec.qmax = 4  # a fixed quality in place of a bit rate
        picture.pts = None
        return b"".join(bytes(packet) for packet in self._codec.encode(picture))
