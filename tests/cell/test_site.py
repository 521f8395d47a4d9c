"""A cell in a site: StopAll, and the interlock between its arm and the vehicles."""

import asyncio
import contextlib
import io
import json
import math
import shutil
from pathlib import Path

import pytest

from haulway.apps.cell import Options, running
from haulway.apps.control import load_sound_site
from haulway.apps.sim import Simulation
from haulway.apps.site_cells import SiteCells, check_cells
from haulway.cell.actions import Step, run_action
from haulway.cell.arm import MoveJoints, PowerOn
from haulway.cell.interlock import Claim, SiteWord
from haulway.cell.joined import JoinedCell, LocalLink
from haulway.cell.orders import issue
from haulway.cli.commands.check import check
from haulway.clock import run_at_speed
from haulway.errors import InputError
from haulway.safety import (
    Command,
    Execution,
    Intent,
    Reason,
    Recovery,
    RecoveryResult,
    SafetyGate,
    Scope,
    SystemState,
)
from haulway.sim.cell.arm import HOME_RAD
from haulway.sim.cell.machine import Fault
from haulway.sim.clock import run_virtual
from haulway.site.task_list import read_task_list
from haulway.traffic.ports import Pose
from tests.cell.bench import FAR, NEAR, on_bench
from tests.conftest import free_port, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "palletiser"
INTERLOCKED = 'interlocked = true\n[[arm]]\nname = "arm"\ndriver = "simulated"'
STATION_AT = (0, 4)
REACH_M = 3.9  # the whole lane to the station
BACK = MoveJoints(HOME_RAD, speed_rad_s=0.5)
SWINGS = [Step(f"swing-{number}", "palletiser.arm", (FAR, BACK)[number % 2]) for number in range(4)]


def say(bench, claim, held=False, ticket=None):
    return bench.cell.exchange(SiteWord(claim, held, ticket or bench.cell.interlock.ticket)).admits


@on_bench(INTERLOCKED)
async def test_an_interlocked_arm_moves_only_on_a_recent_word_from_the_site(bench):
    assert (await bench.send("arm", PowerOn())).reason is Reason.INTERLOCKED
    say(bench, Claim.CLEAR)
    await bench.do("arm", PowerOn())
    await asyncio.sleep(2)
    assert (await bench.send("arm", NEAR)).reason is Reason.INTERLOCKED


@on_bench(INTERLOCKED)
async def test_a_word_that_was_held_up_on_the_network_frees_nothing(bench):
    old = bench.cell.interlock.ticket
    assert say(bench, Claim.WANTED)
    assert say(bench, Claim.CLEAR, ticket=old)
    assert (await bench.send("arm", PowerOn())).reason is Reason.INTERLOCKED


@on_bench(INTERLOCKED)
async def test_no_vehicle_is_let_in_unless_the_arm_is_proved_still(bench):
    say(bench, Claim.CLEAR)
    await bench.do("arm", PowerOn())
    move = bench.send("arm", FAR)
    await asyncio.sleep(0)
    while not move.done():
        assert not say(bench, Claim.WANTED)
        await asyncio.sleep(0.001 if not bench["arm"].active else 0.1)
    assert move.result().reason is None and say(bench, Claim.WANTED)
    bench["arm"].inject(Fault.LINK_CUT)
    await asyncio.sleep(0.2)
    assert not say(bench, Claim.WANTED)


@on_bench(INTERLOCKED)
async def test_a_locked_arm_that_moves_all_the_same_is_stopped(bench):
    say(bench, Claim.CLEAR)
    await bench.do("arm", PowerOn())
    assert say(bench, Claim.WANTED)
    await bench["arm"].move_joints(FAR.joints_rad, 0.5, 2.0, None)  # as from its teach pendant
    await asyncio.sleep(1)
    assert not bench["arm"].active and bench["arm"].joints_rad[0] < 0.1


def swing(cell, number, steps=SWINGS):
    gate = cell.gate
    command = Command(
        device="",
        intent=Intent.ACTUATE,
        method="test",
        principal="ann",
        command_id=f"job-{number}",
        instance=gate.instance,
    )
    return run_action(cell, command, [Step("power", "palletiser.arm", PowerOn()), *steps], {})


def arm_of(simulation):
    return simulation.control.cells.local["palletiser"].units["palletiser.arm"]


