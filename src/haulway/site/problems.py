"""What is wrong with a user's files, gathered so that one run reports all of it."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import msgspec

from haulway.errors import InputError

MAX_ERRORS = 200  # past this, the file is of another kind or shares one cause
MAX_WARNINGS = 200
MAX_SUGGESTIONS = 20
MAX_CANDIDATES = 5000


class Problem(msgspec.Struct, frozen=True):
    """An error can never work. A warning works, but slowly or not as it may have been meant."""

    severity: Literal["error", "warning"]
    text: str  # the file, the place and the cause
    nodes: tuple[str, ...] = ()  # where to mark it in a drawing


class FileError(InputError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        lines = [problem.text for problem in problems if problem.severity == "error"]
        super().__init__(lines[0] if len(lines) == 1 else "\n  ".join([f"{len(lines)} errors", *lines]))
        self.problems = tuple(problems)


class Problems:
    def __init__(self) -> None:
        self.found: list[Problem] = []
        self.errors = 0

    def error(self, place: object, cause: str, nodes: Iterable[str] = ()) -> None:
        self.found.append(Problem("error", f"{place}: {cause}", tuple(nodes)))
        self.errors += 1
        if self.errors >= MAX_ERRORS:
            self.found.append(Problem("error", f"stopped looking after {MAX_ERRORS} errors"))
            self.raise_errors()

    def warn(self, place: object, cause: str, nodes: Iterable[str] = ()) -> None:
        warnings = len(self.found) - self.errors
        if warnings < MAX_WARNINGS:
            self.found.append(Problem("warning", f"{place}: {cause}", tuple(nodes)))
        elif warnings == MAX_WARNINGS:
            self.found.append(Problem("warning", f"only the first {MAX_WARNINGS} warnings are shown"))

    def unknown(self, place: object, kind: str, name: str, known: Collection[str]) -> None:
        """Only the first few get a suggestion: finding one among thousands of names takes a tenth of a second."""
        self.error(place, unknown(kind, name, known if self.errors < MAX_SUGGESTIONS else ()))

    def raise_errors(self) -> None:
        if self.errors:
            raise FileError(self.found)


def nearest(name: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    folded = {each.casefold(): each for each in islice(known, MAX_CANDIDATES)}
    close = difflib.get_close_matches(name[:100].casefold(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def suggestion(name: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name; empty if no known one is near."""
    close = nearest(name, known)
    if close and close != name and normalize("NFC", close) == normalize("NFC", name):
        return f"; it looks like {close!r}, but its accents are encoded differently, so copy that name"
    return f"; did you mean {close!r}?" if close else ""


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    return f"unknown {kind} {quoted(name)}{suggestion(name, known)}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "...")


def some(names: Collection[str], limit: int = 5) -> str:
    """A few of the names, for a message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(islice(names, limit)) + more


def read_limited(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = b"" if (large := path.stat().st_size > limit_bytes) else file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if large or len(content) > limit_bytes:
        raise InputError(f"{path}: it is larger than the limit of {limit_bytes >> 20} MiB")
    return content


def read_utf8(path: Path, limit_bytes: int) -> str:
    try:
        return read_limited(path, limit_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8; save it as UTF-8") from error
