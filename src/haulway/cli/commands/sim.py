"""`haulway sim`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from haulway.errors import InputError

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
    from haulway.cli.simulating import Runs

    seeds = seeds or (VARIED_SEEDS if vary else 1)
    if not faults and (verbose or (seeds > 1 and not vary)):
        raise InputError("--seeds and --verbose go with --faults; --seeds also with --vary")
    if vary and (trace or verbose):
        raise InputError("--trace and --verbose take one run; use --set in place of --vary")
    if seeds > 1 and not vary and (trace or report):
        raise InputError(f"{'--trace' if trace else '--report'} takes one run; leave out --seeds")
    chosen = range(seed, seed + seeds)
    runs = Runs(site, tasks, encoding, settings, vary, chosen, faults, shuffle or bool(vary), report, json)
    return runs.compare() if vary else runs.repeat(trace, verbose)
