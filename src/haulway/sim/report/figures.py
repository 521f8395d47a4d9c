"""A run in a few figures, and its bottleneck in a sentence. All but the ceiling are measured in the plant."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from haulway.flow.ceiling import ceiling
from haulway.flow.network import Network
from haulway.sim.report.recording import Run
from haulway.sim.report.usage import Usage, open_s, usages
from haulway.site.task_list import ListedTask

SATURATED = 0.85  # of the time; a carrier that is busier keeps the stations before it full
BUSY = 0.7
PROMPT = 3  # lead times below this many undisturbed trips show no lasting queue


class Bottleneck(msgspec.Struct, frozen=True):
    kind: Literal["lift", "conveyor", "vehicles", "hand-over", "station", "light", "spread", "stall"]
    name: str  # short, for a table
    sentence: str


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    pallets_per_hour: float
    ceiling_per_hour: float
    ceiling_set_by: str
    mean_lead_s: float  # from a task's release to its delivery
    p95_lead_s: float
    bottleneck: Bottleneck


def figures(run: Run, tasks: Sequence[ListedTask], used: list[Usage] | None = None) -> Figures:
    most = ceiling(run.site, ((task.source, task.destination) for task in tasks))
    leads_s = [one.lead_s for one in run.deliveries] or [0]
    last_s = run.deliveries[-1].delivered_s if run.deliveries else 0
    return Figures(
        pallets_per_hour=round(len(run.deliveries) * 3600 / last_s, 1) if last_s else 0,
        ceiling_per_hour=round(most.pallets_per_hour, 1),
        ceiling_set_by=most.bottleneck,
        mean_lead_s=round(float(np.mean(leads_s)), 1),
        p95_lead_s=round(float(np.percentile(leads_s, 95)), 1),
        bottleneck=bottleneck(run, used or usages(run)),
    )


def bottleneck(run: Run, used: list[Usage]) -> Bottleneck:
    if missing := run.expected - len(run.deliveries):
        return Bottleneck(
            "stall", "stalled", f"The run stalled, and {missing} of {run.expected} pallets never arrived."
        )
    carrier = next(one for one in used if one.kind in ("lift", "conveyor", "vehicles"))
    top = carrier if carrier.share >= SATURATED else used[0]
    if _prompt(run) and _of_whole_run(run, top) < BUSY:
        sentence = (
            "The load is light: pallets hardly queue, "
            f"and the busiest part, {_called(top)}, is in use {_of_whole_run(run, top):.0%} of the time."
        )
        return Bottleneck("light", "none, light load", sentence)
    if top.share < BUSY:
        sentence = (
            "No one part is the bottleneck: carriers wait for each other, "
            f"and the busiest part, {_called(top)}, is in use only {top.share:.0%} of the time."
        )
        return Bottleneck("spread", "no single one", sentence)
    if top.kind in ("hand-over", "station"):
        evidence = (
            f"it is in use {top.share:.0%} of the time, passing {top.pallets} pallets one by one, "
            f"against {carrier.share:.0%} for {_called(carrier)}"
        )
    elif top.carriers > 1:
        evidence = f"they work {top.share:.0%} of the time, and carry {top.pallets} pallets"
    else:
        evidence = f"it works {top.share:.0%} of the time, and carries {top.pallets} pallets"
    name = f"{top.name} on {top.map}" if top.kind == "vehicles" and top.map else top.name
    return Bottleneck(top.kind, name, f"The bottleneck is {_called(top)}: {evidence}.")


def _called(usage: Usage) -> str:
    if usage.kind == "vehicles":
        vehicles = f"{usage.carriers} vehicles" if usage.carriers > 1 else "one vehicle"
        return f"the {vehicles} of {usage.name}" + (f" on {usage.map}" if usage.map else "")
    return usage.name if usage.kind in ("lift", "conveyor") else f"the {usage.kind} {usage.name}"


def _of_whole_run(run: Run, usage: Usage) -> float:
    """A lone pallet keeps its vehicle busy for all its trip, which says nothing about the load."""
    return usage.share * open_s(run) / run.end_s


def _prompt(run: Run) -> bool:
    """Whether the releases set the pace. Of a list released at once, however short, the plant does."""
    if max(one.release_s for one in run.deliveries) < run.end_s / 2:
        return False
    network, trips = Network(run.site), Counter((one.source, one.destination) for one in run.deliveries)
    undisturbed_s = sum(network.route_s(network.fastest(*trip)) * count for trip, count in trips.items())
    return sum(one.lead_s for one in run.deliveries) < PROMPT * undisturbed_s
