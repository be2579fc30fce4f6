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
        (NORMAL, [-999]),
        (NORMAL, [-np.inf]),
        (NORMAL, [-9999] * 900),
        (MAGNITUDES, [99.99, 99.99]),
        (MAGNITUDES, np.float32([99.99, 99.99])),
        (HEAVY_TAILED, [-999, -999]),
        (HEAVY_TAILED - 3, [-999]),
        (MAGNITUDES, [-9]),
        (COUNTS % 5 + 1, [-99, -99]),
    ],
)
def test_stand_ins_become_gaps_and_are_told(real, marks):
    with pytest.warns(UserWarning, match="Read as sentinels for missing values"):
        data = Gaussians.from_frame(column(real, marks))
    assert_array_equal(data.mean[:, 0], np.append(np.full(len(marks), np.nan), real))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("real", "values"),
    [
        (COUNTS, [-1, -1]),
        (COUNTS % 2, [-1, -1]),
        (COUNTS + 70, [99, 99]),
        (COUNTS % 3 * 10, [1000, 1000]),
        (NORMAL, [1e6]),
        (NORMAL, [-1234.5, -1234.5]),
        (np.abs(NORMAL), [-1, -1]),
        (1013 + NORMAL, [999, 999]),
        (np.resize([0.49, 1.49, 2.49], 60), [9.99] * 20),
        (HEAVY_TAILED, [999, 999]),
        (HEAVY_TAILED * 1e30, [HEAVY_TAILED.max() * 2e30] * 2),
    ],
)
def test_real_values_are_left_alone(real, values):
    frame = column(real, values)
    assert_array_equal(Gaussians.from_frame(frame).mean, frame)


@pytest.mark.parametrize(
    ("real", "values"),
    [
        (np.resize([4.99, 19.99], 60), [99.99] * 9),
        (COUNTS % 3 + 9, [999, 999]),
        (COUNTS * 0, [99]),
        (COUNTS, [99]),
    ],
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
def test_partitions_are_judged_as_one_column():
    rising = np.arange(200.0)
    frame = pd.DataFrame({"few_a_part": rising // 8, "within": rising % 20, "x": NORMAL})
    frame.loc[0, ["few_a_part", "within"]] = 99
    frame.loc[199, ["within", "x"]] = 150, -999
    for each in (frame, frame[::-1], dd.from_pandas(frame, npartitions=5)):
        gaps = np.isnan(np.asarray(Gaussians.from_frame(each).mean))
        assert gaps.sum(axis=0).tolist() == [1, 0, 1]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("first", [[-999, -999, np.nan], [99.99, 99.99, np.nan], [70, np.nan]])
def test_a_missing_error_is_the_largest_ordinary_one(first):
    errors = np.append(first, np.linspace(0.1, 0.5, 200 - len(first)))
    std = Gaussians.from_frame(pd.DataFrame({"x": NORMAL, "x_err": errors})).std[:, 0]
    assert std[: len(first)].tolist() == [70 if size == 70 else 0.5 for size in first]


def test_errors_that_dwarf_the_spread_are_told():
    with pytest.warns(UserWarning, match="typical error dwarfs .* 'x'"):
        Gaussians.from_frame(pd.DataFrame({"x": NORMAL, "x_err": 300.0}))


def test_rare_errors_in_a_long_table_are_kept():
    errors = np.zeros(100_000)
    errors[1] = 0.5
    data = Gaussians.from_frame(pd.DataFrame({"x": np.resize(NORMAL, 100_000), "x_err": errors}))
    assert_array_equal(data.std[:, 0], errors)


@pytest.mark.parametrize("written", ["-99.9", "−99.9", "-99,9"])
def test_a_stand_in_may_be_stated_as_a_table_would_write_it(written):
    data = Gaussians.from_frame(pd.DataFrame({"x": [1, -99.9]}), missing=written)
    assert_array_equal(data.mean, [[1], [np.nan]])
