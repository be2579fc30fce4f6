"""A model's methods on rows that are on Dask, worked out partition by partition."""

from collections.abc import Callable
from functools import wraps
from operator import itemgetter
from typing import Any, TypeVar, cast

import numpy as np

from svmqp.data.gaussians import Gaussians, is_lazy

_RowMethod = TypeVar("_RowMethod", bound=Callable[..., Any])


def lazy_on_dask(method: _RowMethod) -> _RowMethod:
    """Given rows on Dask, the method returns a Dask array, or a named tuple of them."""

    @wraps(method)
    def either(model: Any, X: Any, *options: Any, **named: Any) -> Any:
        def in_memory(rows: Any) -> Any:
            return getattr(model, method.__name__)(rows, *options, **named)

        if not is_lazy(X):
            return method(model, X, *options, **named)
        parts = partitions(X)
        example: Any = in_memory(Gaussians(np.ones((1, model.n_features))))
        if isinstance(example, np.ndarray):
            return parts.joined(in_memory, example)
        found = parts.map(in_memory)
        return example._make(
            None if field is None else found.joined(itemgetter(k), field)
            for k, field in enumerate(example)
        )

    return cast(_RowMethod, either)


def partitions(X: Any) -> Any:
    from svmqp.data.lazy.parts import Parts

    return cast(Any, X).parts if isinstance(X, Gaussians) else Parts.of(X)
