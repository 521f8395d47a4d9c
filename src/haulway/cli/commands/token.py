"""`haulway token`: works on the token file itself, so it needs no running server and no other token."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from haulway.cli.client import print_table
from haulway.errors import InputError

Settings = Annotated[
    Path, Parameter(help="The token file, or the site or cell file whose [access] names it.")
]


def register(app: App) -> None:
    group = App(name="token", help="Create, list and revoke the tokens of a server.")
    group.command(create)
    group.command(list_tokens, name="list")
    group.command(revoke)
    app.command(group)


def create(
    settings: Settings,
    name: str,
    /,
    *,
    role: Literal["observer", "operator", "safety-admin"],
    days: float | None = None,
) -> None:
    """Print a new token. It is shown only this once, and a running server accepts it at once.

    Parameters
    ----------
    name
        Who or what holds it. The audit log shows this name.
    role
        What it allows.
    days
        How long it is valid. Without this, until it is revoked.
    """
    from haulway.api.tokens import create_token

    path = _token_file(settings)
    print(create_token(path, name, role, days))
    print(f"That is the token of {name} ({role}). {path} holds only its hash.", file=sys.stderr)


def list_tokens(settings: Settings, /) -> None:
    """List the tokens, without their secrets."""
    import msgspec

    from haulway.site.access import read_tokens

    if not settings.exists():
        raise InputError(f"{settings}: there is no such file")
    tokens = read_tokens(_token_file(settings))
    rows = ({"name": name, **msgspec.structs.asdict(token)} for name, token in tokens.items())
    print_table(rows, "name", "role", "created_unix_s", "expires_unix_s")


def revoke(settings: Settings, name: str, /) -> None:
    """Revoke a token. A running server refuses it from the next call on.

    Parameters
    ----------
    name
        Who or what holds it.
    """
    from haulway.api.tokens import revoke_token

    revoke_token(_token_file(settings), name)
    print(f"The token of {name} is revoked.")


def _token_file(settings: Path) -> Path:
    from haulway.site.site_file import read_toml

    if settings.suffix.lower() != ".toml":
        return settings
    access = read_toml(settings).get("access")
    if not isinstance(access, dict) or not isinstance(access.get("token_file"), str):
        raise InputError(f"{settings}: [access] names no token_file")
    return settings.parent / str(access["token_file"])