@pytest.mark.parametrize("crashes", [False, True])
def test_a_busy_arm_and_the_vehicles_take_turns(tmp_path, crashes):
    """The arm's program never rests. Judged by the plant's trace and the arm's physics."""
    routes = ["PALLETISER,STORE,0", "PALLETISER,STORE,0", "STORE,PALLETISER,330"]
    rows = [f"T{number},P{number},{route}" for number, route in enumerate(routes)]
    (tmp_path / "tasks.csv").write_text("\n".join(["task,pallet,from,to,release_s", *rows]))
    site, trace = load_sound_site(EXAMPLE / "site.toml"), io.StringIO()
    moving_s, results = [], []

    async def program(simulation):
        for number in range(10_000):
            results.append((await swing(simulation.control.cells.local["palletiser"], number)).execution)
            if results[-1] is not Execution.COMPLETED:
                await asyncio.sleep(0.25)

    async def watch(simulation):
        for tick in range(1, 100_000):
            await asyncio.sleep(0.1)
            if arm_of(simulation).hardware.active:
                moving_s.append(simulation.loop.time())
            if crashes and tick % 370 == 0:
                simulation.crash()
                simulation.restart()

    async def scenario():
        with Simulation(site, read_task_list(tmp_path / "tasks.csv", site), trace=trace) as simulation:
            helpers = [asyncio.create_task(each(simulation)) for each in (program, watch)]
            outcome = await simulation.run()
            for helper in helpers:
                helper.cancel()
            return outcome

    assert run_virtual(scenario()).succeeded
    poses = [
        line for line in map(json.loads, trace.getvalue().splitlines()) if line.get("vehicle") == "ground"
    ]
    near = [math.dist((pose["x"], pose["y"]), STATION_AT) < REACH_M for pose in poses]
    visits = [(poses[at]["t"], poses[at + 1]["t"]) for at in range(len(poses) - 1) if near[at]]
    assert sum(end - start for start, end in visits) > 40 and len(moving_s) > 1000
    assert not [at_s for at_s in moving_s for start, end in visits if start <= at_s <= end]
    assert Execution.FAILED not in results, "a queue that has begun is left to finish"


def with_swinging_arm(test):
    async def scenario():
        with Simulation(load_sound_site(EXAMPLE / "site.toml")) as simulation:
            await asyncio.sleep(5)
            job = swing(simulation.control.cells.local["palletiser"], 1)
            await simulation.until(lambda: arm_of(simulation).hardware.active)
            await test(simulation, job)

    run_virtual(scenario())


@pytest.mark.parametrize("scope", [None, Scope("hall", ("palletiser",))])
def test_the_sites_stop_ends_the_cells_work_and_holds_it_until_the_resume(scope):
    async def test(simulation, job):
        arm = arm_of(simulation)
        assert (await simulation.gate.stop_all(scope=scope)).proved
        assert not arm.hardware.active and (await job).execution is Execution.CANCELED
        assert (await issue(arm, NEAR, "ann")).reason is Reason.DISPATCH_HELD
        await simulation.gate.resume("ann", scope.name if scope else "")
        await asyncio.sleep(0.5)
        assert (await issue(arm, NEAR, "ann")).reason is None

    with_swinging_arm(test)


def test_the_site_restores_its_cell_while_it_is_latched_and_held():
    async def test(simulation, job):
        gate, arm = simulation.gate, arm_of(simulation).hardware
        arm.inject(Fault.LINK_CUT)
        assert not (await gate.stop_all()).proved
        arm.inject(Fault.LINK_CUT, False)
        arm.inject(Fault.FAULT)
        await asyncio.sleep(5)
        report = await gate.restore(Recovery(recovery_id="r", principal="ann", reason="test"))
        assert report.result is RecoveryResult.RECOVERED, report
        assert arm.powered and not arm.active
        assert (await issue(arm_of(simulation), NEAR, "ann")).reason is Reason.DISPATCH_HELD

    with_swinging_arm(test)


def test_a_vehicle_is_let_in_when_a_queue_ends_with_a_pause():
    async def test(simulation, job):
        await job
        cells = simulation.control.cells
        steps = [Step("near", "palletiser.arm", NEAR), Step("pause", wait_s=30)]
        job = swing(cells.local["palletiser"], 2, steps)
        cells.request("palletiser", True)
        await asyncio.sleep(25)
        assert not cells.joined["palletiser"].is_open
        await simulation.until(lambda: cells.joined["palletiser"].is_open, 10)

    with_swinging_arm(test)


def test_a_vehicle_that_a_person_drives_into_the_cell_stops_the_arm():
    async def test(simulation, job):
        mover = simulation.control.traffic.movers["ground"]
        mover.seen(Pose("L1", 0.1, 3.0, 1.57))
        await asyncio.sleep(0.5)
        assert not arm_of(simulation).hardware.active and job.result().execution is Execution.CANCELED

    with_swinging_arm(test)


