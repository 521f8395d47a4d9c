import asyncio
import gc
import socket
import subprocess
from contextlib import asynccontextmanager

import pytest

from haulway.clock import run_at_speed
from haulway.drivers.mqtt.address import parse_broker_url
from haulway.drivers.mqtt.embedded import EmbeddedBroker
from haulway.drivers.mqtt.link import matches
from haulway.drivers.mqtt.memory import MemoryBroker
from haulway.drivers.mqtt.network import NetworkLink
from haulway.errors import InputError
from haulway.sim.clock import run_virtual
from tests.conftest import Mosquitto, program, until


@pytest.fixture(params=["memory", "embedded", "mosquitto"])
def broker(request):
    """Opens a broker, and gives a function that makes links to it."""
    url = request.getfixturevalue("mosquitto").url if request.param == "mosquitto" else None

    @asynccontextmanager
    async def opened():
        if request.param == "memory":
            yield MemoryBroker().link
        elif url:
            yield lambda name: NetworkLink(url, name)
        else:
            embedded = EmbeddedBroker()
            await embedded.start()
            yield lambda name: NetworkLink(embedded.url, name)
            await embedded.stop()

    return opened


async def listening(link, topic_filter, **options):
    """Starts the link, and returns the list of what it hears, once its subscription holds."""
    heard, echoes = [], []
    link.subscribe(topic_filter, lambda topic, payload: heard.append((topic, payload)), **options)
    link.subscribe("echo", lambda *_: echoes.append(1))
    link.start()
    await until(lambda: link.publish("echo", b"") and echoes)
    return heard


async def started(link):
    link.start()
    await until(lambda: link.connected)
    return link


def test_messages_arrive_in_order_and_only_where_subscribed(broker):
    async def main():
        async with broker() as link:
            listener = link("a")
            heard = await listening(listener, "site/+/state")
            sender = await started(link("b"))
            sender.publish("site/v1/order", b"other")
            expected = [("site/v1/state", b"%d" % i * 500) for i in range(200)]
            for topic, payload in expected:
                assert sender.publish(topic, payload)
            await until(lambda: len(heard) >= 200)
            assert heard == expected
            await sender.stop()
            await listener.stop()
            assert not sender.publish("site/v1/state", b"late")

    asyncio.run(main())


def test_a_crash_sends_the_will_and_a_goodbye_does_not(broker):
    async def main():
        async with broker() as link:
            listener, polite, crashing = link("a"), link("b"), link("c")
            heard = await listening(listener, "connection/#", qos=1, retained=True)
            polite.set_will("connection/b", b"broken")
            crashing.set_will("connection/c", b"broken")
            await started(polite)
            await started(crashing)
            await polite.stop()
            crashing.close()
            await until(lambda: heard)
            assert heard == [("connection/c", b"broken")]
            await listener.stop()

    asyncio.run(main())


async def silent_client(link, name, keep_alive_s):
    """Connects with a will to the link's broker, and then says nothing, as a frozen process does."""
    reader, writer = await asyncio.open_connection(link.address.host, link.address.port)
    texts = b"".join(len(text).to_bytes(2) + text for text in (name, b"connection", b"broken"))
    packet = b"\x00\x04MQTT\x04\x06" + keep_alive_s.to_bytes(2) + texts
    writer.write(bytes([0x10, len(packet)]) + packet)
    assert await reader.readexactly(4) == b"\x20\x02\x00\x00"
    return reader, writer


@pytest.mark.parametrize("broker", ["embedded", "mosquitto"], indirect=True)
def test_a_client_that_is_replaced_is_cut_off_and_its_will_precedes_the_new_one(broker):
    async def main():
        async with broker() as link:
            listener = link("a")
            heard = await listening(listener, "connection")
            reader, writer = await silent_client(listener, b"b", 600)
            successor = await started(link("b"))
            successor.publish("connection", b"online")
            await until(lambda: ("connection", b"online") in heard and reader.at_eof())
            assert heard[-1] == ("connection", b"online")
            writer.close()
            await successor.stop()
            await listener.stop()

    asyncio.run(main())


def test_the_embedded_broker_drops_a_frozen_client_and_forgets_those_that_have_left():
    async def main():
        embedded = EmbeddedBroker()
        await embedded.start()
        listener = NetworkLink(embedded.url, "a")
        heard = await listening(listener, "connection")
        _, writer = await silent_client(listener, b"b", 1)
        await until(lambda: heard and list(embedded._broker.sessions) == ["a"])
        writer.close()
        await listener.stop()
        await embedded.stop()

    asyncio.run(main())


def test_the_embedded_broker_sends_a_new_client_nothing_that_others_asked_for():
    async def main():
        embedded = EmbeddedBroker()
        await embedded.start()
        await embedded._broker.retain_message(None, "theirs", b"old", 1)
        listener = NetworkLink(embedded.url, "a")
        assert await listening(listener, "theirs", retained=True) == [("theirs", b"old")]
        reader, writer = await silent_client(listener, b"b", 600)
        writer.write(b"\xc0\x00")  # a ping, which is answered after whatever a new client is sent
        sent = await reader.readuntil(b"\xd0\x00")
        writer.close()
        await listener.stop()
        await embedded.stop()
        return sent

    assert b"theirs" not in asyncio.run(main())


def test_a_slow_acknowledgement_is_no_fault_of_the_embedded_broker():
    async def main():
        faults, embedded = [], EmbeddedBroker()
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault["message"]))
        await embedded.start()
        await embedded._broker.retain_message(None, "t", b"old", 1)
        reader, writer = await silent_client(NetworkLink(embedded.url, "a"), b"b", 600)
        writer.write(b"\x82\x06\x00\x01\x00\x01t\x01")  # subscribes at QoS 1
        await reader.readuntil(b"old")
        await asyncio.sleep(10)
        writer.close()
        await embedded.stop()
        gc.collect()
        return faults

    assert run_at_speed(main(), 50) == []


