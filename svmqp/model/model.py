"""A trained classifier or regression."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Mask, Matrix, stored
from svmqp.data.covariance import Covariance
from svmqp.data.gaussians import Gaussians, is_lazy, require_complete
from svmqp.data.labels import as_labels, members
from svmqp.data.step import Step
from svmqp.data.tables.matching import matched
from svmqp.data.tables.schema import Schema
from svmqp.display.tables import Table, Tabulated
from svmqp.errors import InputError
from svmqp.kernels.products import slabs
from svmqp.model import planes
from svmqp.model.calibration import Calibration
from svmqp.model.description import description
from svmqp.model.file import read_model, write_model
from svmqp.model.intervals import Intervals, outside
from svmqp.model.linear import Coefficients, Relation, in_table_units
from svmqp.model.on_dask import lazy_on_dask, partitions
from svmqp.model.steps import cells_for, rows_after, values_after, width_after
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.model.voting import MULTI_CLASS, Vote, vote_among
from svmqp.program.losses import side_probability
from svmqp.runtime.resources import require_room


class Assessment(NamedTuple):
    """Each row's label, and the contest with `rival` that came closest to changing it.

    With two classes, `score` and `side_probability` speak for classes[1]; with more, for `label`.
    A regression's `label` is its score, and its `rival` and `side_probability` are None.
    The rival is the class against which the label has the least score / spread, or for an exact
    row the least score.
    """

    label: NDArray[Any]
    rival: Any
    score: Array
    spread: Array
    side_probability: Any


@dataclass(frozen=True, eq=False, repr=False)
class Model(Tabulated):
    """The score w·x + b, for x after `steps`.

    With `classes=None` it is a regression, and the score is the prediction. With two classes, a
    positive score means `classes[1]`. More have a hyperplane for each pair (`multi_class="ovo"`) or
    each class ("ovr"): w is then (planes, d), dense or CSR, and b is (planes,).

    Every method takes raw rows, and matches named columns to `feature_names` in any order.
    """

    w: Matrix
    b: Any
    classes: Any = None
    feature_names: tuple[str, ...] | None = None
    steps: tuple[Step, ...] = ()
    label_name: str | None = None
    uncertain: tuple[str, ...] = ()  # the features that had errors in training
    largest_errors: tuple[float, ...] = ()  # theirs, which stand in for a frame's missing errors
    multi_class: str = "ovo"
    calibration: Calibration | None = None
    schema: Schema | None = None  # how the training table was read
    break_ties: bool = False  # a tied vote goes by the summed scores, and not to the earliest class
    relation: Relation | None = None
    intervals: Intervals | None = None
    training_range: Array | None = None  # a regression's least and greatest raw values, (2, d)
    quantile: float | None = None  # the share of the targets that a regression is to lie above

    @property
    def n_features(self) -> int:
        """How many columns a raw row has."""
        return self.steps[0].n_features if self.steps else self.w.shape[-1]

    @property
    def fills_gaps(self) -> bool:
        """Whether a row may have missing values."""
        return any(step.fills_gaps for step in self.steps)

    @property
    def needs_errors(self) -> bool:
        """Whether predictions depend on the errors, so that new rows must come with theirs."""
        trained_exact = self.feature_names is not None and not self.uncertain
        if self.relation:  # at a bare x, it predicts the plane's own value
            return False
        return not trained_exact and any(step.needs_errors for step in self.steps)

    @property
    def is_logistic(self) -> bool:
        """Whether the scores themselves are the log-odds, as after `logistic`."""
        return self.calibration is not None and bool((self.calibration.slope == 1).all())

    @property
    def coefficients(self) -> Coefficients | None:
        """w and b in the table's units, with a relation's standard errors. None if not linear.

        The fields are `coef`, `intercept`, `coef_std` and `intercept_std`. They give an exact row's
        score: a model that deconvolves first draws a noisy row towards the mean.
        """
        return in_table_units(self.w, self.b, self.steps, self.relation)

    @property
    def has_pairs(self) -> bool:
        """Whether there are several hyperplanes, one for each pair of classes."""
        return self.w.ndim == 2 and self.multi_class == "ovo"

    @property
    def vote(self) -> Vote:
        """How a classifier's hyperplanes choose among its classes."""
        return vote_among(len(self.classes), self.multi_class, self.break_ties)

    def read(self, X: Any) -> Gaussians:
        """`X` as the model takes it: the features in order, with errors, before the steps."""
        largest = dict(zip(self.uncertain, self.largest_errors, strict=False))
        data = matched(
            X,
            self.n_features,
            self.feature_names,
            largest,
            schema=self.schema,
            needs_errors=self.needs_errors,
        )
        if self.steps:
            refuse_infinite(data.mean)
        return data

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label, by most votes or highest score, or a regression's value."""
        return self._from_scores(X, self.predictions)

    def predictions(self, scores: Array) -> NDArray[Any]:
        """What `predict` gives for rows that have these `scores`."""
        return (
            scores[:, 0] if self.classes is None else self.classes.take(self.vote.winners(scores))
        )

    @lazy_on_dask
    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """Each row's lower and upper end, shape (n, 2), which hold this share of new targets."""
        if self.intervals is None:
            raise InputError(
                "This model has no prediction intervals, which take a regression's held-out "
                "residuals. Train it by LinearRelation or SVMRegressorCV, or by `svmqp train` "
                "with --cv or with no option about the model."
            )
        data = self.read(X)
        return self.scores(data) + self.intervals.offsets(self, data, level)

    @lazy_on_dask
    def outside_range(self, X: Any) -> Mask:
        """Whether each row has a value beyond those that the regression was trained on."""
        if self.training_range is None:
            raise InputError(
                "This model does not know its training range. Train a regression by an estimator "
                "or by `svmqp train`."
            )
        return outside(self.read(X).mean, self.training_range)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The score w·x + b, shape (n,). With more than two classes, one each: (n, classes)."""
        if self.w.ndim == 1:
            return self._from_scores(X, lambda scores: scores[:, 0])
        return self._from_scores(X, self.vote.class_scores)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, shape (n, classes). See `Calibration` and `logistic`."""
        self._require_classes("probabilities")
        if (calibration := self.calibration) is None:
            raise InputError(
                "This model has no probabilities. Train it with the logistic loss, or have them "
                "calibrated on held-out rows: by SVMClassifierCV, or by `svmqp train` with no "
                "option about the model."
            )
        return self._from_scores(X, lambda scores: calibration.probabilities(scores, self.vote))

    @lazy_on_dask
    def scores(self, X: Any) -> Array:
        """w·x + b for each hyperplane, shape (n, planes)."""
        return self._from_scores(X, lambda scores: scores)

    @lazy_on_dask
    def distance(self, X: Any) -> Array:
        """Each row's signed distance (w·x + b) / ‖w‖, after the steps: (n,), or (n, planes)."""
        self._require_classes("distance from a boundary")
        distance = self._from_scores(X, self._distance)
        return distance[:, 0] if self.w.ndim == 1 else distance

    def margin(self, X: Any, y: Any) -> float:
        """The smallest of y·distance: negative if a row is on the wrong side."""
        self._require_classes("margin")
        if is_lazy(X):
            parts = partitions(X)
            return parts.map(self.margin, parts.beside(y, "y")).reduce(float, min)
        data = self.read(X)
        least = np.inf
        member = members(as_labels(y, len(data)), self.classes)
        for rows, block in self.blocks(data):
            side = self.vote.sides(member[rows])
            distance = self._distance(self._scores(values_after(self.steps, block), rows))
            with np.errstate(invalid="ignore"):
                least = np.min(side * distance, where=side != 0, initial=least)
        return float(least)

    def side_probability(self, data: Any) -> Array:
        """Φ(score / s), the chance that each row's true position is on the positive side.

        This is not the probability of a class: it knows nothing of how the classes overlap.
        With more than two classes it is that of `assess`.
        """
        self._require_classes("side probability")
        return self.assess(data).side_probability

    @lazy_on_dask
    def assess(self, X: Any) -> Assessment:
        """Each row's label, score, the score's spread and its side probability."""
        found = [self._assessed(*each) for each in self.blocks(self.read(X), errors=True)]
        columns = zip(*found, strict=True)
        return Assessment._make(None if c[0] is None else np.concatenate(c) for c in columns)

    def assessment(self, scores: Array, means: Array, noise: Covariance) -> Assessment:
        """What `assess` gives for rows that have these `scores`, and this `noise` after the steps.

        `means` are the scores averaged over the errors, which a kernel moves. Both are (n, planes).
        """
        if self.w.ndim == 1:
            score = scores[:, 0]
            spread = np.broadcast_to(noise.spread(self.w), len(score))
            if self.classes is None:
                return Assessment(score, None, score, spread, None)
            winner = self.vote.winners(scores)
            rival = 1 - winner
            probability = side_probability(means[:, 0], spread)
        else:
            winner = self.vote.winners(scores)
            rival, score, spread = self.vote.closest_contests(means, winner, noise, self.w)
            probability = side_probability(score, spread)
        return Assessment(self.classes[winner], self.classes[rival], score, spread, probability)

    def blocks(self, data: Gaussians, errors: bool = False) -> Iterator[tuple[slice, Gaussians]]:
        """The rows in blocks of bounded memory, each with its place among them."""
        uncertain = errors and (self.fills_gaps or not data.noise.exact)
        cells = np.size(self.b) + cells_for(self.steps, uncertain)
        count = max(1, len(data))
        if errors:
            cells += data.noise.cells // count
        runs = slabs(count, cells, planes.BLOCK_CELLS)
        return ((rows, data[rows] if runs[1:] else data) for rows in runs)

    def logistic(self) -> Model:
        """This model, with each score taken as log-odds, as the logistic loss fits them.

        With two classes, `predict_proba` is then 1 / (1 + exp(-score)).
        """
        slope = np.ones(np.size(self.b))
        # Only a vote among pairs can disagree with the probabilities.
        return replace(self, calibration=Calibration(slope, 0 * slope, self.has_pairs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. If that fails, a file already at `path` is left as it was."""
        self.check()
        write_model(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a file that `save` or the command line wrote."""
        return read_model(path, cls)

    def check(self) -> None:
        """Refuse parts that do not fit together, without allocating arrays of the stated sizes."""
        if self.multi_class not in MULTI_CLASS:
            raise InputError(f"multi_class must be 'ovo' or 'ovr', not {self.multi_class!r}.")
        shape: tuple[int, ...] = ()
        if (classes := self.classes) is not None:
            if classes.ndim != 1 or not 2 <= len(classes) == len(set(classes.tolist())):
                raise InputError("A classifier needs two or more distinct classes.")
            shape = (self.vote.planes,) if len(classes) > 2 else ()
        if not self.w.ndim or self.w.shape[:-1] != shape or np.shape(self.b) != shape:
            each = "each class" if self.multi_class == "ovr" else "each pair of classes"
            raise InputError(f"w and b must hold one hyperplane{f' for {each}' if shape else ''}.")
        if not (np.isfinite(stored(self.w)).all() and np.isfinite(self.b).all()):
            raise InputError("w and b must be finite.")
        if self.calibration and (classes is None or self.calibration.slope.size != np.size(self.b)):
            raise InputError("A calibration needs classes, and a slope for each hyperplane.")
        if self.feature_names is not None and len(self.feature_names) != self.n_features:
            raise InputError(f"There must be one name for each of {self.n_features} features.")
        if width_after(self.steps, self.n_features) != self.w.shape[-1]:
            raise InputError("The steps and w must agree on the number of features.")
        ends = self.training_range
        d = self.n_features
        if classes is not None and (self.relation or self.intervals or ends is not None):
            raise InputError("A relation, an interval or a training range needs a regression.")
        if ends is not None and (ends.shape != (2, d) or np.greater(*ends).any()):
            raise InputError("A training range needs two ends for each feature, the least first.")
        if self.relation and self.relation.covariance.shape != (self.w.size + 1,) * 2:
            raise InputError("A relation needs the covariance of its w and b.")
        if self.intervals and not self.intervals.fit_width(d):
            raise InputError("Intervals need a slope and a deviation for each feature.")

    def _table(self) -> Table:
        return description(self)

    @cached_property
    def _planes(self) -> planes.Planes:
        return planes.Planes(self.w)

    def _require_classes(self, what: str) -> None:
        if self.classes is None:
            raise InputError(
                f"A regression has no classes, and so no {what}. Use predict for its values, and "
                "predict_interval for their intervals."
            )

    def _scores(self, values: Matrix, rows: slice) -> Array:
        """w·x + b for rows that have been through the steps, shape (n, planes)."""
        with np.errstate(all="ignore"):
            scores = self._planes(values)
            scores += self.b
            # A gap or an infinity shows in its row's scores, which spares a pass over the rows.
            if not np.isfinite(scores.sum()):
                require_complete(values, rows.start)
        return scores

    def _from_scores(self, X: Any, function: Callable[[Array], Any]) -> Any:
        """`function` of each block's scores, end to end. The scores are never held whole."""
        data = self.read(X)
        for rows, block in self.blocks(data):
            found = function(self._scores(values_after(self.steps, block), rows))
            if block is data:
                return found
            if not rows.start:
                shape = (len(data), *found.shape[1:])
                require_room(shape, "The result", "Give fewer rows at a time.")
                result = np.empty(shape, found.dtype)
            result[rows] = found
        return result

    def _distance(self, scores: Array) -> Array:
        with np.errstate(all="ignore"):
            return scores / planes.lengths(self._planes.W)

    def _assessed(self, rows: slice, raw: Gaussians) -> Assessment:
        block = rows_after(self.steps, raw)
        scores = means = self._scores(block.mean, rows)
        if any(step.shifts_means for step in self.steps):
            scores = self._scores(values_after(self.steps, raw), rows)  # those of `predict`
        return self.assessment(scores, means, block.noise)
