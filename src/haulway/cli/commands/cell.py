"""`haulway cell`: the safety plane in front of a work cell's devices."""

from pathlib import Path

from cyclopts import App


def cell(
    config: Path | None = None,
    /,
    *,
    simulate: bool = False,
    grpc: str = "127.0.0.1:50051",
    http: str | None = None,
    db: str | None = None,
) -> None:
    """Serve a work cell's arms, motors, cameras and other devices behind the safety gate.

    Parameters
    ----------
    config
        The cell's TOML file.
    simulate
        Simulate every device. Without a config: one of each kind, named after it.
    grpc
        HOST:PORT or unix:PATH.
    http
        Also serve the safety operations and metrics on HOST:PORT, for the commands safety and device.
    db
        Where latches are kept: sqlite:///FILE or postgresql://... By default, a file beside the config.
    """
    import asyncio

    from haulway.apps.cell import Options, run_cell
    from haulway.apps.process import log_to_stderr, until_signalled

    log_to_stderr()
    asyncio.run(
        until_signalled(run_cell(Options(config=config, simulate=simulate, grpc=grpc, http=http, db=db)))
    )


def register(app: App) -> None:
    app.command(cell)
