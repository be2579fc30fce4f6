"""A sparse classifier along its L1 path: as C grows, WDBC's 30 features enter one by one."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import svmqp

table = pd.read_csv(Path(__file__).with_name("wdbc.csv"))
y = table.pop("diagnosis")
X = (table - table.mean()) / table.std(ddof=0)  # or the penalty would favour large units

Cs = np.geomspace(0.002, 1, 28)
solutions = svmqp.path(svmqp.SoftMargin(X, y, penalty="l1"), C=Cs)
weights = pd.DataFrame([solution.w for solution in solutions], Cs, X.columns)

# A weight that the penalty removes is exactly 0, so no threshold is needed to count the rest.
kept = (weights != 0).sum(axis=1)
for C, solution in list(zip(Cs, solutions, strict=True))[::3]:
    accuracy, gap = np.mean(solution.model.predict(X) == y), solution.certificate.gap
    print(f"C = {C:.3f}  {kept[C]:2} features  {accuracy:.1%} right  proved gap {gap:.0e}")

if sys.argv[1:]:
    first = (weights != 0).sum().nlargest(5).index
    ax = weights[first].plot(logx=True, xlabel="C", ylabel="weight", title="The L1 path on WDBC")
    ax.plot(weights.drop(columns=first), color="#cccccc", lw=0.8, zorder=1)
    ax.figure.savefig(sys.argv[1], bbox_inches="tight")
