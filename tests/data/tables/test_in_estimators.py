"""How estimators and models read frames, in training and afterwards."""

import json

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from svmqp import Gaussians, InputError, Model
from svmqp.estimators import Deconvolver, SVMClassifier, SVMRegressor
from svmqp.io import read_table

RNG = np.random.default_rng(0)
Y = np.arange(60) % 2
X, Z, SIZES = RNG.normal(Y, 1), RNG.normal(size=60), RNG.uniform(0.1, 0.5, 60)
FRAME = pd.DataFrame({"x": X, "x_err": SIZES, "z": Z})


@pytest.mark.parametrize("extra", [{}, {"z_err": 0.01}])
def test_a_price_is_a_price_beside_any_column(extra):
    price = np.resize([4.99, 9.99, 19.99, 99.99], 60)
    frame = pd.DataFrame({"price": price, "z": Z, **extra})
    assert SVMRegressor().fit(frame, price / 10).score(frame, price / 10) > 0.99


@pytest.mark.parametrize("extra", [{}, {"z_err": 0.01}])
def test_an_estimator_keeps_a_stand_in_and_warns(extra):
    frame = pd.DataFrame({"x": np.append(-999, X[1:]), "z": Z, **extra})
    with pytest.warns(UserWarning, match="Kept as real .* -999 in 'x'"):
        fitted = SVMClassifier().fit(frame, Y)
    assert fitted.model_.read(Gaussians(frame)).mean[0, 0] == -999


@pytest.mark.parametrize("name", ["x_std", "x_sd", "x_var", "X Stdev"])
@pytest.mark.parametrize("errors", [[], ["x_err"]])
def test_a_summary_is_a_feature_in_an_estimator(name, errors):
    frame = FRAME[["x", *errors]].assign(**{name: 1 + 5 * Y})
    fitted = SVMClassifier().fit(frame, Y)
    assert fitted.feature_names_in_.tolist() == ["x", name]
    assert fitted.score(frame.assign(other=1), Y) == 1
    assert_array_equal(fitted.model_.read(frame).std[:, 0], SIZES if errors else 0)


def test_from_frame_says_that_it_pairs_a_summary():
    frame = FRAME.rename(columns={"x_err": "x_sd"})
    with pytest.warns(UserWarning, match="Read as errors, and not as features: 'x_sd'"):
        assert_array_equal(Gaussians.from_frame(frame).std[:, 0], SIZES)


@pytest.mark.parametrize("rows", [FRAME, Gaussians(np.c_[X, Z], std=SIZES[:, None])])
def test_what_needs_errors_refuses_an_array_unless_it_is_said_to_be_exact(rows):
    values, fitted = np.c_[X, Z], Deconvolver().fit(rows)
    model = Model(np.array([1.0, 0]), 0.0, steps=(fitted.step_,))
    for method in (fitted.transform, model.predict):
        with pytest.raises(InputError, match=r"Gaussians\(X\) to say that the rows are exact"):
            method(values)
    assert_allclose(model.predict(Gaussians(values)), X)
    assert_allclose(Deconvolver().fit(values).transform(values), values)


def test_read_table_converts_errors_once(tmp_path):
    errors = np.append(-999, 1000 * SIZES[1:])
    table = Table({"x": X * u.Jy, "x_err": errors * u.mJy, "z": Z * u.m, "z_var": SIZES * u.cm**2})
    table.write(tmp_path / "table.ecsv")
    with pytest.warns(UserWarning, match="converted .* 'x_err' and 'z_var'"):
        frame = read_table(tmp_path / "table.ecsv")
    assert_allclose(frame.x_err, np.append(-999, SIZES[1:]))
    frame["z_var"] *= 4
    with pytest.warns(UserWarning):
        std = Gaussians.from_frame(frame).std
    assert_allclose(std[1:], np.c_[SIZES, SIZES**0.5 / 50][1:])


@pytest.mark.parametrize("columns", [["x"], ["x", "x_err"]])
def test_a_unit_in_a_name_is_converted_in_new_rows(columns):
    def named(unit, factor):
        return (factor * FRAME[columns]).add_suffix(f" [{unit}]")

    model = SVMClassifier().fit(named("mm", 1), Y).model_
    with pytest.warns(UserWarning, match=r"Converted .* 'x \[cm\]'"):
        data = model.read(named("cm", 0.1))
    assert_allclose(data.mean[:, 0], X)
    assert_allclose(data.std[:, 0], SIZES if columns[1:] else 0)
    with pytest.raises(InputError, match="'kg' cannot be converted to 'mm'"):
        model.read(named("kg", 1))


@pytest.mark.parametrize("columns", [["g"], ["g", "g_err"]])
def test_logarithmic_units_are_shifted(columns):
    def table(values, unit):
        return Table({"g": values, "g_err": SIZES}, units={"g": unit})[columns]

    model = SVMClassifier().fit(table(X, "dex(cm/s2)"), Y).model_
    with pytest.warns(UserWarning, match="Converted"):
        data = model.read(table(X - 2, "dex(m/s2)"))
    assert_allclose(data.mean[:, 0], X)
    assert_allclose(data.std[:, 0], SIZES if columns[1:] else 0)
    with pytest.raises(InputError, match=r"'m / s2' cannot be converted to 'dex\(cm / s2\)'"):
        model.read(table(10**X, "m/s2"))


def test_a_model_file_with_ranges_opens(tmp_path):
    model, path = SVMClassifier().fit(FRAME, Y).model_, tmp_path / "model.json"
    model.save(path)
    schema = {"ranges": {"x": [-2, 3.5]}, "encoding": "cp1251", "stand_ins": {"z": ["-999.0"]}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"schema": schema}))
    loaded = Model.load(path)
    assert_array_equal(loaded.decision_function(FRAME), model.decision_function(FRAME))
    assert np.isnan(loaded.read(FRAME.assign(z=-999)).mean[:, 1]).all()


@pytest.mark.parametrize("trained_on", ["S", "U", "O"])
def test_bytes_labels_are_scored(trained_on):
    labels = np.array([b"dwarf", b"giant"])[Y]
    fitted = SVMClassifier().fit(FRAME, labels.astype(trained_on))
    expected = SVMClassifier().fit(FRAME, Y).score(FRAME, Y, SIZES)
    assert fitted.score(FRAME, labels, SIZES) == expected
