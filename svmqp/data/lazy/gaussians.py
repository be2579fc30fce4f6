"""`Gaussians` whose rows stay in Dask's partitions. Each is checked when it is read."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.data.alignment import errors_in_order
from svmqp.data.arrays import Array, as_matrix
from svmqp.data.covariance import Covariance, Diagonal, no_errors
from svmqp.data.error_forms import require_shape, structure
from svmqp.data.export import as_frame
from svmqp.data.gaussians import Gaussians, rows_and_columns
from svmqp.data.quantities import in_units_of
from svmqp.errors import InputError

if TYPE_CHECKING:  # importing it imports Dask
    from svmqp.data.lazy.parts import Parts


class LazyGaussians(Gaussians):
    """`parts` holds one `Gaussians` a partition. `example` is a made-up row of the same form."""

    parts: Parts
    example: Gaussians

    def _read(self, mean: Any, form: Any, values: Any, copy: bool) -> None:
        from svmqp.data.lazy.parts import Parts

        if mean.ndim != 2:
            raise InputError(f"mean must have shape (rows, features), not {mean.shape}.")
        d = mean.shape[1]
        rows = Parts.of(mean)
        if np.isnan(d):
            raise InputError("mean's number of columns is unknown; call compute_chunk_sizes().")
        values = errors_in_order(form, values, mean)
        shape = np.shape(values)
        has_rows = len(shape) == (3 if form in ("cov", "factor") else 2)
        if has_rows and not (isinstance(shape[0], int) and shape[0] == 1):
            require_shape(form, (1, *shape[1:]), 1, d)
            noise = structure(form, np.ones((1, *shape[1:])), np.ones((1, d)))
            read = partial(_with_own_errors, self._names, form)
            self.parts = rows.map(read, rows.beside(values, form))
        else:
            noise = no_errors(d)
            if form is not None:
                # With more rows than features, a vector of d errors is not ambiguous.
                tall = np.broadcast_to(0.0, (d + 1, d))
                noise = structure(form, in_units_of(mean._meta, form, values), tall, copy)
            self.parts = rows.map(partial(_with_shared_errors, self._names, noise))
        self.example = Gaussians.assemble(np.ones((1, d)), noise, self._names)

    @classmethod
    def of_parts(cls, parts: Parts, example: Gaussians) -> LazyGaussians:
        table = object.__new__(cls)
        table.parts = parts
        table.example = example
        table._names = example.feature_names
        return table

    @classmethod
    def in_form(cls, parts: Parts, d: int, form: str | None, names: Any) -> LazyGaussians:
        """The parts' errors, all stored as `form` says: "cov", "std", or None if there are none."""
        alike = partial(_in_form, form, names)
        return cls.of_parts(parts.map(alike), alike(Gaussians(np.ones((1, d)), std=1.0)))

    def transformed(self, function: Callable[[Gaussians], Gaussians]) -> LazyGaussians:
        """The table with `function`, which keeps every row, applied to each partition."""
        return self.of_parts(self.parts.map(function), function(self.example))

    def per_row(self, function: Callable[[Gaussians], Any]) -> Any:
        """`function` of each partition, as a lazy array or frame."""
        return self.parts.joined(function, function(self.example))

    @property
    def mean(self) -> Any:
        return self.per_row(attrgetter("mean"))

    @property
    def std(self) -> Any:
        return self.per_row(attrgetter("std"))

    @property
    def noise(self) -> Covariance:
        raise InputError("These Gaussians are on Dask, and this needs the rows in memory.")

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.parts.lengths), self.example.shape[1]

    def __len__(self) -> int:
        self.parts = self.parts.measured()
        return self.shape[0]

    def __getitem__(self, key: Any) -> Gaussians:
        rows, columns = rows_and_columns(key)
        data = self if rows is None else self._with_rows(rows)
        return data if columns is None else data.transformed(itemgetter((..., deepcopy(columns))))

    def _with_rows(self, rows: Any) -> LazyGaussians:
        if self.parts.shuffles:
            raise InputError("These rows are shuffled, and have no order; filter the frame first.")
        if not hasattr(rows, "dask"):
            index = np.atleast_1d(np.arange(len(self))[rows])
            increasing = np.all(np.diff(index) > 0)
            rows = np.bincount(index, minlength=len(self)) > 0 if increasing else index
        if rows.dtype != bool:
            raise InputError("Select rows on Dask by a mask, a slice or increasing row numbers.")
        parts = self.parts.map(Gaussians.__getitem__, self.parts.beside(rows, "The mask"))
        return self.of_parts(parts.with_lengths([np.nan] * len(parts.lengths)), self.example)

    def __repr__(self) -> str:
        return (
            f"<Gaussians on Dask: {len(self.parts.lengths)} partitions, {self.shape[1]} features>"
        )

    def spread(self, w: Any) -> Any:
        return self.per_row(methodcaller("spread", deepcopy(w)))

    def covariances(self) -> Any:
        return self.per_row(methodcaller("covariances"))

    def to_frame(self) -> Any:
        return self.per_row(_whole_frame)

    def affine(self, A: Any, shift: Any = 0, names: Any = None) -> Gaussians:
        return self.transformed(methodcaller("affine", *deepcopy((A, shift, names))))

    def map(
        self, f: Callable[[Array], Array], derivative: Callable[[Array], Array], columns: Any = None
    ) -> Gaussians:
        parts = self.parts.map(methodcaller("map", f, derivative, deepcopy(columns)))
        # The made-up row may lie outside f's domain, so it only takes the form of the result.
        return self.of_parts(parts, self.example.map(np.ones_like, np.ones_like, columns))


def _with_shared_errors(names: Any, noise: Covariance, mean: Any) -> Gaussians:
    return Gaussians.assemble(as_matrix(mean, "mean"), noise, names)


def _with_own_errors(names: Any, form: str, mean: Any, values: Any) -> Gaussians:
    values = in_units_of(mean, form, values)
    mean = as_matrix(mean, "mean")
    try:
        return Gaussians.assemble(mean, structure(form, values, mean), names)
    except InputError as error:
        raise InputError(f"{error} (Rows are counted within their partition.)") from None


def _in_form(form: str | None, names: Any, data: Gaussians) -> Gaussians:
    """A part whose own errors happen to be simpler must still store them as the others do."""
    noise = data.noise
    d = data.shape[1]
    if form is None:
        noise = no_errors(d)
    elif isinstance(noise, Diagonal):
        noise = Diagonal(data.std, d, squared=False)
        noise = noise.mapped(np.eye(d)) if form == "cov" else noise
    return Gaussians.assemble(data.mean, noise, names)


def _whole_frame(table: Gaussians) -> Any:
    return as_frame(table.mean, table.noise, table.feature_names, every_column=True)
