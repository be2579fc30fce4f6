"""A cvxpy model is read as the problem that it states, or refused by name. It is never misread."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from svmqp.builders.forms import expected_hinge

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(3)
N, D = 24, 3
Y = np.tile([-1, 1], N // 2)
X = RNG.standard_normal((N, D)) + Y[:, None] * [1.0, -0.7, 0.1]
DATA = svmqp.Gaussians(X, std=RNG.uniform(0.1, 0.6, X.shape))
COSTS, ROW = RNG.uniform(0.5, 2, N), np.array([1.0, 2.0, -1.0])
TABLES = [
    X,
    sp.csr_array(X),
    DATA,
    svmqp.Gaussians(X, std=0.3),
    svmqp.Gaussians(X, var=RNG.random((N, 1))),
    svmqp.Gaussians(sp.csr_array(X), std=sp.csr_array(RNG.random(X.shape))),
    svmqp.Gaussians(X, cov=np.eye(D) + 0.5),
    svmqp.Gaussians(X, factor=RNG.normal(0, 0.3, (N, D, 2))),
]


def variables():
    w, b = cp.Variable(D, name="w"), cp.Variable(name="b")
    losses = svmqp.expected_hinge(w, b, DATA, Y)
    return SimpleNamespace(w=w, b=b, losses=losses, plain=cp.sum(losses) + cp.sum_squares(w))


def column(w):
    return cp.reshape(w, (D, 1), order="F")


def sliced(u):
    return u[:D], -u[D]


PLANES = [
    lambda: (cp.Variable(D), cp.Variable()),
    lambda: (cp.Variable(D), cp.Variable(1)),
    lambda: (cp.Variable(D), 0),
    lambda: (cp.Variable((D, 1))[:, 0], cp.Variable((1, 1))),
    lambda: (-2 * cp.Variable(D)[::-1], cp.Variable() / 3),
    lambda: (cp.hstack([cp.Variable() for _ in range(D)]), cp.Variable()),
    lambda: sliced(cp.Variable(D + 1)),
]
TOTALS = [
    cp.sum,
    cp.mean,
    lambda v: COSTS @ v,
    lambda v: v.T @ COSTS / N,
    lambda v: cp.sum(cp.multiply(v, COSTS)),
    lambda v: cp.sum(v / COSTS),
    lambda v: cp.sum(v[:7]) + 3 * cp.mean(v[5:]),
    lambda v: cp.mean(v[Y > 0]) + cp.mean(v[Y < 0]),
    lambda v: cp.sum(cp.hstack([v, v[::2]])),
    lambda v: cp.sum(cp.reshape(v, (6, 4), order="C") @ np.arange(4.0)),
    lambda v: cp.Parameter(N, nonneg=True, value=COSTS) @ v,
    lambda v: cp.sum(cp.cumsum(v)),
    lambda v: sum(v[i] for i in range(4)),
    lambda v: cp.sum(sp.csr_array(np.tri(2, N, 5)) @ v),
]
PENALTIES = [
    cp.sum_squares,
    cp.norm1,
    lambda w: cp.norm(w, 1),
    lambda w: cp.norm(w) ** 2,
    lambda w: cp.sum(cp.square(w)),
    lambda w: cp.sum(cp.abs(-w)),
    lambda w: cp.sum_squares(3 * w),
    lambda w: cp.norm1(w / 4),
    lambda w: cp.quad_over_lin(column(w), 5),
    lambda w: cp.quad_form(w, 2 * np.eye(D)),
    lambda w: cp.sum_squares(w[:1]) + cp.sum_squares(w[1:]),
    lambda w: cp.norm1(cp.hstack([w, w])),
]
SCALINGS = [
    lambda term: term,
    lambda term: 0.3 * term,
    lambda term: term / 7,
    lambda term: -(term * -2),
    lambda term: 3 * term - term,
    lambda term: cp.Parameter(nonneg=True, value=0.2) * term,
    lambda term: term / cp.sqrt(cp.Parameter(pos=True, value=9.0)),
]


def scaled(spellings):
    return st.tuples(st.sampled_from(SCALINGS), st.sampled_from(spellings))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(PLANES),
    st.lists(
        st.tuples(scaled(TOTALS), st.sampled_from(range(len(TABLES)))), min_size=1, max_size=2
    ),
    st.lists(scaled(PENALTIES), min_size=1, max_size=2),
    st.sampled_from(SCALINGS),
    st.booleans(),
)
def test_the_objectives_agree_at_random_points(plane, losses, penalties, whole, maximise):
    w, b = plane()
    terms = [scale(total(svmqp.expected_hinge(w, b, TABLES[k], Y))) for (scale, total), k in losses]
    terms += [scale(penalty(w)) for scale, penalty in penalties]
    total = whole(sum(terms[::-1] if maximise else terms))
    model = cp.Problem(cp.Maximize(-total) if maximise else cp.Minimize(total))
    problem = svmqp.from_cvxpy(model)
    assert all(variable.value is None for variable in model.variables())
    for _ in range(2):
        for variable in model.variables():
            variable.value = RNG.standard_normal(variable.shape)
        found = problem.objective(w.value, getattr(b, "value", b))
        assert found == pytest.approx(float(total.value), rel=1e-11)


CONSTRAINTS = {
    "bound": lambda w: [w >= 0],
    "bounds": lambda w: [w <= [0.2, np.inf, 1], -2 * w[1] <= 0.1],
    "twice": lambda w: [w[0] <= 0.4, w[0] <= 0.2],
    "fixed": lambda w: [w[2] == 0.3],
    "equality": lambda w: [ROW @ w == 0.5],
    "reversed": lambda w: [cp.Constant(0.5) == ROW @ w],
    "band": lambda w: [ROW @ w >= 0.2, ROW @ w <= 1],
    "monotone": lambda w: [cp.diff(w) >= 0],
    "running sum": lambda w: [cp.cumsum(w) <= 0.1],
    "matrix": lambda w: [column(w) @ np.array([[1.0, -3.0]]) <= np.arange(1, 7).reshape(3, 2) / 9],
    "parameter": lambda w: [cp.Parameter(D, value=ROW) @ w >= cp.Parameter(value=0.7)],
    "cones": lambda w: [cp.NonNeg(w[1] + w[2]), cp.Zero(w[0] - w[2] - 0.1)],
}


@pytest.mark.parametrize("case", CONSTRAINTS)
def test_constraints_and_their_duals_are_those_of_plain_solve(case):
    w, b = cp.Variable(D), cp.Variable()
    objective = 2 * cp.sum(svmqp.expected_hinge(w, b, X, Y)) + 3 * cp.sum_squares(w)
    model = cp.Problem(cp.Minimize(objective), CONSTRAINTS[case](w))
    found = []
    for how in ({"method": "svmqp", "tol": 1e-10}, {"solver": "CLARABEL"}):
        value = model.solve(**how)
        found.append(
            np.hstack([value, w.value, *(np.ravel(c.dual_value) for c in model.constraints)])
        )
    assert found[0] == pytest.approx(found[1], rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    "declared", [{"nonneg": True}, {"nonpos": True}, {"bounds": [np.array([0, -np.inf, 0.2]), 0.3]}]
)
def test_a_variables_own_bounds_hold(declared):
    w = cp.Variable(D, **declared)
    objective = cp.sum(svmqp.expected_hinge(-w, cp.Variable(), X, Y)) + cp.norm1(w)
    model = cp.Problem(cp.Minimize(objective))
    assert model.solve(method="svmqp") == pytest.approx(model.solve("CLARABEL"), rel=2e-6)


@pytest.mark.parametrize("backend", ["auto", "projected_gradient"])
def test_solve_writes_the_answer_back_and_never_expands_the_atom(backend, monkeypatch):
    v, lam = variables(), cp.Parameter(nonneg=True)
    model = cp.Problem(cp.Minimize(5 * (cp.mean(v.losses) + lam * cp.norm1(v.w))))
    for lam.value in (0.01, 0.2):
        plain = model.solve()
        with monkeypatch.context() as patch:
            patch.delattr(expected_hinge, "gaussian_hinge")
            solution = svmqp.solve(model, backend)
            assert (model.status, solution.status) == ("optimal", "optimal")
            assert [*v.w.value, v.b.value] == [*solution.w, solution.b]
            assert model.value == pytest.approx(solution.objective, rel=1e-12)
            assert model.solve(method="svmqp", backend=backend) == model.value
        assert solution.certificate.lower <= plain <= 1.001 * solution.objective
    assert v.w.value[2] == 0


def test_a_solve_that_is_cut_short_says_so_in_cvxpys_words():
    model = cp.Problem(cp.Minimize(variables().plain))
    with pytest.warns(svmqp.ConvergenceWarning, match="max_iter"):
        model.solve(method="svmqp", max_iter=1)
    assert model.status == "optimal_inaccurate"


def test_cvxpys_own_keywords_are_taken_or_explained():
    model = cp.Problem(cp.Minimize(variables().plain))
    assert model.solve(method="svmqp", warm_start=True) == model.solve(method="svmqp")
    with pytest.raises(svmqp.InputError, match="takes backend="):
        model.solve(method="svmqp", solver="SCS")


def test_compare_and_certify_take_a_model_and_leave_it_alone():
    v = variables()
    model = cp.Problem(cp.Minimize(3 * v.plain))
    comparison = svmqp.compare(model, ["newton", "cvxpy"])
    assert v.w.value is None and "newton" in svmqp.backends(model)
    assert comparison.to_frame().objective.tolist() == pytest.approx([model.solve()] * 2, rel=1e-3)
    assert svmqp.certify(model, v.w.value, v.b.value).upper == pytest.approx(model.value)


def test_a_problem_comes_back_from_its_own_cvxpy_form():
    data = svmqp.Gaussians(pd.DataFrame(X, columns=list("abc")), std=0.2)
    options = {"lam": 0.1, "penalty": svmqp.ElasticNet(0.3), "bounds": (0, None)}
    problem = svmqp.ExpectedHinge(data, np.where(Y > 0, "yes", "no"), **options)
    again = svmqp.from_cvxpy(problem.to_cvxpy()[0])
    assert str(again) == str(problem)
    assert again.classes.tolist() == ["no", "yes"] and again.data.feature_names == ("a", "b", "c")


def other_loss(w, b):
    return cp.sum(svmqp.expected_hinge(w, b, DATA, Y))


REFUSED = {
    "norm of w.*other kinds": lambda v: v.plain + cp.norm(v.w),
    "power of w, in the objective": lambda v: v.plain + cp.sum(v.w**4),
    "exp of b": lambda v: v.plain + cp.exp(v.b),
    "exp of a variable of shape \\(2,\\)": lambda v: cp.sum(cp.exp(cp.Variable(2))),
    "expected_hinge of w, b.*be limited": lambda v: v.plain + cp.max(v.losses),
    "logistic of b.*be limited": lambda v: (v.b, cp.logistic(v.b) <= 1),
    "gaussian_hinge": lambda v: v.plain + svmqp.gaussian_hinge(v.b, 1),
    "a product of w": lambda v: v.plain + v.w @ v.w,
    "convex": lambda v: v.plain - cp.norm1(v.w),
    "norm of w.*negative weight": lambda v: cp.norm1(v.w) - cp.norm(v.w),
    "norm of w.*be squared": lambda v: cp.norm(X @ v.w - Y),
    "take norm of w: ": lambda v: cp.norm(np.ones((400, D + 2)) @ cp.Variable(D + 2, name="w") - 1),
    "same in every": lambda v: v.plain + other_loss(v.w, -v.b),
    "must be variables": lambda v: other_loss(v.w, 1) + cp.norm1(v.w),
    "w and b must be": lambda v: other_loss(v.w, v.w[0]) + cp.norm1(v.w),
    "declared integer": lambda v: other_loss(v.w, cp.Variable(integer=True)) + cp.norm1(v.w),
    "sum_squares of w, in constraints\\[0\\]": lambda v: (v.plain, cp.sum_squares(v.w) <= 1),
    "SOC of w": lambda v: (v.plain, cp.SOC(v.w[0], v.w[1:])),
    "square inside|maximum of b": lambda v: cp.maximum(v.b**2, 1),
}


@pytest.mark.parametrize("name", REFUSED)
def test_anything_else_is_refused_by_name(name):
    stated = REFUSED[name](variables())
    objective, *constraints = stated if isinstance(stated, tuple) else [stated]
    with pytest.raises(svmqp.InputError, match=rf"({name}).*Plain model\.solve\(\)"):
        svmqp.from_cvxpy(cp.Problem(cp.Minimize(objective), constraints))


BESIDE = {
    "a linear term": lambda v: (v.plain + v.w[0] + 2,),
    "a penalty on b": lambda v: (v.plain + cp.square(v.b),),
    "free weights": lambda v: (cp.sum(v.losses) + cp.norm1(v.w[:2]),),
    "no penalty": lambda v: (cp.sum(v.losses),),
    "a limit on b": lambda v: (v.plain, v.b >= 1),
    "a ball": lambda v: (v.plain, cp.norm1(v.w) <= 1),
    "a norm": lambda v: (cp.sum(v.losses) + cp.norm(v.w),),
    "a fused penalty": lambda v: (v.plain + cp.norm1(cp.diff(v.w)),),
    "a shifted penalty": lambda v: (v.plain + cp.norm1(v.w - 1),),
    "the largest weight": lambda v: (v.plain + cp.norm(v.w, "inf"),),
}


@pytest.mark.parametrize("case", BESIDE)
def test_the_expected_hinge_goes_beside_other_terms(case):
    v = variables()
    v.losses = svmqp.expected_hinge(v.w, v.b, DATA, Y, planes=256)
    v.plain = cp.sum(v.losses) + cp.sum_squares(v.w)
    objective, *constraints = BESIDE[case](v)
    model = cp.Problem(cp.Minimize(objective), constraints)
    planes = model.solve("CLARABEL")
    solution = svmqp.solve(model)
    assert solution.certificate.lower <= planes + 1e-7
    assert (model.status, model.value) == ("optimal", pytest.approx(planes, rel=1e-4))


def test_a_parameter_without_a_value_is_named():
    v, lam = variables(), cp.Parameter(nonneg=True, name="lam")
    with pytest.raises(svmqp.InputError, match="Parameter lam has no value"):
        svmqp.solve(cp.Problem(cp.Minimize(v.plain + lam * cp.norm1(v.w))))


@pytest.mark.parametrize("second", [lambda w: w[0] <= -1, lambda w: cp.sum(w) <= -1])
def test_constraints_that_no_w_meets_are_named(second):
    v = variables()
    model = cp.Problem(cp.Minimize(v.plain), [v.w >= 0, v.b <= 9, second(v.w)])
    assert "constraints[0], constraints[2]." in svmqp.solve(model).message
    assert (model.status, model.value, v.w.value) == ("infeasible", np.inf, None)


def test_a_lone_label_1_is_not_taken_for_the_positive_class_beside_2():
    v = variables()
    ones = svmqp.expected_hinge(v.w, v.b, X[:2], [1, 1])
    twos = svmqp.expected_hinge(v.w, v.b, X[2:4], [2, 2], classes=(1, 2))
    with pytest.raises(svmqp.InputError, match="same classes="):
        svmqp.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(ones + twos) + cp.norm1(v.w))))
