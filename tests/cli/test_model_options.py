"""The search that `train` runs by default, its report, and the options that state a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn import metrics

import svmqp
from svmqp.io import source

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 3)), columns=["a", "b", "noise"])
TARGET = 2 * X.a - X.b + RNG.normal(0, 0.3, 80)


def trained(run, table, options=""):
    table.to_csv("table.csv", index=False)
    return run(f"train table.csv --json -o model.json {options}").json


def test_by_default_a_search_finds_a_curve_and_gives_probabilities(run):
    labels = np.where(np.hypot(X.a, X.b) < 1.2, "inner", "outer")
    report = trained(run, X.assign(a_err=RNG.uniform(0.01, 0.1, 80), label=labels))
    scores = {row["name"]: row["score"] for row in report["candidates"]}
    assert (report["status"], report["kernel"]) == ("optimal", "rbf")
    assert report["search_score"] > 0.8 > max(scores["plain SVM"], scores["expected hinge"])
    assert np.trace(report["confusion"]) / 80 == approx(report["search_score"])
    assert list(report["importances"])[-1] == "noise"
    table = run("predict model.json table.csv").table
    written = table[["probability_inner", "probability_outer"]].astype(float)
    model = svmqp.Model.load("model.json")
    assert_allclose(written, model.predict_proba(pd.read_csv("table.csv")))
    assert metrics.log_loss(labels, written) < 0.4
    assert "side_probability" not in table


def test_error_sizes_as_features_are_told_and_can_be_barred(run):
    labels = np.arange(80) % 2
    table = X.assign(a_err=RNG.uniform(0.1, 0.2, 80) + 0.2 * labels, label=labels)
    assert "Error sizes and missing-value flags were used" in trained(run, table)["notes"][-1]
    assert not trained(run, table, "--no-error-features")["error_features"]


def test_a_table_too_short_for_folds_gets_the_plain_model(run):
    assert "tuned" not in trained(run, pd.DataFrame({"x": [0, 1], "label": ["a", "b"]}))
    assert "rows to hold out" in run("train table.csv --tune", code=2).err


def test_the_report_agrees_with_scikit_learn(run):
    labels = np.digitize(TARGET + RNG.normal(size=80), [-1, 1])
    report = trained(run, X.assign(label=labels), "-C 1")
    predicted = svmqp.Model.load("model.json").predict(X)
    assert report["confusion"] == metrics.confusion_matrix(labels, predicted).tolist()
    assert report["precision"] == approx(metrics.precision_score(labels, predicted, average=None))
    assert report["recall"] == approx(metrics.recall_score(labels, predicted, average=None))
    assert report["baseline"] == np.bincount(labels).max() / 80


def test_a_constant_model_and_a_class_that_is_never_predicted_are_told(run):
    rare = np.arange(80) % 10 == 0
    X.assign(label=np.where(rare, "rare", "usual")).to_csv("table.csv", index=False)
    told = " ".join(run("train table.csv -C 1").out.split())
    assert "The model is constant" in told and "Try --balanced, other --features." in told
    assert "a larger -C" in " ".join(run("train table.csv -C 1e-3 --penalty l1").out.split())
    report = trained(run, X.assign(label=np.where(rare, "rare", X.a > 0)), "-C 1")
    assert report["never_predicted"] == ["rare"]
    assert "--balanced" in report["notes"][-1]


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--penalty l1", {"penalty": "l1"}),
        ("--penalty elasticnet --l1-ratio 0.2", {"penalty": svmqp.ElasticNet(0.2)}),
        ("--loss squared-hinge", {"loss": "squared_hinge"}),
    ],
)
def test_penalties_and_losses(run, options, keywords):
    report = trained(run, X.assign(label=TARGET > 0), f"--no-scale -C 0.1 {options}")
    expected = svmqp.solve(svmqp.SoftMargin(X, TARGET > 0, C=0.1, **keywords))
    assert report["objective"] == approx(expected.objective, rel=2e-6)


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ("--epsilon 0.3", svmqp.EpsilonInsensitive(0.3)),
        ("--loss quantile --quantile 0.9", svmqp.Quantile(0.9)),
        ("--loss huber --delta 0.5", svmqp.Huber(0.5)),
    ],
)
def test_a_regression_from_training_to_prediction(run, options, loss):
    table = X.assign(a_err=0.2, y=TARGET)
    report = trained(run, table, f"--target y --no-scale --problem expected {options}")
    data = svmqp.Gaussians(X, std=[0.2, 0, 0])
    expected = svmqp.solve(svmqp.ExpectedRegression(data, TARGET, loss=loss))
    assert report["objective"] == approx(expected.objective, rel=2e-6)
    written = run("predict model.json table.csv").table
    predicted = written.predicted_target.astype(float)
    assert_allclose(list(report["coefficients"].values()), expected.w, atol=1e-2)
    for scored in (run("predict model.json table.csv --json").json, report):
        if "quantile" in options:
            pinball = metrics.mean_pinball_loss(TARGET, predicted, alpha=0.9)
            assert (scored["pinball_loss"], "rmse" in scored) == (approx(pinball), False)
            assert scored["coverage"] == approx(np.mean(predicted >= TARGET), abs=0.05)
        else:
            assert scored["rmse"] == approx(metrics.root_mean_squared_error(TARGET, predicted))
            assert scored["mae"] == approx(metrics.mean_absolute_error(TARGET, predicted))


def test_a_searched_regression_does_not_mind_the_targets_unit(run):
    X.assign(price=1e6 * TARGET).to_csv("table.csv", index=False)
    assert run("train table.csv --target price --json").json["r2"] > 0.95
    assert "C = 1 is small" in run("train table.csv --target price --loss huber --no-scale").out


@pytest.mark.parametrize(
    "options",
    [
        "--loss huber",
        "--loss quantile --quantile 0.9",
        "--loss epsilon_insensitive --tune",
        "--penalty l1",
        "--penalty l1 --tune",
        "--kernel rbf",
    ],
)
def test_nor_do_the_defaults_of_a_stated_regression(run, options):
    fits = []
    for unit in (2.0**-20, 1, 2.0**20):
        trained(run, X.assign(price=unit * TARGET), f"--target price {options}")
        fits.append(metrics.r2_score(unit * TARGET, svmqp.Model.load("model.json").predict(X)))
    assert min(fits) > 0.8
    assert fits == approx([fits[1]] * 3, abs=1e-3)


def test_compare_and_a_table_on_dask_get_the_same_defaults(run, monkeypatch):
    report = trained(run, X.assign(price=1e6 * TARGET), "--target price --loss huber")
    compared = run("compare table.csv --target price --loss huber --backend newton --json").json
    assert compared["backends"]["newton"]["objective"] == approx(report["objective"], rel=2e-6)
    monkeypatch.setattr(source, "HELD_CELLS", 0)
    cut = run("train t*.csv --target price --loss huber --json").json
    assert cut["objective"] == approx(report["objective"], rel=2e-6)


@pytest.mark.parametrize("response", ["--label side --ignore y", "--target y --ignore side"])
def test_a_table_on_dask_gets_the_best_plane(run, monkeypatch, response):
    table = X.assign(a_err=0.2, y=TARGET, side=TARGET > 0)
    no_relation = " --loss epsilon_insensitive" * ("--target" in response)
    whole = trained(run, table, f"{response} --tune --kernel linear{no_relation}")
    monkeypatch.setattr(source, "HELD_CELLS", 0)
    cut = run(f"train t*.csv {response} --json").json
    assert (cut["tuned"], cut["objective"]) == (
        whole["tuned"],
        approx(whole["objective"], rel=2e-6),
    )


def sparse_file(labels):
    rows = (" ".join(f"{j}:{value}" for j, value in enumerate(row, 1)) for row in X.to_numpy())
    Path("sparse").write_text("".join(map("{} {}\n".format, labels, rows)))


def test_a_sparse_file_sets_each_class_against_the_rest(run):
    sparse_file(labels := np.digitize(TARGET, [-1, 1]))
    report = run("train sparse --json -o model.json").json
    planes = [svmqp.solve(svmqp.SoftMargin(X, labels == k)) for k in range(3)]
    assert (report["multi_class"], "tuned" in report) == ("ovr", False)
    assert report["objective"] == approx(sum(plane.objective for plane in planes), rel=2e-6)
    assert run("predict model.json sparse --json").json["accuracy"] == report["accuracy"] > 0.7


def test_a_regressions_loss_makes_a_sparse_files_labels_targets(run):
    sparse_file(TARGET)
    expected = svmqp.solve(svmqp.Regression(X, TARGET, loss=svmqp.Huber(1)))
    report = run("train sparse --loss huber --json -o model.json").json
    assert report["objective"] == approx(expected.objective, rel=2e-6)
    assert run("predict model.json sparse --json").json["rmse"] == approx(report["rmse"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--l1-ratio 0.5", "--l1-ratio needs --penalty elasticnet"),
        ("--target a --quantile 0.9", "--quantile needs --loss quantile"),
        ("--loss huber", "with --target"),
        ("--target a --loss hinge", "A regression takes"),
        ("--target a --label label", "goes without --label"),
        ("--target label", "'low' is not a number"),
        ("--penalty l1 --kernel rbf", "Leave out the kernel or the penalty"),
        ("--errors a", "needs pairs such as flux=dflux"),
        ("--errors a=absent", "no column 'absent'"),
    ],
)
def test_options_that_do_not_go_together(run, options, message):
    X.assign(label=["low", "high"] * 40).to_csv("table.csv", index=False)
    assert message in run(f"train table.csv {options}", code=2).err


def test_a_complete_table_of_many_columns_fills_later_gaps_with_means(run):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 201))).add_prefix("g")
    trained(run, wide.assign(label=np.arange(30) % 2), "-C 1")
    model = svmqp.Model.load("model.json")
    assert model.scores(wide * np.nan) == approx(model.scores(0 * wide + wide.mean()))


def test_a_gap_among_too_many_columns_for_a_covariance_gets_its_columns_mean(run):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 1200))).add_prefix("g")
    wide.iloc[3, 7] = np.nan
    wide.assign(label=np.arange(30) % 2).to_csv("wide.csv", index=False)
    run("train wide.csv -C 1 -o model.json")
    model = svmqp.Model.load("model.json")
    assert model.decision_function(wide) == approx(
        model.decision_function(wide.fillna(wide.mean()))
    )
    spread = np.zeros(30)
    spread[3] = abs(model.w[7])
    assert model.assess(wide).spread == approx(spread)


def test_the_logistic_loss_writes_the_logistic_of_the_score(run, small):
    report = run("train small.csv --loss logistic -o model.json").out
    assert "expected logistic loss" in report and "margin" not in report
    table = run("predict model.json small.csv").table
    score, chance = (table[name].astype(float) for name in ("score", "probability_malignant"))
    np.testing.assert_allclose(chance, 1 / (1 + np.exp(-score)))


def test_nu_is_reported_in_place_of_c(run, small):
    found = run("train small.csv --nu 0.5 --json").json
    assert (found["problem"], found["nu"], found["C"]) == ("nu", 0.5, None)
    assert found["status"] == "optimal" and found["objective"] < 0


@pytest.mark.parametrize(("option", "rows"), [("--penalty none", 1), ("--lam 0", 80)])
def test_least_squares_with_no_penalty_names_a_dependent_column(run, option, rows):
    table = X.assign(total=X.a + X.b, y=TARGET)
    report = trained(run, table, f"--target y --loss squared {option}")
    (squares,) = np.linalg.lstsq(X.assign(one=1), TARGET)[1]
    assert report["objective"] == approx(squares / 2 / rows)
    assert report["penalty"] == "none" and "held at 0: 'total'" in report["notes"][-1]
