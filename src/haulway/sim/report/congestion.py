"""Where vehicles drove, and where they stood although they had somewhere to go."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from haulway.sim.activity import Doing
from haulway.sim.report.recording import Run

ON_NODE_M = 0.05
LONGEST_EMPTY_STOP_S = 120  # an empty vehicle that stands on a lane for longer is resting there


@dataclass
class Congestion:
    passes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by pair of nodes, sorted
    stood_s: dict[str, float] = field(default_factory=dict)  # by node
    stops: Counter[str] = field(default_factory=Counter)
    queued_s: dict[str, float] = field(default_factory=dict)  # loaded, by the station that it was bound for


def congestion(run: Run) -> Congestion:
    """A stop counts if the vehicle is loaded, or if it is on a lane between two stretches of driving."""
    site, found = run.site, Congestion()
    rests = {node for places in (*site.parking.values(), *site.chargers.values()) for node in places}
    rests.update(node for station in site.stations.values() for node in station.nodes)
    lanes = {frozenset((edge.start, edge.end)) for edge in site.roadmap.edges.values()}
    for group in run.groups:
        if group.name not in site.fleets:
            continue
        nodes = [
            node for node in site.roadmap.nodes.values() if node.map == group.map and group.name in node.uses
        ]
        tree = KDTree([(node.x, node.y) for node in nodes])
        for serial in group.carriers:
            track = run.tracks[serial]
            apart_m, nearest = map(np.asarray, tree.query(track[:, 1:3]))
            for one, other in pairwise(nodes[at].id for at in nearest[apart_m < ON_NODE_M].tolist()):
                if one != other and frozenset((one, other)) in lanes:
                    found.passes[min(one, other), max(one, other)] += 1
            for span in run.spans[serial][1:-1]:
                if span.doing not in (Doing.IDLE, Doing.WAITING_LOADED):
                    continue
                at = int(np.searchsorted(track[:, 0], (span.start_s + span.end_s) / 2)) - 1
                node, stood_s = nodes[nearest[max(at, 0)]].id, span.end_s - span.start_s
                if span.doing is Doing.WAITING_LOADED or (
                    node not in rests and stood_s < LONGEST_EMPTY_STOP_S
                ):
                    found.stood_s[node] = found.stood_s.get(node, 0) + stood_s
                    found.stops[node] += stood_s >= 1
    found.queued_s = _queued_s(run)
    return found


def _queued_s(run: Run) -> dict[str, float]:
    waits = {
        serial: deque(one for one in run.spans[serial] if one.doing is Doing.WAITING_LOADED)
        for serial in run.tracks
    }
    queued_s: dict[str, float] = {}
    for step in run.steps:
        spans = waits.get(step.source or "")
        while spans and spans[0].start_s < step.time_s:
            span = spans.popleft()
            if step.destination:
                queued_s[step.destination] = queued_s.get(step.destination, 0) + span.end_s - span.start_s
    return queued_s
