from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import svmqp


def predicted(run, table, *options):
    table.to_csv("new.csv", index=False)
    return run("predict model.json new.csv", *options).table


@pytest.mark.parametrize("options", ["", "--deconvolve", "--no-scale"])
def test_predictions_are_those_of_the_model_in_python(run, small, options):
    accuracy = run(f"train small.csv -o model.json --json {options}").json["accuracy"]
    model = svmqp.Model.load("model.json")
    table = predicted(run, small.iloc[::-1, ::-1].rename(columns=str.upper))[::-1]
    score, spread, side = table[["score", "spread", "side_probability"]].astype(float).T.to_numpy()
    assert table.predicted_label.tolist() == model.predict(small).tolist()
    assert_allclose(score, model.decision_function(small))
    assert_allclose(side, ndtr(score / spread))
    assert run("predict model.json new.csv --json").json["accuracy"] == accuracy


def test_a_row_with_gaps_is_predicted_the_same_alone(run, small):
    run("train small.csv -o model.json")
    small.loc[0, ["area_worst", "radius_err"]] = np.nan
    alone, together = predicted(run, small[:1]), predicted(run, small[:9])
    assert len(together) == 9
    assert_allclose(alone.iloc[0, 2:].astype(float), together.iloc[0, 2:].astype(float))


def test_ids_and_labels_keep_their_text(run, small):
    ids = {"source": [str(2**62 + 2 * k) for k in small.index], "tag": "007", "score": "1.50"}
    table = small.assign(diagnosis=small.diagnosis.map({"benign": "-1", "malignant": "+1"}), **ids)
    table.to_csv("table.csv", index=False)
    run("train table.csv --label diagnosis --ignore score -o model.json")
    result = predicted(run, table)
    assert result.source.tolist() == ids["source"]
    assert (set(result.tag), set(result.input_score)) == ({"007"}, {"1.50"})
    assert ((result.score.astype(float) > 0) == (result.predicted_label == "+1")).all()


def test_text_becomes_no_formula_and_no_terminal_command(run, small):
    table = small.replace({"benign": "=1+1", "malignant": "\x1b[31m[red]"}).assign(
        **{"@id": (["-5", '+SUM("a,b")', "-2+3"] * 99)[: len(small)]}
    )
    table.to_csv("table.csv", index=False)
    assert r"\x1b[31m[red]" in run("train table.csv --label diagnosis -o model.json").out
    result = predicted(run, table)
    assert set(result.predicted_label) == {"'=1+1", r"\x1b[31m[red]"}
    assert result["'@id"][:3].tolist() == ["-5", '\'+SUM("a,b")', "'-2+3"]


def test_unlabelled_rows_are_kept_and_not_scored(run, small):
    run("train small.csv -o model.json")
    small.loc[10:, "diagnosis"] = "candidate"
    small.to_csv("new.csv", index=False)
    report = run("predict model.json new.csv --json").json
    assert (len(report["predictions"]), report["labelled"]) == (len(small), 10)


def test_without_errors_there_is_no_spread_and_no_deconvolving(run, small):
    run("train small.csv -o model.json")
    bare = small[["radius", "texture", "area_worst"]]
    assert list(predicted(run, bare)) == ["predicted_label", "score"]
    run("train small.csv --deconvolve -o model.json")
    assert "needs the errors of 'radius'" in run("predict model.json new.csv", code=2).err


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_output_formats(run, small, name):
    run("train small.csv -o model.json")
    assert "accuracy" in run(f"predict model.json small.csv -o {name}").out
    expected = svmqp.Model.load("model.json").decision_function(small)
    assert_allclose(svmqp.io.read_table(name).score, expected)


def test_a_failure_leaves_the_output_and_the_inputs_as_they_were(run, small):
    run("train small.csv -o model.json")
    Path("out.csv").write_text("earlier")
    small.drop(columns="texture").to_csv("new.csv", index=False)
    assert "needs 'texture'" in run("predict model.json new.csv -o out.csv", code=2).err
    assert "overwritten" in run("predict model.json small.csv -o model.json", code=2).err
    assert "not an svmqp model" in run("predict small.csv new.csv", code=2).err
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("first", [0, 1])
def test_a_sparse_test_file_may_be_narrower_or_wider(run, first):
    a, b = first, first + 1
    Path("course").write_text(f"-1\n-1 {a}:2 {b}:2\n1 {a}:2\n1 {a}:3\n")
    run("train course --problem hard -o model.json")
    for line, score in ((f"1 {a}:5", 4), (f"1 {b}:1 9:7", -2)):
        Path("new").write_text(line)
        assert_allclose(run("predict model.json new").table.score.astype(float), score)


def test_gsu_files_from_training_to_prediction(run):
    Path("means").write_text("a\nb 1:2 2:2\nc 1:2\nd 1:3\n")
    Path("labels").write_text("d +1\nc +1\nb -1\na -1\n")
    Path("cov").write_text("".join(f"{name} 1,1:0.04\n" for name in "abcd"))
    files = "means --labels labels --covariances cov --isotropic"
    data = svmqp.Gaussians([[0, 0], [2, 2], [2, 0], [3, 0]], std=0.2)
    expected = svmqp.solve(svmqp.ExpectedHinge(data, [-1, -1, 1, 1]))
    assert_allclose(run(f"train {files} -o m --json").json["objective"], expected.objective, 1e-6)
    table = run(f"predict m {files}").table
    assert table.id.tolist() == run("predict m means").table.id.tolist() == list("abcd")
    assert_allclose(table.spread.astype(float), data.spread(expected.w), 1e-3)


def test_a_model_from_python_takes_a_table_by_position(run):
    X = [[0, 0], [2, 2], [2, 0], [3, 0]]
    svmqp.solve(svmqp.HardMargin(X, [0, 0, 1, 1])).model.save("model.json")
    table = predicted(run, pd.DataFrame(X, columns=["a", "b"]).assign(id=[4, 3, 2, 1]))
    assert_allclose(table.score.astype(float), [-1, -1, 1, 2])
