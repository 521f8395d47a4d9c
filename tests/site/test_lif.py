import json
import math

import pytest

from haulway.errors import InputError
from haulway.site.check import check_layout
from haulway.site.curves import Nurbs
from haulway.site.load import load_layout, load_site
from haulway.site.problems import Problems
from haulway.site.roadmap import EdgeUse
from haulway.site.writing import lif_text
from tests.site.sketch import FLEET_TOML, roadmap, row, write

QUARTER = Nurbs(2, (0, 0, 0, 1, 1, 1), ((3, 0, 1), (3, 3, math.sqrt(0.5)), (0, 3, 1)))
BEND = roadmap(
    {"a": (3, 0), "b": (0, 3)}, "a>b", "A", {"ab": EdgeUse(curve=QUARTER, loaded=False)}, {"a": 1.0}
)
TEXT = lif_text("bend", BEND)


def read(folder, text):
    write(folder, layout_json=text)
    return load_layout(folder / "layout.json", problems := Problems()), problems


def test_a_rational_curve_is_an_exact_circle():
    path = QUARTER.path()
    assert [math.hypot(*point) for point in path.points] == pytest.approx([3] * len(path.points))
    assert path.length_m == pytest.approx(1.5 * math.pi, rel=1e-3)
    assert path.at(0) == pytest.approx((3, 0, math.pi / 2), abs=1e-3)
    assert path.at(path.length_m / 2)[:2] == pytest.approx((3 / math.sqrt(2),) * 2, abs=0.01)


def test_a_written_layout_reads_back(tmp_path):
    assert read(tmp_path, "\ufeff" + TEXT)[0] == BEND


def test_all_official_examples_load_and_survive_being_written(outside_data, tmp_path):
    examples = sorted((outside_data / "data" / "lif").glob("official-*.json"))
    assert len(examples) == 19
    for path in examples:
        layouts = json.loads(path.read_text())["layouts"]
        loaded = load_layout(path, problems := Problems())
        check_layout(path, loaded, problems)
        assert not problems.errors
        for key, found in (("nodes", loaded.nodes), ("edges", loaded.edges), ("stations", loaded.docks)):
            assert len(found) == sum(len(layout.get(key, ())) for layout in layouts)
        assert read(tmp_path, lif_text("again", loaded))[0] == loaded


def test_the_faulty_public_example_is_refused(outside_data):
    with pytest.raises(InputError, match="angles are in radians"):
        load_layout(outside_data / "data" / "lif" / "vdma-lif-example.lif.json", Problems())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"endNodeId":"b"', '"endNodeId":"B"', "edge ab: unknown node 'B'; did you mean 'b'?"),
        ('"nodeId":"b"', '"nodeId":"a"', "node a: two nodes have this id"),
        ('"theta":1.0', '"theta":90', "angles are in radians"),
        ("[0,0,0,1,1,1]", "[0,1,2]", "its trajectory is no curve: it needs 6 knots, not 3"),
        ('"x":0,"y":3}', '"x":"nan","y":3}', "nodePosition.x"),
        ('"nodeId":"b"', '"nodeId":"b",,', "line 4: JSON is malformed"),
        ('"creator":"Haulway"', '"creator":' + "[" * 100_000, "nested far deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_layout_names_the_place(tmp_path, old, new, cause):
    with pytest.raises(InputError) as caught:
        read(tmp_path, TEXT.replace(old, new))
    assert cause in str(caught.value)


def test_a_curve_that_misses_its_nodes_is_never_driven(tmp_path):
    loaded, problems = read(tmp_path, TEXT.replace('"nodePosition":{"x":3', '"nodePosition":{"x":4'))
    assert not loaded.edges["ab"].uses
    assert "misses its nodes by 1.00 m" in problems.found[0].text


def test_layouts_of_two_makers_make_one_site(tmp_path):
    theirs = TEXT.replace('"agv"', '"fork"').replace('"L1"', '"hall"')
    placed = "{ file = 'b.json', x = 10, y = 1, rotation_deg = 90, prefix = 'f:', maps = { hall = 'L1' } }"
    text = f"layout = ['a.json', {placed}]\n{FLEET_TOML}{FLEET_TOML.replace('agv', 'fork')}"
    ours = lif_text("ours", roadmap(row("ab"), "a-b", "A"))
    site = load_site(write(tmp_path, site_toml=text, a_json=ours, b_json=theirs))
    node, (frame,) = site.roadmap.nodes["f:a"], site.roadmap.frames["fork"]
    assert (node.x, node.y, node.uses["fork"].theta) == pytest.approx((10, 4, 1 + math.pi / 2))
    assert site.roadmap.path(site.roadmap.edges["f:ab"], "fork").points[-1] == pytest.approx((7, 1))
    assert frame.to_own(node.x, node.y, node.uses["fork"].theta) == pytest.approx((3, 0, 1))
    assert (node.map, frame.own_map, list(site.roadmap.frames)) == ("L1", "hall", ["fork"])
    assert site.stations["A"].carriers == ("agv", "fork")
    with pytest.raises(InputError, match="give one of the layouts a prefix"):
        load_site(write(tmp_path, site_toml=text.replace("'f:'", "''")))
