"""Changes to files that outlast a power cut."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """Of a file, or of a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def point(link: Path, target: Path) -> None:
    """Points a symbolic link at its neighbour `target`. It is never missing meanwhile."""
    fresh = link.with_suffix(".new")
    fresh.unlink(missing_ok=True)
    fresh.symlink_to(target.name)
    fresh.replace(link)
