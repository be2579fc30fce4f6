"""A path gives the solutions of its cold solves, with less work."""

import operator
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import svmqp
from problems.benchmarks.workloads import error_bars, tall, text
from svmqp.runtime.resources import side_by_side

VALUES = np.geomspace(1e-2, 3, 9)


def cold_solves(problem, values):
    return [svmqp.solve(problem.with_penalty(C=C)) for C in values]


@pytest.mark.parametrize("n", [200, 6000])
@pytest.mark.parametrize("kind", [svmqp.SoftMargin, svmqp.ExpectedHinge])
@pytest.mark.parametrize("name", ["C", "lam"])
def test_a_path_is_its_cold_solves_in_the_order_given(n, kind, name):
    X, y = tall(n, 4)
    data, values = svmqp.Gaussians(X, std=error_bars(X)), [1, 1e-3, 1.5, 30, 0.1]
    found = [each.objective for each in svmqp.path(kind(data, y), **{name: values})]
    cold = [svmqp.solve(kind(data, y, **{name: value})).objective for value in values]
    assert found == pytest.approx(cold, rel=2e-6)


@pytest.mark.parametrize(
    "values",
    [[1, 1, 2, 1], [1, 1 + 2e-16, 1 + 4e-16, 5], [1e-9, 1e-8, 1, 1.001, 1.002, 1e5], [3]],
)
def test_values_may_repeat_or_be_unevenly_spaced(values):
    problem = svmqp.SoftMargin(*tall(3000, 3))
    found = [each.objective for each in svmqp.path(problem, C=values)]
    assert found == pytest.approx([each.objective for each in cold_solves(problem, values)])


@pytest.mark.parametrize("data", [tall(900, 320), text(4000, 3000)], ids=["dense", "sparse"])
def test_a_path_by_descent_gives_the_same_bits_on_one_thread(data, monkeypatch):
    problem = svmqp.SoftMargin(*data, sample_weight=np.arange(len(data[1])) % 4)
    together = svmqp.path(problem, C=VALUES)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = svmqp.path(problem, C=VALUES)
    for warm, again, cold in zip(together, alone, cold_solves(problem, VALUES), strict=True):
        assert (warm.status, warm.stats.methods[0]) == ("optimal", "coordinate_descent")
        assert warm.objective == pytest.approx(cold.objective, rel=2e-6)
        assert_array_equal(warm.w, again.w)


def test_an_interrupt_ends_the_solve_that_runs_beside_it(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    problem, solved, helper = svmqp.SoftMargin(*tall(200, 3)), [], []

    began = threading.Event()

    def interrupted():
        began.wait()
        raise KeyboardInterrupt

    def long_job():
        helper.append(threading.current_thread())
        began.set()
        solved.extend(svmqp.solve(problem) for _ in range(1000))

    with pytest.raises(KeyboardInterrupt):
        side_by_side(operator.call, [interrupted, long_job])
    assert not helper[0].is_alive()
    assert len(solved) < 1000


def test_each_value_that_meets_a_limit_warns():
    with pytest.warns(svmqp.ConvergenceWarning, match="Raise max_iter") as caught:
        solutions = svmqp.path(svmqp.SoftMargin(*text(4000, 3000)), C=[1, 2, 3], max_iter=1)
    assert [each.status for each in solutions] == ["inaccurate"] * len(caught) == ["inaccurate"] * 3


def test_a_path_of_the_expected_hinge_needs_few_steps():
    X, y = tall(20_000, 5)
    problem = svmqp.ExpectedHinge(svmqp.Gaussians(X, std=error_bars(X)), y)
    warm, cold = (
        sum(each.stats.iterations for each in solutions)
        for solutions in (svmqp.path(problem, C=VALUES), cold_solves(problem, VALUES))
    )
    assert warm < cold / 2


def test_a_path_may_end_with_no_penalty():
    rng = np.random.default_rng(0)
    X, target = rng.normal(size=(40, 3)), rng.normal(size=40)
    lasso = svmqp.Regression(X, target, loss="squared", penalty="l1", penalty_weights=[0, 1, 1])
    free, *_, held = svmqp.path(lasso, lam=[0, 0.01, 0.1, 1, 10])
    np.testing.assert_allclose(free.w, np.linalg.lstsq(np.c_[X, np.ones(40)], target)[0][:3], 1e-4)
    np.testing.assert_allclose(held.w, [np.polyfit(X[:, 0], target, 1)[0], 0, 0], 1e-4)
