"""The report's figures, on sites that were built to have one known limit."""

from pathlib import Path

import numpy as np
import pytest

import haulway
from haulway.apps.sim import read_routable_tasks
from haulway.apps.vary import record
from haulway.sim.activity import Doing
from haulway.sim.report import replay
from haulway.sim.report.congestion import congestion
from haulway.sim.report.figures import figures
from haulway.sim.report.usage import usages
from haulway.sim.settings import changed
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.task_list import ListedTask
from tests.report.rig import HALL, TOWER, TWO_HALLS, site_of, upstairs

SLOW_HOIST = [("floor_s", 60)]


def measured(site, tasks, values=()):
    outcome, run = record(changed(site, values), tasks)
    assert outcome.succeeded
    found = figures(run, tasks)
    assert found.pallets_per_hour == outcome.pallets_per_hour <= found.ceiling_per_hour
    return run, found.bottleneck


def test_a_slow_hoist_is_named_and_its_share_is_its_cycle(tmp_path):
    run, limit = measured(site_of(TOWER, tmp_path), upstairs(10), SLOW_HOIST)
    assert (limit.kind, limit.name) == ("lift", "hoist-1-1")
    work_s = 10 * 2 * 10 + 19 * (4 + 60)  # two transfers a pallet, ten rides up and nine down
    assert usages(run)[0].share == pytest.approx(work_s / run.end_s)
    assert (
        limit.sentence
        == f"The bottleneck is hoist-1-1: it works {work_s / run.end_s:.0%} of the time, and carries 10 pallets."
    )
    found = congestion(run)
    assert max(found.queued_s, key=found.queued_s.get) == "B1_L1_HOIST1"
    waits = [one for serial in run.tracks for one in run.spans[serial] if one.doing is Doing.WAITING_LOADED]
    assert sum(found.queued_s.values()) == pytest.approx(sum(one.end_s - one.start_s for one in waits))
    assert run.site.roadmap.nodes[max(found.stood_s, key=found.stood_s.get)].map == "L1"


def test_the_floor_that_is_short_of_vehicles_is_named(tmp_path):
    _, limit = measured(site_of(TOWER, tmp_path), upstairs(10), [("agv-1@L2.vehicles", 1)])
    assert (limit.kind, limit.name) == ("vehicles", "agv-1 on L2")


def test_a_bridge_is_named_although_the_ceiling_knows_only_carriers(tmp_path):
    tasks = TWO_HALLS.tasks("one-way", 16)
    _, limit = measured(site_of(TWO_HALLS, tmp_path), tasks, [("pick_s", 30), ("drop_s", 30)])
    assert (limit.kind, limit.name) == ("hand-over", "BRIDGE_1_2")


def test_a_bridge_between_vendors_fleets_is_named():
    folder = Path(haulway.__file__).parent / "examples" / "vendors"
    site = load_site(folder / "site.toml")
    _, limit = measured(site, read_routable_tasks(folder / "head-on.csv", site)[:12])
    assert limit.name == "BRIDGE_13_14"


def test_one_dock_for_all_goods_is_named(tmp_path):
    tasks = [ListedTask(f"T{at}", f"P{at}", "B1_L1_01", f"B1_L1_0{5 + at % 4}") for at in range(12)]
    _, limit = measured(site_of(HALL, tmp_path), tasks, [("pick_s", 60)])
    assert (limit.kind, limit.name) == ("station", "B1_L1_01")


def test_a_slow_conveyor_is_named(tmp_path):
    campus = Campus(buildings=2, floors=1, vehicles=1, links=("conveyors",))
    values = [("belt-1-2.capacity", 1), ("belt-1-2.travel_s", 300)]
    _, limit = measured(site_of(campus, tmp_path), campus.tasks("one-way", 6), values)
    assert (limit.kind, limit.name) == ("conveyor", "belt-1-2")


def test_a_light_load_has_no_bottleneck_and_no_congestion(tmp_path):
    run, limit = measured(site_of(TOWER, tmp_path), upstairs(4, every_s=600), SLOW_HOIST)
    assert limit.kind == "light"
    assert sum(congestion(run).stood_s.values()) < 10
    assert congestion(run).passes["b1-1-r2", "b1-1-s1"] == 4  # in and out, for two pallets


def test_a_short_list_released_at_once_is_no_light_load(tmp_path):
    _, limit = measured(site_of(TOWER, tmp_path), upstairs(1))
    assert limit.kind == "spread"


def test_a_pause_between_two_waves_does_not_hide_the_bottleneck(tmp_path):
    tasks = [
        ListedTask(one.id, one.pallet, one.source, one.destination, at // 10 * 20_000)
        for at, one in enumerate(upstairs(20))
    ]
    _, limit = measured(site_of(TOWER, tmp_path), tasks, SLOW_HOIST)
    assert limit.name == "hoist-1-1"


def test_a_thinned_track_stays_near_the_true_one_at_every_time(tmp_path):
    _, run = record(site_of(TOWER, tmp_path), upstairs(4))
    for track in run.tracks.values():
        kept = replay.thinned(track, 0.25)
        drawn = np.column_stack([np.interp(track[:, 0], kept[:, 0], kept[:, at]) for at in (1, 2, 3)])
        assert np.abs(drawn - track[:, 1:]).max() <= 0.25
        assert len(kept) <= max(len(track) / 3, 2)
