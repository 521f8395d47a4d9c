"""The four ways to learn who is calling.

Rules:
- Only a credential or the connection itself counts. Nothing that a caller says about itself is read.
- Files of tokens and keys are read again when they change, so revoking and rotating need no restart.
  One that can no longer be read admits nobody: an old copy might hold a token that was just revoked.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import structlog

from haulway.api.policy import ANONYMOUS, ROLES, Principal, Role
from haulway.api.tokens import digest
from haulway.errors import InputError, RefusedError
from haulway.safety.leases import SERVER
from haulway.safety.reasons import Reason
from haulway.site.access import Access, Token, read_tokens

log = structlog.get_logger()
Content = TypeVar("Content")

# Never a shared secret: with one, a public key could sign.
JWT_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
JWT_CLOCK_SKEW_S = 30


@dataclass(slots=True)
class Caller:
    """What a transport knows of one call."""

    transport: str  # "http" or "grpc"
    peer: str  # its host, from the socket
    local: bool
    encrypted: bool
    bearer: str = field(default="", repr=False)
    certificate_name: str = ""  # the common name, if the handshake verified one
    correlation_id: str = ""


Authenticator = Callable[[Caller], Principal]


def bearer_of(authorization: str) -> str:
    scheme, _, credential = authorization.partition(" ")
    return credential.strip() if scheme.lower() == "bearer" else ""


def authenticator_for(access: Access) -> Authenticator:
    match access.login[1]:
        case "none":
            return lambda caller: ANONYMOUS
        case "token":
            return _Tokens(access)
        case "jwt":
            return _Jwt(access)
        case "certificate":
            return _Certificates(access)


class _Watched(Generic[Content]):
    def __init__(self, path: Path, read: Callable[[Path], Content]) -> None:
        self._path, self._read = path, read
        self._stamp: tuple[int, ...] = ()
        self._reload()

    def _reload(self) -> None:
        try:
            status = os.stat(self._path)
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}") from error
        stamp = (status.st_ino, status.st_ctime_ns, status.st_size)
        if stamp != self._stamp:
            if status.st_mode & 0o002:
                raise InputError(f"{self._path}: every user may write it; run chmod o-w on it")
            self._content = self._read(self._path)
            self._stamp, self._complained = stamp, False

    def content(self) -> Content:
        try:
            self._reload()
        except InputError as error:
            if not self._complained:
                self._complained = True
                log.error("nobody can sign in", cause=str(error))
            raise RefusedError(Reason.UNAUTHENTICATED, "the server cannot check credentials now") from error
        return self._content


def _credential(caller: Caller) -> str:
    if not caller.bearer:
        raise RefusedError(Reason.UNAUTHENTICATED, "send a token as `Authorization: Bearer TOKEN`")
    return caller.bearer


def _principal(name: str, method: str, role: Role) -> Principal:
    """To the gate, "" means that nobody is in control, and `SERVER` that this process is."""
    if name in ("", SERVER):
        raise RefusedError(Reason.UNAUTHENTICATED, f"a caller cannot be named {name!r}")
    return Principal(name, method, role)


class _Tokens:
    def __init__(self, access: Access) -> None:
        self._file = _Watched(Path(str(access.token_file)), self._by_hash)

    @staticmethod
    def _by_hash(path: Path) -> dict[str, tuple[str, Token]]:
        return {token.sha256: (name, token) for name, token in read_tokens(path).items()}

    def __call__(self, caller: Caller) -> Principal:
        # The look-up's timing can tell of the hash only, which says nothing of the secret.
        found = self._file.content().get(digest(_credential(caller)))
        if found is None:
            raise RefusedError(Reason.UNAUTHENTICATED, "the token is unknown or revoked")
        name, token = found
        if token.expires_unix_s is not None and token.expires_unix_s <= time.time():
            raise RefusedError(Reason.UNAUTHENTICATED, "the token has expired")
        return _principal(name, "token", ROLES[token.role])


class _Jwt:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._file = _Watched(Path(str(access.jwt_key_file)), self._keys)

    @staticmethod
    def _keys(path: Path) -> dict[str | None, Any]:
        """By key id. The key under None serves a token whose id matches no other."""
        import jwt
        from cryptography.hazmat.primitives.serialization import load_pem_public_key

        try:
            text = path.read_text("utf-8-sig")
            if not text.lstrip().startswith("{"):
                return {None: load_pem_public_key(text.encode())}
            keys = [key for key in jwt.PyJWKSet.from_json(text).keys if key.public_key_use != "enc"]
        except (OSError, ValueError, jwt.PyJWTError) as error:
            raise InputError(f"{path}: is neither a JWK set nor a public key in PEM: {error}") from error
        return {key.key_id if len(keys) > 1 else None: key.key for key in keys}

    def __call__(self, caller: Caller) -> Principal:
        import jwt

        token, keys = _credential(caller), self._file.content()
        try:
            header = jwt.get_unverified_header(token)
            if (algorithm := header.get("alg")) not in JWT_ALGORITHMS:
                raise jwt.InvalidAlgorithmError("it is not signed with a private key")
            key = keys.get(header.get("kid"), keys.get(None))
            if key is None:
                raise jwt.InvalidKeyError("its key id is unknown")
            claims = jwt.decode(
                token,
                jwt.Key.load(key, algorithm),
                options={"require": ["exp", "sub"]},
                issuer=self._access.jwt_issuer,
                audience=self._access.jwt_audience,
                leeway=JWT_CLOCK_SKEW_S,
            )
        except (jwt.PyJWTError, TypeError, RecursionError) as error:  # TypeError: a key of another family
            raise RefusedError(Reason.UNAUTHENTICATED, f"the token is not valid: {error}") from error
        return _principal(claims["sub"], "jwt", self._role(claims))

    def _role(self, claims: dict[str, Any]) -> Role:
        name = self._access.jwt_roles_claim
        value: object = claims
        for step in [name] if name in claims else name.split("."):  # a claim's own name may be a URL
            value = value.get(step) if isinstance(value, dict) else None
        named = value.split() if isinstance(value, str) else value if isinstance(value, list) else []
        return max((role for label, role in ROLES.items() if label in named), default=Role.NONE)


class _Certificates:
    def __init__(self, access: Access) -> None:
        self._roles = {name: ROLES[role] for name, role in access.certificate_roles.items()}

    def __call__(self, caller: Caller) -> Principal:
        if not (name := caller.certificate_name):
            raise RefusedError(Reason.UNAUTHENTICATED, "the client's certificate has no common name")
        return _principal(name, "certificate", self._roles.get(name, Role.NONE))
