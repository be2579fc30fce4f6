"""Which part of a mixture each row is likely to have come from, as features."""

from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.comparison import compared_in_blocks
from svmqp.model.steps.deconvolution import Mixture
from svmqp.model.steps.inputs import densified
from svmqp.records import record


@record
class Memberships(Step):
    """`matrix` @ each component's responsibility for the row, for a matrix (outputs, components).

    A posterior mean forgets how sure the measurement was. These keep that.
    """

    mixture: Mixture
    matrix: Array
    fills_gaps = needs_errors = True

    def __post_init__(self) -> None:
        if (
            not isinstance(self.mixture, Mixture)
            or self.matrix.shape[1:] != self.mixture.shares.shape
        ):
            raise InputError("Memberships need a mixture, and a column for each of its components.")

    def __str__(self) -> str:
        return f"memberships of {self.n_outputs} components of a mixture"

    @property
    def n_features(self) -> int:
        return self.mixture.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.matrix)

    def __call__(self, data: Gaussians) -> Gaussians:
        data = densified(data)
        mixture = self.mixture
        result = np.empty((len(data), self.n_outputs))

        def write(rows: Indices, compared: Any) -> None:
            result[rows] = (self.matrix @ compared.responsibilities(mixture.shares)).T

        compared_in_blocks(write, data, np.arange(len(data)), mixture.means, mixture.covariances)
        return exact_rows(result)
