"""Read a data frame's values and errors into Gaussians. The frame may be pandas' or Dask's."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from svmqp.data.arrays import Array, Indices, read_only
from svmqp.data.covariance import Covariance, Diagonal, no_errors
from svmqp.data.error_forms import structure
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables.pairing import Name, Pairing, is_one_sided, is_variance, pair_columns
from svmqp.errors import InputError
from svmqp.runtime.resources import require_room

# Sums of squares overflow not far past this.
_LARGEST = 1e150


@dataclass(frozen=True)
class Survey:
    """What one pass over some rows finds, feature by feature. Surveys add up."""

    largest_error: Array  # NaN where no error is given
    missing_errors: Indices  # among the values that are present
    missing_values: Indices

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            np.fmax(self.largest_error, other.largest_error),
            self.missing_errors + other.missing_errors,
            self.missing_values + other.missing_values,
        )

    def stand_ins(self, features: Sequence[Name], trained: Mapping[Name, float]) -> Array:
        """For missing errors in new rows: training's largest, so no row depends on the others."""
        own = zip(features, self.largest_error, strict=True)
        return np.array([trained.get(feature, largest) for feature, largest in own])


def from_frame(
    frame: Any, features: Sequence[Name] | None, errors: Mapping[Name, Any] | None
) -> Gaussians:
    if not hasattr(frame, "columns") or not hasattr(frame, "iloc"):
        raise InputError(f"frame must be a pandas or Dask data frame, not {type(frame).__name__}.")
    lazy = hasattr(frame, "to_delayed")
    pairing = pair_columns(frame.columns, features, errors)
    if features is None:
        doubtful = [
            f
            for f in pairing.features
            if f not in pairing.errors and frame[f].dtype.kind not in "biuf"
        ]
        cells = frame[doubtful]
        if lazy and doubtful:
            cells = cells.map_partitions(pd.DataFrame.head, 100).compute()
        text = {name for name in doubtful if not _spells_numbers(cells[name])}
        pairing = pair_columns(
            frame.columns, [f for f in pairing.features if f not in text], errors
        )
    if not pairing.features:
        raise InputError("The frame has no numeric column to use as a feature.")
    if lazy:
        used = set(pairing.columns)  # in the frame's own order, or every read would copy them
        return _from_dask(frame[[name for name in frame.columns if name in used]], pairing)
    return read_gaussians(frame, pairing, _announced(survey(frame, pairing), pairing))


def survey(frame: pd.DataFrame, pairing: Pairing) -> Survey:
    largest = np.full(len(pairing.features), np.nan)
    missing_errors, missing_values = np.zeros((2, len(largest)), np.int64)
    for j, feature in enumerate(pairing.features):
        gaps = np.isnan(numbers(frame[feature]))
        missing_values[j] = gaps.sum()
        if feature in pairing.errors:
            std = _deviations(frame, pairing.errors[feature], gaps)
            largest[j] = np.fmax.reduce(std, initial=np.nan)
            missing_errors[j] = (np.isnan(std) & ~gaps).sum()
    return Survey(largest, np.where(np.isnan(largest), 0, missing_errors), missing_values)


def read_gaussians(frame: pd.DataFrame, pairing: Pairing, missing_error: Array) -> Gaussians:
    """The rows of `frame`. Feature j's missing errors become missing_error[j], or 0 for NaN."""
    mean = _side_by_side([numbers(frame[feature]) for feature in pairing.features])
    return Gaussians.assemble(mean, _errors(frame, pairing, mean, missing_error), _names(pairing))


def _side_by_side(columns: list[Array]) -> Array:
    """np.column_stack, a few rows at a time, which is several times faster."""
    table = np.empty((len(columns[0]), len(columns)))
    step = max(2**15 // len(columns), 256)
    for start in range(0, len(table), step):
        table[start : start + step].T[:] = [column[start : start + step] for column in columns]
    return read_only(table)


def numbers(column: pd.Series) -> Array:
    """The column as finite floats, with NaN for a missing cell."""
    if column.dtype.kind in "cmM":
        raise InputError(f"Column {column.name!r} holds {column.dtype}; convert it to numbers.")
    parsed = column
    if column.dtype.kind == "O":
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        refuse_cells(column, parsed.isna() & column.notna(), "is not a number")
    values = parsed.to_numpy(np.float64, na_value=np.nan)
    if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) > _LARGEST:
        refuse_cells(column, np.isinf(values), "is not finite")
        refuse_cells(column, np.abs(values) > _LARGEST, "is too large to compute with")
    return values


