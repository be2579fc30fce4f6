import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import svmqp

POINTS, LABELS = [[0, 0], [2, 2], [2, 0], [3, 0]], [-1, -1, 1, 1]


@pytest.fixture(autouse=True)
def course(run):
    Path("course.csv").write_text("x1,x2,y\n0,0,-1\n2,2,-1\n2,0,+1\n3,0,+1\n")


def test_help_loads_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "svmqp", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "examples:" in done.stdout
    assert "svmqp.cli" in done.stderr
    assert "numpy" not in done.stderr


def test_version_and_usage(run):
    assert run("--version").out == f"svmqp {svmqp.__version__}\n"
    assert "positive number" in run("train course.csv -C 0", code=2).err


def test_qp_prints_the_matrices(run):
    problem = svmqp.HardMargin(pd.DataFrame(POINTS, columns=["x1", "x2"]), LABELS)
    assert run("qp course.csv --problem hard").out == f"{problem.qp()}\n"
    assert run("qp course.csv --problem hard --dual").out == f"{problem.dual_qp()}\n"
    Path("bars.csv").write_text("x,x_err,y\n0,1,-1\n2,1,+1\n")
    assert "to_cvxpy" in run("qp bars.csv --problem expected", code=2).err


def test_compare_gives_each_backend_a_row(run):
    line = "compare course.csv --problem hard --backend cvxopt,interior_point"
    rows = run(f"{line} --json").json["backends"]
    assert {name: row["objective"] for name, row in rows.items()} == pytest.approx(
        {"cvxopt": 1, "interior_point": 1}
    )
    assert run(line).out.count("optimal") >= 2


def test_plot_draws_even_what_cannot_be_separated(run):
    assert "model units standardised" in run("plot course.csv -o course.svg").err
    assert "<svg" in Path("course.svg").read_text()
    Path("xor.csv").write_text("a,b,y\n0,0,n\n1,1,n\n0,1,p\n1,0,p\n")
    run("plot xor.csv --problem hard -o xor.png", code=3)
    compared = run("compare xor.csv --problem hard --backend cvxopt", code=3)
    assert "'n' (rows 2 and 3)" in compared.err
    assert Path("xor.png").read_bytes().startswith(b"\x89PNG")
    assert ".png" in run("plot course.csv -o course.doc", code=2).err


@pytest.mark.parametrize(
    ("package", "command"),
    [("dask", "train problems/wdbc*.csv"), ("matplotlib", "plot problems/wdbc.csv")],
)
def test_a_missing_extra_is_named(package, command, tmp_path):
    script = (
        f"import sys; sys.modules[{package!r}] = None; import svmqp.cli, svmqp.io; "
        "svmqp.io.source.HELD_CELLS = 0; svmqp.cli.main()"
    )
    arguments = [sys.executable, "-c", script, *command.split(), "-o", tmp_path / "out.png"]
    failed = subprocess.run(
        arguments, capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert f"pip install {package}" in failed.stderr.replace("'", "")
    assert "Traceback" not in failed.stderr


def test_compare_takes_several_files_and_writes_its_table_and_picture(run):
    Path("=sparse").write_text("-1\n-1 1:2 2:2\n+1 1:2\n+1 1:4\n")
    line = "compare course.csv =sparse --problem hard --backend cvxopt,interior_point --repeats 2"
    report = run(f"{line} --json -o runs.csv --plot profile.svg").json
    assert [row["solved"] for row in report["summary"].values()] == [2, 2]
    runs = pd.read_csv("runs.csv")
    assert runs.problem.tolist() == 2 * ["course.csv"] + 2 * ["'=sparse"]
    assert runs.objective.tolist() == pytest.approx([1] * 4)
    assert "<svg" in Path("profile.svg").read_text()
    assert "overwritten" in run(f"{line} -o course.csv", code=2).err


def test_a_regression_is_printed_compared_and_drawn(run):
    stated = "course.csv --target x2 --ignore y --no-scale --loss quantile --quantile 0.25"
    frame = pd.DataFrame(POINTS, columns=["x1", "x2"])
    problem = svmqp.Regression(frame[["x1"]], frame.x2, loss=svmqp.Quantile(0.25))
    assert run(f"qp {stated}").out == f"{problem.qp()}\n"
    rows = run(f"compare {stated} --backend cvxopt --json").json["backends"]
    assert rows["cvxopt"]["objective"] == pytest.approx(svmqp.solve(problem).objective, rel=1e-5)
    run(f"plot {stated} -o curve.png")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_plot_draws_three_classes(run):
    Path("three.csv").write_text("a,b,y\n0,0,n\n0,1,n\n3,0,p\n3,1,p\n6,0,q\n6,1,q\n")
    assert "optimal" in run("plot three.csv --axes b,a -o three.png").out
