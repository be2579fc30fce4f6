"""Class probabilities from the scores of planes."""

import numpy as np
from scipy.special import softmax

from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.model.voting import Vote
from svmqp.records import record

# exp of this, summed over any number of rivals, is finite.
_LARGEST_LOG_ODDS = 500.0
# The least lead in log-odds that survives rounding to float32 or to six decimals.
_LEAST_LEAD = 1e-5


@record
class Calibration:
    """Platt scaling: a plane's positive side has log-odds z = slope·score + offset.

    `slope` and `offset` have shape (planes,). Against the rest, the classes' chances are scaled to
    add up to 1. One against one, class k gets 1 / (1 + Σⱼ exp(-zₖⱼ)), scaled likewise, which is
    exact if the pairs' odds are consistent.

    With `follows_vote` the predicted class is raised, where need be, just above the likeliest of
    the others. A model with class weights is meant to predict otherwise, and goes without.
    """

    slope: Array
    offset: Array
    follows_vote: bool = True

    def __post_init__(self) -> None:
        fits = self.slope.ndim == 1 and self.offset.shape == self.slope.shape
        if not (fits and np.isfinite([self.slope, self.offset]).all()):
            raise InputError("A calibration needs a finite slope and offset for each hyperplane.")

    def probabilities(self, scores: Array, vote: Vote) -> Array:
        """From scores of shape (n, planes) to the classes' chances, shape (n, classes)."""
        z = np.clip(self.slope * scores + self.offset, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        logs = vote.log_chances(z)
        if self.follows_vote:
            chosen = np.arange(len(logs)), vote.winners(scores)
            own = logs[chosen]
            logs[chosen] = -np.inf
            logs[chosen] = np.maximum(own, logs.max(axis=1) + _LEAST_LEAD)
        return softmax(logs, axis=1)
