from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svmqp


def trained(run, table, options="", *more):
    """Naming the default kernel states a model, so that there is no search."""
    table.to_csv("table.csv", index=False)
    return run(f"train table.csv --kernel linear --json {options}", *more).json


def test_known_objectives(run, wdbc):
    report = run("train wdbc.csv --kernel linear --label diagnosis --ignore *_worst --json").json
    assert (report["status"], report["rows"], report["problem"]) == ("optimal", 569, "expected")
    assert report["objective"] == approx(93.6091863)
    assert report["features"] == report["uncertain"] == list(wdbc.columns[:-1:3])
    raw = run("train wdbc.csv --kernel linear --ignore *_worst --no-scale --json").json
    assert raw["objective"] == approx(128.5426283)
    every = ",".join(wdbc.columns[:-1])
    soft = run(f"train wdbc.csv --problem soft --features {every} --json").json
    assert soft["objective"] == approx(26.5254552)


def test_the_report_in_words(run, small):
    lines = run("train small.csv --kernel linear --label DIAGNOSIS").out.splitlines()
    assert "features    3: radius, texture, area_worst" in lines
    assert "with errors 2: radius, texture" in lines
    assert {"status", "objective", "gap", "margin", "accuracy", "time"} < {
        line.split()[0] for line in lines
    }


def test_the_chance_constraint_with_weights(run, small):
    weights = 1 + np.arange(len(small)) % 3
    options = "--problem chance --confidence 0.8 --lam 0.1 --no-scale --weights w --label diagnosis"
    data = svmqp.Gaussians.from_frame(small)
    problem = svmqp.ChanceConstrained(data, small.diagnosis, 0.8, lam=0.1, sample_weight=weights)
    report = trained(run, small.assign(w=weights), options)
    assert report["objective"] == approx(svmqp.solve(problem).objective, rel=2e-6)


def test_several_balanced_classes_agree_with_scikit_learn(run):
    X, y = (part[20:] for part in load_iris(return_X_y=True, as_frame=True))
    trained(run, X.assign(target=y * 5), "--balanced -C 0.1 -o model.json")
    peer = make_pipeline(StandardScaler(), SVC(kernel="linear", C=0.1, class_weight="balanced"))
    assert (svmqp.Model.load("model.json").predict(X) == peer.fit(X, y * 5).predict(X)).all()


@pytest.mark.parametrize(
    "settings", [{"kernel": "rbf"}, {"kernel": "poly", "gamma": 0.2, "degree": 2, "coef0": 1}]
)
def test_a_saved_kernel_model_agrees_with_scikit_learn(run, settings):
    X, y = load_iris(return_X_y=True, as_frame=True)
    options = " ".join(f"--{name} {value}" for name, value in settings.items())
    report = trained(run, X.assign(target=y), f"{options} -o model.json")
    peer = make_pipeline(StandardScaler(), SVC(tol=1e-8, **settings)).fit(X, y)
    assert {name: report[name] for name in settings} == settings
    assert report["gamma"] == approx(settings.get("gamma", 1 / 4))
    scores = svmqp.Model.load("model.json").decision_function(X)
    assert scores == approx(peer.decision_function(X), abs=1e-3)


def test_the_default_label_is_no_index_weight_or_ignored_column(run, small):
    clean = trained(run, small)
    table = small.assign(w=1, site=small.index % 2).set_index(small.index.rename("star") * 97)
    table.sample(frac=1, random_state=0).to_parquet("table.parquet")
    report = run("train table.parquet --kernel linear --weights W --ignore site --json").json
    assert (report["label"], report["features"]) == ("diagnosis", clean["features"])
    assert report["objective"] == approx(clean["objective"])


@pytest.mark.parametrize(("first", "second"), [("-1", "1"), ("NA", "EU")])
def test_any_label_can_be_named_as_a_class(run, small, first, second):
    table = small.replace({"benign": first, "malignant": second})
    assert trained(run, table, f"--classes {first},{second}")["rows"] == len(small)


