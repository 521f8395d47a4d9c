"""Compares runs of a site under several settings, and finds where a further step stops paying.

Every value meets the same seeds, so runs are compared seed by seed, which takes the luck of the list out.
"""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from haulway.sim.report.document import write_document
from haulway.sim.report.figures import Figures
from haulway.sim.settings import Setting

THROUGHPUT_GAIN = 0.02
LEAD_TIME_GAIN = 0.05  # where release times set the throughput, only this can improve
STANDARD_ERRORS = 2


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    seed: int
    failure: str | None = None
    figures: Figures | None = None  # None if it failed


class Spread(msgspec.Struct, frozen=True):
    mean: float
    least: float
    most: float


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """The figures are None if any seed failed: a mean of the others would flatter the setting."""

    values: dict[str, float]
    pallets_per_hour: Spread | None = None
    mean_lead_s: Spread | None = None
    p95_lead_s: Spread | None = None
    ceiling_per_hour: float | None = None
    bottleneck: str = "failed"  # the one that most seeds had
    without_parking: int = 0  # vehicles more than their floors have parking places
    runs: list[Trial]


class Curve(msgspec.Struct, frozen=True):
    """The first setting's values, at one choice of the others."""

    label: str
    rows: list[Row]
    enough: float | None  # no value beyond this one pays; None if the last one tried still does
    sentence: str


class Comparison(msgspec.Struct, frozen=True):
    setting: str
    seeds: list[int]
    curves: list[Curve]

    @property
    def rows(self) -> list[Row]:
        return [row for curve in self.curves for row in curve.rows]

    @property
    def failures(self) -> list[tuple[list[str], Trial]]:
        """Each with its values, as `--set` takes them."""
        failed = ((row.values, run) for row in self.rows for run in row.runs if run.failure)
        return [([f"{name}={value}" for name, value in values.items()], run) for values, run in failed]


def row_of(values: dict[str, float], runs: list[Trial], without_parking: int = 0) -> Row:
    found = [run.figures for run in runs if run.figures]
    if len(found) < len(runs):
        return Row(values=values, without_parking=without_parking, runs=runs)

    def spread(of: Callable[[Figures], float]) -> Spread:
        each = list(map(of, found))
        return Spread(round(statistics.fmean(each), 1), min(each), max(each))

    return Row(
        values=values,
        pallets_per_hour=spread(lambda one: one.pallets_per_hour),
        mean_lead_s=spread(lambda one: one.mean_lead_s),
        p95_lead_s=spread(lambda one: one.p95_lead_s),
        ceiling_per_hour=found[0].ceiling_per_hour,
        bottleneck=Counter(one.bottleneck.name for one in found).most_common(1)[0][0],
        without_parking=without_parking,
        runs=runs,
    )


def compare(setting: Setting, rows: Sequence[Row]) -> Comparison:
    by_label: dict[str, list[Row]] = {}
    for row in rows:
        label = ", ".join(f"{name} = {value}" for name, value in row.values.items() if name != setting.name)
        by_label.setdefault(label, []).append(row)
    curves = [Curve(label, its, *_verdict(setting, its)) for label, its in by_label.items()]
    return Comparison(setting.name, [run.seed for run in rows[0].runs], curves)


def write_comparison(path: Path, site: str, comparison: Comparison, about: list[str]) -> None:
    data = {"about": about, "comparison": comparison, "gains": (THROUGHPUT_GAIN, LEAD_TIME_GAIN)}
    write_document(path, f"Sizing of {site}", comparison.curves[0].sentence, data, ["comparison.js"])


def _verdict(setting: Setting, rows: list[Row]) -> tuple[float | None, str]:
    name, rows = setting.name, [row for row in rows if row.pallets_per_hour]
    if len(rows) < 2:
        return None, f"There is nothing to compare: that takes two values of {name} whose runs all finish."
    # A fleet is always read from small to large. Of other settings, such as times, less may be the better.
    if not setting.counts_vehicles and _pays(rows[-1], rows[0]):
        rows = rows[::-1]
    at = next(at for at, row in enumerate(rows) if not any(_pays(row, later) for later in rows[at + 1 :]))
    row, first, last = rows[at], rows[0].values[name], rows[-1].values[name]
    assert row.pallets_per_hour
    value, rate = row.values[name], f"{row.pallets_per_hour.mean:.0f} pallets an hour"
    limit = _limit(row)
    what = "One more vehicle" if setting.counts_vehicles else "A further step"
    if row is rows[-1]:
        return None, f"{what} still pays up to {name} = {value}, the last tried, with {rate}{limit}."
    if at == 0:
        return (
            value,
            f"Nothing is gained from {name} = {first} to {last}: {first} already gives {rate}{limit}.",
        )
    return value, f"{what} stops paying at {name} = {value}, with {rate}{limit}."


def _limit(row: Row) -> str:
    kind = next(
        run.figures.bottleneck.kind
        for run in row.runs
        if run.figures and run.figures.bottleneck.name == row.bottleneck
    )
    return {"light": "; there the load is light", "spread": ""}.get(
        kind, f"; there the bottleneck is {row.bottleneck}"
    )


def _pays(before: Row, after: Row) -> bool:
    pairs = [
        (one.figures, other.figures)
        for one, other in zip(before.runs, after.runs, strict=True)
        if one.figures and other.figures
    ]
    faster = [other.pallets_per_hour / one.pallets_per_hour - 1 for one, other in pairs]
    sooner = [1 - other.mean_lead_s / one.mean_lead_s for one, other in pairs]
    return _clear(faster, THROUGHPUT_GAIN) or _clear(sooner, LEAD_TIME_GAIN)


def _clear(gains: list[float], least: float) -> bool:
    error = statistics.stdev(gains) / math.sqrt(len(gains)) if len(gains) > 1 else 0
    return statistics.fmean(gains) > max(least, STANDARD_ERRORS * error)
