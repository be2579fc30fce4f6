"""Read a table's rows as means and covariances, in a way that is already decided."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from svmqp.data.arrays import Array, read_only
from svmqp.data.covariance import Covariance, Diagonal, no_errors
from svmqp.data.error_forms import structure
from svmqp.data.gaussians import Gaussians
from svmqp.data.samples import Sums
from svmqp.data.tables import stand_ins
from svmqp.data.tables.errors import largest_ordinary, to_values_unit
from svmqp.data.tables.pairing import Pairing
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.table import IF_A_GAP, Table
from svmqp.data.tables.units import conversion, shift
from svmqp.records import record
from svmqp.runtime.resources import require_room

# Sums of squares overflow not far past this.
_LARGEST = 1e150


@dataclass(frozen=True)
class Tally(Sums):
    """What reading met, by column. The tallies of a table's parts add up."""

    missing_values: Counter[str] = field(default_factory=Counter)
    missing_errors: Counter[str] = field(default_factory=Counter)  # of values that are present
    stand_ins: Counter[tuple[str, float]] = field(default_factory=Counter)
    kept: Counter[tuple[str, float]] = field(default_factory=Counter)  # as the schema lacks them
    converted: Counter[str] = field(default_factory=Counter)  # to the unit of training
    unseen: Counter[str] = field(default_factory=Counter)  # text that is none of the categories


class Columns(NamedTuple):
    """Each feature's values, with NaN for a gap, and the standard deviations of those with errors.

    `correlations` has those of each pair of features whose errors have any.
    """

    values: dict[str, Array]
    deviations: dict[str, Array]
    correlations: dict[tuple[str, str], Array]
    tally: Tally


