"""The one gateway that every call passes, whether it came by gRPC or HTTP, or from within the process.

    rate limit -> authentication -> role -> recovery exposure -> handler -> audit

Rules:
- A handler sees only a `RequestContext`, and so never a header or a credential.
- "Local" is judged from the socket. No header and no field of a request can make a caller local.
- A stop is never refused for its rate, nor for the audit log: notes are written without waiting.
- Refused calls are audited too, but only a few a second, or a flood would rotate the real entries away.
"""

import asyncio
import itertools
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from time import monotonic, time

import msgspec
import structlog

from haulway.api.identity import Caller, authenticator_for
from haulway.api.policy import ANONYMOUS, RECOVER, Kind, Policy, Principal, Role
from haulway.api.transport import Tls
from haulway.errors import InputError, RefusedError
from haulway.safety.audit import AuditLog
from haulway.safety.reasons import Reason
from haulway.safety.reports import Metric
from haulway.site.access import Access

log = structlog.get_logger()

RATE_LIMITED = "RATE_LIMITED"
CORRELATION_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
AUDITED_REFUSALS_PER_S = 10
MAX_CALLERS = 10_000  # counted apart within one second; any more share one allowance
RENEW_NOTICE = timedelta(days=30)


class RequestContext(msgspec.Struct, frozen=True, gc=False):
    correlation_id: str
    method: str
    policy: Policy
    principal: Principal
    peer: str
    local: bool
    encrypted: bool
    received_s: float  # on the loop's clock


class Listener(msgspec.Struct, frozen=True):
    protocol: str
    address: str
    loopback: bool


class AccessInfo(msgspec.Struct, frozen=True):
    """What is in force, as opposed to what was meant."""

    profile: str
    transport: str
    authentication: str
    recovery_exposure: str
    reflection: bool
    listeners: list[Listener]
    warnings: list[str]


class _RateLimit:
    """Counts in whole seconds of the wall's clock, as a network is no faster under a fast loop."""

    def __init__(self, per_s: int) -> None:
        self._per_s = per_s
        self._second = 0
        self._used: dict[str, int] = {}

    def allows(self, who: str) -> bool:
        if (second := int(monotonic())) != self._second:
            self._second, self._used = second, {}
        if len(self._used) >= MAX_CALLERS and who not in self._used:
            who = ""
        used = self._used[who] = self._used.get(who, 0) + 1
        return used <= self._per_s


