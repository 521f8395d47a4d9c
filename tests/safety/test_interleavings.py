"""Random interleavings of commands, stops, recoveries, reconnects, late workers and crashes.

The checks look at the hardware, at the moment that something happens to it or the gate opens."""

import asyncio
from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies

from haulway.errors import RefusedError
from haulway.journal import MemoryJournal
from haulway.safety import (
    IDLE,
    Intent,
    Refusal,
    Scope,
    Settings,
    SystemState,
)
from haulway.sim.clock import run_virtual
from tests.safety.rig import (
    Machine,
    new_gate,
    now_s,
    recover,
    restore,
    turns,
)

# The last is later than the time-outs of commands and stops.
DELAYS_S = (0, 0, 0.3, 2, 12)


class Hardware(Machine):
    def __init__(self, world, name, facts):
        super().__init__(world.gate, name, facts, submit_timeout_s=10)
        self.world = world
        self.under_way = 0
        unlatch = self.device.unlatch

        def checked(causes, operation_id):
            causes = list(causes)
            if any(cause in self.device.latches for cause in causes):
                world.expect(self.at_rest, f"{name} was cleared while it could move")
            unlatch(causes, operation_id)

        self.device.unlatch = checked

    @property
    def at_rest(self):
        return not self.facts.moving and not self.under_way

    def dispatched(self, key):
        world, device = self.world, self.device
        world.expect(key not in world.sent, f"{key} was sent twice")
        world.expect(device.gate.state is SystemState.OPEN, "a command passed a closed gate")
        world.expect(
            not (device.latches or device.stopping or device.lock), "a command passed a closed device"
        )
        world.expect(device.facts.connected and not device.facts.emergency_stop, "a command passed bad facts")
        world.sent.add(key)

    def start(self):
        self.report(moving=True, quiescent=False)

    async def take(self, key, delay_s):
        """Like a blocking SDK, it cannot be called back."""
        self.dispatched(key)
        self.under_way += 1
        due_s = now_s() + delay_s
        while now_s() < due_s and not self.device.gate.closed:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(max(due_s - now_s(), 0.001))
        self.under_way -= 1
        self.start()

    def own(self, key):
        self.world.expect(not self.device.gate.held, "dispatch went on under a hold")
        self.dispatched(key)
        self.start()


