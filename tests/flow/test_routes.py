import json
import subprocess
import sys
from importlib.resources import files

import pytest

from haulway.errors import RefusedError
from haulway.flow.network import Network
from haulway.site.campus import Campus
from haulway.site.load import load_site

CAMPUS = files("haulway") / "examples" / "campus"


def stops_of(route):
    return [route[0].source, *(hop.destination for hop in route)]


def haulway_route(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "haulway", "route", *map(str, arguments)], capture_output=True, text=True
    )


def test_every_reference_route_of_the_campus_is_the_one_chosen(outside_data):
    folder = outside_data / "sites" / "campus"
    networks = {name: Network(load_site(folder / name)) for name in ("site.toml", "staged.toml")}
    for expected in json.loads((folder / "routes.json").read_text()):
        stops = expected["stops"]
        assert stops_of(networks[expected["site"]].fastest(stops[0], stops[-1])) == stops


def test_the_command_prints_the_legs_as_json():
    result = haulway_route(CAMPUS / "site.toml", "14#_L1_01", "14#_L2_03", "--json")
    assert json.loads(result.stdout)["legs"] == [
        {"carrier": "agv-14", "from": "14#_L1_01", "to": "14#_L1_HOIST"},
        {"carrier": "hoist-14", "from": "14#_L1_HOIST", "to": "14#_L2_HOIST"},
        {"carrier": "agv-14", "from": "14#_L2_HOIST", "to": "14#_L2_03"},
    ]


def test_the_command_suggests_the_station_that_was_meant():
    result = haulway_route(CAMPUS / "site.toml", "14_L1_01", "14#_L2_03")
    assert result.returncode == 2
    assert "did you mean '14#_L1_01'" in result.stderr


def test_two_fleets_that_share_many_stations_hand_over_only_at_the_buffer():
    network = Network(load_site(CAMPUS / "site.toml"))
    routes = network.routes("14#_L2_02", ["15#_L2_05"])
    assert {hop.source for route in routes for hop in route if hop.carrier == "agv-15"} == {"15#_L2_01"}


def test_parallel_hoists_give_a_route_each_and_a_closed_landing_takes_one_away(tmp_path):
    site = load_site(Campus(buildings=1, floors=2, hoists=2).write(tmp_path))

    def hoists(network):
        return {hop.carrier for route in network.routes("B1_L1_01", ["B1_L2_04"]) for hop in route} & set(
            site.lifts
        )

    assert hoists(Network(site)) == {"hoist-1-1", "hoist-1-2"}
    assert hoists(Network(site, closed={"B1_L2_HOIST1"})) == {"hoist-1-2"}


def test_no_route_leads_against_a_conveyor(tmp_path):
    (tmp_path / "site.toml").write_text(
        '[[station]]\nname = "IN"\n[[station]]\nname = "OUT"\n'
        '[[conveyor]]\nname = "belt"\nfrom = "IN"\nto = "OUT"\ncapacity = 3\ntravel_s = 9\n'
    )
    network = Network(load_site(tmp_path / "site.toml"))
    assert stops_of(network.fastest("IN", "OUT")) == ["IN", "OUT"]
    with pytest.raises(RefusedError) as refusal:
        network.fastest("OUT", "IN")
    assert refusal.value.reason == "NO_ROUTE"
