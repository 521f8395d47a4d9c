"""A cell on the virtual clock. Tests judge by the simulated hardware, not by what the cell believes."""

import asyncio
import inspect
import tomllib

import pytest

from haulway.apps.cell import drivers
from haulway.cell.actions import run_action
from haulway.cell.arm import MoveJoints, PowerOn
from haulway.cell.cell import Cell
from haulway.cell.config import CellFile
from haulway.cell.orders import issue
from haulway.errors import RefusedError
from haulway.journal import MemoryJournal
from haulway.safety import Command, Intent, MemoryAudit, Recovery, SafetyGate
from haulway.sim.cell.arm import HOME_RAD
from haulway.sim.cell.workshop import one_of_each
from haulway.sim.clock import run_virtual
from haulway.site.site_file import convert_table

FAR = MoveJoints([3.0, *HOME_RAD[1:]], speed_rad_s=0.5)  # takes six seconds
NEAR = MoveJoints([0.3, *HOME_RAD[1:]], speed_rad_s=1.0)


class Bench:
    def __init__(self, config=""):
        self.file = convert_table(tomllib.loads(config), CellFile, "cell.toml") if config else one_of_each()
        self.disk, self.hardware = {}, {}
        self._build = drivers(simulate=False)

    async def start(self):
        """Again after `crash`, it finds the same hardware and the same store."""
        self.gate = SafetyGate(MemoryJournal(self.disk), audit=MemoryAudit(), holds_dispatch=False)
        self.cell = Cell(self.gate, self.file, self._port)
        self.cell.start()
        self.gate.start()
        await asyncio.sleep(0.5)

    def _port(self, kind, driver, mount):
        if mount.name not in self.hardware:
            self.hardware[mount.name] = self._build(kind, driver, mount)
        return self.hardware[mount.name]

    async def crash(self):
        self.gate.close()
        await self.cell.closed()

    def __getitem__(self, name):
        return self.hardware.get(name) or self.cell.units[name].hardware

    def device(self, name):
        return self.gate.device(name)

    def send(self, name, order, command_id="", principal="ann", generation=None):
        return issue(self.cell.unit(name), order, principal, command_id, generation)

    async def do(self, name, *orders):
        for order in orders:
            outcome = await self.send(name, order)
            assert outcome.reason is None, outcome

    async def under_way(self, name, order):
        """Returns the command's future, in a list so that awaiting this does not await that."""
        future = self.send(name, order)
        await asyncio.sleep(1)
        assert self[name].active
        return [future]

    async def moving_arm(self):
        await self.do("arm", PowerOn())
        return await self.under_way("arm", FAR)

    def command(self, command_id, device="", payload=b""):
        return Command(
            device=device,
            intent=Intent.ACTUATE,
            method="plan",
            principal="ann",
            command_id=command_id,
            payload=payload,
            instance=self.gate.instance,
        )

    def run(self, steps, action_id="job"):
        return run_action(self.cell, self.command(action_id, payload=repr(steps).encode()), steps, {})

    def recovery(self):
        name = f"recovery-{self.gate.events.sequence}"
        return Recovery(recovery_id=name, principal="ann", reason="test", expected_epoch=self.gate.epoch)

    async def stays_still(self, *names, for_s=3.0):
        for _ in range(round(for_s / 0.02)):
            assert not any(self[name].active for name in names)
            await asyncio.sleep(0.02)


def on_bench(config=""):
    """Runs a coroutine test, whose first argument is a started bench."""

    def decorate(test):
        def run(**parameters):
            async def main():
                bench = Bench(config)
                await bench.start()
                try:
                    await test(bench, **parameters)
                finally:
                    await bench.crash()

            run_virtual(main())

        run.__name__ = test.__name__
        run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
        return run

    return decorate


def refused(reason, match=None):
    return pytest.raises(RefusedError, match=match, check=lambda error: error.reason == reason)
