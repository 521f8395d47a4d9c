"""What goes onto the wire when nothing fails."""

import asyncio
import dataclasses
import itertools
import json
import math

import msgspec
import pytest

from haulway.errors import InputError
from haulway.sim.clock import run_virtual
from haulway.site.assemble import assemble
from haulway.site.curves import Nurbs
from haulway.site.roadmap import Action, EdgeUse, Frame, Roadmap
from haulway.site.site_file import SiteFile
from tests.fleet.rig import HEAD_ON, SPOTS, Yard, on_yard, yard
from tests.site.sketch import FLEET, site_on

VERSIONS = pytest.mark.parametrize("version", ["2.0.0", "2.1.0", "3.0.0"])


def factsheet(yard, **sections):
    yard.tap.edit("factsheet", lambda message: message.update(sections))


@VERSIONS
@on_yard("pq")
async def test_pallets_flow_with_no_cancel_rejection_or_repeat(yard, version):
    yard.order(*HEAD_ON, "SU", "WT")
    await yard.finish()
    for serial in ("v1", "v2"):
        ids = [(order["orderId"], order["orderUpdateId"]) for order in yard.tap.sent("order", serial)]
        assert len(ids) == len(set(ids)) > 0
        assert not yard.tap.instants("cancelOrder", serial)
        assert not any(state["errors"] for state in yard.tap.sent("state", serial))
    assert sum(len(yard.tap.actions("pick", serial)) for serial in ("v1", "v2")) == 6


@on_yard()
async def test_a_pick_rides_on_the_order_that_brings_the_vehicle(yard):
    yard.order("ST")
    await yard.finish()
    for kind, node in (("pick", "s"), ("drop", "t")):
        order = next(
            o
            for o in yard.tap.sent("order")
            if any(a["actionType"] == kind for a in o["nodes"][-1]["actions"])
        )
        assert order["edges"] and order["nodes"][-1]["nodeId"] == node
        given = {each["key"]: each["value"] for each in order["nodes"][-1]["actions"][0]["actionParameters"]}
        assert (given["stationName"], given["loadId"]) == (node.upper(), "P1")


@on_yard("s")
async def test_a_clear_run_takes_no_longer_than_the_physics(yard):
    yard.order("ST")
    await yard.handling("S")
    began_s = yard.loop.time()
    await yard.handling("T")
    assert yard.loop.time() - began_s == pytest.approx(10 + 25 / 1.2 + 1.2 / 0.6, abs=0.2)


@on_yard("p", uses={"bc": EdgeUse(max_speed_m_s=0.5, actions=(Action("detectObject", "NONE", "REQUIRED"),))})
async def test_a_lane_s_speed_limit_and_required_action_go_into_the_order(yard):
    yard.order("ST")
    await yard.finish()
    edges = [edge for order in yard.tap.sent("order") for edge in order["edges"] if edge["edgeId"] == "bc"]
    assert edges
    assert all(
        edge["maxSpeed"] == 0.5 and edge["actions"][0]["actionType"] == "detectObject" for edge in edges
    )


BEND = Nurbs(2, (0, 0, 0, 1, 1, 1), ((10, 0, 1), (12.5, 0.6, 1), (15, 0, 1)))


@on_yard("s", uses={"bc": EdgeUse(curve=BEND)})
async def test_a_vehicle_that_was_stopped_on_a_curve_goes_on_along_it(yard):
    yard.order("ST")
    await yard.loaded_between(10.5, 11.5)
    assert (await yard.gate.stop_all()).proved
    assert 10.5 < yard.at()[0] < 14.5 and yard.at()[1] > 0.1
    await yard.gate.resume("operator")
    await yard.finish()
    assert not any(
        error["errorType"] != "actionFailed" for s in yard.tap.sent("state") for error in s["errors"]
    )


@on_yard("p", {"speed_m_s": 3})
async def test_a_factsheet_s_limits_are_kept(yard):
    limits = {
        "maxStringLens": {"idNumericalOnly": True, "idLen": 16},
        "maxArrayLens": {"order.nodes": 2},
        "timing": {"minOrderInterval": 2.0, "minStateInterval": 0.1},
    }
    features = {
        "optionalParameters": [{"parameter": "order.edges.maxSpeed", "support": "SUPPORTED"}],
        "agvActions": [],
    }
    factsheet(yard, protocolLimits=limits, protocolFeatures=features)
    times_s = []
    yard.tap.edit("order", lambda order: times_s.append(yard.loop.time()))
    await yard.ready()
    yard.order("ST")
    await yard.finish()
    assert min(later - earlier for earlier, later in itertools.pairwise(times_s)) >= 2 - 1e-6
    for order in yard.tap.sent("order"):
        assert len(order["nodes"]) <= 2 and order["orderId"].isdigit()
        assert "theta" not in json.dumps(order) and "loadId" not in json.dumps(order)


