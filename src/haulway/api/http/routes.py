"""Turns an operation into a route: reads and checks its arguments, and writes its result."""

import asyncio
import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote

import msgspec
from litestar import Request
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse

from haulway.api.backend import SafetyPlane
from haulway.api.gateway import Gateway
from haulway.api.http.guard import context_of, guarded
from haulway.api.operation import Call, Operation
from haulway.api.operations.safety import StopAll, stop_all
from haulway.api.policy import PUBLIC, Kind
from haulway.clock import loop_speed
from haulway.errors import RefusedError
from haulway.safety.reasons import Reason

Query = TypeVar("Query")

BODY_TIMEOUT_S = 60
NO_STORE = {"cache-control": "no-store"}
_PATTERN = re.compile(r"matching regex '.*'")


def route_for(what: Operation[..., Any], plane: SafetyPlane, gateway: Gateway) -> HTTPRouteHandler:
    decoder = msgspec.json.Decoder(what.types["body"]) if "body" in what.types else None
    query_type = what.types.get("query")
    encode = msgspec.json.Encoder().encode

    async def read_arguments(request: Request[Any, Any, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = {name: unquote(value) for name, value in request.path_params.items()}
        if query_type:
            arguments["query"] = read_query(request, query_type)
        elif request.scope["query_string"] and what.policy is not PUBLIC:  # monitors add a time stamp
            raise RefusedError(Reason.INVALID_ARGUMENT, "this call takes no query")
        if decoder:
            body = await read_body(request, gateway.access.max_body_bytes)
            # No body has a field of any type, so decoding stops at the first level that is too deep.
            with _checking("the body"):
                arguments["body"] = decoder.decode(body.removeprefix(codecs.BOM_UTF8).strip() or b"{}")
        return arguments

    async def handle(request: Request[Any, Any, Any]) -> ASGIResponse:
        call = Call(plane, gateway, context_of(request))
        try:
            arguments = await read_arguments(request)
        except RefusedError as refusal:
            if what is stop_all:  # its arguments are only notes, so what is wanted is beyond doubt
                arguments = {"body": StopAll(reason=f"not understood: {refusal.detail}")}
            else:
                if what.policy.kind is not Kind.READ:
                    gateway.record_refusal(call.context, refusal)
                raise
        result = await what.run(call, **arguments)
        return ASGIResponse(
            body=encode(result),
            status_code=201 if call.created else 200,
            media_type="application/json",
            headers=NO_STORE,
        )

    return HTTPRouteHandler(
        what.path.replace("}", ":str}"), http_method=what.verb, opt=guarded(what.name, what.policy)
    )(handle)


def read_query(request: Request[Any, Any, Any], shape: type[Query]) -> Query:
    try:
        given = parse_qsl(request.scope["query_string"].decode(), errors="strict")
    except UnicodeDecodeError:
        raise RefusedError(Reason.INVALID_ARGUMENT, "the query must be in UTF-8") from None
    if len(fields := dict(given)) < len(given):
        raise RefusedError(Reason.INVALID_ARGUMENT, "the query may give each name only once")
    with _checking("the query"):
        return msgspec.convert(fields, shape, strict=False)


async def read_body(request: Request[Any, Any, Any], limit_bytes: int) -> bytes:
    chunks: list[bytes] = []
    size = request.content_length or 0
    if size <= limit_bytes:
        size = 0
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S * loop_speed()):
                while size <= limit_bytes:
                    message = await request.receive()
                    if message["type"] != "http.request":
                        raise TimeoutError
                    chunks.append(message["body"])
                    size += len(message["body"])
                    if not message["more_body"]:
                        break
        except TimeoutError:
            raise RefusedError("REQUEST_TIMEOUT", "the body did not arrive whole") from None
    if size > limit_bytes:
        raise RefusedError("BODY_TOO_LARGE", f"a body has at most {limit_bytes} bytes")
    return b"".join(chunks)


@contextmanager
def _checking(part: str) -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        cause = _PATTERN.sub("with no control character and, in a code, no space at either end", str(error))
        raise RefusedError(Reason.INVALID_ARGUMENT, f"{part}: {cause[:500]}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RefusedError("MALFORMED_JSON", f"{part} must be JSON in UTF-8: {error}") from None