def test_what_was_not_sent_when_a_link_is_given_up_never_arrives():
    """After a plain close the kernel would go on delivering orders, however late."""

    async def main():
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.setblocking(False)
            loop, link = (
                asyncio.get_running_loop(),
                NetworkLink(f"mqtt://127.0.0.1:{server.getsockname()[1]}", "a"),
            )
            link.start()
            stalled, _ = await loop.sock_accept(server)
            stalled.send(b"\x20\x02\x00\x00")
            await until(lambda: link.connected)
            while link.publish("order", b"x" * 100_000):
                pass
            link.close()
        with stalled, pytest.raises(ConnectionResetError):
            while await loop.sock_recv(stalled, 1 << 20):
                pass

    asyncio.run(main())


def test_a_retained_message_reaches_only_those_who_ask_for_old_news(broker):
    async def main():
        async with broker() as link:
            links = [link(name) for name in "abc"]
            live = await listening(links[0], "order")
            links[0].publish("order", b"old", retain=True)
            await until(lambda: live)
            wary = await listening(links[1], "order")
            asking = await listening(links[2], "order", retained=True)
            await until(lambda: asking)
            assert (wary, asking[0]) == ([], ("order", b"old"))
            for each in links:
                await each.stop()

    asyncio.run(main())


def test_the_link_outlives_a_broker_restart_and_keeps_nothing_for_later(mosquitto):
    async def main():
        link, changes = NetworkLink(mosquitto.url, "a"), []
        link.watch(changes.append)
        heard = await listening(link, "order")
        mosquitto.stop()
        await until(lambda: not link.connected)
        assert not link.publish("order", b"stale")
        mosquitto.start()
        await until(lambda: link.connected)
        link.publish("order", b"fresh")
        await until(lambda: heard)
        assert (heard, changes) == ([("order", b"fresh")], [True, False, True])
        await link.stop()

    asyncio.run(main())


def test_tls_checks_the_broker_and_the_broker_checks_the_login(tmp_path):
    cert, key, logins, secret = (tmp_path / name for name in ("cert.pem", "key.pem", "logins", "secret"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=broker"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", logins, "site", "p@ss/word"], check=True)
    secret.write_bytes(b"\xef\xbb\xbfp@ss/word\r\n")
    broker = Mosquitto(tmp_path, f"certfile {cert}\nkeyfile {key}\npassword_file {logins}")
    broker.start()
    host = f"127.0.0.1:{broker.port}"

    async def main():
        for url in (f"site:p%40ss%2Fword@{host}?ca={cert}", f"site@{host}?ca={cert}&password_file={secret}"):
            link = NetworkLink(f"mqtts://{url}", "a")
            heard = await listening(link, "state")
            for _ in range(50):
                link.publish("state", b"x" * 20_000)
            await until(lambda heard=heard: len(heard) == 50)
            await link.stop()
        for url, cause in ((f"site:wrong@{host}?ca={cert}", "Not authorized"), (host, "CERTIFICATE_VERIFY")):
            link = NetworkLink(f"mqtts://{url}", "a")
            link.start()
            await until(lambda link=link, cause=cause: cause in link.trouble)
            assert not link.connected
            link.close()

    try:
        asyncio.run(main())
    finally:
        broker.stop()


def test_the_memory_broker_loses_delays_and_repeats_on_demand():
    async def main():
        broker = MemoryBroker()
        link = broker.link("a")
        heard = await listening(link, "t")
        broker.fault = lambda topic, payload: {b"lost": (), b"late": (5,), b"twice": (0, 1)}[payload]
        for payload in (b"lost", b"late", b"twice"):
            link.publish("t", payload)
        await asyncio.sleep(6)
        assert [payload for _, payload in heard] == [b"twice", b"twice", b"late"]
        link.publish("t", b"late")
        link.cut()
        assert not link.publish("t", b"twice")
        link.mend()
        await asyncio.sleep(6)
        assert len(heard) == 3

    run_virtual(main())


def test_a_taken_port_is_reported_with_the_remedy(mosquitto):
    with pytest.raises(InputError, match="--broker"):
        asyncio.run(EmbeddedBroker(mosquitto.port).start())


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("127.0.0.1:1883", "expected mqtt://"),
        ("mqtt://site:hunter2/x@127.0.0.1", "%2F"),
        ("mqtt://site:12?hunter2@127.0.0.1", "%3F"),
        ("mqtt://site:12#hunter2@127.0.0.1", "%23"),
        ("mqtt://site:x@hunter2#x@127.0.0.1", "%23"),
        ("mqtt://site:hunter2@127.0.0.1?ca=x.pem", "needs mqtts"),
        ("mqtts://site:hunter2@127.0.0.1?ca=missing.pem", "no file"),
        ("mqtts://site:hunter2@127.0.0.1?verify=no", "unknown option"),
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(url, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        parse_broker_url(url)
    assert "hunter2" not in str(refusal.value)


def test_an_address_prints_without_its_password():
    address = parse_broker_url("mqtt://site:hunter2@[::1]")
    assert (str(address), address.on_loopback) == ("mqtt://[::1]:1883", True)
    assert "hunter2" not in repr(address)


def test_filters_match_as_mqtt_defines():
    assert matches("a/#", "a") and matches("a/#", "a/b/c") and matches("a/+/c", "a/b/c")
    assert not (matches("a/+", "a/b/c") or matches("a/+/#", "a") or matches("a/b", "a/c"))
