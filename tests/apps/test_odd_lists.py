"""Lists and sites of kinds that the examples do not have, through the whole simulation."""

import asyncio
import io
import json
import math
from itertools import pairwise

import pytest

from haulway.apps.faults.drill import Drill
from haulway.apps.sim import Simulation
from haulway.errors import InputError, RefusedError
from haulway.flow.network import Network
from haulway.sim.clock import run_virtual
from haulway.site.check import check_site
from haulway.site.load import load_site
from haulway.site.roadmap import Action, EdgeUse
from haulway.site.task_list import ListedTask
from tests.apps.rig import DRILL
from tests.site.sketch import roadmap, row, site_on

A, B, C, UP, LANDING = "B1_L1_01", "B1_L1_02", "B1_L1_BUFFER", "B1_L2_01", "B1_L1_HOIST1"


def drill_with(folder, more=""):
    (folder / "layout.lif.json").write_bytes(DRILL.with_name("layout.lif.json").read_bytes())
    (folder / "site.toml").write_text(DRILL.read_text() + more)
    return load_site(folder / "site.toml")


def vias(*stations):
    return "".join(f'[[via]]\nstation = "{name}"\nfrom = ["*"]\nto = ["*"]\n' for name in stations)


def stops_made(site, rows):
    """By pallet, the stations that it stood on."""
    stops = {}

    def note(move):
        if move.destination in site.stations:
            stops.setdefault(move.pallet, []).append(move.destination)

    async def main():
        with Simulation(site, [ListedTask(f"T{at}", *one) for at, one in enumerate(rows)]) as simulation:
            simulation.plant.plant.on_move.append(note)
            return await simulation.run()

    outcome = run_virtual(main())
    assert outcome.succeeded, outcome
    return stops


def test_a_pallet_serves_its_tasks_in_the_order_of_their_release(tmp_path):
    rows = [("X", A, B, 0), ("P", A, B, 0), ("P", A, C, 20), ("P", C, B, 10), ("Y", A, B, 30)]
    assert stops_made(drill_with(tmp_path), rows)["P"] == [A, B, C, B, A, C]


def test_pallets_without_a_reader_reach_their_own_destinations_from_a_list_that_is_not_in_time_order(
    tmp_path,
):
    site = drill_with(tmp_path, f'[[station]]\nname = "{A}"\nsensing = "sensor"\n')
    stops = stops_made(site, [("X", A, B, 0), ("Y", A, B, 4), ("Z", A, C, 2)])
    assert stops == {"X": [A, B], "Y": [A, B], "Z": [A, C]}


@pytest.mark.parametrize(
    ("due", "made"), [((C, C), [A, C, B]), ((A, C, B), [A, C, B]), ((C, A), [A, C, A, B])]
)
def test_compulsory_stops_are_made_in_order_and_not_twice_in_a_row(tmp_path, due, made):
    assert stops_made(drill_with(tmp_path, vias(*due)), [("P", A, B)]) == {"P": made}


@pytest.mark.parametrize(("due", "destination"), [((B, C), B), ((UP,), LANDING)])
def test_a_task_that_would_pass_its_destination_on_the_way_to_a_stop_is_refused(tmp_path, due, destination):
    with pytest.raises(RefusedError, match=f"compulsory stops .* without passing {destination}"):
        Network(drill_with(tmp_path, vias(*due))).fastest(A, destination)


def test_a_vehicle_that_loses_power_just_short_of_a_corner_does_not_jump_onto_it():
    async def main():
        with Simulation(load_site(DRILL), [ListedTask("T", "P", UP, "B1_L2_02")], trace=trace) as simulation:
            vehicle = simulation.plant.floor.vehicles["1-2-1"]
            body = vehicle.body

            def nearly_there():
                piece = body.pieces[0] if body.driving else None
                left_m = piece and math.dist(piece.at(piece.length_m)[:2], body.locate()[:2])
                return piece and not body.rolls_on() and 0.03 < left_m < 0.08

            await simulation.until(nearly_there, step_s=0.02)
            vehicle.power_off()
            await asyncio.sleep(5)
            vehicle.power_on(simulation.broker.link("1-2-1"))
            assert (await simulation.run()).succeeded

    trace = io.StringIO()
    run_virtual(main())
    poses = [one for one in map(json.loads, trace.getvalue().splitlines()) if one.get("vehicle") == "1-2-1"]
    for one, other in pairwise(poses):
        assert other["t"] - one["t"] < 0.51 or (one["x"], one["y"]) == (other["x"], other["y"])


def test_the_operator_settles_a_pallet_that_was_picked_under_the_tag_of_the_next():
    async def main():
        tasks = [ListedTask("T1", "P1", A, B), ListedTask("T2", "P2", A, B)]
        with Drill(load_site(DRILL), tasks, seed=0) as drill:
            drill.plant.hardware.sensors[A].misread("P2")
            return await Simulation.run(drill)

    outcome = run_virtual(main())
    assert (outcome.delivered, outcome.waiting) == (2, {})


def test_a_simulated_vehicle_does_an_action_that_only_its_makers_vehicles_have():
    beep = EdgeUse(actions=(Action("LOWER_FORK_AND_BEEP", "SOFT", "REQUIRED"),))
    site = site_on(roadmap(row("abc"), "a-b-c", "AC", uses={"bc": beep}), "a")
    assert stops_made(site, [("P", "A", "C")]) == {"P": ["A", "C"]}


@pytest.mark.parametrize("use", [EdgeUse(math.pi / 2), EdgeUse(1.0, "GLOBAL")])
def test_a_layout_for_vehicles_that_drive_sideways_is_not_simulated(use):
    site = site_on(roadmap(row("abc"), "a-b-c", "AC", uses={"bc": use}), "a")
    assert any("cannot be simulated" in problem.text for problem in check_site(site))
    with pytest.raises(InputError, match=r"fleet agv: .* sideways on bc"):
        stops_made(site, [("P", "A", "C")])
