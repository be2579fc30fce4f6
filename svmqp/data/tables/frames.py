"""Any library's data frame as pandas': polars and pyarrow through Narwhals, and astropy's tables.

The units that a frame states are kept in `attrs["units"]`, by column.
"""

import sys
from typing import Any

import numpy as np


def as_pandas(X: Any) -> Any:
    """A frame of any library as pandas'. Anything else comes back as it is."""
    tables = sys.modules.get("astropy.table")
    if tables and isinstance(X, tables.Table):  # which has an `iloc` too
        return _from_astropy(X)
    if hasattr(X, "iloc") or not hasattr(X, "columns"):
        return X
    import narwhals

    if narwhals.dependencies.is_into_dataframe(X):
        return narwhals.from_native(X).to_pandas()
    return X


def _from_astropy(table: Any) -> Any:
    """A column of vectors, such as FLUX, becomes FLUX_1, FLUX_2, …"""
    from astropy.table import Table

    flat = Table()
    for name, column in table.columns.items():
        for index in np.ndindex(column.shape[1:]):
            flat.add_column(column[:, *index], name="_".join([name, *(str(k + 1) for k in index)]))
    flat.convert_bytestring_to_unicode()
    frame = flat.to_pandas(index=False)
    frame.attrs["units"] = {
        name: str(column.unit)
        for name, column in flat.columns.items()
        if getattr(column, "unit", None) is not None
    }
    return frame
