"""Who a caller is, and what a method asks of its callers. No transport shows here."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto
from functools import cached_property

from haulway.safety.driver import Intent
from haulway.site.access import RoleName

MAX_STOP_TEXT = 200  # more is cut off, since nothing may make a stop fail


class Role(IntEnum):
    """Each role may do all that the ones before it may."""

    NONE = 0
    OBSERVER = 1
    OPERATOR = 2
    SAFETY_ADMIN = 3

    @cached_property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


ROLES: dict[RoleName, Role] = {
    "observer": Role.OBSERVER,
    "operator": Role.OPERATOR,
    "safety-admin": Role.SAFETY_ADMIN,
}


class Kind(StrEnum):
    READ = auto()
    MUTATE = auto()
    STOP = auto()  # never refused for its rate
    RECOVER = auto()  # also needs recovery to be exposed to the caller


@dataclass(frozen=True, slots=True)
class Policy:
    kind: Kind
    role: Role
    intent: Intent


PUBLIC = Policy(Kind.READ, Role.NONE, Intent.OBSERVE)
OBSERVE = Policy(Kind.READ, Role.OBSERVER, Intent.OBSERVE)
INSPECT = Policy(Kind.READ, Role.OPERATOR, Intent.OBSERVE)
DIAGNOSE = Policy(Kind.READ, Role.SAFETY_ADMIN, Intent.OBSERVE)
START_ACTIVITY = Policy(Kind.MUTATE, Role.OPERATOR, Intent.START_ACTIVITY)
CONFIGURE = Policy(Kind.MUTATE, Role.OPERATOR, Intent.CONFIGURE)
ACTUATE = Policy(Kind.MUTATE, Role.OPERATOR, Intent.ACTUATE)
RESET_FAULT = Policy(Kind.MUTATE, Role.OPERATOR, Intent.RESET_FAULT)
STOP = Policy(Kind.STOP, Role.OPERATOR, Intent.STOP)
RECOVER = Policy(Kind.RECOVER, Role.SAFETY_ADMIN, Intent.RECOVER_ADMISSION)

POLICY_OF = {
    policy.intent: policy
    for policy in (OBSERVE, START_ACTIVITY, CONFIGURE, ACTUATE, RESET_FAULT, STOP, RECOVER)
}


@dataclass(frozen=True, slots=True)
class Principal:
    """Made by the server only. `method` is how it was authenticated."""

    id: str
    method: str
    role: Role

    @property
    def authenticated(self) -> bool:
        return self.method != "none"

    def has(self, role: Role) -> bool:
        """Where there is no sign-in, roles tell nobody apart."""
        return self.role >= role or not self.authenticated


ANONYMOUS = Principal("anonymous", "none", Role.NONE)
