"""Renews the key and certificate with which the vehicle logs in to its broker.

The sender of `updateCertificate` cannot be verified, so a new set replaces nothing until all of this holds:
- It came over TLS from a configured host. The vehicle shows its present certificate there, so that the host can
  give a key to its owner alone.
- It names the same vehicle, is valid now, and is no older than the one in use.
- The broker has accepted it, and the vehicle has accepted the broker. Otherwise it goes back to the old set.

Each set is a folder, and the link `current` names the one in use, so a power cut leaves one whole set.
"""

import asyncio
import os
import shutil
import ssl
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import httpx
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from haulway.disk import point, sync
from haulway.drivers.mqtt.address import BrokerAddress, tls_context
from haulway.drivers.mqtt.network import NetworkLink
from haulway.drivers.onboard.downloads import allowed_url, download
from haulway.errors import InputError
from haulway.vehicle.ports import HardwareError

MAX_FILE_BYTES = 256 * 1024


class CertificateFolder:
    def __init__(self, folder: Path, hosts: tuple[str, ...], ca: Path | None, link: NetworkLink) -> None:
        """Gives the link, which has not started yet, the set that was installed last. Raises InputError."""
        self._folder, self._hosts, self._link = folder, hosts, link
        self._hosts_ca = {"ca": ca} if ca else {}
        if "cert" not in link.address.tls_files:
            raise InputError("[certificates] renews a certificate, so `broker` needs mqtts:// and `cert`")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if (folder / "current").is_symlink():
                link.address = self._address((folder / "current").resolve())
            tls_context(self._hosts_ca)
            self._sweep()
        except OSError as error:
            raise InputError(f"[certificates] cannot use {error.filename or ca or folder}: {error}") from None

    async def update(self, key: str, cert: str, ca: str | None, quiet: Callable[[], Awaitable[None]]) -> str:
        links = {"key": key, "cert": cert} | ({"ca": ca} if ca else {})
        urls = {name: allowed_url(link, self._hosts, ("https",)) for name, link in links.items()}
        try:
            return await self._replace(urls, quiet)
        except OSError as error:
            raise HardwareError(f"the certificates cannot be used or stored: {error}") from None
        finally:
            self._sweep()

    async def _replace(self, urls: Mapping[str, httpx.URL], quiet: Callable[[], Awaitable[None]]) -> str:
        old = self._link.address
        own = {name: path for name, path in old.tls_files.items() if name != "ca"}
        tls = await asyncio.to_thread(tls_context, own | self._hosts_ca)
        pems = {name: await _fetch(url, tls) for name, url in urls.items()}
        if "ca" not in pems and "ca" in old.tls_files:
            pems["ca"] = old.tls_files["ca"].read_bytes()
        # Checking an RSA key and reading the system's authorities each take longer than a control period.
        certificate = await asyncio.to_thread(_checked, pems, old.tls_files["cert"].read_bytes())
        fresh = Path(tempfile.mkdtemp(prefix="set-", dir=self._folder))
        await asyncio.to_thread(_store, pems, fresh)
        new = await asyncio.to_thread(self._address, fresh)
        await quiet()
        try:
            if trouble := await self._link.redial(new):
                raise HardwareError(f"the broker cannot be reached with the new certificates: {trouble}")
            point(self._folder / "current", fresh)
        except BaseException:
            self._link.redial(old)
            raise
        await asyncio.to_thread(sync, self._folder)  # before the old set is deleted
        return f"valid until {certificate.not_valid_after_utc:%Y-%m-%dT%H:%M:%SZ}"

    def _address(self, folder: Path) -> BrokerAddress:
        files = {name: folder / f"{name}.pem" for name in ("key", "cert")}
        files |= {"ca": folder / "ca.pem"} if (folder / "ca.pem").exists() else {}
        return replace(self._link.address, tls=tls_context(files), tls_files=files)

    def _sweep(self) -> None:
        """No key stays on board but the one in use."""
        for path in self._folder.glob("set-*"):
            if path.resolve() != (self._folder / "current").resolve():
                shutil.rmtree(path, ignore_errors=True)


async def _fetch(url: httpx.URL, tls: ssl.SSLContext) -> bytes:
    data = bytearray()

    async def take(chunk: bytes) -> None:
        data.extend(chunk)

    await download(url, tls, MAX_FILE_BYTES, take)
    return bytes(data)


def _identity(certificate: x509.Certificate) -> object:
    """Its subject or, where that is empty, its alternative names."""
    names = [
        each.value for each in certificate.extensions if isinstance(each.value, x509.SubjectAlternativeName)
    ]
    return certificate.subject or names


def _checked(pems: Mapping[str, bytes], present_pem: bytes) -> x509.Certificate:
    try:
        key = load_pem_private_key(pems["key"], password=None)
        new, present = (x509.load_pem_x509_certificate(pem) for pem in (pems["cert"], present_pem))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise HardwareError("the key and the certificate must be PEM, without a password") from None
    if key.public_key() != new.public_key():
        raise HardwareError("the key does not belong to the certificate")
    if _identity(new) != _identity(present):
        raise HardwareError(f"the certificate is for {new.subject.rfc4514_string()!r}, not for this vehicle")
    if not new.not_valid_before_utc <= datetime.now(UTC) <= new.not_valid_after_utc:
        raise HardwareError("the certificate has expired, or is not valid yet")
    if new.not_valid_before_utc < present.not_valid_before_utc:
        raise HardwareError("the certificate is older than the one in use")
    return new


def _store(pems: Mapping[str, bytes], folder: Path) -> None:
    for name, pem in pems.items():
        (folder / f"{name}.pem").write_bytes(pem)
        os.chmod(folder / f"{name}.pem", 0o600)
        sync(folder / f"{name}.pem")
    sync(folder)
