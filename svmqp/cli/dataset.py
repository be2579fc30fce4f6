"""From a file to rows in memory that can be trained on."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmqp.cli import console, sources
from svmqp.cli.classes import Classes, label_texts, tally_of
from svmqp.cli.columns import choose_columns, label_column
from svmqp.cli.selection import Inventory, Selection
from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables.pairing import Pairing
from svmqp.data.tables.reading import read_gaussians, survey
from svmqp.errors import InputError
from svmqp.io.content import naming
from svmqp.io.files import open_file
from svmqp.io.gsu import read_gsu
from svmqp.io.sparse import Lines
from svmqp.io.table import Table
from svmqp.training import Examples

_TABLE_OPTIONS = ("label", "features", "ignore", "weights", "groups", "deconvolve")


@dataclass(frozen=True)
class Dataset:
    """`codes` are the rows' classes, from 0. `rows` are their numbers in the file, or their ids.

    `cells` and `pairing` are what `data` was read from, and are kept if some errors were missing.
    """

    inventory: Inventory
    data: Gaussians
    codes: Indices
    rows: Any
    weights: Array | None = None
    groups: Indices | None = None
    cells: pd.DataFrame | None = None
    pairing: Pairing | None = None

    def __getitem__(self, rows: Indices) -> Dataset:
        whole = {
            name: getattr(self, name) for name in ("data", "codes", "rows", "weights", "groups")
        }
        taken = {name: part[rows] for name, part in whole.items() if part is not None}
        return replace(self, **taken, cells=None if self.cells is None else self.cells.iloc[rows])

    @property
    def examples(self) -> Examples:
        reread = None if self.cells is None else self._reread
        return Examples(self.data, self.codes, self.weights, self.groups, reread)

    def _reread(self, seen: Indices) -> Gaussians:
        """Only the rows `seen` say what a missing error is."""
        assert self.cells is not None and self.pairing
        largest = survey(self.cells.iloc[seen], self.pairing).largest_error
        return read_gaussians(self.cells, self.pairing, largest)

    def rows_by_class(self, positions: Indices) -> dict[str, list[Any]]:
        codes, rows = self.codes[positions], self.rows[positions]
        names = self.inventory.classes.names
        return {names[code]: rows[codes == code].tolist() for code in np.unique(codes)}


def load(path: Path, options: Namespace) -> Dataset:
    with console.stage(f"reading {path}"):
        if options.labels or options.covariances:
            return _from_gsu(path, options)
        with naming(path):
            content = open_file(path, sources.hints(options))
            if isinstance(content, Lines):
                first = content.first_index
                data = Gaussians(content.matrix(first_index=first))
                return _from_arrays(data, content.labels(), content.numbers, first, options)
            return _from_table(content, options)


def refuse_table_options(options: Namespace) -> None:
    if given := [f"--{name}" for name in _TABLE_OPTIONS if getattr(options, name, None)]:
        raise InputError(f"Leave out {' and '.join(given)}: this file is sparse, not a table.")


def _from_table(table: Table, options: Namespace) -> Dataset:
    label = label_column(table, options)
    classes = Classes.choose(tally_of(table.text(label)), options.classes)
    classes.require_trainable(f"Column {label!r}")
    selection = Selection(classes, choose_columns(table, label, classes, options))
    table, codes = selection.labelled(table)
    frame = selection.frame(table)
    found = survey(frame, selection.columns.pairing)
    selection, inventory, largest = selection.settled(found, table.notes)
    pairing = selection.columns.pairing
    data = read_gaussians(frame, pairing, largest)
    weights, groups = selection.weights(table), selection.groups(table)
    dataset = Dataset(inventory, data, codes, table.rows.to_numpy(), weights, groups)
    return replace(dataset, cells=frame, pairing=pairing) if inventory.missing_errors else dataset


def _from_gsu(means: Path, options: Namespace) -> Dataset:
    if not options.labels:
        raise InputError("Give the file of labels that goes with these means, with --labels.")
    data, y, ids = read_gsu(means, options.labels, options.covariances, isotropic=options.isotropic)
    assert y is not None
    return _from_arrays(data, y, np.array(ids), 1, options)


def _from_arrays(
    data: Gaussians, y: NDArray[Any], rows: Any, first_index: int, options: Namespace
) -> Dataset:
    refuse_table_options(options)
    texts = label_texts(y)
    classes = Classes.choose(tally_of(texts), options.classes)
    classes.require_trainable("The file")
    features = range(first_index, first_index + data.shape[1])
    uncertain = first_index + np.flatnonzero(data.noise.sum_diagonal(np.ones(len(data))))
    inventory = Inventory(classes, list(map(str, features)), list(map(str, uncertain)))
    dataset = Dataset(inventory, data, classes.codes(texts), rows)
    return dataset[np.flatnonzero(dataset.codes >= 0)] if classes.others else dataset
