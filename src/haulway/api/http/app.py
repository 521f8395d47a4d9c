"""All routes of a server, behind one guard.

A route that is no JSON operation, such as a file or a stream, is a plain Litestar handler with
`opt=guarded(name, policy)`, listed in `build_app`.
"""

from collections.abc import Callable
from functools import cache

import msgspec
from litestar import Litestar, Response, get, route
from litestar.types import ControllerRouterHandler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from haulway.api.backend import SafetyPlane
from haulway.api.gateway import Gateway
from haulway.api.http import openapi, problems, session
from haulway.api.http.guard import guard_for, guarded
from haulway.api.http.metrics import registry_for
from haulway.api.http.routes import route_for
from haulway.api.operations.system import Probe
from haulway.api.operations.table import operations_of
from haulway.api.policy import OBSERVE, PUBLIC
from haulway.errors import RefusedError


def build_app(plane: SafetyPlane, gateway: Gateway, *more: ControllerRouterHandler) -> Litestar:
    operations = operations_of(plane)
    described = cache(lambda: msgspec.json.encode(openapi.document(operations)))
    registry = registry_for(plane, gateway)

    @get("/metrics", opt=guarded("read_metrics", OBSERVE))
    async def read_metrics() -> Response[bytes]:
        return Response(generate_latest(registry), headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})

    @get("/openapi.json", opt=guarded("read_openapi", PUBLIC), media_type="application/json")
    async def read_openapi() -> bytes:
        return described()

    return _behind_guard(
        gateway,
        *(route_for(each, plane, gateway) for each in operations),
        read_metrics,
        read_openapi,
        session.sign_in,
        session.sign_out,
        *more,
    )


def build_standby_app(gateway: Gateway, why: Callable[[], str]) -> Litestar:
    @get("/healthz", opt=guarded("check_liveness", PUBLIC))
    async def check_liveness() -> Probe:
        return Probe()

    @route(["/", "/{rest:path}"], http_method=["GET", "POST"], opt=guarded("stand_by", PUBLIC))
    async def stand_by() -> None:
        raise RefusedError("STANDBY", why())

    return _behind_guard(gateway, check_liveness, stand_by)


def _behind_guard(gateway: Gateway, *handlers: ControllerRouterHandler) -> Litestar:
    return Litestar(
        handlers,
        guards=[guard_for(gateway)],
        exception_handlers={Exception: problems.respond},
        openapi_config=None,
        logging_config=None,
    )
