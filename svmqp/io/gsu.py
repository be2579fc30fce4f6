"""The SVM-GSU trainer's files of means, labels and covariances, joined on their first field."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from svmqp.data.arrays import Indices
from svmqp.data.gaussians import Gaussians
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.content import PathLike, as_utf8, naming, read_content
from svmqp.io.sparse import Lines, as_label_array, split_fields
from svmqp.runtime.resources import require_room


class Samples(NamedTuple):
    """The rows in the order of the file of means."""

    data: Gaussians
    y: NDArray[Any] | None
    ids: list[str]


def read_gsu(
    means: PathLike,
    labels: PathLike | None = None,
    covariances: PathLike | None = None,
    *,
    isotropic: bool = False,
    n_features: int | None = None,
) -> Samples:
    """With `isotropic`, a row's entry 1,1 is the variance of all its features."""
    with naming(means):
        lines = Lines.of(as_utf8(read_content(means)))
        ids, mean = _ids(lines.heads), lines.matrix(n_features)
    data, y = Gaussians(mean), None
    if labels is not None:
        with naming(labels):
            y = _labels(as_utf8(read_content(labels)), ids)
    if covariances is not None:
        with naming(covariances):
            entries = Lines.of(as_utf8(read_content(covariances)), indices=2)
            if n_features is None and not isotropic:  # a feature may have errors and no values
                mean = lines.matrix(max(mean.shape[1], entries.index.max(initial=1)))
            data = _with_errors(mean, entries, _positions(entries.heads, ids), isotropic)
    return Samples(data, y, ids.tolist())


def _labels(text: bytes, ids: pd.Index) -> NDArray[Any]:
    numbers, fields = split_fields(text)
    wrong = pc.list_value_length(fields).to_numpy() != 2
    if wrong.any():
        raise InputError(f"Line {numbers[wrong.argmax()]} must hold an id and a label.")
    labels = as_label_array(pc.list_element(fields, 1))
    return labels[_positions(pc.list_element(fields, 0), ids)]


def _with_errors(mean: Any, entries: Lines, order: Indices, isotropic: bool) -> Gaussians:
    n, d = mean.shape
    i, j = entries.index.T - 1
    entries.refuse((i < 0) | (j < 0), "has index 0, but indices start at 1 here")
    entries.refuse((i == j) & (entries.value < 0), "has a negative variance")
    if isotropic:
        entries.refuse((i > 0) | (j > 0), "has an entry other than 1,1, so it is not isotropic")
        return Gaussians(mean, var=entries.matrix(1).toarray()[order])
    if (i == j).all():
        return Gaussians(mean, var=entries.matrix(d)[order])
    entries.refuse_repeats()
    require_room((n, d, d), "The full covariances", "Use fewer rows, or diagonal covariances.")
    cov, known = np.zeros((n, d, d)), (i < d) & (j < d)
    cov[np.argsort(order)[entries.line[known]], i[known], j[known]] = entries.value[known]
    return Gaussians(mean.toarray(), cov=cov)


def _ids(heads: Any) -> pd.Index:
    ids = pd.Index(heads.to_pylist())
    if ids.has_duplicates:
        raise InputError(f"More than one line has the id {listed(ids[ids.duplicated()].unique())}.")
    return ids


def _positions(heads: Any, ids: pd.Index) -> Indices:
    """Where each of `ids` is in another file, which must hold just the same ones."""
    others = _ids(heads)
    if len(absent := ids.difference(others)):
        raise InputError(f"The file has no line for {listed(absent)}, which the means have.")
    if len(extra := others.difference(ids)):
        raise InputError(f"The file has a line for {listed(extra)}, which the means lack.")
    return others.get_indexer(ids)
