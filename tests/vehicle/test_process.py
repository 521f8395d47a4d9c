"""`haulway vehicle` as a process on a real broker, driven by two fleet controls that others wrote."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from haulway.drivers.mqtt.network import NetworkLink
from tests.conftest import Mosquitto, program, until
from tests.vehicle.rig import V20

COMMAND = [sys.executable, "-m", "haulway", "vehicle"]
BRISK = """
[motion]
speed_m_s = 4
acceleration_m_s2 = 8
turn_deg_s = 180
response_s = 0.1
watchdog_s = 5
off_lane_m = 2

[simulation]
pick_s = 0.2
drop_s = 0.2
"""


@contextmanager
def running(*arguments, stdin=None):
    with subprocess.Popen([*COMMAND, *arguments], stdin=stdin, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def brisk(tmp_path):
    (tmp_path / "vehicle.toml").write_text(BRISK)
    return tmp_path / "vehicle.toml"


def listen(url):
    """The link, and the connection states that it hears."""
    link, heard = NetworkLink(url, "listener"), []

    def hear(_topic, payload):
        heard.append(json.loads(payload)["connectionState"])

    link.subscribe("uagv/v2/haulway/agv-1/connection", hear, qos=1, retained=True)
    link.start()
    return link, heard


@pytest.mark.parametrize("pace", ["brisk", pytest.param("default", marks=pytest.mark.soak)])
def test_the_master_of_vda_5050_lib_passes_all_nine_scenarios(node_peer, mosquitto, brisk, pace):
    async def online():
        link, heard = listen(mosquitto.url)
        await until(lambda: heard)
        await link.stop()

    settings = {"broker": mosquitto.url, "manufacturer": "haulway", "serial": "agv-1"}
    config, quick = ([brisk], {"step": 1, "quietMs": 200}) if pace == "brisk" else ([], {})
    with running(*config, "--simulate", "--vda", V20, "--broker", mosquitto.url):
        asyncio.run(online())
        master = subprocess.run(
            node_peer("master.js", json.dumps(settings | quick)), capture_output=True, text=True
        )
    assert "9 passed, 0 failed" in master.stdout, master.stdout + master.stderr


def test_the_master_of_vda5050_sdk_drives_it_under_2_1(mosquitto, brisk):
    sdk, agv = pytest.importorskip("vda5050"), "haulway/agv-1"

    def route(name, *places):
        """Each place is a node's x, and the action there."""
        builder = sdk.OrderBuilder(order_id=name, manufacturer="haulway", serial_number="agv-1")
        for index, (x, kind) in enumerate(places):
            if index:
                builder.add_edge(f"{name}-{index - 1}", f"{name}-{index}")
            load = [{"key": "stationType", "value": "floor"}, {"key": "loadType", "value": "EPAL"}]
            work = {"action_id": f"{name}-{kind}", "action_type": kind, "blocking_type": "HARD"}
            actions = [sdk.Action(**work, action_parameters=load)] if kind else []
            builder.add_node(f"{name}-{index}", x=x, y=0, map_id="local", actions=actions)
        return builder

    async def main():
        settings = sdk.MasterConfig(broker_url=mosquitto.url, visualization=True)
        states, sheets, complaints = [], [], []
        master = sdk.MasterClient(settings)
        master.on_state(lambda state, _key: states.append(state))
        master.on_factsheet(lambda sheet, _key: sheets.append(sheet))
        for watch in (master.on_error, master.on_vehicle_error):
            watch(lambda what, *_: complaints.append(what))
        # It also counts a reported horizon, a finished order and a state that crossed an order as issues.
        master.on_progress_issue(lambda issue, _key: "MAP" in issue.kind and complaints.append(issue))

        async def sees(condition):
            await until(lambda: complaints or (states and condition(states[-1])))
            assert not complaints

        def at_rest(state):
            """The load and the nodes are reported gone a moment before the action ends."""
            ended = all(action.action_status in ("FINISHED", "FAILED") for action in state.action_states)
            return ended and not state.driving

        async with master:
            await sees(lambda state: sheets)
            trip = route("trip", (0, None), (1, "pick"), (2, "drop"))
            whole = trip.build()
            assert (await master.dispatch(trip.horizon_from("trip-2").build(), agv)).accepted
            await sees(lambda state: state.loads and state.new_base_request)
            assert (await master.extend_base(agv, whole.nodes[2:], whole.edges[1:])).accepted
            await sees(lambda state: state.last_node_id == "trip-2" and state.loads == [] and at_rest(state))
            for name in ("first", "second"):  # it sends each pause and cancel under the same id
                far = route(name, (states[-1].agv_position.x, None), (500, None))
                assert (await master.dispatch(far.build(), agv)).accepted
                await sees(lambda state: state.driving)
                await master.pause(agv)
                await sees(lambda state: state.paused and not state.driving)
                await master.resume(agv)
                await sees(lambda state: state.driving)
                await master.cancel_order(agv)
                await sees(lambda state: not state.node_states and at_rest(state))
            await master.dispatch(route("last", (states[-1].agv_position.x, None), (0, None)).build(), agv)
            await sees(lambda state: state.last_node_id == "last-1")
            assert master.metrics.visualizations_received

    with running(brisk, "--simulate", "--broker", mosquitto.url):
        asyncio.run(main())


