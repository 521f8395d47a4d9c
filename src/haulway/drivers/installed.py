"""Loads what other packages offer through entry points: drivers of any kind, and a vehicle's parts."""

from collections.abc import Iterable
from importlib.metadata import EntryPoint
from typing import Any

from haulway.errors import InputError, how_to_add


def load_named(entries: Iterable[EntryPoint], name: str, place: str, others: Iterable[str] = ()) -> Any:
    """`place` leads up to the name in a message. `others` are names that the caller takes care of itself."""
    offered = {entry.name: entry for entry in entries}
    if name not in offered:
        known = ", ".join(sorted({*offered, *others})) or "none"
        raise InputError(f"{place} {name!r} is not installed; there are: {known}")
    return load(offered[name], place)


def load(entry: EntryPoint, place: str) -> Any:
    try:
        return entry.load()
    except Exception as error:  # importing runs its maker's code, which may miss a native library or worse
        advice = "".join(f"; {how_to_add(extra)}" for extra in entry.extras)
        raise InputError(
            f"{place} {entry.name!r} cannot be loaded from {entry.module}: {error}{advice}"
        ) from error