@on_yard("p", {"speed_m_s": 3, "options": {"horizon_nodes": 10}})
async def test_a_message_is_cut_to_the_length_that_the_vehicle_takes(yard):
    factsheet(yard, protocolLimits={"maxStringLens": {"msgLen": 1500}, "maxArrayLens": {}, "timing": {}})
    await yard.ready()
    yard.order("SW")
    await yard.finish()
    assert 700 < max(len(json.dumps(order, separators=",:")) for order in yard.tap.sent("order")) <= 1500


@on_yard()
async def test_a_vehicle_whose_ids_are_too_short_says_so(yard):
    factsheet(yard, protocolLimits={"maxStringLens": {"idLen": 8}, "maxArrayLens": {}, "timing": {}})
    await asyncio.sleep(5)
    assert "takes ids of only 8 characters" in yard.view().waiting_for


@pytest.mark.parametrize("missing", ["loads", "agvPosition"])
@on_yard("pq")
async def test_a_vehicle_that_leaves_out_what_is_optional_works(yard, missing):
    for serial in ("v1", "v2"):
        yard.tap.edit("state", lambda state: state.pop(missing) and None, serial)
    yard.order("ST", "TU", "WS")
    await yard.finish()


def test_three_versions_share_one_site():
    versions = {"old": ("2.0.0", "p"), "usual": ("2.1.0", "q"), "new": ("3.0.0", "r")}
    roads = yard().roadmap

    def shared(parts):
        return {
            key: msgspec.structs.replace(part, uses=dict.fromkeys(versions, part.uses["agv"]))
            for key, part in parts.items()
        }

    fleets = [
        FLEET
        | {
            "name": name,
            "version": version,
            "manufacturer": name,
            "vehicles": [{"serial": f"{name}-1", "start": start}],
        }
        for name, (version, start) in versions.items()
    ]
    site = assemble(
        msgspec.convert({"fleet": fleets}, SiteFile),
        Roadmap(shared(roads.nodes), shared(roads.edges), roads.docks),
    )

    async def main():
        with Yard(site) as made:
            made.order(*HEAD_ON * 3)
            await made.finish(3000)
            return {message["version"] for _, topic, message in made.tap.log if topic == "order"}

    assert run_virtual(main()) == {"2.0.0", "2.1.0", "3.0.0"}


@on_yard()
async def test_an_idle_site_is_quiet(yard):
    yard.order("ST")
    await yard.finish()
    await asyncio.sleep(120)
    count = len(yard.tap.log)
    await asyncio.sleep(3600)
    assert len(yard.tap.log) == count
    assert min(math.dist(yard.at(), spot) for spot in SPOTS.values()) < 0.01


@pytest.mark.parametrize(
    ("fleet", "said"),
    [
        ({"options": {"horizon": 3}}, "the options are interface, silent_after_s"),
        ({"dialect": "acme"}, "fleet 'agv': dialect 'acme' is not one of"),
        ({"dialect": "vda-5050-lib", "action_parameters": {"fork": {"up": 1}}}, "fork is a table"),
    ],
)
def test_a_fleet_that_cannot_work_is_refused_with_the_cause(fleet, said):
    async def main():
        Yard(yard(fleet=fleet))

    with pytest.raises(InputError, match=said):
        run_virtual(main())


def test_a_maker_s_vehicles_are_steered_in_their_own_frame():
    frame = Frame("hall", "L1", 100, -40, math.pi / 2)
    site = site_on(dataclasses.replace(yard().roadmap, frames={"agv": (frame,)}), "p")

    async def main():
        with Yard(site) as made:
            made.order("ST")
            await made.handling("S")
            assert (made.view().map, made.view().x, made.view().y) == (
                "L1",
                pytest.approx(0, abs=1e-6),
                pytest.approx(0, abs=1e-6),
            )
            await made.finish()
            return [
                node["nodePosition"]
                for order in made.tap.sent("order")
                for node in order["nodes"]
                if node["nodeId"] == "s"
            ]

    position = run_virtual(main())[0]
    assert (position["mapId"], position["x"], position["y"]) == (
        "hall",
        pytest.approx(40),
        pytest.approx(100),
    )