@record
class Reader:
    """`missing_errors` has the error that a feature's value gets where its own is missing.

    `named_units` are those in the names of columns that had another name in training.
    """

    pairing: Pairing
    schema: Schema
    missing_errors: Mapping[str, float] = field(default_factory=dict)
    named_units: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The features, with one for each value of a text column."""
        return tuple(name for column in self.pairing.features for name in self.schema.coded(column))

    def __call__(
        self, table: Table, names: tuple[str, ...] | None = None
    ) -> tuple[Gaussians, Tally]:
        values, deviations, correlations, tally = self.columns(table)
        by_column = np.array([*values.values()]).T  # in which each is searched much faster
        tally.kept.update(stand_ins.among(self.names, by_column))
        mean = read_only(by_column.copy())
        noise: Covariance = no_errors(len(values))
        if deviations:
            exact = np.zeros(len(table))
            std = read_only(np.column_stack([deviations.get(name, exact) for name in values]))
            noise = Diagonal(std, len(values), squared=False)
        if correlations:
            noise = structure("cov", self._covariances(std, correlations), mean)
        return Gaussians.assemble(mean, noise, names), tally

    def rows(self, table: Table) -> Gaussians:
        return self(table, self.names if table.named else None)[0]

    def columns(self, table: Table) -> Columns:
        table = self.schema.prepared(table)
        tally = Tally()
        read = Columns({}, {}, {}, tally)
        numeric = [name for name in self.pairing.columns if name not in self.schema.categories]
        cells = {
            n: self._cleaned(table, n, each, tally) for n, each in table.numbers(numeric).items()
        }
        for feature in self.pairing.features:
            if feature not in cells:
                read.values.update(self._one_hot(table, feature, tally))
                continue
            values = cells[feature]
            factor, offset = self._to_trained_unit(table, feature)
            if feature in self.pairing.errors:
                std = abs(factor) * self._deviations(table, feature, cells)
                if (unmeasured := np.isinf(std)).any():  # an inverse variance of 0
                    values = np.where(unmeasured, np.nan, values)
                read.deviations[feature] = self._filled(feature, values, std, tally)
            if factor != 1 or offset:
                values = factor * values + offset
                tally.converted[feature] = len(values)
            read.values[feature] = values
            tally.missing_values[feature] = int(np.count_nonzero(np.isnan(values)))
        for column, pair in self.pairing.correlations.items():
            table.refuse(column, abs(cells[column]) > 1, "is not between -1 and 1")
            read.correlations[pair] = np.nan_to_num(cells[column])
        return read

    def where_measured(self, table: Table) -> Table:
        """The rows that have a value of any feature."""
        values = self.columns(table).values
        return table[~np.all(np.isnan([*values.values()]), axis=0)]

    def _cleaned(self, table: Table, name: str, values: Array, tally: Tally) -> Array:
        """A column's `values` as finite floats, with NaN for each stand-in."""
        huge = np.count_nonzero(np.abs(values) > _LARGEST)
        for mark in self.schema.stand_ins.get(name, stand_ins.INFINITIES if huge else ()):
            if (cells := stand_ins.cells_of(values, mark)).any():
                tally.stand_ins[name, mark] += int(cells.sum())
                values = np.where(cells, np.nan, values)
        if huge:
            fault = "is not finite, or is too large to compute with"
            table.refuse(name, np.abs(values) > _LARGEST, fault, IF_A_GAP)
        return values

    def _to_trained_unit(self, table: Table, name: str) -> tuple[float, float]:
        """The factor and the offset from a column's unit to the one that it had in training."""
        unit = table.unit(name) or self.named_units.get(name)
        trained = self.schema.units.get(name)
        subject = f"Column {name!r} was in another unit before."
        return conversion(unit, trained, 1, subject), shift(unit, trained, subject)

    def _deviations(self, table: Table, feature: str, cells: Mapping[str, Array]) -> Array:
        """From one column, or the mean of two sides. It is NaN where the value or the error is."""
        columns = self.pairing.errors[feature]
        values = cells[feature]
        units = {name: table.unit(name) for name in (feature, *columns)}
        sides = []
        for name, (power, times, side, _) in columns.items():
            sizes = np.where(np.isnan(values), np.nan, cells[name])
            if len(columns) == 1 and not side:
                table.refuse(name, sizes < 0, "is negative, which an error cannot be", IF_A_GAP)
            factor = to_values_unit(units, name, power, feature, values) / times
            with np.errstate(divide="ignore"):
                sides.append(factor * abs(sizes) ** (1 / power))
        if len(sides) == 1:
            return sides[0]
        return (np.fmax(*sides) + np.fmin(*sides)) / 2  # one side alone counts twice

    def _filled(self, feature: str, values: Array, std: Array, tally: Tally) -> Array:
        """`std` with no gaps. A missing value has no error."""
        if (known := np.isfinite(std)).all():
            return std
        measured = ~np.isnan(values)
        tally.missing_errors[feature] = int(np.sum(measured & ~known))
        size = self.missing_errors.get(feature) or largest_ordinary(std[known])
        return np.where(known, std, size * measured)

    def _covariances(self, std: Array, correlations: Mapping[tuple[str, str], Array]) -> Array:
        n, d = std.shape
        require_room((n, d, d), "The covariances", "Use fewer features, or no correlation columns.")
        cov = np.eye(d) * std[:, None] ** 2
        for pair, correlation in correlations.items():
            i, j = map(self.names.index, pair)
            cov[:, i, j] = cov[:, j, i] = correlation * std[:, i] * std[:, j]
        return cov

    def _one_hot(self, table: Table, column: str, tally: Tally) -> dict[str, Array]:
        """An empty cell, or a value that training never saw, has 0 in every feature."""
        known = pa.array(self.schema.categories[column], pa.string())
        cells = table.text(column).fill_null("")
        require_room((len(cells), len(known)), f"The features of {column!r}", "Merge rare values.")
        in_any_case = pc.index_in(pc.utf8_lower(cells), pc.utf8_lower(known))
        codes = np.asarray(pc.coalesce(pc.index_in(cells, known), in_any_case).fill_null(-1))
        tally.unseen[column] = int(np.sum((codes < 0) & np.asarray(pc.not_equal(cells, ""))))
        return {name: 1.0 * (codes == k) for k, name in enumerate(self.schema.coded(column))}