class World:
    def __init__(self):
        self.broken, self.sent, self.permits, self.sessions, self.calls = [], set(), [], [], []
        self.boot({}, dict.fromkeys("ab", IDLE))

    def expect(self, holds, what):
        if not holds:
            self.broken.append(what)

    def boot(self, disk, facts):
        self.gate = gate = new_gate(
            journal=MemoryJournal(disk), settings=Settings(ledger_results=2, ledger_ids=6)
        )
        self.machines = machines = [Hardware(self, name, facts[name]) for name in facts]
        move = gate.move

        def checked(state, *why):
            if (gate.state, state) in [("stopping", "open"), ("starting", "open")]:
                self.expect(all(machine.at_rest for machine in machines), "the gate opened on motion")
            move(state, *why)

        gate.move = checked
        gate.start()
        for machine in machines:
            machine.report()

    def spawn(self, work):
        self.calls.append(asyncio.ensure_future(work))

    def command(self, machine, number):
        command = machine.command(f"id-{number}")
        key = (command.instance, command.command_id)
        finish = (lambda _: asyncio.sleep(3)) if number % 2 else None
        self.spawn(self.gate.execute(command, lambda _: machine.take(key, DELAYS_S[number % 5]), finish))

    def own_command(self, machine, number):
        machine.device.send(Intent.ACTUATE, lambda: machine.own(object()))

    def admit(self, machine, number):
        if not isinstance(permit := machine.device.admit(Intent.ACTUATE, valid_for_s=60), Refusal):
            self.permits.append((permit, machine, machine.device.stops_begun, machine.device.generation))

    def use_permit(self, _, number):
        for permit, machine, *then in self.permits[-1 - number % 2 :][:1]:
            if permit.dispatch(lambda permit=permit, machine=machine: machine.own(permit)) is None:
                self.expect(
                    then == [machine.device.stops_begun, machine.device.generation], "an old permit held"
                )

    def stream(self, machine, number):
        if not machine.device.session:
            machine.session(watchdog_s=1)
        session = machine.device.session
        session.send(number, 1, lambda: (machine.dispatched((session, number)), machine.start()))

    def stop_all(self, machine, number):
        machine.stop_s = DELAYS_S[number % 5]
        self.spawn(self.gate.stop_all())

    def stop_some(self, machine, number):
        self.spawn(
            self.gate.stop_all(scope=Scope("hall", (machine.name,))) if number % 2 else machine.device.stop()
        )

    def recover(self, machine, number):
        self.spawn(
            restore(self.gate)
            if number == 0
            else recover(self.gate, devices=(machine.name,) if number % 2 else None)
        )

    def resume(self, _, number):
        self.spawn(self.gate.resume("ann", "hall" if number % 2 else ""))

    def give_up(self, _, number):
        for call in self.calls[-1 - number % 3 :]:
            call.cancel()

    def reconnect(self, machine, number):
        machine.device.lost()
        machine.answers = number > 2
        machine.refresh()

    def come_to_rest(self, machine, number):
        machine.answers = True
        machine.report(IDLE, emergency_stop=number == 0)

    def misbehave(self, machine, number):
        machine.obeys = number > 4

    def lock(self, machine, number):
        self.spawn(
            self.gate.unlock("lock", "max")
            if number > 1
            else self.gate.lock("lock", [machine.name], "max", "work")
        )

    def crash(self, _, number):
        if number < 3:
            self.gate.close()
            self.gate.journal.set_writable(False)
            self.boot(self.gate.journal.disk, {machine.name: machine.facts for machine in self.machines})

    async def calm_down(self):
        """Once the faults end, people can always get the gate working again."""
        await asyncio.sleep(700)
        gate = self.gate
        for machine in self.machines:
            machine.answers, machine.obeys, machine.stop_s = True, True, 0
            machine.report(emergency_stop=False)
        assert (await gate.stop_all()).proved
        assert (await recover(gate)).result in (
            "recovered",
            "nothing_to_recover",
            "verified_but_still_blocked",
        )
        for lock in gate.status().locks:
            await gate.unlock(lock.name, "max")
        for hold in gate.status().holds:
            await gate.resume("ann", hold.name)
        assert [machine.send() for machine in self.machines] == [None, None]
        assert all(call.done() for call in self.calls)
        errors = [call.exception() for call in self.calls if not call.cancelled()]
        assert all(isinstance(error, RefusedError | None) for error in errors), errors


ACTIONS = """command command command own_command admit use_permit stream stop_all stop_some recover recover
resume give_up reconnect come_to_rest misbehave lock crash"""
STEP = strategies.tuples(
    strategies.sampled_from(ACTIONS.split()),
    strategies.integers(0, 1),
    strategies.integers(0, 9),
    strategies.sampled_from((0, 0, 1, 2, 3, 6, 0.01, 0.5, 3.0, 11.0)),  # turns of the loop, or seconds
)


async def play(steps):
    world = World()
    for action, which, number, pause in steps:
        gate = world.gate
        counters = lambda gate=gate: [gate.epoch, *(one.generation for one in gate.devices.values())]  # noqa: E731
        before = counters()
        with suppress(RefusedError):
            getattr(world, action)(world.machines[which], number)
        await (turns(pause) if isinstance(pause, int) else asyncio.sleep(pause))
        assert all(now >= then for now, then in zip(counters(), before, strict=True))
        assert gate.state is not SystemState.OPEN or not gate.status().blockers
        assert not world.broken
    await world.calm_down()
    assert not world.broken


@settings(max_examples=100)
@given(strategies.lists(STEP, min_size=25, max_size=60))
def test_no_interleaving_breaks_an_invariant_or_leaves_the_gate_stuck(steps):
    run_virtual(play(steps))


@pytest.mark.soak
@settings(max_examples=3000)
@given(strategies.lists(STEP, min_size=25, max_size=120))
def test_nor_do_many_more(steps):
    run_virtual(play(steps))
