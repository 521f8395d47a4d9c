"""Maps on the vehicle's disk: `<folder>/map-<id>/<version>.map`, and beside them the link `enabled`.

The localization reads that link. A link in a message is not trusted: it must name a configured host, no
redirect is followed, and a map appears under its name only once it is whole and its hash is right.
"""

import asyncio
import hashlib
import os
import ssl
import tempfile
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

import httpx

from haulway.errors import InputError
from haulway.vehicle.ports import HardwareError

MAX_MAPS = 64
SILENCE_S = 30
HASHES = {64: "sha256", 128: "sha512"}  # by the number of hex digits


class MapFolder:
    def __init__(self, folder: Path, hosts: tuple[str, ...], max_bytes: int, ca: Path | None = None) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._hosts = {host.lower() for host in hosts}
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
        url = self._allowed(link)
        expected = (digest or "").rpartition(":")[2].strip().lower()
        if expected and len(expected) not in HASHES:
            raise HardwareError("mapHash must be SHA-256 or SHA-512, in hex")
        if not expected and url.scheme == "http":
            raise HardwareError("a map that comes over plain http needs a mapHash")
        if len(self._stored) >= MAX_MAPS:
            raise HardwareError(f"{MAX_MAPS} maps are on board; delete one first")
        path = self._path(map_id, version)
        try:
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".partial") as file:
                found = await self._fetch(url, file, HASHES.get(len(expected), "sha256"))
                if expected and found != expected:
                    raise HardwareError(f"the map's hash is {found}, not the mapHash")
                await asyncio.to_thread(os.fsync, file.fileno())
                path.parent.mkdir(exist_ok=True)
                os.chmod(file.name, 0o644)
                os.link(file.name, path)
        except httpx.HTTPError as error:
            raise HardwareError(f"the download failed: {error!r}") from None
        except OSError as error:
            raise HardwareError(f"the map cannot be stored: {error.strerror}") from None
        self._stored[map_id, version] = False

    def enable(self, map_id: str, version: str) -> None:
        path = self._path(map_id, version)
        fresh = path.with_name("enabled.new")
        fresh.unlink(missing_ok=True)
        fresh.symlink_to(path.name)
        fresh.replace(path.with_name("enabled"))
        self._stored |= {key: key[1] == version for key in self._stored if key[0] == map_id}

    def delete(self, map_id: str, version: str) -> None:
        path = self._path(map_id, version)
        if self._stored[map_id, version]:
            path.with_name("enabled").unlink()
        path.unlink()
        del self._stored[map_id, version]

    def _path(self, map_id: str, version: str) -> Path:
        return self._folder / f"map-{quote(map_id, safe='')}" / f"{quote(version, safe='')}.map"

    def _allowed(self, link: str) -> httpx.URL:
        try:
            url = httpx.URL(link)
        except httpx.InvalidURL:
            raise HardwareError("mapDownloadLink is no URL") from None
        if url.scheme not in ("http", "https"):
            raise HardwareError("a map comes over http or https")
        host = url.netloc.decode()
        usual = f"{host}:{443 if url.scheme == 'https' else 80}" if url.port is None else host
        if not self._hosts & {host, usual}:
            raise HardwareError(f"{host} is not among the vehicle's map hosts")
        return url

    async def _fetch(self, url: httpx.URL, file: IO[bytes], algorithm: str) -> str:
        digest, size = hashlib.new(algorithm), 0
        async with (
            httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=SILENCE_S) as client,
            client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
        ):
            if response.status_code != 200:
                raise HardwareError(f"the map's host answered {response.status_code}")
            async for chunk in response.aiter_raw():
                if (size := size + len(chunk)) > self._max_bytes:
                    raise HardwareError(f"the map is over the limit of {self._max_bytes} bytes")
                digest.update(chunk)
                await asyncio.to_thread(file.write, chunk)  # a slow disk must not hold up the wheels
        file.flush()
        return digest.hexdigest()
