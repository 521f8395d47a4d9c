"""`updateCertificate`, with a real broker and a real host on loopback, which both ask for a certificate."""

import asyncio
import json
import ssl
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from haulway.apps.vehicle import Assembly, Certificates, VehicleFile
from haulway.drivers.mqtt.network import NetworkLink
from haulway.errors import InputError
from tests.api.keys import PEM, private_pem
from tests.conftest import Mosquitto, until
from tests.vehicle.rig import V3, Rig, action, order


def issue(folder, file, name, issuer=None, days=(-2, 2)):
    """Writes `file`.key and `file`.pem. Without an issuer it is an authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    signer, signing_key = issuer or (subject, key)
    period = [now + timedelta(days=count) for count in days]
    made = x509.CertificateBuilder(signer, subject, key.public_key(), x509.random_serial_number(), *period)
    for extension in (
        x509.BasicConstraints(ca=not issuer, path_length=None),
        x509.KeyUsage(True, *[False] * 4, not issuer, *[False] * 3),
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()),
    ):
        made = made.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    (folder / f"{file}.key").write_bytes(private_pem(key))
    (folder / f"{file}.pem").write_bytes(made.sign(signing_key, hashes.SHA256()).public_bytes(PEM))
    return subject, key


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write((self.server.folder / self.path[1:]).read_bytes())

    def log_message(self, *_):
        """Keeps the test's output clean."""


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    ours, theirs = issue(folder, "ca", "plant"), issue(folder, "other-ca", "other")
    for file, name, issuer, days in (
        ("server", "server", ours, (-2, 2)),
        ("first", "agv-1", ours, (-2, 2)),
        ("renewed", "agv-1", ours, (-1, 9)),
        ("expired", "agv-1", ours, (-1.5, -1)),
        ("neighbour", "agv-2", ours, (-1, 9)),
        ("foreign", "agv-1", theirs, (-1, 9)),
    ):
        issue(folder, file, name, issuer, days)
    files = f"cafile {folder}/ca.pem\ncertfile {folder}/server.pem\nkeyfile {folder}/server.key"
    broker = Mosquitto(folder, f"{files}\nrequire_certificate true\nallow_anonymous true")
    broker.start()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.pem")
    tls.load_cert_chain(folder / "server.pem", folder / "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as host:
        host.socket = tls.wrap_socket(host.socket, server_side=True)
        host.folder, host.name = folder, f"127.0.0.1:{host.server_port}"
        login = f"ca={folder}/ca.pem&cert={folder}/first.pem&key={folder}/first.key"
        host.broker = f"mqtts://127.0.0.1:{broker.port}?{login}"
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()
    broker.stop()


@asynccontextmanager
async def on_board(plant, folder, hosts=None, ca="ca.pem", broker=None):
    allowed = Certificates(folder=".", hosts=hosts or (plant.name,), ca=str(plant.folder / ca))
    r = Rig(V3)
    r.link, r.master = NetworkLink(broker or plant.broker, "agv"), NetworkLink(plant.broker, "master")
    for topic, heard in r.sent.items():
        r.master.subscribe(r.prefix + topic, lambda _, payload, to=heard: to.append(json.loads(payload)))
    async with AsyncExitStack() as parts:
        assembly = Assembly(VehicleFile(vda=V3, certificates=allowed), folder, True, r.link, parts)
        r.master.start()
        parts.push_async_callback(r.master.stop)
        await until(lambda: r.master.connected)
        r.mount(assembly)
        await until(lambda: r.states)
        yield r


def update(plant, cert, key=None, ca=None, scheme="https"):
    files = {"key": f"{key or cert}.key", "certificate": f"{cert}.pem", "certificateAuthority": ca}
    links = {f"{name}DownloadLink": f"{scheme}://{plant.name}/{file}" for name, file in files.items() if file}
    return action("updateCertificate", "NONE", service="MQTT", **links)


def in_use(r):
    return r.link.address.tls_files["cert"].read_bytes()


def test_it_renews_between_orders_keeps_that_over_a_restart_and_never_goes_back(plant, tmp_path):
    renewed = (plant.folder / "renewed.pem").read_bytes()

    async def main():
        async with on_board(plant, tmp_path) as r:
            await r.send(order([0, 5], base=0))
            sent = await r.instant(update(plant, "renewed"))
            second = await r.instant(update(plant, "renewed"))
            assert await r.outcome(second) == "FAILED" and "under way" in r.result(second)
            await until(lambda: list(tmp_path.glob("set-*/ca.pem")))
            await r.wait(0.1)
            assert r.status(sent) == "RUNNING" and in_use(r) != renewed
            await r.instant("cancelOrder")
            assert await r.outcome(sent) == "FINISHED" and "valid until" in r.result(sent)
            said = [message["connectionState"] for message in r.sent["connection"]]
            assert in_use(r) == renewed and said[-2:] == ["OFFLINE", "ONLINE"]
        async with on_board(plant, tmp_path) as r:
            assert in_use(r) == renewed
            back = await r.instant(update(plant, "first"))
            assert await r.outcome(back) == "FAILED" and "older" in r.result(back)
            assert await r.outcome(await r.instant(update(plant, "renewed", ca="ca.pem"))) == "FINISHED"

    asyncio.run(main())
    (kept,) = tmp_path.glob("set-*")
    assert (kept.stat().st_mode | (kept / "key.pem").stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize(
    ("given", "settings", "cause"),
    [
        ({"cert": "renewed", "scheme": "http"}, {}, "must use https"),
        ({"cert": "renewed"}, {"hosts": ("127.0.0.1",)}, "not among the hosts"),
        ({"cert": "renewed"}, {"ca": "other-ca.pem"}, "the download failed"),
        ({"cert": "renewed", "key": "first"}, {}, "does not belong"),
        ({"cert": "neighbour"}, {}, "not for this vehicle"),
        ({"cert": "expired"}, {}, "has expired"),
        ({"cert": "renewed", "ca": "first.key"}, {}, "cannot be used"),
        ({"cert": "foreign"}, {}, "broker cannot be reached"),
        ({"cert": "renewed", "ca": "other-ca.pem"}, {}, "broker cannot be reached"),
    ],
)
def test_a_set_that_breaks_a_rule_replaces_nothing(plant, tmp_path, given, settings, cause):
    async def main():
        async with on_board(plant, tmp_path, **settings) as r:
            sent = await r.instant(update(plant, **given))
            assert await r.outcome(sent) == "FAILED" and cause in r.result(sent), r.result(sent)
            assert r.link.connected and in_use(r) == (plant.folder / "first.pem").read_bytes()

    asyncio.run(main())
    assert list(tmp_path.iterdir()) == []


def test_the_first_certificate_does_not_come_by_message(plant, tmp_path):
    async def main():
        async with on_board(plant, tmp_path, broker=plant.broker.partition("&")[0]):
            pass

    with pytest.raises(InputError, match="needs mqtts:// and `cert`"):
        asyncio.run(main())
