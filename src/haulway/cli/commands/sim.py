"""`haulway sim`."""

import shlex
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from haulway.errors import InputError

if TYPE_CHECKING:
    from haulway.apps.sim import Outcome

SHOWN_TASKS = 40
VARIED_SEEDS = 3


def register(app: App) -> None:
    app.command(sim)


def sim(
    site: Path,
    tasks: Path,
    /,
    *,
    seed: int = 0,
    faults: bool = False,
    seeds: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    shuffle: bool = False,
    settings: Annotated[tuple[str, ...], Parameter(name="--set", consume_multiple=False)] = (),
    vary: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = (),
    report: Path | None = None,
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
        With --faults or --vary: run this many seeds, counting up from --seed. For --vary the default is 3.
    shuffle
        Deal the list's trips in an order drawn from the seed, as --vary does.
    settings
        Change a number of the site for this run, such as hoist-1.floor_s=3. It may be repeated.
    vary
        Compare values, such as vehicles=4..10, agv@L2.vehicles=2..5 or floor_s=3,4,5. Repeat it to combine them.
    report
        Write the figures, charts and a replay to this HTML file.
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

    from haulway.apps import vary as sizing
    from haulway.apps.control import load_sound_site
    from haulway.apps.plant import trace_file
    from haulway.apps.process import log_to_stderr
    from haulway.apps.sim import Outcome, Simulation, read_routable_tasks
    from haulway.sim.clock import run_virtual
    from haulway.sim.report.comparison import write_comparison
    from haulway.sim.report.document import check_target
    from haulway.sim.report.recording import Recording
    from haulway.sim.report.single import write_report
    from haulway.sim.settings import changed, parse_setting, parse_value
    from haulway.sim.shuffle import shuffled

    seeds = seeds or (VARIED_SEEDS if vary else 1)
    if not faults and (verbose or (seeds > 1 and not vary)):
        raise InputError("--seeds and --verbose go with --faults; --seeds also with --vary")
    if vary and (trace or verbose):
        raise InputError("--trace and --verbose take one run; use --set in place of --vary")
    if seeds > 1 and not vary and (trace or report):
        raise InputError(f"{'--trace' if trace else '--report'} takes one run; leave out --seeds")
    if report:
        check_target(report)
    varied = [parse_setting(text) for text in vary]
    log_to_stderr(logging.ERROR)
    loaded = changed(load_sound_site(site, encoding), [parse_value(text) for text in settings])
    listed = read_routable_tasks(tasks, loaded, encoding)
    if not listed and (report or vary):
        raise InputError(f"{tasks}: it lists no task, so there is nothing to report")
    about = [site.name, tasks.name, *settings, *["with faults"] * faults]

    def say_how_to_replay(seed: int, more: Sequence[str] = ()) -> None:
        options = ["--faults", "--verbose"] * faults + ["--encoding", encoding or ""] * bool(encoding)
        options += ["--shuffle"] * bool(shuffle or vary) + [f"--set={text}" for text in (*settings, *more)]
        _say(
            "Replay: " + shlex.join(["haulway", "sim", str(site), str(tasks), "--seed", str(seed), *options])
        )

    if vary:
        chosen = range(seed, seed + seeds)
        with _progress_bar(sizing.count_runs(varied, chosen), "Runs") as progress:
            found = sizing.vary(loaded, listed, varied, chosen, faults=faults, progress=partial(progress, 0))
        print(msgspec.json.encode(found).decode() if json else "\n".join(sizing.table(found)))
        for values, trial in found.failures:
            _say(f"{', '.join(values)}, seed {trial.seed}: {trial.failure}")
            say_how_to_replay(trial.seed, values)
        if report:
            write_comparison(report, loaded.name, found, about)
        return 1 if found.failures else 0

    async def run(seed: int, progress: Callable[[int], object]) -> Outcome:
        dealt = shuffled(listed, seed) if shuffle else listed
        with trace_file(trace) as opened:
            recording = Recording(opened)
            file, spans = recording if report else opened, bool(report)
            if faults:
                from haulway.apps.faults.drill import Drill  # its operator needs the whole API

                simulation: Simulation = Drill(
                    loaded, dealt, seed=seed, trace=file, keep_spans=spans, tell=_say if verbose else None
                )
            else:
                simulation = Simulation(
                    loaded, dealt, seed=seed, trace=file, keep_spans=spans, keep_ended=False
                )
            with simulation:
                plant = simulation.plant
                if report:
                    recording.watch(plant.hardware, plant.people, plant.vendors.robots)
                outcome = await simulation.run(progress)
                if report:
                    drawn = [f"{'shuffled with ' * shuffle}seed {seed}"] * (faults or shuffle)
                    write_report(report, recording.run(), dealt, about + drawn, list(_failures(outcome)))
                await simulation.plant.come_to_rest()
                return outcome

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
def _progress_bar(total: int, label: str = "Delivering") -> Iterator[Callable[[int, int], object]]:
    """On a terminal only. It takes the pallets of earlier runs, and of this one."""
    if not sys.stderr.isatty():
        yield lambda earlier, delivered: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from haulway.kernels import on_first_compile

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # A thread that refreshes it would slow the run.
    console = Console(stderr=True, soft_wrap=True)
    on_first_compile(partial(console.print, "Compiling the searches. Only the first run waits for this."))
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        pallets = bar.add_task(label, total=total)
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
