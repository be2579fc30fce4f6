import numpy as np
import pytest
from sklearn.datasets import make_moons


@pytest.fixture(scope="session")
def moons():
    """n ↦ (X, y): two overlapping crescents, labelled -1 and +1."""

    def make(n, noise=0.25):
        X, y = make_moons(n, noise=noise, random_state=0)
        return X, 2.0 * y - 1

    return make


@pytest.fixture
def rng():
    return np.random.default_rng(0)
