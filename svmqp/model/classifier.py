"""A trained classifier."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians, is_lazy, require_complete
from svmqp.data.labels import as_labels
from svmqp.data.tables.matching import matched
from svmqp.errors import InputError
from svmqp.kernels.lift import Expansion
from svmqp.model import voting
from svmqp.model.file import read_model, write_model
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.program.losses import side_probability

# A step may give each row a full covariance, so rows pass through the steps in blocks.
_BLOCK_CELLS = 2**22

_RowMethod = TypeVar("_RowMethod", bound=Callable[..., Any])


class Step(Protocol):
    """A fitted transform that rows pass through before they meet the plane."""

    @property
    def n_features(self) -> int:
        """How many columns it takes."""

    @property
    def row_cells(self) -> int:
        """How many numbers it may hold for each row. Blocks of rows are sized by it."""

    def __call__(self, data: Gaussians) -> Gaussians: ...


class Assessment(NamedTuple):
    """Each row's label, and the contest with `rival` that came closest to changing it.

    With two classes, `score` and `side_probability` speak for classes[1]; with more, for `label`.
    """

    label: NDArray[Any]
    rival: NDArray[Any]
    score: Array
    spread: Array
    side_probability: Array


def _lazy_on_dask(method: _RowMethod) -> _RowMethod:
    """Given rows on Dask, the method returns Dask arrays, worked out partition by partition."""

    @wraps(method)
    def either(model: Model, X: Any) -> Any:
        if not is_lazy(X):
            return method(model, X)
        in_memory = getattr(model, method.__name__)
        parts, example = _parts(X), in_memory(np.zeros((1, model.n_features)))
        if not isinstance(example, Assessment):
            return parts.joined(in_memory, example)
        found = parts.map(in_memory)
        return Assessment(*(found.joined(itemgetter(k), each) for k, each in enumerate(example)))

    return cast(_RowMethod, either)


def _parts(X: Any) -> Any:
    from svmqp.data.lazy.parts import Parts

    return cast(Any, X).parts if isinstance(X, Gaussians) else Parts.of(X)


@dataclass(frozen=True, eq=False)
class Model:
    """The plane w·x + b = 0, for x after `steps`. `classes[1]` lies on its positive side.

    More than two classes have a plane for each pair, and vote: w is (pairs, d) and b is (pairs,).
    Every method takes raw rows, and matches named columns to `feature_names` in any order.
    """

    w: Array
    b: Any
    classes: NDArray[Any]
    feature_names: tuple[str, ...] | None = None
    steps: tuple[Step, ...] = ()
    label_name: str | None = None
    uncertain: tuple[str, ...] = ()  # the features that had errors in training
    largest_errors: tuple[float, ...] = ()  # theirs, which stand in for a frame's missing errors

    @property
    def n_features(self) -> int:
        """How many columns a raw row has."""
        return self.steps[0].n_features if self.steps else self.w.shape[-1]

    @_lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label."""
        return self.classes[voting.winners(self._scores(X), len(self.classes))]

    @_lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The score w·x + b, shape (n,). With more classes, their votes, (n, classes)."""
        scores = self._scores(X)
        return scores[:, 0] if self.w.ndim == 1 else voting.class_scores(scores, len(self.classes))

    @_lazy_on_dask
    def distance(self, X: Any) -> Array:
        """Each row's signed distance from the plane, (w·x + b) / ‖w‖: (n,), or (n, pairs)."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = self._scores(X) / np.linalg.norm(self.w, axis=-1)
        return distance[:, 0] if self.w.ndim == 1 else distance

    def margin(self, X: Any, y: Any) -> float:
        """The smallest of y·distance: negative if a row is on the wrong side."""
        if is_lazy(X):
            parts = _parts(X)
            return parts.map(self.margin, parts.beside(y, "y")).reduce(float, min)
        distance = self.distance(X)
        labels = as_labels(y, len(distance))
        member = labels[:, None] == self.classes
        if (unknown := np.flatnonzero(~member.any(axis=1))).size:
            raise InputError(
                f"y has {labels[unknown].tolist()[0]!r} in row {unknown[0]}; "
                f"the classes are {self.classes.tolist()}."
            )
        side = member @ voting.sides(len(self.classes))
        return float(np.min(side * distance.reshape(side.shape), where=side != 0, initial=np.inf))

    def side_probability(self, data: Any) -> Array:
        """Φ(score / s), the chance that each row's true position is on the positive side.

        This is not the probability of a class: it knows nothing of how the classes overlap.
        With more than two classes it is that of `assess`.
        """
        return self.assess(data).side_probability

    @_lazy_on_dask
    def assess(self, X: Any) -> Assessment:
        """Each row's label, score, the score's spread and its side probability."""
        blocks = [self._assessed(block) for block in self._blocks(X)]
        return Assessment(*map(np.concatenate, zip(*blocks, strict=True)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. If that fails, a file already at `path` is left as it was."""
        self.check()
        write_model(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a file that `save` or the command line wrote."""
        return read_model(path, cls)

    def check(self) -> None:
        """Refuse parts that do not fit together."""
        count = len(self.classes)
        planes = () if count == 2 else (count * (count - 1) // 2,)
        if count < 2 or self.classes.ndim != 1 or len(set(self.classes.tolist())) < count:
            raise InputError("A model needs two or more distinct classes.")
        if not self.w.ndim or self.w.shape[:-1] != planes or np.shape(self.b) != planes:
            raise InputError("w and b must hold one plane for each pair of classes.")
        if not np.isfinite(np.append(self.w, self.b)).all():
            raise InputError("w and b must be finite.")
        if self.feature_names is not None and len(self.feature_names) != self.n_features:
            raise InputError(f"There must be one name for each of {self.n_features} features.")
        width = self.n_features
        for step in self.steps:
            fits = step.n_features == width
            width = step(Gaussians(np.zeros((1, width)))).shape[1] if fits else -1
        if width != self.w.shape[-1]:
            raise InputError("The steps and w must agree on the number of features.")

    def _blocks(self, X: Any, with_errors: bool = True) -> Iterator[Gaussians]:
        """The rows of `X`, after the steps. Errors are costly to carry through a kernel."""
        largest = dict(zip(self.uncertain, self.largest_errors, strict=False))
        data = matched(X, self.n_features, self.feature_names, largest)
        if self.steps:
            refuse_infinite(data.mean)
        cells = len(self.classes) ** 2 + sum(step.row_cells for step in self.steps)
        size = max(1, _BLOCK_CELLS // cells)
        for start in range(0, max(1, len(data)), size):
            block = data[start : start + size] if len(data) > size else data
            for step in self.steps:
                if not with_errors and isinstance(step, Expansion) and step is self.steps[-1]:
                    block = Gaussians.assemble(block.mean, no_errors(step.n_features))
                block = step(block)
            require_complete(block.mean, start)
            yield block

    def _score(self, block: Gaussians) -> Array:
        return block.mean @ np.atleast_2d(self.w).T + self.b

    def _scores(self, X: Any) -> Array:
        """w·x + b for each plane, shape (n, pairs)."""
        return np.concatenate([self._score(block) for block in self._blocks(X, with_errors=False)])

    def _assessed(self, block: Gaussians) -> Assessment:
        count, scores = len(self.classes), self._score(block)
        spreads = np.column_stack([block.spread(w) for w in np.atleast_2d(self.w)])
        winner = voting.winners(scores, count)
        side = voting.sides(count)[winner]
        plane = voting.closest_contests(scores, spreads, side)
        rival = np.add(*voting.pairs(count))[plane] - winner
        contest = np.arange(len(block)), plane
        score, spread = (scores if count == 2 else side * scores)[contest], spreads[contest]
        return Assessment(
            self.classes[winner],
            self.classes[rival],
            score,
            spread,
            side_probability(score, spread),
        )
