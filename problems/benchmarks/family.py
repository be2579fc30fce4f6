"""Each loss, penalty and constraint against the peer that is made for it.

python -m problems.benchmarks.family [classifiers] [regressions] [cvxpy_model] [against_plain]
"""

import warnings
from functools import cache, partial

import cvxpy as cp
import numpy as np
from rehline import plq_ElasticNet_Classifier, plq_Ridge_Classifier, plq_Ridge_Regressor
from scipy.optimize import LinearConstraint
from sklearn.linear_model import HuberRegressor
from sklearn.svm import LinearSVC, LinearSVR

import svmqp
from problems.benchmarks.measuring import (
    best_of,
    built_and_proved,
    duration,
    heading,
    in_turns,
    once,
    row,
    run_parts,
)
from problems.benchmarks.peers import fitted
from problems.benchmarks.workloads import error_bars, tall, target_of

COLUMNS = "Ours", "Peer", "Its time", "Its excess", "Times faster"


@cache
def table():
    X, y = tall(200_000, 50)
    return X, y, target_of(X)


def compared(work, build, peer, job):
    """`job` gives the peer's (w, b). Its excess is in our objective, whose intercept is free."""
    built_and_proved(build)
    ours, solution = best_of(7, built_and_proved, build)
    theirs, plane = best_of(3, job)
    excess = max(solution.problem.objective(*plane) / solution.objective - 1, 0)
    row(work, duration(ours), peer, duration(theirs), f"{excess:.0e}", f"**{theirs / ours:.3g}**")


def by_clarabel(problem):
    stated, w, b = problem.to_cvxpy()
    stated.solve("CLARABEL")
    return w.value, float(b.value)


def by_liblinear(X, y):
    """Its faster solver for this loss, on two cores. Converting the rows is not charged to it."""
    from liblinear.liblinearutil import problem, train

    rows = problem(y, X)

    def job():
        model = train(rows, "-s 2 -B 1 -m 2 -q")
        return tuple(np.multiply(part, model.get_labels()[0]) for part in model.get_decfun())

    return job


def nonnegative_by_rehline(X, y):
    """Its own "nonnegative" would bind the intercept too."""
    d = X.shape[1]
    on_w = [{"name": "custom", "A": np.eye(d, d + 1), "b": np.zeros(d)}]
    estimator = plq_Ridge_Classifier({"name": "svm"}, on_w, fit_intercept=False)
    u, _ = fitted(estimator, np.column_stack([X, np.ones(len(X))]), y)
    return np.maximum(u[:-1], 0), u[-1]


def classifiers():
    heading("Classifier", *COLUMNS)
    X, y, _ = table()
    soft, hinge = partial(svmqp.SoftMargin, X, y), {"name": "svm"}
    net = plq_ElasticNet_Classifier(hinge, l1_ratio=0.5)
    build = partial(soft, penalty=svmqp.ElasticNet(0.5))
    compared("Hinge, elastic net", build, "ReHLine", partial(fitted, net, X, y))
    job = partial(nonnegative_by_rehline, X, y)
    compared("Hinge, w ≥ 0", partial(soft, bounds=(0, None)), "ReHLine", job)
    build = partial(svmqp.SoftMargin, X[:20_000], y[:20_000], penalty="l1")
    compared("Hinge, L1, 20,000 rows", build, "Clarabel", lambda: by_clarabel(build()))
    squared = partial(soft, loss="squared_hinge")
    compared("Squared hinge", squared, "LIBLINEAR, two cores", by_liblinear(X, y))
    job = partial(fitted, LinearSVC(penalty="l1", random_state=0), X, y)
    compared("Squared hinge, L1", partial(squared, penalty="l1"), "`LinearSVC`", job)


def regressions():
    heading("Regression", *COLUMNS)
    X, _, target = table()
    for work, loss, peer, estimator in [
        ("Huber", svmqp.Huber(1.35), "`HuberRegressor`", HuberRegressor()),
        (
            "Quantile",
            svmqp.Quantile(0.9),
            "ReHLine",
            plq_Ridge_Regressor({"name": "QR", "qt": 0.9}),
        ),
        ("ε-insensitive", svmqp.EpsilonInsensitive(0.1), "`LinearSVR`", LinearSVR(epsilon=0.1)),
    ]:
        build = partial(svmqp.Regression, X, target, loss=loss)
        compared(work, build, peer, partial(fitted, estimator, X, target))


def cvxpy_model():
    heading("The atom with L1, 5,000 rows", "Time", "Objective")
    X, y = tall(5000, 50)
    data = svmqp.Gaussians(X, std=error_bars(X))

    def stated(**options):
        w, b = cp.Variable(50), cp.Variable()
        loss = cp.mean(svmqp.expected_hinge(w, b, data, y, **options))
        return cp.Problem(cp.Minimize(loss + 0.01 * cp.norm1(w)))

    for name, job in {
        '`.solve(method="svmqp")`': lambda: stated().solve(method="svmqp"),
        '`solve(model, "projected_gradient")`': lambda: (
            svmqp.solve(stated(), "projected_gradient").objective
        ),
        "`.solve()`, with only `planes=32`": lambda: stated(planes=32).solve(),
    }.items():
        seconds, objective = best_of(5, job)
        row(name, duration(seconds), f"{objective:.7f}")


def against_plain():
    heading("Member", "L2", "Elastic net", "L1", "w ≥ 0", "One equality")
    X, y, target = table()
    data, plain = svmqp.Gaussians(X, std=error_bars(X)), partial(svmqp.SoftMargin, X, y)
    variants = [
        {},
        {"penalty": svmqp.ElasticNet(0.5)},
        {"penalty": "l1"},
        {"bounds": (0, None)},
        {"constraints": LinearConstraint(np.ones(50), 0, 0)},
    ]
    for name, member in {
        "Hinge": plain,
        "Squared hinge": partial(plain, loss="squared_hinge"),
        "Expected hinge": partial(svmqp.ExpectedHinge, data, y),
        "Chance constraint": partial(svmqp.ChanceConstrained, data, y),
        "ε-insensitive": partial(svmqp.Regression, X, target),
        "Quantile": partial(svmqp.Regression, X, target, loss=svmqp.Quantile(0.9)),
        "Huber": partial(svmqp.Regression, X, target, loss=svmqp.Huber(1.35)),
        "Expected ε-insensitive": partial(svmqp.ExpectedRegression, data, target),
    }.items():
        builds = [plain, *(partial(member, **variant) for variant in variants)]
        floor, *times = in_turns(*(partial(once, built_and_proved, build) for build in builds))
        row(name, *(f"{seconds / floor:.1f}" for seconds in times))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(classifiers, regressions, cvxpy_model, against_plain)
