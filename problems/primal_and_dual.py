"""The soft margin as two QPs, in (b, w, ξ) and in α. Both give w = (1, -1) and the optimum 2.5."""

import sys

import cvxopt
import numpy as np

import svmqp

# The four points of four_points.py, and a fifth that lies in the margin on the wrong side.
X = np.array([[0.0, 0], [2, 2], [2, 0], [3, 0], [1, 0.5]])
y = np.array([-1, -1, 1, 1, 1])
problem = svmqp.SoftMargin(X, y, C=1)

options = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-10}
primal = cvxopt.solvers.qp(**problem.qp().to_cvxopt(), options=options)
dual = cvxopt.solvers.qp(**problem.dual_qp().to_cvxopt(), options=options)

w = np.ravel(primal["x"])[1:3]
alpha = np.ravel(dual["x"])
w_from_alpha = (alpha * y) @ X
print(f"primal: minimum {primal['primal objective']:.6f}, w = {w.round(4)}")
print(f"dual:   maximum {-dual['primal objective']:.6f}, w from alpha = {w_from_alpha.round(4)}")
print("", svmqp.solve(problem).kkt(), sep="\n")

if sys.argv[1:]:
    from matplotlib import pyplot

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 5.4), layout="constrained")
    svmqp.plot.matrices(problem.qp(), ax=left)
    svmqp.plot.matrices(problem.dual_qp(), ax=right)
    figure.savefig(sys.argv[1], bbox_inches="tight")
