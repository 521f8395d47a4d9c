"""A first secure set-up for a site: a self-signed certificate and one safety administrator."""

import ipaddress
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from haulway.api.tokens import check_token_name, create_token
from haulway.errors import InputError

VALID = timedelta(days=825)  # the longest that Apple's browsers accept
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
DNS_NAME = re.compile(r"(\*\.)?[\w.-]+")


def check_names(hosts: Sequence[str], admin: str) -> None:
    """Raises InputError if `secure_site` would refuse them."""
    check_token_name(admin)
    for name in hosts:
        _host_name(name)


def secure_site(folder: Path, hosts: Sequence[str] = (), admin: str = "admin") -> tuple[dict[str, str], str]:
    """Writes the files. Returns the `[access]` table for a site file in `folder`, and the admin's token."""
    table = {
        "profile": "lightweight",
        "certificate_file": "server.crt",
        "private_key_file": "server.key",
        "token_file": "tokens.json",
    }
    check_names(hosts, admin)
    write_certificate(folder / table["certificate_file"], folder / table["private_key_file"], hosts)
    return table, create_token(folder / table["token_file"], admin, "safety-admin")


def write_certificate(certificate_file: Path, key_file: Path, hosts: Sequence[str]) -> None:
    """Clients trust the certificate itself. It can sign no other, so trusting it is harmless."""
    for path in (certificate_file, key_file):
        if path.exists():
            raise InputError(f"{path}: exists, and would be overwritten")
    names = list(dict.fromkeys([*hosts, *LOOPBACK_NAMES]))
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Haulway")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # plant clocks are often wrong
        .not_valid_after(now - timedelta(days=1) + VALID)
        .add_extension(x509.SubjectAlternativeName([_host_name(name) for name in names]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    with open(os.open(key_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    certificate_file.write_bytes(certificate.public_bytes(pem))


def _host_name(name: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(name))
    with suppress(UnicodeError):
        if DNS_NAME.fullmatch(encoded := name.encode("idna").decode().removesuffix(".")):
            return x509.DNSName(encoded)
    raise InputError(f"--host takes one name or IP address, with no scheme or port, not {name!r}")
