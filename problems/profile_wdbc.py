"""A small benchmark: six soft margins on WDBC, with scikit-learn's SVC as one of the backends."""

import sys
from pathlib import Path

import pandas as pd
from sklearn.svm import SVC

import svmqp

table = pd.read_csv(Path(__file__).with_name("wdbc.csv"))
y = table.pop("diagnosis")
X = (table - table.mean()) / table.std(ddof=0)
problems = {
    f"{columns} columns, C = {C}": svmqp.SoftMargin(X.iloc[:, :columns], y, C=C)
    for columns in (10, 30)
    for C in (0.01, 1, 10)
}


def libsvm(problem):
    """SVC at its default tolerance."""
    fitted = SVC(kernel="linear", C=problem.C).fit(problem.data.mean, y)
    return fitted.coef_, fitted.intercept_


backends = ["interior_point", "newton", "cvxopt", svmqp.Backend("SVC", libsvm)]
benchmark = svmqp.compare(problems, backends, tol=1e-4)
print(benchmark)

if sys.argv[1:]:
    svmqp.plot.profile(benchmark).figure.savefig(sys.argv[1], bbox_inches="tight")
