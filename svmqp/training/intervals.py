"""Fit a regression's `Intervals` to the residuals of held-out rows."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.model.intervals import Intervals

if TYPE_CHECKING:
    from svmqp.training.planes import Training

# So many quantiles of the residuals are kept, which have ranks for levels up to 99%.
_MOST_KEPT = 199
# The floors to try, in mean spreads: from where a row's errors are all, to where they are nothing.
_FLOORS = np.geomspace(0.1, 30, 26)


def with_intervals(training: Training, held: Examples, residuals: Array) -> Training:
    """`training`, a model of raw rows, with intervals from each `held` row's target less the
    prediction of a fit that did not see it. One residual alone gives none.
    """
    if len(held) < 2:
        return training
    model = training.model
    spread = model.assess(held.data).spread

    def misfit(floor: float) -> float:
        """Less the log likelihood of Laplace's distribution, which heavy tails do not upset."""
        units = np.hypot(floor, spread)
        return np.exp(np.log(units).mean()) * np.abs(residuals / units).mean()

    floor = min(_FLOORS * (spread.mean() or 1.0), key=misfit)
    levels = np.linspace(0, 1, min(len(held), _MOST_KEPT) + 2)[1:-1]
    kept = np.quantile(residuals / np.hypot(floor, spread), levels, method="weibull")
    return replace(training, model=replace(model, intervals=Intervals(kept, floor)))
