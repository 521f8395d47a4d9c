import asyncio
import math
from itertools import pairwise

import pytest

from haulway.sim.agv_body import SimulatedBody
from haulway.sim.clock import run_virtual
from haulway.site import times
from haulway.site.curves import Nurbs
from haulway.site.load import load_site
from haulway.site.roadmap import EdgeUse
from haulway.vehicle.config import Motion
from haulway.vehicle.ports import Pose, Stretch
from tests.site.sketch import EXAMPLES, roadmap, row, site_on

CORNER = {"a": (0, 0), "b": (6, 0), "c": (6, 6)}
RUN_S = 6 / 1.2 + 1.2 / 0.6  # six metres, from standstill to standstill
FORWARD = EdgeUse(orientation=0.0)
ARC = Nurbs(2, (0, 0, 0, 1, 1, 1), ((6, 0, 1), (9, 0, math.sqrt(0.5)), (9, 3, 1)))


def drive_s(site, way):
    """How long the simulated vehicle takes, starting nose first along the way."""

    async def drive():
        edges, nodes = [site.roadmap.edges[a + b] for a, b in pairwise(way)], site.roadmap.nodes
        start = nodes[way[0]]
        pose = Pose(start.x, start.y, site.roadmap.headings(edges[0], "agv")[0][0], "L1")
        body = SimulatedBody(Motion(speed_m_s=1.2, acceleration_m_s2=0.6, turn_deg_s=60), pose)
        loop = asyncio.get_running_loop()
        began_s, passed_s = loop.time(), []

        class News:
            def passed(self, stretch):
                passed_s.append(loop.time() - began_s)

            def motion_changed(self):
                pass

        body.attach(News())
        body.enable()
        body.hold(False)
        body.extend(
            [
                Stretch(
                    nodes[edge.end].x,
                    nodes[edge.end].y,
                    curve=use.curve and use.curve.path(),
                    reverse=None if use.orientation is None else use.orientation != 0,
                    theta=nodes[edge.end].uses["agv"].theta,
                    speed_m_s=use.max_speed_m_s or math.inf,
                )
                for edge in edges
                for use in [edge.uses["agv"]]
            ]
        )
        await asyncio.sleep(1000)
        assert len(passed_s) == len(edges)
        return passed_s[-1]

    return run_virtual(drive())


@pytest.mark.parametrize(
    ("spots", "uses", "thetas"),
    [
        (row("abc"), {}, {}),
        (CORNER, {}, {}),
        ({"a": (0, 0), "b": (6, 0), "c": (1, 3)}, {}, {}),
        ({"a": (0, 0), "b": (6, 0), "c": (1, 3)}, {"ab": FORWARD, "bc": FORWARD}, {}),
        ({"a": (0, 0), "b": (6, 0), "c": (2, 0)}, {}, {}),
        (row("abc", pitch_m=6), {"bc": EdgeUse(max_speed_m_s=0.4)}, {}),
        (CORNER, {"ab": FORWARD, "bc": FORWARD}, {"c": -1.0}),
        ({"a": (0, 0), "b": (6, 0), "c": (9, 3)}, {"bc": EdgeUse(curve=ARC)}, {}),
    ],
    ids=["straight", "corner", "sharp", "sharp, nose first", "backing", "slow lane", "heading", "curve"],
)
def test_a_time_is_what_the_simulated_vehicle_takes(spots, uses, thetas):
    site = site_on(roadmap(spots, "a>b>c", "AC", uses, thetas))
    assert site.times.between_s("agv", "A", "C") == pytest.approx(drive_s(site, "abc"), abs=0.05)


@pytest.mark.parametrize(
    ("allowed", "turn_s"), [("BOTH", 1.5), ("CCW", 1.5), ("CW", math.inf), ("NONE", math.inf)]
)
def test_a_vehicle_turns_only_the_way_that_the_lanes_allow(allowed, turn_s):
    uses = {"ab": EdgeUse(orientation=0.0, rotation_at_end=allowed), "bc": FORWARD}
    site = site_on(roadmap(CORNER, "a>b>c", "AC", uses))
    assert site.times.between_s("agv", "A", "C") == pytest.approx(2 * RUN_S + turn_s)


def test_a_load_takes_the_way_round_unless_its_kind_may_pass():
    uses = {"ac": EdgeUse(load_sets=("EUR",))}
    layout = roadmap(CORNER, "a>b>c a>c", "AC", uses)
    direct_s, site = math.hypot(6, 6) / 1.2 + 2, site_on(layout)
    assert site.times.between_s("agv", "A", "C", loaded=False) == pytest.approx(direct_s)
    assert site.times.between_s("agv", "A", "C", loaded=True) == pytest.approx(2 * RUN_S + 1.5)
    assert site.times.between_s("agv", "C", "A") == math.inf
    assert site_on(layout, fleet={"load_set": "EUR"}).times.between_s("agv", "A", "C") == pytest.approx(
        direct_s
    )


def test_a_heading_costs_the_turn_that_it_needs():
    site = site_on(roadmap(CORNER, "a-b-c", "B"))
    facing = [site.times.from_node_s("agv", "a", "B", theta=theta) for theta in (0, math.pi / 2, math.pi)]
    assert facing == pytest.approx([RUN_S, RUN_S + 1.5, RUN_S])
    assert site.times.from_node_s("agv", "b", "B") == 0


def test_all_forms_agree_also_once_searches_have_been_forgotten(monkeypatch):
    monkeypatch.setattr(times, "MAX_KEPT_TIMES", 1)
    site = load_site(EXAMPLES / "campus" / "site.toml")
    for goal in ("15#_L2_HOIST", "BRIDGE_13_14", "15#_L2_HOIST"):
        each = {node: site.times.from_node_s("agv-14", node, goal) for node in site.roadmap.nodes}
        own = [each[node] for node in site.times.moves("agv-14").nodes]
        assert list(site.times.to_station_s("agv-14", goal)) == pytest.approx(own)
        assert site.times.between_s("agv-14", "14#_L2_03", goal) == pytest.approx(each["14-2-s3"])
        assert each["14-2-s3"] < each["14-1-s3"] == math.inf
