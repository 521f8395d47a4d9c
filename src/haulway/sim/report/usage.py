"""For how long each carrier and each station was in use.

A carrier is in use while it moves or handles a pallet. A station is in use while a pallet is put on it or
taken off, and while the vehicle that does so drives in and out of its dead end, since no other can then. A
hand-over between two fleets is also in use while a pallet stands on it, and a source while a carrier is on its
way to fetch the pallet there. A fleet with its own traffic control takes a transport only to a free station,
which is thus in use from the start of that transport.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from haulway.sim.activity import Doing, Span
from haulway.sim.report.recording import Group, Run, Step
from haulway.site.model import Site

WORKING = Doing.RUNNING_EMPTY, Doing.RUNNING_LOADED, Doing.HANDLING
TRANSPORT_BACKWARDS = Doing.RUNNING_LOADED, Doing.HANDLING, Doing.RUNNING_EMPTY  # from its drop
MAX_DEAD_END_M = 30

Period = tuple[float, float]


class Usage(NamedTuple):
    kind: Literal["lift", "conveyor", "vehicles", "hand-over", "station"]
    name: str
    map: str | None
    carriers: int
    share: float  # of the time in which pallets were due or under way
    pallets: int


def usages(run: Run) -> list[Usage]:
    """The busiest first."""
    whole_s = open_s(run) or math.inf
    taken: dict[str | None, int] = dict.fromkeys([*run.spans, *run.site.stations, None], 0)
    for step in run.steps:
        taken[step.destination] += 1
    found = []
    for group in run.groups:
        share = _work_s(run, group) / whole_s
        pallets = sum(taken[name] for name in group.carriers)
        found.append(Usage(group.kind, group.name, group.map, len(group.carriers), min(share, 1), pallets))
    for name, periods in _station_periods(run).items():
        station, share = run.site.stations[name], min(_length_s(periods) / whole_s, 1)
        found.append(
            Usage("hand-over" if station.handover else "station", name, station.map, 1, share, taken[name])
        )
    return sorted(found, key=lambda usage: -usage.share)


def _work_s(run: Run, group: Group) -> float:
    """Of an average member. A belt that runs with one pallet has room for more, so it counts by its load."""
    if belt := run.site.conveyors.get(group.name):
        return sum(step.destination == belt.name for step in run.steps) * belt.travel_s / belt.capacity
    spans = (span for name in group.carriers for span in run.spans[name])
    return sum(span.end_s - span.start_s for span in spans if span.doing in WORKING) / len(group.carriers)


def open_s(run: Run) -> float:
    """The time in which any pallet was due or under way. A pause between two waves of work is left out."""
    if len(run.deliveries) < run.expected:
        return run.end_s
    return _length_s((one.release_s, one.delivered_s) for one in run.deliveries)


def _length_s(periods: Iterable[Period]) -> float:
    """Where they overlap, the time counts once."""
    total_s, reached_s = 0.0, -math.inf
    for start_s, end_s in sorted(periods):
        total_s += max(end_s - max(start_s, reached_s), 0)
        reached_s = max(reached_s, end_s)
    return total_s


def _station_periods(run: Run) -> dict[str, list[Period]]:
    stations = run.site.stations
    periods: dict[str, list[Period]] = {}
    put_down: dict[str, float] = {}  # by station, while a carrier's pallet is on it
    brought: dict[str, float] = {}  # likewise, for a pallet that a person has put down
    reach_m: dict[str, float] = {}
    for step in run.steps:
        name, carrier = (
            (step.source, step.destination) if step.source in stations else (step.destination, step.source)
        )
        if name is None or name not in stations:
            continue
        since_s = put_down.pop(name, None)
        brought_s = brought.pop(name, None)
        if carrier is None and name == step.destination:
            brought[name] = step.time_s
        if carrier is None or carrier not in run.spans:
            continue
        if name not in reach_m:
            reach_m[name] = max((_dead_end_m(run.site, node) for node in stations[name].nodes), default=0)
        periods.setdefault(name, []).extend(_visit(run, carrier, step, reach_m[name]))
        if brought_s is not None:
            periods[name].extend(_fetching(run.spans[carrier], brought_s, step.time_s))
        if name == step.destination:
            put_down[name] = step.time_s
        elif since_s is not None and not (stations[name].landing or stations[name].buffer):
            periods[name].append((since_s, step.time_s))
    return periods


def _visit(run: Run, carrier: str, step: Step, reach_m: float) -> Iterator[Period]:
    """The handling that ends with this step, and the driving within reach of its place."""
    spans = run.spans[carrier]
    at = min(bisect_left(spans, step.time_s - 1e-6, key=_end_s), len(spans) - 1)
    if carrier not in run.tracks:
        if lift := run.site.lifts.get(carrier):
            yield step.time_s - lift.transfer_s, step.time_s
        elif carrier not in run.site.conveyors:
            first = at
            for doing in TRANSPORT_BACKWARDS if step.source == carrier else ():
                first -= first > 0 and spans[first - 1].doing is doing
            yield spans[first].start_s, step.time_s
        return
    track = run.tracks[carrier]
    first = last = max(int(np.searchsorted(track[:, 0], step.time_s)) - 1, 0)
    dock = track[first, 1:3].tolist()
    while first > 0 and math.dist(track[first - 1, 1:3], dock) < reach_m:
        first -= 1
    while last < len(track) - 1 and math.dist(track[last + 1, 1:3], dock) < reach_m:
        last += 1
    # Several stations may share a dock, so the visit ends at the handling of any other pallet.
    yield spans[at].start_s, spans[at].end_s
    for way in (range(at - 1, -1, -1), range(at + 1, len(spans))):
        for span in map(spans.__getitem__, way):
            start_s, end_s = max(span.start_s, track[first, 0]), min(span.end_s, track[last, 0])
            if span.doing is Doing.HANDLING or start_s >= end_s:
                break
            if span.doing in WORKING:
                yield float(start_s), float(end_s)


def _fetching(spans: list[Span], brought_s: float, picked_s: float) -> Iterator[Period]:
    """The empty run before a pick, as far as the pallet was already there."""
    for at in range(bisect_left(spans, picked_s - 1e-6, key=_end_s) - 1, -1, -1):
        if spans[at].doing is Doing.HANDLING or spans[at].end_s <= brought_s:
            return
        if spans[at].doing is Doing.RUNNING_EMPTY:
            yield max(spans[at].start_s, brought_s), spans[at].end_s


def _end_s(span: Span) -> float:
    return span.end_s


def _dead_end_m(site: Site, dock: str) -> float:
    """From the dock to the first junction, which is included. On a through lane, a vehicle's length."""
    roadmap, passed, node = site.roadmap, {dock}, dock
    start = roadmap.nodes[dock]
    away_m = max((site.fleets[name].length_m for name in start.uses if name in site.fleets), default=0)
    while away_m < MAX_DEAD_END_M:
        onward = {edge.end for edge in roadmap.leaving[node]} | {
            edge.start for edge in roadmap.entering[node]
        }
        if len(onward - passed) != 1:
            break
        (node,) = onward - passed
        passed.add(node)
        away_m = max(away_m, math.dist((start.x, start.y), (roadmap.nodes[node].x, roadmap.nodes[node].y)))
    return away_m + 0.01
