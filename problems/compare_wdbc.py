"""The backends on WDBC's 30 standardised features. The soft margin's optimum is 26.5254552."""

import sys
from pathlib import Path

import pandas as pd

import svmqp

table = pd.read_csv(Path(__file__).with_name("wdbc.csv"))
y = table.pop("diagnosis")
problem = svmqp.SoftMargin((table - table.mean()) / table.std(ddof=0), y, C=1)

comparison = svmqp.compare(problem)
print(comparison)

if sys.argv[1:]:
    svmqp.plot.convergence(comparison).figure.savefig(sys.argv[1], bbox_inches="tight")
