"""The rules that every driver must keep. Write a `Rig`, and subclass `Conformance` in a test file:

    class TestHoist(Conformance):
        rig = HoistRig

A rig joins the real driver to simulated hardware, and answers from that hardware, never from the driver's
beliefs. `reference.py` is a complete example. No test may be skipped or overridden.
"""

import asyncio
from abc import ABC, abstractmethod

from haulway.errors import RefusedError
from haulway.safety import (
    DeviceState,
    Execution,
    Intent,
    MemoryAudit,
    Outcome,
    Reason,
    Recovery,
    RecoveryResult,
    Refusal,
    SafetyGate,
    SystemState,
)
from haulway.sim.clock import run_virtual


class Rig(ABC):
    """One device. For a sensor, "active" means capturing or playing."""

    virtual = True  # False if it needs sockets or threads
    steady_links = False  # True if its in-memory link sends no heartbeats
    intent = Intent.ACTUATE  # of `work`; START_ACTIVITY for a sensor
    hardware_stops = ("emergency_stop", "fault")  # what `inhibit` can inject
    quiet_s = 5.0  # long enough for work that was going to begin to have begun
    limit_s = 120.0  # the longest wait for anything

    @abstractmethod
    async def start(self, gate):
        """Builds the hardware, at rest, and a driver on `gate`. Returns the driver's `Device`."""

    @abstractmethod
    async def work(self):
        """Asks the driver, as its users do, for new work that outlasts `quiet_s`. Does not wait for its end.

        The driver may refuse it, or keep it until it is admitted. Return the `Outcome`, if there is one.
        """

    @abstractmethod
    def active(self):
        """Whether the hardware is physically at work."""

    @abstractmethod
    def cut(self):
        """Breaks the link both ways. The hardware carries on."""

    @abstractmethod
    def mend(self):
        """Gives the link back."""

    @abstractmethod
    def inhibit(self, what, on):
        """Sets or releases one of `hardware_stops` on the hardware, as a person on the spot would."""

    async def close(self):
        """Ends the driver and the hardware."""
        return


class Bench:
    def __init__(self, rig, gate, device):
        self.rig, self.gate, self.device = rig, gate, device

    async def until(self, condition, what):
        deadline_s = self.gate.loop.time() + self.rig.limit_s
        while not condition():
            assert self.gate.loop.time() < deadline_s, f"never {what}: {self.gate.status()}"
            await asyncio.sleep(0.05 if self.rig.virtual else 0.005)

    async def opened(self):
        await self.until(lambda: self.device.why_not(self.rig.intent) is None, "open")

    async def at_work(self):
        await self.rig.work()
        await self.until(self.rig.active, "at work")

    async def stays_idle(self):
        for _ in range(50):
            assert not self.rig.active()
            await asyncio.sleep(self.rig.quiet_s / 50)

    async def work_does_not_begin(self):
        try:
            outcome = await self.rig.work()
        except RefusedError:
            outcome = None
        if isinstance(outcome, Outcome):
            assert outcome.execution is Execution.REJECTED_BEFORE_DISPATCH
        await self.stays_idle()

    async def cut_off(self):
        self.rig.cut()
        await self.until(
            lambda: not (self.device.fresh and self.device.facts.connected), "seen to be cut off"
        )

    async def recover(self):
        name = f"recovery-{self.gate.events.sequence}"
        request = Recovery(
            recovery_id=name, principal="tester", reason="test", expected_epoch=self.gate.epoch
        )
        return await self.gate.recover(request)


def on_bench(test):
    def run(self):
        async def main():
            gate = SafetyGate(audit=MemoryAudit(), steady_links=rig.steady_links)
            try:
                bench = Bench(rig, gate, await rig.start(gate))
                gate.start()
                await bench.opened()
                await test(self, bench, rig, gate, bench.device)
            finally:
                gate.close()
                await rig.close()

        rig = self.rig()
        (run_virtual if rig.virtual else asyncio.run)(main())

    return run


