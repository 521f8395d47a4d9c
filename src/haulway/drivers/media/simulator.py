"""An RTSP camera with a microphone on loopback: H.264 and 16-bit sound, over RTP within the TCP connection."""

import asyncio
import base64
import itertools
import math
import re
import struct
from fractions import Fraction

import av
import numpy as np

from haulway.drivers.tcp.simulator import TcpSimulator, read_request

WIDTH, HEIGHT, FRAMES_PER_S, KEY_EVERY = 160, 120, 25, 5
COLOUR = (200, 40, 40)
SAMPLE_RATE_HZ, TONE_HZ = 8000, 400
VIDEO, AUDIO = 96, 97  # RTP payload types


def _pictures() -> list[list[bytes]]:
    """Each as its NAL units, which are all small enough for one RTP packet."""
    codec = av.CodecContext.create("libx264", "w")
    assert isinstance(codec, av.VideoCodecContext)
    codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "yuv420p"
    codec.time_base, codec.gop_size, codec.thread_count = Fraction(1, FRAMES_PER_S), KEY_EVERY, 1
    codec.options = {"preset": "ultrafast", "tune": "zerolatency"}
    pictures = []
    for index in range(KEY_EVERY):
        pixels = np.full((HEIGHT, WIDTH, 3), COLOUR, np.uint8)
        pixels[:16, index * 16 : index * 16 + 16] = 255
        data = b"".join(map(bytes, codec.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24"))))
        pictures.append(re.split(b"\0?\0\0\1", data)[1:])
    return pictures


class RtspSimulator(TcpSimulator):
    def __init__(self, user: str = "", password: str = "") -> None:
        super().__init__()
        self.fault = False
        self.stalled = False  # it keeps its connections, and sends nothing
        self.login = user and "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        self._pictures = _pictures()
        self._channels: dict[asyncio.StreamWriter, dict[int, int]] = {}  # by payload type
        self._players: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    @property
    def url(self) -> str:
        return f"rtsp://127.0.0.1:{self.port}/live"

    @property
    def streaming(self) -> bool:
        return any(not writer.is_closing() for writer in self._players)

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, bytes]:
        while (first := await reader.readexactly(1)) == b"$":  # the client's reports, between its requests
            await reader.readexactly(int.from_bytes((await reader.readexactly(3))[1:]))
        rest, target, headers, _ = await read_request(reader)
        method, status, lines, body = first.decode() + rest, "200 OK", ["Session: 1"], ""
        if self.fault:
            status = "503 Service Unavailable"
        elif self.login and headers.get("Authorization") != self.login:
            status, lines = "401 Unauthorized", ['WWW-Authenticate: Basic realm="camera"']
        elif method == "OPTIONS":
            lines = ["Public: OPTIONS, DESCRIBE, SETUP, PLAY, TEARDOWN"]
        elif method == "DESCRIBE":
            lines, body = ["Content-Type: application/sdp"], self._description()
        elif method == "SETUP":
            channel = re.findall(r"interleaved=(\d+)", headers["Transport"])[0]
            self._channels.setdefault(writer, {})[int(target.rpartition("=")[2])] = int(channel)
            lines.append(f"Transport: {headers['Transport']}")
        elif method == "PLAY":
            self._players[writer] = asyncio.create_task(self._play(writer, self._channels.pop(writer)))
        elif method == "TEARDOWN" and (player := self._players.pop(writer, None)):
            player.cancel()
        head = [f"RTSP/1.0 {status}", f"CSeq: {headers['CSeq']}", *lines, f"Content-Length: {len(body)}"]
        return method, "\r\n".join([*head, "", body]).encode()

    def _description(self) -> str:
        sets = b",".join(base64.b64encode(unit) for unit in self._pictures[0][:2]).decode()
        return (
            "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
            f"m=video 0 RTP/AVP {VIDEO}\r\na=rtpmap:{VIDEO} H264/90000\r\n"
            f"a=fmtp:{VIDEO} packetization-mode=1;sprop-parameter-sets={sets}\r\na=control:track={VIDEO}\r\n"
            f"m=audio 0 RTP/AVP {AUDIO}\r\na=rtpmap:{AUDIO} L16/{SAMPLE_RATE_HZ}/1\r\na=control:track={AUDIO}\r\n"
        )

    async def _play(self, writer: asyncio.StreamWriter, channels: dict[int, int]) -> None:
        sequences = {kind: itertools.count() for kind in channels}
        samples = SAMPLE_RATE_HZ // FRAMES_PER_S
        tone = (
            (8000 * np.sin(np.arange(samples) * math.tau * TONE_HZ / SAMPLE_RATE_HZ)).astype(">i2").tobytes()
        )

        def send(kind: int, stamp: int, payload: bytes, last: bool) -> None:
            if kind in channels and not writer.is_closing():
                header = struct.pack(
                    ">BBHII", 0x80, last << 7 | kind, next(sequences[kind]) & 0xFFFF, stamp, kind
                )
                writer.write(
                    struct.pack(">cBH", b"$", channels[kind], len(header + payload)) + header + payload
                )

        for index in itertools.count():
            await asyncio.sleep(1 / FRAMES_PER_S)
            if writer.is_closing():
                break
            if not self.stalled:
                # Like many cameras, it gives its parameter sets only in the description.
                units = [unit for unit in self._pictures[index % KEY_EVERY] if unit[0] & 0x1F not in (7, 8)]
                for unit in units:
                    send(VIDEO, index * 90_000 // FRAMES_PER_S & 0xFFFFFFFF, unit, unit is units[-1])
                send(AUDIO, index * samples & 0xFFFFFFFF, tone, False)
        self._players.pop(writer, None)
