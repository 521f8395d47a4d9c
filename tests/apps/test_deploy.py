"""The broker settings in `deploy/`, run as they are but for their paths and port."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from haulway.drivers.mqtt.network import NetworkLink
from tests.conftest import Mosquitto, program
from tests.store.rig import on_a_loop, until

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def log_in(tmp_path):
    certificate = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=broker"]
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "broker.key", "-out", "broker.pem"]
    subprocess.run([program("openssl"), "req", *certificate, *files], cwd=tmp_path, check=True)
    (tmp_path / "haulway.passwords").write_text("haulway:secret\n13-1a:secret\n13-1b:secret\n")
    subprocess.run([program("mosquitto_passwd"), "-U", tmp_path / "haulway.passwords"], check=True)
    (tmp_path / "haulway.acl").write_text((DEPLOY / "mosquitto.acl").read_text())
    settings = (DEPLOY / "mosquitto.conf").read_text().replace("listener 8883", "")
    settings = settings.replace("/etc/mosquitto/certs", str(tmp_path)).replace(
        "/etc/mosquitto", str(tmp_path)
    )
    broker = Mosquitto(tmp_path, settings)
    broker.start()

    def link(login):
        made = NetworkLink(f"mqtts://{login}127.0.0.1:{broker.port}?ca={tmp_path}/broker.pem", "same id")
        made.heard = []
        made.subscribe("#", lambda topic, payload: made.heard.append(topic.split("/", 3)[-1]))
        made.start()
        return made

    yield link
    broker.stop()


@on_a_loop
async def test_the_example_broker_lets_a_vehicle_speak_and_hear_only_for_itself(log_in):
    links = server, one, other = [log_in(f"{name}:secret@") for name in ("haulway", "13-1a", "13-1b")]
    strangers = [log_in(""), log_in("13-1a:wrong@")]
    await until(lambda: all(link.connected for link in links))
    await until(lambda: all("refused" in link.trouble for link in strangers))
    while not (one.heard and other.heard and server.heard):
        for topic in ("13-1b/order", "13-1b/state", "13-1a/order", "13-1a/state"):
            one.publish(f"uagv/v2/maker/{topic}", b"{}")
        for serial in ("13-1a", "13-1b"):
            server.publish(f"uagv/v2/maker/{serial}/instantActions", b"{}")
        await asyncio.sleep(0.1)
    assert [set(link.heard) for link in links] == [
        {"13-1a/state"},
        {"13-1a/instantActions"},
        {"13-1b/instantActions"},
    ]
    tallies = []
    server.subscribe("haulway/+/holds", lambda topic, count: tallies.append(count))
    one.publish("haulway/site/holds", b"2")
    server.publish("haulway/site/holds", b"1")
    await until(lambda: tallies)
    assert set(tallies) == {b"1"}
    for link in (*links, *strangers):
        link.close()
