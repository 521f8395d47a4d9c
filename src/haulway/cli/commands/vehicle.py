"""`haulway vehicle`: the on-board controller."""

from pathlib import Path
from typing import Literal

from cyclopts import App


def vehicle(
    config: Path | None = None,
    /,
    *,
    simulate: bool = False,
    broker: str | None = None,
    manufacturer: str | None = None,
    serial: str | None = None,
    vda: Literal["2.0.0", "2.1.0", "3.0.0"] | None = None,
    keyboard: bool = False,
) -> None:
    """Run the on-board controller of one VDA 5050 vehicle.

    Parameters
    ----------
    config
        The vehicle's TOML file. The options below override it.
    simulate
        Simulate each part that the config does not name. Without a config: a ready vehicle on the map `local`.
    broker
        mqtt://HOST:PORT or mqtts://USER@HOST:PORT. By default, port 1883 on this machine.
    manufacturer
        As in its topics; `haulway` by default.
    serial
        As in its topics; `agv-1` by default.
    vda
        The version of VDA 5050; 2.1.0 by default.
    keyboard
        Work the simulated vehicle's handle and buttons from this terminal.
    """
    import asyncio

    from msgspec.structs import replace

    from haulway.apps.process import log_to_stderr
    from haulway.apps.vehicle import VehicleFile, run_vehicle
    from haulway.site.site_file import read_settings

    settings = read_settings(config, VehicleFile) if config else VehicleFile()
    given = {"manufacturer": manufacturer, "serial": serial, "vda": vda}
    settings = replace(settings, **{key: value for key, value in given.items() if value is not None})
    log_to_stderr()
    asyncio.run(run_vehicle(settings, config, simulate=simulate, keyboard=keyboard, broker=broker))


def register(app: App) -> None:
    app.command(vehicle)
