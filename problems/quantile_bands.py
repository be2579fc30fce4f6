"""Quantile bands: curves that have 10%, half and 90% of the targets below them."""

import sys

import numpy as np
from scipy.special import ndtri

import svmqp

# The noise grows with x, which a band of constant width would miss.
rng = np.random.default_rng(0)
x = rng.uniform(0, 6, 600)
noise = 0.1 + 0.1 * x
target = np.sin(x) + noise * rng.standard_normal(600)
X, kernel = x[:, None], svmqp.Kernel.rbf(0.3)

fits, below, misses = {}, {}, {}
for q in (0.1, 0.5, 0.9):
    fits[q] = svmqp.solve(svmqp.Regression(X, target, loss=svmqp.Quantile(q), C=3, kernel=kernel))
    curve, truth = fits[q].model.predict(X), np.sin(x) + noise * ndtri(q)
    below[q], misses[q] = np.mean(target < curve), np.abs(curve - truth).mean()
    print(f"q = {q}: {below[q]:.1%} lie below, {misses[q]:.3f} from the true quantile,", end=" ")
    print(f"proved gap {fits[q].certificate.gap:.0e}")

if sys.argv[1:]:
    ax = svmqp.plot.boundary(fits[0.5])
    grid = np.linspace(0, 6, 200)
    low, high = (fits[q].model.predict(grid[:, None]) for q in (0.1, 0.9))
    ax.fill_between(grid, low, high, alpha=0.2, lw=0, label="10% to 90%")
    ax.set(title="The median, and the band that holds 80% of the rows", xlabel="x")
    ax.legend(frameon=False)
    ax.figure.savefig(sys.argv[1], bbox_inches="tight")
