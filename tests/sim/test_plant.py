"""The simulated plant's own rules: its people, its trace, and its checks."""

import asyncio
import io
import json
from functools import partial

import pytest

from haulway.errors import InputError
from haulway.sim.clock import run_virtual
from haulway.sim.people import People
from haulway.sim.plant import Obstacle, Plant
from haulway.sim.shared import JoinedPlant, LonePlant, serve_guest
from haulway.sim.trace import Trace
from tests.conftest import free_port
from tests.plc.rig import SITE
from tests.vendors.rig import fleet_text, site_from


def test_people_place_pallets_in_file_order_once_released_and_never_into_a_transfer():
    async def main():
        plant = Plant(site_from(SITE), Trace(out := io.StringIO()))
        plant.add_carrier("hoist")
        people = People(plant)
        people.expect_all(
            [("late", "L1", "L2", 50), ("A", "L1", "L2", 0), ("B", "L1", "L2", 0), ("C", "L2", "L3", 25)]
        )
        for places, wait_s in ((("L1", "hoist"), 10), (("hoist", "L2"), 10)):
            await asyncio.sleep(wait_s / 2)
            transfer = plant.begin_transfer(*places)
            await asyncio.sleep(wait_s)
            plant.finish(transfer)
        await asyncio.sleep(100)
        assert (people.delivered, people.makespan_s, people.waiting_at("L1")) == (1, 30, 1)
        return [tuple(json.loads(line).values()) for line in out.getvalue().splitlines()]

    assert run_virtual(main()) == [
        (0, "A", "L1"),
        (15, "A", "hoist"),
        (15, "B", "L1"),
        (30, "A", "L2"),
        (30, "A", None),
        (30, "C", "L2"),
    ]


def test_a_trace_has_a_pose_every_half_second_of_motion_and_none_at_rest():
    trace = Trace(out := io.StringIO())
    trace.pose(0.2, "v", "L1", lambda t: (t, 0, 0), moving=True)
    trace.pallet(1.2, 'P"1', "v")
    trace.pose(1.7, "v", "L1", lambda t: (1.7, 0, 0), moving=False)
    trace.end(60)
    rows = [json.loads(line) for line in out.getvalue().splitlines()]
    assert [(row["t"], row.get("x", row.get("pallet"))) for row in rows] == [
        (0.2, 0.2),
        (0.5, 0.5),
        (1, 1),
        (1.2, 'P"1'),
        (1.5, 1.5),
        (1.7, 1.7),
    ]


def test_an_obstacle_is_a_violation_unless_a_person_caused_it():
    async def main():
        plant = Plant(site_from(SITE))
        for name in ("one", "two"):
            plant.add_carrier(name)
            plant.put_by_hand(name.upper(), name)
        plant.put_by_hand("X", "L2")
        assert plant.begin_transfer("one", "L2") is Obstacle.NO_ROOM
        assert not plant.checks.violations
        plant.finish(plant.begin_transfer("one", "L1"))
        assert plant.begin_transfer("two", "L1") is Obstacle.NO_ROOM
        assert plant.begin_transfer("L3", "one") is Obstacle.NO_PALLET
        plant.checks.stop_confirmed(["one"])
        plant.begin_transfer("L1", "one")
        assert [violation.kind for violation in plant.checks.violations] == ["occupied", "twice", "stop"]

    run_virtual(main())


def test_a_lone_plant_has_a_pallet_and_room_everywhere():
    async def main():
        plant = LonePlant(site_from(SITE))
        plant.add_carrier("robot")
        for _ in range(2):
            plant.finish(plant.begin_transfer("L1", "robot"))
            assert plant.begin_transfer("L1", "robot") is Obstacle.NO_ROOM
            plant.finish(plant.begin_transfer("robot", "L2"))
        assert plant.begin_transfer("robot", "L2") is Obstacle.NO_PALLET
        assert not plant.where

    run_virtual(main())


def test_a_joined_plant_moves_the_shared_pallets_and_what_it_leaves_half_done_is_undone():
    site, port = site_from(SITE), free_port()

    async def guest():
        with pytest.raises(InputError, match="does not run"):
            JoinedPlant(site_from(fleet_text("http")), "127.0.0.1", port)
        plant = JoinedPlant(site, "127.0.0.1", port)
        plant.add_carrier("robot")
        assert plant.begin_transfer("L3", "robot") is Obstacle.NO_PALLET
        plant.finish(plant.begin_transfer("L1", "robot"))
        assert plant.pallet_on("robot") == "A"
        plant.keep_clear("L2", True)
        plant.begin_transfer("robot", "L2")
        plant.close()

    async def main():
        plant = Plant(site)
        plant.put_by_hand("A", "L1")
        async with (
            await asyncio.start_server(partial(serve_guest, plant), "127.0.0.1", port),
            asyncio.timeout(60),
        ):
            await asyncio.to_thread(asyncio.run, guest())
            while not plant.open_to_people("L2"):
                await asyncio.sleep(0.01)
        assert plant.where == {"A": "robot"}
        assert [violation.kind for violation in plant.checks.violations] == ["twice"]

    asyncio.run(main())
