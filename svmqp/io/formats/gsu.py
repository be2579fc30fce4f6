"""The SVM-GSU trainer's files of means, labels and covariances, joined on their first field."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.display.words import counted, listed
from svmqp.errors import InputError, warn
from svmqp.io.formats.content import naming, read_text
from svmqp.io.formats.hints import PathLike
from svmqp.io.formats.sparse import Lines, as_label_array, refuse_lines, split_fields
from svmqp.runtime.resources import require_room

# The trainer's files keep six digits, so each entry may be off by this much of its size.
_ROUNDING = 5e-6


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
    isotropic: bool | None = None,
    n_features: int | None = None,
) -> Samples:
    """The rows whose id is in every file. A warning counts the others.

    With `isotropic`, a row's entry 1,1 is the variance of all its features.
    """
    samples, notes = join_gsu(means, labels, covariances, isotropic, n_features)
    warn(notes)
    return samples


def join_gsu(
    means: PathLike,
    labels: PathLike | None,
    covariances: PathLike | None,
    isotropic: bool | None,
    n_features: int | None = None,
) -> tuple[Samples, list[str]]:
    """`read_gsu`, with its notes."""
    with naming(means):
        lines = Lines.of(read_text(means))
        ids = {"means": _ids(lines.heads)}
        mean = lines.matrix(n_features)
    if labels is not None:
        with naming(labels):
            ids["labels"], y = _labels(read_text(labels))
    if covariances is not None:
        with naming(covariances):
            entries = Lines.of(read_text(covariances), indices=2)
            ids["covariances"] = _ids(entries.heads)
        if n_features is None and not isotropic:  # a feature may have errors and no values
            mean = lines.matrix(max(mean.shape[1], entries.index.max(initial=1)))
    require_room(mean.shape[1:], "A weight for every index", "Number the features consecutively.")

    shared = reduce(pd.Index.intersection, ids.values())
    if not len(shared):
        raise InputError(f"No id is in every file; {means} starts with {listed(ids['means'][:1])}.")
    place = {name: own.get_indexer(shared) for name, own in ids.items()}
    notes = [
        f"Left out {counted(len(own) - len(shared), 'line')} of the {name}, with an id that "
        f"another file lacks: {listed(own[~own.isin(shared)])}."
        for name, own in ids.items()
        if len(own) > len(shared)
    ]
    data = Gaussians(mean[place["means"]], copy=False)
    if covariances is not None:
        with naming(covariances):
            data = _with_errors(data.mean, entries, place["covariances"], isotropic)
    return Samples(data, None if labels is None else y[place["labels"]], shared.tolist()), notes


def _labels(text: bytes) -> tuple[pd.Index, NDArray[Any]]:
    numbers, fields = split_fields(text)
    wrong = pc.list_value_length(fields).to_numpy() != 2
    refuse_lines(numbers[wrong], "must hold an id and a label")
    return _ids(pc.list_element(fields, 0)), as_label_array(pc.list_element(fields, 1))


def _with_errors(mean: Any, entries: Lines, order: Indices, isotropic: bool | None) -> Gaussians:
    d = mean.shape[1]
    i, j = entries.index.T - 1
    entries.refuse((i < 0) | (j < 0), "has index 0, but indices start at 1 here")
    entries.refuse((i == j) & (entries.value < 0), "has a negative variance")
    if isotropic:
        entries.refuse((i > 0) | (j > 0), "has an entry other than 1,1, so it is not isotropic")
        return Gaussians(mean, var=entries.matrix(1).toarray()[order], copy=False)
    if isotropic is None and d > 1 and len(i) and not (i.any() or j.any()):
        raise InputError(
            "Every entry is 1,1. Use --isotropic if that is the variance of every feature, or "
            "--no-isotropic if only the first has errors (in Python, isotropic=True or False)."
        )
    if (i == j).all():
        return Gaussians(mean, var=entries.matrix(d)[order], copy=False)
    entries.refuse_repeats()
    shape = (len(entries.numbers), d, d)
    require_room(shape, "The full covariances", "Use fewer rows, or diagonal covariances.")
    cov = np.zeros(shape)
    known = (i < d) & (j < d)
    cov[entries.line[known], i[known], j[known]] = entries.value[known]
    return Gaussians(mean.toarray(), cov=_unrounded(cov[order]), copy=False)


def _unrounded(cov: Array) -> Array:
    """Rounding can leave a singular covariance a little indefinite, and any one asymmetric.

    On a unit diagonal, rounding moves no eigenvalue by more than 2 d times `_ROUNDING`. So each
    matrix's variances grow by the least share, up to that, that makes it semidefinite.
    """
    cov = np.where(np.isclose(cov, cov.mT, 2 * _ROUNDING, 0), (cov + cov.mT) / 2, cov)
    variances = np.einsum("nii->ni", cov)  # a view
    size = np.sqrt(np.where(variances > 0, variances, 1))
    least = np.linalg.eigvalsh(cov / size[:, :, None] / size[:, None, :])[:, :1]
    variances *= 1 + np.clip(-least, 0, 2 * cov.shape[1] * _ROUNDING)
    return cov


def _ids(heads: Any) -> pd.Index:
    ids = pd.Index(heads.to_pylist())
    if ids.has_duplicates:
        raise InputError(f"More than one line has the id {listed(ids[ids.duplicated()].unique())}.")
    return ids
