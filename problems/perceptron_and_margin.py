"""Two planes separate the same rows. When the rows are measured again, the wider margin holds."""

import sys

import numpy as np

import svmqp

rng = np.random.default_rng(0)
y = np.repeat([-1, 1], 15)
X = 0.6 * rng.standard_normal((30, 2)) + y[:, None] * [1.2, 0.6]

widest = svmqp.solve(svmqp.HardMargin(X, y))
models = {"perceptron": svmqp.perceptron(X, y), "widest margin": widest.model}

remeasured = np.tile(X, (2000, 1)) + 0.25 * rng.standard_normal((60_000, 2))
wrong = {name: np.mean(m.predict(remeasured) != np.tile(y, 2000)) for name, m in models.items()}
for name, model in models.items():
    print(f"{name:14} margin {model.margin(X, y):.3f}, wrong under noise {wrong[name]:.2%}")

if sys.argv[1:]:
    ax = svmqp.plot.boundary(widest, models["perceptron"], contrast_label="perceptron")
    ax.figure.savefig(sys.argv[1], bbox_inches="tight")
