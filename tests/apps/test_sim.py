"""`haulway sim`: the real control code against the simulated plant, judged by the outside referee."""

import asyncio
import json
import os
import pty
import subprocess

import pytest

from haulway.apps.sim import Simulation, read_routable_tasks
from haulway.cli.commands.import_ import opentcs
from haulway.errors import InputError
from haulway.sim.clock import run_virtual
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.task_list import ListedTask
from tests.apps.rig import CAMPUS, DRILL, DRILL_TASKS, EXAMPLES, HAULWAY, audit, read_tasks, run, write_tasks


def simulate(site_file, tasks_file, trace):
    async def main():
        site = load_site(site_file)
        with (
            trace.open("w") as file,
            Simulation(site, read_routable_tasks(tasks_file, site), trace=file) as sim,
        ):
            outcome = await sim.run()
            await sim.plant.come_to_rest()
            return outcome

    return run_virtual(main())


def passes_the_referee(site, rows, folder, outside_data):
    tasks, trace = write_tasks(folder / "some.csv", rows), folder / "trace.jsonl"
    outcome = simulate(site, tasks, trace)
    assert outcome.succeeded, outcome
    assert audit(outside_data, site, tasks, trace)["delivered"] == len(rows)


@pytest.mark.parametrize("count", [10, pytest.param(None, marks=pytest.mark.soak)])
@pytest.mark.parametrize(
    "load", ["campus/one-way", "campus/head-on", "campus/mixed", "conveyors/head-on", "conveyors/mixed"]
)
def test_every_pallet_of_the_examples_arrives(load, count, tmp_path, outside_data):
    tasks = EXAMPLES / f"{load}.csv"
    passes_the_referee(tasks.with_name("site.toml"), read_tasks(tasks, count), tmp_path, outside_data)


@pytest.mark.soak
@pytest.mark.parametrize(
    "campus",
    [
        Campus(buildings=1, floors=8, hoists=2),
        Campus(buildings=2, floors=2, vehicles=1, stations=2),
        Campus(buildings=5, floors=3, links=("corridor", "conveyors", "bridge"), seed=1),
    ],
    ids=["tower", "small", "wide"],
)
def test_every_pallet_arrives_on_sites_of_other_sizes(campus, tmp_path, outside_data):
    rows = [
        {"task": task.id, "pallet": task.pallet, "from": task.source, "to": task.destination}
        for task in campus.tasks("head-on", 80)
    ]
    passes_the_referee(campus.write(tmp_path), rows, tmp_path, outside_data)


@pytest.mark.parametrize("options", [[], ["--faults"]], ids=["calm", "faults"])
def test_the_same_seed_gives_the_same_trace_in_any_process(options, tmp_path):
    def trace_of(hash_seed):
        trace, environment = tmp_path / hash_seed, {**os.environ, "PYTHONHASHSEED": hash_seed}
        done = run(
            "sim", DRILL, DRILL_TASKS, "--seed", 3, "--trace", trace, "--json", *options, env=environment
        )
        assert (done.returncode, done.stderr) == (0, "")
        result = json.loads(done.stdout)
        assert result["tasks"] == result["delivered"] == 8
        assert result["pallets_per_hour"] == pytest.approx(8 * 3600 / result["makespan_s"], abs=0.1)
        return trace.read_bytes()

    assert trace_of("1") == trace_of("2")


@pytest.mark.parametrize(
    ("model", "vehicles", "count"),
    [
        ("opentcs_Demo-01", 4, 40),
        pytest.param("opentcs_Demo-01", 4, 200, marks=pytest.mark.soak),
        pytest.param("touchmii_kernel_model", 4, 200, marks=pytest.mark.soak),
        pytest.param("touchmii_kernel_model", 10, 200, marks=pytest.mark.soak),
    ],
)
def test_the_tasks_that_an_import_writes_all_arrive(model, vehicles, count, tmp_path, outside_data):
    source = outside_data / "data" / "opentcs" / f"{model}.xml"
    opentcs(source, tmp_path, vehicles=vehicles, tasks=count)
    outcome = simulate(tmp_path / "site.toml", tmp_path / "tasks.csv", tmp_path / "trace.jsonl")
    assert (outcome.succeeded, outcome.delivered) == (True, count)


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command, environment = [*HAULWAY, "sim", DRILL, DRILL_TASKS], {**os.environ, "TERM": "xterm"}
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=theirs, env=environment, text=True, check=True
    )
    shown = os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert "Delivering" in shown and "/8" in shown
    assert done.stdout.startswith("Delivered 8 of 8 pallets in ")


def test_a_faulty_task_list_is_refused_by_place_and_cause(tmp_path):
    tasks = write_tasks(
        tmp_path / "bad.csv", [{"task": "T1", "pallet": "P1", "from": "13#_L1_02", "to": "16#"}]
    )
    done = run("sim", CAMPUS, tasks)
    assert done.returncode == 2
    assert "bad.csv" in done.stderr and "16#" in done.stderr and "Traceback" not in done.stderr


def test_a_run_that_stalls_ends_and_says_what_each_task_waits_for():
    async def main():
        with Simulation(load_site(DRILL), [ListedTask("T1", "P1", "B1_L2_01", "B1_L1_02")]) as simulation:
            simulation.plant.hardware.lifts["hoist"].break_down(lasting=True)
            return await simulation.run()

    outcome = run_virtual(main())
    assert (outcome.succeeded, outcome.delivered) == (False, 0)
    assert "hoist" in outcome.waiting["T1"]
    assert "hoist has fault 1" in outcome.alarms


@pytest.mark.parametrize("name", ["hoist", "B1_L1_HOIST1", "B3_L1_02", "agv-1", "1-2-1", "belt-3-2"])
def test_a_site_that_no_longer_fits_the_stored_work_is_refused_with_what_is_gone(name, tmp_path):
    for file in (DRILL, DRILL.with_name("layout.lif.json")):
        (tmp_path / file.name).write_text(file.read_text().replace(f'"{name}"', '"renamed"'))

    async def main():
        site = load_site(DRILL)
        with Simulation(site, read_routable_tasks(DRILL_TASKS, site)) as simulation:
            await asyncio.sleep(20)
            simulation.crash()
            simulation.site = load_site(tmp_path / "site.toml")
            simulation.restart()

    with pytest.raises(InputError, match=f"no longer fits the stored work: task T.*{name}"):
        run_virtual(main())
