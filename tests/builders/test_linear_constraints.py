"""Linear constraints on w: their multipliers, their conflicts, and what is refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint

import svmqp
from problems.benchmarks.workloads import tall

X, y = tall(100, 3)
FRAME = pd.DataFrame(X, columns=list("abc"))
SUM, FIRST = np.ones(3), np.eye(3)[0]


def solved(*constraints, **options):
    return svmqp.solve(svmqp.SoftMargin(X, y, constraints=list(constraints), **options), tol=1e-10)


@pytest.mark.parametrize("options", [{"C": 2}, {"lam": 0.05}, {"penalty": "l1"}])
def test_a_multiplier_is_the_objectives_fall_as_the_limit_rises(options):
    def at(limit):
        slack = LinearConstraint(np.eye(3), -50, 50)
        return solved(slack, LinearConstraint(SUM, limit, limit), loss="squared_hinge", **options)

    inactive, active = at(3.0).multipliers
    fall = (at(2.999).objective - at(3.001).objective) / 0.002
    assert not inactive.any()
    assert_allclose(active, [fall], rtol=1e-4)


def test_redundant_constraints_change_nothing():
    once = solved(LinearConstraint(SUM, 0.3, 0.3))
    rows = sp.csr_array([SUM, 3 * SUM, 0 * SUM])
    many = solved(LinearConstraint(rows, [0.3, 0.9, 0], [0.3, 0.9, 0]), LinearConstraint(SUM, 0.3))
    assert_allclose(many.w, once.w, atol=1e-7)


@pytest.mark.parametrize(("k", "d"), [(5, 3), (30, 25)])
def test_the_scales_of_rows_and_columns_decide_nothing(k, d):
    X, y = tall(100, d)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        rows, columns = 10 ** rng.uniform(-6, 6, k), 10 ** rng.uniform(-6, 6, d)
        A = rows[:, None] * rng.normal(size=(k, d)) * columns
        low = A @ (rng.normal(size=d) / columns) - rows * rng.random(k)
        met = LinearConstraint(A, low, low + rows)
        svmqp.SoftMargin(X, y, constraints=met)
        denied = LinearConstraint(A[:2].T @ (1 / rows[:2]), ub=low[:2] @ (1 / rows[:2]) - 0.01)
        with pytest.raises(svmqp.InputError, match=r"No w meets.*constraints\[1\]"):
            svmqp.SoftMargin(X, y, constraints=[met, denied])


def test_constraints_that_leave_one_point():
    assert_allclose(solved(LinearConstraint(SUM, ub=0), bounds=(0, None)).w, 0, atol=0)


@pytest.mark.parametrize(
    ("constraints", "bounds", "named"),
    [
        ([(SUM, 1, 2), (FIRST, -5, 5), (SUM, 3, 4)], None, r"constraints\[0\], constraints\[2\]\."),
        ([([FIRST, SUM], [0, 1], [9, 1]), (SUM, 2, 2)], None, r"row 1 of constraints\[0\], cons"),
        ([(FIRST, 1, 2)], (None, 0), r"constraints\[0\], the bounds on feature 'a'\."),
        ([(0 * SUM, 1, 2)], None, r"constraints\[0\]"),
        ([(SUM, 1, 1), (SUM, 1 + 1e-9, 2)], None, r"constraints\[0\], constraints\[1\]"),
        ([(SUM, 2, 1)], None, r"row 0 of constraints\[0\]: its limits are 2 and 1"),
    ],
)
def test_constraints_that_no_w_meets_are_named(constraints, bounds, named):
    constraints = [LinearConstraint(*each) for each in constraints]
    with pytest.raises(svmqp.InputError, match=f"No w meets.*{named}"):
        svmqp.SoftMargin(FRAME, y, constraints=constraints, bounds=bounds)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": [(SUM, 0, 1)]}, "must be a scipy.optimize.LinearConstraint"),
        ({"constraints": LinearConstraint(np.ones(4), 0)}, "4 columns, and w has 3"),
        ({"constraints": LinearConstraint([1, np.nan, 0], 0)}, r"constraints\[0\].A"),
        ({"constraints": LinearConstraint(SUM, 0), "kernel": svmqp.Kernel.rbf()}, "kernel"),
        ({"penalty": "l1", "kernel": svmqp.Kernel.rbf()}, "kernel"),
        ({"bounds": (pd.Series({"a": 0, "z": 0}), None)}, "'z'"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.SoftMargin(FRAME, y, **options)


def test_bounds_in_a_series_go_by_name():
    limit = pd.Series({"c": 0.3, "a": -0.1, "b": 0.2})
    assert_allclose(
        svmqp.solve(svmqp.SoftMargin(FRAME, y, bounds=(limit, limit))).w, [-0.1, 0.2, 0.3]
    )


def test_certify_gives_no_credit_outside_the_constraints():
    problem = svmqp.SoftMargin(X, y, constraints=LinearConstraint(SUM, 0, 0))
    proof = svmqp.certify(problem, [1, 1, 1])
    assert (proof.upper, "breaks" in proof.note) == (np.inf, True)
