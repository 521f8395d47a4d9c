"""Named static tokens. The file holds only hashes; a secret is shown once, when it is made."""

import fcntl
import hashlib
import os
import re
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from haulway.errors import InputError
from haulway.site.access import RoleName, Token, read_tokens

NAME = re.compile(r"\w[\w.@-]{0,63}")
DAY_S = 86_400


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def check_token_name(name: str) -> None:
    if not NAME.fullmatch(name) or name == "anonymous":
        raise InputError(f"a token cannot be named {name!r}: use up to 64 letters, digits and . _ @ -")


def create_token(path: Path, name: str, role: RoleName, valid_days: float | None = None) -> str:
    """Returns the secret."""
    check_token_name(name)
    if valid_days is not None and not 0 < valid_days <= 36_500:
        raise InputError(f"a token is valid for more than 0 and at most 36500 days, not {valid_days:g}")
    secret = f"hw_{secrets.token_urlsafe(32)}"
    now_s = round(time.time())
    with _editing(path) as tokens:
        if name in tokens:
            raise InputError(f"{path}: a token named {name!r} exists; revoke it first")
        tokens[name] = Token(role, digest(secret), now_s, valid_days and now_s + valid_days * DAY_S)
    return secret


def revoke_token(path: Path, name: str) -> None:
    with _editing(path) as tokens:
        if tokens.pop(name, None) is None:
            raise InputError(f"{path}: no token is named {name!r}")


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, Token]]:
    """One at a time, or the slower of two commands would bring back a token that the other has revoked."""
    path = path.resolve()  # the server may know the file by the name that a link leads to
    try:
        with ExitStack() as stack:
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield (tokens := read_tokens(path))
            _replace(path, msgspec.json.format(msgspec.json.encode(tokens)) + b"\n")
            os.fsync(folder)
    except OSError as error:
        raise InputError(f"{path}: cannot write the tokens: {error.strerror}") from error


def _replace(path: Path, content: bytes) -> None:
    """A running server must never find half a file, nor one that it may no longer read."""
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if path.exists():
                old = path.stat()
                os.chown(draft, old.st_uid, old.st_gid)
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
