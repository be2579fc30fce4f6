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
        parts = _parts(X)
        example = in_memory(Gaussians(np.ones((1, model.n_features))))
        if not isinstance(example, tuple):
            return parts.joined(in_memory, example)
        found = parts.map(in_memory)
        return cast(Any, example)._make(
            None if field is None else found.joined(itemgetter(k), field)
            for k, field in enumerate(example)
        )

    return cast(_RowMethod, either)


def least_on_dask(function: Callable[[Any, Any], float], X: Any, y: Any) -> float:
    """The least of `function` of each partition's rows and labels. It makes one pass."""
    parts = _parts(X)
    return parts.map(function, parts.beside(y, "y")).reduce(float, min)


def _parts(X: Any) -> Any:
    from svmqp.data.lazy.parts import Parts

    return cast(Any, X).parts if isinstance(X, Gaussians) else Parts.of(X)
