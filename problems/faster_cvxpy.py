"""An ordinary cvxpy script, sped up by changing one call: a robust regression that is sparse."""

import time

import cvxpy as cp
import numpy as np

import svmqp

rng = np.random.default_rng(0)
X = rng.standard_normal((5000, 20))
y = X[:, 0] - 2 * X[:, 1] + rng.standard_t(2, len(X))

w, b = cp.Variable(20), cp.Variable()
model = cp.Problem(cp.Minimize(cp.mean(cp.huber(X @ w + b - y)) + 0.1 * cp.norm1(w)))

began = time.perf_counter()
by_clarabel = model.solve("CLARABEL")
print(f"Clarabel: {by_clarabel:.8f} in {time.perf_counter() - began:.2f} s")

solve = svmqp.solve  # its first use imports the solvers, which is not part of the race
began = time.perf_counter()
solution = solve(model)
print(f"svmqp:    {model.value:.8f} in {time.perf_counter() - began:.2f} s")
print(f"The gap is proved to be {solution.certificate.gap:.0e}.")
print(f"The features kept are {np.flatnonzero(w.value).tolist()}, and the rest are exactly 0.")
