"""A population with a few Gaussians for each class, which is the prior that heavy noise needs."""

from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.model.steps.deconvolution import Mixture
from svmqp.model.steps.memberships import Memberships
from svmqp.model.steps.population import fit_population

# A mixture is only a prior here, and held-out accuracy stops rising long before EM settles.
_LIMITS: dict[str, Any] = {"max_iter": 9, "tol": 0.03}


def mixture_for_each_class(
    data: Gaussians, weights: Array, member: Indices, most: int
) -> Memberships:
    """Each class's own mixture, of at most `most` Gaussians, joined into one.

    The outputs are the classes' posteriors. They are scaled so that in a kernel they count about
    half as much as the rows' posterior means, which hold about half the population's variance.
    """
    d = data.shape[1]
    parts = []
    classes = np.arange(member.max() + 1)
    for k in classes:
        rows = np.flatnonzero(member == k)
        count = int(np.clip(len(rows) // d, 1, most))  # d rows each, at the least
        own = fit_population(data[rows], weights[rows], n_components=count, **_LIMITS)[0]
        shares = own.shares * weights[rows].sum()
        parts.append((shares, own.means, own.covariances, np.full(len(shares), k)))
    shares, means, covariances, owners = map(np.concatenate, zip(*parts, strict=True))
    belongs = owners == classes[:, None]
    mixture = Mixture(shares / shares.sum(), means, covariances)
    return Memberships(mixture, np.sqrt(mixture.covariance.trace() / 2) * belongs)
