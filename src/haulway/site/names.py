"""Looks up the names and globs that a site file uses, and notes those that lead nowhere."""

from collections import Counter
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from haulway.site.problems import Problems


def beside(site_file: Path, name: str) -> Path:
    """A file that the site file names. A path typed on Windows works elsewhere too."""
    return site_file.parent / name.replace("\\", "/")


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def select(glob: str, known: Collection[str]) -> list[str]:
    """A name stands for itself, even if it holds a wildcard's sign."""
    return [glob] if glob in known else [name for name in known if fnmatchcase(name, glob)]


class Names:
    def __init__(self, path: Path, problems: Problems) -> None:
        self.path, self.problems = path, problems

    def error(self, place: str, cause: str) -> None:
        self.problems.error(f"{self.path}, {place}", cause)

    def exist(self, place: str, kind: str, names: Iterable[str], known: Collection[str]) -> bool:
        missing = [name for name in names if name not in known]
        for name in missing:
            self.problems.unknown(f"{self.path}, {place}", kind, name, known)
        return not missing

    def expand(self, place: str, kind: str, globs: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
        found: list[str] = []
        for glob in globs:
            if not (selected := select(glob, known)):
                self.exist(place, kind, [glob], known)
            found += selected
        return tuple(dict.fromkeys(found))

    def once(self, place: str, names: Iterable[str]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                self.error(place, f"the name {name!r} stands {count} times")

    def file(self, place: str, name: str) -> Path:
        path = beside(self.path, name).absolute()
        if not path.is_file():
            self.error(place, f"there is no file {path}")
        return path