def test_doubtful_readings_are_told(run, small):
    small.loc[0, "diagnosis"] = "NA"
    small.rename(columns={"radius": "radius_mean"}).to_csv("table.csv", index=False)
    notes = run("train table.csv").err
    assert "'NA' was read as a missing label" in notes
    assert "not as errors: 'radius_err'" in notes


@pytest.mark.parametrize(("unit", "message"), [(1e200, "too large"), (1e-200, "too small")])
def test_values_that_cannot_be_squared_are_refused(run, small, unit, message):
    small.assign(area_worst=small.area_worst * unit).to_csv("table.csv", index=False)
    assert message in run("train table.csv", code=2).err


def test_columns_that_are_no_measurements_are_left_out_with_a_reason(run, small):
    n, sick = len(small), (small.diagnosis == "malignant").to_numpy()
    rng = np.random.default_rng(0)
    spoilers = {
        "line": (np.arange(n) + 1, "ids"),
        "No": (rng.permutation(n), "ids"),
        "Sample code number": (rng.integers(0, 10**6, n), "ids"),
        "kepid": (rng.integers(10**7, 10**8, n), "ids"),
        "Source": (rng.integers(10**18, 2 * 10**18, n), "ids"),
        "patient_id": (rng.integers(0, 9, n), "ids"),
        "site": ("Oslo", "not numbers"),
        "blank": (np.nan, "empty"),
        "code": (2 + 2 * sick, "label"),
        "review_score": (0.6 * sick + rng.uniform(0, 0.4, n), "label"),
    }
    innocent = {"lipid": rng.integers(0, 300, n), "smoker_flag": rng.integers(0, 2, n)}
    table = small.assign(**{name: cells for name, (cells, _) in spoilers.items()}, **innocent)
    report = trained(run, table, "--label diagnosis")
    assert report["features"] == ["radius", "texture", "area_worst", *innocent]
    assert all(why in report["left_out"][name] for name, (_, why) in spoilers.items())
    named = trained(run, table, "--label diagnosis --features *,code --ignore radius_err")
    assert ("code" in named["features"], named["uncertain"]) == (True, ["texture"])


def test_every_row_is_used_or_accounted_for(run, small):
    clean = trained(run, small[5:])
    small.loc[:4, "diagnosis"] = ["unsure", "unsure", None, " ", "NA"]
    small["radius"] = small.radius.astype(object).where(small.index != 0, "text in an unused row")
    small.loc[5:7, "diagnosis"] = [f"  {label.upper()}." for label in small.diagnosis[5:8]]
    report = trained(run, small, "--classes Benign,malignant")
    assert report["rows_left_out"] == {"": 3, "unsure": 2}
    assert (report["rows"], report["objective"]) == (clean["rows"], clean["objective"])


def test_labels_that_differ_only_in_case_can_be_classes(run, small):
    genes = np.array(["AA", "Aa", "aa"])[np.arange(len(small)) % 3]
    assert trained(run, small.assign(diagnosis=genes))["classes"] == ["AA", "Aa", "aa"]
    genes[:20] = "b"
    assert len(trained(run, small.assign(diagnosis=genes), "--classes AA,aa,b")["classes"]) == 3


def test_gaps_are_filled_and_counted(run, small):
    small.loc[:9, "area_worst"], small.loc[:2, "radius_err"] = np.nan, np.nan
    report = trained(run, small)
    assert (report["status"], report["rows"]) == ("optimal", len(small))
    assert report["missing_values"] == {"area_worst": 10}
    assert report["missing_errors"] == {"radius": 3}


def test_cross_validation_scales_inside_each_fold(run, small):
    X, y = small[["radius", "texture"]].copy(), small.diagnosis
    X.loc[0, "radius"] = 1e4  # flattens the feature, unless the row is held out
    right, areas = 0, []
    for seen, held in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        peer = make_pipeline(StandardScaler(), SVC(kernel="linear", tol=1e-8))
        peer.fit(X.iloc[seen], y[seen])
        right += (peer.predict(X.iloc[held]) == y[held]).sum()
        areas.append(roc_auc_score(y[held], peer.decision_function(X.iloc[held])))
    report = trained(run, X.assign(label=y), "--cv 3")
    assert report["cv_accuracy"] == approx(right / len(y))
    assert report["cv_auc"] == approx(np.mean(areas), abs=1e-3)


