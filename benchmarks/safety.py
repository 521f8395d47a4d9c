"""What the safety gate costs: admission, a client's command, a setpoint, and a stop of 1,000 devices.

Run `python benchmarks/safety.py`. The devices do no I/O, so every figure is the gate's own.
"""

import asyncio
import time

import harness

from haulway.safety import IDLE, MOVING, Command, Descriptor, Driver, Intent, MemoryAudit, SafetyGate

DEVICES = 1000
CALLS = 100_000
STOPS = 15


class Instant(Driver):
    def __init__(self, gate, name):
        self.device = gate.register(Descriptor(name, "benchmark", max_age_s=120), self)
        self.device.watch(self.device.why_not)  # as a real driver does
        self.told_s = 0.0

    def refresh(self):
        self.device.publish(IDLE)

    def check(self, permit):
        return None

    async def stop(self):
        self.told_s = time.perf_counter()


def nothing():
    return None


async def accept(permit):
    return None


def show(what, times_us, target=""):
    print(f"{what:<52} {harness.spread(times_us, 'µs')}   {target}")


def time_calls(call):
    times_us = []
    for number in range(CALLS):
        began = time.perf_counter_ns()
        refusal = call(number)
        times_us.append((time.perf_counter_ns() - began) / 1000)
        assert refusal is None, refusal
    return times_us


async def time_commands(gate):
    times_us = []
    for number in range(CALLS):
        command = Command(
            device=f"d{number % DEVICES}",
            intent=Intent.ACTUATE,
            method="Move",
            principal="benchmark",
            command_id=f"c{number}",
            payload=b"x" * 64,
            instance=gate.instance,
        )
        began = time.perf_counter_ns()
        outcome = await gate.execute(command, accept)
        times_us.append((time.perf_counter_ns() - began) / 1000)
        assert outcome.reason is None, outcome
    return times_us


async def time_stops(gate, drivers):
    handed_ms, proved_ms = [], []
    for _ in range(STOPS):
        for driver in drivers:
            driver.device.publish(MOVING)
        began_s = time.perf_counter()
        report = await gate.stop_all()
        proved_ms.append((time.perf_counter() - began_s) * 1000)
        assert report.proved and all(driver.told_s > began_s for driver in drivers)
        handed_ms.append((max(driver.told_s for driver in drivers) - began_s) * 1000)
        await gate.resume("benchmark")
    for what, times_ms, target in [
        (f"StopAll handed to the last of {DEVICES} devices", handed_ms, "target: under 100 ms"),
        ("StopAll proved and reported", proved_ms, ""),
    ]:
        print(f"{what:<52} {harness.spread(times_ms, 'ms')}   {target}")


async def main():
    gate = SafetyGate(audit=MemoryAudit())
    drivers = [Instant(gate, f"d{number}") for number in range(DEVICES)]
    gate.start()
    for driver in drivers:
        driver.refresh()
    devices = [driver.device for driver in drivers]
    show(
        "publish facts",
        time_calls(lambda n: devices[n % DEVICES].publish(MOVING if n // DEVICES % 2 else IDLE)),
    )
    times_us = time_calls(lambda n: devices[n % DEVICES].send(Intent.ACTUATE, nothing))
    show("admission: policy, permit, final check, dispatch", times_us, "target: p99 under 50 µs")
    session = devices[0].open_session("benchmark", 5, instance=gate.instance)
    show("setpoint in a session", time_calls(lambda n: session.send(n, 1, nothing)))
    session.end()
    await session.stopped()
    show("client's command, with the ledger, to its outcome", await time_commands(gate))
    await time_stops(gate, drivers)
    gate.close()


if __name__ == "__main__":
    asyncio.run(main())
