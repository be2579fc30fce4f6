"""`infeasible` comes with a witness, and is never said of a thin margin."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp
from problems.benchmarks.workloads import tall, text
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.judge import Judge
from tests.oracles.known_answers import XOR, hard_margins, thin
from tests.oracles.verdicts import witness_holds

OVERLAPPING = {name: (X, y) for name, (X, y, margin) in hard_margins().items() if margin is None}


def assert_infeasible(X, y, backend="auto", fit_intercept=True):
    solution = svmqp.solve(svmqp.HardMargin(X, y, fit_intercept=fit_intercept), backend)
    assert solution.status == "infeasible"
    assert witness_holds(solution.certificate.witness, X, y, fit_intercept)
    assert np.count_nonzero(solution.certificate.witness) <= X.shape[1] + 2
    return solution


@pytest.mark.parametrize("backend", svmqp.backends(svmqp.HardMargin(*XOR)))
@pytest.mark.parametrize("name", OVERLAPPING)
def test_every_backend_gives_a_witness(name, backend):
    assert_infeasible(*OVERLAPPING[name], backend)


def test_a_wrong_witness_does_not_hold():
    assert not witness_holds(np.array([0.6, 0.4, 0.5, 0.5]), *XOR, True)


def test_without_an_intercept():
    X, y = np.array([[1.0, 1], [2, 2], [5, 0]]), np.array([-1, 1, 1])
    assert svmqp.solve(svmqp.HardMargin(X, y)).status == "optimal"
    assert_infeasible(X, y, fit_intercept=False)


def test_many_rows():
    assert_infeasible(*tall(200_000, 10))


def test_a_row_with_both_labels_is_named_in_wide_sparse_data():
    X, y = text(500, 8000)
    solution = assert_infeasible(sp.vstack([X, X[17]]).tocsr(), np.append(y, -y[17]))
    assert solution.support.tolist() == [17, 500]


@pytest.mark.parametrize("member", ["w", "b", "model", "margin"])
def test_an_infeasible_solution_has_no_plane(member):
    with pytest.raises(svmqp.NotSeparableError, match=r"rows 0, 1 .*rows 2, 3 .*SoftMargin"):
        getattr(svmqp.solve(svmqp.HardMargin(*XOR)), member)


@pytest.mark.parametrize("backend", ["auto", "cvxopt", "coordinate_descent"])
@pytest.mark.parametrize("angle", [0, 0.7])
@pytest.mark.parametrize("g", [1e-11, 1e-13, 1e-15])
def test_a_thin_margin_is_solved_or_bounded(g, angle, backend):
    X, y = thin(g, angle)
    with warnings.catch_warnings(action="ignore", category=svmqp.ConvergenceWarning):
        solution = svmqp.solve(svmqp.HardMargin(X, y), backend, max_iter=3000)
    # The margin of the rounded data: half the height of row 2 over the line through rows 0 and 1.
    (ax, ay), (bx, by), (cx, cy) = (map(Fraction, row) for row in X[:3])
    margin = float((bx - ax) * (cy - ay) - (by - ay) * (cx - ax)) / np.hypot(*X[1] - X[0]) / 2
    assert solution.certificate.lower <= 0.5 / margin**2 <= solution.certificate.upper
    assert solution.status == "optimal" or "margin is proved to be" in solution.message


def test_integers_that_would_be_rounded_together_are_refused():
    with pytest.raises(svmqp.InputError, match=r"row 1, column 0.*subtract"):
        svmqp.HardMargin([[2**60], [2**60 + 100]], [0, 1])
    assert svmqp.solve(svmqp.HardMargin([[0], [2**60]], [0, 1])).margin == pytest.approx(2**59)


def test_no_long_search_for_a_witness_begins_once_the_time_is_up():
    X, y = tall(2000, 800)
    program = svmqp.HardMargin(X, y[::-1]).program
    suspects = Candidate(np.zeros(800), 0.0, Listed(np.arange(2000), np.ones(2000)))
    for late in (False, True):
        judge = Judge(program, 1e-6, 0.0 if late else np.inf)
        judge.examine(suspects)
        assert (judge.overlap is None) == late
