"""`haulway serve` and `haulway demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

Speed = Annotated[float, Parameter(validator=validators.Number(gt=0, lte=1000))]
Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]


def register(app: App) -> None:
    app.command(serve)
    app.command(demo)


def serve(
    site: Path,
    /,
    *,
    db: Annotated[str, Parameter(env_var="HAULWAY_DB")] = "sqlite:///haulway.db",
    broker: Annotated[str | None, Parameter(env_var="HAULWAY_BROKER")] = None,
    broker_port: Port = None,
    plc: str | None = None,
    http: str = "127.0.0.1:8080",
    grpc: str | None = None,
    audit: Path | None = None,
    speed: Speed = 1,
    encoding: str | None = None,
) -> None:
    """Run the site server.

    Parameters
    ----------
    site
        The site file.
    db
        sqlite:///FILE or postgresql://USER@HOST/DATABASE. A second server on one PostgreSQL stands by.
    broker
        The vehicles' broker, mqtt://HOST:PORT or mqtts://HOST:PORT. Without it, an embedded one on loopback.
    broker_port
        The embedded broker's port; 1883 if that is free.
    plc
        HOST:PORT of the PLC with the default register map. Without any PLC, stations have no sensors.
    http
        HOST:PORT for the API and the console.
    grpc
        HOST:PORT for gRPC; 127.0.0.1:50051 if that is free.
    audit
        The audit log. By default beside the SQLite file, or else in the current folder.
    speed
        Run the clock this many times faster, against a simulated plant. Only on loopback.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    """
    from haulway.apps import serve as app
    from haulway.apps.control import load_sound_site
    from haulway.apps.process import log_to_stderr, until_signalled
    from haulway.clock import run_at_speed

    log_to_stderr()
    options = app.Options(
        db=db, http=http, grpc=grpc, broker=broker, broker_port=broker_port, plc=plc, audit=audit
    )
    run_at_speed(until_signalled(app.serve(load_sound_site(site, encoding), options)), speed)


def demo(*, http: str = "127.0.0.1:8080", speed: Speed = 10) -> None:
    """Watch pallets cross a simulated plant of three buildings.

    Parameters
    ----------
    http
        HOST:PORT for the API and the console.
    speed
        How many times faster than real time.
    """
    import logging

    from haulway.apps import demo as app
    from haulway.apps.process import log_to_stderr, until_signalled
    from haulway.clock import run_at_speed

    log_to_stderr(logging.WARNING)
    run_at_speed(until_signalled(app.demo(http)), speed)
