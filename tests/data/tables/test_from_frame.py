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
    with pytest.warns(UserWarning, match=r"1 in 'x' to 3\.$"):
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
        ({"x": [1, 2], "x_err": [1, -0.5]}, "Row 1, column 'x_err'.*negative"),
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
    ("value", "error", "std"),
    [
        ("Radius (mm)", "radius_err (mm)", 0.5),
        ("radius [mm]", "radius_err", 0.5),
        ("radius (m)", "radius_err (cm)", 0.005),
        ("radius (m)", "radius_var (cm2)", 0.5**0.5 / 100),
        ("flux [nanomaggies]", "flux_ivar [1/nanomaggies^2]", 2**0.5),
        ("[Fe/H]", "e_[Fe/H]", 0.5),
        ("[Fe/H] (dex)", "e_[Fe/H]", 0.5),
        ("log(g)", "log(g)_err (dex)", 0.5),
        ("E(B-V)", "e_E(B-V)", 0.5),
        ("radius (mm)", "radius_err (%)", 0.02),
        ("SiO2 (wt%)", "SiO2_err (wt%)", 0.5),
    ],
)
def test_an_error_is_converted_to_its_values_unit(value, error, std):
    assert_allclose(deviations({value: [4.0], error: [0.5]}), [[std]])


def test_units_that_do_not_convert_are_named():
    with pytest.raises(InputError, match="'kg' cannot be converted to 'm'"):
        deviations({"x (m)": [1], "x_err (kg)": [1]})


@pytest.mark.parametrize(
    ("value", "errors", "std"),
    [
        ("st_teff", {"st_tefferr1": 3, "st_tefferr2": -1}, 2),
        ("x1", {"x1ERR": 2}, 2),
        ("Flux1000", {"Unc_Flux1000": 2}, 2),
        ("mass", {"massUnc": 2}, 2),
        ("psfMag_u", {"psfMagErr_u": 2}, 2),
        ("MAG_AUTO", {"MAGERR_AUTO": 2}, 2),
        ("w1mpro", {"w1sigmpro": 2}, 2),
        ("x", {"errx": 2}, 2),
        ("x", {"x_stderr": 2}, 2),
        ("x", {"x_ivar": 0.25}, 2),
        ("FLUX_G", {"FLUX_IVAR_G": 0.25}, 2),
        ("Fe", {"Fe_2SE": 4}, 2),
        ("Fe", {"Fe_2sigma": 4}, 2),
        ("Fe", {"Fe_err_2sigma": 4}, 2),
        ("Ca", {"Ca ±1σ": 2}, 2),
        ("Ca (ppm)", {"Ca ± 2σ": 4}, 2),
        ("Ca", {"Ca (2σ)": 4}, 2),
        ("Ca", {"Ca +/-": 2}, 2),
        ("Teff", {"e_Teff": 1, "E_Teff": 3}, 2),
        ("x", {"x_err_lo": 1, "x_err_hi": 3}, 2),
    ],
)
def test_the_spellings_of_archives(value, errors, std):
    assert_allclose(deviations({value: [1], **{n: [size] for n, size in errors.items()}}), [[std]])


@pytest.mark.filterwarnings("ignore:Used as features")
@pytest.mark.parametrize(
    "names",
    ["B-V E_B-V", "do dose", "by berry", "age std_age", "noise noise_sig", "n sign", "x x_err(%)"],
)
def test_names_that_only_resemble_a_pair(names):
    frame = pd.DataFrame(dict.fromkeys(names.split(), (1.0, 2.0)))
    assert Gaussians.from_frame(frame).feature_names == tuple(names.split())


def test_an_error_goes_to_the_longest_name_that_it_fits():
    assert_array_equal(deviations({"x": [1], "x_1": [1], "x_err_1": [2]}), [[0, 2]])


def test_an_inverse_variance_of_zero_is_a_gap():
    data = Gaussians.from_frame(pd.DataFrame({"x": [1.0, 2.0], "x_ivar": [4, 0]}))
    assert_array_equal([data.mean[:, 0], data.std[:, 0]], [[1, NAN], [0.5, 0]])
