"""Watch a solver: the planes of projected gradient close in on the optimum."""

import sys

import numpy as np

import svmqp

# The classes are long and slanted, so the first step, along the line between their means, is poor.
rng = np.random.default_rng(0)
y = np.repeat([-1, 1], 25)
X = rng.standard_normal((50, 2)) @ [[1.2, 1.0], [-0.2, 0.25]] + y[:, None] * [0.9, 0.0] + [0, 1]
problem = svmqp.SoftMargin(X, y, loss="squared_hinge", C=100)

seen = []
solution = svmqp.solve(problem, "projected_gradient", callback=seen.append)
for step in seen[:: max(1, len(seen) // 8)]:
    print(f"iteration {step.iteration:3}: objective {problem.objective(step.w, step.b):9.4f}")

if sys.argv[1:]:
    svmqp.plot.iterates(solution, seen).figure.savefig(sys.argv[1], bbox_inches="tight")
