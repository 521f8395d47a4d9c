"""What a server is, whether it is up, and who the caller is to it."""

import msgspec

from haulway.api.manifest import SystemInfo, manifest
from haulway.api.operation import Call, operation
from haulway.api.policy import OBSERVE, PUBLIC, ROLES
from haulway.errors import RefusedError


class Probe(msgspec.Struct):
    status: str = "ok"


class Session(msgspec.Struct):
    principal: str
    authentication: str
    roles: list[str]  # every role whose calls this caller may make
    may_recover: bool


@operation("GET", "/healthz", PUBLIC)
async def check_liveness(call: Call) -> Probe:
    """Answers for as long as the control loop runs."""
    return Probe()


@operation("GET", "/readyz", PUBLIC)
async def check_readiness(call: Call) -> Probe:
    """Answers 503, with the cause, unless the server can take tasks."""
    if cause := call.plane.ready():
        raise RefusedError("NOT_READY", cause)
    return Probe()


@operation("GET", "system", OBSERVE)
async def read_system(call: Call) -> SystemInfo:
    """The server's name, the access settings in force, and what is installed."""
    return SystemInfo(call.plane.name, call.plane.gate.instance, call.gateway.describe(), manifest())


@operation("GET", "session", OBSERVE)
async def read_session(call: Call) -> Session:
    """Who the caller is, and what it may do."""
    principal = call.context.principal
    roles = [role.label for role in ROLES.values() if principal.has(role)]
    return Session(principal.id, principal.method, roles, call.gateway.may_recover(call.context))
