"""The solvers that the speed benchmark is measured against. Each gives (w, b)."""

import warnings
from functools import partial

import cvxopt
import numpy as np
import scipy.sparse as sp
from rehline import plq_Ridge_Classifier
from scipy.optimize import minimize
from scipy.special import ndtr
from sklearn.svm import LinearSVC

import svmqp
from problems.benchmarks.measuring import best_of


def linear_svc(X, y, C, **options):
    return fitted(LinearSVC(loss="hinge", C=C, random_state=0, **options), X, y)


def rehline(X, y, C, **options):
    return fitted(plq_Ridge_Classifier(loss={"name": "svm"}, C=C, **options), X, y)


def fitted(estimator, X, y):
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(X, y)
    return np.ravel(estimator.coef_), float(np.ravel(estimator.intercept_)[0])


def hinge_peer(X, y, C, converge):
    """The faster of LinearSVC and ReHLine: (name, its job, excess over its own optimum).

    Both penalise the intercept, so their optimum is that of X with a column of ones. With
    `converge`, each gets the loosest tolerance that comes within 1e-6 of it.
    """
    ones = np.ones((len(y), 1))
    widened = sp.hstack([X, ones], format="csr") if sp.issparse(X) else np.hstack([X, ones])
    theirs = svmqp.SoftMargin(widened, y, C=C, fit_intercept=False)
    optimum = svmqp.solve(theirs, tol=1e-8).objective
    peers = {"LinearSVC": (linear_svc, X)}
    if np.prod(X.shape) < 1e8:  # ReHLine takes dense rows only
        peers["ReHLine"] = rehline, X.toarray() if sp.issparse(X) else X
    ladder = [{"tol": 10.0**-k, "max_iter": 100_000} for k in range(1, 9)] if converge else [{}]
    results = []
    for name, (fit, rows) in peers.items():
        for options in ladder:
            job = partial(fit, rows, y, C, **options)
            seconds, plane = best_of(3, job)
            excess = theirs.objective(np.append(*plane)) / optimum - 1
            if excess <= 1e-6 or seconds > 20:
                break
        results.append((converge and excess > 1e-6, seconds, name, job, excess))
    return min(results)[2:]


def cvxopt_primal(arguments):
    u = np.ravel(cvxopt.solvers.qp(**arguments, options={"show_progress": False})["x"])
    return u[1:], u[0]


def lbfgs(X, V, y, good_enough):
    """The expected hinge at C = 1, stopped as soon as its objective is `good_enough`."""

    def value_and_gradient(u):
        w = u[:-1]
        m, s = 1 - y * (X @ w + u[-1]), np.sqrt(V @ (w * w)) + 1e-100
        z = m / s
        a, phi = ndtr(z), np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
        by_w = w - (a * y) @ X + ((phi / s) @ V) * w
        return 0.5 * w @ w + m @ a + s @ phi, np.append(by_w, -a @ y)

    def stop(intermediate_result):
        if intermediate_result.fun <= good_enough:
            raise StopIteration

    start, limits = np.zeros(X.shape[1] + 1), {"ftol": 0, "gtol": 0}
    u = minimize(
        value_and_gradient, start, jac=True, method="L-BFGS-B", callback=stop, options=limits
    ).x
    return u[:-1], u[-1]
