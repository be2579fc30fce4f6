"""A fair, monotone classifier: two groups get the same mean score, and more skill never hurts."""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint

import svmqp

# Past decisions followed skill, but also the postcode, which gives away a person's group.
rng = np.random.default_rng(0)
group = np.repeat([False, True], 90)
X = pd.DataFrame({"skill": rng.normal(0.3 * group), "postcode": rng.normal(2.0 * group - 1, 0.6)})
accepted = X["skill"] + X["postcode"] + rng.normal(0, 0.5, 180) > 0

# The difference between the groups' mean scores is linear in w. The bound keeps skill's weight ≥ 0.
between = X[group].mean() - X[~group].mean()
equal_scores = LinearConstraint(between.to_numpy(), 0, 0)
free = svmqp.solve(svmqp.SoftMargin(X, accepted, lam=0.01))
fair = svmqp.solve(
    svmqp.SoftMargin(X, accepted, lam=0.01, constraints=equal_scores, bounds=([0, None], None))
)

rates = {}
for name, solution in {"free": free, "fair": fair}.items():
    chosen = solution.model.predict(X)
    rates[name] = chosen[~group].mean(), chosen[group].mean()
    print(
        f"{name}: accepts {rates[name][0]:.0%} and {rates[name][1]:.0%} of the two groups,", end=" "
    )
    print(f"objective {solution.objective:.3f}, proved gap {solution.certificate.gap:.0e}")

if sys.argv[1:]:
    ax = svmqp.plot.boundary(fair, free, contrast_label="without the constraint")
    ax.figure.savefig(sys.argv[1], bbox_inches="tight")
