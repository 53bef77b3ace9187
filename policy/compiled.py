"""The decorators that compile a function with numba. Every kernel goes through one of them.

Machine code is cached on disk where that can be written, and is otherwise compiled again by each process.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit  # noqa: TID251

logger = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_INLINED: dict[str, Any] = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compiled(**options: Any) -> Callable[[Function], Function]:
    """A decorator like `numba.njit(cache=True, **options)`, which also works on a read-only file system."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = njit(**options)(function)
        try:
            dispatcher.enable_caching()
        except RuntimeError:
            # No fallback to the temporary folder: the cache is pickled, and others can write there.
            _warn_once()
        return dispatcher  # type: ignore[no-any-return]

    return decorate


def kernel(function: Function) -> Function:
    """Compiles arithmetic. Sums may be regrouped for vector instructions, the same way in every run.

    A kernel that calls it gets it inlined. A call would go to whichever copy the process happened to load first,
    its own or the caller's, and those may group their sums differently.
    """
    return compiled(**_ARITHMETIC, forceinline=True)(function)


def long_kernel(function: Function) -> Function:
    """A `kernel` that runs over all of a request's candidates. Other threads have the interpreter meanwhile."""
    return compiled(**_ARITHMETIC, forceinline=True, nogil=True)(function)


def inner_kernel(function: Function) -> Function:
    """A `kernel` for an inner loop, which allocates nothing. It is inlined, and counts no references to arrays."""
    return cast(Function, njit(**_ARITHMETIC, **_INLINED)(function))


@functools.cache
def _warn_once() -> None:
    logger.warning(
        "Compiled code cannot be cached, so each start is slow. Set NUMBA_CACHE_DIR to a writable folder."
    )
