"""`haulway backup` and `haulway restore`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

Address = Annotated[str, Parameter(env_var="HAULWAY_DB")]


def backup(file: Path, /, *, db: Address = "sqlite:///haulway.db") -> None:
    """Copy the database into one file, also while the server runs.

    Parameters
    ----------
    file
        The backup to write. It must not exist yet.
    db
        sqlite:///FILE or postgresql://USER@HOST/DATABASE
    """
    from haulway.store.backup import back_up

    copied = back_up(db, file)
    print(f"Backed up {copied.tasks} tasks and {copied.events} events to {file}.")


def restore(file: Path, /, *, db: Address = "sqlite:///haulway.db") -> None:
    """Fill a new database, of either kind, from a backup.

    Parameters
    ----------
    file
        A file that `haulway backup` wrote.
    db
        sqlite:///FILE or postgresql://USER@HOST/DATABASE. It must be empty.
    """
    from haulway.store import backup

    copied = backup.restore(file, db)
    print(
        f"Restored {copied.tasks} tasks and {copied.events} events. The server will start with dispatch on "
        "hold: compare the open tasks with the plant, then resume."
    )


def register(app: App) -> None:
    app.command(backup)
    app.command(restore)