class Gateway:
    def __init__(self, access: Access, audit: AuditLog, wall_s: Callable[[], float] = time) -> None:
        """Raises InputError if a file that the settings name is not fit for use."""
        self.access = access
        self.transport, self.authentication = access.login
        self.exposure = access.exposure
        self.reflection = self.authentication == "none" if access.reflection is None else access.reflection
        self.tls = None if self.transport == "plain" else Tls(access)
        self._authenticate = authenticator_for(access)
        self._audit, self._wall_s = audit, wall_s
        self._rate = _RateLimit(access.max_requests_per_s)
        self._refusal_notes = _RateLimit(AUDITED_REFUSALS_PER_S)
        self._ids = map(f"{secrets.token_hex(4)}-{{}}".format, itertools.count(1))
        self._listeners: list[Listener] = []
        self._requests: Counter[tuple[str, ...]] = Counter()
        self._denied: Counter[tuple[str, ...]] = Counter()
        self._recovery_denied: Counter[tuple[str, ...]] = Counter()

    def check_listener(self, address: str, loopback: bool) -> None:
        if self.access.profile == "local" and not loopback:
            raise InputError(
                f"{address} is not loopback, and anyone who reaches it could command the site. In [access], "
                'set profile = "lightweight" for TLS and tokens, or accept the risk with '
                'profile = "trusted-network" and allow_anonymous_non_loopback = true'
            )

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        log.info("listening", on=listener.address, protocol=listener.protocol, profile=self.access.profile)
        for warning in self.describe().warnings:
            log.warning(warning)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def admit(
        self, method: str, policy: Policy, caller: Caller, refusal: RefusedError | None = None
    ) -> RequestContext:
        """Raises RefusedError. `refusal` is the transport's own, which is counted and audited like any other."""
        principal = ANONYMOUS
        if policy.kind is not Kind.STOP and not self._rate.allows(caller.peer):
            limit = self.access.max_requests_per_s
            refusal = RefusedError(RATE_LIMITED, f"more than {limit} requests in a second from {caller.peer}")
        elif refusal is None and policy.role is not Role.NONE:
            try:
                principal = self._authenticate(caller)
            except RefusedError as error:
                refusal = error
        self._requests[caller.transport, principal.method] += 1
        given = caller.correlation_id
        caller.correlation_id = given if given and CORRELATION_ID.fullmatch(given) else next(self._ids)
        context = RequestContext(
            caller.correlation_id,
            method,
            policy,
            principal,
            caller.peer,
            caller.local,
            caller.encrypted,
            asyncio.get_running_loop().time(),
        )
        return self._decide(context, refusal)

    def recheck(self, policy: Policy, caller: Caller) -> None:
        """For a stream to call now and then. Raises RefusedError once its token is revoked or has expired."""
        if policy.role is not Role.NONE and not self._authenticate(caller).has(policy.role):
            raise RefusedError(Reason.PERMISSION_DENIED, f"this needs the role {policy.role.label}")

    def admit_in_process(self, method: str, policy: Policy, principal: Principal) -> RequestContext:
        now_s = asyncio.get_running_loop().time()
        return self._decide(
            RequestContext(next(self._ids), method, policy, principal, "in-process", True, False, now_s), None
        )

    def _decide(self, context: RequestContext, refusal: RefusedError | None) -> RequestContext:
        if refusal := refusal or self.refusal(context, context.policy):
            self._denied[context.method, context.principal.role.label, refusal.reason] += 1
            if context.policy.kind is Kind.RECOVER:
                self._recovery_denied[
                    self.exposure, "local" if context.local else "remote", refusal.reason
                ] += 1
            self.record_refusal(context, refusal)
            raise refusal
        if context.policy.kind in (Kind.STOP, Kind.RECOVER):  # these take long, and the process may not last
            self.record(context, "BEGUN", {})
        return context

    def refusal(self, context: RequestContext, policy: Policy) -> RefusedError | None:
        """Why this caller could not call a method of that policy."""
        principal = context.principal
        if policy.kind is Kind.RECOVER and self.exposure == "disabled":
            return RefusedError(
                Reason.RECOVERY_RPC_DISABLED, "recovery is disabled; set `recovery` in [access] and restart"
            )
        if not principal.has(policy.role):
            return RefusedError(
                Reason.PERMISSION_DENIED,
                f"this needs the role {policy.role.label}; {principal.id} has {principal.role.label}",
            )
        if policy.kind is Kind.RECOVER and not (
            context.local if self.exposure == "local" else principal.authenticated
        ):
            return RefusedError(Reason.PERMISSION_DENIED, "recovery is allowed only on the server's own host")
        return None

    def may_recover(self, context: RequestContext) -> bool:
        return self.refusal(context, RECOVER) is None

    def record_refusal(self, context: RequestContext, refusal: RefusedError) -> None:
        """For a call that never reached its handler."""
        if self._refusal_notes.allows(""):
            self.record(context, refusal.reason, {"detail": refusal.detail})

    def record(self, context: RequestContext, outcome: str, facts: Mapping[str, object]) -> None:
        """`outcome` is "OK", "BEGUN" or a reason code."""
        principal = context.principal
        self._audit.note(
            {
                "kind": "request",
                "at_unix_s": self._wall_s(),
                "method": context.method,
                "intent": context.policy.intent,
                "outcome": outcome,
                "principal": principal.id,
                "authentication": principal.method,
                "role": principal.role.label,
                "peer": context.peer,
                "encrypted": context.encrypted,
                "profile": self.access.profile,
                "recovery_exposure": self.exposure,
                "correlation_id": context.correlation_id,
                "duration_s": asyncio.get_running_loop().time() - context.received_s,
                **facts,
            }
        )

    def describe(self) -> AccessInfo:
        warnings = [
            f"anyone who reaches {listener.address} can command this server: there is no sign-in"
            for listener in self._listeners
            if self.authentication == "none" and not listener.loopback
        ]
        if self.tls and self.tls.expires - datetime.now(UTC) < RENEW_NOTICE:
            warnings.append(f"the server's certificate is valid only until {self.tls.expires:%Y-%m-%d}")
        return AccessInfo(
            self.access.profile,
            self.transport,
            self.authentication,
            self.exposure,
            self.reflection,
            list(self._listeners),
            warnings,
        )

    def metrics(self) -> list[Metric]:
        requests: dict[tuple[str, ...], float] = {
            (*key, str(key[1] != "none").lower()): count for key, count in self._requests.items()
        }
        insecure: dict[tuple[str, ...], float] = {
            (each.protocol, str(not each.loopback).lower()): self.authentication == "none"
            for each in self._listeners
        }
        return [
            Metric(
                "haulway_requests_total",
                "counter",
                "Calls that reached the gateway",
                ("protocol", "auth_method", "authenticated"),
                requests,
            ),
            Metric(
                "haulway_authz_denied_total",
                "counter",
                "Calls that the gateway refused",
                ("method", "role", "reason"),
                dict(self._denied),
            ),
            Metric(
                "haulway_recovery_access_denied_total",
                "counter",
                "Recovery calls that the gateway refused",
                ("exposure", "peer_kind", "reason"),
                dict(self._recovery_denied),
            ),
            Metric(
                "haulway_insecure_listener",
                "gauge",
                "1 for a listener that has no sign-in",
                ("protocol", "non_loopback"),
                insecure,
            ),
            Metric(
                "haulway_certificate_expiry_timestamp_seconds",
                "gauge",
                "When the server's certificate ends, and with it every client's way in",
                (),
                {(): self.tls.expires.timestamp()} if self.tls else {},
            ),
        ]
