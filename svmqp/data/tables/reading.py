"""Read a table's rows as means and covariances, in a way that is already decided."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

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


@dataclass(frozen=True)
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

    def __call__(self, table: Table) -> tuple[Array, Covariance, Tally]:
        values, deviations, tally = self.columns(table)
        mean = read_only(np.column_stack(list(values.values())))
        tally.kept.update(stand_ins.among(list(values), mean))
        if not deviations:
            return mean, no_errors(len(values)), tally
        exact = np.zeros(len(table))
        std = read_only(np.column_stack([deviations.get(name, exact) for name in values]))
        if self.pairing.correlations:
            covariances = self._covariances(table, std)
            return mean, structure("cov", covariances, mean), tally
        return mean, Diagonal(std, len(values), squared=False), tally

    def rows(self, table: Table) -> Gaussians:
        mean, noise, _ = self(table)
        return Gaussians.assemble(mean, noise, self.names if table.named else None)

    def columns(self, table: Table) -> tuple[dict[str, Array], dict[str, Array], Tally]:
        """Each feature's values and standard deviations, with NaN for a missing value."""
        table, categories = self.schema.prepared(table), self.schema.categories
        parsed = table.numbers([name for name in self.pairing.columns if name not in categories])
        values: dict[str, Array] = {}
        deviations, tally = {}, Tally()
        for feature in self.pairing.features:
            if feature in categories:
                values |= self._one_hot(table, feature, tally)
                continue
            cells = self._cleaned(table, feature, parsed[feature], tally)
            factor, offset = self._to_trained_unit(table, feature)
            if feature in self.pairing.errors:
                std = self._deviations(table, feature, cells, tally)
                if (unmeasured := np.isinf(std)).any():  # an inverse variance of 0
                    cells, std = (np.where(unmeasured, np.nan, each) for each in (cells, std))
                deviations[feature] = self._filled(feature, cells, abs(factor) * std, tally)
            if factor != 1 or offset:
                cells, tally.converted[feature] = factor * cells + offset, len(cells)
            values[feature] = cells
            tally.missing_values[feature] = int(np.count_nonzero(np.isnan(cells)))
        return values, deviations, tally

    def correlations(self, table: Table) -> Iterator[tuple[tuple[str, str], Array]]:
        """Each pair of columns whose errors correlate, and by how much. A missing value is 0."""
        table = self.schema.prepared(table)
        for column, parsed in table.numbers(list(self.pairing.correlations)).items():
            correlation = np.nan_to_num(self._cleaned(table, column, parsed, Tally()))
            table.refuse(column, np.abs(correlation) > 1, "is not between -1 and 1")
            yield self.pairing.correlations[column], correlation

    def where_measured(self, table: Table) -> Table:
        """The rows that have a value of any feature."""
        values, _, _ = self.columns(table)
        return table[~np.all(np.isnan([*values.values()]), axis=0)]

    def _cleaned(self, table: Table, name: str, values: Array, tally: Tally) -> Array:
        """A column's `values` as finite floats, with NaN for each stand-in."""
        huge = np.count_nonzero(np.abs(values) > _LARGEST)
        for mark in self.schema.stand_ins.get(name, stand_ins.INFINITIES if huge else ()):
            if (cells := stand_ins.cells_of(values, mark)).any():
                tally.stand_ins[name, mark] += int(cells.sum())
                values = np.where(cells, np.nan, values)
        if huge:
            table.refuse(name, np.isinf(values), "is not finite", IF_A_GAP)
            table.refuse(name, np.abs(values) > _LARGEST, "is too large to compute with", IF_A_GAP)
        return values

    def _to_trained_unit(self, table: Table, name: str) -> tuple[float, float]:
        """The factor and the offset from a column's unit to the one that it had in training."""
        unit, trained = table.unit(name) or self.named_units.get(name), self.schema.units.get(name)
        subject = f"Column {name!r} was in another unit before."
        return conversion(unit, trained, 1, subject), shift(unit, trained, subject)

    def _deviations(self, table: Table, feature: str, values: Array, tally: Tally) -> Array:
        columns, sides = self.pairing.errors[feature], []
        units = {name: table.unit(name) for name in (feature, *columns)}
        for name, parsed in table.numbers(list(columns)).items():
            power, times, side, _ = columns[name]
            cells = np.where(np.isnan(values), np.nan, self._cleaned(table, name, parsed, tally))
            if len(columns) > 1 or side:
                cells = np.abs(cells)
            table.refuse(name, cells < 0, "is negative, which an error cannot be", IF_A_GAP)
            factor = to_values_unit(units, name, power, feature, values) / times
            with np.errstate(divide="ignore"):
                sides.append(factor * cells ** (1 / power))
        if len(sides) == 1:
            return sides[0]
        return (np.fmax(*sides) + np.fmin(*sides)) / 2  # one side alone counts twice

    def _filled(self, feature: str, values: Array, std: Array, tally: Tally) -> Array:
        """`std` with no gaps. A missing value has no error."""
        if not (gaps := np.isnan(std)).any():
            return std
        measured = ~np.isnan(values)
        tally.missing_errors[feature] = int(np.sum(gaps & measured))
        size = self.missing_errors.get(feature) or largest_ordinary(std)
        return np.where(gaps, size * measured, std)

    def _covariances(self, table: Table, std: Array) -> Array:
        n, d = std.shape
        require_room((n, d, d), "The covariances", "Use fewer features, or no correlation columns.")
        cov = np.zeros((n, d, d))
        cov[:, range(d), range(d)] = std**2
        for pair, correlation in self.correlations(table):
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
