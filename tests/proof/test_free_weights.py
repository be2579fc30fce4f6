"""Weights without a penalty, linear terms, group penalties and constraints on a hard margin."""

from dataclasses import replace

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import LinearConstraint
from sklearn.linear_model import LogisticRegression

import svmqp
from svmqp.proof.bounds import bracket
from svmqp.proof.candidate import Candidate, Listed
from tests.oracles.linear_models import generate_model, model_verdict

RNG = np.random.default_rng(0)
X = RNG.standard_normal((80, 4))
SIGNAL = X @ [1.0, -2.0, 0.0, 0.5]
Y = np.where(SIGNAL + RNG.standard_normal(80) > 0, 1, -1)
TARGET = SIGNAL + RNG.standard_normal(80)
# Raw columns, a group at 0, a thin hard margin, and a hard margin with constraints.
GROUPS_AT_SHARP_KINKS = 5046, 5473, 656, 5263
BOUNDED_AND_FREE = 5444


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [*range(7, 32), *GROUPS_AT_SHARP_KINKS, BOUNDED_AND_FREE])
def test_generated_models_agree_with_clarabel(seed):
    member = generate_model(seed)
    assert model_verdict(member, svmqp.solve(member.problem())) == "right", member.name


@pytest.mark.parametrize(
    ("q", "b", "slope"),  # Koenker and Bassett (1982)
    [(0.1, 110.1416, 0.4017658), (0.5, 81.48225, 0.5601806), (0.9, 67.35087, 0.6862995)],
)
def test_engels_quantiles(q, b, slope):
    table = sm.datasets.engel.load_pandas().data
    problem = svmqp.Regression(
        table[["income"]], table["foodexp"], loss=svmqp.Quantile(q), penalty=None
    )
    solution = svmqp.solve(problem)
    assert (solution.b, solution.w[0]) == pytest.approx((b, slope), rel=1e-6)


def test_the_stack_loss_by_least_absolute_deviations():
    data = sm.datasets.stackloss.load_pandas()
    loss = svmqp.EpsilonInsensitive(0)
    solution = svmqp.solve(svmqp.Regression(data.exog, data.endog, loss=loss, penalty=None))
    published = [-39.68985507, 0.83188406, 0.57391304, -0.06086957]
    assert [solution.b, *solution.w] == pytest.approx(published, rel=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
@pytest.mark.parametrize("costs", [[0, 0, 0, 0], [0, 1, 0, 2]])
def test_no_multipliers_give_a_bound_above_the_optimum(loss, costs):
    """Multipliers near the best are those that a careless correction would flatter."""
    problem = svmqp.SoftMargin(X, Y, loss=loss, penalty_weights=costs)
    optimum = problem.to_cvxpy()[0].solve("CLARABEL")
    best = svmqp.solve(problem)
    rng = np.random.default_rng(1)
    lowers = []
    for size in 10.0 ** rng.uniform(-9, 0, 60):
        alpha = best.alpha * (1 + size * rng.standard_normal(len(Y)))
        w = best.w + size * rng.standard_normal(4)
        candidate = Candidate(w, best.b, Listed.of(problem.program, alpha))
        lowers.append(bracket(problem.program, candidate, 0.0).lower)
    assert optimum * (1 - 1e-5) < max(lowers) <= optimum * (1 + 1e-8)


@pytest.mark.parametrize("penalty", [None, "l1", "l2"])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_linear_term_can_make_the_optimum_negative(penalty, loss):
    q = np.array([3.0, -4.0, 0.0, 1.0])
    problem = svmqp.SoftMargin(X, Y, loss=loss, penalty=penalty)
    model, w, _ = problem.to_cvxpy()
    optimum = cp.Problem(cp.Minimize(model.objective.expr + q @ w - 100)).solve("CLARABEL")
    vars(problem)["program"] = replace(problem.program, linear=q, constant=-100.0)
    proof = svmqp.solve(problem).certificate
    assert (proof.lower, proof.upper) == pytest.approx((optimum, optimum), rel=1e-6)


def test_lam_zero_is_the_mean_loss_without_a_penalty():
    solution = svmqp.solve(svmqp.Regression(X, TARGET, loss="squared", lam=0))
    fit, squares, *_ = np.linalg.lstsq(np.column_stack([X, np.ones(80)]), TARGET)
    assert [*solution.w, solution.b] == pytest.approx(fit)
    assert solution.objective == pytest.approx(squares[0] / 160)
    assert "‖w‖" not in str(solution.problem)


def test_the_last_of_some_one_hot_codes_is_held_at_zero():
    codes = pd.get_dummies(np.tile(list("abcd"), 20), dtype=float)
    solution = svmqp.solve(svmqp.Regression(codes, TARGET, loss="squared", penalty=None))
    means = TARGET.reshape(20, 4).mean(axis=0)
    assert solution.w == pytest.approx(means - means[-1])
    assert solution.w[-1] == 0
    assert "held at 0: 'd'" in solution.message


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("columns", "held"), [([4], [0]), ([0, 0, 1], [1]), ([4, 0, 1, 0, 4, 2, 1], [0, 3, 4, 6])]
)
def test_only_the_columns_that_earlier_ones_give_are_held(columns, held, intercept):
    table = np.column_stack([X, np.zeros(80)])[:, columns]
    problem = svmqp.Regression(table, TARGET, penalty=None, fit_intercept=intercept)
    assert problem.program.redundant.tolist() == held


