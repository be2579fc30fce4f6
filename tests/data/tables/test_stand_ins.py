import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from svmqp import Gaussians, InputError

RNG = np.random.default_rng(0)
NORMAL, MAGNITUDES = RNG.normal(size=200), RNG.uniform(8, 25, 200)
HEAVY_TAILED, COUNTS = RNG.lognormal(5, 3, 200), RNG.integers(0, 60, 200)


def column(real, extra):
    return pd.DataFrame({"x": np.append(extra, real)})


@pytest.mark.parametrize(
    ("real", "marks"),
    [
        (NORMAL, [-999, -999]),
        (NORMAL, [-999, -999, -99, -99, 9999, 9999]),
        (NORMAL, [1e30, 1e30]),
        (NORMAL, [-1234.5, -1234.5]),
        (NORMAL, [-np.inf]),
        (NORMAL, [-9999] * 900),
        (MAGNITUDES, [99.99, 99.99]),
        (MAGNITUDES, np.float32([99.99, 99.99])),
        (HEAVY_TAILED, [-999, -999]),
        (np.append(NORMAL, [53, 55]), [99, 99]),
        (np.abs(NORMAL), [-1, -1]),
        (COUNTS % 5 + 1, [99, 99]),
    ],
)
def test_stand_ins_become_gaps_and_are_told(real, marks):
    with pytest.warns(UserWarning, match="Read as stand-ins for a gap"):
        data = Gaussians.from_frame(column(real, marks))
    assert_array_equal(data.mean[:, 0], np.append(np.full(len(marks), np.nan), real))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("real", "values"),
    [
        (COUNTS, [-1, -1]),
        (COUNTS % 2, [-1, -1]),
        (COUNTS + 38, [99, 99]),
        (COUNTS % 3 * 10, [1000, 1000]),
        (NORMAL, [1e6]),
        (HEAVY_TAILED, [999, 999]),
        (HEAVY_TAILED * 1e30, [HEAVY_TAILED.max() * 2e30] * 2),
    ],
)
def test_real_values_are_left_alone(real, values):
    frame = column(real, values)
    assert_array_equal(Gaussians.from_frame(frame).mean, frame)


@pytest.mark.parametrize(
    ("real", "values"), [(NORMAL, [-999]), (5000 + NORMAL, [0, 0]), (COUNTS * 0, [99, 99])]
)
def test_a_doubtful_value_is_kept_and_told(real, values):
    frame = column(real, values)
    with pytest.warns(UserWarning, match="Kept as real values"):
        assert_array_equal(Gaussians.from_frame(frame).mean, frame)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_stand_ins_can_be_stated_or_turned_off():
    frame = column(NORMAL, [-999, -999, 0])
    assert np.isnan(Gaussians.from_frame(frame, missing=0).mean[:3, 0]).tolist() == [0, 0, 1]
    assert_array_equal(Gaussians.from_frame(frame, missing=[]).mean, frame)
    with pytest.raises(InputError, match="Row 0, column 'x': 'inf' is not finite"):
        Gaussians.from_frame(column(NORMAL, [np.inf]), missing=[])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_stand_in_may_repeat_across_columns_and_partitions():
    frame = pd.DataFrame({"x": NORMAL, "y": NORMAL, "z": NORMAL})
    frame.loc[0, "x"] = frame.loc[1, "y"] = -999
    frame.loc[[0, 199], "z"] = 99
    for each in (frame, dd.from_pandas(frame, npartitions=3)):
        assert np.isnan(np.asarray(Gaussians.from_frame(each).mean)).sum(axis=0).tolist() == [
            1,
            1,
            2,
        ]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("first", [[-999, -999, np.nan], [99.99, 99.99, np.nan], [70, np.nan]])
def test_a_missing_error_is_the_largest_ordinary_one(first):
    errors = np.append(first, np.linspace(0.1, 0.5, 200 - len(first)))
    std = Gaussians.from_frame(pd.DataFrame({"x": NORMAL, "x_err": errors})).std[:, 0]
    assert std[: len(first)].tolist() == [70 if size == 70 else 0.5 for size in first]


def test_errors_that_dwarf_the_spread_are_told():
    with pytest.warns(UserWarning, match="typical error dwarfs .* 'x'"):
        Gaussians.from_frame(pd.DataFrame({"x": NORMAL, "x_err": 300.0}))


@pytest.mark.parametrize(
    ("rows", "wrong", "size", "told"),
    [
        (400_000, [1], 11.3, False),  # the tail of a long table
        (400_000, [1], 99, True),  # a stand-in that does not repeat
        (400_000, [1], 220, True),  # one cell in the wrong unit
        (400_000, range(1000), np.linspace(11, 30, 1000), True),  # a run of them
        (2_000, [1], 11.3, True),
    ],
)
def test_the_largest_error_is_judged_by_the_number_of_rows(rows, wrong, size, told):
    rng = np.random.default_rng(0)
    errors = rng.lognormal(np.log(0.22), 0.73, rows)
    errors[wrong] = size
    with warnings.catch_warnings(record=True, action="always") as caught:
        Gaussians.from_frame(pd.DataFrame({"x": rng.normal(size=rows), "x_err": errors}))
    assert any("largest error dwarfs" in str(each.message) for each in caught) == told


@pytest.mark.parametrize("written", ["-99.9", "−99.9", "-99,9"])
def test_a_stand_in_may_be_stated_as_a_table_would_write_it(written):
    data = Gaussians.from_frame(pd.DataFrame({"x": [1, -99.9]}), missing=written)
    assert_array_equal(data.mean, [[1], [np.nan]])
