"""From files to a `Dataset`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from svmqp.data.arrays import columns_at
from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables.pairing import several
from svmqp.data.tables.schema import Schema
from svmqp.errors import InputError
from svmqp.io.classes import Classes, class_codes, tally_of
from svmqp.io.dataset import Dataset, Inventory
from svmqp.io.folders import Files, find_files
from svmqp.io.formats.content import naming
from svmqp.io.formats.gsu import join_gsu
from svmqp.io.formats.hints import Hints, PathLike
from svmqp.io.formats.sparse import Lines
from svmqp.io.roles import Choices
from svmqp.io.selection import select
from svmqp.io.source import Progress, Source, open_source, quiet

# A sparse file keeps a weight for every index up to its last, so that w is numbered as it is,
# unless there are more than this many and it uses under half of them.
_PLAIN_WIDTH = 2**20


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
    choices = Choices(
        label=label,
        target=target,
        classes=list(map(str, several(classes))),
        features=several(features),
        ignore=several(ignore),
        errors=errors,
        missing=missing,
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
    if hints.labels or hints.covariances:
        return _from_gsu(files.only(workers), choices, hints)
    content = open_source(files, hints, progress, workers)
    if isinstance(content, Source):
        return select(content, choices)
    with naming(files.paths[0]):
        return _from_lines(content, choices)


def _from_lines(lines: Lines, choices: Choices) -> Dataset:
    X = lines.matrix(first_index=lines.first_index)
    schema = None
    if X.shape[1] > _PLAIN_WIDTH and 2 * len(used := np.unique(X.indices)) < X.shape[1]:
        X = columns_at(X, used)
        schema = Schema(positions=tuple(used.tolist()))
    rows = Examples(Gaussians(X, copy=False), lines.labels(), names=lines.numbers)
    return _from_arrays(rows, choices, lines.notes, lines.first_index, schema)


def _from_gsu(means: PathLike, choices: Choices, hints: Hints) -> Dataset:
    if not hints.labels:
        raise InputError("Give the file of labels that goes with these means, with --labels.")
    (data, y, ids), notes = join_gsu(means, hints.labels, hints.covariances, hints.isotropic)
    return _from_arrays(Examples(data, y, names=np.array(ids)), choices, notes)


def _from_arrays(
    rows: Examples,
    choices: Choices,
    notes: list[str],
    first_index: int = 1,
    schema: Schema | None = None,
) -> Dataset:
    """`rows.y` is as the file has it. The features are named by their indices there."""
    choices.require_no_columns()
    indices: NDArray[Any] = np.array(schema.positions) if schema else np.arange(rows.data.shape[1])
    features = (first_index + indices).astype(str)
    uncertain = features[rows.data.noise.sum_diagonal(np.ones(len(rows))) > 0]
    classes = None
    if choices.regression:
        if rows.y.dtype.kind == "U" or not np.isfinite(rows.y).all():
            raise InputError("For a regression, every label must be a finite number.")
        rows = replace(rows, y=rows.y.astype(float))
    else:
        texts = pa.array(rows.y.astype(str))
        or_else = "for a regression, choose its --loss"
        classes = Classes.choose(tally_of(texts), choices.classes, "The file", or_else)
        notes += classes.notes
        rows = replace(rows, y=class_codes(classes.names, texts))
        if classes.others:
            rows = rows[np.flatnonzero(rows.y >= 0)]
    inventory = Inventory(
        rows=len(rows),
        classes=classes,
        features=features.tolist(),
        uncertain=uncertain.tolist(),
        rows_left_out=classes.others if classes else {},
        schema=schema,
        notes=notes,
    )
    return Dataset(rows, inventory)
