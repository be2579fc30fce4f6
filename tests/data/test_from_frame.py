import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from svmqp import Gaussians, InputError

NAN = np.nan


def deviations(frame, *features, **options):
    data = Gaussians.from_frame(pd.DataFrame(frame), *features, **options)
    return np.sqrt(np.einsum("nii->ni", data.covariances()))


@pytest.mark.parametrize("spell", [str, str.upper, lambda name: name.replace("_", " ").title()])
@pytest.mark.parametrize(
    "name",
    [f"x_{end}" for end in ("err", "error", "std", "sd", "se", "sigma")]
    + ["e_x", "err_x", "sig_x", "sigma_x"],
)
def test_each_convention_pairs_in_any_case(name, spell):
    frame = {spell(name): [0.5, 2], "x": [1, 2], "exact": [3, 4]}
    assert_array_equal(deviations(frame), [[0.5, 0], [2, 0]])


def test_variances_and_two_sided_errors():
    frame = {"x": [1, 2], "x_var": [4, 9], "y": [1, 2], "y_err1": [3, NAN], "y_err2": [-1, -5]}
    assert_array_equal(deviations(frame), [[2, 2], [3, 5]])


def test_correlations_give_full_covariances():
    frame = {"a_b": [0, 0], "c": [0, 0], "a_b_err": [1, 2], "c_err": [3, 3]}
    data = Gaussians.from_frame(pd.DataFrame(frame | {"C_a_b_corr": [0.5, NAN]}))
    assert data.feature_names == ("a_b", "c")
    assert_allclose(data.covariances(), [[[1, 1.5], [1.5, 9]], [[4, 0], [0, 9]]], atol=1e-14)


def test_a_mapping_overrides_the_names():
    frame = {"x": [1], "dx": [2], "y": [1], "y_err": [7], "z": [1], "up": [1], "down": [-5]}
    errors = {"x": "dx", "y": None, "z": ("up", "down")}
    assert_array_equal(deviations(frame, errors=errors), [[2, 0, 3]])


def test_exact_case_decides_between_columns_that_differ_only_in_case():
    frame = {"b": [1], "B": [2], "e_b": [3], "e_B": [4]}
    assert_array_equal(deviations(frame, ["B", "b"]), [[4, 3]])


def test_a_missing_error_is_the_largest_and_is_counted_but_an_empty_column_is_exact():
    frame = {"x": [1, 2, 3, NAN], "x_err": [1, NAN, 3, NAN], "y": [1, 2, 3, 4], "y_err": [None] * 4}
    with pytest.warns(UserWarning, match=r"column: 1 in 'x'\.$"):
        assert_array_equal(deviations(frame), [[1, 0], [3, 0], [3, 0], [0, 0]])


def test_text_columns_are_no_features():
    frame = pd.DataFrame({"name": ["a", "b"], "x": ["1", "2"], "on": pd.to_datetime([1, 2])})
    assert Gaussians.from_frame(frame).feature_names == ("x",)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"x": [1], "x_err": [1], "e_x": [1]}, "'x_err' or 'e_x'"),
        ({"x": [1], "x_err1": [1], "x_var": [1]}, "'x_err1' or 'x_var'"),
        ({"xy": [1], "Xy": [1], "XY_err": [1]}, "'xy' or 'Xy'"),
        ({"x": [1, 2], "x_err": [1, -999]}, "Row 1, column 'x_err'.*negative"),
        ({"x": [1, "2", "high"]}, "Row 2, column 'x': 'high'"),
        ({"x": [1], "e_x": [1], "y": [1], "e_y": [1], "x_y_corr": [2]}, "between -1 and 1"),
        ({"name": ["a"]}, "no numeric column"),
    ],
)
def test_refusals_name_the_columns(frame, message):
    with pytest.raises(InputError, match=message):
        Gaussians.from_frame(pd.DataFrame(frame))


@pytest.mark.parametrize("correlated", [False, True])
def test_a_dask_frame_gives_the_same_rows(correlated):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(40, 5)), columns=["x", "y", "e_x", "e_y", "x_y_corr"])
    frame = frame.assign(name="star").drop(columns=[] if correlated else "x_y_corr")
    frame.loc[3, "e_x"], frame.loc[10:19, "y"], frame.loc[30:, ["e_x", "e_y"]] = NAN, 9, 0
    lazy = dd.from_pandas(frame, npartitions=4)
    with pytest.warns(UserWarning, match="1 in 'x'"):
        ours, expected = (Gaussians.from_frame(f[f.y < 9]) for f in (lazy, frame))
    assert ours.feature_names == ("x", "y")
    assert_array_equal(ours.mean.compute(), expected.mean)
    assert_allclose(ours.covariances().compute(), expected.covariances(), atol=1e-14)


@pytest.mark.parametrize(
    ("value", "error", "paired"),
    [
        ("Radius (mm)", "radius_err (mm)", True),
        ("radius [mm]", "radius_err", True),
        ("[Fe/H]", "e_[Fe/H]", True),
        ("E(B-V)", "e_E(B-V)", True),
        ("radius (mm)", "radius_err (%)", False),
        ("radius", "radius_err (%)", False),
    ],
)
def test_an_error_is_paired_only_in_its_values_unit(value, error, paired):
    data = Gaussians.from_frame(pd.DataFrame({value: [1.0], error: [0.5]}))
    assert data.feature_names == ((value,) if paired else (value, error))
    assert data.covariances()[0, 0, 0] == (0.25 if paired else 0)
