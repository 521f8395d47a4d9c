"""Under a fast clock, links, disks and people are no faster, so every limit on them stays in wall time."""

import asyncio
from contextlib import suppress

import pytest

from haulway.errors import RefusedError
from haulway.safety import IDLE, MemoryAudit, SystemState
from tests.safety.rig import Machine, forever, new_gate, now_s, opened, recover, virtual

SPEED = 10


async def a_command_that_never_ends(gate, a):
    await gate.execute(a.command(), a.submit, forever, 7)


async def a_recovery_without_samples(gate, a):
    a.device.quarantine("lost", "is in doubt")
    a.answers = False
    await recover(gate)


async def a_return_to_service_without_samples(gate, a):
    await gate.take_out_of_service("a", "max", "repair")
    a.answers = False
    await gate.return_to_service("a", "max")


async def an_audit_log_that_hangs(gate, a):
    gate.audit = type("Hanging", (MemoryAudit,), {"write": forever})()
    await gate.audit_or_refuse("test", "sam")


async def a_commit_that_hangs(gate, a):
    gate.journal.after_commit = lambda callback: None
    await gate.lock("ropes", "a", "max", "repair")


async def a_silent_session(gate, a):
    await a.session(watchdog_s=3).stopped()


async def a_lease(gate, a):
    a.device.lease("ann", 4)
    while a.send():
        await asyncio.sleep(0.01)


async def a_request_for_a_sample_that_is_lost(gate, a):
    a.refresh = lambda: setattr(a, "refresh", a.report)
    await gate.stop_all()


async def a_start_without_reports(*_):
    gate = new_gate()
    Machine(gate, "a", IDLE)
    gate.start()
    while gate.state is SystemState.STARTING:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("wait", "wall_s"),
    [
        (a_command_that_never_ends, 7),
        (a_recovery_without_samples, 10),
        (a_return_to_service_without_samples, 10),
        (an_audit_log_that_hangs, 5),
        (a_commit_that_hangs, 2),
        (a_silent_session, 3),
        (a_lease, 4),
        (a_request_for_a_sample_that_is_lost, 0.5),
        (a_start_without_reports, 2),
    ],
)
@virtual
async def test_a_wait_lasts_as_long_on_the_wall(wait, wall_s):
    asyncio.get_running_loop().speed = SPEED
    with suppress(RefusedError):
        await wait(*opened())
    assert now_s() / SPEED == pytest.approx(wall_s, abs=0.01)


@virtual
async def test_a_validity_lasts_as_long_on_the_wall():
    asyncio.get_running_loop().speed = SPEED
    _, a = opened()
    in_time_s, late_s = -0.9 * SPEED, -1.1 * SPEED
    assert (await a.execute(valid_for_s=1, received_s=late_s)).reason
    assert not (await a.execute(valid_for_s=1, received_s=in_time_s)).reason
    session = a.session()
    assert session.send(1, 1, a.go, late_s)
    assert not session.send(2, 1, a.go, in_time_s)
