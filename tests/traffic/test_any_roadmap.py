"""Every task ends wherever `haulway check` finds no error: on random roadmaps, and on other people's."""

import asyncio
import random
from itertools import count, islice

import pytest

from haulway.sim.clock import run_virtual
from haulway.site.check import check_site
from haulway.site.load import load_site
from haulway.site.opentcs import import_opentcs
from haulway.site.reach import grounds_of
from haulway.site.writing import site_texts, write_new
from tests.traffic.rig import Yard
from tests.traffic.roadmaps import random_site

BATCH = 20
SOAK = pytest.mark.soak


def is_sound(site):
    return all(problem.severity != "error" for problem in check_site(site))


def all_can_work(site):
    """The rig gives work to every vehicle. Flow gives none to one that starts behind a one-way lane."""
    return all(ground.stations for ground in grounds_of(site, "agv")[0])


def sound_sites(batch):
    sites = ((seed, random_site(seed)) for seed in count(1000 * batch))
    return islice((each for each in sites if is_sound(each[1])), BATCH)


async def carry(site, seed, tasks, upsets=0):
    yard, draw = Yard(site, seed, stall_share=0.05), random.Random(seed)
    yard.carry([draw.sample(list(site.stations), 2) for _ in range(tasks)])
    for _ in range(upsets):
        await asyncio.sleep(draw.uniform(1, 40))
        await draw.choice([stop_all, fall_silent, close_a_lane, restart])(yard, draw)
    await yard.finish()
    assert sum(len(truck.worked) for truck in yard.trucks.values()) == 2 * tasks


async def stop_all(yard, draw):
    for truck in yard.trucks.values():
        truck.mover.halt("was stopped")
        truck.stop(draw.random())
    for truck in yard.trucks.values():
        assert truck.place() == ""


async def fall_silent(yard, draw):
    mover = draw.choice(list(yard.trucks.values())).mover
    mover.halt("is silent")
    await asyncio.sleep(draw.uniform(1, 40))
    mover.resume()


async def close_a_lane(yard, draw):
    yard.traffic.close_lanes("works", edges=[draw.choice(list(yard.site.roadmap.edges))])
    await asyncio.sleep(draw.uniform(1, 40))
    yard.traffic.open_lanes("works")


async def restart(yard, draw):
    yard.restart()


def run_batch(batch, upsets):
    for seed, site in sound_sites(batch):
        try:
            run_virtual(carry(site, seed, 2 * len(site.vehicles) + 4, upsets))
        except AssertionError as failure:
            raise AssertionError(f"roadmap {seed}: {failure}") from failure


@pytest.mark.parametrize("batch", [1, *(pytest.param(batch, marks=SOAK) for batch in range(2, 26))])
def test_random_roadmaps_with_stalls(batch):
    run_batch(batch, upsets=0)


@pytest.mark.parametrize("batch", [32, *(pytest.param(batch, marks=SOAK) for batch in (31, *range(33, 41)))])
def test_random_roadmaps_with_stops_silence_closures_and_restarts(batch):
    run_batch(batch, upsets=6)


def test_no_vehicle_is_pushed_so_close_to_a_silent_one_that_neither_can_ever_turn():
    seed = 36023  # lanes that are driven nose first, with nodes 1.5 m apart
    site = random_site(seed)
    run_virtual(carry(site, seed, 2 * len(site.vehicles) + 4, upsets=6))


@pytest.mark.parametrize(
    ("batch", "sites"), [(1, 2), *(pytest.param(batch, BATCH, marks=SOAK) for batch in range(8))]
)
def test_every_goal_is_reached_with_the_most_vehicles_that_the_check_admits(batch, sites):
    for seed, site in islice(sound_sites(batch), sites):
        while is_sound(fuller := random_site(seed, len(site.vehicles) + 1)) and all_can_work(fuller):
            site = fuller
        run_virtual(carry(site, seed, len(site.vehicles) + 2))


@pytest.mark.parametrize(
    ("model", "vehicles"),
    [
        ("opentcs_Demo-01.xml", 4),
        ("touchmii_kernel_model.xml", 4),
        pytest.param("touchmii_kernel_model.xml", 10, marks=SOAK),
    ],
)
def test_plants_that_were_drawn_for_opentcs(outside_data, tmp_path, model, vehicles):
    imported = import_opentcs(outside_data / "data" / "opentcs" / model, vehicles)
    write_new(tmp_path, site_texts(imported.document, imported.roadmap))
    run_virtual(carry(load_site(tmp_path / "site.toml"), 0, 200))