def test_groups_keep_copies_of_a_row_in_one_fold(run):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 40))).add_prefix("x")
    table = pd.concat(4 * [noise.assign(star=np.arange(30) * 7, label=np.arange(30) % 2)])
    assert trained(run, table, "--cv 4 --ignore star")["cv_accuracy"] > 0.95
    assert trained(run, table, "--cv 4 --groups star")["cv_accuracy"] < 0.75


def test_every_fold_must_train_on_two_classes(run, small):
    small.assign(site=small.diagnosis + (small.radius > 25).astype(str)).to_csv(
        "t.csv", index=False
    )
    line = "train t.csv -C 1 --label diagnosis --groups site --cv 3"
    assert "3 folds need" in run(line, code=2).err


def test_the_tuned_model_is_the_one_that_is_reported(run, small):
    report = trained(run, small[:60], "--tune --deconvolve")
    problem = "expected" if report["tuned"]["noise_scale"] else "soft"
    again = trained(run, small[:60], f"--deconvolve -C {report['C']} --problem {problem}")
    assert report["C"] == report["tuned"]["C"]
    assert report["objective"] == approx(again["objective"])


@pytest.mark.parametrize("options", ["", "-C 1", "--target texture --ignore diagnosis"])
def test_a_table_without_any_weight_is_refused(run, small, options):
    small.assign(w=0).to_csv("table.csv", index=False)
    assert "is zero" in run(f"train table.csv --weights w {options}", code=2).err


def test_sparse_files_keep_their_units(run):
    Path("course").write_text("-1\n-1 1:2 2:2\n+1 1:2\n+1 1:3\n")
    report = run("train course -C 100 --json").json
    assert (report["objective"], report["features"]) == (approx(1), ["1", "2"])
    assert "not a table" in run("train course --ignore 1", code=2).err


def test_exit_codes(run, small):
    Path("xor.csv").write_text("# note\na,b,y\n0,0,n\n1,1,n\n9,-9,p\n0,1,p\n1,0,p\n")
    result = run("train xor.csv --problem hard --json -o model.json", code=3)
    assert result.json["status"] == "infeasible"
    assert "'n' (rows 3 and 4)" in result.err
    assert not Path("model.json").exists()
    result = run("train small.csv --kernel linear --max-iter 1 --json", code=4)
    assert (result.json["status"], result.err[:8]) == ("inaccurate", "warning:")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("small.csv --label diagnose", "Did you mean 'diagnosis'"),
        ("small.csv --label radius", "too many for classes"),
        ("small.csv --classes benign", "only one class"),
        ("small.csv --classes benign,odd", "No row has the label 'odd'"),
        ("small.csv --features radius,diagnosis", "is the label"),
        ("small.csv --ignore z*", "No column matches 'z*'"),
        ("small.csv --label diagnosis --ignore *", "No column of measurements"),
        ("small.csv --backend magic", "newton"),
        ("small.csv --problem hard -C 1", "no -C"),
        ("small.csv --tune -C 1", "--tune chooses C"),
        ("small.csv --gamma 1", "--gamma needs --kernel rbf or poly"),
        ("small.csv --confidence 0.99", "--confidence needs --problem chance"),
        ("small.csv --kernel poly --coef0 -1", "not positive semidefinite"),
        ("small.csv --cv 100", "100 folds"),
        ("small.csv -o ./small.csv", "would be overwritten"),
        ("small.csv -o link.csv", "would be overwritten"),
        ("small.csv -o absent/model.json", "absent: No such file"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(run, small, line, message):
    Path("link.csv").symlink_to("small.csv")
    before = Path("small.csv").read_bytes()
    result = run(f"train {line} --json", code=2)
    assert message in result.json["error"]
    assert result.err == f"error: {result.json['error']}\n"
    assert Path("small.csv").read_bytes() == before
