"""The rows and columns that are trained on, with an account of all that was left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from svmqp.cli.classes import Classes
from svmqp.cli.columns import Columns
from svmqp.data.arrays import Array, Indices
from svmqp.data.tables.reading import Survey, numbers, refuse_cells
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.table import Table


@dataclass(frozen=True)
class Inventory:
    """What is used of a file. `label` is None if the file is not a table."""

    classes: Classes
    features: Sequence[str]
    uncertain: Sequence[str] = ()
    label: str | None = None
    largest_errors: Sequence[float] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    missing_values: dict[str, int] = field(default_factory=dict)
    missing_errors: dict[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Selection:
    """Which rows and columns of a table, or of each of its parts, are trained on."""

    classes: Classes
    columns: Columns

    def labelled(self, table: Table) -> tuple[Table, Indices]:
        codes = self.classes.codes(table.text(self.columns.label))
        return table[codes >= 0], codes[codes >= 0]

    def frame(self, table: Table) -> pd.DataFrame:
        return table.numbers(self.columns.pairing.columns)

    def weights(self, table: Table) -> Array | None:
        if not self.columns.weights:
            return None
        column = table.numbers([self.columns.weights]).iloc[:, 0]
        weights = numbers(column)
        refuse_cells(column, ~(weights >= 0), "is not a weight", "Give every row one of 0 or more.")
        return weights

    def groups(self, table: Table) -> Indices | None:
        if not self.columns.groups:
            return None
        names = table.text(self.columns.groups).fill_null("").to_numpy()
        column = pd.Series(names, table.rows, name=self.columns.groups)
        refuse_cells(column, names == "", "is not a group", "Give every row one.")
        return pd.factorize(names)[0]

    def settled(self, found: Survey, notes: Sequence[str]) -> tuple[Selection, Inventory, Array]:
        """The selection without its empty columns, and each feature's largest error."""
        pairing, rows = self.columns.pairing, sum(self.classes.counts)
        names = np.array(pairing.features, object)
        filled, uncertain = found.missing_values < rows, found.largest_error > 0
        if not filled.any():
            raise InputError(f"There is no value in {listed(names, 'or')}.")
        inventory = Inventory(
            self.classes,
            names[filled].tolist(),
            names[uncertain].tolist(),
            self.columns.label,
            found.largest_error[uncertain].tolist(),
            self.columns.left_out | dict.fromkeys(names[~filled], "empty"),
            _nonzero(names[filled], found.missing_values[filled]),
            _nonzero(names[uncertain], found.missing_errors[uncertain]),
            notes,
        )
        pairing = pairing.narrowed(inventory.features, inventory.uncertain)
        columns = replace(self.columns, pairing=pairing)
        return replace(self, columns=columns), inventory, found.largest_error[filled]


def _nonzero(names: Any, counts: Any) -> dict[str, int]:
    return {name: int(count) for name, count in zip(names, counts, strict=True) if count}
