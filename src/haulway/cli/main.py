"""The `haulway` command: finds the subcommands, and turns refusals into exit statuses."""

import importlib
import os
import pkgutil
import sys

from cyclopts import App, CycloptsError

from haulway.cli import commands
from haulway.errors import InputError, RefusedError

BAD_INPUT = 2
INTERRUPTED = 130


def build_app() -> App:
    app = App(
        name="haulway",
        help="Moves pallets through plants of several buildings and floors.",
        suppress_keyboard_interrupt=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    """A command that returns a number exits with it."""
    # A name that the terminal cannot show must not end the command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        build_app()(exit_on_error=False)
    except CycloptsError:
        sys.exit(BAD_INPUT)  # Cyclopts has printed the cause.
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