class Conformance:
    rig: type[Rig]

    @on_bench
    async def test_it_opens_at_rest_and_starts_nothing_by_itself(self, bench, rig, gate, device):
        await bench.stays_idle()
        assert device.state is DeviceState.OPEN
        assert device.facts.still

    @on_bench
    async def test_its_work_passes_the_gate_and_shows_in_its_facts(self, bench, rig, gate, device):
        await bench.at_work()
        assert device.decisions[rig.intent, "allow", ""]
        device.refresh()
        await bench.until(lambda: device.facts.quiescent is False, "reported as at work")

    @on_bench
    async def test_a_refresh_brings_a_new_sample(self, bench, rig, gate, device):
        await asyncio.sleep(rig.quiet_s)
        before = device.sample
        device.refresh()
        await bench.until(lambda: device.sample > before, "sampled")

    @on_bench
    async def test_it_starts_nothing_that_the_gate_refuses(self, bench, rig, gate, device):
        device.interlock(lambda intent: Refusal(Reason.INTERLOCKED, "is under test"))
        device.reconsider()
        await bench.work_does_not_begin()

    @on_bench
    async def test_it_starts_nothing_that_its_final_check_refuses(self, bench, rig, gate, device):
        device.driver.check = lambda permit: Refusal(Reason.HARDWARE_UNSAFE, "is under test")
        await bench.work_does_not_begin()

    @on_bench
    async def test_a_stop_at_rest_is_proved_however_often_it_comes(self, bench, rig, gate, device):
        for _ in range(2):
            assert (await gate.stop_all()).proved
        assert gate.state is SystemState.OPEN

    @on_bench
    async def test_a_stop_is_proved_only_at_standstill_and_nothing_resumes(self, bench, rig, gate, device):
        await bench.at_work()
        assert (await gate.stop_all()).proved
        await bench.stays_idle()

    @on_bench
    async def test_work_that_races_a_stop_is_refused_or_stopped(self, bench, rig, gate, device):
        for turns in (0, 1, 2, 3, 5, 8):
            racing = asyncio.ensure_future(rig.work())
            for _ in range(turns):
                await asyncio.sleep(0)
            assert (await gate.stop_all()).proved
            await asyncio.gather(racing, return_exceptions=True)
            await bench.stays_idle()
            await gate.resume("tester")

    @on_bench
    async def test_it_works_again_after_a_stop_and_a_resume(self, bench, rig, gate, device):
        await bench.at_work()
        await gate.stop_all()
        await gate.resume("tester")
        await bench.opened()
        await bench.at_work()

    @on_bench
    async def test_a_cut_link_closes_it_and_a_mended_one_opens_it(self, bench, rig, gate, device):
        await bench.cut_off()
        assert device.why_not(rig.intent) is not None
        rig.mend()
        await bench.opened()
        await bench.stays_idle()

    @on_bench
    async def test_a_stop_over_a_cut_link_is_not_proved_until_the_link_is_back(
        self, bench, rig, gate, device
    ):
        await bench.at_work()
        rig.cut()
        assert not (await gate.stop_all()).proved
        assert gate.state is SystemState.LATCHED
        rig.mend()
        await bench.until(lambda: device.fresh and device.facts.connected, "connected again")
        assert (await gate.stop_all()).proved
        await bench.stays_idle()

    @on_bench
    async def test_recovery_opens_it_and_moves_nothing(self, bench, rig, gate, device):
        enabled = device.facts.enabled
        device.quarantine("lost", "is under test")
        assert (await bench.recover()).result is RecoveryResult.RECOVERED
        await bench.stays_idle()
        assert device.facts.enabled == enabled
        await bench.at_work()

    @on_bench
    async def test_each_stop_on_the_hardware_closes_it(self, bench, rig, gate, device):
        assert rig.hardware_stops, "every device can at least have a fault"
        for what in rig.hardware_stops:
            rig.inhibit(what, True)
            await bench.until(lambda what=what: getattr(device.facts, what), f"reported {what}")
            assert device.why_not(rig.intent) is not None
            rig.inhibit(what, False)
            await bench.until(lambda what=what: not getattr(device.facts, what), f"free of {what}")
        await bench.stays_idle()

    @on_bench
    async def test_shutdown_stops_it(self, bench, rig, gate, device):
        await bench.at_work()
        await gate.shutdown()
        await bench.until(lambda: not rig.active(), "at rest")
        await bench.stays_idle()
