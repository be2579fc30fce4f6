import matplotlib
import numpy as np
import pytest

import svmqp

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def one_terminal(monkeypatch):
    """Reports wrap at the terminal's width, which must not decide a test."""
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture(scope="session")
def noisy():
    """Overlapping classes of 30 Gaussians in three dimensions: (data, y)."""
    rng = np.random.default_rng(0)
    y = np.tile([-1, 1], 15)
    X = rng.standard_normal((30, 3)) + y[:, None] * [1.0, -0.7, 0.3]
    return svmqp.Gaussians(X, std=rng.uniform(0.1, 0.6, X.shape)), y
