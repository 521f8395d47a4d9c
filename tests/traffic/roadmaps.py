"""Random sites: trees with a few loops, dead ends, one-way lanes, uneven spacing and lanes driven nose first."""

import math
import random

import msgspec

from haulway.site.assemble import assemble
from haulway.site.roadmap import Dock, Edge, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.site_file import SiteFile
from tests.site.sketch import FLEET


def random_site(seed, count=None):
    draw = random.Random(seed)
    columns, rows = draw.randint(3, 8), draw.randint(2, 6)
    pitch_m, jitter_m = draw.choice([(2, 0), (2, 0), (3, 0.5), (2.5, 0.3), (1.5, 0)])
    cells, links = [(0, 0)], []
    while len(cells) < max(6, int(columns * rows * draw.uniform(0.6, 1))):
        x, y = start = cells[-1] if draw.random() < 0.6 else draw.choice(cells)
        end = draw.choice([(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)])
        if end not in cells and 0 <= end[0] < columns and 0 <= end[1] < rows:
            cells.append(end)
            links.append((start, end, True))
    loop_share = draw.choice([0, 0.1, 0.3, 0.8])
    joined = {frozenset(link[:2]) for link in links}
    for x, y in cells:
        for end in ((x + 1, y), (x, y + 1)):
            if end in cells and frozenset([(x, y), end]) not in joined and draw.random() < loop_share:
                links.append((*draw.sample([(x, y), end], 2), draw.random() < 0.5))
    one_way_share = draw.choice([0, 0, 0.1])
    name = {cell: f"n{cell[0]}_{cell[1]}" for cell in cells}
    spots = {cell: [axis * pitch_m + draw.uniform(-jitter_m, jitter_m) for axis in cell] for cell in cells}
    nodes = {name[cell]: Node(name[cell], "L1", *spots[cell], {"agv": NodeUse()}) for cell in cells}
    use = EdgeUse(orientation=draw.choice([None, None, 0.0]))
    edges = {}
    for a, b, both in links:
        both = both and not (loop_share > 0.5 and draw.random() < one_way_share)
        for start, end in [(name[a], name[b]), (name[b], name[a])][: 1 + both]:
            edges[f"{start}>{end}"] = Edge(f"{start}>{end}", start, end, {"agv": use})
    stations = draw.sample(list(nodes), draw.randint(2, max(2, len(nodes) // 3)))
    docks = {node.upper(): Dock(node.upper(), (node,)) for node in stations}
    drawn = draw.randint(2, max(2, math.ceil(len(nodes) * 0.4)))
    vehicles = [{"serial": f"v{at}"} for at in range(count or drawn)]
    fleet = FLEET | {"vehicles": vehicles} | draw.choice([{}, {"load_length_m": 1.3, "load_width_m": 1.0}])
    return assemble(msgspec.convert({"fleet": [fleet]}, SiteFile), Roadmap(nodes, edges, docks))
