"""Compiles the search kernels with numba, without ever keeping a server waiting.

A kernel is a plain function over arrays, whose helpers are `register_jitable` and live in the same file
(numba's cache watches only that file). It gives the same results compiled or not.

By default the first call compiles, or loads from the cache. After `compile_in_background`, calls run
uncompiled while another process fills the cache: in a thread, the compiler would fight the loop for the GIL.
"""

import atexit
import gc
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numba
from numba.core import event

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
COMPILE_LIMIT_S = 900
# For a kernel that allocates nothing. Counting references to each array of a tuple, at each call of a helper,
# otherwise takes most of its time.
LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

_in_background = False


def compile_in_background() -> None:
    global _in_background
    _in_background = True


def on_first_compile(tell: Callable[[], object]) -> None:
    """Calls `tell` when the cache first lacks a kernel, so that a command can say why it waits."""
    event.register("numba:compile", _Once(tell))  # type: ignore[no-untyped-call]


class _Once(event.Listener):
    def __init__(self, tell: Callable[[], object]) -> None:
        self._untold = [tell]

    def on_start(self, _: event.Event) -> None:
        if self._untold:
            self._untold.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


def _dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(**options)(function)


class Kernel(Generic[Arguments, Result]):
    """Every call must pass arguments of the same types."""

    def __init__(self, function: Callable[Arguments, Result], **options: Any) -> None:
        self._plain = function
        self._options = options
        self._fast: Callable[Arguments, Result] | None = None
        self._started = False

    @property
    def compiled(self) -> bool:
        """Whether the next call runs compiled. Until then, callers should ask for less."""
        return self._fast is not None or not _in_background

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not self._started:
            self._started = True
            signature = tuple(numba.typeof(argument) for argument in args)  # type: ignore[no-untyped-call]
            if _in_background:
                threading.Thread(target=self._compile_elsewhere, args=(signature,), daemon=True).start()
            else:
                self._load(signature)
        return (self._fast or self._plain)(*args, **kwargs)

    def _load(self, signature: tuple[Any, ...]) -> None:
        # The entry point skips numba's typing of the arguments, which for named tuples costs more than a search.
        self._fast = _dispatcher(self._plain, self._options).compile(signature)

    def _compile_elsewhere(self, signature: tuple[Any, ...]) -> None:
        # Its own session keeps a Ctrl-C in the terminal from reaching it, and -P a file in the current
        # folder, such as a site's own random.py, from standing in for a module.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, start_new_session=True
        )
        atexit.register(child.kill)
        child.communicate(pickle.dumps((self._plain, self._options, signature)), COMPILE_LIMIT_S)
        self._load(signature)
        gc.freeze()  # numba's tables are so many objects that walking them holds the loop for a tenth of a second


if __name__ == "__main__":
    plain, settings, types = pickle.load(sys.stdin.buffer)
    _dispatcher(plain, settings).compile(types)
