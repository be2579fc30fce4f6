"""Error ellipses turn the plane: it comes to lie along them, so that few reach across it."""

import sys

import numpy as np

import svmqp

# Each class is 16 points, spread over a disc like a sunflower's seeds.
y, k = np.repeat([-1, 1], 16), np.tile(np.arange(16), 2)
seeds = np.sqrt((k + 0.5) / 16)[:, None] * np.column_stack([np.cos(2.4 * k), np.sin(2.4 * k)])
X = y[:, None] * ([2.15, 0.65] + [2.1, 1.6] * seeds)

# Each row's error is long in about the same direction. The columns of F are its ellipse's axes.
rng = np.random.default_rng(0)
angle = np.radians(rng.normal(143, 7, 32))
cos, sin = np.cos(angle), np.sin(angle)
lengths = rng.uniform(0.6, 1.1, (32, 1)) * [1.0, 0.24]
F = np.moveaxis([[cos, -sin], [sin, cos]], -1, 0) * lengths[:, None, :]
data = svmqp.Gaussians(X, factor=F)

problem = svmqp.ExpectedHinge(data, y, C=10)
aware, blind = svmqp.solve(problem), svmqp.solve(svmqp.SoftMargin(X, y, C=10))

turn = np.degrees(np.arccos(aware.w @ blind.w * aware.margin * blind.margin))
print(f"the plane turns by {turn:.0f}°")
crossing = {}
for name, solution in {"means alone": blind, "with errors": aware}.items():
    positive = solution.model.side_probability(data)
    crossing[name] = np.where(y > 0, 1 - positive, positive).mean()
    print(f"{name}: a true point is on the wrong side with probability {crossing[name]:.2%}")

if sys.argv[1:]:
    ax = svmqp.plot.boundary(aware, blind, contrast_label="ignoring the errors")
    ax.figure.set_size_inches(9, 5)
    ax.set(xticks=[], yticks=[], xlabel="", ylabel="", xlim=(-5, 5), ylim=(-2.9, 2.9))
    ax.spines[:].set_color("#cccccc")
    ax.set_title(f"Error ellipses turn the plane by {turn:.0f}°")
    ax.figure.savefig(sys.argv[1], dpi=120, bbox_inches="tight")
