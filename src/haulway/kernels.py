"""Compiles the search kernels with numba, without ever keeping a server waiting.

A kernel is a plain function over arrays, whose helpers are `register_jitable` and live in the same file
(numba's cache watches only that file). It gives the same results compiled or not.

The first call loads it from the cache, or else compiles it. After `compile_in_background`, calls run uncompiled
instead while another process fills the cache: in a thread, the compiler would fight the loop for the GIL.
"""

import atexit
import contextlib
import functools
import os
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
Signature = tuple[Any, ...]
COMPILE_LIMIT_S = 900
# For a kernel that allocates nothing. Counting references to each array of a tuple, at each call of a helper,
# otherwise takes most of its time.
LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

_in_background = False
_compiling = False  # a thread may then hold numba's lock for long, which even a load from the cache needs


def compile_in_background() -> None:
    global _in_background
    _in_background = True


def on_first_compile(tell: Callable[[], object]) -> None:
    """Calls `tell` when the cache first lacks a kernel, so that a command can say why it waits."""
    event.register("numba:compile", _OnCompile(functools.cache(tell)))  # type: ignore[no-untyped-call]


class _OnCompile(event.Listener):
    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call

    def on_start(self, _: event.Event) -> None:
        self._call()

    def on_end(self, _: event.Event) -> None:
        pass


def _refuse() -> None:
    raise RuntimeError("the cache lacks this kernel")


def _entry_point(function: Callable[..., Any], options: dict[str, Any], signature: Signature) -> Any:
    """It skips numba's typing of the arguments, which for named tuples costs more than a search."""
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        dispatcher = numba.njit(**options)(function)
    return dispatcher.compile(signature)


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
            (self._load_or_delegate if _in_background else self._load)(signature)
        return (self._fast or self._plain)(*args, **kwargs)

    def _load(self, signature: Signature) -> None:
        self._fast = _entry_point(self._plain, self._options, signature)

    def _load_or_delegate(self, signature: Signature) -> None:
        global _compiling
        if not _compiling:
            refusing = event.install_listener("numba:compile", _OnCompile(_refuse))
            with contextlib.suppress(RuntimeError), refusing:
                self._load(signature)
        if not self._fast:
            _compiling = True
            threading.Thread(target=self._compile_elsewhere, args=(signature,), daemon=True).start()

    def _compile_elsewhere(self, signature: Signature) -> None:
        # Its own session keeps a Ctrl-C in the terminal from reaching it, and -P a file in the current
        # folder, such as a site's own random.py, from standing in for a module.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, start_new_session=True
        )
        atexit.register(child.kill)
        child.communicate(pickle.dumps((self._plain, self._options, signature)), COMPILE_LIMIT_S)
        self._load(signature)


if __name__ == "__main__":
    os.nice(10)  # the plant is at work meanwhile
    _entry_point(*pickle.load(sys.stdin.buffer))
