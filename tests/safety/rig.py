"""A scripted device, and short ways to set up a gate on the virtual clock."""

import asyncio
import functools
from itertools import count

import pytest

from haulway.errors import RefusedError
from haulway.safety import (
    IDLE,
    MOVING,
    Command,
    Descriptor,
    Driver,
    Intent,
    MemoryAudit,
    Recovery,
    SafetyGate,
)
from haulway.sim.clock import run_virtual

_ids = count()


def virtual(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        run_virtual(test(*arguments, **fixtures))

    return run


async def forever(*_):
    await asyncio.Event().wait()


async def broken(*_):
    raise OSError("broken")


def crash(*_):
    raise OSError("broken")


class Machine(Driver):
    """`facts` is the physical truth, and `calls` all that reached the hardware."""

    def __init__(self, gate, name, facts=IDLE, **descriptor):
        self.name = name
        self.facts = facts
        self.calls = []
        self.answers = True
        self.obeys = True
        self.stop_s = 0.0
        self.objection = None
        self.device = gate.register(Descriptor(name, "machine", **{"max_age_s": None} | descriptor), self)

    def report(self, facts=None, **changes):
        self.facts = (facts or self.facts).but(**changes)
        self.device.publish(self.facts)

    def refresh(self):
        if self.answers:
            self.report()

    def check(self, permit):
        return self.objection

    async def stop(self):
        self.calls.append("stop")
        if self.stop_s:
            await asyncio.sleep(self.stop_s)
        if self.obeys:
            self.facts = self.facts.but(moving=False, quiescent=True)

    def reconcile(self):
        self.calls.append("reconcile")

    async def restore(self):
        self.calls.append("restore")
        self.facts = self.facts.but(fault=False, ready=True, protective_stop=False, enabled=True)

    def go(self):
        self.calls.append("go")
        self.facts = MOVING

    async def submit(self, permit):
        self.go()
        return "taken"

    def send(self, intent=Intent.ACTUATE, **options):
        """The reason for which one of the server's own commands is refused, or None."""
        refusal = self.device.send(intent, lambda: self.calls.append(intent), **options)
        return refusal and refusal.reason

    def command(self, command_id=None, **fields):
        usual = {
            "device": self.name,
            "intent": Intent.ACTUATE,
            "method": "Move",
            "principal": "ann",
            "instance": self.device.gate.instance,
        }
        return Command(command_id=f"any-{next(_ids)}" if command_id is None else command_id, **usual | fields)

    def execute(self, command_id=None, submit=None, finish=None, **fields):
        return self.device.gate.execute(self.command(command_id, **fields), submit or self.submit, finish)

    def session(self, watchdog_s=0.1, principal="ann", **fields):
        return self.device.open_session(
            principal, watchdog_s, **{"instance": self.device.gate.instance} | fields
        )


def new_gate(**options):
    return SafetyGate(
        **{"audit": MemoryAudit(), "wall_s": lambda: 1000 + asyncio.get_running_loop().time()} | options
    )


def opened(names="a", descriptor=None, **options):
    """An open gate, followed by one idle machine for each letter."""
    gate = new_gate(**options)
    machines = [Machine(gate, name, **descriptor or {}) for name in names]
    gate.start()
    for machine in machines:
        machine.report()
    return gate, *machines


async def latched(gate, *machines):
    """Latches the gate through a stop that these machines ignore. They then come to rest."""
    for machine in machines:
        machine.obeys = False
        machine.report(MOVING)
    await gate.stop_all("ann")
    for machine in machines:
        machine.obeys = True
        machine.report(IDLE)
        machine.calls.clear()


def recovery(gate, **fields):
    usual = {
        "recovery_id": f"r{next(_ids)}",
        "principal": "sam",
        "reason": "looked",
        "expected_epoch": gate.epoch,
    }
    return Recovery(**usual | fields)


def recover(gate, **fields):
    return gate.recover(recovery(gate, **fields))


def restore(gate, **fields):
    return gate.restore(recovery(gate, **fields))


def refused(reason):
    return pytest.raises(RefusedError, check=lambda error: error.reason == reason and bool(error.detail))


def reasons(report):
    """Each target's blockers, by name."""
    return {target.name: [blocker.reason for blocker in target.blockers] for target in report.targets}


def events(gate, prefix):
    return [event for event in gate.events.since() if event.kind.startswith(prefix)]


def metric(gate, name):
    return next(one.samples for one in gate.metrics() if one.name == f"haulway_{name}")


def now_s():
    return asyncio.get_running_loop().time()


async def turns(number=10):
    for _ in range(number):
        await asyncio.sleep(0)
