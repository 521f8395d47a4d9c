"""The `[access]` section: who may call a server, and over what.

Rules:
- A profile is a set of constraints on transport, authentication and recovery. Whatever it does not allow
  is an error, never a quiet step down.
- The section holds paths to secrets, never the secrets.
- Every limit has a floor and a ceiling, so no value means "unlimited".
"""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from haulway.errors import InputError

Profile = Literal["local", "trusted-network", "lightweight", "production"]
Transport = Literal["plain", "tls", "mutual-tls"]
Authentication = Literal["none", "token", "jwt", "certificate"]
Exposure = Literal["disabled", "local", "authorized"]
RoleName = Literal["observer", "operator", "safety-admin"]


class Allowed(NamedTuple):
    """The first of each list is the profile's default."""

    logins: list[tuple[Transport, Authentication]]
    recovery: list[Exposure]


PROFILES: dict[Profile, Allowed] = {
    "local": Allowed([("plain", "none"), ("tls", "none")], ["disabled", "local"]),
    # Behind a proxy on the same host every caller looks local, so this profile never recovers.
    "trusted-network": Allowed([("plain", "none"), ("tls", "none")], ["disabled"]),
    "lightweight": Allowed([("tls", "token")], ["authorized", "local", "disabled"]),
    "production": Allowed(
        [("tls", "token"), ("tls", "jwt"), ("mutual-tls", "certificate")], ["authorized", "local", "disabled"]
    ),
}
# Which choices need a setting. Without any of them the setting would be ignored, which is an error too.
NEEDED_BY = {
    "certificate_file": ("tls", "mutual-tls"),
    "private_key_file": ("tls", "mutual-tls"),
    "client_ca_file": ("mutual-tls",),
    "certificate_roles": ("certificate",),
    "token_file": ("token",),
    "jwt_key_file": ("jwt",),
    "jwt_issuer": ("jwt",),
    "jwt_audience": ("jwt",),
}


class Access(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    profile: Profile = "local"
    authentication: Authentication | None = None
    transport: Transport | None = None
    recovery: Exposure | None = None
    allow_anonymous_non_loopback: bool = False
    hosts: tuple[str, ...] = ()  # DNS names under which browsers reach a server that has no sign-in
    reflection: bool | None = None  # gRPC; on by default only where there is no sign-in

    certificate_file: str | None = None
    private_key_file: str | None = None
    client_ca_file: str | None = None
    certificate_roles: dict[str, RoleName] = {}  # by the common name of a client's certificate
    token_file: str | None = None
    jwt_key_file: str | None = None  # the issuer's public keys as a JWK set, or one key in PEM
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    jwt_roles_claim: str = "roles"  # dots lead into nested objects

    max_body_bytes: Annotated[int, msgspec.Meta(ge=1024, le=256 << 20)] = 8 << 20
    max_requests_per_s: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 20_000  # for each caller

    def __post_init__(self) -> None:
        allowed = PROFILES[self.profile]
        if self.login not in allowed.logins:
            choices = ", ".join(f'"{who}" over "{how}"' for how, who in allowed.logins)
            raise ValueError(
                f'profile "{self.profile}" does not allow authentication "{self.login[1]}" over transport '
                f'"{self.login[0]}"; it allows {choices}'
            )
        if self.exposure not in allowed.recovery:
            choices = " or ".join(f'"{each}"' for each in allowed.recovery)
            raise ValueError(f'profile "{self.profile}" allows recovery {choices}, not "{self.exposure}"')
        if self.allow_anonymous_non_loopback != (self.profile == "trusted-network"):
            raise ValueError(
                'profile "trusted-network" and allow_anonymous_non_loopback = true go together: '
                "they let anyone who reaches the server command the site"
            )
        for name, choices_that_need in NEEDED_BY.items():
            chosen = [each for each in self.login if each in choices_that_need]
            if chosen and not getattr(self, name):
                raise ValueError(f'"{chosen[0]}" needs {name}')
            if getattr(self, name) and not chosen:
                raise ValueError(f'{name} is set, but only "{choices_that_need[0]}" would use it')

    @property
    def login(self) -> tuple[Transport, Authentication]:
        """The transport and authentication in force: what is set, completed from the profile."""
        logins = PROFILES[self.profile].logins
        for how, who in logins:
            if self.transport in (None, how) and self.authentication in (None, who):
                return how, who
        return self.transport or logins[0][0], self.authentication or logins[0][1]

    @property
    def exposure(self) -> Exposure:
        return self.recovery or PROFILES[self.profile].recovery[0]

    def relative_to(self, folder: Path) -> "Access":
        """With every path taken from the folder of the file that holds this section."""
        files = [name for name in NEEDED_BY if name.endswith("_file") and getattr(self, name)]
        return msgspec.structs.replace(self, **{name: str(folder / getattr(self, name)) for name in files})

    def recovery_gap(self) -> str | None:
        """Why nobody could clear a safety latch, if that is so."""
        if self.exposure == "disabled":
            return 'recovery is "disabled" in [access]; "local" allows it on the server itself'
        if self.certificate_roles and "safety-admin" not in self.certificate_roles.values():
            return 'certificate_roles names no "safety-admin"'
        if self.token_file:
            roles = [token.role for token in read_tokens(Path(self.token_file)).values()]
            if "safety-admin" not in roles:
                return f'{self.token_file} holds no token with the role "safety-admin"'
        return None


class Token(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A secret has 256 random bits, so a fast hash is enough."""

    role: RoleName
    sha256: str
    created_unix_s: float
    expires_unix_s: float | None = None


def read_tokens(path: Path) -> dict[str, Token]:
    """By name. A file that does not exist holds none."""
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Token])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot read the tokens: {error}") from error
