"""The problems that users state. Each checks its arguments, and reduces to one `Program`."""

from svmqp.builders.problems.classification import (
    ChanceConstrained,
    ExpectedHinge,
    HardMargin,
    SoftMargin,
)
from svmqp.builders.problems.nu import NuMargin, NuProblem, OneClass
from svmqp.builders.problems.problem import Penalised, Problem
from svmqp.builders.problems.regression import ExpectedRegression, Regression

__all__ = [
    "ChanceConstrained",
    "ExpectedHinge",
    "ExpectedRegression",
    "HardMargin",
    "NuMargin",
    "NuProblem",
    "OneClass",
    "Penalised",
    "Problem",
    "Regression",
    "SoftMargin",
]
