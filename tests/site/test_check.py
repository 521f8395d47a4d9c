import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from haulway.site.campus import Campus
from haulway.site.check import check_site
from haulway.site.load import load_site
from haulway.site.plot import plot
from haulway.site.roadmap import EdgeUse
from tests.site.sketch import EXAMPLES, roadmap, row, site_on, write

# A one-way ring a, b, c, f, e, d with spurs g, h, i above it and a tail j, k to the east.
SPOTS = row("abcjk") | row("def", 3) | row("ghi", 6)
RING = "a>b>c>f>e>d>a d-g e-h f-i"
RECOVERY = {"recovery": "local"}


def found(site, severity):
    return "\n".join(problem.text for problem in check_site(site) if problem.severity == severity)


def on_ring(lanes="c-j-k", stations="GK", starts="hi", uses=None, **tables):
    return site_on(roadmap(SPOTS, f"{RING} {lanes}", stations, uses), starts, access=RECOVERY, **tables)


def test_a_sound_site_has_no_problems():
    assert check_site(on_ring()) == []


@pytest.mark.parametrize(
    "name", ["campus/site.toml", "campus/staged.toml", "aisles/site.toml", "conveyors/site.toml"]
)
def test_the_examples_lack_only_someone_to_recover_them(name):
    (problem,) = check_site(load_site(EXAMPLES / name))
    assert (problem.severity, "nobody could recover" in problem.text) == ("warning", True)


@settings(max_examples=15)
@given(
    st.builds(
        Campus,
        buildings=st.integers(1, 4),
        floors=st.integers(1, 3),
        hoists=st.integers(1, 3),
        vehicles=st.integers(1, 9),
        stations=st.integers(2, 9),
        links=st.permutations(["bridge", "corridor", "conveyors"]),
        batteries=st.booleans(),
        seed=st.integers(0, 99),
    )
)
def test_every_generated_campus_is_sound(tmp_path_factory, campus):
    site = load_site(campus.write(tmp_path_factory.mktemp("campus")))
    assert [problem.text for problem in check_site(site) if "recover" not in problem.text] == []
    for load in ("one-way", "head-on", "mixed", "timed"):
        tasks = campus.tasks(load, 20)
        assert {task.source for task in tasks} <= site.stations.keys() - {task.destination for task in tasks}
        assert {task.destination for task in tasks} <= site.stations.keys()


NO_TURN = EdgeUse(orientation=0.0, rotation_at_end="NONE")


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        (lambda: on_ring("c-j k>j"), "station K: unreachable: no vehicle of agv can drive there and back"),
        (lambda: on_ring("c>j-k"), "station K: one-way trap"),
        (lambda: on_ring(uses={"jk": NO_TURN, "kj": NO_TURN}), "station K: one-way trap"),
        (lambda: on_ring("c>j-k", "GH", "i"), "no way leads back from the parking places or chargers k"),
        (lambda: on_ring("c>j>k", "GH", "ij"), "vehicle v2: one-way trap: it gets stuck from j"),
        (
            lambda: on_ring(uses=dict.fromkeys(["jk", "kj"], EdgeUse(loaded=False))),
            "no pallet can be carried",
        ),
        (lambda: on_ring(starts=""), "station G: unreachable"),
        (lambda: on_ring(starts="abcdefghijk"), "no place to rest: 11 vehicles share room for 11"),
        (lambda: on_ring(starts="abcdefghi"), "no place to rest: clearing the single track from c to k"),
        (lambda: site_on(roadmap(row("abcde"), "a-b-c-d-e", "AE"), "bd"), "none can pass another"),
        (
            lambda: site_on(roadmap(row("abcde") | {"f": (6, 1)}, "a-b-c-d-e c-f", "AE"), "bd"),
            "none can pass",
        ),
        (lambda: on_ring(fleet={"width_m": 3.5}), "they start too close together, on h and i"),
        (
            lambda: site_on(roadmap(row("abcde") | {"s": (6, 1.2)}, "a-b-c-d-e c-s", "AE"), "cs"),
            "they start too close together, on c and s",
        ),
        (
            lambda: site_on(
                roadmap(
                    row("abcde") | {"s": (6, 3), "x": (12, 1.5), "y": (12, -1.5)}, "a-b-c-d-e c-s x-e-y", "AS"
                ),
                "xy",
            ),
            "too close together for either to turn on e",
        ),
        (lambda: on_ring(fleet={"battery": {}}), "can get to no charger"),
        (lambda: on_ring(stations=""), "it has no stations"),
        (
            lambda: on_ring(
                stations="GHK",
                uses={"jk": EdgeUse(loaded=False)},
                via=[{"from": ["G"], "to": ["H"], "station": "K"}],
            ),
            "[[via]] 1: no pallet can get to K from G",
        ),
    ],
)
def test_what_can_never_work_is_an_error(site, cause):
    assert cause in found(site(), "error")


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        (lambda: on_ring(starts="hia"), "3 vehicles have 2 parking places"),
        (lambda: on_ring(starts="hiabc"), "5 vehicles crowd 11 places"),
        (lambda: on_ring(stations="GB"), "blocks a through lane while it picks or drops at B"),
        (lambda: on_ring("c>j>k", "GH", "i"), "no way leads back from the nodes j, k"),
        (lambda: on_ring("j-k", "GH", "i"), "no vehicle can get to the nodes j, k"),
        (lambda: on_ring(stations="GHK", uses={"kj": EdgeUse(loaded=False)}), "pallets go only to K"),
        (lambda: site_on(roadmap(SPOTS | {"k": (40, 0)}, RING + " c-j-k", "GK"), "hi"), "single tracks"),
    ],
)
def test_what_is_slow_or_odd_is_only_a_warning(site, cause):
    assert cause in found(site(), "warning")
    assert found(site(), "error") == ""


def test_a_vehicle_may_start_on_a_lane_that_only_leads_in():
    assert found(on_ring("k>j>c", "GH", "ki"), "error") == ""


def test_the_drawing_marks_a_problem_and_keeps_names_as_text():
    site = on_ring(
        "c>j-k",
        "GH",
        fleet={"vehicles": [{"serial": "v", "start": "h"}]},
        station=[{"name": "<b>&", "nodes": ["k"]}],
    )
    picture = ElementTree.fromstring(plot(site.roadmap, check_site(site), site))
    circles = {"".join(each.itertext()): each for each in picture.findall("{*}circle")}
    (mark,) = (each for title, each in circles.items() if "station <b>&: one-way trap" in title)
    assert (mark.get("class"), mark.get("cx")) == ("error", circles["station <b>&"].get("cx"))


def test_vehicles_without_a_start_are_spread_over_all_floors_and_kept_apart(tmp_path):
    text = re.sub(r', start = "[^"]*"', "", (EXAMPLES / "campus" / "site.toml").read_text())
    layout = (EXAMPLES / "campus" / "layout.lif.json").read_text()
    (tmp_path / "layout.lif.json").write_text(layout)
    assert found(load_site(write(tmp_path, site_toml=text)), "error") == ""
    dense = roadmap(row("abcdefgh", pitch_m=0.5), "a-b-c-d-e-f-g-h", "AH")
    site = site_on(dense, fleet={"vehicles": [{"serial": name} for name in "uvw"]})
    assert [vehicle.start for vehicle in site.vehicles.values()] == ["b", "f", None]
    assert "vehicle w: no place to rest" in found(site, "error")
