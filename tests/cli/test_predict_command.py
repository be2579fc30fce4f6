from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import svmqp


def predicted(run, table, *options):
    table.to_csv("new.csv", index=False)
    return run("predict model.json new.csv", *options).table


@pytest.mark.parametrize("options", ["", "--deconvolve", "--no-scale"])
def test_predictions_are_those_of_the_model_in_python(run, small, options):
    accuracy = run(f"train small.csv --kernel linear -o model.json --json {options}").json[
        "accuracy"
    ]
    model = svmqp.Model.load("model.json")
    table = predicted(run, small.iloc[::-1, ::-1].rename(columns=str.upper))[::-1]
    score, spread, side = table[["score", "spread", "side_probability"]].astype(float).T.to_numpy()
    assert table.predicted_label.tolist() == model.predict(small).tolist()
    assert_allclose(score, model.decision_function(small))
    assert_allclose(side, ndtr(score / spread))
    assert run("predict model.json new.csv --json").json["accuracy"] == accuracy


def test_a_row_with_gaps_is_predicted_the_same_alone(run, small):
    run("train small.csv --kernel linear -o model.json")
    small.loc[0, ["area_worst", "radius_err"]] = np.nan
    alone, together = predicted(run, small[:1]), predicted(run, small[:9])
    assert len(together) == 9
    assert_allclose(alone.iloc[0, 2:].astype(float), together.iloc[0, 2:].astype(float))


def test_ids_and_labels_keep_their_text(run, small):
    ids = {"source": [str(2**62 + 2 * k) for k in small.index], "tag": "007", "score": "1.50"}
    table = small.assign(diagnosis=small.diagnosis.map({"benign": "-1", "malignant": "+1"}), **ids)
    table.to_csv("table.csv", index=False)
    run("train table.csv --kernel linear --label diagnosis --ignore score -o model.json")
    result = predicted(run, table)
    assert result.source.tolist() == ids["source"]
    assert (set(result.tag), set(result.input_score)) == ({"007"}, {"1.50"})
    assert ((result.score.astype(float) > 0) == (result.predicted_label == "+1")).all()


def test_text_becomes_no_formula_and_no_terminal_command(run, small):
    table = small.replace({"benign": "=1+1", "malignant": "\x1b[31m[red]"}).assign(
        **{"@id": (["-12:34:56.7", '+SUM("a,b")', "-2+A3", "+05 30"] * 99)[: len(small)]}
    )
    table.to_csv("table.csv", index=False)
    assert (
        r"\x1b[31m[red]"
        in run("train table.csv --kernel linear --label diagnosis -o model.json").out
    )
    result = predicted(run, table)
    assert set(result.predicted_label) == {"'=1+1", r"\x1b[31m[red]"}
    assert result["'@id"][:4].tolist() == ["-12:34:56.7", '\'+SUM("a,b")', "'-2+A3", "+05 30"]


def test_unlabelled_rows_are_kept_and_not_scored(run, small):
    run("train small.csv --kernel linear -o model.json")
    small.loc[10:, "diagnosis"] = "candidate"
    small.to_csv("new.csv", index=False)
    report = run("predict model.json new.csv --json").json
    assert (len(report["predictions"]), report["labelled"]) == (len(small), 10)


def test_without_errors_there_is_no_spread_and_no_deconvolving(run, small):
    run("train small.csv --kernel linear -o model.json")
    bare = small[["radius", "texture", "area_worst"]]
    assert list(predicted(run, bare)) == ["predicted_label", "score"]
    run("train small.csv --kernel linear --deconvolve -o model.json")
    assert "needs the errors of 'radius'" in run("predict model.json new.csv", code=2).err
    with pytest.raises(svmqp.InputError, match="needs the errors of 'radius'"):
        svmqp.Model.load("model.json").predict(bare)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_output_formats(run, small, name):
    run("train small.csv --kernel linear -o model.json")
    assert "accuracy" in run(f"predict model.json small.csv -o {name}").out
    expected = svmqp.Model.load("model.json").decision_function(small)
    assert_allclose(svmqp.io.read_table(name).score, expected)


def test_a_failure_leaves_the_output_and_the_inputs_as_they_were(run, small):
    run("train small.csv --kernel linear -o model.json")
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


def scores(run, table, *options):
    return predicted(run, table, *options).score.astype(float).tolist()


def test_stand_ins_are_remembered_and_new_ones_are_noticed(run, small):
    small.loc[:3, "radius"] = -999
    small.to_csv("table.csv", index=False)
    assert "-999 in radius (4)" in run("train table.csv -C 1 -o model.json").out
    row, model = small[:1], svmqp.Model.load("model.json")
    emptied = scores(run, row.assign(radius=np.nan))
    assert scores(run, row) == emptied != scores(run, row, "--missing", "none")
    with pytest.warns(UserWarning, match="Kept as real .* -999 in 'texture'"):
        kept = model.decision_function(row.assign(texture=-999))
    assert_allclose(kept, scores(run, row.assign(texture=-999)))


