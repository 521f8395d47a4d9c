"""TLS files, as both listeners need them."""

import codecs
import ssl
from datetime import UTC, datetime
from pathlib import Path

from haulway.errors import InputError
from haulway.site.access import Access


class Tls:
    """A server's TLS files, checked. Both listeners use the same ones."""

    def __init__(self, access: Access) -> None:
        from cryptography import x509

        certificate, key = Path(str(access.certificate_file)), Path(str(access.private_key_file))
        self.certificate, self.key = _read(certificate), _read(key)
        self.client_ca = _read(Path(access.client_ca_file)) if access.client_ca_file else None
        if key.stat().st_mode & 0o007:
            raise InputError(f"{key}: every user may use this private key; run chmod o-rwx on it")

        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            leaf = x509.load_pem_x509_certificates(self.certificate)[0]
            self.context.load_cert_chain(certificate, key, password="")  # never ask at the terminal
        except (ValueError, ssl.SSLError) as error:
            raise InputError(
                f"{certificate} and {key}: must be a certificate and its key, in PEM and with no password: {error}"
            ) from error
        self.expires = leaf.not_valid_after_utc
        if not leaf.not_valid_before_utc <= datetime.now(UTC) <= self.expires:
            raise InputError(
                f"{certificate}: is valid only from {leaf.not_valid_before_utc} to {self.expires}"
            )
        if access.client_ca_file:
            self.context.verify_mode = ssl.CERT_REQUIRED
            # As gRPC does: the issuer alone will do, without a root that would admit far more.
            self.context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            try:
                self.context.load_verify_locations(access.client_ca_file)
            except ssl.SSLError as error:
                raise InputError(f"{access.client_ca_file}: holds no certificate in PEM") from error


def _read(path: Path) -> bytes:
    """Without the mark that Windows editors put first: gRPC's library cannot read past it."""
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
