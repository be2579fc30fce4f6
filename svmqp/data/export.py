"""Values and errors as the columns of a data frame, named so that `from_frame` reads them back."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from svmqp.data.arrays import Matrix, dense
from svmqp.data.covariance import Covariance, Diagonal
from svmqp.errors import InputError
from svmqp.runtime.resources import require_room


def as_frame(
    mean: Matrix, noise: Covariance, names: Sequence[str] | None, every_column: bool = False
) -> Any:
    """x, x_err and x_y_corr. A column of zeros is left out, unless `every_column` is wanted."""
    import pandas as pd

    n, d = mean.shape
    correlated = not isinstance(noise, Diagonal)
    require_room((n, d, d if correlated else 2), "The frame", "Use data[rows].to_frame().")
    names = names or [f"x{j}" for j in range(d)]
    mean = dense(mean)
    std = np.where(np.isnan(mean), np.nan, dense(noise.deviations))
    errors = [] if noise.exact else [(f"{name}_err", std[:, j]) for j, name in enumerate(names)]
    if correlated:
        cov = noise.matrices()
        unit = np.where(std == 0, 1, std)
        for i, j in combinations(range(d), 2):
            correlation = np.clip(cov[:, i, j] / unit[:, i] / unit[:, j], -1, 1)
            errors.append((f"{names[i]}_{names[j]}_corr", correlation))
    columns = list(zip(names, mean.T, strict=True))
    columns += [(label, e) for label, e in errors if every_column or np.nan_to_num(e).any()]
    label, count = Counter(label for label, _ in columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"Two columns would be named {label!r}; use data.affine(1, names=...).")
    return pd.DataFrame(dict(columns))
