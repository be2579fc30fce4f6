"""One plane of a fitted model, read as a `Solution` is."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices
from svmqp.errors import NoWeightsError
from svmqp.model import Model
from svmqp.records import record
from svmqp.solving.batch import Batch
from svmqp.solving.solution import Certificate, Stats, Status


@record
class Answer:
    """A `Solution` without its problem, so that it neither holds the rows nor changes with them.

    `support` and `alpha` number the rows of this one problem: for a pair, those of its two classes.
    """

    status: Status
    certificate: Certificate
    stats: Stats
    message: str
    _batch: Batch
    _plane: int
    _whole: Model
    _member: NDArray[Any]

    def __repr__(self) -> str:
        gap = self.certificate.gap
        return f"<Solution: {self.status}, objective {self.objective:.9g}, gap {gap:.1e}>"

    @property
    def objective(self) -> float:
        return float(self._batch.objective[self._plane])

    @property
    def w(self) -> Array:
        model = self.model
        if model.steps:
            raise NoWeightsError(
                "With a kernel there is no w: the hyperplane is in the kernel's feature space, and "
                "gives the columns of X no weights. Use decision_function(X), or dual_coef_."
            )
        return model.w

    @property
    def b(self) -> float:
        return self.model.b

    @property
    def margin(self) -> float:
        """1/‖w‖. NaN if a hard margin was stopped before any plane separated the classes."""
        if self.certificate.upper == np.inf:
            return np.nan
        length = float(self._batch.lengths[self._plane])
        return 1 / length if length else np.inf

    @property
    def model(self) -> Model:
        """This plane alone, for prepared rows. Against the rest, its classes are -1 and 1."""
        w, b, steps = self._batch.take([self._plane]).planes()
        classes = self._whole.classes
        if classes is not None:
            own = classes[self._whole.vote.classes_of(self._plane)]
            classes = own if len(own) == 2 else np.array([-1, 1])
        return Model(w, b, classes, steps=steps)

    @property
    def alpha(self) -> Array:
        """The multipliers. A regression's are signed: positive for a target above the fit."""
        signed = self._batch.coefficients[[self._plane]].toarray()[0, self._rows]
        return signed if self._whole.classes is None else np.abs(signed)

    @property
    def support(self) -> Indices:
        return np.searchsorted(self._rows, self._batch.coefficients[[self._plane]].indices)

    @property
    def problem(self) -> NoReturn:
        raise AttributeError(
            "A fitted estimator keeps no training rows, so its solutions have no problem and no "
            "kkt(). State the problem yourself, as in svmqp.solve(svmqp.SoftMargin(X, y))."
        )

    kkt = problem

    @property
    def _rows(self) -> Indices:
        if self._whole.has_pairs:
            return np.flatnonzero(np.isin(self._member, self._whole.vote.classes_of(self._plane)))
        return np.flatnonzero(self._member >= 0)
