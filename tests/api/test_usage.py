"""Utilisation and the bottleneck, against what the simulated plant really did."""

import asyncio
import tomllib

import pytest
import tomli_w

from haulway.api.usage import UsageMeter
from haulway.apps.sim import Simulation
from haulway.sim.activity import Doing
from haulway.sim.clock import run_virtual
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.task_list import ListedTask

HOIST = "hoist-1-1"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """A slow hoist that every pallet needs: idle, at work, broken, stopped."""
    file = Campus(buildings=1, floors=2, vehicles=2, stations=4).write(tmp_path_factory.mktemp("usage"))
    document = tomllib.loads(file.read_text())
    document["lift"][0]["floor_s"] = 60
    file.write_text(tomli_w.dumps(document))

    async def scenario():
        with Simulation(load_site(file)) as simulation:
            meter, seen = UsageMeter(simulation.control.backend()), {}
            sampling = asyncio.create_task(meter.run())
            await asyncio.sleep(60)
            seen["idle"] = meter.report()
            simulation.add(
                [ListedTask(f"T{n}", f"P{n}", f"B1_L1_0{n % 2 + 1}", "B1_L2_04") for n in range(30)]
            )
            await asyncio.sleep(1500)
            seen["busy"], seen["truth"] = meter.report(), simulation.plant.plant.activity.totals_s(HOIST)
            simulation.plant.hardware.lifts[HOIST].break_down(lasting=True)
            await asyncio.sleep(30)
            seen["broken"] = meter.report()
            await simulation.gate.stop_all("test")
            seen["stopped"] = meter.report()
            sampling.cancel()
            return seen

    return run_virtual(scenario())


def test_a_plant_without_work_has_no_bottleneck(reports):
    assert reports["idle"].bottleneck is None
    assert [
        (group.name, group.map, group.carriers) for group in reports["idle"].groups if group.idle == 1
    ] == [
        ("agv-1", "L1", 2),
        ("agv-1", "L2", 2),
        (HOIST, None, 1),
    ]


def test_utilisation_is_what_the_machine_really_did(reports):
    worked_s = sum(
        reports["truth"][doing] for doing in (Doing.RUNNING_EMPTY, Doing.RUNNING_LOADED, Doing.HANDLING)
    )
    [hoist] = [group for group in reports["busy"].groups if group.name == HOIST]
    assert hoist.working == pytest.approx(worked_s / 1560, abs=0.03)


def test_the_bottleneck_is_the_busiest_carrier_until_something_stops(reports):
    found = [reports[stage].bottleneck for stage in ("busy", "broken", "stopped")]
    assert [(one.cause, one.name) for one in found] == [
        ("busy", HOIST),
        ("unavailable", HOIST),
        ("dispatch", ""),
    ]
    assert found[0].working > 0.9
