"""Makes the runs that `haulway sim` asks for, and prints what came of them."""

import logging
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from haulway.apps import vary as sizing
from haulway.apps.control import load_sound_site
from haulway.apps.plant import trace_file
from haulway.apps.process import log_to_stderr
from haulway.apps.sim import Outcome, read_routable_tasks, start_simulation
from haulway.errors import InputError
from haulway.kernels import on_first_compile
from haulway.sim.clock import run_virtual
from haulway.sim.report.comparison import write_comparison
from haulway.sim.report.document import check_target
from haulway.sim.report.recording import Recording
from haulway.sim.report.single import write_report
from haulway.sim.settings import changed, parse_setting, parse_value
from haulway.sim.shuffle import shuffled

SHOWN_TASKS = 40


@dataclass
class Runs:
    site_file: Path
    task_file: Path
    encoding: str | None
    settings: Sequence[str]
    vary: Sequence[str]
    seeds: range
    faults: bool
    shuffle: bool
    report: Path | None
    json: bool

    def __post_init__(self) -> None:
        if self.report:
            check_target(self.report)
        self._varied = [parse_setting(text) for text in self.vary]
        log_to_stderr(logging.ERROR)
        site = load_sound_site(self.site_file, self.encoding)
        self._site = changed(site, [parse_value(text) for text in self.settings])
        self._tasks = read_routable_tasks(self.task_file, self._site, self.encoding)
        if not self._tasks and (self.report or self.vary):
            raise InputError(f"{self.task_file}: it lists no task, so there is nothing to report")
        self._about = [
            self.site_file.name,
            self.task_file.name,
            *self.settings,
            *["with faults"] * self.faults,
        ]

    def compare(self) -> int:
        """Every variant with every seed. Gives the exit status."""
        with _progress_bar(sizing.count_runs(self._varied, self.seeds), "Runs") as progress:
            found = sizing.vary(
                self._site,
                self._tasks,
                self._varied,
                self.seeds,
                faults=self.faults,
                progress=partial(progress, 0),
            )
        print(msgspec.json.encode(found).decode() if self.json else "\n".join(sizing.table(found)))
        for values, trial in found.failures:
            _say(f"{', '.join(values)}, seed {trial.seed}: {trial.failure}")
            self._say_how_to_replay(trial.seed, values)
        if self.report:
            write_comparison(self.report, self._site.name, found, self._about)
        return 1 if found.failures else 0

    def repeat(self, trace: Path | None, verbose: bool) -> int:
        """One run for each seed. Gives the exit status."""
        failed, runs, tasks = 0, len(self.seeds), len(self._tasks)
        with _progress_bar(tasks * runs) as progress:
            for done, seed in enumerate(self.seeds):
                try:
                    outcome = run_virtual(self._run(seed, trace, verbose, partial(progress, done * tasks)))
                except InputError:
                    raise
                except Exception:  # a fault in Haulway; the other seeds are still worth running
                    _say(traceback.format_exc().rstrip())
                else:
                    if self.json or runs == 1:
                        print(msgspec.json.encode(outcome).decode() if self.json else _summary(outcome))
                    if outcome.succeeded:
                        continue
                    _say("\n".join(_failures(outcome)))
                failed += 1
                self._say_how_to_replay(seed)
        if runs > 1 and not self.json:
            print(f"{runs - failed} of {runs} seeds delivered every pallet without a violation.")
        return 1 if failed else 0

    async def _run(
        self, seed: int, trace: Path | None, verbose: bool, progress: Callable[[int], object]
    ) -> Outcome:
        dealt = shuffled(self._tasks, seed) if self.shuffle else self._tasks
        with trace_file(trace) as opened:
            recording = Recording(opened) if self.report else None
            tell = _say if verbose else None
            with start_simulation(
                self._site, dealt, seed, self.faults, recording or opened, tell
            ) as simulation:
                outcome = await simulation.run(progress)
                if self.report and recording:
                    drawn = [f"{'shuffled with ' * self.shuffle}seed {seed}"] * (self.faults or self.shuffle)
                    write_report(
                        self.report, recording.run(), dealt, self._about + drawn, list(_failures(outcome))
                    )
                await simulation.plant.come_to_rest()
                return outcome

    def _say_how_to_replay(self, seed: int, values: Sequence[str] = ()) -> None:
        command = ["haulway", "sim", str(self.site_file), str(self.task_file), "--seed", str(seed)]
        command += ["--faults", "--verbose"] * self.faults
        command += ["--encoding", self.encoding] if self.encoding else []
        command += ["--shuffle"] * self.shuffle + [f"--set={text}" for text in (*self.settings, *values)]
        _say(f"Replay: {shlex.join(command)}")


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


def _summary(outcome: Outcome) -> str:
    minutes, seconds = divmod(round(outcome.makespan_s), 60)
    return (
        f"Delivered {outcome.delivered} of {outcome.tasks} pallets in "
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02} ({outcome.pallets_per_hour} an hour)"
        + (f", through {sum(outcome.faults.values())} faults." if outcome.faults else ".")
    )


def _failures(outcome: Outcome) -> Iterator[str]:
    yield from (f"Violation at {violation}" for violation in outcome.violations)
    if outcome.waiting:
        yield "The run has stalled. What each task waits for:"
        yield from (f"  {task}: {why}" for task, why in list(outcome.waiting.items())[:SHOWN_TASKS])
        if len(outcome.waiting) > SHOWN_TASKS:
            yield f"  and {len(outcome.waiting) - SHOWN_TASKS} more, which --json lists"
        yield from (f"Alarm: {alarm}" for alarm in outcome.alarms)
