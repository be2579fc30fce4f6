"""Division by a size that may be 0, such as the spread of an exact term."""

from typing import Any

import numpy as np

from svmqp.data.arrays import Array


def ratio(part: Any, size: Any) -> Array:
    """part / size, and 0 where the size is not positive."""
    return part / np.where(size > 0, size, np.inf)
