"""Find the entries that are missing from an array, whichever library it comes from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.lazy.shuffles import computed
from svmqp.data.tables.frames import as_pandas
from svmqp.errors import InputError


def unmasked(values: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """`values` as a plain array, and which entries are missing from it: None if none are.

    `np.asarray` alone would show whatever lies under a mask of NumPy's or astropy's.
    """
    if isinstance(values, list | tuple) and any(map(_has_mask, set(map(type, values)))):
        rows = (
            np.ma.array(raw, mask=False if m is None else m) for raw, m in map(unmasked, values)
        )
        return unmasked(np.ma.stack(list(rows)))
    if hasattr(type(values), "__dask_graph__"):
        values = computed(values)
    values = as_pandas(values)
    raw = np.asarray(values)
    if _has_mask(type(values)):
        if values.mask is None:
            raise InputError(
                "An astropy Masked array has lost its mask, as it does when it is pickled or sent "
                "to a cluster. Fill the masked entries with NaN first."
            )
        missing = np.broadcast_to(values.mask, raw.shape)
    elif raw.dtype.kind == "O":
        import pandas as pd

        missing = np.asarray(pd.isna(raw))
    else:
        return raw, None
    return raw, missing if missing.any() else None


def _has_mask(kind: type) -> bool:
    return hasattr(kind, "mask") and hasattr(kind, "filled")
