"""The whole control side and simulated vehicles on a small yard, with a tap on the broker between them.

            q   r
            |   |
    u - g - h - i - j - w
        |           |
    s - a - b - c - d - t
            |
            p

Stations are S, T, U and W; p and q are for parking, and r is a charger.
"""

import asyncio
import functools
import inspect
import json
import math
from unittest import mock

from haulway.api.gateway import Gateway
from haulway.api.operation import InProcess
from haulway.apps.sim import Simulation
from haulway.drivers.mqtt.memory import MemoryLink
from haulway.sim.clock import run_virtual
from haulway.site.task_list import ListedTask
from haulway.vehicle.ports import Pose
from tests.site.sketch import roadmap, row, site_on

SPOTS = row("sabcdt", 0, 5) | row("ughijw", 6, 5) | {"p": (10, -4), "q": (10, 10), "r": (15, 10)}
LANES = "s-a-b-c-d-t u-g-h-i-j-w a-g d-j b-p h-q i-r"
HEAD_ON = ("ST", "WU", "SU", "WT")


def yard(starts="p", fleet=None, uses=None, **tables):
    return site_on(roadmap(SPOTS, LANES, "STUW", uses), starts, fleet, charger=[{"node": "r"}], **tables)


class Tap:
    """Records every message, and lets a test edit, lose or delay it."""

    def __init__(self, broker):
        self.log = []  # serial, topic, message, as they were sent
        self.edits = []  # called with the same; one that returns False loses the message
        self.forward, broker.publish = broker.publish, self._publish

    def _publish(self, path, payload, **options):
        serial, topic = path.split("/")[-2:]
        self.log.append((serial, topic, json.loads(payload)))
        message = json.loads(payload)
        if False not in [edit(serial, topic, message) for edit in list(self.edits)]:
            self.forward(path, json.dumps(message).encode(), **options)

    def edit(self, topic, change, serial="v1"):
        """Returns the function that ends it."""

        def edit(of, on, message):
            return change(message) if (of, on) == (serial, topic) else None

        self.edits.append(edit)
        return lambda: self.edits.remove(edit)

    def lose(self, topic, when=lambda message: True, count=math.inf, serial="v1"):
        lost = []

        def change(message):
            if len(lost) < count and when(message):
                lost.append(message)
                return False
            return None

        return self.edit(topic, change, serial)

    def sent(self, topic, serial="v1"):
        return [message for of, on, message in self.log if (of, on) == (serial, topic)]

    def instants(self, action_type, serial="v1"):
        actions = (action for message in self.sent("instantActions", serial) for action in message["actions"])
        return [action for action in actions if action["actionType"] == action_type]

    def actions(self, action_type, serial="v1"):
        """Those of orders, each once however often it was sent."""
        nodes = (node for order in self.sent("order", serial) for node in order["nodes"])
        found = {action["actionId"]: action for node in nodes for action in node["actions"]}
        return [action for action in found.values() if action["actionType"] == action_type]


def has_action(action_type):
    def test(message):
        actions = message.get("actions") or [
            each for node in message.get("nodes", ()) for each in node["actions"]
        ]
        return any(action["actionType"] == action_type for action in actions)

    return test


class Yard(Simulation):
    def __init__(self, site, real_link=False):
        """With `real_link`, the server takes its link for one that can fail unnoticed."""
        self._real_link = real_link
        super().__init__(site)
        self.tap = Tap(self.broker)
        self._tasks = 0

    def restart(self):
        with mock.patch.object(MemoryLink, "real", self._real_link):
            super().restart()
        self.control.links.mqtt.real = self._real_link

    def order(self, *trips):
        """A trip reads "ST". The pallets are P1, P2 and so on, and their tasks T1, T2."""
        for source, destination in trips:
            self._tasks += 1
            self.add(
                [ListedTask(f"T{self._tasks}", f"P{self._tasks}", source, destination, self.loop.time())]
            )

    def agv(self, serial="v1"):
        return self.plant.floor.vehicles[serial]

    def view(self, serial="v1"):
        return self.control.fleet.operating.view(serial)

    def at(self, serial="v1"):
        return self.agv(serial).body.locate()[:2]

    def where(self, pallet="P1"):
        return self.plant.plant.where.get(pallet)

    def alarms(self):
        return [(alarm.kind, alarm.subject) for alarm in self.dispatcher.alarms.active]

    async def call(self, operation, *arguments):
        gateway = Gateway(self.site.access, self.audit, self.loop.time)
        return await InProcess(self.control.backend(), gateway, "operator").call(operation, *arguments)

    async def soon(self, condition, limit_s=300):
        await self.until(condition, limit_s, 0.05)

    async def ready(self):
        await self.soon(lambda: all(view.available for view in self.control.fleet.views()))

    async def loaded_between(self, low_x=11.5, high_x=13.5, serial="v1"):
        """By default, at full speed between b and c."""
        await self.soon(lambda: self.plant.plant.pallet_on(serial) and low_x < self.at(serial)[0] < high_x)

    async def handling(self, station):
        await self.soon(lambda: self.plant.plant.in_transfer(station))

    async def stands(self, serial="v1"):
        await self.soon(lambda: not self.agv(serial).body.driving)

    async def stays(self, for_s=60, serial="v1"):
        before = self.at(serial)
        await asyncio.sleep(for_s)
        assert self.at(serial) == before

    def push(self, x, y, serial="v1", theta=0.0):
        self.agv(serial).body.relocate(Pose(x, y, theta, "L1"))
        self.agv(serial).controller.settle()

    def reboot(self, serial="v1"):
        """It forgets its order, its last node and its counters, and keeps its place and its load."""
        old, floor = self.agv(serial), self.plant.floor
        old.close()
        pose, loads = old.body.locate(), old.forks.loads
        self.plant.links[serial] = self.broker.link(serial)
        new = type(old)(
            self.site.fleet_of[serial], serial, pose, self.plant.links[serial], floor, wall_s=self.loop.time
        )
        new.forks.loads, new.body.on_motion = loads, old.body.on_motion
        floor.vehicles[serial] = new
        new.start()

    async def finish(self, limit_s=900):
        """Every pallet arrives, once, and nothing is left over."""
        people = self.plant.people
        await self.until(
            lambda: people.delivered == people.expected and not self.dispatcher.open_tasks, limit_s, 1
        )
        await asyncio.sleep(1)
        outcome = self.outcome()
        assert (outcome.violations, outcome.alarms) == ([], [])
        return outcome


def on_yard(starts="p", fleet=None, uses=None, real_link=False, **tables):
    """Runs a coroutine test on a virtual clock. It takes the `Yard` first; a `version` argument sets the fleet's."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            async def main():
                with Yard(site, real_link) as made:
                    await test(made, **arguments)

            version = {"version": arguments["version"]} if "version" in arguments else {}
            site = yard(starts, (fleet or {}) | version, uses, **tables)
            run_virtual(main())

        run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
        return run

    return decorate
