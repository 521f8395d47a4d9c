import math
import tomllib
from datetime import date

import jsonschema
import pytest

from haulway.errors import InputError
from haulway.site.load import load_site
from haulway.site.problems import unknown
from haulway.site.site_file import json_schema
from tests.site.sketch import EXAMPLES, FLEET_TOML, roadmap, row, site_on, write

CAMPUS = f"layout = '{EXAMPLES / 'campus' / 'layout.lif.json'}'\n" + (
    (EXAMPLES / "campus" / "site.toml").read_text().replace('layout = "layout.lif.json"', "")
)
VENDORS = """
[[fleet]]
name = "hik"
driver = "hikrobot"
stations = ["A1", "A2", "A_LIFT"]
travel_s = 50
trips = [{ from = ["A1"], to = ["*_LIFT"], travel_s = 20 }]
[[fleet]]
name = "seer"
driver = "seer"
stations = ["B1", "B_END"]
[[lift]]
name = "hoist"
driver = "http"
stations = ["A_LIFT", "B_LIFT"]
transfer_s = 10
start_stop_s = 4
floor_s = 5
[[conveyor]]
name = "belt"
from = "B_LIFT"
to = "B_END"
capacity = 2
travel_s = 30
"""


def refusal(folder, text, **others):
    with pytest.raises(InputError) as caught:
        load_site(write(folder, site_toml=text, **others))
    return str(caught.value)


def test_the_campus_has_its_hand_overs_landings_and_parking_places():
    site = load_site(EXAMPLES / "campus" / "staged.toml")
    assert (len(site.stations), len(site.vehicles), site.maps) == (121, 41, ("L1", "L2", "L3", "L4", "L5"))
    bridge, landing = site.stations["BRIDGE_13_14"], site.stations["15#_L2_HOIST"]
    assert (bridge.carriers, bridge.landing, bridge.x) == (("agv-13", "agv-14"), False, 39)
    assert (landing.carriers, landing.landing) == (("agv-14", "agv-15", "hoist-15"), True)
    assert site.docks("agv-14", "BRIDGE_13_14") == ("14-bridge-1",)
    assert "15-2-w6" in site.parking["agv-14"] and "15-2-p0" not in site.parking["agv-14"]
    assert site.compulsory_stops("13#_L1_02", "15#_L4_05") == ("14#_L2_01", "15#_L2_01")
    assert site.lifts["hoist-13"].ride_s("13#_L4_HOIST", "13#_L1_HOIST") == 19


