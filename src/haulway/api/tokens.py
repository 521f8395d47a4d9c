"""Named static tokens. The file holds only hashes; a secret is shown once, when it is made."""

import hashlib
import os
import re
import secrets
import tempfile
import time
from pathlib import Path

import msgspec

from haulway.errors import InputError
from haulway.site.access import RoleName, Token, read_tokens

NAME = re.compile(r"\w[\w.@-]{0,63}")
DAY_S = 86_400


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create_token(path: Path, name: str, role: RoleName, valid_days: float | None = None) -> str:
    """Returns the secret."""
    if not NAME.fullmatch(name) or name == "anonymous":
        raise InputError(f"a token cannot be named {name!r}: use up to 64 letters, digits and . _ @ -")
    if valid_days is not None and not 0 < valid_days <= 36_500:
        raise InputError(f"a token is valid for more than 0 and at most 36500 days, not {valid_days:g}")
    tokens = read_tokens(path)
    if name in tokens:
        raise InputError(f"{path}: a token named {name!r} exists; revoke it first")
    secret = f"hw_{secrets.token_urlsafe(32)}"
    now_s = round(time.time())
    tokens[name] = Token(role, digest(secret), now_s, valid_days and now_s + valid_days * DAY_S)
    _write(path, tokens)
    return secret


def revoke_token(path: Path, name: str) -> None:
    tokens = read_tokens(path)
    if tokens.pop(name, None) is None:
        raise InputError(f"{path}: no token is named {name!r}")
    _write(path, tokens)


def _write(path: Path, tokens: dict[str, Token]) -> None:
    """A running server reads this file, so it is replaced whole and keeps its owner."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name, delete=False) as file:
            file.write(msgspec.json.format(msgspec.json.encode(tokens)) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        if path.exists() and (old := path.stat()).st_uid != os.stat(file.name).st_uid:
            os.chown(file.name, old.st_uid, old.st_gid)
        os.replace(file.name, path)
    except OSError as error:
        raise InputError(f"{path}: cannot write the tokens: {error.strerror}") from error
