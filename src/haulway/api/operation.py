"""An operation is a plain coroutine with a route and a policy, so it runs with or without a socket.

Its parameters say what it takes: first the `Call`, then the names in its path, then `query` or `body`,
each a struct. The HTTP routes and the OpenAPI document are both made from that.
"""

import hashlib
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Concatenate, Generic, Literal, ParamSpec, TypeVar, get_type_hints

import msgspec

from haulway.api.backend import Backend, SafetyPlane
from haulway.api.gateway import Gateway, RequestContext
from haulway.api.policy import Kind, Policy, Principal, Role
from haulway.errors import RefusedError
from haulway.flow.interventions import Interventions
from haulway.safety.reasons import Reason

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Item = TypeVar("Item")
Verb = Literal["GET", "POST"]

ROOT = "/api/v1"
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Why = Annotated[str, msgspec.Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*(?![\s\S])")]


class Body(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt field is an error: ignoring it would carry out some other request."""


class Items(msgspec.Struct, Generic[Item]):
    items: list[Item]


class Page(msgspec.Struct, Generic[Item]):
    items: list[Item]
    next: str | None  # pass it as `after` for the next page


@dataclass(slots=True)
class Call:
    plane: SafetyPlane
    gateway: Gateway
    context: RequestContext
    created: bool = False  # set by a handler that stored something new
    summary: object = None  # what the audit log keeps in place of a large body

    @property
    def backend(self) -> Backend:
        assert isinstance(self.plane, Backend), "a safety plane alone does not offer this operation"
        return self.plane

    @property
    def principal(self) -> str:
        return self.context.principal.id

    async def flow(self) -> Interventions:
        """To be used at once. Refuses while the store is down, since a restart would undo the change."""
        interventions = await self.backend.dispatcher.between_passes()
        if not self.backend.gate.store_writable:
            raise RefusedError(Reason.STORE_UNAVAILABLE, "the database cannot be written; try again later")
        return interventions


@dataclass(frozen=True, eq=False)
class Operation(Generic[Arguments, Result]):
    verb: Verb
    path: str
    policy: Policy
    handler: Callable[Concatenate[Call, Arguments], Awaitable[Result]]
    creates: bool
    types: dict[str, Any] = field(repr=False)

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def description(self) -> str:
        return inspect.getdoc(self.handler) or ""

    async def run(self, call: Call, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Carries out a call that the gateway has admitted, and audits it unless it only reads."""
        if self.policy.kind is Kind.READ:
            return await self.handler(call, *args, **kwargs)
        outcome, detail = "CANCELLED", ""
        try:
            result = await self.handler(call, *args, **kwargs)
            outcome = "OK"
            return result
        except RefusedError as error:
            outcome, detail = error.reason, error.detail
            raise
        except Exception:
            outcome = Reason.INTERNAL_ERROR
            raise
        finally:
            given = dict(zip(list(self.types)[1:], args, strict=False), **kwargs)
            body = given.pop("body", None)
            facts = {
                "detail": detail,
                "subject": next(iter(given.values()), ""),
                "request": call.summary or msgspec.to_builtins(body),
                "payload_sha256": hashlib.sha256(msgspec.json.encode(body)).hexdigest(),
            }
            call.gateway.record(call.context, outcome, facts)


def check_fits_a_path(name: str) -> None:
    """Clients drop these steps from a URL, so that nobody could look at the thing, or end it."""
    if name in (".", ".."):
        raise RefusedError(Reason.INVALID_ARGUMENT, f"{name!r} cannot be an id or a name: no URL can hold it")


def operation(
    verb: Verb, path: str, policy: Policy, *, creates: bool = False
) -> Callable[[Callable[Concatenate[Call, Arguments], Awaitable[Result]]], Operation[Arguments, Result]]:
    """A path with no leading slash lies under /api/v1."""
    # A browser sends a GET to any origin, with its cookies and without saying where from.
    assert (verb == "GET") == (policy.kind is Kind.READ), path
    full_path = path if path.startswith("/") else f"{ROOT}/{path}"
    return lambda handler: Operation(verb, full_path, policy, handler, creates, get_type_hints(handler))


class InProcess:
    """Calls operations as a named user, with no socket, so also on a virtual clock.

    operator = InProcess(backend, gateway, "operator")
    await operator.call(tasks.cancel_task, "T17", tasks.Cancel(reason="order withdrawn"))
    """

    def __init__(self, backend: Backend, gateway: Gateway, name: str, role: Role = Role.SAFETY_ADMIN) -> None:
        self._backend, self._gateway = backend, gateway
        self._principal = Principal(name, "in-process", role)

    async def call(
        self, what: Operation[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        context = self._gateway.admit_in_process(what.name, what.policy, self._principal)
        return await what.run(Call(self._backend, self._gateway, context), *args, **kwargs)