def test_over_tls_it_outlives_the_broker_says_goodbye_and_leaves_a_will(tmp_path):
    cert, key, logins = (tmp_path / name for name in ("cert.pem", "key.pem", "logins"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=broker"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", logins, "agv", "secret"], check=True)
    (tmp_path / "password").write_text("secret\n")
    broker = Mosquitto(tmp_path, f"certfile {cert}\nkeyfile {key}\npassword_file {logins}")
    host, config = f"127.0.0.1:{broker.port}", tmp_path / "vehicle.toml"
    config.write_text(f'broker = "mqtts://agv@{host}?ca=cert.pem&password_file=password"')

    async def main():
        link, heard = listen(f"mqtts://agv:secret@{host}?ca={cert}")
        with running(config, "--simulate") as vehicle:
            await until(lambda: heard)
            broker.stop()
            broker.start()
            await until(lambda: len(heard) == 2)
            vehicle.terminate()
            assert await asyncio.to_thread(vehicle.wait, 60) == 0
        with running(config, "--simulate"):
            await until(lambda: len(heard) == 4)
        await until(lambda: len(heard) == 5)
        assert heard == ["ONLINE", "ONLINE", "OFFLINE", "ONLINE", "CONNECTIONBROKEN"]
        await link.stop()

    broker.start()
    try:
        asyncio.run(main())
    finally:
        broker.stop()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[motion]\nspead_m_s = 1", "did you mean 'speed_m_s'"),
        ("", "needs a [plc] table"),
        ('[hardware]\nplc = "acme"', "plc 'acme' is not installed"),
        ('[plc]\nurl = "s7://127.0.0.1"', "speaks Modbus TCP"),
        ('broker = "127.0.0.1"', "expected mqtt://"),
    ],
)
def test_a_bad_config_ends_with_status_2_the_file_and_the_cause(mosquitto, tmp_path, text, cause):
    config = tmp_path / "vehicle.toml"
    config.write_text(text if "broker" in text else f'broker = "{mosquitto.url}"\n{text}')
    ended = subprocess.run([*COMMAND, config], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2 and cause in ended.stderr and "vehicle.toml" in ended.stderr, ended.stderr
    assert "Traceback" not in ended.stderr


def test_the_keyboard_works_the_simulated_vehicles_buttons_and_handle(mosquitto):
    keys, terminal = os.openpty()

    async def main():
        link, states = NetworkLink(mosquitto.url, "listener"), []
        link.subscribe("uagv/v2/haulway/agv-1/state", lambda _topic, payload: states.append(payload))
        link.start()
        for typed, shown in (
            (b"", b'"Idle"'),
            (b"b", b'"Stop"'),
            (b"bg2", b'"Manual"'),
            (b"w", b'"driving":true'),
        ):
            os.write(keys, typed)
            await until(lambda shown=shown: any(shown in state for state in states))
            await asyncio.sleep(0.3)  # the handle must see all keys let go
        await link.stop()

    with running("--simulate", "--keyboard", "--broker", mosquitto.url, stdin=terminal):
        asyncio.run(main())
    os.close(keys)
    os.close(terminal)
