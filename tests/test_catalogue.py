"""Run each script of problems/, with its picture, and check what it found."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize

ROOT = Path(__file__).parents[1]


@pytest.fixture
def script(request, monkeypatch, tmp_path):
    """The variables left by the script that the test is named after."""
    name = request.node.name.removeprefix("test_")
    picture = tmp_path / f"{name}.png"
    monkeypatch.setattr(sys, "argv", [name, str(picture)])
    found = runpy.run_path(str(ROOT / "problems" / f"{name}.py"))
    assert picture.exists() == (ROOT / "docs" / "pictures" / picture.name).exists()
    return SimpleNamespace(**found)


def test_every_listed_script_is_run():
    listed = (ROOT / "problems" / "README.md").read_text(encoding="utf-8")
    names = {path.stem for path in (ROOT / "problems").glob("*.py")}
    names = {name for name in names if not name.startswith(("known_answers", "kernel_", "_"))}
    assert names and all(f"test_{name}" in globals() and f"{name}.py" in listed for name in names)


def test_four_points(script):
    assert script.u == pytest.approx([-1, 1, -1], abs=1e-5)
    qp = script.problem.qp()
    assert all(np.array_equal(getattr(qp, name), getattr(script, name)) for name in "QpAc")


def test_perceptron_and_margin(script):
    assert script.models["perceptron"].margin(script.X, script.y) > 0
    assert script.wrong["perceptron"] > 3 * script.wrong["widest margin"]


def test_xor(script):
    assert np.ravel(script.means) == pytest.approx(0.5)
    assert script.curved.model.predict(script.X).tolist() == script.y.tolist()


def test_primal_and_dual(script):
    assert [*script.w, *script.w_from_alpha] == pytest.approx([1, -1, 1, -1], abs=1e-4)
    assert script.primal["primal objective"] == pytest.approx(2.5)
    assert script.dual["primal objective"] == pytest.approx(-2.5)


def test_ellipses(script):
    peer = minimize(lambda u: script.problem.objective(u[:2], u[2]), [1, 0, 0])
    assert script.aware.w == pytest.approx(peer.x[:2], rel=1e-3)
    assert script.turn > 30
    assert script.crossing["means alone"] > 10 * script.crossing["with errors"]


def test_mixture(script):
    assert script.solution.objective == pytest.approx(script.sampled, abs=0.006)


def test_l1_penalty(script):
    assert script.kept == {0.001: list(range(8)), 0.1: [0, 3], 1.0: []}


def test_compare_wdbc(script):
    frame = script.comparison.to_frame()
    assert frame.objective.to_numpy() == pytest.approx(26.5254552, rel=1e-6)
