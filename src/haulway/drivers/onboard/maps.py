"""Maps on the vehicle's disk: `<folder>/map-<id>/<version>.map`, and beside them the link `enabled`.

The localization reads that link. A map appears under its name only once it is whole and its hash is right.
"""

import asyncio
import hashlib
import os
import ssl
import tempfile
from pathlib import Path
from urllib.parse import quote, unquote

from haulway.disk import point, sync
from haulway.drivers.onboard.downloads import allowed_url, download
from haulway.errors import InputError
from haulway.vehicle.ports import HardwareError

MAX_MAPS = 64
HASHES = {64: "sha256", 128: "sha512"}  # by the number of hex digits


class MapFolder:
    def __init__(self, folder: Path, hosts: tuple[str, ...], max_bytes: int, ca: Path | None = None) -> None:
        self._folder, self._hosts, self._max_bytes = folder, hosts, max_bytes
        self._stored: dict[tuple[str, str], bool] = {}
        try:
            self._tls = ssl.create_default_context(cafile=ca)
            folder.mkdir(parents=True, exist_ok=True)
            for partial in folder.glob("*.partial"):
                partial.unlink()
            for path in sorted(folder.glob("map-*/*.map")):
                key = unquote(path.parent.name.removeprefix("map-")), unquote(path.name.removesuffix(".map"))
                self._stored[key] = (path.parent / "enabled").resolve() == path.resolve()
        except OSError as error:
            raise InputError(f"[maps] cannot use {error.filename or ca}: {error.strerror}") from None

    def stored(self) -> dict[tuple[str, str], bool]:
        return self._stored

    async def download(self, map_id: str, version: str, link: str, digest: str | None) -> None:
        url = allowed_url(link, self._hosts, ("http", "https"))
        expected = (digest or "").rpartition(":")[2].strip().lower()
        if expected and len(expected) not in HASHES:
            raise HardwareError("mapHash must be SHA-256 or SHA-512, in hex")
        if not expected and url.scheme == "http":
            raise HardwareError("a map that comes over plain http needs a mapHash")
        if len(self._stored) >= MAX_MAPS:
            raise HardwareError(f"{MAX_MAPS} maps are on board; delete one first")
        path, found = self._path(map_id, version), hashlib.new(HASHES.get(len(expected), "sha256"))

        async def take(chunk: bytes) -> None:
            found.update(chunk)
            await asyncio.to_thread(file.write, chunk)  # a slow disk must not hold up the wheels

        try:
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".partial") as file:
                await download(url, self._tls, self._max_bytes, take)
                if expected and found.hexdigest() != expected:
                    raise HardwareError(f"the map's hash is {found.hexdigest()}, not the mapHash")
                file.flush()
                await asyncio.to_thread(sync, Path(file.name))
                path.parent.mkdir(exist_ok=True)
                os.chmod(file.name, 0o644)
                os.link(file.name, path)
        except OSError as error:
            raise HardwareError(f"the map cannot be stored: {error.strerror}") from None
        self._stored[map_id, version] = False

    def enable(self, map_id: str, version: str) -> None:
        path = self._path(map_id, version)
        point(path.with_name("enabled"), path)
        self._stored |= {key: key[1] == version for key in self._stored if key[0] == map_id}

    def delete(self, map_id: str, version: str) -> None:
        path = self._path(map_id, version)
        if self._stored[map_id, version]:
            path.with_name("enabled").unlink()
        path.unlink()
        del self._stored[map_id, version]

    def _path(self, map_id: str, version: str) -> Path:
        return self._folder / f"map-{quote(map_id, safe='')}" / f"{quote(version, safe='')}.map"
