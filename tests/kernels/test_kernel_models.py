"""What a kernel's solution predicts, and its file."""

import json

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

from svmqp import ExpectedHinge, Gaussians, Kernel, Model, SoftMargin, SvmqpError, solve
from svmqp.kernels import expansion


@pytest.fixture(scope="module")
def solution(moons):
    return solve(SoftMargin(*moons(80), kernel=Kernel.rbf(1)), tol=1e-10)


def test_w_explains_itself_and_its_formula_holds(solution, moons):
    with pytest.raises(SvmqpError, match="no w"):
        _ = solution.w
    (X, y), support = moons(80), solution.support
    scores = rbf_kernel(X, X[support], 1) @ (solution.alpha * y)[support] + solution.b
    assert solution.model.decision_function(X) == pytest.approx(scores)
    assert solution.model.distance(X) == pytest.approx(scores * solution.margin)


def test_blocks_of_rows_do_not_change_the_answer(solution, rng, monkeypatch):
    data = Gaussians(rng.standard_normal((500, 2)), std=rng.random((500, 2)))
    whole = solution.model.assess(data)
    monkeypatch.setattr(expansion, "CHUNK_CELLS", 2000)
    assert solution.model.assess(data).spread == pytest.approx(whole.spread)
    assert solution.model.side_probability(data[:0]).shape == (0,)


def test_rows_far_from_all_others(solution, moons):
    far = [[1e3, 0], [1e160, 0], [-1e300, 1e300]]
    assert solution.model.decision_function(far) == pytest.approx([solution.b] * 3)
    cubic = solve(SoftMargin(*moons(40), kernel=Kernel.polynomial())).model
    with pytest.raises(SvmqpError, match="overflows"):
        cubic.predict(far)


@pytest.mark.parametrize("build", [SoftMargin, ExpectedHinge])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "kernel", [Kernel.rbf(), Kernel.polynomial(2, coef0=1, errors="isotropic")], ids=repr
)
def test_a_saved_model_answers_the_same(moons, tmp_path, build, store, kernel):
    X, y = moons(40)
    data = Gaussians(store(np.pad(X, [(0, 0), (0, 20)])), std=0.1)
    model = solve(build(data, y, kernel=kernel)).model
    model.save(tmp_path / "model.json")
    loaded = Model.load(tmp_path / "model.json")
    for ours, theirs in zip(model.assess(data), loaded.assess(data), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_users_function_is_refused_at_save(moons, tmp_path):
    model = solve(SoftMargin(*moons(40), kernel=Kernel(rbf_kernel))).model
    with pytest.raises(SvmqpError, match="your own kernel function"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        {"kernel": "sigmoid"},
        {"settings": {"gamma": "scale"}},
        {"settings": {"gamma": -1}},
        {"weights": [[1.0]]},
        {"points": [1.0, 2.0]},
    ],
    ids=str,
)
def test_a_damaged_file_is_refused(solution, tmp_path, damage):
    file = tmp_path / "model.json"
    solution.model.save(file)
    document = json.loads(file.read_text(encoding="utf-8"))
    document["steps"][0] |= damage
    file.write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(SvmqpError, match="damaged"):
        Model.load(file)
