"""Small sites for the tests."""

from importlib.resources import files
from itertools import pairwise
from pathlib import Path

import msgspec

from haulway.site.assemble import assemble
from haulway.site.roadmap import Dock, Edge, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.site_file import SiteFile

EXAMPLES = Path(str(files("haulway") / "examples"))
FLEET = {
    "name": "agv",
    "length_m": 1.2,
    "width_m": 0.8,
    "speed_m_s": 1.2,
    "acceleration_m_s2": 0.6,
    "turn_deg_s": 60,
    "pick_s": 10,
    "drop_s": 10,
}
FLEET_TOML = "[[fleet]]\n" + "".join(f"{key} = {value!r}\n" for key, value in FLEET.items())


def roadmap(spots, lanes, stations="", uses=None, thetas=None):
    """`lanes` reads "a-b>c": a two-way lane, then a one-way lane. A station is its node in capitals."""
    nodes = {n: Node(n, "L1", x, y, {"agv": NodeUse((thetas or {}).get(n))}) for n, (x, y) in spots.items()}
    edges = {}
    for chain in lanes.split():
        for (start, end), sign in zip(pairwise(chain[::2]), chain[1::2], strict=True):
            for a, b in [(start, end)] + [(end, start)] * (sign == "-"):
                edges[a + b] = Edge(a + b, a, b, {"agv": (uses or {}).get(a + b, EdgeUse())})
    return Roadmap(nodes, edges, {name: Dock(name, (name.lower(),)) for name in stations})


def site_on(roadmap, starts="", fleet=None, **tables):
    vehicles = [{"serial": f"v{at}", "start": node} for at, node in enumerate(starts, 1)]
    document = {"fleet": [FLEET | {"vehicles": vehicles} | (fleet or {})], **tables}
    return assemble(msgspec.convert(document, SiteFile), roadmap)


def row(names, y=0, pitch_m=3):
    return {name: (at * pitch_m, y) for at, name in enumerate(names)}


def write(folder, **texts):
    """`nodes_csv` becomes nodes.csv. Returns the path of site.toml."""
    for name, text in texts.items():
        (folder / name.replace("_", ".")).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "site.toml"
