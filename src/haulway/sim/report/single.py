"""The report of one run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from haulway.sim.report.congestion import Congestion, congestion
from haulway.sim.report.document import write_document
from haulway.sim.report.figures import figures
from haulway.sim.report.recording import Run
from haulway.sim.report.replay import replay
from haulway.sim.report.usage import usages
from haulway.site.model import Site
from haulway.site.task_list import ListedTask

SHOWN_USAGES = 12
SCRIPTS = ["recorded.js", "plan.js", "timelines.js", "replay.js", "single.js"]


def write_report(
    path: Path, run: Run, tasks: Sequence[ListedTask], about: list[str], troubles: list[str]
) -> None:
    """`about` says how the run was made, and `troubles` what went wrong in it."""
    site, used = run.site, usages(run)
    found, held = figures(run, tasks, used), congestion(run)
    data = {
        "about": [*about, _describe(site)],
        "troubles": troubles,
        "figures": found,
        "end_s": run.end_s,
        "releases_s": sorted(task.release_s for task in tasks),
        "deliveries": [(*one[:3], *(round(time_s, 1) for time_s in one[3:])) for one in run.deliveries],
        "usages": [one._asdict() for one in used[:SHOWN_USAGES]],
        "groups": [group._asdict() for group in run.groups],
        "floors": _floors(site, held),
        "queues": [(name, round(span_s)) for name, span_s in held.queued_s.items() if span_s >= 1],
        "fleets": [(fleet.name, fleet.length_m, fleet.width_m) for fleet in site.fleets.values()],
        "lifts": [(lift.name, lift.stations) for lift in site.lifts.values()],
        "conveyors": [
            (belt.name, belt.source, belt.destination, belt.capacity) for belt in site.conveyors.values()
        ],
        "replay": replay(run),
    }
    write_document(path, f"Simulation of {site.name}", found.bottleneck.sentence, data, SCRIPTS)


def _describe(site: Site) -> str:
    counts = {
        "vehicle": len(site.vehicles),
        "vendor fleet": len(site.vendor_fleets),
        "hoist": len(site.lifts),
        "conveyor": len(site.conveyors),
        "station": len(site.stations),
    }
    return ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count)


def _floors(site: Site, found: Congestion) -> list[dict[str, Any]]:
    floors: dict[str, dict[str, Any]] = {
        name: {"name": name, "lanes": [], "stations": [], "stops": []} for name in site.maps
    }
    nodes, drawn = site.roadmap.nodes, set()
    for edge in site.roadmap.edges.values():
        if edge.uses and nodes[edge.start].map == nodes[edge.end].map:
            line = site.roadmap.path(edge, next(iter(edge.uses))).points
            points, ends = [(round(x, 2), round(y, 2)) for x, y in line], sorted((edge.start, edge.end))
            if (key := (nodes[edge.start].map, frozenset(points))) not in drawn:
                drawn.add(key)
                floors[key[0]]["lanes"].append({"points": points, "passes": found.passes[ends[0], ends[1]]})
    docks = {node: station.name for station in site.stations.values() for node in station.nodes}
    for station in site.stations.values():
        if station.map is not None and station.x is not None and station.y is not None:
            place = {"name": station.name, "x": station.x, "y": station.y}
            floors[station.map]["stations"].append(place)
    for name, stood_s in found.stood_s.items():
        node = nodes[name]
        place = {"name": docks.get(name, name), "x": node.x, "y": node.y}
        floors[node.map]["stops"].append(place | {"stood_s": round(stood_s, 1), "count": found.stops[name]})
    return [floor for floor in floors.values() if floor["lanes"] or floor["stations"]]
