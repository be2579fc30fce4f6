"""What --target with --kernel linear reads and fits."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from svmqp import Gaussians
from svmqp.estimators import LinearRelation
from svmqp.io import source
from tests.oracles.relations import simulated

X, Y, STD, Y_STD = simulated(0, 80, noise=0.6, rho=0.7)
TABLE = pd.DataFrame({"x": X[:, 0], "x_err": STD[:, 0], "y": Y, "y_err": Y_STD})


def trained(run, table, options="--kernel linear"):
    table.to_csv("t.csv", index=False)
    return run(f"train t.csv --target y {options} --json -o model.json").json


@pytest.mark.parametrize(
    ("table", "options", "y_corr"),
    [
        (TABLE, "", None),
        (TABLE.assign(rho=0.7), "", 0.7),
        (TABLE.assign(y_x_corr=0.7), "", 0.7),
        (TABLE.assign(rho=0.7), "--ignore rho", None),
        (TABLE.assign(rho=2.7), "--features x", None),
        (TABLE.assign(rho=0.7, z=1, z_err=1), "--features x", None),
        (TABLE.drop(columns="y_err").assign(y_ivar=Y_STD**-2), "", None),
        (TABLE.rename(columns={"y_err": "dy"}), "--errors y=dy", None),
    ],
)
def test_the_targets_errors_and_their_correlation_are_read(run, table, options, y_corr):
    report = trained(run, table, f"--kernel linear {options}")
    fit = LinearRelation().fit(Gaussians(X, std=STD), Y, y_std=Y_STD, y_corr=y_corr)
    assert (report["problem"], report["C"]) == ("relation", None)
    assert report["coefficients"] == {"x": approx(fit.coef_[0])}
    assert report["coefficient_errors"] == {"x": approx(fit.coef_std_[0])}
    assert report["scatter"] == approx(fit.scatter_)
    TABLE[["x"]].to_csv("new.csv", index=False)
    predicted = run("predict model.json new.csv").table["predicted_target"].astype(float)
    assert predicted.to_numpy() == approx(fit.predict(X), abs=1e-4)


@pytest.mark.parametrize("stated", ["-C 1", "--loss huber", "--penalty l1", "--problem soft"])
def test_a_stated_problem_is_kept_and_needs_no_errors_of_the_target(run, stated):
    report = trained(run, TABLE.assign(y_err=-1, e_y=1), f"--kernel linear {stated}")
    assert (report["problem"], report["scatter"]) == ("soft", None)
    assert "The errors of 'y' itself are not used" in report["notes"][0]


@pytest.mark.parametrize("held", [0, source.HELD_CELLS])
def test_rows_with_no_features_are_left_out(run, monkeypatch, held):
    monkeypatch.setattr(source, "HELD_CELLS", held)
    whole = trained(run, TABLE, "-C 1")
    TABLE.assign(x=np.nan, y=50).to_csv("t2.csv", index=False)
    report = run("train t.csv t2.csv --target y -C 1 --json").json
    assert (report["rows"], report["featureless_rows"], report["missing_values"]) == (80, 80, {})
    assert report["objective"] == approx(whole["objective"], rel=2e-6)


def test_a_table_on_dask_gets_a_plane_that_is_not_flattened(run, monkeypatch):
    relation = trained(run, TABLE)
    monkeypatch.setattr(source, "HELD_CELLS", 0)
    TABLE[:40].to_csv("part1.csv", index=False)
    TABLE[40:].to_csv("part2.csv", index=False)
    result = run("train part*.csv --target y --kernel linear --json")
    assert "A relation takes a table in memory" in result.err
    assert result.json["coefficients"] == approx(relation["coefficients"], rel=0.1)
