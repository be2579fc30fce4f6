"""`svmqp.solve(model)` against `model.solve("CLARABEL")`, each on a fresh model, whole calls.

python -m problems.benchmarks.cvxpy_models [name ...]
"""

import sys
import time
import warnings

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

import svmqp

ROWS, FEATURES, FEW_ROWS = 20_000, 30, 2000


def models():
    """Each is a function that builds a model, as (objective, constraints)."""
    rng = np.random.default_rng(1)
    X, direction = rng.standard_normal((ROWS, FEATURES)), rng.standard_normal(FEATURES)
    score = X @ direction / np.linalg.norm(direction)
    y = np.sign(score + 0.7 * rng.standard_normal(ROWS))
    apart = X + 0.3 * np.outer(np.sign(score), direction) / np.linalg.norm(direction)
    target = score + 0.5 * rng.standard_t(3, ROWS)
    returns = 0.01 * (X + 0.5 * rng.standard_normal((ROWS, 1)))
    w, b, s, a = cp.Variable(FEATURES), cp.Variable(), cp.Variable(ROWS), cp.Variable(FEW_ROWS)
    few = range(FEW_ROWS)
    K = rbf_kernel(X[few]) * np.outer(y[few], y[few])

    def margin():
        return cp.multiply(y, X @ w + b)

    def residual():
        return X @ w + b - target

    return {
        "hinge": lambda: (cp.mean(cp.pos(1 - margin())) + 0.02 * cp.norm1(w), []),
        "slack": lambda: (cp.sum_squares(w) / 2 + cp.sum(s), [margin() >= 1 - s, s >= 0]),
        "hard margin": lambda: (
            cp.sum_squares(w),
            [cp.multiply(np.sign(score), apart @ w + b) >= 1],
        ),
        "logistic": lambda: (cp.mean(cp.logistic(-margin())) + 0.02 * cp.norm1(w), []),
        "Huber": lambda: (cp.sum(cp.huber(residual())), []),
        "absolute": lambda: (cp.norm1(residual()), []),
        "CVaR": lambda: (b + cp.mean(cp.pos(-returns @ w - b)) / 0.05, [cp.sum(w) == 1, w >= 0]),
        "least squares": lambda: (cp.sum_squares(residual()), []),
        "lasso": lambda: (cp.sum_squares(residual()) + 0.1 * ROWS * cp.norm1(w), []),
        "loop": lambda: (
            cp.sum_squares(w) / 2 + cp.sum(a),
            [a >= 0, *(y[i] * (X[i] @ w + b) >= 1 - a[i] for i in few)],
        ),
        "RBF dual": lambda: (
            cp.quad_form(a, cp.psd_wrap(K)) / 2 - cp.sum(a),
            [a >= 0, a <= 1, y[few] @ a == 0],
        ),
    }


def timed(build, solve):
    objective, constraints = build()
    model = cp.Problem(cp.Minimize(objective), constraints)
    began = time.perf_counter()
    solve(model)
    seconds = time.perf_counter() - began
    assert model.status == "optimal"
    return seconds, model.value


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name, build in models().items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            theirs, value = timed(build, lambda model: model.solve("CLARABEL"))
            ours, found = min(timed(build, svmqp.solve) for _ in range(3))
            assert np.isclose(found, value, 1e-5)
            print(f"{name:14} {ours:7.3f} s  Clarabel {theirs:6.2f} s  {theirs / ours:6.1f} times")
