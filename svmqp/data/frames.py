"""Read a data frame's values and errors into Gaussians. The frame may be pandas' or Dask's."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.data.pairing import Name, Pairing, is_one_sided, is_variance, pair_columns
from svmqp.errors import InputError
from svmqp.resources import require_room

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
        return _from_dask(frame[pairing.columns], pairing)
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
    mean = np.array([numbers(frame[feature]) for feature in pairing.features]).T
    return _named(Gaussians(mean, **_errors(frame, pairing, mean, missing_error)), pairing)


def numbers(column: pd.Series) -> Array:
    """The column as finite floats, with NaN for a missing cell."""
    if column.dtype.kind in "cmM":
        raise InputError(f"Column {column.name!r} holds {column.dtype}; convert it to numbers.")
    parsed = column
    if column.dtype.kind == "O":
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        refuse_cells(column, parsed.isna() & column.notna(), "is not a number")
    values = parsed.to_numpy(np.float64, na_value=np.nan)
    if (vast := np.abs(values) > _LARGEST).any():
        refuse_cells(column, np.isinf(values), "is not finite")
        refuse_cells(column, vast, "is too large to compute with")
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

    from svmqp.data.dask_frames import lazy_gaussians
    from svmqp.data.parts import partitions

    parts = partitions(frame)
    lengths, surveys = dask.compute(
        [dask.delayed(len)(part) for part in parts],
        [dask.delayed(partial(survey, pairing=pairing))(part) for part in parts],
    )
    largest = _announced(reduce(operator.add, surveys), pairing, stacklevel=5)
    read = dask.delayed(partial(read_gaussians, pairing=pairing, missing_error=largest))
    data: Any = lazy_gaussians(
        list(map(read, parts)),
        lengths,
        len(pairing.features),
        uncertain=bool((largest > 0).any()),
        correlated=bool(pairing.correlations),
    )
    return data.transformed(partial(_named, pairing=pairing))


def _named(data: Gaussians, pairing: Pairing) -> Gaussians:
    named = all(isinstance(feature, str) for feature in pairing.features)
    return Gaussians.assemble(data.mean, data.noise, pairing.features if named else None)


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


def _errors(
    frame: pd.DataFrame, pairing: Pairing, mean: Array, missing_error: Array
) -> dict[str, Array]:
    if not pairing.errors:
        return {}
    std = np.zeros(mean.shape[::-1])
    for j, feature in enumerate(pairing.features):
        if feature in pairing.errors:
            gaps = np.isnan(mean[:, j])
            given = _deviations(frame, pairing.errors[feature], gaps)
            std[j] = np.where(np.isnan(given), np.nan_to_num(missing_error[j]) * ~gaps, given)
    if not pairing.correlations:
        return {"std": std.T}
    n, d = mean.shape
    require_room((n, d, d), "The covariances", "Use fewer features, or no correlation columns.")
    cov = np.zeros((n, d, d))
    cov[:, range(d), range(d)] = std.T**2
    for column, pair in pairing.correlations.items():
        i, j = map(pairing.features.index, pair)
        correlation = np.nan_to_num(numbers(frame[column]))
        refuse_cells(frame[column], np.abs(correlation) > 1, "is not between -1 and 1")
        cov[:, i, j] = cov[:, j, i] = correlation * std[i] * std[j]
    return {"cov": cov}


def _deviations(frame: pd.DataFrame, columns: Sequence[Name], gaps: Any) -> Array:
    """One feature's standard deviations, NaN where the error or the value is missing."""
    sides = [np.where(gaps, np.nan, numbers(frame[column])) for column in columns]
    if len(columns) > 1 or is_one_sided(columns[0]):
        upper, lower = np.abs(sides[0]), np.abs(sides[-1])
        return (np.fmax(upper, lower) + np.fmin(upper, lower)) / 2  # one side alone counts twice
    refuse_cells(frame[columns[0]], sides[0] < 0, "is negative, which an error cannot be")
    return np.sqrt(sides[0]) if is_variance(columns[0]) else sides[0]
