"""Fit a regression's `Intervals` to the residuals of held-out rows."""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.model.intervals import Intervals
from svmqp.model.steps.scaling import column_moments
from svmqp.training.findings import movements
from svmqp.training.planes import Training

# So many quantiles of the residuals are kept, which have ranks for levels up to 99%.
_MOST_KEPT = 199
# The floors to try, in mean residuals: from where a row's own errors add little, to where they
# are everything.
_FLOORS = np.geomspace(1.5, 0.01, 25)
# The floor's prior density goes as this power of it, so a floor is low only on evidence.
_PRIOR_POWER = 0.5


def with_intervals(training: Training, held: Examples, residuals: Array) -> Training:
    """`training`, with intervals from the `held` rows, which are as its model takes them.

    A residual is a row's target less the prediction of a fit that did not see that row.
    """
    model = training.model
    n = len(held)
    if n < 2:
        return training
    found = Intervals(residuals, 1.0)
    if model.coefficients is None and (moved := movements(model, held.data)) is not None:
        deviations = column_moments(held.data.mean)[1]
        slopes = moved / np.where(deviations, deviations, np.inf)
        found = replace(found, slopes=slopes, deviations=deviations)
    spread = found.spread(model, held.data)

    def misfit(floor: float) -> float:
        """Falls with the floor's posterior under Laplace's law, which allows for heavy tails."""
        units = np.hypot(floor, spread)
        scale = np.mean(np.abs(residuals) / units)
        return scale * np.exp(np.log(units).mean()) / floor ** (_PRIOR_POWER / n)

    floor = min(_FLOORS * (np.abs(residuals).mean() or 1.0), key=misfit)
    levels = np.linspace(0, 1, min(n, _MOST_KEPT) + 2)[1:-1]
    kept = np.quantile(residuals / np.hypot(floor, spread), levels, method="weibull")
    return training.amended(intervals=replace(found, residuals=kept, floor=floor))
