"""The smallest driver that conforms: a turntable that coasts, behind a slow link, with its rig."""

import asyncio

from haulway.safety import IDLE, Descriptor, Driver, Intent
from tests.conformance.suite import Rig

LINK_S = 0.05
COAST_S = 0.8


class Turntable:
    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.linked = True
        self.turns_until_s = 0.0
        self.inputs = {"emergency_stop": False, "fault": False}

    @property
    def turning(self):
        return self.loop.time() < self.turns_until_s

    async def call(self, request):
        await asyncio.sleep(LINK_S)
        if not self.linked:
            raise ConnectionError
        if request == "turn":
            self.turns_until_s = self.loop.time() + 60
        elif request == "halt":
            self.turns_until_s = min(self.turns_until_s, self.loop.time() + COAST_S)
        return {"moving": self.turning, "quiescent": not self.turning, **self.inputs}


class TurntableDriver(Driver):
    def __init__(self, gate, table):
        self.table = table
        self.device = gate.register(Descriptor("table", "turntable", max_age_s=1.0), self)
        self.requests = asyncio.Queue(16)  # one queue keeps a halt behind the turn that it must end
        self.link = asyncio.create_task(self.talk())

    async def talk(self):
        while True:
            request, heard = ("read", None) if self.requests.empty() else self.requests.get_nowait()
            try:
                self.device.publish(IDLE.but(**await self.table.call(request)))
            except ConnectionError:
                self.device.lost()
            else:
                if heard:
                    heard.set()

    def turn(self):
        return self.device.send(Intent.ACTUATE, lambda: self.requests.put_nowait(("turn", None)))

    def refresh(self):
        """It polls."""

    def check(self, permit):
        return None

    async def stop(self):
        heard = asyncio.Event()
        self.requests.put_nowait(("halt", heard))
        await heard.wait()


class TurntableRig(Rig):
    driver_type = TurntableDriver

    async def start(self, gate):
        self.table = Turntable()
        self.driver = self.driver_type(gate, self.table)
        return self.driver.device

    async def work(self):
        self.driver.turn()

    def active(self):
        return self.table.turning

    def cut(self):
        self.table.linked = False

    def mend(self):
        self.table.linked = True

    def inhibit(self, what, on):
        self.table.inputs[what] = on

    async def close(self):
        self.driver.link.cancel()
