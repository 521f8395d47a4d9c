"""Real keys, certificates and tokens for each profile."""

import time
from datetime import UTC, datetime, timedelta

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from haulway.api.provision import secure_site
from haulway.api.tokens import create_token
from haulway.site.access import Access

PEM = serialization.Encoding.PEM
PEOPLE = {"watcher": "observer", "shift": "operator", "admin": "safety-admin"}


def private_pem(key):
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def certificate(name, key, issuer_name, issuer_key, days=(-1, 1), ca=False):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(
            named(issuer_name), named(name), key.public_key(), x509.random_serial_number()
        )
        .not_valid_before(now + timedelta(days=days[0]))
        .not_valid_after(now + timedelta(days=days[1]))
        .add_extension(x509.BasicConstraints(ca=ca or name == issuer_name, path_length=None), critical=True)
        .sign(issuer_key, hashes.SHA256())
        .public_bytes(PEM)
    )


class Keys:
    """`bearer[name]` or `client_pem(name)` is the credential of each of PEOPLE."""

    def __init__(self, folder, authentication, **settings):
        self.folder, self.authentication = folder, authentication
        table, admin = secure_site(folder)
        self.ca, self.token_file = folder / "server.crt", folder / "tokens.json"
        self.issuer = ec.generate_private_key(ec.SECP256R1())
        self.bearer = {}
        if authentication == "token":
            self.bearer["admin"] = admin
            self.bearer |= {
                name: create_token(self.token_file, name, PEOPLE[name]) for name in ("watcher", "shift")
            }
        else:
            del table["token_file"]
            table |= {"profile": "production", "authentication": authentication}
        if authentication == "jwt":
            public = self.issuer.public_key().public_bytes(
                PEM, serialization.PublicFormat.SubjectPublicKeyInfo
            )
            (folder / "issuer.pem").write_bytes(public)
            table |= {"jwt_key_file": "issuer.pem", "jwt_issuer": "plant-id", "jwt_audience": "haulway"}
            self.bearer = {name: self.jwt(sub=name, roles=["staff", role]) for name, role in PEOPLE.items()}
        if authentication == "certificate":
            (folder / "clients.crt").write_bytes(certificate("clients", self.issuer, "clients", self.issuer))
            table |= {"client_ca_file": "clients.crt", "certificate_roles": PEOPLE}
        self.access = Access(**table | settings).relative_to(folder)

    def jwt(self, key=None, headers=None, **claims):
        claims = {"iss": "plant-id", "aud": "haulway", "exp": time.time() + 3600, "sub": "shift"} | claims
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, jwt.Key.load(key or self.issuer, "ES256"), headers=headers)

    def client_pem(self, name, issuer=None):
        """The path of a file with a client's key and certificate."""
        key, path = ec.generate_private_key(ec.SECP256R1()), self.folder / f"{name}.pem"
        path.write_bytes(private_pem(key) + certificate(name, key, "clients", issuer or self.issuer))
        return path
