"""How the scores of planes, shape (n, planes), choose among classes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit

from svmqp.data.arrays import Array, Indices, Matrix
from svmqp.data.covariance import Covariance
from svmqp.model.planes import spreads

MULTI_CLASS = ("ovo", "ovr")


def vote_among(count: int, multi_class: str, break_ties: bool = False) -> "Vote":
    """Two classes have one plane either way."""
    against_rest = multi_class == "ovr" and count > 2
    return (OneAgainstRest if against_rest else OneAgainstOne)(count, break_ties)


@dataclass
class Vote(ABC):
    """Among `count` classes, which are numbered from 0."""

    count: int
    break_ties: bool = False

    @property
    @abstractmethod
    def planes(self) -> int:
        """How many there are."""

    @property
    @abstractmethod
    def table(self) -> sp.csr_array:
        """Shape (classes, planes): the sign with which each plane speaks for its own classes."""

    @abstractmethod
    def sides(self, members: Indices) -> Array:
        """For rows of these classes, their side of each plane: -1, +1, or 0 if they have none."""

    @abstractmethod
    def class_scores(self, scores: Array) -> Array:
        """Shape (n, classes), as scikit-learn's `decision_function` gives."""

    @abstractmethod
    def log_chances(self, z: Array) -> Array:
        """From the planes' log-odds to the classes' log probabilities, but for a constant."""

    @abstractmethod
    def _leads(self, winner: int) -> tuple[Indices, sp.csr_array]:
        """The planes that concern a class, and the map from their scores to its leads."""

    def winners(self, scores: Array) -> Indices:
        return self.class_scores(scores).argmax(axis=1)

    def classes_of(self, plane: int) -> Indices:
        """The two that the plane parts, or the one that it parts from the rest."""
        return self.table[:, [plane]].nonzero()[0]

    def closest_contests(
        self, scores: Array, winner: Indices, noise: Covariance, W: Matrix
    ) -> tuple[Indices, Array, Array]:
        """Each row's closest rival, the winner's lead over it, and the spread of that lead.

        The closest has the least lead / spread, or for an exact row the least lead.
        """
        leads, widths = np.zeros((2, len(winner), self.count - 1))
        for each in np.unique(winner):
            rows = np.flatnonzero(winner == each)
            planes, to_leads = self._leads(each)
            leads[rows] = scores[np.ix_(rows, planes)] @ to_leads.T
            if not noise.exact:
                widths[rows] = spreads(noise.take(rows), to_leads @ W[planes])
        with np.errstate(all="ignore"):
            certainty = np.where(leads == 0, 0.0, leads / widths)
        least = certainty == certainty.min(axis=1, keepdims=True)
        closest = np.where(least, leads, np.inf).argmin(axis=1)
        contest = np.arange(len(winner)), closest
        return closest + (closest >= winner), leads[contest], widths[contest]


class OneAgainstRest(Vote):
    """A plane for each class, and the highest score wins."""

    @property
    def planes(self) -> int:
        return self.count

    @property
    def table(self) -> sp.csr_array:
        return sp.eye_array(self.count, format="csr")

    def sides(self, members: Indices) -> Array:
        return 2 * self.table[members].toarray() - 1

    def class_scores(self, scores: Array) -> Array:
        return scores

    def log_chances(self, z: Array) -> Array:
        return log_expit(z)

    def _leads(self, winner: int) -> tuple[Indices, sp.csr_array]:
        planes = np.arange(self.count)
        rivals = np.delete(planes, winner)
        return planes, self.table[np.full_like(rivals, winner)] - self.table[rivals]


class OneAgainstOne(Vote):
    """A plane for each pair, (0, 1), (0, 2), … (1, 2), …, with the later class positive.

    The planes vote. A tie goes to the earliest class, as in LIBSVM, unless it is to `break_ties`.
    """

    @property
    def planes(self) -> int:
        return self.count * (self.count - 1) // 2

    @property
    def table(self) -> sp.csr_array:
        return _pair_table(self.count)

    def sides(self, members: Indices) -> Array:
        return self.table[members].toarray()

    def winners(self, scores: Array) -> Indices:
        if self.count == 2:
            return (scores[:, 0] > 0).astype(np.intp)
        return super().winners(scores) if self.break_ties else self._votes(scores).argmax(axis=1)

    def class_scores(self, scores: Array) -> Array:
        """The votes, plus the summed scores squeezed into ±1/3, where they can only break a tie."""
        total = scores @ self.table.T
        return self._votes(scores) + total / (3 * (abs(total) + 1))

    def log_chances(self, z: Array) -> Array:
        """-log(1 + the summed odds against each class), which is exact if they are consistent."""
        odds = np.exp(z.T)
        return -np.log1p((self.table < 0) @ odds + (self.table > 0) @ (1 / odds)).T

    def _votes(self, scores: Array) -> Array:
        """If no score is positive, each class beats every later one. Each that is moves a vote."""
        return (self.table @ (scores.T > 0)).T + np.arange(self.count, dtype=np.int32)[::-1]

    def _leads(self, winner: int) -> tuple[Indices, sp.csr_array]:
        own = slice(*self.table.indptr[winner : winner + 2])
        places = np.arange(self.count)
        return self.table.indices[own], sp.csr_array((self.table.data[own], places[:-1], places))


@lru_cache(maxsize=4)  # building it takes longer than predicting a row
def _pair_table(count: int) -> sp.csr_array:
    own = sp.eye_array(count, dtype=np.int32, format="csc")
    earlier, later = np.triu_indices(count, 1)
    return sp.csr_array(own[:, later] - own[:, earlier])