def test_the_decimal_mark_of_training_decides_where_a_file_cannot_tell(run):
    Path("table.csv").write_text("x;label\n1.000,5;low\n2.000,5;low\n3.000,5;high\n4.000,5;high\n")
    run("train table.csv -C 1 -o model.json")
    for rows, labels in (("3.900\n1.100", "high low"), ("3.900\n0.5", "low low")):
        Path("new.csv").write_text(f"x\n{rows}\n")
        assert run("predict model.json new.csv").table.predicted_label.tolist() == labels.split()


def test_stated_errors_and_units_are_remembered(run, small):
    def save(name, table, units):
        Path(name).write_text(table.to_csv(index=False).replace("\n", f"\n{units}\n", 1))

    table = small[["radius", "radius_err", "diagnosis"]].rename(columns={"radius_err": "dr"})
    save("table.csv", table, "mm,mm,")
    save("new.csv", table.assign(radius=table.radius / 10, dr=table.dr * 1000), "cm,um,")
    run("train table.csv --errors radius=dr -C 1 -o model.json")
    old, new = (run(f"predict model.json {name}").table for name in ("table.csv", "new.csv"))
    assert_allclose(*(each[["score", "spread"]].astype(float) for each in (old, new)))


def test_text_features_in_a_saved_model(run, small):
    table = small.assign(site=np.where(small.diagnosis == "benign", "Oslo", "Rome"))
    table.to_csv("table.csv", index=False)
    run("train table.csv --label diagnosis --features site -C 1 -o model.json")
    new = pd.DataFrame({"site": ["Oslo", " ROME", "Lima"], "site_err_note": "kept"})
    assert_allclose(scores(run, new), [-1, 1, 0], atol=0.3)
    result = run("predict model.json new.csv")
    assert ("'site' (1 row)" in result.err, set(result.table.site_err_note)) == (True, {"kept"})
    assert svmqp.Model.load("model.json").predict(new[:2]).tolist() == ["benign", "malignant"]


def test_unused_error_columns_and_any_type_are_carried(run, small):
    pytest.importorskip("pyarrow", "21", reason="it cannot write a string view to Parquet")
    run("train small.csv --features radius -C 1 -o model.json")
    cells = pa.table(small.assign(seen=pd.Timestamp("2024-05-01")))
    views = pa.array(["star"] * len(small), pa.string_view())
    pq.write_table(cells.append_column("name", views), "new.parquet")
    row = run("predict model.json new.parquet --json").json["predictions"][0]
    assert (row["texture_err"], row["name"]) == (small.texture_err[0], "star")
    assert row["seen"].startswith("2024-05-01")


def test_a_far_index_costs_nothing(run):
    Path("far").write_text("1 1:1\n-1 2:1\n1 1:2 50000000:1\n-1 2:3#note\n")
    assert run("train far -o model.json --json").json["features"] == ["1", "2", "50000000"]
    from_python = svmqp.Model.load("model.json").decision_function(svmqp.io.read_libsvm("far")[0])
    assert_allclose(run("predict model.json far").table.score.astype(float), from_python)
    assert np.sign(from_python).tolist() == [1, -1, 1, -1]


@pytest.mark.parametrize("break_ties", [False, True])
def test_a_tied_vote_is_settled_as_the_model_says(run, break_ties):
    # b beats a, a beats c, and c beats b by much the most.
    w, classes = np.array([[1.0], [-1.0], [5.0]]), np.array(["a", "b", "c"])
    svmqp.Model(w, np.zeros(3), classes, ("x",), break_ties=break_ties).save("model.json")
    labels = predicted(run, pd.DataFrame({"x": [1.0]})).predicted_label.tolist()
    assert labels == ["c" if break_ties else "a"]


def test_gsu_files_are_refused_by_a_model_whose_indices_start_at_0(run):
    Path("train").write_text("-1 0:1 1:2\n+1 0:2 1:1\n")
    Path("means").write_text("a 1:5\n")
    Path("labels").write_text("a -1\n")
    run("train train -o model.json")
    assert "index 0" in run("predict model.json means --labels labels", code=2).err


def test_json_lists_parts_whose_carried_columns_differ_in_type(run):
    svmqp.Model(np.ones(1), 0.0, feature_names=("x",)).save("model.json")
    pd.DataFrame({"x": [1.0], "k": [1]}).to_parquet("1.parquet")
    pd.DataFrame({"x": [2.0], "k": [1.5]}).to_parquet("2.parquet")
    rows = run("predict model.json 1.parquet 2.parquet --json").json["predictions"]
    assert rows == [{"k": 1, "predicted_target": 1}, {"k": 1.5, "predicted_target": 2}]


@pytest.mark.parametrize("name", ["out.fits", "out.pq", "out.csv.zip", "out.parquet.gz"])
def test_csv_is_not_written_under_the_name_of_another_format(run, small, name):
    assert "Cannot write" in run(f"predict model.json small.csv -o {name}", code=2).err
