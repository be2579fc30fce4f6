"""Fill each gap from its own column, where there are too many columns to fit their covariance."""

import numpy as np

from svmqp.data.arrays import Array, stored
from svmqp.data.gaussians import Gaussians
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.deconvolution import with_gap_errors
from svmqp.model.steps.inputs import densified
from svmqp.records import record


@record
class MeanFilling(Step):
    """A gap in column j becomes mean[j], with the error deviation[j]. Both have shape (d,)."""

    mean: Array
    deviation: Array
    fills_gaps = True
    reads_errors = False

    def __post_init__(self) -> None:
        if self.mean.ndim != 1 or self.mean.shape != self.deviation.shape:
            raise InputError("Filling needs one mean and one deviation for each column.")

    @property
    def n_features(self) -> int:
        return len(self.mean)

    def __str__(self) -> str:
        return "fill missing values with their columns' means"

    def __call__(self, data: Gaussians) -> Gaussians:
        if not np.isnan(stored(data.mean)).any():
            return data
        data = densified(data)
        gaps = np.isnan(data.mean)
        noise = with_gap_errors(data.noise, gaps, gaps * self.deviation**2)
        return Gaussians.assemble(np.where(gaps, self.mean, data.mean), noise, data.feature_names)
