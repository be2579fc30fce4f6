"""From files to rows that can be trained on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmqp.data.arrays import columns_at
from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians
from svmqp.data.lazy.gaussians import LazyGaussians
from svmqp.data.tables.from_frame import stated_gaps
from svmqp.data.tables.pairing import several
from svmqp.data.tables.schema import Schema
from svmqp.errors import InputError
from svmqp.io import source as sources
from svmqp.io.classes import Classes, label_texts, tally_of
from svmqp.io.files import Hints
from svmqp.io.folders import Files, find_files
from svmqp.io.formats.content import PathLike, naming
from svmqp.io.formats.gsu import join_gsu
from svmqp.io.formats.sparse import Lines
from svmqp.io.roles import Choices
from svmqp.io.selection import Inventory, Selected, select
from svmqp.io.source import Progress, Source, open_source, quiet

# A sparse file keeps a weight for every index up to its last, so that w is numbered as it is,
# unless there are more than this many and it uses under half of them.
_PLAIN_WIDTH = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `svmqp train` trains on. Rows that are too many for memory stay on Dask, in `parts`."""

    rows: Examples
    inventory: Inventory
    parts: Selected | None = None

    @property
    def data(self) -> Gaussians:
        """The features in the file's own units, with their errors, and with NaN for a gap."""
        return self.rows.data

    @property
    def y(self) -> Any:
        """Each row's label, or its target."""
        classes, response = self.inventory.classes, self.rows.y
        if classes is None:
            return response
        if self.parts:
            return response.map_blocks(classes.labels.take, meta=classes.labels[:0])
        return classes.labels[response]

    @property
    def y_std(self) -> Any:
        """The target's errors, if it has any and the rows are in memory."""
        return self.rows.y_std

    @property
    def y_corr(self) -> Any:
        """Their correlations with the features' errors, shape (n, d), if the table has any."""
        return self.rows.y_corr

    @property
    def weights(self) -> Any:
        return self.rows.weights

    @property
    def groups(self) -> Any:
        return self.rows.groups

    @property
    def notes(self) -> list[str]:
        """All that was left out, filled in or decided, in words."""
        return [
            *(f"{what.capitalize()}: {account}." for what, account in self.inventory.omissions),
            *self.inventory.notes,
        ]

    def __repr__(self) -> str:
        rows, features = self.inventory.rows, len(self.inventory.features)
        return f"<Dataset: {rows:,} rows, {features:,} features, {len(self.notes)} notes>"


def read_dataset(
    path: PathLike | Sequence[PathLike],
    *,
    label: str | None = None,
    target: str | None = None,
    classes: Any = None,
    features: Any = None,
    ignore: Any = None,
    errors: Mapping[str, Any] | None = None,
    missing: Any = None,
    weights: str | None = None,
    groups: str | None = None,
    **hints: Any,
) -> Dataset:
    """What `svmqp train` reads from a file, a folder, a glob or a list of them.

    The keywords are the command's options, with lists for commas. `missing=[]` turns sentinels off.
    `hints` are those of `read_table`, and for SVM-GSU `labels`, `covariances` and `isotropic`.
    """
    stand_ins, gap_words = stated_gaps(missing)
    choices = Choices(
        label=label,
        target=target,
        classes=list(map(str, several(classes))),
        features=several(features),
        ignore=several(ignore),
        errors=errors or {},
        missing=stand_ins,
        gap_words=gap_words,
        weights=weights,
        groups=groups,
    )
    return load(find_files(path), choices, Hints(**hints))


def load(
    files: Files,
    choices: Choices,
    hints: Hints,
    progress: Progress = quiet,
    workers: int | None = None,
) -> Dataset:
    """With `workers`, the threads of a Dask cluster, the rows stay there however few they are."""
    if hints.gsu:
        return _from_gsu(files.only(workers), choices, hints)
    content = open_source(files, hints, progress, workers)
    if isinstance(content, Source):
        return _from_table(select(content, choices))
    with naming(files.paths[0]):
        return _from_lines(content, choices)


