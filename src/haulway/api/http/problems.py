"""Errors as RFC 9457 problem documents. A reason's HTTP status follows from its name."""

from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import Any

import msgspec
import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException

from haulway.errors import InputError, RefusedError
from haulway.safety.reasons import Reason

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
# The first match counts. Any other refusal is a conflict with the state that the site is in.
STATUS_OF = {
    401: ["UNAUTHENTICATED"],
    403: ["PERMISSION_DENIED", "RECOVERY_RPC_DISABLED", "FOREIGN_*"],
    404: ["*NOT_FOUND"],
    408: ["REQUEST_TIMEOUT"],
    410: ["CURSOR_EXPIRED"],
    413: ["*_TOO_LARGE"],
    422: ["INVALID_*", "UNKNOWN_*", "BAD_*", "MALFORMED_JSON", "NO_ROUTE", "SAME_STATION"],
    429: ["RATE_LIMITED", "TOO_MANY_*"],
    500: ["INTERNAL_ERROR"],
    409: ["DEVICE_UNAVAILABLE"],
    503: ["*_UNAVAILABLE", "NOT_READY", "STANDBY", "NOT_LEADER", "SYSTEM_STARTING", "SHUTTING_DOWN"],
}
HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


class Problem(msgspec.Struct):
    title: str
    status: int
    reason: str  # stable, for programs
    detail: str  # for people; it may change


def status_of(reason: str) -> int:
    matching = (status for status, globs in STATUS_OF.items() if any(fnmatchcase(reason, g) for g in globs))
    return next(matching, 409)


def problem(status: int, reason: str, detail: str) -> bytes:
    return msgspec.json.encode(Problem(HTTPStatus(status).phrase, status, reason, detail))


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    if isinstance(error, RefusedError):
        status, reason, detail = status_of(error.reason), error.reason, error.detail
    elif isinstance(error, InputError):
        status, reason, detail = 422, Reason.INVALID_ARGUMENT, str(error)
    elif isinstance(error, HTTPException) and error.status_code < 500:  # the router's
        status, reason = error.status_code, HTTPStatus(error.status_code).name
        detail = f"{request.scope.get('method')} {request.scope['path']}: {error.detail}"
    else:
        log.error("a request failed", path=request.scope["path"], exc_info=error)
        status, reason, detail = 500, Reason.INTERNAL_ERROR, "a fault in Haulway; the server's log has more"
    return Response(
        problem(status, reason, detail),
        status_code=status,
        media_type=MEDIA_TYPE,
        headers=getattr(error, "headers", None) or HEADERS.get(status),
    )
