"""Seeded synthetic data for the benchmarks and the tests. Labels are -1.0 and +1.0."""

import numpy as np
import scipy.sparse as sp
from scipy.signal import lfilter


def _noisy_labels(signal, offset, noise, rng):
    return np.where(signal + offset + noise * rng.standard_normal(len(signal)) > 0, 1.0, -1.0)


def tall(n, d, seed=0):
    """Overlapping classes. Each row is an AR(1) series of unit variance and correlation 0.8."""
    rng = np.random.default_rng(seed)
    shocks = rng.standard_normal((n, d))
    shocks[:, 0] /= 0.6  # starts the series in its steady state
    X = lfilter([0.6], [1, -0.8], shocks, axis=1)
    signal = X @ rng.standard_normal(d)
    return X, _noisy_labels(signal / signal.std(), 0.3, 0.4, rng)


def error_bars(X, log_size=-1.5, seed=1):
    """Log-normal standard deviations, with a median of exp(log_size) times the column's own."""
    relative = np.random.default_rng(seed).lognormal(mean=log_size, sigma=0.7, size=X.shape)
    relative *= X.std(axis=0)
    return relative


def separable(n, d, seed=0):
    """Standard normal rows, less those within 0.05 of a random plane."""
    rng = np.random.default_rng(seed)
    pool = rng.standard_normal((n + n // 5, d))
    normal = rng.standard_normal(d)
    distance = pool @ normal / np.linalg.norm(normal) + 0.3
    clear = abs(distance) > 0.05
    return pool[clear][:n], np.sign(distance[clear][:n])


def wide(n=200, d=20_000, seed=0):
    """Standard normal cells plus half a normal shared by each row: (X, 20 columns' sum + noise)."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + rng.standard_normal((n, 1)) / 2
    return X, X[:, :20].sum(axis=1) + rng.standard_normal(n)


def text(n, d, words=75, seed=0):
    """Documents of Zipf-distributed words, as sparse tf-idf rows of unit length."""
    rng = np.random.default_rng(seed)
    frequency = 1 / (10 + np.arange(d))
    frequency /= frequency.sum()
    tokens = rng.choice(d, size=n * words, p=frequency)
    idf = -np.log((words * frequency).clip(max=0.9))
    X = sp.csr_matrix((idf[tokens], tokens, words * np.arange(n + 1)), shape=(n, d))
    X.sum_duplicates()
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    signal = X @ (rng.standard_normal(d) * (frequency / frequency[0]) ** 0.25)
    return X, _noisy_labels((signal - signal.mean()) / signal.std(), 0.4, 0.3, rng)


def remeasured(X, seed=0):
    """Standardise X and add noise of a known, log-normal size to each cell: (values, errors)."""
    rng = np.random.default_rng(seed)
    scale = X.std(axis=0)
    scale[scale == 0] = 1
    errors = rng.lognormal(mean=0, sigma=1.2, size=X.shape)
    return (X - X.mean(axis=0)) / scale + errors * rng.standard_normal(X.shape), errors


def target_of(X, seed=2):
    """X·w/7 for a standard normal w, plus half a Student's t with 3 degrees of freedom."""
    rng = np.random.default_rng(seed)
    return X @ rng.standard_normal(X.shape[1]) / 7 + rng.standard_t(3, len(X)) / 2
