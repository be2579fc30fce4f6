"""Least squares, the lasso and logistic regression, against the fastest peer for each.

python -m problems.benchmarks.linear_models [tall_tables] [wide_tables] [sparse_text]

Our time includes building the problem. A peer gets the loosest tolerance that brings it within 1e-6
of its optimum.
"""

import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from problems.benchmarks.measuring import (
    built_and_proved,
    duration,
    heading,
    in_turns,
    once,
    row,
    run_parts,
)
from problems.benchmarks.peers import fitted
from problems.benchmarks.workloads import tall, target_of, text, wide
from svmqp import Regression, SoftMargin, solve

COLUMNS = "Ours", "Peer", "Its time", "Its excess", "Times faster"
TOLERANCES = [lead * 10.0**-k for k in range(1, 9) for lead in (1, 0.3)]


def compared(work, build, peer, fit, **theirs):
    """`fit(tol)` gives the peer's (w, b), for the problem `build(**theirs)`."""
    problem = build(**theirs)
    optimum = solve(problem, tol=1e-8).objective
    for tol in TOLERANCES:
        excess = problem.objective(*fit(tol)) / optimum - 1
        if excess <= 1e-6:
            break
    ours, its = in_turns(partial(once, built_and_proved, build), partial(once, fit, tol))
    row(work, duration(ours), peer, duration(its), f"{max(excess, 0):.0e}", f"**{its / ours:.2g}**")


def by(kind, X, y, **options):
    return lambda tol: fitted(kind(tol=tol, **options), X, y)


def lasso(work, X, target, share, peer, kind, **options):
    """At this share of the least λ that removes every weight."""
    lam = share * np.abs((target - target.mean()) @ X).max() / len(X)
    build = partial(Regression, X, target, loss="squared", penalty="l1", lam=lam)
    compared(work, build, peer, by(kind, X, target, alpha=lam, **options))


def tall_tables():
    heading("`tall(200_000, 50)`", *COLUMNS)
    X, y = tall(200_000, 50)
    target = target_of(X)
    build = partial(Regression, X, target, loss="squared")
    compared("Ridge", build, "`Ridge`", by(Ridge, X, target))
    lasso("Lasso", X, target, 0.01, "`Lasso(precompute=True)`", Lasso, precompute=True)
    fit = by(LogisticRegression, X, y, solver="newton-cholesky")
    compared("Logistic", partial(SoftMargin, X, y, loss="logistic"), "`newton-cholesky`", fit)


def wide_tables():
    """`LinearSVC` penalises its intercept, so it is given none."""
    import celer

    heading("`wide(200, 20_000)`", *COLUMNS)
    X, target = wide()
    for share in (0.1, 0.01):
        lasso(f"Lasso at {share} of the largest λ", X, target, share, "celer", celer.Lasso)
    y = np.sign(target)
    build = partial(SoftMargin, X, y, C=0.1, loss="squared_hinge", penalty="l1")
    fit = by(LinearSVC, X, y, C=0.1, penalty="l1", fit_intercept=False, random_state=0)
    compared("Squared hinge with L1, C = 0.1", build, "`LinearSVC`", fit, fit_intercept=False)


def sparse_text():
    """LIBLINEAR fits no intercept, and converting its rows is not charged to it."""
    from liblinear.liblinearutil import problem, train

    heading("`text(20_000, 30_000)`", *COLUMNS)
    X, y = text(20_000, 30_000)
    rows = problem(y, X)

    def fit(tol):
        model = train(rows, f"-s 7 -c 10 -e {tol} -q")
        return np.ctypeslib.as_array(model.w, (X.shape[1],)) * model.get_labels()[0], 0.0

    build = partial(SoftMargin, X, y, C=10, loss="logistic")
    compared("Logistic, C = 10", build, "LIBLINEAR's dual", fit, fit_intercept=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(tall_tables, wide_tables, sparse_text)
