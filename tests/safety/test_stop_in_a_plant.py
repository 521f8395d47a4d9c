"""StopAll in a whole simulated plant: everything stands, stays so until a person resumes, and then carries on."""

import asyncio
import math
from pathlib import Path

import pytest

import haulway
from haulway.apps.sim import Simulation
from haulway.safety import Phase, Scope
from haulway.site.load import load_site
from haulway.site.task_list import read_task_list
from tests.safety.rig import virtual

DRILL = Path(haulway.__file__).parent / "examples" / "drill"


def between_nodes(plant, loaded):
    carrying = set(plant.plant.where.values())
    return any(
        (name in carrying) == loaded
        and vehicle.body.driving
        and abs(vehicle.body.velocity().forward_m_s) > 0.5
        for name, vehicle in plant.floor.vehicles.items()
    )


def between_floors(plant, loaded):
    carrying = set(plant.plant.where.values())
    return any(
        (name in carrying) == loaded and math.isclose(lift.height() % 1, 0.5, abs_tol=0.2)
        for name, lift in plant.hardware.lifts.items()
    )


def in_a_transfer(plant, loaded):
    carrying = set(plant.plant.where.values())
    names = (*plant.floor.vehicles, *plant.hardware.lifts)
    return any((name in carrying) == loaded and plant.plant.in_transfer(name) for name in names)


def places(plant):
    poses = [vehicle.body.locate() for vehicle in plant.floor.vehicles.values()]
    return poses, [lift.height() for lift in plant.hardware.lifts.values()]


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("moment", [between_nodes, between_floors, in_a_transfer])
@virtual
async def test_every_pallet_arrives_after_stop_all_and_a_resume(moment, loaded):
    site = load_site(DRILL / "site.toml")
    with Simulation(site, read_task_list(DRILL / "tasks.csv", site)[:6]) as simulation:
        plant = simulation.plant
        await simulation.until(lambda: moment(plant, loaded))
        report = await simulation.gate.stop_all("ann")
        schedulers = [target.name for target in report.targets if target.phase is Phase.SCHEDULER]
        assert report.proved and schedulers == ["pallet dispatch", "traffic control"]
        stood = places(plant)
        assert moment is not between_floors or moment(plant, loaded)
        await asyncio.sleep(600)
        assert places(plant) == stood
        await simulation.gate.resume("ann")
        outcome = await simulation.run()
    assert (outcome.delivered, outcome.violations, outcome.waiting, outcome.alarms) == (6, [], {}, [])


@virtual
async def test_the_stop_of_an_area_takes_in_a_vehicle_that_entered_after_its_devices_were_listed():
    site = load_site(DRILL / "site.toml")
    with Simulation(site, read_task_list(DRILL / "tasks.csv", site)[:6]) as simulation:
        gate, vehicles = simulation.gate, simulation.plant.floor.vehicles
        await simulation.until(lambda: between_nodes(simulation.plant, True))
        area, listed, late = next(
            (area, simulation.control.devices_in(area), serial)
            for area in site.areas
            for serial in simulation.control.devices_in(area)
            if serial in vehicles and vehicles[serial].body.driving
        )
        report = await gate.stop_all(
            "ann", "fire", Scope(area, tuple(name for name in listed if name != late))
        )
        assert report.proved and gate.devices[late].hold and not vehicles[late].body.velocity().moves
        await gate.resume("ann", area)
        outcome = await simulation.run()
    assert (outcome.delivered, outcome.violations, outcome.alarms) == (6, [], [])
