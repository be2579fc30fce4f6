"""The atom in a model of your own: an L1 penalty finds the two features of eight that matter."""

import cvxpy as cp
import numpy as np

import svmqp

rng = np.random.default_rng(0)
truth = rng.standard_normal((120, 8))
y = np.sign(truth[:, 0] - truth[:, 3])
errors = rng.uniform(0.1, 0.4, truth.shape)
data = svmqp.Gaussians(truth + errors * rng.standard_normal(truth.shape), std=errors)

w, b, lam = cp.Variable(8), cp.Variable(), cp.Parameter(nonneg=True)
loss = cp.mean(svmqp.expected_hinge(w, b, data, y))
problem = cp.Problem(cp.Minimize(loss + lam * cp.norm1(w)))

# svmqp reads the Parameter at its current value. A weight that it removes is exactly 0.
kept = {}
for lam.value in (0.001, 0.1, 1.0):
    problem.solve(method="svmqp")
    kept[float(lam.value)] = features = np.flatnonzero(w.value).tolist()
    print(f"lam = {lam.value:<5g}  loss {loss.value:.3f}  features {features}")