def test_every_faulty_table_is_named_in_one_go(tmp_path):
    text = CAMPUS.replace("speed_m_s", "speed_ms", 1).replace("floor_s = 5", "floor_s = -5", 1)
    text = text.replace("buffer = true", 'sensing = "rfid"', 1).replace(
        'serial = "14-1a", start', 'serial = "x", strat'
    )
    message = refusal(tmp_path, "no_parkin = []\n" + text)
    for line in (
        "site.toml: unknown key 'no_parkin'; did you mean 'no_parking'?",
        "site.toml, [[fleet]] agv-13: unknown key 'speed_ms'; did you mean 'speed_m_s'?",
        "[[fleet]] agv-14, vehicles x: unknown key 'strat'; did you mean 'start'?",
        "[[lift]] hoist-13: floor_s: expected 'float' >= 0",
        "[[station]] 13#_L2_01: sensing must be one of",
    ):
        assert line in message


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            '"13#_L3_HOIST"',
            '"13#_L3_HOSIT"',
            "[[lift]] hoist-13: unknown station '13#_L3_HOSIT'; did you mean",
        ),
        ('name = "13#_L2_01"', 'name = "13#_L2_1"', "unknown station '13#_L2_1'"),
        ('"agv-13"', '"agv13"', "unknown vehicleTypeId 'agv13'; did you mean 'agv-13'?"),
        ('"13-1-p1"', '"13-1-p0"', "it starts on 13-1-p0, and so does 13-1a"),
        ('"13-1-p1"', '"14-1-00"', "which its fleet may not use"),
        ('"13-1b"', '"hoist-13"', "the name 'hoist-13' stands 2 times"),
        ('"vda5050"', '"VDA 5050"', "a fleet on the roadmap needs 'vda5050'"),
        ("speed_m_s = 1.2", "speed_m_s = nan", "speed_m_s: expected 'float'"),
        ("speed_m_s = 1.2", "speed_m_s = 1,2", "not valid TOML"),
        ("layout.lif.json", "missing.json", "missing.json: No such file"),
        ("[[lift]]", "[[via]]\nfrom = ['31#*']\nto = ['*']\nstation = '14#_L2_01'\n[[lift]]", "'31#*'"),
        ("[[lift]]", "[[area]]\nname = 'x'\nrectangle = [-9, -9, -8, -8]\n[[lift]]", "nothing lies in it"),
        ("[[lift]]", "[[door]]\nname = 'x'\nbetween = ['13-1-00', '13-1-05']\n[[lift]]", "crosses no edge"),
        ("[[lift]]", "[[stop_input]]\nname = 'fire'\narea = 'x'\n[[lift]]", "unknown area 'x'"),
        ("[[lift]]", "[[cell]]\nname = 'x'\n[[lift]]", "it needs `address`"),
        ("[[lift]]", "[[map]]\nname = 'L1'\nimage = 'x.png'\nwidth_m = 9\n[[lift]]", "there is no file"),
    ],
)
def test_a_slip_is_an_error(tmp_path, old, new, cause):
    assert cause in refusal(tmp_path, CAMPUS.replace(old, new, 1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = " + "[" * 40 + "]" * 40, "nested deeper"),
        ("a = " + "[" * 100_000, "nested deeper"),
        ("a." * 100_000 + "a = 1", "nested deeper"),
        ("#" * (9 << 20), "larger than the limit of 8 MiB"),
        ('\nname = "仓库"'.encode("gb18030"), "line 2: the text is not UTF-8"),
    ],
    ids=["deep", "very deep", "dotted", "large", "encoding"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, text, cause):
    assert cause in refusal(tmp_path, text)


def test_a_site_of_vendor_fleets_needs_no_layout(tmp_path):
    site = load_site(write(tmp_path, site_toml="\ufeff" + VENDORS.replace("\n", "\r\n")))
    assert site.stations["B_LIFT"].carriers == ("hoist", "belt")
    times = [site.times.between_s("hik", a, b) for a, b in (("A_LIFT", "A1"), ("A1", "A2"), ("A1", "B1"))]
    assert times == [20, 50, math.inf]


def test_an_area_takes_in_its_stations_lifts_and_doors(tmp_path):
    extra = """
        [[area]]
        name = "13 upstairs"
        maps = ["L[2-5]"]
        rectangle = [38, 20, -5, -5]
        [[door]]
        name = "gate"
        between = ["13-bridge-0", "13-2-12"]
        [[station]]
        name = "14#_L1_0*"
        sensing = "none"
    """
    site = load_site(write(tmp_path, site_toml=CAMPUS + extra))
    area = site.areas["13 upstairs"]
    assert area.devices == ("hoist-13", "gate")
    assert {name[:6] for name in area.stations} == {"13#_L2", "13#_L3", "13#_L4", "13#_L5", "BRIDGE"}
    assert site.doors["gate"].edges == ("13-bridge-0>13-2-12", "13-2-12>13-bridge-0")
    assert [site.stations[name].sensing for name in ("14#_L1_02", "14#_L1_HOIST")] == ["none", "reader"]


def test_dead_ends_are_parking_places_unless_barred():
    spurs = roadmap(row("abc") | row("def", 3), "a-b-c a-d b-e c-f", "D")
    assert site_on(spurs).parking["agv"] == ("e", "f")
    site = site_on(spurs, fleet={"vehicles": [{"serial": "v"}]}, no_parking=["[e]"], parking=["c"])
    assert site.parking["agv"] == ("c", "f")
    assert (site.vehicles["v"].start, site.vehicles["v"].start_deg) == ("c", 180)


def test_a_roadmap_and_signals_come_from_spreadsheets(tmp_path):
    tables = "".join(f'{name} = ".\\\\{name}.csv"\n' for name in ("nodes", "lanes", "stations", "signals"))
    files = {
        "nodes_csv": "Node;X;Y;Name\n01;0;0;door\n02;4,5;0;\n03;4,5;3;\n",
        "lanes_csv": "from;to;two way;speed_m_s\n01;02;x;0,5\n02;03;;\n",
        "stations_csv": "接驳位,nodes,buffer\n仓1,01,yes\n仓2,02|03,\n".encode("gb18030"),
        "signals_csv": "device,signal,address,invert\n仓1,occupied,hr:30000.1,yes\n".encode("gb18030"),
    }
    text = f"[tables]\n{tables}{FLEET_TOML}[[plc]]\nname = 'main'\ndefault_map = true\n"
    assert "--encoding" in refusal(tmp_path, text, **files)
    site = load_site(tmp_path / "site.toml", encoding="gb18030")
    assert site.roadmap.nodes["02"].x == 4.5
    speeds = {name: edge.uses["agv"].max_speed_m_s for name, edge in site.roadmap.edges.items()}
    assert speeds == {"01>02": 0.5, "02>01": 0.5, "02>03": None}
    assert (site.stations["仓1"].buffer, site.stations["仓2"].nodes) == (True, ("02", "03"))
    assert (site.signals[0].device, site.signals[0].invert) == ("仓1", True)

    files |= {
        "stations_csv": "station,nodes\nS,01\n",
        "signals_csv": "device,signal,address\nS,occupied,zz\n",
    }
    assert "signals.csv, row 2, column address" in refusal(tmp_path, text, **files)
    files["nodes_csv"] = files["nodes_csv"].replace("01;0", "01;west")
    assert refusal(tmp_path, text, **files).endswith("nodes.csv, row 2, column X: 'west' is not a number")


def test_the_schema_accepts_real_sites_and_refuses_a_slip():
    validator = jsonschema.Draft202012Validator(json_schema())
    validator.check_schema(json_schema())
    for text in (VENDORS, *(path.read_text() for path in EXAMPLES.glob("*/site.toml"))):
        validator.validate(tomllib.loads(text))
    assert not validator.is_valid(tomllib.loads(CAMPUS.replace("speed_m_s", "speed")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('name =\xa0"x"', "no-break space"),
        ("name = \u201cx\u201d", "quotation mark"),
        ('name = "x"\rparking = []', "carriage"),
    ],
)
def test_a_character_that_only_looks_like_toml_is_named(tmp_path, text, cause):
    (tmp_path / "site.toml").write_bytes(text.encode())
    with pytest.raises(InputError, match=cause):
        load_site(tmp_path / "site.toml")


def test_a_name_that_only_looks_like_a_known_one_is_told_apart():
    assert "accents are encoded differently" in unknown("station", "U\u0308bergabe", ["\u00dcbergabe"])


@pytest.mark.parametrize("value", [date(2027, 1, 4), [{"height": math.nan}]])
def test_action_parameters_that_no_order_could_carry_are_refused(value):
    with pytest.raises(InputError, match="agv: action_parameters holds"):
        site_on(roadmap(row("ab"), "a-b", "AB"), "a", {"action_parameters": {"key": value}})
