"""Terms of different kinds side by side: hinges, squares and Huber's, each with its own shape."""

from svmqp.data.arrays import Array, Indices
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.squared import Parabolic


class Mixed(Parabolic):
    """`cap` and `softness` have an entry for each term."""

    def of_terms(self, index: Indices) -> Loss:
        return Mixed(self.cap[index], self.softness[index])

    def kink_width(self, s: Array) -> float:
        return 0.0
