"""No plane separates XOR. The proof is a point in both classes' hulls: (½, ½)."""

import sys

import numpy as np

import svmqp

X = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]])
y = np.array([-1, -1, 1, 1])

solution = svmqp.solve(svmqp.HardMargin(X, y))
print(solution, solution.certificate, sep="\n\n")

# A plane that put each class on its own side would put this one point on both sides.
witness = solution.certificate.witness
means = [witness[y == side] @ X[y == side] for side in (-1, 1)]
print("\nthe classes' weighted means:", *means)

# With the kernel (x·z + 1)² a plane in feature space, which is a curve here, does separate them.
curved = svmqp.solve(svmqp.HardMargin(X, y, kernel=svmqp.Kernel.polynomial(2, gamma=1, coef0=1)))
print("with a kernel:", curved.model.predict(X))

if sys.argv[1:]:
    from matplotlib import pyplot

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
    svmqp.plot.boundary(solution, ax=left)
    svmqp.plot.boundary(curved, ax=right)
    figure.savefig(sys.argv[1], bbox_inches="tight")
