"""The `haulway` command: finds the subcommands, and turns refusals into exit statuses."""

import gc
import importlib
import os
import pkgutil
import sys

from cyclopts import App, CycloptsError, Group, Parameter

from haulway.cli import commands
from haulway.errors import InputError, RefusedError

BAD_INPUT = 2
INTERRUPTED = 130
SECTIONS = {
    "Try and plan": ("demo", "init", "import", "check", "route", "sim", "io-list", "schema"),
    "Run": ("serve", "plant", "simulator", "vehicle", "cell"),
    "Operate a running server": ("task", "station", "fleet", "lane", "device", "alarm", "safety"),
    "Maintain": ("token", "backup", "restore"),
}


def _shown_default(value: object) -> str | None:
    """That a flag is off, or a list empty, goes without saying."""
    if value is None or value is False:
        return None
    return (", ".join(value) if isinstance(value, tuple) else str(value)) or None


def build_app() -> App:
    app = App(
        name="haulway",
        help="Moves pallets through plants of several buildings and floors.\n\nEach command has its own --help.",
        help_format="plaintext",  # the Markdown parser would take a quarter of the time that help needs
        default_parameter=Parameter(negative=(), show_default=_shown_default),
        suppress_keyboard_interrupt=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    for place, (title, names) in enumerate(SECTIONS.items()):
        section = Group(title, sort_key=place)
        for order, name in enumerate(names):
            app[name].group, app[name].sort_key = section, order
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(SECTIONS))
    return app


def main() -> None:
    """A command that returns a number exits with it."""
    # A name that the terminal cannot show must not end the command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        build_app()(exit_on_error=False, print_error=False)
    except CycloptsError as error:
        command = " ".join(("haulway", *(error.command_chain or ())))
        print(f"haulway: {error}\nSee: {command} --help", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except InputError as error:
        print(f"haulway: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except RefusedError as error:
        sys.exit(f"haulway: {error.detail} ({error.reason})")
    except BrokenPipeError:  # the reader has seen enough, as `head` does; and the flush at exit must not fail
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # or the exit walks every object of every library several times
