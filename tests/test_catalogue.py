"""Run each script of problems/, with its picture, and check what it found."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize

import svmqp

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


def test_profile_wdbc(script):
    assert script.benchmark.summary().solved[:3].tolist() == [6, 6, 6]
    objectives = script.benchmark.to_frame().objective.unstack()
    assert objectives["SVC"].to_numpy() == pytest.approx(objectives["newton"], rel=0.01)


def test_closing_in(script):
    best = svmqp.solve(script.problem, "interior_point").w
    first, last = (np.linalg.norm(script.seen[k].w - best) for k in (1, -1))
    assert last < 0.01 * first


def test_sparse_path(script):
    assert script.kept.iloc[0] == 0 and 10 < script.kept.iloc[-1] < 25
    signs, w, b = np.where(script.y == "malignant", 1, -1), cp.Variable(30), cp.Variable()
    for k in (12, 27):
        hinges = cp.pos(1 - cp.multiply(signs, script.X.to_numpy() @ w + b))
        peer = cp.Problem(cp.Minimize(cp.norm1(w) + script.Cs[k] * cp.sum(hinges)))
        assert script.solutions[k].objective == pytest.approx(peer.solve("CLARABEL"), rel=2e-6)
        assert np.array_equal(script.solutions[k].w != 0, np.abs(w.value) > 1e-5)


def test_fair_classifier(script):
    scores = script.fair.model.decision_function(script.X)
    assert scores[script.group].mean() == pytest.approx(scores[~script.group].mean())
    assert np.ptp(script.rates["fair"]) < 0.1 < 0.5 < np.ptp(script.rates["free"])


def test_quantile_bands(script):
    assert list(script.below.values()) == pytest.approx(list(script.below), abs=0.015)
    assert max(script.misses.values()) < 0.1


def test_own_loss_and_penalty(script):
    signs, w, b = np.where(script.y == "malignant", 1, -1), cp.Variable(30), cp.Variable()
    loss = cp.mean(cp.logistic(-cp.multiply(signs, script.X.to_numpy() @ w + b)))
    lengths = cp.hstack([cp.norm(w[script.group == k]) for k in range(10)])
    peer = cp.Problem(cp.Minimize(loss + 0.05 * cp.sum(lengths))).solve()
    assert script.solution.objective == pytest.approx(peer, rel=2e-6)
    assert script.kept == script.measurements[lengths.value > 1e-4].tolist()


def test_the_notebook_runs_and_is_stored_without_outputs():
    cells = json.loads((ROOT / "problems" / "lecture.ipynb").read_text("utf-8"))["cells"]
    names = {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert cell["outputs"] == [] and cell["execution_count"] is None
        exec("".join(cell["source"]), names)
    assert names["u"] == pytest.approx([-1, 1, -1], abs=1e-5)
    assert names["alpha"] == pytest.approx([0.5, 0.5, 1, 0], abs=1e-5)
    assert names["aware"].w[1] / names["aware"].w[0] < names["blind"].w[1] / names["blind"].w[0]
    assert names["w"].value[2] == 0


def test_faster_cvxpy(script):
    assert script.solution.status == "optimal"
    assert script.model.value == pytest.approx(script.by_clarabel, rel=1e-6)
