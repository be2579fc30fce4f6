"""The loss of one term, from its shortfall m and the spread s = sqrt(wᵀΣw) of its score."""

from svmqp.program.losses.gaussian import density, gaussian_hinge_derivatives, side_probability
from svmqp.program.losses.hinge import Hinge, RobustHinge, StudentHinge
from svmqp.program.losses.logistic import Logistic
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.records import HINGE, Derivatives, Plane, Quadratic
from svmqp.program.losses.regression import (
    EpsilonInsensitive,
    Huber,
    Quantile,
    RegressionLoss,
    Squared,
)
from svmqp.program.losses.squared import SQUARED_HINGE, HuberHinge

__all__ = [
    "HINGE",
    "SQUARED_HINGE",
    "Derivatives",
    "EpsilonInsensitive",
    "Hinge",
    "Huber",
    "HuberHinge",
    "Logistic",
    "Loss",
    "Plane",
    "Quadratic",
    "Quantile",
    "RegressionLoss",
    "RobustHinge",
    "Squared",
    "StudentHinge",
    "density",
    "gaussian_hinge_derivatives",
    "side_probability",
]
