"""Losses and a penalty written as a user would write them."""

import cvxpy as cp
import numpy as np
from scipy.special import expit

import svmqp


class Logistic(svmqp.Loss):
    def value(self, m):
        return np.logaddexp(0, m - 1)

    def slope(self, m):
        return expit(m - 1)

    def expression(self, m):
        return cp.logistic(m - 1)


class TwoKinks(svmqp.Loss):
    """The hinge, three times as steep once a row is misclassified."""

    kinks = (0.0, 1.0)

    def value(self, m):
        return np.maximum(m, 0) + 2 * np.maximum(m - 1, 0)

    def slope(self, m):
        return 1.0 * (m > 0) + 2.0 * (m > 1)

    def expression(self, m):
        return cp.pos(m) + 2 * cp.pos(m - 1)


class PairLasso(svmqp.Penalty):
    """The sum of the lengths of (w₀, w₁), (w₂, w₃) and so on."""

    def value(self, w):
        return self._lengths(w).sum()

    def prox(self, v, step):
        return v * np.repeat(1 - step / np.maximum(self._lengths(v), step), 2)

    def conjugate(self, v, ceiling):
        return ceiling * max(self._lengths(v).max() - 1, 0)

    def expression(self, w):
        return cp.sum(cp.norm(cp.reshape(w, (w.size // 2, 2), order="C"), 2, axis=1))

    def _lengths(self, w):
        return np.linalg.norm(w.reshape(-1, 2), axis=1)
