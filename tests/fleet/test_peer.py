"""Another maker's vehicles, npm's vda-5050-lib, under `haulway serve` and through Mosquitto.

s       p   q       t        One two-way lane. Pallets go from S to W and from T to U,
|       |   |       |        so vehicles keep meeting head-on.
a - b - c - d - e - f
|           |       |
u           r       w
"""

import contextlib
import itertools
import json
import math
import subprocess

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from haulway.site.writing import SITE, site_texts, write_new
from tests.apps.rig import Installation, run
from tests.site.sketch import FLEET, roadmap, row

SPOTS = row("abcdef") | {
    "s": (0, 3),
    "p": (6, 3),
    "q": (9, 3),
    "t": (15, 3),
    "u": (0, -3),
    "r": (9, -3),
    "w": (15, -3),
}
STARTS = {"v1": "p", "v2": "q", "v3": "r"}
SPEED = 20
APART_M = math.hypot(
    FLEET["length_m"], FLEET["width_m"]
)  # at any headings, outlines this far apart are clear


class Witness:
    """Judges from what the vehicles themselves publish."""

    def __init__(self, port):
        self.at, self.closest_m, self.looks = {}, math.inf, 0
        self.handled, self.errors = {}, set()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = self._hear
        self.client.connect("127.0.0.1", port)
        self.client.subscribe([("uagv/v2/acme/+/state", 0), ("uagv/v2/acme/+/visualization", 0)])
        self.client.loop_start()

    def _hear(self, client, data, received):
        message, serial = json.loads(received.payload), received.topic.split("/")[3]
        self.at[serial] = message["agvPosition"]["x"], message["agvPosition"]["y"]
        for one, other in itertools.combinations(self.at.values(), 2):
            self.closest_m, self.looks = min(self.closest_m, math.dist(one, other)), self.looks + 1
        self.errors |= {error["errorType"] for error in message.get("errors", ())}
        for action in message.get("actionStates", ()):
            if action["actionType"] in ("pick", "drop") and action["actionStatus"] == "FINISHED":
                self.handled.setdefault((serial, action["actionId"]), (action["actionType"], self.at[serial]))


@contextlib.contextmanager
def peers(folder, mosquitto, node_peer):
    fleet = FLEET | {"manufacturer": "acme", "dialect": "vda-5050-lib", "pick_s": 6, "drop_s": 6}
    fleet["vehicles"] = [{"serial": serial} for serial in STARTS]
    roads = roadmap(SPOTS, "a-b-c-d-e-f s-a-u t-f-w c-p q-d-r", "STUW")
    write_new(folder / "site", site_texts({"name": "Peers", "fleet": [fleet]}, roads))
    vehicles = [
        {
            "serial": serial,
            "x": SPOTS[node][0],
            "y": SPOTS[node][1],
            "theta": math.pi / 2,
            "mapId": "L1",
            "lastNodeId": node,
        }
        for serial, node in STARTS.items()
    ]
    config = {
        "broker": mosquitto.url,
        "manufacturer": "acme",
        "vehicles": vehicles,
        "speed": FLEET["speed_m_s"],
    }
    config |= {"timeLapse": SPEED, "tickRate": 100, "visualizationMs": 15}
    witness = Witness(mosquitto.port)
    command = node_peer("vehicles.js", json.dumps(config))
    with (
        Installation(folder) as installation,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node,
    ):
        try:
            assert node.stdout.readline().startswith("READY")
            installation.site = folder / "site" / SITE
            installation._links = ["--broker", mosquitto.url, "--speed", SPEED]
            yield installation.serve().ready(), witness
        finally:
            node.kill()
            witness.client.loop_stop()


def carry(server, count, meanwhile=lambda done: None):
    """Plays the warehouse system, and the people who load and empty stations that have no sensors."""
    tasks = [{"id": f"T{n}", "pallet": f"P{n}", "from": "ST"[n % 2], "to": "WU"[n % 2]} for n in range(count)]
    server.post("task-batches", {"tasks": tasks}).raise_for_status()
    removed = []

    def all_removed():
        for station in server.get("stations")["items"]:
            name, due = station["name"], [task for task in tasks if task["from"] == station["name"]]
            if due and not station["occupied"]:
                server.post("arrivals", {"station": name, "pallet": due[0]["pallet"]}).raise_for_status()
                tasks.remove(due[0])
            elif name in "WU" and station["occupied"] and not station["task"]:
                server.post("removals", {"station": name}).raise_for_status()
                removed.append(station["pallet"])
        meanwhile(len(removed))
        return len(removed) == count

    try:
        server.wait_for(all_removed, "the deliveries", 200)
    except AssertionError as error:
        raise AssertionError(f"{removed} {server.get('vehicles')} {server.get('alarms')}") from error
    assert sorted(removed) == sorted(f"P{n}" for n in range(count))
    assert [task["status"] for task in server.tasks()] == ["done"] * count


def judge(witness, count):
    print(f"closest: {witness.closest_m:.2f} m in {witness.looks} looks; errors: {witness.errors}")
    assert witness.looks > 1000 and witness.closest_m > APART_M
    places = [("pick", SPOTS["s"]), ("pick", SPOTS["t"]), ("drop", SPOTS["u"]), ("drop", SPOTS["w"])]
    assert sorted(witness.handled.values()) == sorted(places * (count // 2))


@pytest.mark.soak
def test_three_vehicles_of_another_maker_do_thirty_tasks_and_never_meet(tmp_path, mosquitto, node_peer):
    with peers(tmp_path, mosquitto, node_peer) as (server, witness):
        carry(server, 30)
        judge(witness, 30)
        assert not witness.errors
        assert {serial for serial, _ in witness.handled} == set(STARTS)


def test_they_are_stopped_paused_and_steered_from_the_command_line(tmp_path, mosquitto, node_peer):
    def haulway(*arguments):
        ran = run(*arguments, "--server", f"127.0.0.1:{server.port}")
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def interrupt(done):
        if not stops and any(each["driving"] and each["loaded"] for each in server.get("vehicles")["items"]):
            stops.append(haulway("safety", "stop", "--reason", "drill"))
            assert not any(each["driving"] for each in server.get("vehicles")["items"])
            haulway("safety", "resume")

    stops = []
    with peers(tmp_path, mosquitto, node_peer) as (server, witness):
        assert "v1 is paused" in haulway("fleet", "pause", "v1")
        assert "v1 is paused." in haulway("fleet", "list")
        assert server.post("vehicles/v1/position", {"node": "p"}).json()["reason"] == "DEVICE_NOT_READY"
        haulway("fleet", "resume", "v1")
        haulway("fleet", "position", "v1", "p", "--theta-deg", "-90")
        assert server.get("vehicles/v1")["theta"] == pytest.approx(-math.pi / 2)
        assert " from v1 state {" in haulway("fleet", "messages", "v1")
        assert "cd; dc" in haulway("lane", "close", "wet floor", "--edge", "cd")
        assert "wet floor" in haulway("lane", "list")
        haulway("fleet", "send", "v1", "b")
        server.wait_for(lambda: witness.at["v1"] == SPOTS["b"], "v1 to arrive")
        haulway("fleet", "release", "v1")
        haulway("lane", "open", "wet floor")
        carry(server, 6, interrupt)
        judge(witness, 6)
        assert stops