def changed_example(folder, file, old, new):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    return load_sound_site(folder / "site.toml")


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("site.toml", 'stations = ["PALLETISER"]', "", "needs `stations`"),
        ("site.toml", 'config = "cell.toml"', 'address = "nowhere"', r"\[\[cell\]\] palletiser"),
        ("cell.toml", "[[hand]]", '[access]\nrecovery = "local"\n[[hand]]', "belong in the site's file"),
        (
            "site.toml",
            "[access]",
            '[[fleet]]\nname = "other"\ndriver = "http"\nstations = ["PALLETISER", "HOIST_L1"]\n[access]',
            "PALLETISER cannot be interlocked",
        ),
    ],
)
def test_a_cell_that_does_not_fit_its_site_refuses_the_start(tmp_path, file, old, new, cause):
    with pytest.raises(InputError, match=cause):
        check_cells(changed_example(tmp_path, file, old, new))


def test_haulway_check_reads_the_cells_file(tmp_path, capsys):
    changed_example(tmp_path, "cell.toml", "fingers", "finger")
    assert check(tmp_path / "site.toml") == 2
    assert "[[hand]] gripper: unknown key 'finger'" in capsys.readouterr().out


def test_a_cell_that_runs_by_itself_joins_the_site_over_grpc(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    site = changed_example(tmp_path, "site.toml", 'config = "cell.toml"', f'address = "{address}"')
    options = Options(config=tmp_path / "cell.toml", grpc=address)

    async def main():
        gate = SafetyGate()
        cells = SiteCells(site, gate, simulate=False)
        joined = cells.joined["palletiser"]
        cells.start()
        gate.start()
        with contextlib.closing(gate):
            async with running(options) as (cell, *_):
                arm = cell.units["arm"]

                async def swinging():
                    await until(lambda: arm.device.why_not(owner="ann") is None)
                    await issue(arm, PowerOn(), "ann")
                    move = issue(arm, MoveJoints([arm.known.joints_rad[0] + 1, *HOME_RAD[1:]], 0.8), "ann")
                    await until(lambda: arm.hardware.active)
                    return [move]

                await until(lambda: joined.is_open)  # until traffic has spoken, the arm is locked
                cells.request("palletiser", False)
                assert not joined.is_open
                [move] = await swinging()
                cells.request("palletiser", True)
                await until(lambda: joined.is_open)
                assert not arm.hardware.active and move.result().reason is None
                assert (await issue(arm, NEAR, "ann")).reason is Reason.INTERLOCKED

                cells.request("palletiser", False)
                await swinging()
                assert (await gate.stop_all()).proved and not arm.hardware.active
                assert (await issue(arm, NEAR, "ann")).reason is Reason.DISPATCH_HELD
                await gate.resume("ann")
                await swinging()
                cells.request("palletiser", True)
                await until(lambda: joined.is_open)

            await until(lambda: not joined.is_open)
            assert not (await gate.stop_all()).proved and gate.state is SystemState.LATCHED
            async with running(options):
                await until(lambda: joined.is_open)
                assert (await gate.stop_all()).proved and gate.state is SystemState.OPEN
        await joined.closed()

    asyncio.run(main())


@pytest.mark.parametrize("stop_gets_through", [True, False])
@on_bench()
async def test_a_cell_that_cannot_prove_its_stop_gets_it_once_and_is_heard_again(bench, stop_gets_through):
    class Cable(LocalLink):
        cut, halts = False, 0

        async def exchange(self, word):
            if self.cut:
                raise ConnectionError
            return await super().exchange(word)

        async def halt(self, *, hold):
            if self.cut:
                raise ConnectionError
            self.halts += 1
            await super().halt(hold=hold)

    with contextlib.closing(SafetyGate()) as gate:
        joined = JoinedCell(gate, "cell", cable := Cable(bench.cell), interlocked=False)
        joined.start()
        gate.start()
        bench["agv"].inject(Fault.NO_SPEED_FEEDBACK)
        await asyncio.sleep(1)
        cable.cut = not stop_gets_through
        assert not (await gate.stop_all()).proved
        for cable.cut in (True, False, True, False):
            await asyncio.sleep(30)
        assert (cable.halts, joined.device.facts.connected) == (1, True)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("site.toml", 'config = "cell.toml"', 'address = "192.0.2.7:50051"'),
        ("cell.toml", 'name = "arm"\ndriver = "simulated"', 'name = "arm"\ndriver = "aubo"'),
    ],
)
def test_a_fast_clock_is_refused_for_a_real_cell(tmp_path, file, old, new):
    async def build():  # which opens no link
        SiteCells(changed_example(tmp_path, file, old, new), SafetyGate(), simulate=False)

    with pytest.raises(InputError, match="--speed is for tests"):
        run_at_speed(build(), 10)
