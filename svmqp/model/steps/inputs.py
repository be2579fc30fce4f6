"""What a step needs of the rows that it is given."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Matrix, dense, refuse_entries
from svmqp.data.gaussians import Gaussians
from svmqp.runtime.resources import require_room


def densified(data: Gaussians) -> Gaussians:
    """Sparse rows, made dense for a step that was fitted on dense ones."""
    if not sp.issparse(data.mean):
        return data
    require_room(data.shape, "These sparse rows, made dense,", "Transform fewer at a time.")
    noise = replace(data.noise, values=dense(data.noise.values))
    return Gaussians.assemble(data.mean.toarray(), noise, data.feature_names)


def refuse_infinite(mean: Matrix) -> None:
    """Steps take gaps, but would spread an infinity over its row or its column."""
    refuse_entries(mean, np.isinf, "X", "Correct the value, or mark it as missing with NaN.")
