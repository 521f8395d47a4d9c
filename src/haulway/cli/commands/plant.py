"""`haulway plant` and `haulway io-list`: the hardware side of a site, simulated or on paper."""

import sys
from pathlib import Path

from cyclopts import App

from haulway.errors import InputError

MAX_SPEED = 1000


def register(app: App) -> None:
    app.command(plant)
    app.command(io_list)


def plant(
    site: Path,
    /,
    *,
    broker: str,
    plc: str,
    tasks: Path | None = None,
    trace: Path | None = None,
    speed: float = 1,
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
    tasks
        Play the people who place and remove the pallets of this list. It creates no task.
    trace
        Write what physically happens to this file, as JSON Lines.
    speed
        Run the clock this many times faster. Only on loopback.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    """
    from haulway.apps.plant import run_plant
    from haulway.sim.clock import run_at_speed
    from haulway.site.load import load_site
    from haulway.site.task_list import read_task_list

    if not 0 < speed <= MAX_SPEED:
        raise InputError(f"--speed must be above 0 and at most {MAX_SPEED}, not {speed}")
    loaded = load_site(site, encoding)
    listed = read_task_list(tasks, loaded, encoding=encoding) if tasks else []
    run_at_speed(run_plant(loaded, broker, plc, listed, trace), speed)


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
