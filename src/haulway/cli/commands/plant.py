"""`haulway plant`, `simulator` and `io-list`: the hardware side of a site, simulated or on paper."""

import sys
from pathlib import Path

from cyclopts import App

from haulway.cli.commands.serve import Speed
from haulway.errors import InputError


def register(app: App) -> None:
    app.command(plant)
    app.command(simulator)
    app.command(io_list)


def plant(
    site: Path,
    /,
    *,
    broker: str | None = None,
    plc: str | None = None,
    share: str | None = None,
    tasks: Path | None = None,
    trace: Path | None = None,
    speed: Speed = 1,
    encoding: str | None = None,
) -> None:
    """Run a site's hardware in simulation, for a server to connect to.

    Parameters
    ----------
    site
        The site file.
    broker
        The MQTT broker for the vehicles, such as mqtt://127.0.0.1:1883.
    plc
        HOST:PORT to serve Modbus TCP on. With opc.tcp:// or s7:// before it, that protocol.
    share
        HOST:PORT on loopback. Leave vendor fleets and HTTP hoists to `haulway simulator --join`.
    tasks
        Play the people who place and remove the pallets of this list. It creates no task.
    trace
        Write what physically happens to this file, as JSON Lines.
    speed
        Run the clock this many times faster. Only on loopback.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    """
    from haulway.apps.plant import PlantOptions, run_plant
    from haulway.apps.process import log_to_stderr
    from haulway.sim.clock import run_paced
    from haulway.site.load import load_site
    from haulway.site.task_list import read_task_list

    log_to_stderr()
    loaded = load_site(site, encoding)
    listed = read_task_list(tasks, loaded, encoding=encoding) if tasks else []
    options = PlantOptions(broker=broker, plc=plc, share=share, trace=trace)
    run_paced(run_plant(loaded, options, listed), speed)


def simulator(
    site: Path,
    /,
    *devices: str,
    join: str | None = None,
    lose: float = 0,
    repeat: float = 0,
    seed: int = 0,
    speed: Speed = 1,
    encoding: str | None = None,
) -> None:
    """Simulate vendor fleets and HTTP hoists, at the loopback addresses that the site file gives them.

    When it ends, it prints what it has counted, as JSON.

    Parameters
    ----------
    site
        The site file.
    devices
        The names of the fleets and lifts. Without any, all of them.
    join
        Move the pallets of the plant that has --share HOST:PORT. Without it, a pallet is wherever it is sought.
    lose
        The share of requests, replies and callbacks that is lost, such as 0.1.
    repeat
        The share that comes twice.
    seed
        Varies which ones.
    speed
        Run the clock this many times faster.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    """
    import json

    from haulway.apps.plant import run_simulator
    from haulway.apps.process import log_to_stderr
    from haulway.clock import run_at_speed
    from haulway.site.load import load_site

    if not (lose >= 0 and repeat >= 0 and lose + repeat <= 1):
        raise InputError("--lose and --repeat are shares: at least 0, and together at most 1")
    log_to_stderr()
    running = run_simulator(load_site(site, encoding), list(devices), join, lose, repeat, seed)
    print(json.dumps(run_at_speed(running, speed)))


def io_list(
    site: Path, /, *, plc: str | None = None, out: Path | None = None, encoding: str | None = None
) -> None:
    """Write the list of signals for the PLC programmer, as CSV.

    Parameters
    ----------
    site
        The site file.
    plc
        The PLC with the default register map, as for serve. Its scheme picks the form of the addresses.
    out
        Write to this file, which Excel opens, and not to the terminal.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    """
    from haulway.site.load import load_site
    from haulway.site.plc_map import io_rows
    from haulway.site.table import csv_text

    text = csv_text(io_rows(load_site(site, encoding), plc))
    if out is None:
        sys.stdout.write(text)
        return
    try:
        out.write_text(text, encoding="utf-8-sig", newline="")
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from error
