"""The hard margin of four points, in three steps. The answer is b = -1, w = (1, -1)."""

import sys

import cvxopt
import numpy as np

import svmqp

X = np.array([[0.0, 0], [2, 2], [2, 0], [3, 0]])
y = np.array([-1, -1, 1, 1])

# 1. Build Q, p, A and c: minimise ½ uᵀQu + pᵀu subject to A u ≥ c, where u = (b, w).
Q, p = np.diag([0.0, 1, 1]), np.zeros(3)
A, c = y[:, None] * np.column_stack([np.ones(4), X]), np.ones(4)

# 2. Call cvxopt. Its constraint is G u ≤ h, so both sides change sign.
result = cvxopt.solvers.qp(*map(cvxopt.matrix, (Q, p, -A, -c)), options={"show_progress": False})

# 3. Read off b and w.
u = np.ravel(result["x"])
b, w = u[0], u[1:]
print(f"by hand: b = {b:.6f}, w = {w.round(6)}")

# svmqp takes the same steps, and proves the answer.
problem = svmqp.HardMargin(X, y)
solution = svmqp.solve(problem, "cvxopt")
print(problem.qp(), solution, solution.kkt(), sep="\n\n")

if sys.argv[1:]:
    svmqp.plot.boundary(solution).figure.savefig(sys.argv[1], bbox_inches="tight")
