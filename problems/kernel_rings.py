"""One ring inside another: no line parts them, and a kernel's widest margin is a circle."""

import sys

import numpy as np

import svmqp

# Twelve points at radius 1 and twelve at radius 3.
y, angle = np.repeat([-1, 1], 12), np.tile(np.arange(12) * np.pi / 6, 2)
X = (2 + y)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
print("without a kernel:", svmqp.solve(svmqp.HardMargin(X, y)).status)

# The features of (x·z)² are (x₁², √2 x₁x₂, x₂²). By symmetry the score is a‖x‖² + b, and it is -1
# at ‖x‖² = 1 and +1 at ‖x‖² = 9: a = 1/4 and b = -5/4. So w = (1/4, 0, 1/4), and the margin is √8.
exact = svmqp.solve(svmqp.HardMargin(X, y, kernel=svmqp.Kernel.polynomial(2, gamma=1)))
print(exact)

# If the outer ring is poorly measured on the right, the boundary keeps away from it there.
errors = np.where((y > 0) & (X[:, 0] > 1), 0.45, 0.1)[:, None]
data, rbf = svmqp.Gaussians(X, std=errors), svmqp.Kernel.rbf(0.1)
wary = svmqp.solve(svmqp.ChanceConstrained(data, y, confidence=0.99, C=100, kernel=rbf))
radii = np.linspace(1, 3, 201)
left, right = (
    radii[np.abs(wary.model.decision_function(radii[:, None] * [side, 0])).argmin()]
    for side in (-1, 1)
)
print(f"with errors, the boundary's radius is {left:.2f} on the left and {right:.2f} on the right")

if sys.argv[1:]:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 2, figsize=(12, 4.2), layout="constrained")
    for solution, ax in zip((exact, wary), axes, strict=True):
        svmqp.plot.boundary(solution, ax=ax)
    figure.savefig(sys.argv[1], bbox_inches="tight")
