"""A sample that is a mixture of Gaussians is one weighted row for each component.

Expectation is linear, so its expected hinge is the weighted sum of its components'.
"""

import sys

import numpy as np

import svmqp

# Five samples in seven rows. The third is probably at (-1, 2), but may be at (1, 1.5).
sample = np.array([0, 1, 2, 2, 3, 4, 4])
share = np.array([1, 1, 0.8, 0.2, 1, 0.5, 0.5])
mean = np.array([[-2, 0], [-1.5, -1.5], [-1, 2], [1, 1.5], [2, -1], [2.5, 1.5], [1, -0.2]])
std = np.array([0.3, 0.4, 0.3, 0.3, 0.4, 0.3, 0.2])
label = np.array([-1, -1, -1, 1, 1])

data = svmqp.Gaussians(mean, std=std[:, None])
solution = svmqp.solve(svmqp.ExpectedHinge(data, label[sample], sample_weight=share))

# The same objective by brute force: draw a component, then a point from it.
rng, draws = np.random.default_rng(0), 200_000
sampled = 0.5 * solution.w @ solution.w
for i, side in enumerate(label):
    rows = rng.choice(np.flatnonzero(sample == i), draws, p=share[sample == i])
    points = mean[rows] + std[rows, None] * rng.standard_normal((draws, 2))
    sampled += np.maximum(0, 1 - side * solution.model.decision_function(points)).mean()
print(f"objective {solution.objective:.4f}; by sampling the mixtures {sampled:.4f}")

if sys.argv[1:]:
    svmqp.plot.boundary(solution).figure.savefig(sys.argv[1], bbox_inches="tight")
