"""Drivers that block, on real threads."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from haulway.safety import (
    MOVING,
    DeviceSettings,
    Intent,
    Reason,
    RecoveryResult,
    Refusal,
    Settings,
    SystemState,
)
from tests.conftest import until
from tests.safety.rig import (
    crash,
    now_s,
    opened,
    reasons,
    recover,
    refused,
    turns,
)

R = Reason


class Sdk:
    """A call that blocks until it is let go."""

    def __init__(self):
        self.entered, self.let_go = threading.Event(), threading.Event()

    def __call__(self):
        self.entered.set()
        self.let_go.wait()


async def one_driver_blocks_for_ever():
    gate, a, b = opened(
        "ab", settings=Settings(devices={"a": DeviceSettings(stop_timeout_s=0.05)}, shutdown_timeout_s=0.05)
    )
    sdk = Sdk()
    a.stop = lambda: a.device.in_thread(sdk, stop=True)
    a.refresh = lambda: gate.spawn(a.device.in_thread(sdk)) if len(gate.status().operations) else None
    a.execute(submit=lambda permit: permit.in_thread(sdk))
    await until(sdk.entered.is_set)
    b.report(MOVING)
    b.device.quarantine("one", "lost a reply")
    assert [target.proved for target in (await gate.stop_all()).targets] == [False, True]
    assert gate.status().state is SystemState.LATCHED
    assert R.WORKER_RUNNING in reasons(await recover(gate, devices=("a",), timeout_s=0.05))["a"]
    assert reasons(await recover(gate, devices=("b",))) == {"b": []}
    await gate.take_out_of_service("a", "sam", "powered off", may_recover=True)
    await gate.resume("sam")
    assert b.send() is None
    await gate.shutdown()
    print("threads left:", sorted(thread.name for thread in threading.enumerate() if thread.daemon))


def test_with_one_driver_blocked_for_ever_the_others_stop_and_recover_and_the_process_exits():
    program = "import asyncio, tests.safety.test_threads as t; asyncio.run(t.one_driver_blocks_for_ever())"
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "threads left: ['a command', 'a status', 'a stop']" in done.stdout


def test_a_stop_overtakes_a_blocked_command_voids_those_behind_it_and_goes_out_again_after_it():
    async def main():
        gate, a = opened()
        sdk = Sdk()
        first = a.execute(submit=lambda permit: permit.in_thread(lambda: (sdk(), a.go())))
        queued = a.execute(submit=lambda permit: permit.in_thread(a.go))
        await until(sdk.entered.is_set)
        stopping = gate.stop_all()
        await until(lambda: a.calls)
        sdk.let_go.set()
        assert (await stopping).proved
        assert a.calls == ["stop", "go", "stop"]
        assert ((await first).reason, (await queued).reason) == (None, R.EPOCH_MISMATCH)
        gate.close()
        await until(lambda: "a command" not in [thread.name for thread in threading.enumerate()])

    asyncio.run(main())


@pytest.mark.parametrize("lane", ["command", "stop"])
def test_a_call_that_outlives_its_caller_keeps_recovery_away_until_it_returns(lane):
    async def main():
        gate, a = opened()
        sdk = Sdk()
        permit = a.device.admit(Intent.ACTUATE if lane == "command" else Intent.STOP, valid_for_s=60)
        call = asyncio.ensure_future(permit.in_thread(lambda: (sdk(), crash())))
        await until(sdk.entered.is_set)
        call.cancel()
        a.device.quarantine("one", "timed out")
        assert await a.device.admit(Intent.OBSERVE).in_thread(lambda: "read") == "read"
        assert reasons(await recover(gate)) == {"a": [R.WORKER_RUNNING]}
        stopping = a.device.stop()
        await turns(50)
        assert stopping.done() == (lane == "stop")
        sdk.let_go.set()
        await stopping
        await until(lambda: not a.device.working)
        assert (await recover(gate)).result is RecoveryResult.RECOVERED
        gate.close()

    asyncio.run(main())


@pytest.mark.parametrize(
    "reason", [R.DEADLINE_EXCEEDED_BEFORE_DISPATCH, R.STORE_UNAVAILABLE, R.HARDWARE_UNSAFE]
)
def test_a_queued_command_is_dropped_if_it_is_late_or_unchecked_or_the_store_is_lost(reason):
    async def main():
        gate, a = opened()
        permit = a.device.admit(Intent.ACTUATE, valid_for_s=60)
        if reason is R.HARDWARE_UNSAFE:
            a.objection = Refusal(reason, "is hot")
        else:
            assert permit.claim() is None
        if reason is R.DEADLINE_EXCEEDED_BEFORE_DISPATCH:
            permit.deadline_s = now_s() - 1
        gate.journal.set_writable(reason is not R.STORE_UNAVAILABLE)
        with refused(reason):
            await permit.in_thread(a.go)
        assert a.calls == []
        gate.close()

    asyncio.run(main())


def test_a_lane_has_one_thread_and_a_short_queue_and_drops_what_waits_when_it_closes():
    async def main():
        gate, a = opened()
        sdk = Sdk()
        first = asyncio.ensure_future(a.device.in_thread(sdk))
        await until(sdk.entered.is_set)
        waiting = [asyncio.ensure_future(a.device.in_thread(a.go)) for _ in range(8)]
        await turns()
        with refused(R.BACKPRESSURE):
            await a.device.in_thread(a.go)
        assert not a.device.working
        gate.close()
        sdk.let_go.set()
        await asyncio.wait([first, *waiting])
        await until(lambda: "a status" not in [thread.name for thread in threading.enumerate()])
        assert (a.calls, all(call.cancelled() for call in waiting)) == ([], True)

    asyncio.run(main())
