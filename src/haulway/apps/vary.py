"""Runs one task list on variants of a site, over several seeds, with a process for each core."""

import dataclasses
import itertools
import logging
import math
import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed

from haulway.apps.process import log_to_stderr
from haulway.apps.sim import Outcome, start_simulation
from haulway.errors import InputError
from haulway.sim.clock import run_virtual
from haulway.sim.report.comparison import Comparison, Row, Trial, compare, row_of
from haulway.sim.report.figures import figures
from haulway.sim.report.recording import Recording, Run
from haulway.sim.settings import Setting, changed
from haulway.sim.shuffle import shuffled
from haulway.site.model import Site
from haulway.site.task_list import ListedTask

MAX_RUNS = 2000


def vary(
    site: Site,
    tasks: Sequence[ListedTask],
    settings: Sequence[Setting],
    seeds: range,
    *,
    faults: bool = False,
    progress: Callable[[int], object] = lambda runs: None,
) -> Comparison:
    """Every combination of the settings' values, each with every seed. All are checked before the first run."""
    names = [setting.name for setting in settings]
    if len(set(names)) < len(names):
        raise InputError("--vary names one setting twice; list its values in one, such as floor_s=3,4,5")
    if (runs := count_runs(settings, seeds)) > MAX_RUNS:
        raise InputError(f"--vary would take {runs} runs, which is more than the limit of {MAX_RUNS}")
    choices = [
        dict(zip(names, values, strict=True))
        for values in itertools.product(*(one.values for one in settings))
    ]
    # The copy drops the driving times that the check has cached, which cannot be sent to another process.
    variants = [dataclasses.replace(changed(site, list(choice.items()))) for choice in choices]
    pool = ProcessPoolExecutor(min(_cores(), runs), multiprocessing.get_context("spawn"), _start_worker)
    try:
        trials = [[pool.submit(_trial, one, tasks, seed, faults) for seed in seeds] for one in variants]
        for done, trial in enumerate(as_completed(itertools.chain(*trials)), 1):
            trial.result()
            progress(done)
    finally:
        pool.shutdown(cancel_futures=True)
    rows = [
        row_of(choice, [trial.result() for trial in its], _without_parking(variant))
        for choice, variant, its in zip(choices, variants, trials, strict=True)
    ]
    return compare(settings[0], rows)


def count_runs(settings: Sequence[Setting], seeds: range) -> int:
    return math.prod(len(setting.values) for setting in settings) * len(seeds)


def record(
    site: Site, tasks: Sequence[ListedTask], seed: int = 0, faults: bool = False
) -> tuple[Outcome, Run]:
    async def run() -> tuple[Outcome, Run]:
        recording = Recording()
        with start_simulation(site, tasks, seed, faults, recording) as simulation:
            return await simulation.run(), recording.run()

    return run_virtual(run())


def table(comparison: Comparison) -> Iterator[str]:
    heads = "pallets/h", "least..most", "ceiling", "lead time", "95% within", "bottleneck"
    rows = [[*comparison.rows[0].values, *heads], *map(_cells, comparison.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *numbers, last in rows:
        yield "  ".join([*(cell.rjust(width) for cell, width in zip(numbers, widths, strict=False)), last])
    yield ""
    for curve in comparison.curves:
        yield f"With {curve.label}: {curve.sentence}" if curve.label else curve.sentence


def _cells(row: Row) -> list[str]:
    values, rate = map(str, row.values.values()), row.pallets_per_hour
    note = f" ({row.without_parking} without a parking place)" if row.without_parking else ""
    if not (rate and row.mean_lead_s and row.p95_lead_s):
        return [*values, *"-----", row.bottleneck + note]
    rates = f"{rate.mean:.1f}", f"{rate.least:.1f}..{rate.most:.1f}", f"{row.ceiling_per_hour:.1f}"
    return [*values, *rates, _clock(row.mean_lead_s.mean), _clock(row.p95_lead_s.mean), row.bottleneck + note]


def _clock(span_s: float) -> str:
    minutes, seconds = divmod(round(span_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _trial(site: Site, tasks: Sequence[ListedTask], seed: int, faults: bool) -> Trial:
    tasks = shuffled(tasks, seed)
    try:
        outcome, run = record(site, tasks, seed, faults)
    except InputError:
        raise
    except Exception as error:  # a fault in Haulway; the other runs are still worth having
        return Trial(seed=seed, failure=f"it ended with {error!r}")
    if outcome.succeeded:
        return Trial(seed=seed, figures=figures(run, tasks))
    stalled = f"it stalled after {outcome.delivered} of {outcome.tasks} pallets"
    return Trial(
        seed=seed, failure=f"violation at {outcome.violations[0]}" if outcome.violations else stalled
    )


def _without_parking(site: Site) -> int:
    """They rest on lanes, in the others' way, so the layout may be what stops them paying."""
    nodes, short = site.roadmap.nodes, Counter[tuple[str, str]]()
    for name, fleet in site.fleets.items():
        short.update((name, nodes[vehicle.start].map) for vehicle in fleet.vehicles if vehicle.start)
        short.subtract((name, nodes[node].map) for node in site.parking[name])
    return (+short).total()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker() -> None:
    log_to_stderr(logging.ERROR)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, and without a traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
