import subprocess
import sys
from pathlib import Path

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
    problem = svmqp.HardMargin(POINTS, LABELS)
    assert run("qp course.csv --problem hard").out == f"{problem.qp()}\n"
    assert run("qp course.csv --problem hard --dual").out == f"{problem.dual_qp()}\n"
    assert "quadratic" in run("qp course.csv --problem chance", code=2).err


def test_compare_gives_each_backend_a_row(run):
    line = "compare course.csv --problem hard --backend cvxopt,interior_point"
    rows = run(f"{line} --json").json["backends"]
    assert {name: row["objective"] for name, row in rows.items()} == pytest.approx(
        {"cvxopt": 1, "interior_point": 1}
    )
    assert run(line).out.count("optimal") >= 2


def test_plot_draws_even_what_cannot_be_separated(run):
    run("plot course.csv -o course.svg")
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
