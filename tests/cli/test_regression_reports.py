"""What `train` and `predict` say of a regression, and of a linear model's coefficients."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.metrics import mean_pinball_loss

from svmqp import Model
from svmqp.io import source
from svmqp.training import in_parts


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal([100, 0], [20, 0.1], (100, 2)), columns=["a", "b"])
    table["y"] = 0.1 * table.a - 20 * table.b + rng.normal(5, 0.5, 100)
    table.to_csv("table.csv", index=False)
    return table


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_coefficients_give_the_scores_of_the_tables_own_numbers(run, table, classes):
    if classes:
        table.assign(y=pd.qcut(table.y, classes, labels=False)).to_csv("table.csv", index=False)
    line = f"train table.csv {'--label' if classes else '--target'} y -C 1 -o m.json"
    report = run(line, "--json").json
    coefficients = np.array([report["coefficients"][name] for name in "ab"])
    scores = table[["a", "b"]].to_numpy() @ coefficients + report["intercept"]
    assert_allclose(scores, Model.load("m.json").scores(table).squeeze(), atol=1e-9)
    assert report["coefficient_errors"] is report["scatter"] is None
    assert f"{coefficients.flat[0]:.6g}" in run(line).out


def test_the_default_C_does_not_depend_on_the_scale_of_the_weights(run, table):
    def slopes(unit):
        table.assign(weight=unit * (1 + table.index % 3)).to_csv("table.csv", index=False)
        line = "train table.csv --target y --loss huber --weights weight --json"
        return run(line).json["coefficients"]

    assert slopes(1e-4) == approx(slopes(1), rel=1e-4)


@pytest.mark.parametrize("folds", ["", "--cv 2"])
def test_a_search_has_one_held_out_score(run, table, folds):
    line = f"train table.csv --target y --tune --kernel linear {folds}"
    report, text = run(line, "--json").json, run(line).out
    (chosen,) = (each["score"] for each in report["candidates"] if each["chosen"])
    assert chosen == report["search_score"] == report["cv_r2"]
    assert re.search(rf"(?s){chosen:.4f} +chosen.*held out[^\n]*R2 {chosen:.4f}", text)


@pytest.mark.parametrize("quantile", [0.5, 0.8])
def test_a_quantile_is_scored_by_coverage_and_pinball_loss(run, table, quantile):
    line = f"train table.csv --target y --loss quantile --quantile {quantile} --tune -o m.json"
    report = run(line, "--json").json
    predicted = Model.load("m.json").predict(table)
    assert report["pinball_loss"] == approx(mean_pinball_loss(table.y, predicted, alpha=quantile))
    assert report["coverage"] == approx(quantile, abs=0.05)
    assert report["search_score"] == -report["cv_pinball_loss"]
    assert "r2" not in report
    assert "R2" not in run(line).out
    assert f"pinball loss {report['pinball_loss']:.4g}" in run("predict m.json table.csv").err


def test_predict_writes_intervals_and_flags_rows_outside_the_range(run, table):
    run("train table.csv --target y --kernel rbf --cv 5 -o m.json")
    pd.DataFrame({"a": [100, 500, None], "b": 0}).to_csv("new.csv", index=False)
    result = run("predict m.json new.csv")
    assert list(result.table) == ["predicted_target", "lower_90", "upper_90", "outside_range"]
    assert result.table.outside_range.tolist() == ["false", "true", "false"]
    assert "1 row outside the training range" in result.err
    lower, upper = result.table[["lower_90", "upper_90"]].astype(float).T.to_numpy()
    assert lower[0] < 15 < upper[0]
    assert (upper - lower)[2] > 2 * (upper - lower)[0]  # a missing value is a large error


def test_a_table_in_parts_has_the_range_of_all_its_rows(run, table, monkeypatch):
    monkeypatch.setattr(source, "HELD_CELLS", 0)
    monkeypatch.setattr(in_parts, "MAX_ROWS", 10)
    table.loc[:49, "a"] = np.nan
    table[:50].to_csv("part1.csv", index=False)
    table[50:].to_csv("part2.csv", index=False)
    run("train part*.csv --target y -C 1 -o m.json")
    assert_allclose(Model.load("m.json").training_range, table[["a", "b"]].agg(["min", "max"]))


def test_a_model_without_held_out_residuals_gets_no_intervals_and_a_note(run, table):
    run("train table.csv --target y -C 1 -o m.json")
    result = run("predict m.json table.csv")
    assert list(result.table) == ["y", "predicted_target", "outside_range"]
    assert "no lower_90 and upper_90" in result.err

    old = Path(__file__).parents[1] / "model" / "files" / "v2-quantile.json"
    Path("new.csv").write_text("mass,mass_err,radius\n10,0.1,1\n")
    report = run(f"predict {old} new.csv --json").json
    assert (list(report["predictions"][0]), report["outside_range"]) == (["predicted_target"], None)