def refuse_cells(
    column: pd.Series, bad: Any, fault: str, remedy: str = "Correct the cell, or leave it empty."
) -> None:
    """Raise an error that names the first bad cell, by the frame's own index."""
    if np.any(bad):
        row = int(np.argmax(bad))
        raise InputError(
            f"{column.index.name or 'Row'} {column.index[row]}, column "
            f"{column.name!r}: {str(column.iloc[row])[:40]!r} {fault}. {remedy}"
        )


def _from_dask(frame: Any, pairing: Pairing) -> Gaussians:
    """One pass finds the partitions' lengths and the largest errors. The rows stay lazy."""
    import dask

    from svmqp.data.lazy.parts import partitions
    from svmqp.data.lazy.tasks import lazy_gaussians

    parts = partitions(frame)
    lengths, surveys = dask.compute(
        [dask.delayed(len)(part) for part in parts],
        [dask.delayed(partial(survey, pairing=pairing))(part) for part in parts],
    )
    largest = _announced(reduce(operator.add, surveys), pairing, stacklevel=5)
    read = dask.delayed(partial(read_gaussians, pairing=pairing, missing_error=largest))
    return lazy_gaussians(
        list(map(read, parts)),
        lengths,
        len(pairing.features),
        uncertain=bool((largest > 0).any()),
        correlated=bool(pairing.correlations),
        names=_names(pairing),
    )


def _names(pairing: Pairing) -> Any:
    return pairing.features if all(isinstance(name, str) for name in pairing.features) else None


def _announced(found: Survey, pairing: Pairing, stacklevel: int = 4) -> Array:
    """The errors that stand in for missing ones, with a warning that counts those."""
    counts = zip(pairing.features, found.missing_errors, strict=True)
    if filled := ", ".join(f"{n:,} in {feature!r}" for feature, n in counts if n):
        message = f"Missing errors were set to the largest in their column: {filled}."
        warnings.warn(message, stacklevel=stacklevel)
    return found.largest_error


def _spells_numbers(column: pd.Series) -> bool:
    """Whether a column of text is meant to hold numbers: at least half of its cells do."""
    if column.dtype.kind != "O":
        return False
    cells = column.dropna().head(1000).astype(object)
    return bool(pd.to_numeric(cells, errors="coerce").notna().mean() >= 0.5)


def _errors(frame: pd.DataFrame, pairing: Pairing, mean: Array, missing_error: Array) -> Covariance:
    n, d = mean.shape
    gaps, columns = np.isnan(mean), [np.zeros(n)] * d
    complete = not gaps.any()
    for j, feature in enumerate(pairing.features):
        if feature in pairing.errors:
            absent = np.False_ if complete else gaps[:, j]
            columns[j] = _deviations(frame, pairing.errors[feature], absent)
            if (unknown := np.isnan(columns[j])).any():
                columns[j] = np.where(
                    unknown, np.nan_to_num(missing_error[j]) * ~absent, columns[j]
                )
    if not any(column.any() for column in columns):
        return no_errors(d)
    std = _side_by_side(columns)
    if not pairing.correlations:
        return Diagonal(std, d, squared=False)
    require_room((n, d, d), "The covariances", "Use fewer features, or no correlation columns.")
    cov = np.zeros((n, d, d))
    cov[:, range(d), range(d)] = std**2
    for column, pair in pairing.correlations.items():
        i, j = map(pairing.features.index, pair)
        correlation = np.nan_to_num(numbers(frame[column]))
        refuse_cells(frame[column], np.abs(correlation) > 1, "is not between -1 and 1")
        cov[:, i, j] = cov[:, j, i] = correlation * std[:, i] * std[:, j]
    return structure("cov", cov, mean)


def _deviations(frame: pd.DataFrame, columns: Sequence[Name], gaps: Any) -> Array:
    """One feature's standard deviations, NaN where the error or the value is missing."""
    sides = [numbers(frame[column]) for column in columns]
    sides = [np.where(gaps, np.nan, side) for side in sides] if gaps.any() else sides
    if len(columns) > 1 or is_one_sided(columns[0]):
        upper, lower = np.abs(sides[0]), np.abs(sides[-1])
        return (np.fmax(upper, lower) + np.fmin(upper, lower)) / 2  # one side alone counts twice
    refuse_cells(frame[columns[0]], sides[0] < 0, "is negative, which an error cannot be")
    return np.sqrt(sides[0]) if is_variance(columns[0]) else sides[0]
