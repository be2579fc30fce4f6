"""An id is a column named as one, or a count from 0 or 1, in whatever order the rows are."""

import numpy as np
import pandas as pd
import pytest

from svmqp.io import read_dataset

COLUMNS = {
    "count from 0": ("n", lambda k: k, False),
    "count from 1": ("n", lambda k: k + 1, False),
    "years": ("year", lambda k: 1900 + k, True),
    "doses": ("dose", lambda k: 2 * k, True),
    "named": ("star_id", lambda k: 7 * k % 50, False),
    "catalogue number": ("kepid", lambda k: 10**7 + 3 * k, False),
    "a word that ends in id": ("lipid", lambda k: 100 + k % 50, True),
    "measurements with no name": ("", np.sin, True),
    "a saved index that skips": ("", lambda k: 3 * k + 5, False),
}


@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("case", COLUMNS)
def test_which_columns_are_ids(tmp_path, case, shuffled, rows):
    name, values, is_feature = COLUMNS[case]
    rng = np.random.default_rng(0)
    k = rng.permutation(rows) if shuffled else np.arange(rows)
    table = pd.DataFrame({name: values(k), "x": rng.random(rows), "label": k % 2})
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert read_dataset(tmp_path / "rows.csv").data.shape == (rows, 1 + is_feature)
