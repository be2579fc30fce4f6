"""A loss and a penalty of your own: logistic regression with a group lasso, certified.

WDBC has three columns for each of ten measurements. The penalty keeps or drops the three together.

Both parts are built in, as `loss="logistic"` and `svmqp.GroupLasso`. They are written out here as
patterns for your own.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import svmqp


class Logistic(svmqp.Loss):
    """log(1 + exp(-y·score)), in terms of the shortfall m = 1 - y·score."""

    kinks = ()

    def value(self, m):
        return np.logaddexp(0, m - 1)

    def slope(self, m):
        return expit(m - 1)


class GroupLasso(svmqp.Penalty):
    """The sum of the groups' lengths. `group` numbers each column's group, from 0."""

    def __init__(self, group):
        self.group = group

    def lengths(self, w):
        return np.sqrt(np.bincount(self.group, w * w))

    def value(self, w):
        return self.lengths(w).sum()

    def prox(self, v, step):
        """Each group is shortened by `step`, down to nothing."""
        return v * (1 - step / np.maximum(self.lengths(v), step))[self.group]

    def conjugate(self, v, ceiling):
        """That of any norm. The dual norm is the longest group's length."""
        return ceiling * max(0.0, self.lengths(v).max() - 1)


table = pd.read_csv(Path(__file__).with_name("wdbc.csv"))
y = table.pop("diagnosis")
X = (table - table.mean()) / table.std(ddof=0)
group, measurements = pd.factorize(X.columns.str.replace("_(err|worst)$", "", regex=True))

penalty = GroupLasso(group)
problem = svmqp.SoftMargin(X, y, lam=0.05, loss=Logistic(), penalty=penalty)
solution = svmqp.solve(problem)
kept = measurements[penalty.lengths(solution.w) > 0].tolist()
print(problem, solution.certificate, f"measurements kept: {', '.join(kept)}", sep="\n\n")
