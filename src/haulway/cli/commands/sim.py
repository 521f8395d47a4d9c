"""`haulway sim`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

if TYPE_CHECKING:
    from haulway.apps.sim import Outcome

SHOWN_TASKS = 40


def register(app: App) -> None:
    app.command(sim)


def sim(
    site: Path,
    tasks: Path,
    /,
    *,
    seed: int = 0,
    trace: Path | None = None,
    json: bool = False,
    encoding: str | None = None,
) -> int:
    """Run a task list through the real control code, on a virtual clock.

    The exit status is 0 only if every pallet arrived.

    Parameters
    ----------
    site
        The site file.
    tasks
        The task list, in CSV or Excel.
    seed
        The same seed gives the same run, byte for byte.
    trace
        Write what physically happens to this file, as JSON Lines.
    json
        Print the result as one object.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    """
    import logging

    import msgspec

    from haulway.apps.control import load_sound_site
    from haulway.apps.plant import trace_file
    from haulway.apps.process import log_to_stderr
    from haulway.apps.sim import Outcome, Simulation, read_routable_tasks
    from haulway.sim.clock import run_virtual

    log_to_stderr(logging.ERROR)
    loaded = load_sound_site(site, encoding)
    listed = read_routable_tasks(tasks, loaded, encoding)

    async def run() -> Outcome:
        with (
            trace_file(trace) as file,
            _progress_bar(len(listed)) as progress,
            Simulation(loaded, listed, seed=seed, trace=file, keep_ended=False) as simulation,
        ):
            return await simulation.run(progress)

    outcome = run_virtual(run())
    print(msgspec.json.encode(outcome).decode() if json else _summary(outcome))
    for line in _failures(outcome):
        print(line, file=sys.stderr)
    return 0 if outcome.succeeded else 1


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], object]]:
    """On a terminal only. It has no thread of its own, which would slow the run."""
    if not sys.stderr.isatty():
        yield lambda delivered: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        pallets = bar.add_task("Delivering", total=total)
        bar.refresh()
        yield lambda done: done > bar.tasks[0].completed and bar.update(pallets, completed=done, refresh=True)


def _summary(outcome: "Outcome") -> str:
    minutes, seconds = divmod(round(outcome.makespan_s), 60)
    return (
        f"Delivered {outcome.delivered} of {outcome.tasks} pallets in "
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02} ({outcome.pallets_per_hour} an hour)."
    )


def _failures(outcome: "Outcome") -> Iterator[str]:
    yield from (f"Violation at {violation}" for violation in outcome.violations)
    if outcome.waiting:
        yield "The run has stalled. What each task waits for:"
        yield from (f"  {task}: {why}" for task, why in list(outcome.waiting.items())[:SHOWN_TASKS])
        if len(outcome.waiting) > SHOWN_TASKS:
            yield f"  and {len(outcome.waiting) - SHOWN_TASKS} more, which --json lists"
        yield from (f"Alarm: {alarm}" for alarm in outcome.alarms)
