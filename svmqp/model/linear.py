"""A linear model's planes in the units of its table, and how well a relation's is known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Matrix
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.deconvolution import Population
from svmqp.model.steps.mean_filling import MeanFilling
from svmqp.model.steps.scaling import Scaling
from svmqp.records import record


@record
class Relation:
    """`covariance` is that of the plane's own (w, b), shape (d + 1, d + 1).

    `scatter` is the deviation of true targets about the plane, which no error bar accounts for.
    """

    covariance: Array
    scatter: float

    def __post_init__(self) -> None:
        if not is_size(self.scatter) or (np.diagonal(self.covariance) < 0).any():
            raise InputError("A relation needs a scatter and variances of at least 0.")


def is_size(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < np.inf


class Coefficients(NamedTuple):
    """The score is coef·x + intercept, for an exact row x as the table has it.

    They have the shapes of w and b. Only a relation has standard errors.
    """

    coef: Matrix
    intercept: Any
    coef_std: Any = None
    intercept_std: Any = None


def in_table_units(
    w: Matrix, b: Any, steps: Sequence[Step], relation: Relation | None
) -> Coefficients | None:
    """None unless the steps only scale an exact row. Filling and deconvolving leave it as it is."""
    scale = np.ones(w.shape[-1])
    shift = np.zeros(w.shape[-1])  # they give x / scale - shift
    for step in steps[::-1]:
        if isinstance(step, Scaling):
            scale = scale * step.scale
            shift = shift + step.centre / scale
        elif not isinstance(step, Population | MeanFilling):
            return None
    found = w * (1 / scale), b - w @ shift
    if relation is None:
        return Coefficients(*found)
    covariance = relation.covariance
    origin = np.append(-shift, 1)
    deviations = np.sqrt(covariance.diagonal()[:-1])
    return Coefficients(*found, deviations / scale, np.sqrt(max(origin @ covariance @ origin, 0)))
