"""Compile a loop with Numba when it is first needed, and keep the machine code on disk."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

_Loop = TypeVar("_Loop", bound=Callable[..., Any])
# Sums may be reordered and fused, which lets them vectorise. NaN and infinity keep their meaning.
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# One `prefetch` brings this many numbers.
CACHE_LINE = 8
_new_helpers: list[Callable[..., Any]] = []
_teaching = threading.Lock()


@cache
def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """The loop releases the GIL and starts no threads, so any thread may call it."""
    from numba import njit
    from numba.extending import register_jitable

    with _teaching:
        _teach_prefetch()
        while _new_helpers:
            register_jitable(**_ARITHMETIC)(_new_helpers.pop())
    dispatcher: Any = njit(nogil=True, **_ARITHMETIC)(loop)
    with suppress(RuntimeError, OSError):  # there is no folder that we may write to
        dispatcher._cache = _forgiving_cache()(loop)
    return dispatcher


@cache
def _forgiving_cache() -> type:
    """What `njit(cache=True)` uses, but a full disk or a damaged file costs only a compilation."""
    from numba.core.caching import FunctionCache

    class ForgivingCache(FunctionCache):
        def load_overload(self, *key: Any) -> Any:
            try:
                return super().load_overload(*key)
            except Exception:  # unpickling a damaged file can raise anything
                with suppress(OSError):
                    self.flush()  # an empty index, which the next save can add to
                return None

        def save_overload(self, *entry: Any) -> None:
            with suppress(Exception):
                super().save_overload(*entry)

    return ForgivingCache


def helper(function: _Loop) -> _Loop:
    """Let compiled loops call this. Numba's cache notices only edits to the caller's file."""
    _new_helpers.append(function)
    return function


def prefetch(array: Any, cell: Any) -> None:
    """In a compiled loop, start loading array.flat[cell]. A cell out of range is harmless."""


@cache
def _teach_prefetch() -> None:
    from llvmlite import ir
    from numba import types
    from numba.extending import intrinsic, overload

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(cells, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.Constant(ir.IntType(32), flag) for flag in (0, 3, 1)]  # read, keep, data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, *flags])

    hint: Any = intrinsic(lambda _, array, cell: (types.void(array, types.intp), emit))
    overload(prefetch, strict=False)(lambda array, cell: lambda array, cell: hint(array, cell))
