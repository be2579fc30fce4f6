"""A user's own loss and penalty: solved and proved if they are sound, and refused if not."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint
from sklearn.linear_model import LogisticRegression

import svmqp
from problems.benchmarks.workloads import error_bars, tall
from svmqp.estimators import SVMClassifier, SVMRegressor, SVMRegressorCV
from svmqp.program.evaluation import evaluate
from tests.oracles.own_parts import Logistic, PairLasso, TwoKinks

X, y = tall(80, 6)
DATA = svmqp.Gaussians(X, std=error_bars(X))
LIMITS = [
    {},
    {"bounds": (-0.3, [0, 0, 0, None, None, None])},
    {"constraints": [LinearConstraint(np.ones(6), 1, 1)]},
]


def test_the_logistic_loss_is_scikit_learns():
    theirs = LogisticRegression(C=0.5, tol=1e-10).fit(X, y)
    for backend in ("auto", "projected_gradient"):
        ours = svmqp.solve(svmqp.SoftMargin(X, y, C=0.5, loss=Logistic()), backend, tol=1e-10)
        assert_allclose([*ours.w, ours.b], [*theirs.coef_[0], *theirs.intercept_], atol=1e-4)


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", Logistic(), TwoKinks()])
def test_the_optimum_is_cvxpys(loss, limits):
    problem = svmqp.SoftMargin(X, y, C=0.2, loss=loss, penalty=PairLasso(), **limits)
    optimum = problem.to_cvxpy()[0].solve("CLARABEL")
    assert svmqp.solve(problem).objective == pytest.approx(optimum, rel=2e-6)
    assert svmqp.solve(problem, "projected_gradient", tol=1e-3).certificate.lower <= optimum


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("loss", ["squared_hinge", Logistic(), TwoKinks()])
def test_with_errors_no_nearby_point_is_below_the_bound(loss, limits):
    problem = svmqp.ExpectedHinge(DATA, y, C=0.2, loss=loss, penalty=PairLasso(), **limits)
    solution, other = svmqp.solve(problem), svmqp.solve(problem, "projected_gradient", tol=1e-3)
    assert solution.certificate.lower <= other.objective
    assert other.certificate.lower <= solution.objective
    assert problem.objective(solution.w, solution.b) == pytest.approx(solution.objective)


def test_a_group_that_the_penalty_removes_is_exactly_zero():
    labels = X[:, 0] + X[:, 1] > 0
    solution = svmqp.solve(svmqp.SoftMargin(X, labels, C=0.1, loss=Logistic(), penalty=PairLasso()))
    assert solution.w[:2].all() and not solution.w[2:].any()


@pytest.mark.parametrize(
    "problem",
    [
        svmqp.HardMargin(X, X[:, 0] > 0.2, penalty=PairLasso()),
        svmqp.Regression(X, 100 * X[:, 0] + y, loss=svmqp.Quantile(0.9), penalty=PairLasso()),
        svmqp.Regression(X, 3 * X[:, 0] + y, loss=Logistic()),
        svmqp.ChanceConstrained(DATA, y, penalty=PairLasso()),
    ],
)
def test_other_problems_take_them_too(problem):
    optimum = problem.to_cvxpy()[0].solve("CLARABEL")
    assert svmqp.solve(problem).objective == pytest.approx(optimum, rel=2e-6)


def changed(kind, **methods):
    return type("Faulty", (kind,), methods)()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"value": lambda _, m: np.logaddexp(0, m - 1) - 1}, "is negative"),
        ({"slope": lambda _, m: -np.ones_like(m)}, "negative slope"),
        ({"slope": lambda _, m: np.exp(-m * m)}, "not convex"),
        ({"value": lambda _, m: 2 * np.logaddexp(0, m - 1)}, "not the derivative"),
        ({"value": lambda _, m: 1.0}, "float array"),
        ({"value": lambda _, m: np.maximum(m, 0, out=m)}, "must not change m"),
        ({"value": lambda _, m: np.exp(m**3)}, "no finite value"),
    ],
)
def test_an_unsound_loss_is_refused(methods, message):
    with pytest.raises(svmqp.InputError, match=f"Faulty.*{message}"):
        svmqp.SoftMargin(X, y, loss=changed(Logistic, **methods))


def test_a_kink_that_is_not_listed_is_located():
    with pytest.raises(svmqp.InputError, match="jumps at m = 1; list that"):
        svmqp.SoftMargin(X, y, loss=changed(TwoKinks, kinks=(0.0,)))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"value": lambda _, w: 1 + w @ w}, "not 0 at w = 0"),
        ({"prox": lambda _, v, step: v / (1 + step)}, "prox does not minimise"),
        ({"prox": lambda _, v, step: v[1:]}, r"shape \(6,\)"),
        ({"conjugate": lambda _, v, ceiling: 0.0}, "conjugate that is below"),
        ({"conjugate": lambda _, v, ceiling: None}, "one number"),
    ],
)
def test_an_unsound_penalty_is_refused(methods, message):
    with pytest.raises(svmqp.InputError, match=f"Faulty.*{message}"):
        svmqp.SoftMargin(X, y, penalty=changed(PairLasso, **methods))


def test_bounds_that_cross_raise():
    """A loss whose planes lie above it passes the checks, which never see the planes."""

    def plane(self, a, m, s):
        found = Logistic.plane(self, a, m, s)
        return found._replace(k=found.k - 0.1)

    with pytest.raises(svmqp.SvmqpError, match="lower bound"):
        svmqp.solve(svmqp.SoftMargin(X, y, loss=changed(Logistic, plane=plane)))


def doubled_value(self, w):
    return 2 * svmqp.ElasticNet.value(self, w)


def with_own_prox(self):
    svmqp.ElasticNet.__init__(self)
    self.prox = lambda v, step: v


class Steeper:
    value = doubled_value


@pytest.mark.parametrize(
    ("bases", "methods", "message"),
    [
        ((svmqp.ElasticNet,), {"_shrunk": lambda _, v, step: v}, "_shrunk.*ElasticNet"),
        ((svmqp.ElasticNet,), {"expression": lambda _, w: 0}, "expression"),
        ((Steeper, svmqp.ElasticNet), {"maximiser": lambda _, v: v}, "maximiser"),
        ((PairLasso,), {"norms": svmqp.ElasticNet().norms}, "norms.*Penalty"),
    ],
)
def test_a_penalty_whose_methods_would_be_ignored_is_refused(bases, methods, message):
    penalty = type("Faulty", bases, methods)()
    with pytest.raises(svmqp.InputError, match=f"Faulty defines {message}"):
        svmqp.SoftMargin(X, y, penalty=penalty)
    with pytest.raises(svmqp.InputError, match=f"Faulty defines {message}"):
        SVMClassifier(penalty=penalty).fit(X, np.arange(len(X)) % 3)


@pytest.mark.parametrize("name", ["value", "expression", "side", "tube", "costs"])
@pytest.mark.parametrize("kind", [svmqp.Huber, svmqp.Quantile, svmqp.EpsilonInsensitive])
def test_a_regression_loss_may_not_be_redefined(kind, name):
    loss = type("Faulty", (kind,), {name: lambda _, m: m})(0.5)
    with pytest.raises(svmqp.InputError, match=f"Faulty defines {name}.*svmqp.Loss"):
        svmqp.Regression(X, y, loss=loss)
    with pytest.raises(svmqp.InputError, match=f"Faulty defines {name}"):
        SVMRegressor(loss=loss).fit(X, y)


@pytest.mark.parametrize("name", ["hinge", "squared_hinge"])
def test_the_loss_of_a_problem_may_not_be_redefined(name):
    loss = svmqp.SoftMargin(X, y, loss=name).loss
    faulty = type("Faulty", (type(loss),), {"slope": Logistic.slope})(**vars(loss))
    with pytest.raises(svmqp.InputError, match="Faulty defines slope"):
        svmqp.SoftMargin(X, y, loss=faulty)


def test_a_subclass_that_keeps_the_mathematics_is_its_parent():
    class Mostly(svmqp.ElasticNet):
        name = "mostly L1"

        def __init__(self):
            super().__init__(0.9)

    class Upper(svmqp.Quantile):
        def formula(self, r):
            return f"pinball({r})"

    ours = svmqp.Regression(X, y, loss=Upper(0.8), penalty=Mostly())
    plain = svmqp.Regression(X, y, loss=svmqp.Quantile(0.8), penalty=svmqp.ElasticNet(0.9))
    assert svmqp.solve(ours).objective == svmqp.solve(plain).objective


@pytest.mark.parametrize(
    ("bases", "methods"),
    [
        ((svmqp.ElasticNet,), {"value": doubled_value}),
        ((svmqp.ElasticNet,), {"value": lambda _, w: 0.0}),
        ((svmqp.ElasticNet,), {"__init__": with_own_prox}),
        ((Steeper, svmqp.ElasticNet), {}),
    ],
)
def test_an_elastic_net_whose_methods_disagree_is_refused(bases, methods):
    penalty = type("Faulty", bases, methods)()
    with pytest.raises(svmqp.InputError, match=r"Faulty.*prox does not minimise"):
        svmqp.SoftMargin(X, y, penalty=penalty)
    with pytest.raises(svmqp.InputError, match=r"Faulty.*prox does not minimise"):
        SVMRegressorCV(penalty=penalty).fit(X, X[:, 0] + y)


class Doubled(Steeper, svmqp.ElasticNet):
    def prox(self, v, step):
        return super().prox(v, 2 * step)

    def conjugate(self, v, ceiling):
        return 2 * super().conjugate(v / 2, ceiling / 2)


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_a_redefined_elastic_net_is_solved_by_its_own_methods(ratio, limits):
    plain = svmqp.SoftMargin(X, y, C=0.5, penalty=svmqp.ElasticNet(ratio), **limits)
    ours = svmqp.SoftMargin(X, y, C=1, penalty=Doubled(ratio), **limits)
    assert svmqp.solve(ours).objective == pytest.approx(2 * svmqp.solve(plain).objective, rel=2e-6)


def test_a_redefined_elastic_net_is_not_its_parent_in_a_batch():
    labels = np.digitize(X[:, 0], [-0.5, 0.5])
    ours = SVMClassifier(penalty=Doubled(0), C=1).fit(X, labels)
    assert_allclose(ours.coef_, SVMClassifier(C=0.5).fit(X, labels).coef_, atol=1e-2)


def test_a_redefined_elastic_net_needs_its_own_expression():
    with pytest.raises(svmqp.InputError, match="Doubled needs a method expression"):
        svmqp.SoftMargin(X, y, penalty=Doubled()).to_cvxpy()
    stated = changed(Doubled, expression=lambda self, w: 2 * Doubled.expression(self, w))
    problem = svmqp.SoftMargin(X, y, penalty=stated)
    optimum = problem.to_cvxpy()[0].solve("CLARABEL")
    assert svmqp.solve(problem).objective == pytest.approx(optimum, rel=2e-6)


def test_a_row_without_weight_may_overflow_its_loss():
    loss = changed(Logistic, value=lambda _, m: np.exp(m / 9), slope=lambda _, m: np.exp(m / 9) / 9)
    far = np.vstack([-1e6 * y[0] * np.ones(6), X[1:]])
    weight = np.arange(len(y)) > 0
    found = []
    for rows in (X, far):
        program = svmqp.SoftMargin(rows, y, sample_weight=1.0 * weight).program
        with np.errstate(all="ignore"):
            here = evaluate(replace(program, loss=loss), np.ones(7), 0.0)
        found.append([here.value, here.bias, *here.gradient])
    assert_allclose(*found)
