"""Weka's ARFF files, through SciPy."""

import io
import re

import pandas as pd

from svmqp.data.tables.table import Table
from svmqp.errors import InputError


def looks_like_arff(text: bytes) -> bool:
    return bool(re.match(rb"(?i)(\s*+%.*+)*+\s*@relation\b", text))


def read_arff(text: bytes) -> Table:
    from scipy.io import arff

    try:
        frame = pd.DataFrame(arff.loadarff(io.StringIO(text.decode()))[0])
    except Exception as error:  # SciPy's reader raises half a dozen kinds
        raise InputError(
            f"This ARFF file cannot be read ({error}). Sparse rows, string attributes and nominal "
            "values outside ASCII are not supported; save such a file as CSV or LIBSVM."
        ) from error
    frame = frame.replace({b"?": None})
    return Table.of(Table.of_frame(frame).cells, typed=True)
