"""Compile a loop with Numba when it is first needed, and keep the machine code on disk."""

from collections.abc import Callable
from functools import cache
from typing import Any


@cache
def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """The loop releases the GIL and starts no threads, so any thread may call it."""
    from numba import njit

    return njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")(loop)
