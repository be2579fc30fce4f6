from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from pytest import approx

from svmqp.io import parts, source
from svmqp.training import in_parts


@pytest.fixture(params=["held in memory", "on Dask"])
def size(request, monkeypatch):
    if request.param == "on Dask":
        monkeypatch.setattr(source, "HELD_CELLS", 0)


@pytest.fixture
def survey(small, monkeypatch):
    """One table, sorted by class and with gaps: in whole.csv, and in uneven files in survey/."""
    monkeypatch.setattr(parts, "PART_BYTES", 2000)
    monkeypatch.setattr(parts, "PART_CELLS", 200)
    table = small.sort_values("diagnosis").reset_index(drop=True)
    table.insert(0, "id", table.index.map("{:04}".format))
    table.insert(1, "w", 1 + table.index % 3)
    table.loc[:5, "area_worst"], table.loc[100, "radius_err"] = np.nan, np.nan
    table.to_csv("whole.csv", index=False)
    Path("survey").mkdir()
    Path("survey/_SUCCESS").touch()
    Path("survey/a.csv").write_text("# note\n" + table[:90].to_csv(index=False))
    table[:0].to_csv("survey/b.csv", index=False)
    table.iloc[90:, ::-1].to_parquet("survey/c.parquet", row_group_size=30, index=False)
    return table


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--deconvolve",
        "--problem soft --weights w --balanced",
        "--loss logistic --lam 0",
    ],
)
def test_a_folder_gives_the_optimum_of_the_whole_table(run, survey, size, options):
    whole, cut = (
        run(f"train {name} --kernel linear --json {options}", "--label", "diagnosis").json
        for name in ("whole.csv", "survey")
    )
    assert cut["objective"] == approx(whole["objective"], rel=2e-6)
    same = "status", "rows", "features", "uncertain", "left_out", "missing_values", "missing_errors"
    assert [cut[key] for key in (*same, "accuracy")] == [whole[key] for key in (*same, "accuracy")]


def test_several_classes_in_folders_named_for_them(run, small, size):
    small["diagnosis"] = np.where(small.texture > 22, "rough", small.diagnosis)
    small.to_csv("whole.csv", index=False)
    small.to_parquet("survey", partition_cols=["diagnosis"], index=False)
    whole, cut = (
        run(f"train {n} --kernel linear --label diagnosis --json").json
        for n in ("whole.csv", "survey")
    )
    assert cut["objective"] == approx(whole["objective"], rel=2e-6)
    assert cut["accuracy"] == whole["accuracy"]


def test_predictions_keep_the_order_of_the_files(run, survey, size):
    run("train whole.csv --kernel linear --ignore w -o model.json")
    whole, cut = (run(f"predict model.json {name}").table for name in ("whole.csv", "survey/?.*"))
    assert cut.id.tolist() == survey.id.tolist()
    assert cut.spread.astype(float).tolist() == approx(whole.spread.astype(float).tolist())
    run("predict model.json survey -o out.parquet")
    assert "overwritten" in run("predict model.json survey -o survey/a.csv", code=2).err


def test_numbered_files_are_read_in_counting_order_and_once(run, small):
    run("train small.csv --kernel linear -o model.json")
    small[:5].assign(id="first").to_csv("part2.csv", index=False)
    small[5:8].drop(columns="diagnosis").to_csv("part10.csv", index=False)
    table = run("predict model.json part*.csv", str(Path("part2.csv").absolute())).table
    assert table.id.tolist() == 5 * ["first"] + 3 * [""]


def test_errors_that_the_first_file_lacks_are_not_passed_over(run, small, size):
    small[:70].drop(columns="radius_err").to_csv("a.csv", index=False)
    small[70:].to_csv("b.csv", index=False)
    assert "a.csv: There is no column 'radius_err'" in run("train a.csv b.csv", code=2).err


def test_a_bad_cell_in_a_later_part_is_named_by_its_row_in_the_file(run, survey, size):
    survey["radius"] = survey.radius.astype(object).where(survey.index != 80, "high")
    survey[:90].to_csv("survey/a.csv", index=False)
    assert "a.csv: Row 82, column 'radius'" in run("train survey", code=2).err


@pytest.mark.parametrize("files", ["new.csv", "new.csv other.csv"])
def test_a_row_of_gaps_keeps_its_place_and_a_blank_line_is_no_row(run, files):
    Path("old.csv").write_text("x,y,label\n1,2,low\n2,1,low\n7,9,high\n8,7,high\n")
    Path("new.csv").write_text("x,y\n\n1,1\n,\n\n# a note\n9,9\n,\n\n")
    Path("other.csv").write_text("x,y\n")
    run("train old.csv -C 1 --kernel linear -o model.json")
    labels = run(f"predict model.json {files}").table.predicted_label
    assert (len(labels), labels[0], labels[2]) == (4, "low", "high")


@pytest.mark.parametrize("files", ["new.csv", "new.csv new2.csv"])
def test_an_unused_column_does_not_change_how_the_others_are_read(run, files):
    Path("old.csv").write_text("x,label\n1.001,low\n2.002,low\n7.007,high\n8.008,high\n")
    for name in files.split():
        Path(name).write_text('x,refs\n1.501,"1,2"\n7.501,7\n')
    run("train old.csv -C 1 --kernel linear -o model.json")
    assert run(f"predict model.json {files}").table.predicted_label[:2].tolist() == ["low", "high"]


def test_in_a_table_of_one_column_a_blank_line_is_a_gap_and_a_comment_is_not(run):
    Path("old.csv").write_text("x,label\n1,low\n2,low\n7,high\n8,high\n")
    Path("new.csv").write_text("x\n1\n\n# a note\n9\n")
    run("train old.csv -C 1 --kernel linear -o model.json")
    assert run("predict model.json new.csv").table.predicted_label[::2].tolist() == ["low", "high"]


def test_a_mark_that_is_taken_from_training_is_told(run):
    Path("old.csv").write_text("x;label\n1,5;low\n2,5;low\n1.700,5;high\n1.800,5;high\n")
    Path("new.csv").write_text("x\n1.750\n")
    run("train old.csv -C 1 --kernel linear -o model.json")
    result = run("predict model.json new.csv")
    assert (result.table.predicted_label[0], "it is ','" in result.err) == ("high", True)
    assert run("predict model.json new.csv --decimal .").table.predicted_label[0] == "low"


def test_a_cluster_does_the_work(run, survey, monkeypatch):
    monkeypatch.setattr(in_parts, "_KEPT_CELLS", 0)
    monkeypatch.setattr(parts, "PART_BYTES", 2**20)
    monkeypatch.setattr(parts, "PART_CELLS", 2**20)
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
    }
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        there = f"--json --scheduler {cluster.scheduler_address}"
        report = run(f"train survey --kernel linear -o model.json {there}").json
        assert cluster.scheduler.n_tasks > 0
        assert run(f"predict model.json survey {there}").json["accuracy"] == report["accuracy"]
    assert report["objective"] == approx(
        run("train whole.csv --kernel linear --json").json["objective"], rel=2e-6
    )
