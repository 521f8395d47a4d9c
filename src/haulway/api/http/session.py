"""Sign-in for browsers, whose images and downloads cannot send an Authorization header.

The cookie holds the credential itself, out of reach of scripts. So the server keeps no session: revoking a
token signs its browsers out at once, and a restart or a take-over signs nobody out, least of all from Stop.
"""

from typing import Any

from litestar import Request, Response, post
from litestar.datastructures import Cookie

from haulway.api.http.guard import SESSION_COOKIE, caller_of, guarded
from haulway.api.operation import ROOT
from haulway.api.policy import OBSERVE, PUBLIC


def _setting(value: str, max_age_s: int | None) -> Response[None]:
    cookie = Cookie(
        SESSION_COOKIE, value=value, max_age=max_age_s, secure=True, httponly=True, samesite="strict"
    )
    return Response(None, status_code=204, cookies=[cookie])


@post(f"{ROOT}/sign-in", opt=guarded("sign_in", OBSERVE))
async def sign_in(request: Request[Any, Any, Any]) -> Response[None]:
    """Turns the request's bearer token into a cookie that lasts until the browser is closed."""
    bearer = caller_of(request).bearer
    return _setting(bearer, None if bearer else 0)


@post(f"{ROOT}/sign-out", opt=guarded("sign_out", PUBLIC))
async def sign_out() -> Response[None]:
    return _setting("", 0)
