"""Map actions, against a real HTTP server on loopback."""

import asyncio
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from haulway.drivers.onboard.maps import MapFolder
from tests.vehicle.rig import V3, V21, Rig, order

MAP = b"walls" * 100
HASH = hashlib.sha256(MAP).hexdigest()
OWN = "local", "built-in", "ENABLED"


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response({"/moved": 302, "/missing": 404}.get(self.path, 200))
        self.send_header("Location", "/map")
        self.end_headers()
        self.wfile.write(MAP * 3 if self.path == "/large" else MAP)

    def log_message(self, *_):
        """Keeps the test's output clean."""


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.asked, server.name = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


async def on_board(folder, hosts, version=V21):
    r = Rig(version)
    r.hardware.maps = MapFolder(folder, hosts, max_bytes=1000)
    return await r.start()


def listed(r):
    return [tuple(each.values()) for each in r.state["maps"]]


async def ask(r, kind, version="1", name="local", **more):
    sent = await r.instant(kind, mapId=name, mapVersion=version, **more)
    return r.result(sent) if await r.outcome(sent) == "FAILED" else "done"


@pytest.mark.parametrize("vda", [V21, V3])
def test_maps_are_downloaded_enabled_deleted_and_kept_over_a_restart(host, tmp_path, vda):
    source = {"mapDownloadLink": f"http://{host.name}/map", "mapHash": HASH}

    async def main():
        r = await on_board(tmp_path, (host.name,), vda)
        assert [await ask(r, "downloadMap", version, **source) for version in "12"] == ["done", "done"]
        assert listed(r) == [OWN, ("local", "1", "DISABLED"), ("local", "2", "DISABLED")]
        assert "already" in await ask(r, "downloadMap", **source)
        assert r.errors == ["DUPLICATE_MAP" if vda == V3 else "duplicateMap"]
        assert [await ask(r, "enableMap", version) for version in "12"] == ["done", "done"]
        assert "not on board" in await ask(r, "enableMap", "3")
        assert "in use" in await ask(r, "deleteMap", "2")
        assert await ask(r, "deleteMap", "1") == "done"
        assert await ask(r, "downloadMap", "../1", "../L2", **source) == "done"
        await r.send(order([0, 2], nodes={1: {"mapId": "../L2"}}))
        assert r.errors[-1] == ("NO_ROUTE_TO_TARGET" if vda == V3 else "noRouteError")
        assert listed(await on_board(tmp_path, ())) == [
            ("../L2", "../1", "DISABLED"),
            ("local", "2", "ENABLED"),
        ]

    asyncio.run(main())
    assert [path.read_bytes() for path in tmp_path.rglob("*.map")] == [MAP, MAP]


@pytest.mark.parametrize(
    ("link", "digest", "allowed", "cause", "requests"),
    [
        ("http://{}/map", HASH, False, "not among the hosts", 0),
        ("ftp://{}/map", HASH, True, "http or https", 0),
        ("http://{}/map", "", True, "needs a mapHash", 0),
        ("http://{}/map", "abc", True, "SHA-256", 0),
        ("http://{}/map", "0" * 64, True, "not the mapHash", 1),
        ("http://{}/large", HASH, True, "over the limit", 1),
        ("http://{}/moved", HASH, True, "answered 302", 1),
        ("http://{}/missing", HASH, True, "answered 404", 1),
    ],
)
def test_a_download_that_breaks_a_rule_leaves_nothing(host, tmp_path, link, digest, allowed, cause, requests):
    async def main():
        r = await on_board(tmp_path, (host.name,) if allowed else ("127.0.0.1",))
        assert cause in await ask(r, "downloadMap", mapDownloadLink=link.format(host.name), mapHash=digest)
        assert listed(r) == [OWN]

    host.asked.clear()
    asyncio.run(main())
    assert (len(host.asked), list(tmp_path.iterdir())) == (requests, [])
