"""The driver of an ONVIF camera's pan, tilt and zoom.

Rules:
- An axis is still only if the camera says IDLE. Many leave that out, and such a camera never proves a stop.
- Every move names all axes, since one that is left out keeps its speed, and has a time-out of its own.
- Of the addresses that the camera gives for its services, only the path is used. Behind a router the host is
  wrong, and the password must go nowhere else.
"""

import asyncio
import ssl
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from typing import Annotated
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import escape

import httpx
from msgspec import Meta

from haulway.cell.config import Mount
from haulway.cell.ports import Ptz, PtzState, expect_permitted
from haulway.clock import loop_speed
from haulway.drivers.onvif.soap import DEVICE, MEDIA, PTZ, envelope, parse, security_header
from haulway.drivers.passwords import read_password
from haulway.drivers.sockets import RESET_ON_CLOSE
from haulway.drivers.tcp.link import ANSWER_LIMIT_S
from haulway.errors import InputError, RefusedError
from haulway.safety import IDLE, Permit, Reason
from haulway.site.sections import Name, Section

DEVICE_PATH = "/onvif/device_service"
NO_ERROR = ("", "0", "no error")  # cameras fill the field in even when all is well
ANSWER_BYTES = 1 << 20


class Options(Section, frozen=True, kw_only=True):
    url: Annotated[str, Meta(pattern=r"^https?://[^/@\s]+(/\S*)?$")]
    user: Name | None = None
    password_file: str | None = None
    ca_file: str | None = None  # for https: the camera's certificate, or its issuer's
    profile: Name | None = None  # a media profile's token; without it, the first that can pan or zoom
    zoom: bool = True
    pan_tilt: bool = True


class SoapFaultError(ConnectionError):
    def __init__(self, detail: str, *, ours: bool) -> None:
        super().__init__(detail)
        self.ours = ours  # the camera blames the request, so it did not act on it


