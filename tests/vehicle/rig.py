"""A vehicle on a broker in memory, and a fleet control that writes plain JSON."""

import asyncio
import functools
import itertools
import json
import math
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from haulway.drivers.mqtt.memory import MemoryBroker
from haulway.sim.agv_body import SimulatedBody
from haulway.sim.agv_drive import SimulatedDrive
from haulway.sim.agv_parts import Anywhere, SimulatedBattery, SimulatedForks, SimulatedPlc, SimulatedScanner
from haulway.sim.clock import run_virtual
from haulway.vehicle.config import ControllerConfig
from haulway.vehicle.controller import Controller
from haulway.vehicle.drive_gate import DriveGate
from haulway.vehicle.follower import PathFollower
from haulway.vehicle.manual import HandleConfig, ManualControl, Reading
from haulway.vehicle.ports import Hardware, Pose
from tests.vehicle import schemas

V20, V21, V3 = VERSIONS = "2.0.0", "2.1.0", "3.0.0"
ORIGIN = Pose(0.0, 0.0, 0.0, "local")
HANDLING_S = 4
_ids = itertools.count()
each_version = pytest.mark.parametrize("version", VERSIONS)


def virtual(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        return run_virtual(test(*arguments, **named))

    return run


def action(kind, blocking="HARD", **parameters):
    listed = [{"key": key, "value": value} for key, value in parameters.items()]
    return {
        "actionType": kind,
        "actionId": f"a{next(_ids)}",
        "blockingType": blocking,
        "actionParameters": listed,
    }


def order(points, *, name="o1", update=0, first=0, base=None, actions=None, edges=None, nodes=None):
    """`points` are x or (x, y). `base` is the last released index. The tables are by node index."""
    message = {"orderId": name, "orderUpdateId": update, "nodes": [], "edges": []}
    for index, point in enumerate(points, first):
        x, y = point if isinstance(point, tuple) else (point, 0)
        released = base is None or index <= base
        position = {"x": x, "y": y, "mapId": "local"} | (nodes or {}).get(index, {})
        node = {
            "nodeId": f"n{index}",
            "sequenceId": 2 * index,
            "released": released,
            "nodePosition": position,
        }
        message["nodes"].append(node | {"actions": (actions or {}).get(index, [])})
        if index > first:
            edge = {"edgeId": f"e{index}", "sequenceId": 2 * index - 1, "released": released, "actions": []}
            ends = {"startNodeId": f"n{index - 1}", "endNodeId": f"n{index}"}
            message["edges"].append(edge | ends | (edges or {}).get(index, {}))
    return message


class Rig:
    def __init__(self, version=V21, *, real_link=False, **settings):
        self.version = version
        self.config = ControllerConfig(vda=version, **settings)
        self.prefix = f"{'vda5050/v3' if version == V3 else 'uagv/v2'}/haulway/agv-1/"
        self.loop = asyncio.get_running_loop()
        self.broker = MemoryBroker()
        self.link, self.master = self.broker.link("vehicle"), self.broker.link("master")
        self.link.real = real_link
        self.sent = {"state": [], "connection": [], "factsheet": [], "visualization": []}
        self.states, self.times = self.sent["state"], []
        for topic in self.sent:
            self.master.subscribe(self.prefix + topic, self._received)
        self.master.start()
        self.plc = SimulatedPlc()
        self.battery = SimulatedBattery(None, 100, self.plc)
        self.navigation, power = self.wheels()
        self.forks = SimulatedForks("agv-1", self.navigation, Anywhere(), HANDLING_S, HANDLING_S)
        self.scanner = SimulatedScanner(self.navigation)
        self.hardware = Hardware(
            navigation=self.navigation,
            power=power,
            plc=self.plc,
            battery=self.battery,
            load_handler=self.forks,
            scanner=self.scanner,
        )

    def wheels(self):
        body = SimulatedBody(self.config.motion, ORIGIN)
        return body, body

    async def start(self, *, monitor=False, more_actions=()):
        self.vehicle = Controller(
            self.config, self.hardware, self.link, wall_s=self.loop.time, more_actions=more_actions
        )
        self.vehicle.start(monitor=monitor)
        await self.wait(0.001)
        return self

    def mount(self, assembly):
        """Starts a vehicle that was put together from a config, in place of the rig's own."""
        self.vehicle, self.drive = assembly.controller, assembly.drive
        self.hardware = self.vehicle.hardware
        self.navigation = self.hardware.navigation
        assembly.start(keyboard=False)

    def _received(self, topic, payload):
        kind = topic.rpartition("/")[2]
        schemas.check_if_new(self.version, kind, payload)
        self.sent[kind].append(json.loads(payload))
        if topic.endswith("state"):
            self.times.append(self.loop.time())

    def stamp(self, message):
        now = datetime.fromtimestamp(self.loop.time(), UTC).isoformat(timespec="milliseconds")
        header = {"headerId": next(_ids), "timestamp": now.replace("+00:00", "Z"), "version": self.version}
        return json.dumps(header | {"manufacturer": "haulway", "serialNumber": "agv-1"} | message).encode()

    async def raw(self, topic, payload):
        self.master.publish(self.prefix + topic, payload)
        await self.wait(0.001)

    async def send(self, message):
        await self.raw("order", self.stamp(message))

    async def instant(self, kind, blocking="NONE", **parameters):
        sent = kind if isinstance(kind, dict) else action(kind, blocking, **parameters)
        await self.raw("instantActions", self.stamp({"actions": [sent]}))
        return sent

    async def wait(self, seconds=0.001):
        await asyncio.sleep(seconds)

    async def until(self, condition, limit_s=200):
        for _ in range(int(limit_s * 20)):
            if condition():
                return
            await asyncio.sleep(0.05)
        raise AssertionError(f"still waiting in {self.leaf}: {self.state}")

    async def finish(self):
        await self.until(lambda: not self.vehicle.execution.active and not self.state["driving"])
        await self.wait()

    def report(self, sent, state=None):
        state = state or self.state
        listed = state["actionStates"] + state.get("instantActionStates", [])
        return next((each for each in listed if each["actionId"] == sent["actionId"]), {})

    def status(self, sent, state=None):
        return self.report(sent, state).get("actionStatus")

    def result(self, sent):
        return self.report(sent).get("actionResult" if self.version == V3 else "resultDescription")

    async def outcome(self, sent):
        await self.until(lambda: self.status(sent) in ("FINISHED", "FAILED"))
        return self.status(sent)

    def passed_at(self, node_id):
        return next(
            t for t, state in zip(self.times, self.states, strict=True) if state["lastNodeId"] == node_id
        )

    async def release_stop(self):
        self.plc.press("start_button")
        await self.wait()

    async def leave_fault(self):
        self.plc.press("reset_button")
        await self.release_stop()

    def is_at(self, x, y=0.0, within=0.021):
        return math.dist(self.pose[:2], (x, y)) <= within

    @property
    def state(self):
        return self.states[-1]

    @property
    def errors(self):
        return [error["errorType"] for error in self.state["errors"]]

    @property
    def pose(self):
        return self.navigation.locate()

    @property
    def leaf(self):
        return str(self.vehicle.chart.leaf)

    @property
    def visited(self):
        return [str(leaf) for _, _, leaf in self.vehicle.events]


class Radio:
    """A handle whose receiver takes over the mode that it is asked for."""

    def __init__(self):
        self.reading = Reading(signal=True, speed_percent=100)

    def read(self):
        return self.reading

    def ask_for(self, mode):
        self.set(mode=mode)

    def set(self, **keys):
        self.reading = replace(self.reading, **keys)


class WheeledRig(Rig):
    """As on a real vehicle: the path follower, the drive gate, the handle and the backup monitor."""

    def wheels(self):
        self.drive = SimulatedDrive(ORIGIN)
        self.gate = DriveGate(self.drive, self.plc, self.config.motion)
        return PathFollower(self.config.motion, self.gate), self.gate

    async def start(self, *, monitor=True, more_actions=()):
        await super().start(monitor=monitor, more_actions=more_actions)
        self.gate.on_fault = self.vehicle.failed
        self.radio = Radio()
        self.manual = ManualControl(self.vehicle, self.gate, self.radio, HandleConfig())
        await self.wait(0.2)
        return self

    async def handle(self, seconds=0.2, **keys):
        self.radio.set(**keys)
        await self.wait(seconds)


each_body = pytest.mark.parametrize("body", [Rig, WheeledRig])


async def rig(version=V21, **settings):
    return await Rig(version, **settings).start()


async def wheeled(version=V21, **settings):
    return await WheeledRig(version, **settings).start()
