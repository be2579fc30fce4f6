"""Any library's data frame as pandas': polars and pyarrow through Narwhals, and astropy's tables.

The units that a frame states are kept in `attrs["units"]`, by column.
"""

import sys
from typing import Any

import numpy as np


def is_frame(X: Any) -> bool:
    """Whether `X` is a table in memory whose columns have labels."""
    if not hasattr(X, "columns") or hasattr(X, "dask"):
        return False
    if hasattr(X, "iloc") or _is_astropy(X):
        return True
    import narwhals

    return narwhals.dependencies.is_into_dataframe(X)


def as_pandas(X: Any) -> Any:
    """A frame of any library as pandas'. Anything else comes back as it is."""
    if _is_astropy(X):  # which has an `iloc` too
        return _from_astropy(X)
    if hasattr(X, "iloc") or not is_frame(X):
        return X
    import narwhals

    return narwhals.from_native(X, eager_only=True).to_pandas()


def _is_astropy(X: Any) -> bool:
    tables = sys.modules.get("astropy.table")
    return tables is not None and isinstance(X, tables.Table)


def _from_astropy(table: Any) -> Any:
    """A column of vectors, such as FLUX, becomes FLUX_1, FLUX_2, …"""
    flat = sys.modules["astropy.table"].Table()
    for name, column in table.columns.items():
        for index in np.ndindex(column.shape[1:]):
            flat.add_column(column[:, *index], name="_".join([name, *(str(k + 1) for k in index)]))
    flat.convert_bytestring_to_unicode()
    frame = flat.to_pandas(index=False)
    units = {name: getattr(column, "unit", None) for name, column in flat.columns.items()}
    frame.attrs["units"] = {name: str(unit) for name, unit in units.items() if unit is not None}
    return frame
