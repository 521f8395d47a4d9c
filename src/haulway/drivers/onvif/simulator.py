"""An ONVIF camera on loopback, with a head that coasts, a clock that is wrong, and the host name of its own LAN."""

import asyncio
import base64
from datetime import UTC, datetime, timedelta
from xml.etree.ElementTree import Element

from haulway.drivers.onvif.soap import DEVICE, MEDIA, PTZ, envelope, parse, password_digest
from haulway.drivers.tcp.simulator import TcpSimulator, read_request

SERVICES = {"/onvif/device_service": DEVICE, "/onvif/media": MEDIA, "/onvif/ptz": PTZ}
PROFILE = "main & only"
RANGE_PER_S = 0.2
COAST_S = 0.1
DEFAULT_TIMEOUT_S = 60.0
CLOCK_TOLERANCE = timedelta(seconds=30)


class FaultError(Exception):
    """Its argument is ONVIF's name for what is wrong with a request."""


class OnvifSimulator(TcpSimulator):
    def __init__(self, user: str = "", password: str = "") -> None:
        super().__init__()
        self._user, self._password = user, password
        self.clock_ahead = timedelta(hours=-7)
        self.reports_motion = True
        self.error = "NO error"
        self._loop = asyncio.get_running_loop()
        self._place, self._speeds = [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]
        self._since_s = self._until_s = self._loop.time()

    @property
    def moving(self) -> bool:
        return any(self._speeds) and self._loop.time() < self._until_s

    @property
    def place(self) -> list[float]:
        """Pan, tilt and zoom."""
        run_s = max(0.0, min(self._loop.time(), self._until_s) - self._since_s)
        return [
            min(1.0, max(low, at + speed * RANGE_PER_S * run_s))
            for at, speed, low in zip(self._place, self._speeds, (-1.0, -1.0, 0.0), strict=True)
        ]

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, bytes]:
        _, path, _, document = await read_request(reader)
        root = parse(document)
        request = root.findall("Body/*")[0]
        name, status = request.tag, "200 OK"
        try:
            if name != "GetSystemDateAndTime":
                self._check_password(root)
            content = self._carry_out(SERVICES.get(path), request)
            body = f'<{name}Response xmlns="{SERVICES[path]}">{content}</{name}Response>'
        except FaultError as fault:
            status = "400 Bad Request"
            body = (
                '<s:Fault xmlns:ter="http://www.onvif.org/ver10/error"><s:Code><s:Value>s:Sender</s:Value>'
                f"<s:Subcode><s:Value>ter:{fault}</s:Value></s:Subcode></s:Code>"
                '<s:Reason><s:Text xml:lang="en">refused</s:Text></s:Reason></s:Fault>'
            )
        reply = envelope(body)
        head = (
            f"HTTP/1.1 {status}\r\nContent-Type: application/soap+xml\r\nContent-Length: {len(reply)}\r\n\r\n"
        )
        return name, head.encode() + reply

    def _check_password(self, root: Element) -> None:
        user, digest, nonce, created = (
            root.findtext(f"Header/Security/UsernameToken/{part}", "")
            for part in ("Username", "Password", "Nonce", "Created")
        )
        if self._user and not (
            (user, digest) == (self._user, password_digest(base64.b64decode(nonce), created, self._password))
            and abs(datetime.fromisoformat(created) - datetime.now(UTC) - self.clock_ahead) < CLOCK_TOLERANCE
        ):
            raise FaultError("NotAuthorized")

    def _carry_out(self, service: str | None, request: Element) -> str:
        if service == PTZ and request.findtext("ProfileToken") != PROFILE:
            raise FaultError("NoProfile")
        operations = {
            (DEVICE, "GetSystemDateAndTime"): self._time,
            (DEVICE, "GetCapabilities"): self._capabilities,
            (MEDIA, "GetProfiles"): self._profiles,
            (PTZ, "GetStatus"): self._status,
            (PTZ, "ContinuousMove"): self._move,
            (PTZ, "Stop"): self._stop,
        }
        if (operation := operations.get((service or "", request.tag))) is None:
            raise FaultError("ActionNotSupported")
        return operation(request)

    def _time(self, request: Element) -> str:
        return (datetime.now(UTC) + self.clock_ahead).strftime(
            "<SystemDateAndTime><tt:DateTimeType>Manual</tt:DateTimeType>"
            "<tt:DaylightSavings>false</tt:DaylightSavings><tt:UTCDateTime>"
            "<tt:Time><tt:Hour>%H</tt:Hour><tt:Minute>%M</tt:Minute><tt:Second>%S</tt:Second></tt:Time>"
            "<tt:Date><tt:Year>%Y</tt:Year><tt:Month>%m</tt:Month><tt:Day>%d</tt:Day></tt:Date>"
            "</tt:UTCDateTime></SystemDateAndTime>"
        )

    def _capabilities(self, request: Element) -> str:
        return (
            "<Capabilities><tt:Media><tt:XAddr>http://camera.invalid/onvif/media</tt:XAddr></tt:Media>"
            "<tt:PTZ><tt:XAddr>http://camera.invalid/onvif/ptz</tt:XAddr></tt:PTZ></Capabilities>"
        )

    def _profiles(self, request: Element) -> str:
        return (
            '<Profiles token="fixed"><tt:Name>fixed</tt:Name></Profiles>'
            '<Profiles token="main &amp; only"><tt:Name>main</tt:Name><tt:PTZConfiguration token="head"/></Profiles>'
        )

    def _status(self, request: Element) -> str:
        pan, tilt, zoom = self.place
        head, lens = (
            "MOVING" if self.moving and any(speeds) else "IDLE"
            for speeds in (self._speeds[:2], self._speeds[2:])
        )
        motion = f"<tt:MoveStatus><tt:PanTilt>{head}</tt:PanTilt><tt:Zoom>{lens}</tt:Zoom></tt:MoveStatus>"
        return (
            f'<PTZStatus><tt:Position><tt:PanTilt x="{pan}" y="{tilt}"/><tt:Zoom x="{zoom}"/></tt:Position>'
            f"{motion if self.reports_motion else ''}<tt:Error>{self.error}</tt:Error>"
            f"<tt:UtcTime>{(datetime.now(UTC) + self.clock_ahead).isoformat()}</tt:UtcTime></PTZStatus>"
        )

    def _move(self, request: Element) -> str:
        speeds = list(self._speeds) if self.moving else [0.0] * 3
        for index, (axis, name) in enumerate((("PanTilt", "x"), ("PanTilt", "y"), ("Zoom", "x"))):
            if (vector := request.find(f"Velocity/{axis}")) is not None:
                speeds[index] = float(vector.attrib[name])
        if max(map(abs, speeds)) > 1:
            raise FaultError("InvalidVelocity")
        timeout = request.findtext("Timeout", f"PT{DEFAULT_TIMEOUT_S}S")
        self._place, self._speeds, self._since_s = self.place, speeds, self._loop.time()
        self._until_s = self._since_s + float(timeout.removeprefix("PT").removesuffix("S")) + COAST_S
        return ""

    def _stop(self, request: Element) -> str:
        self._until_s = min(self._until_s, self._loop.time() + COAST_S)
        return ""
