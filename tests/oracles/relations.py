"""The maximum-likelihood line with errors on both axes, and simulated tables to fit it to."""

import numpy as np
from scipy.optimize import minimize


def maximum_likelihood(X, y, std, y_std, y_corr=0.0):
    """Kelly (2007), with one Gaussian of true rows: the slopes, their errors, and the scatter."""
    (n, d), Z = X.shape, np.column_stack([X, y])
    units = Z.std(axis=0)
    Z, errors = (Z - Z.mean(axis=0)) / units, np.column_stack([std, y_std]) / units
    correlations = np.tile(np.eye(d + 1), (n, 1, 1))
    correlations[:, d, :d] = correlations[:, :d, d] = y_corr
    noise, lower = correlations * errors[:, :, None] * errors[:, None], np.tril_indices(d)

    def cost(u):
        """u is the slopes, the scatter, the mean of (x, y), and a root of x's covariance."""
        root = np.zeros((d + 1, d + 1))
        root[lower] = u[2 * d + 2 :]
        root[d] = np.append(u[:d] @ root[:d, :d], u[d])
        V, apart = root @ root.T + noise, Z - u[d + 1 : 2 * d + 2]
        squares = np.sum(apart * np.linalg.solve(V, apart[:, :, None])[:, :, 0])
        return (squares + np.linalg.slogdet(V)[1].sum()) / 2

    start = np.linalg.lstsq(Z[:, :d], Z[:, d])[0]
    scatter = np.std(Z[:, d] - Z[:, :d] @ start)
    u = minimize(cost, np.r_[start, scatter, np.zeros(d + 1), np.eye(d)[lower]]).x
    steps = 1e-4 * np.eye(len(u))
    curvature = [
        [cost(u + a + b) - cost(u + a - b) - cost(u - a + b) + cost(u - a - b) for a in steps]
        for b in steps
    ]
    deviations = np.sqrt(np.linalg.inv(np.array(curvature) / 4e-8).diagonal())
    to_table = units[d] / units[:d]
    return u[:d] * to_table, deviations[:d] * to_table, abs(u[d]) * units[d]


def simulated(seed, n, slopes=(2.0,), noise=1.0, y_noise=0.5, scatter=0.5, rho=0.0, law="normal"):
    """(X, y, std, y_std) about y = slopes·x + 1. True rows have a deviation of 1.

    Errors vary threefold about `noise` and `y_noise`. The target's correlates with the first's.
    """
    rng, shape = np.random.default_rng(seed), (n, len(slopes))
    true = {
        "normal": rng.standard_normal(shape),
        "uniform": rng.uniform(-(3**0.5), 3**0.5, shape),
        "skewed": rng.exponential(size=shape) - 1,
    }[law]
    std, y_std = noise * rng.uniform(0.5, 1.5, shape), y_noise * rng.uniform(0.5, 1.5, n)
    errors = rng.standard_normal(shape)
    y_errors = rho * errors[:, 0] + np.sqrt(1 - rho**2) * rng.standard_normal(n)
    y = true @ slopes + 1 + scatter * rng.standard_normal(n) + y_std * y_errors
    return true + std * errors, y, std, y_std
