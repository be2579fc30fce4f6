import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Perceptron

import svmqp
from problems.benchmarks.workloads import separable
from tests.oracles.known_answers import COURSE, XOR, thin


def test_it_takes_the_same_steps_as_scikit_learn():
    X, y = separable(1201, 4)
    X -= np.median(X, axis=0)
    X /= np.sqrt((X**2).sum(axis=1).mean())
    peer = Perceptron(shuffle=False, tol=None, max_iter=300).fit(X, y)
    model = svmqp.perceptron(X, y)
    assert [*model.w, model.b] == pytest.approx([*peer.coef_[0], *peer.intercept_])


@pytest.mark.parametrize(
    "change", [lambda X: X * 1e-10, lambda X: X + 1e9, sp.csr_array, pd.DataFrame]
)
def test_it_separates_with_no_more_than_the_widest_margin(change):
    X, y = change(COURSE[0]), ["no", "no", "yes", "yes"]
    model = svmqp.perceptron(X, y)
    assert model.predict(X).tolist() == y
    assert 0 < model.margin(X, y) <= svmqp.solve(svmqp.HardMargin(X, y)).margin


@pytest.mark.parametrize("max_updates", [1, 10**12])
def test_it_names_the_rows_that_no_plane_separates(max_updates):
    with pytest.raises(svmqp.NotSeparableError, match=r"never stop.*rows 0, 1.*SoftMargin"):
        svmqp.perceptron(*XOR, max_updates=max_updates)


def test_it_warns_when_the_updates_run_out():
    with pytest.warns(svmqp.ConvergenceWarning, match="max_updates=2000 with . of 5 rows"):
        svmqp.perceptron(*thin(1e-6), max_updates=2000)
    with pytest.raises(svmqp.InputError, match="max_updates"):
        svmqp.perceptron(*COURSE, max_updates=0)


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_the_textbook_updates_on_the_four_points(store):
    updates = []
    model = svmqp.perceptron(store(COURSE[0]), COURSE[1], textbook=True, callback=updates.append)
    assert (model.w.tolist(), model.b) == ([2, -2], -1)
    assert [(each.iteration, each.row, each.b, *each.w) for each in updates] == [
        (1, 0, -1, 0, 0),
        (2, 2, 0, 2, 0),
        (3, 0, -1, 2, 0),
        (4, 1, -2, 0, -2),
        (5, 2, -1, 2, -2),
    ]
