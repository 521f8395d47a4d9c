"""The gRPC listener. It needs only a gateway and services, so a work cell runs it without a site."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import grpc
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from haulway.addresses import is_loopback, join_address, split_address
from haulway.api.gateway import Gateway, Listener, RequestContext
from haulway.api.policy import DIAGNOSE, PUBLIC
from haulway.api.rpc.dialling import PINGS
from haulway.api.rpc.service import Service
from haulway.errors import InputError, RefusedError
from haulway.safety.reasons import Reason

CLOSE_LIMIT_S = 1.0


@asynccontextmanager
async def serve_grpc(gateway: Gateway, address: str, services: Sequence[Service]) -> AsyncIterator[str]:
    """`address` is HOST:PORT or unix:PATH. Yields it, with the real port in place of 0."""
    host = None if address.startswith("unix:") else split_address(address, any_free=True)[0]
    loopback = host is None or is_loopback(host)
    gateway.check_listener(address, loopback)
    if host is None:
        _check_socket_is_free(address)
    server = grpc.aio.server(
        handlers=[service.bind(gateway) for service in with_standard_services(services, gateway)],
        options=[
            ("grpc.so_reuseport", 0),  # or a second server would share the port, and take half of the stops
            ("grpc.max_receive_message_length", gateway.access.max_body_bytes),
            ("grpc.http2.min_ping_interval_without_data_ms", 5000),  # or it hangs up on a client that pings
            *PINGS,
        ],
    )
    try:
        if tls := gateway.tls:
            credentials = grpc.ssl_server_credentials(
                [(tls.key, tls.certificate)], tls.client_ca, require_client_auth=tls.client_ca is not None
            )
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError as error:
        otherwise = "not of this host" if host else "its folder is missing or cannot be written"
        raise _cannot_serve(address, f"it is in use, or {otherwise}") from error
    await server.start()
    bound = address if host is None else join_address(host, port)
    try:
        with gateway.listening(Listener("grpc", bound, loopback)):
            yield bound
    finally:
        await server.stop(CLOSE_LIMIT_S)


def _check_socket_is_free(address: str) -> None:
    """gRPC would replace a live server's socket, and take all of its stops."""
    if not (path := address.removeprefix("unix:").removeprefix("//")):
        raise _cannot_serve(address, "it names no file")
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.setblocking(False)
        probe.connect(path)
        raise _cannot_serve(address, "it is in use")


def _cannot_serve(address: str, cause: str) -> InputError:
    return InputError(f"cannot serve gRPC on {address}: {cause}; choose another with --grpc")


def with_standard_services(services: Sequence[Service], gateway: Gateway) -> list[Service]:
    served = [*services, _health([service.descriptor.full_name for service in services])]
    if gateway.reflection:
        mirror = Service(reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"])
        served.append(mirror)
        servicer = reflection.aio.ReflectionServicer([service.descriptor.full_name for service in served])
        mirror.add("ServerReflectionInfo", DIAGNOSE, servicer.ServerReflectionInfo)
    return served


def _health(names: list[str]) -> Service:
    """Serving means that calls are answered, also while the gate is latched: Stop and recovery must be."""
    answer = health_pb2.HealthCheckResponse
    known = {"", *names}

    async def check(request: Any, context: RequestContext) -> object:
        if request.service not in known:  # the protocol keeps SERVICE_UNKNOWN for Watch
            raise RefusedError(Reason.DEVICE_NOT_FOUND, f"there is no service {request.service!r}")
        return answer(status=answer.SERVING)

    async def watch(request: Any, context: RequestContext) -> AsyncIterator[object]:
        yield answer(status=answer.SERVING if request.service in known else answer.SERVICE_UNKNOWN)
        await asyncio.Event().wait()  # until the client or the server leaves

    async def list_all(request: Any, context: RequestContext) -> object:
        return health_pb2.HealthListResponse(statuses={name: answer(status=answer.SERVING) for name in names})

    service = Service(health_pb2.DESCRIPTOR.services_by_name["Health"])
    service.add("Check", PUBLIC, check)
    service.add("Watch", PUBLIC, watch)
    service.add("List", PUBLIC, list_all)
    return service
