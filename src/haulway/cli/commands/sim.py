"""`haulway sim`."""

import shlex
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from haulway.errors import InputError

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
    faults: bool = False,
    seeds: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1,
    verbose: bool = False,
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
    faults
        Inject faults, drawn from the seed, and have a simulated operator answer the alarms.
    seeds
        With --faults: run this many seeds, counting up from --seed.
    verbose
        With --faults: print each fault, alarm and step of the operator.
    trace
        Write what physically happens to this file, as JSON Lines.
    json
        Print the result as one object, or one a line for several seeds.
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

    if not faults and (seeds > 1 or verbose):
        raise InputError("--seeds and --verbose go with --faults")
    if seeds > 1 and trace:
        raise InputError("--trace takes one run; leave out --seeds")
    log_to_stderr(logging.ERROR)
    loaded = load_sound_site(site, encoding)
    listed = read_routable_tasks(tasks, loaded, encoding)

    async def run(seed: int, progress: Callable[[int], object]) -> Outcome:
        with trace_file(trace) as file:
            if faults:
                from haulway.apps.faults.drill import Drill  # its operator needs the whole API

                simulation: Simulation = Drill(
                    loaded, listed, seed=seed, trace=file, tell=_say if verbose else None
                )
            else:
                simulation = Simulation(loaded, listed, seed=seed, trace=file, keep_ended=False)
            with simulation:
                outcome = await simulation.run(progress)
                await simulation.plant.come_to_rest()
                return outcome

    def say_how_to_replay(seed: int) -> None:
        options = ["--faults", "--verbose"] * faults + ["--encoding", encoding or ""] * bool(encoding)
        _say(
            "Replay: " + shlex.join(["haulway", "sim", str(site), str(tasks), "--seed", str(seed), *options])
        )

    failed = 0
    with _progress_bar(len(listed) * seeds) as progress:
        for done, each in enumerate(range(seed, seed + seeds)):
            try:
                outcome = run_virtual(run(each, partial(progress, done * len(listed))))
            except InputError:
                raise
            except Exception:  # a fault in Haulway; the other seeds are still worth running
                _say(traceback.format_exc().rstrip())
            else:
                if json or seeds == 1:
                    print(msgspec.json.encode(outcome).decode() if json else _summary(outcome))
                if outcome.succeeded:
                    continue
                _say("\n".join(_failures(outcome)))
            failed += 1
            say_how_to_replay(each)
    if seeds > 1 and not json:
        print(f"{seeds - failed} of {seeds} seeds delivered every pallet without a violation.")
    return 1 if failed else 0


def _say(line: str) -> None:
    print(line, file=sys.stderr)


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int, int], object]]:
    """On a terminal only. It takes the pallets of earlier runs, and of this one."""
    if not sys.stderr.isatty():
        yield lambda earlier, delivered: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # A thread that refreshes it would slow the run.
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        pallets = bar.add_task("Delivering", total=total)
        bar.refresh()

        def show(earlier: int, delivered: int) -> None:
            if earlier + delivered > bar.tasks[0].completed:
                bar.update(pallets, completed=earlier + delivered, refresh=True)

        yield show


def _summary(outcome: "Outcome") -> str:
    minutes, seconds = divmod(round(outcome.makespan_s), 60)
    return (
        f"Delivered {outcome.delivered} of {outcome.tasks} pallets in "
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02} ({outcome.pallets_per_hour} an hour)"
        + (f", through {sum(outcome.faults.values())} faults." if outcome.faults else ".")
    )


def _failures(outcome: "Outcome") -> Iterator[str]:
    yield from (f"Violation at {violation}" for violation in outcome.violations)
    if outcome.waiting:
        yield "The run has stalled. What each task waits for:"
        yield from (f"  {task}: {why}" for task, why in list(outcome.waiting.items())[:SHOWN_TASKS])
        if len(outcome.waiting) > SHOWN_TASKS:
            yield f"  and {len(outcome.waiting) - SHOWN_TASKS} more, which --json lists"
        yield from (f"Alarm: {alarm}" for alarm in outcome.alarms)
