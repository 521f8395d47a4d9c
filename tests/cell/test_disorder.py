"""Commands, queues, sessions, streams, faults and stops in a random order, and then calm."""

import asyncio
import contextlib
import random

import pytest

from haulway.cell.actions import Step
from haulway.cell.agv import Drive, Navigate, SwitchMap
from haulway.cell.arm import EmergencyStop, PowerOff, PowerOn, ReleaseEmergencyStop
from haulway.cell.fittings import MoveFingers, MovePtz
from haulway.cell.motor import Disable, Enable, MoveTo, Spin
from haulway.cell.orders import ResetFault, Stop
from haulway.cell.ports import CyclicMode, Velocity
from haulway.cell.streams import cycle, teleoperate
from haulway.errors import RefusedError
from haulway.safety import DeviceState, SystemState
from haulway.sim.cell.machine import Fault
from tests.cell.bench import FAR, NEAR, on_bench

WORK = [
    *(("arm", order) for order in (PowerOn(), PowerOn(), FAR, NEAR, NEAR)),
    *(("motor", order) for order in (Enable(), Enable(), Spin(40, 600), MoveTo(30))),
    *(("agv", order) for order in (Navigate("dock"), Drive(Velocity(0.5), 2), SwitchMap("upstairs"))),
    ("hand", MoveFingers([1.0] * 5, 0.3)),
    ("hand", MoveFingers([0.0] * 5, 0.3)),
    ("ptz", MovePtz(pan=0.1, duration_s=3)),
]
ENDS = [("arm", PowerOff()), ("arm", EmergencyStop()), ("motor", Disable())]
ENDS += [("arm", ReleaseEmergencyStop())] * 3
NAMES = ("arm", "motor", "agv", "hand", "ptz", "microphone")


async def steer(bench, dice):
    arm = bench.cell.unit("arm")
    if dice.random() < 0.5:
        stream = await teleoperate(arm, "ann", 0.1, bench.gate.instance)
        base, *others = arm.known.joints_rad
        values = [[base - tick * 0.005, *others] for tick in range(100)]
    else:
        stream = await cycle(bench.cell.unit("motor"), CyclicMode.VELOCITY, "ann", 0.1, bench.gate.instance)
        values = [[20]] * 100
    for tick, value in enumerate(values):
        stream.send(tick, 0.1, value)
        await asyncio.sleep(0.01)


async def listen(bench, dice):
    async with contextlib.aclosing(bench.cell.unit("microphone").watch("ann")) as captures:
        for _ in range(dice.randrange(1, 100)):
            await anext(captures)


async def disturb(bench, dice):
    machine, fault = bench[dice.choice(NAMES)], dice.choice(list(Fault))
    machine.inject(fault)
    await asyncio.sleep(dice.uniform(0, 1))
    machine.inject(fault, False)


async def queue(bench, dice):
    steps = [Step(f"s{number}", *dice.choice(WORK), dice.choice([0, 0, 0.3])) for number in range(3)]
    await bench.run(steps, f"job-{dice.getrandbits(40)}")


DEEDS = {
    lambda bench, dice: bench.send(*dice.choice(WORK), principal=dice.choice(["ann", "ann", "bob"])): 30,
    lambda bench, dice: bench.send(*dice.choice(ENDS)): 3,
    lambda bench, dice: bench.send(dice.choice(NAMES), dice.choice([Stop(), ResetFault()])): 4,
    lambda bench, dice: bench.gate.stop_all(): 1,
    lambda bench, dice: bench.gate.recover(bench.recovery()): 3,
    queue: 4,
    steer: 5,
    listen: 3,
    disturb: 2,
}


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(4, 100))]
)
@on_bench()
async def test_a_proved_stop_is_true_every_call_is_answered_and_all_opens_again(bench, seed):
    dice, record, at_work_when_proved = random.Random(seed), bench.gate.events.record, []

    def judging(kind, subject, reason, *more):
        if (kind, reason) == ("stop.ended", "STOP_PROVED"):
            at_work_when_proved.append([name for name in NAMES if bench[name].active or bench[name].busy()])
        return record(kind, subject, reason, *more)

    async def attempt(deed):
        with contextlib.suppress(RefusedError):
            await deed(bench, dice)

    bench.gate.events.record, calls = judging, []
    for deed in dice.choices(list(DEEDS), DEEDS.values(), k=300):
        calls.append(asyncio.create_task(attempt(deed)))
        await asyncio.sleep(dice.choice([0, 0, 0.001, 0.003, 0.02, 0.2, 1]))
    async with asyncio.timeout(120):
        await asyncio.gather(*calls)
    await asyncio.sleep(16)
    assert (await bench.gate.stop_all()).proved
    assert at_work_when_proved and not any(at_work_when_proved)
    await bench.do("arm", ReleaseEmergencyStop())
    await bench.gate.recover(bench.recovery())
    assert bench.gate.state is SystemState.OPEN
    assert {device.state for device in bench.gate.devices.values()} == {DeviceState.OPEN}
    assert all(unit.idle for unit in bench.cell.units.values())
    await bench.do("arm", PowerOn(), NEAR)
