"""Copy large arrays on every core. Most of a copy's time goes on its new pages of memory."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.runtime.resources import thread_count, threaded_map

# Below this size, handing pieces to threads costs more than it saves.
_THREADED_FROM_BYTES = 4 * 2**20


def contiguous(array: NDArray[Any], dtype: Any, copy: bool) -> NDArray[Any]:
    """`array` in C order and of `dtype`, written at most once, and by every core if it is large."""
    if array.dtype == dtype and array.flags.c_contiguous and (not copy or _cannot_change(array)):
        return array
    if array.nbytes < _THREADED_FROM_BYTES or array.dtype.kind not in "biuf":
        return np.array(array, dtype, order="C")
    result = np.empty(array.shape, dtype)
    shares = zip(*(np.array_split(each, thread_count()) for each in (result, array)), strict=True)
    list(threaded_map(lambda share: np.copyto(*share), list(shares)))
    return result


def _cannot_change(array: NDArray[Any]) -> bool:
    """Whether `array` is a view of a file that is mapped for reading only."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap) and memoryview(owner).readonly