class OnvifPtz(Ptz):
    def __init__(self, mount: Mount) -> None:
        self._options = options = mount.read(Options)
        self._password = read_password(mount, options.user, options.password_file)
        self._axes = [axis for axis, has in (("PanTilt", options.pan_tilt), ("Zoom", options.zoom)) if has]
        if not self._axes:
            raise InputError(f"{mount.place}: pan_tilt and zoom are both false")
        try:
            self._url = httpx.URL(options.url)
            self._tls = ssl.create_default_context(cafile=options.ca_file and mount.folder / options.ca_file)
        except (httpx.InvalidURL, OSError) as error:
            raise InputError(f"{mount.place}: url or ca_file cannot be used: {error}") from None
        self._paths = {DEVICE: self._url.path if self._url.path != "/" else DEVICE_PATH}
        self._profile = ""
        self._clock_ahead = timedelta()
        self._client: httpx.AsyncClient | None = None
        self._commanded_until_s = 0.0

    async def _call(
        self,
        service: str,
        operation: str,
        content: str = "",
        *,
        signed: bool = True,
        permit: Permit | None = None,
    ) -> Element:
        async def last_look(event: str, _: object) -> None:
            if permit and event.endswith("send_request_headers.started"):
                expect_permitted(permit)

        user, header = self._options.user, ""
        if self._client is None:
            auth = httpx.DigestAuth(user, self._password) if user else None  # only if the camera asks for it
            transport = httpx.AsyncHTTPTransport(self._tls, socket_options=[RESET_ON_CLOSE])
            self._client = httpx.AsyncClient(auth=auth, transport=transport, trust_env=False)
        if user and signed:
            header = security_header(user, self._password, datetime.now(UTC) + self._clock_ahead)
        request = self._client.stream(
            "POST",
            self._url.copy_with(path=self._paths[service]),
            content=envelope(f'<{operation} xmlns="{service}">{content}</{operation}>', header),
            headers={"Content-Type": f'application/soap+xml; charset=utf-8; action="{service}/{operation}"'},
            extensions={"trace": last_look},
        )
        try:
            root = parse(await _answer_to(request))
        except httpx.ConnectError as error:
            raise ConnectionRefusedError(f"cannot be reached: {error}") from error
        except (httpx.HTTPError, ParseError, ValueError, LookupError) as error:
            raise ConnectionError(f"{operation} got no usable answer: {error!r}") from error
        if (answer := root.find(f"Body/{operation}Response")) is not None:
            return answer
        codes = [value.text or "" for value in root.iterfind("Body/Fault/Code//Value")]
        detail = f"{operation}: {' '.join(codes)} {root.findtext('Body/Fault/Reason/Text', '')}"
        raise SoapFaultError(detail, ours=any(code.endswith("Sender") for code in codes))

    async def connect(self) -> None:
        # A camera refuses a digest whose time is not its own, and its clock is often wrong.
        clock = await self._call(DEVICE, "GetSystemDateAndTime", signed=False)
        if (now := clock.find("SystemDateAndTime/UTCDateTime")) is not None:
            year, month, day, hour, minute, second = (
                int(now.findtext(f"*/{part}", ""))
                for part in ("Year", "Month", "Day", "Hour", "Minute", "Second")
            )
            self._clock_ahead = datetime(year, month, day, hour, minute, second, tzinfo=UTC) - datetime.now(
                UTC
            )
        offered = await self._call(DEVICE, "GetCapabilities", "<Category>All</Category>")
        for service, name in ((PTZ, "PTZ"), (MEDIA, "Media")):
            if not (address := offered.findtext(f"Capabilities/{name}/XAddr")):
                raise ConnectionError(f"the camera has no {name} service")
            self._paths[service] = urlsplit(address.strip()).path
        profiles = (await self._call(MEDIA, "GetProfiles")).iterfind("Profiles[PTZConfiguration]")
        tokens = [profile.get("token", "") for profile in profiles]
        token = self._options.profile or next(iter(tokens), "")
        if token not in tokens:
            raise ConnectionError(f"the profiles that can pan or zoom are {tokens}")
        self._profile = f"<ProfileToken>{escape(token)}</ProfileToken>"

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    async def read(self) -> PtzState:
        commanded = asyncio.get_running_loop().time() < self._commanded_until_s  # its status may lag
        status = await self._call(PTZ, "GetStatus", self._profile)
        said = {status.findtext(f"PTZStatus/MoveStatus/{axis}", "").strip().upper() for axis in self._axes}
        moving = True if "MOVING" in said else False if said == {"IDLE"} else None
        facts = IDLE.but(
            moving=moving,
            quiescent=False if commanded or moving else None if moving is None else True,
            fault=status.findtext("PTZStatus/Error", "").strip().casefold() not in NO_ERROR,
        )

        def position(axis: str, name: str) -> float | None:
            vector = status.find(f"PTZStatus/Position/{axis}[@{name}]")
            return None if vector is None else float(vector.attrib[name])

        return PtzState(
            facts=facts,
            pan=position("PanTilt", "x"),
            tilt=position("PanTilt", "y"),
            zoom=position("Zoom", "x"),
        )

    async def stop(self) -> None:
        if not self._profile:
            await self.connect()
        await self._call(
            PTZ, "Stop", self._profile + "".join(f"<{axis}>true</{axis}>" for axis in self._axes)
        )
        self._commanded_until_s = 0.0

    async def move(self, pan: float, tilt: float, zoom: float, duration_s: float, permit: Permit) -> None:
        if (zoom and "Zoom" not in self._axes) or ((pan or tilt) and "PanTilt" not in self._axes):
            raise RefusedError(Reason.UNSUPPORTED_COMMAND, "has no such axis")
        speeds = {"PanTilt": f'x="{pan:.4f}" y="{tilt:.4f}"', "Zoom": f'x="{zoom:.4f}"'}
        velocity = "".join(f"<tt:{axis} {speeds[axis]}/>" for axis in self._axes)
        duration_s = max(round(duration_s, 3), 0.001)  # a camera may read 0 as "for ever"
        content = f"{self._profile}<Velocity>{velocity}</Velocity><Timeout>PT{duration_s:g}S</Timeout>"
        try:
            await self._call(PTZ, "ContinuousMove", content, permit=permit)
        except ConnectionRefusedError as error:
            raise RefusedError(Reason.DEVICE_DISCONNECTED, str(error)) from error
        except SoapFaultError as fault:
            if not fault.ours:
                raise
            raise RefusedError(Reason.INVALID_ARGUMENT, f"refused it: {fault}") from None
        self._commanded_until_s = asyncio.get_running_loop().time() + duration_s * loop_speed()


async def _answer_to(request: AbstractAsyncContextManager[httpx.Response]) -> bytes:
    document = b""
    async with asyncio.timeout(ANSWER_LIMIT_S * loop_speed()), request as response:
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise SoapFaultError("the user or the password is wrong", ours=True)
        async for part in response.aiter_bytes():
            if len(document := document + part) > ANSWER_BYTES:
                raise ConnectionError(f"an answer has more than {ANSWER_BYTES} bytes")
    return document
