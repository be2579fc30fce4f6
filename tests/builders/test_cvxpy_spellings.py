"""Random cvxpy models, put together from atoms in many spellings, agree with Clarabel."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import svmqp


def slack(r, rules, cost, nonneg=False):
    s = cp.Variable(r.shape, nonneg=nonneg)
    rules += [s >= r] + [s >= 0] * (not nonneg)
    return cost(s)


def tube(r, rules, width):
    s = cp.Variable(r.shape)
    rules += [r <= width + s, -r <= width + s, s >= 0]
    return cp.sum(s)


def two_parts(r, rules):
    up, down = cp.Variable(r.shape, nonneg=True), cp.Variable(r.shape, nonneg=True)
    rules.append(r == up - down)
    return cp.sum(0.8 * up + 0.2 * down)


def named(r, rules):
    z = cp.Variable(r.shape)
    rules.append(z == r)
    return cp.sum_squares(z) + 1


def epigraph(f, rules):
    t = cp.Variable()
    rules.append(f <= t)
    return t


def tail_mean(r, rules):
    level = cp.Variable()
    return level + cp.sum(cp.pos(r - level)) / (0.23 * r.size)


LOSSES = [
    lambda r, _: cp.sum(cp.pos(r)),
    lambda r, _: cp.sum(cp.neg(r)) / 3,
    lambda r, _: cp.norm1(r),
    lambda r, _: cp.sum(cp.maximum(0.3 * r, -0.7 * r)),
    lambda r, _: cp.sum(cp.maximum(r, 2 * r - 1, -r)),
    lambda r, _: -cp.sum(cp.minimum(r, 0.5)),
    lambda r, _: cp.sum(cp.pos(cp.abs(r) - 0.3)),
    lambda r, _: cp.sum_squares(r),
    lambda r, _: cp.norm(r) ** 2,
    lambda r, _: cp.sum(cp.square(cp.pos(r))),
    lambda r, _: cp.sum_squares(cp.pos(cp.abs(r) - 0.2)),
    lambda r, _: cp.sum(cp.huber(r, 0.7)),
    lambda r, _: cp.sum(cp.huber(cp.pos(r))),
    lambda r, _: np.linspace(0, 2, r.size) @ cp.abs(r),
    lambda r, _: cp.norm(r, "inf"),
    lambda r, _: cp.sum_largest(r, 5),
    lambda r, _: sum(cp.abs(r[i]) for i in range(6)),
    lambda r, rules: slack(r, rules, cp.sum),
    lambda r, rules: slack(r, rules, cp.sum_squares, nonneg=True),
    lambda r, rules: slack(r, rules, lambda s: cp.sum(s + s**2)),
    lambda r, rules: tube(r, rules, 0.2),
    lambda r, rules: tube(r, rules, 0.0),
    two_parts,
    named,
    tail_mean,
]
SMOOTH = [
    lambda r, _: cp.sum(cp.logistic(r)),
    lambda r, _: cp.sum(cp.logistic(r) - cp.multiply(np.arange(r.size) % 2, r)),
    lambda r, _: cp.sum(cp.log_sum_exp(cp.vstack([0 * r, r]), axis=0)),
    lambda r, rules: epigraph(cp.sum(cp.logistic(-r)), rules),
]
PENALTIES = [
    lambda w, _: 0,
    lambda w, _: cp.norm1(w),
    lambda w, _: cp.norm1(w[1:] - 0.1),
    lambda w, _: cp.tv(w),
    lambda w, _: cp.norm(w, "inf"),
    lambda w, _: np.arange(w.size) @ w / 7 - 4,
    lambda w, rules: epigraph(cp.norm1(w), rules),
]
LIMITS = [
    lambda w: [],
    lambda w: [w >= 0],
    lambda w: [w <= 0.2, w[0] >= -0.1],
    lambda w: [cp.sum(w) == 1],
    lambda w: [cp.diff(w) >= 0.01],
    lambda w: [cp.norm1(w) <= 0.5],
    lambda w: [cp.abs(w - 0.1) <= 0.3],
    lambda w: [cp.max(w) <= 0.1, w[1] == -0.2],
]


def random_model(seed):
    """Every model has a ridge, so that its w is unique."""
    rng = np.random.default_rng(seed)
    n, d = [(25, 3), (130, 8)][seed % 2]

    def any_of(options):
        return options[rng.integers(len(options))]

    w = any_of([cp.Variable(d), cp.Variable((d, 1))[:, 0], cp.Variable(d + 1)[1:]])
    b = any_of([0, cp.Variable(), -2 * cp.Variable(1)])
    rules = any_of(LIMITS)(w)

    def residual():
        X, y = rng.standard_normal((n, d)), rng.choice([-1.0, 1.0], n)
        scores = any_of([X @ w, w @ X.T, sp.csr_array(X) @ w]) + b
        return any_of([1 - cp.multiply(y, scores), scores - rng.standard_normal(n)])

    kinds = [SMOOTH] if seed % 5 == 0 else [LOSSES] * rng.integers(1, 3)
    cost = sum(rng.uniform(0.2, 2) * any_of(each)(residual(), rules) for each in kinds)
    ridges = [cp.sum_squares(w), cp.quad_form(w, np.eye(d) + (seed % 5 > 0)), cp.sum((w - 1) ** 2)]
    cost += (
        any_of(ridges)
        + any_of(PENALTIES)(w, rules)
        + cp.sum_squares(b) * (seed % 3 > 0 or len(kinds) == 1) / 9
    )
    return cp.Problem(any_of([cp.Minimize(cost), cp.Maximize(-cost)]), rules), w


def least_lagrangian(model):
    """It is the optimum only if the duals are right. Staying near the answer keeps it bounded."""
    total = model.objective.expr * (1 if isinstance(model.objective, cp.Minimize) else -1)
    total += sum(cp.sum(cp.multiply(each.dual_value, each.expr)) for each in model.constraints)
    total += sum(cp.sum_squares(each - each.value) for each in model.variables())
    return cp.Problem(cp.Minimize(total)).solve("CLARABEL")


@pytest.mark.parametrize("seed", range(90))
def test_a_random_model_agrees_with_clarabel(seed):
    model, w = random_model(seed)
    value, theirs = model.solve("CLARABEL", accept_unknown=True), w.value
    solution = svmqp.solve(model)
    assert model.status == solution.status == "optimal"
    assert model.value == pytest.approx(value, rel=2e-6)
    assert w.value == pytest.approx(theirs, abs=5e-3)
    assert all(np.max(each.violation()) < 1e-9 for each in model.constraints)
    assert least_lagrangian(model) == pytest.approx(solution.objective, rel=1e-5)


X = np.random.default_rng(0).standard_normal((400, 4))
Y = np.sign(X[:, 0] + X[:, 1] ** 3)


@pytest.mark.parametrize("k", [0, 2, 3, 6, 7, 9, 10, 11, 12, 17, 18, 20, 21, 22, 23])
def test_the_slacks_of_a_loss_all_go(k):
    w, b, rules = cp.Variable(4), cp.Variable(), []
    cost = LOSSES[k](cp.multiply(Y, X[:, 1] ** 3 - X @ w - b), rules) + cp.norm1(w)
    program = svmqp.from_cvxpy(cp.Problem(cp.Minimize(cost), rules)).program
    assert (program.shape[1], program.intercept, program.mixed) == (4, True, False)
    assert program.linear is None and not program.constraints


def test_opposed_rows_are_seen_to_be_so_whatever_their_size():
    rows = np.vstack([X, X]) * np.logspace(-4, 0, 800)[:, None]
    cost = cp.sum(cp.pos(cp.abs(sp.csr_array(rows) @ cp.Variable(4) - np.tile(Y, 2)) - 0.3))
    assert svmqp.from_cvxpy(cp.Problem(cp.Minimize(cost))).shape[1] == 4


def test_the_textbook_svm_is_the_soft_margin():
    w, b, s = cp.Variable(4), cp.Variable(), cp.Variable(400)
    rules = [cp.multiply(Y, X @ w + b) >= 1 - s, s >= 0]
    svmqp.solve(cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 3 * cp.sum(s)), rules))
    native = svmqp.solve(svmqp.SoftMargin(X, Y, C=3))
    assert [*w.value, b.value] == pytest.approx([*native.w, native.b], abs=1e-9)
    assert rules[0].dual_value == pytest.approx(native.alpha, abs=1e-7)
    assert rules[1].dual_value == pytest.approx(3 - native.alpha, abs=1e-7)
    assert s.value == pytest.approx(native.kkt().slack, abs=1e-9)


def test_norms_of_a_matrixs_rows_are_a_group_lasso():
    W = cp.Variable((4, 2))
    cost = cp.sum_squares(X @ W - X[:, :2] ** 3) + 300 * cp.sum(cp.norm(W, 2, axis=1))
    model = cp.Problem(cp.Minimize(cost))
    assert model.solve("CLARABEL") == pytest.approx(model.solve(method="svmqp"), rel=1e-6)
    assert not W.value[2:].any() and W.value[:2].all()


@pytest.mark.parametrize("sense, value", [(cp.Minimize, -np.inf), (cp.Maximize, np.inf)])
def test_an_unbounded_model_says_so_in_cvxpys_words(sense, value):
    w = cp.Variable(2)
    model = cp.Problem(sense(w[0]), [cp.abs(w[0] - w[1]) <= 1])
    assert (model.solve(method="svmqp"), model.status) == (value, "unbounded")


def test_classes_that_overlap_make_a_hard_margin_infeasible():
    w, b = cp.Variable(4), cp.Variable()
    model = cp.Problem(cp.Minimize(cp.sum_squares(w)), [cp.multiply(Y, X @ w + b) >= 1])
    assert "constraints[0]" in svmqp.solve(model).message
    assert model.status == "infeasible"


def test_importing_the_two_packages_registers_the_method():
    code = "import cvxpy, svmqp; assert 'svmqp' in cvxpy.Problem.REGISTERED_SOLVE_METHODS"
    subprocess.run([sys.executable, "-c", code], check=True)
