"""For devices that answer a command before it shows in their state.

A stop that gets there first may not catch it. So a command that may have been taken is waited for until it
shows, also one whose outcome stays unknown: the stop that follows then meets it.
"""

import asyncio
from collections.abc import Awaitable, Callable

from haulway.clock import loop_speed
from haulway.errors import RefusedError

LOOK_EVERY_S = 0.02


class UnseenError(TimeoutError):
    pass


async def pause() -> None:
    await asyncio.sleep(LOOK_EVERY_S * loop_speed())


async def send_and_see(send: Awaitable[None], shows: Callable[[], Awaitable[bool]], limit_s: float) -> None:
    doubt: Exception | None = None
    try:
        await send
    except RefusedError:
        raise
    except Exception as error:
        doubt = error
    try:
        async with asyncio.timeout(limit_s * loop_speed()):
            while not await shows():
                await pause()
    except TimeoutError:
        doubt = doubt or UnseenError("it acknowledged the command, and shows no sign of it")
    if doubt:
        raise doubt
