"""A gRPC service as a list of methods, each with its policy. A method that has none cannot be served.

    service = Service(arm_pb2.DESCRIPTOR.services_by_name["ArmService"])
    service.add("GetState", OBSERVE, read_state)
    service.command("MoveJoints", Intent.ACTUATE, gate, arms, move_joints)

A handler takes the request and the `RequestContext`; for a stream of requests, their iterator. It returns the
response or, for a stream of responses, yields them. It refuses by raising RefusedError.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import lru_cache, partial
from typing import Any, NoReturn, TypeVar
from urllib.parse import unquote

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from haulway.addresses import is_loopback
from haulway.api.gateway import RATE_LIMITED, Gateway, RequestContext
from haulway.api.identity import Caller, bearer_of
from haulway.api.policy import POLICY_OF, Kind, Policy
from haulway.api.rpc.dialling import REASON_KEY
from haulway.api.rpc.messages import EXECUTION_NAMES, REASON_NAMES, command_of, feedback_of
from haulway.clock import loop_speed
from haulway.errors import RefusedError
from haulway.safety import SafetyGate
from haulway.safety.driver import Intent
from haulway.safety.permits import Permit
from haulway.safety.reasons import Reason

log = structlog.get_logger()

Device = TypeVar("Device")
Handler = Callable[[Any, RequestContext], Any]
Rpc = grpc.aio.ServicerContext[Any, Any]

STREAM_RECHECK_S = 1.0
_HANDLER_FOR: dict[tuple[bool, bool], Any] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class Service:
    def __init__(self, descriptor: ServiceDescriptor) -> None:
        self.descriptor = descriptor
        self.methods: dict[str, tuple[Policy, Handler]] = {}

    def add(self, name: str, policy: Policy, handler: Handler) -> None:
        self.methods[self.descriptor.methods_by_name[name].name] = policy, handler

    def command(
        self,
        name: str,
        intent: Intent,
        gate: SafetyGate,
        devices: Mapping[str, Device],
        submit: Callable[[Device, Any, Permit], Awaitable[Any]],
        finish: Callable[[Device, Any], Awaitable[Any]] | None = None,
    ) -> None:
        """A unary command that passes the ledger and the gate. Request and feedback each have a `header`.

        `submit(device, request, permit)` runs at most once for a command id, and returns once the hardware
        has taken it. For a long motion, `finish(device, what submit returned)` then waits for its end. The
        last of them returns None, or a dict with more fields of the feedback.
        """
        method = self.descriptor.methods_by_name[name]
        path = path_of(method)
        feedback: Any = GetMessageClass(method.output_type)

        async def handle(request: Any, context: RequestContext) -> Any:
            command = command_of(request, path, intent, context)
            if (device := devices.get(command.device)) is None:
                raise RefusedError(
                    Reason.DEVICE_NOT_FOUND, f"{self.descriptor.name} has no device {command.device!r}"
                )
            outcome = await gate.execute(
                command, partial(submit, device, request), partial(finish, device) if finish else None
            )
            return feedback(header=feedback_of(outcome), **(outcome.value or {}))

        self.add(name, POLICY_OF[intent], handle)

    def bind(self, gateway: Gateway) -> grpc.GenericRpcHandler:
        handlers = {}
        for method in self.descriptor.methods:
            if method.name not in self.methods:
                raise LookupError(f"{method.full_name} has no access policy")
            guarded = _Guarded(gateway, method, *self.methods[method.name])
            handlers[method.name] = _HANDLER_FOR[method.client_streaming, method.server_streaming](
                guarded.stream if method.server_streaming else guarded.unary,
                GetMessageClass(method.input_type).FromString,
                GetMessageClass(method.output_type).SerializeToString,
            )
        return grpc.method_handlers_generic_handler(self.descriptor.full_name, handlers)


def path_of(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


class _Guarded:
    def __init__(self, gateway: Gateway, method: MethodDescriptor, policy: Policy, handler: Handler) -> None:
        self._gateway, self._path, self._policy, self._handler = gateway, path_of(method), policy, handler
        self._takes_stream = method.client_streaming
        self._audited = policy.kind is not Kind.READ
        self._takes_header = not method.client_streaming and "header" in method.input_type.fields_by_name
        self._gives_header = "header" in method.output_type.fields_by_name

    async def unary(self, request: Any, rpc: Rpc) -> Any:
        context, response, outcome = None, None, "CANCELLED"
        try:
            context, given, _ = self._admit(request, rpc)
            response, outcome = await self._handler(given, context), "OK"
            return response
        except Exception as error:
            outcome = (refusal := self._refusal(error)).reason
            await _abort(rpc, refusal)
        finally:
            if context and self._audited:
                self._record(context, outcome, request, response)

    async def stream(self, request: Any, rpc: Rpc) -> None:
        context, outcome = None, "CANCELLED"
        try:
            context, given, caller = self._admit(request, rpc)
            # Closed at once, not when it is collected: a handler may stop a device as it ends.
            async with aclosing(self._handler(given, context)) as responses:
                async for response in self._while_allowed(responses, caller):
                    await rpc.write(response)
            outcome = "OK"
        except Exception as error:
            outcome = (refusal := self._refusal(error)).reason
            await _abort(rpc, refusal)
        finally:
            if context and self._audited:
                self._record(context, outcome, request, None)

    def _admit(self, request: Any, rpc: Rpc) -> tuple[RequestContext, Any, Caller]:
        """Also returns what the handler is to be given as its request."""
        metadata: dict[str, Any] = dict(rpc.invocation_metadata() or ())
        refusal = None
        if "origin" in metadata:  # only browsers send it
            refusal = RefusedError(Reason.PERMISSION_DENIED, "a web page may not call this server")
        peer, local = _peer_of(rpc.peer())
        caller = Caller(
            "grpc",
            peer,
            local and "x-forwarded-for" not in metadata and "forwarded" not in metadata,
            self._gateway.tls is not None,
            bearer_of(metadata["authorization"]) if "authorization" in metadata else "",
            "",
            metadata.get("x-request-id", ""),
        )
        if self._gateway.authentication == "certificate":
            caller.certificate_name = next(iter(rpc.auth_context().get("x509_common_name", [b""]))).decode()
        context = self._gateway.admit(self._path, self._policy, caller, refusal)
        return context, self._while_allowed(request, caller) if self._takes_stream else request, caller

    async def _while_allowed(self, messages: AsyncIterator[Any], caller: Caller) -> AsyncIterator[Any]:
        """A stream outlives the moment of its admission, but not its token."""
        now_s, every_s = asyncio.get_running_loop().time, STREAM_RECHECK_S * loop_speed()
        due_s = now_s() + every_s
        async for message in messages:
            if now_s() >= due_s:
                self._gateway.recheck(self._policy, caller)
                due_s = now_s() + every_s
            yield message

    def _record(self, context: RequestContext, outcome: str, request: Any, response: Any) -> None:
        """A payload goes into the audit log only as its hash."""
        facts: dict[str, object] = {}
        if not self._takes_stream:
            facts["payload_sha256"] = hashlib.sha256(request.SerializeToString()).hexdigest()
        if self._takes_header:
            header = request.header
            facts["subject"], facts["command_id"] = header.device_id[:200], header.command_id[:200]
        if self._gives_header and response is not None:
            header = response.header
            outcome = REASON_NAMES.get(header.reason_code, outcome)
            facts["epoch"], facts["generation"] = header.safety_epoch, header.device_generation
            facts["execution"] = EXECUTION_NAMES[header.execution_state]
        self._gateway.record(context, outcome, facts)

    def _refusal(self, error: Exception) -> RefusedError:
        if isinstance(error, RefusedError):
            return error
        log.error("a call failed", method=self._path, exc_info=error)
        return RefusedError(Reason.INTERNAL_ERROR, "a fault in Haulway; the server's log has more")


@lru_cache(maxsize=1024)
def _peer_of(peer: str) -> tuple[str, bool]:
    """The host, and whether it is this one. gRPC writes "ipv6:%5B::1%5D:4711", or "unix:"."""
    kind, _, address = peer.partition(":")
    if kind in ("unix", "unix-abstract"):
        return "unix", True
    host = unquote(address).rpartition(":")[0].strip("[]")
    return host, is_loopback(host)


async def _abort(rpc: Rpc, refusal: RefusedError) -> NoReturn:
    if refusal.reason in Reason.__members__:
        status = grpc.StatusCode[Reason[refusal.reason].grpc_status]
    else:
        limited = refusal.reason == RATE_LIMITED
        status = grpc.StatusCode.RESOURCE_EXHAUSTED if limited else grpc.StatusCode.FAILED_PRECONDITION
    await rpc.abort(
        status, f"{refusal.reason}: {refusal.detail[:1000]}", ((REASON_KEY, str(refusal.reason)),)
    )