def on_dask(
    selected: Selected, tasks: Sequence[Any], lengths: Sequence[int], correlated: bool
) -> Examples:
    """The `Examples` that the tasks give, end to end, without computing them."""
    from svmqp.data.lazy.parts import Parts

    inventory, parts = selected.inventory, Parts.of_tasks(tasks).with_lengths(lengths)
    names = tuple(inventory.features)
    uncertain = inventory.uncertain or inventory.tally.missing_values
    form = "cov" if correlated else "std" if uncertain else None
    return Examples(
        LazyGaussians.in_form(parts.map(attrgetter("data")), len(names), form, names),
        parts.joined(attrgetter("y"), np.empty(0, int if inventory.classes else float)),
        parts.joined(attrgetter("weights"), np.empty(0)),
    )


def end_to_end(parts: Sequence[Examples]) -> Examples:
    """The rows of several parts as one table. They lose their names, which each file repeats."""
    if len(parts) == 1:
        return parts[0]
    parts = [part for part in parts if len(part.data)]
    first, *others = (part.data for part in parts)
    noise = first.noise.stacked([data.noise for data in others], [len(p.data) for p in parts])
    mean = np.concatenate([part.data.mean for part in parts])
    rest = zip(*((p.y, p.weights, p.groups, None, p.y_std, p.y_corr) for p in parts), strict=True)
    joined = (None if pieces[0] is None else np.concatenate(pieces) for pieces in rest)
    return Examples(Gaussians.assemble(mean, noise, first.feature_names), *joined)


def _from_table(selected: Selected) -> Dataset:
    source, selection, inventory, sizes = selected
    fits = inventory.rows * len(selection.roles.read) <= sources.HELD_CELLS and not source.workers
    if source.held or fits:
        rows = end_to_end(source.gather(selection, "reading", selection.roles.read))
        groups = None if rows.groups is None else pd.factorize(rows.groups)[0]
        return Dataset(replace(rows, groups=groups), inventory)
    tasks = source.tasks(selection, selection.roles.read)
    correlated = bool(selection.reader.pairing.correlations)
    rows = on_dask(selected, tasks, sizes.sum(axis=1).tolist(), correlated)
    return Dataset(
        rows if selection.roles.weights else replace(rows, weights=None), inventory, selected
    )


def _from_lines(lines: Lines, choices: Choices) -> Dataset:
    first = lines.first_index
    X, schema = lines.matrix(first_index=first), None
    positions: Any = range(X.shape[1])
    if X.shape[1] > _PLAIN_WIDTH and 2 * len(used := np.unique(X.indices)) < X.shape[1]:
        X, positions, schema = columns_at(X, used), used, Schema(positions=tuple(used.tolist()))
    rows = Examples(Gaussians(X, copy=False), lines.labels(), names=lines.numbers)
    return _from_arrays(rows, first + np.asarray(positions), choices, lines.notes, schema)


def _from_gsu(means: PathLike, choices: Choices, hints: Hints) -> Dataset:
    if not hints.labels:
        raise InputError("Give the file of labels that goes with these means, with --labels.")
    (data, y, ids), notes = join_gsu(means, hints.labels, hints.covariances, hints.isotropic)
    assert y is not None
    return _from_arrays(
        Examples(data, y, names=np.array(ids)), 1 + np.arange(data.shape[1]), choices, notes
    )


def _from_arrays(
    rows: Examples, indices: NDArray[Any], choices: Choices, notes: list[str], schema: Any = None
) -> Dataset:
    """`rows.y` is as the file has it. `indices` are the features' numbers there."""
    choices.require_no_columns()
    y, classes = rows.y, None
    uncertain = indices[rows.data.noise.sum_diagonal(np.ones(len(y))) > 0]
    if choices.regression:
        if y.dtype.kind == "U" or not np.isfinite(y).all():
            raise InputError("For a regression, every label must be a finite number.")
        rows = replace(rows, y=y.astype(float))
    else:
        texts = label_texts(y)
        classes = Classes.choose(tally_of(texts), choices.classes)
        classes.require_trainable("The file", "for a regression, choose its --loss")
        rows, notes = replace(rows, y=classes.codes(texts)), [*notes, *classes.notes]
        if classes.others:
            rows = rows[np.flatnonzero(rows.y >= 0)]
    inventory = Inventory(
        rows=len(rows),
        classes=classes,
        features=list(map(str, indices.tolist())),
        uncertain=list(map(str, uncertain)),
        rows_left_out=classes.others if classes else {},
        schema=schema,
        notes=notes,
    )
    return Dataset(rows, inventory)
