"""Compile a loop with Numba when it is first needed, and keep the machine code on disk."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

_Loop = TypeVar("_Loop", bound=Callable[..., Any])
# Sums may be reordered and fused, which lets them vectorise. NaN and infinity keep their meaning.
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# One `prefetch` brings this many numbers.
CACHE_LINE = 8
_helpers: list[Callable[..., Any]] = []
_teaching = threading.Lock()


@cache
def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """The loop releases the GIL and starts no threads, so any thread may call it."""
    from numba import njit

    from svmqp.runtime.code_cache import CodeCache

    with _teaching:
        _teach_prefetch()
        for function in _helpers:
            _teach_helper(function)
    dispatcher: Any = njit(nogil=True, **_ARITHMETIC)(loop)
    dispatcher._cache = CodeCache(loop, _helpers)
    return dispatcher


def helper(function: _Loop) -> _Loop:
    """Let compiled loops call this."""
    _helpers.append(function)
    return function


def prefetch(array: Any, cell: Any) -> None:
    """In a compiled loop, start loading array.flat[cell]. A cell out of range is harmless."""


@cache
def _teach_helper(function: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    register_jitable(**_ARITHMETIC)(function)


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
