"""Copy large arrays on every core. Most of a copy's time goes on its new pages of memory."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.runtime.resources import thread_count, threaded_map

# Below this size, handing pieces to threads costs more than it saves.
_THREADED_FROM_BYTES = 4 * 2**20
# A piece of this size stays in a core's cache while its rows and columns change places.
_PIECE_BYTES = 2**20


def contiguous(array: NDArray[Any], dtype: Any, copy: bool) -> NDArray[Any]:
    """`array` in C order and of `dtype`, written at most once, and by every core if it is large."""
    if array.dtype == dtype and array.flags.c_contiguous and (not copy or _cannot_change(array)):
        return array
    if array.nbytes < _THREADED_FROM_BYTES or array.dtype.kind not in "biuf":
        return np.array(array, dtype, order="C")
    result = np.empty(array.shape, dtype)
    step = max(1, _PIECE_BYTES // result[:1].nbytes)

    def write(share: range) -> None:
        for start in share:
            result[start : start + step] = array[start : start + step]

    # Each thread has one run of pieces, so that no two wait for the same new page of memory.
    starts = range(0, len(array), step)
    each = -(-len(starts) // thread_count())
    list(threaded_map(write, [starts[k : k + each] for k in range(0, len(starts), each)]))
    return result


def _cannot_change(array: NDArray[Any]) -> bool:
    """Whether `array` is a view of a file that is mapped for reading only."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap) and memoryview(owner).readonly