def test_more_features_than_rows_are_fitted_exactly():
    wide = np.random.default_rng(2).standard_normal((20, 300))
    solution = svmqp.solve(svmqp.Regression(wide, TARGET[:20], loss="squared", penalty=None))
    assert wide @ solution.w + solution.b == pytest.approx(TARGET[:20], abs=1e-9)


def test_a_category_with_one_class_leaves_the_hinge_provable():
    pure = np.column_stack([X, (Y > 0) & (np.arange(80) < 12)])
    problem = svmqp.SoftMargin(pure, Y, penalty=None)
    assert svmqp.solve(problem).objective == pytest.approx(problem.to_cvxpy()[0].solve("CLARABEL"))


def test_the_logistic_loss_has_no_minimum_on_separable_classes():
    with pytest.warns(svmqp.ConvergenceWarning, match="no minimum"):
        solution = svmqp.solve(svmqp.SoftMargin(X, SIGNAL > 0, loss="logistic", penalty=None))
    assert solution.status == "inaccurate"


def test_free_weights_on_dask():
    lazy = svmqp.SoftMargin(da.from_array(X, (30, 4)), Y, loss="logistic", penalty=None)
    peer = LogisticRegression(C=1e12, tol=1e-12, solver="newton-cholesky").fit(X, Y)
    assert svmqp.solve(lazy).w == pytest.approx(peer.coef_[0], rel=1e-3)


def test_free_weights_with_errors():
    problem = svmqp.ExpectedHinge(svmqp.Gaussians(X, std=0.3), Y, penalty=None)
    solution = svmqp.solve(problem)
    assert np.abs(np.append(*problem.gradient(solution.w, solution.b))).max() < 1e-2


def test_groups_and_weights_go_by_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    groups = svmqp.GroupLasso({"d": "x", "c": "y", "b": "z", "a": "x"})
    solution = svmqp.solve(
        svmqp.SoftMargin(frame, Y, penalty=groups, C=0.1, penalty_weights={"c": 9})
    )
    w, b = cp.Variable(4), cp.Variable()
    losses = cp.sum(cp.pos(1 - cp.multiply(Y, X @ w + b)))
    penalty = cp.norm(w[[0, 3]]) + cp.abs(w[1]) + 9 * cp.abs(w[2])
    optimum = cp.Problem(cp.Minimize(penalty + 0.1 * losses)).solve("CLARABEL")
    assert solution.objective == pytest.approx(optimum, rel=2e-6)
    assert solution.w[2] == 0


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_the_dual_qp_with_free_weights_has_the_same_optimum(penalty):
    problem = svmqp.SoftMargin(X, Y, penalty=penalty, penalty_weights=[0, 2, 1, 0])
    optima = []
    for qp in (problem.qp(), problem.dual_qp()):
        u = cp.Variable(len(qp.p))
        rules = [qp.A @ u >= qp.c, *([] if qp.A_eq is None else [qp.A_eq @ u == qp.c_eq])]
        cost = cp.quad_form(u, cp.psd_wrap(qp.Q)) / 2 + qp.p @ u
        optima.append(cp.Problem(cp.Minimize(cost), rules).solve("CLARABEL"))
    assert [optima[0], -optima[1]] == pytest.approx([svmqp.solve(problem).objective] * 2)


def test_a_hard_margin_within_constraints():
    points, sides = [[0, 0], [2, 2], [2, 0], [3, 0]], [-1, -1, 1, 1]
    solution = svmqp.solve(
        svmqp.HardMargin(points, sides, constraints=LinearConstraint([1, 0], 2, np.inf))
    )
    # With w1 = 2, (2, 0) and (2, 2) still need w2 = -1, and w1 presses on its limit with 2.
    assert solution.w == pytest.approx([2, -1])
    assert solution.multipliers[0] == pytest.approx([-2])

    barred = svmqp.solve(svmqp.HardMargin(points, sides, bounds=(0, None)))
    assert barred.status == "infeasible"
    assert "within the bounds" in barred.message
    assert barred.certificate.witness @ (np.array(points).T * sides).T @ [0, 1] < 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_weights": [1, -1, 1, 1]}, "penalty_weights"),
        ({"penalty_weights": [1, 1]}, "penalty_weights"),
        ({"penalty": None, "kernel": "rbf"}, "kernel"),
        ({"lam": 0, "kernel": "rbf"}, "kernel"),
        ({"penalty": svmqp.GroupLasso([0, 1])}, "2 labels, and X has 4"),
        ({"penalty": svmqp.GroupLasso([0] * 4), "penalty_weights": [1, 2, 1, 1]}, "within each"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.SoftMargin(X, Y, **options)


def test_the_unsquared_norm_has_the_usual_hard_margin():
    y = np.sign(SIGNAL)
    usual = svmqp.solve(svmqp.HardMargin(X, y))
    unsquared = svmqp.solve(svmqp.HardMargin(X, y, penalty=svmqp.GroupLasso([0] * 4)))
    assert unsquared.status == "optimal"
    assert unsquared.objective == pytest.approx(np.linalg.norm(usual.w))
    assert unsquared.stats.methods == ("interior_point",)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("backend", ["auto", "interior_point"])
def test_a_free_category_whose_rows_are_all_in_one_class(loss, backend):
    """Its weight can grow at no cost, so its rows' multipliers must be exactly 0."""
    category = np.arange(80) % 4 == 0
    problem = svmqp.SoftMargin(
        np.column_stack([X, category]), (Y > 0) | category, loss=loss, penalty=None
    )
    assert svmqp.solve(problem, backend).status == "optimal"
