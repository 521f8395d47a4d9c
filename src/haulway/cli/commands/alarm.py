"""`haulway alarm`: what needs a person."""

from cyclopts import App

from haulway.cli.client import LOCAL, Remote


def register(app: App) -> None:
    group = App(name="alarm", help="See and acknowledge the alarms of a running server.")
    group.command(list_alarms, name="list")
    group.command(acknowledge)
    app.command(group)


def list_alarms(*, remote: Remote = LOCAL) -> None:
    """List the active alarms, each with its cause and its remedy."""
    remote.list(remote.get("alarms"), "id", "raised_unix_s", "kind", "acknowledged_by", "cause", "remedy")


def acknowledge(id: str, /, *, remote: Remote = LOCAL) -> None:
    """Say that you are seeing to an alarm. It clears by itself once its cause is gone.

    Parameters
    ----------
    id
        As `haulway alarm list` shows it.
    """
    alarm = remote.post("alarms", id, "acknowledge")
    remote.say(alarm, f"Acknowledged by {alarm['acknowledged_by']}. {alarm['remedy']}")
