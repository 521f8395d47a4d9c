"""Changing a site's numbers by name, and dealing a list anew."""

from collections import Counter

import pytest

from haulway.errors import InputError
from haulway.sim.settings import changed, parse_setting
from haulway.sim.shuffle import shuffled
from haulway.site.campus import Campus
from tests.report.rig import site_of

CAMPUS = Campus(buildings=2, floors=2, batteries=True, links=("conveyors",))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    door = {"name": "gate", "between": ["b1-1-r0", "b1-1-r1"]}
    return site_of(CAMPUS, tmp_path_factory.mktemp("site"), door=[door])


def sizes(site):
    return Counter(
        (site.fleet_of[one].name, site.roadmap.nodes[site.vehicles[one].start].map) for one in site.vehicles
    )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a=3", (3,)),
        ("a = 5, 3,3", (3, 5)),
        ("a=2..8:3,20", (2, 5, 8, 20)),
        ("a=.8..1.1:0.1", (0.8, 0.9, 1, 1.1)),
    ],
)
def test_values_are_lists_and_ranges(text, values):
    assert parse_setting(text) == ("a", values)


@pytest.mark.parametrize(
    "text", ["a", "=3", "a=", "a=x", "a=-1", "a=nan", "a=5..2", "a=1..2:0", "a=1..999999999"]
)
def test_other_values_are_refused(text):
    with pytest.raises(InputError):
        parse_setting(text)


def test_every_kind_of_owner_has_settings_and_the_rest_stays(site):
    values = {
        "hoist-1-1.floor_s": 2.5,
        "speed_m_s": 2,
        "agv-2.battery.driving_h": 3,
        "belt-*.capacity": 7,
        "gate.open_s": 9,
        "flow.debounce_s": 1,
    }
    new = changed(site, list(values.items()))
    assert [lift.floor_s for lift in new.lifts.values()] == [2.5, 5]
    assert [(fleet.speed_m_s, fleet.battery.driving_h) for fleet in new.fleets.values()] == [(2, 8), (2, 3)]
    assert [belt.capacity for belt in new.conveyors.values()] == [7, 7]
    assert (new.doors["gate"].open_s, new.flow.debounce_s) == (9, 1)
    assert new.vehicles == site.vehicles
    trip = "agv-1", "B1_L1_01", "B1_L1_06"
    assert site.times.between_s(*trip) > new.times.between_s(*trip)


def test_one_floor_grows_and_shrinks_alone(site):
    for count in (1, 7):
        new = changed(site, [("agv-1@L2.vehicles", count)])
        assert sizes(new) == {**sizes(site), ("agv-1", "L2"): count}


def test_a_whole_fleet_is_spread_over_its_floors(site):
    assert set(sizes(changed(site, [("vehicles", 2)])).values()) == {1}
    assert set(sizes(changed(site, [("agv-*.vehicles", 12)])).values()) == {6}
    assert set(sizes(changed(site, [("*@*.vehicles", 3)])).values()) == {3}


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("hoist-1-1.flor_s", 3, "did you mean 'hoist-1-1.floor_s'"),
        ("speed_m_s", 0, "speed_m_s: expected 'float' >= 0.01"),
        ("capacity", 1.5, "capacity: expected 'int'"),
        ("low_percent", 90, "must be below"),
        ("vehicles", 2.5, "must be whole"),
        ("agv-1@L1.vehicles", 0, "unreachable"),
        ("agv-1@L1.vehicles", 500, "no room"),
    ],
)
def test_a_site_that_could_not_work_is_refused_with_the_cause(site, name, value, cause):
    with pytest.raises(InputError, match=f"(?s){name}={value}: .*{cause}"):
        changed(site, [(name, value)])


def test_a_seed_deals_the_same_trips_anew_within_each_quarter_hour():
    tasks = CAMPUS.tasks("timed", 100, per_hour=100)

    def load(tasks):
        return Counter((task.release_s // 900, task.source, task.destination) for task in tasks)

    one, other = shuffled(tasks, 0), shuffled(tasks, 1)
    assert shuffled(tasks, 0) == one != other != tasks
    assert load(one) == load(other) == load(tasks)
    assert [(t.id, t.pallet, t.release_s) for t in one] == [(t.id, t.pallet, t.release_s) for t in tasks]
