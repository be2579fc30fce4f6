"""Any member of the family, with its objective and optimum written in none of svmqp's code."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.optimize import LinearConstraint
from scipy.stats import norm

import svmqp

CLASS_LOSSES = ("hinge", "squared_hinge", "chance")
TARGET_LOSSES = ("epsilon", "quantile", "huber")
KAPPA = norm.ppf(0.9)


@dataclass
class Member:
    """`y` holds signs or targets. `setting` is ε, q or δ. `limits` are triples (A, low, high).

    The penalty is l1_ratio·‖w‖₁ + (1 - l1_ratio)/2·‖w‖². `costs` multiply each weight's
    share of that. With `groups` it is their group lasso. C = ∞ is the hard margin.
    """

    X: np.ndarray
    y: np.ndarray
    loss: str = "hinge"
    setting: float = 0.0
    l1_ratio: float = 0.0
    C: float = 1.0
    errors: dict = field(default_factory=dict)
    weight: np.ndarray | None = None
    intercept: bool = True
    bounds: tuple | None = None
    limits: list = field(default_factory=list)
    sparse: bool = False
    name: str = ""
    costs: np.ndarray | None = None
    groups: np.ndarray | None = None

    def problem(self, **changes):
        X = sp.csr_array(self.X) if self.sparse else self.X
        options = {"penalty": svmqp.ElasticNet(self.l1_ratio), "fit_intercept": self.intercept}
        options |= {"penalty_weights": self.costs, "bounds": self.bounds}
        options["constraints"] = [LinearConstraint(*limit) for limit in self.limits]
        if self.groups is not None:
            options["penalty"] = svmqp.GroupLasso(self.groups)
        if np.inf == self.C:
            return svmqp.HardMargin(X, self.y, **options | changes)
        options |= {"C": self.C, "sample_weight": self.weight}
        kind = svmqp.ChanceConstrained
        if self.loss in TARGET_LOSSES:
            kind = svmqp.ExpectedRegression if self.errors else svmqp.Regression
            losses = svmqp.EpsilonInsensitive, svmqp.Quantile, svmqp.Huber
            options["loss"] = losses[TARGET_LOSSES.index(self.loss)](self.setting)
        elif self.loss == "squared":
            kind = svmqp.ExpectedRegression if self.errors else svmqp.Regression
            options["loss"] = self.loss
        elif self.loss != "chance":
            kind = svmqp.ExpectedHinge if self.errors else svmqp.SoftMargin
            options["loss"] = self.loss
        return kind(svmqp.Gaussians(X, **self.errors), self.y, **options | changes)

    def objective(self, w, b):
        """With scores in long double. A hard margin's plane is first scaled to be feasible."""
        w = np.asarray(w, np.longdouble)
        scores = self.X @ w
        if np.inf == self.C:
            closest = (self.y * (scores + b)).min()
            return float(self._penalty(w / closest)) if closest > 0 else np.inf
        if "factor" in self.errors:
            variance = ((w @ self.errors["factor"]) ** 2).sum(axis=-1)
        else:
            cells = self.errors.get("var", 0) + self.errors.get("std", 0) ** 2
            variance = np.broadcast_to(cells, self.X.shape) @ w**2
        if self.loss in (*TARGET_LOSSES, "squared"):
            m = (self.y.astype(np.longdouble) - b) - scores
        else:
            m = 1 - self.y * (scores + b)
        losses = self._losses(m.astype(float), np.sqrt(variance).astype(float) + 0 * self.y)
        return float(self._penalty(w) + self.C * np.sum(losses * self._weights))

    def violation(self, w):
        """The worst breach of a bound or a limit, as a share of the size of its terms."""
        return max(
            (
                np.max(
                    np.maximum(low - A @ w, A @ w - high) / (abs(A).sum(1) * abs(w).max() + 1e-300)
                )
                for A, low, high in self.all_limits
            ),
            default=0.0,
        )

    def by_cvxpy(self):
        """(optimum, w, multipliers) from Clarabel, for exact rows or a chance constraint."""
        w, self.cvxpy_b = cp.Variable(self.X.shape[1]), cp.Variable()
        scores = self.X @ w + self.cvxpy_b * self.intercept
        costs = np.ones(w.size) if self.costs is None else self.costs
        penalty = costs @ (self.l1_ratio * cp.abs(w) + (1 - self.l1_ratio) / 2 * cp.square(w))
        if self.groups is not None:
            penalty = sum(
                cp.norm(cp.multiply(costs, w)[self.groups == g]) for g in set(self.groups)
            )
        r, m, setting = self.y - scores, 1 - cp.multiply(self.y, scores), self.setting
        if self.loss == "chance":
            m += KAPPA * cp.norm(cp.multiply(self.errors["std"], w[None, :]), 2, axis=1)
        losses = {
            "squared_hinge": lambda: cp.square(cp.pos(m)),
            "epsilon": lambda: cp.pos(cp.abs(r) - setting),
            "quantile": lambda: cp.maximum(setting * r, (setting - 1) * r),
            "logistic": lambda: cp.logistic(m - 1),
            "squared": lambda: cp.square(r) / 2,
            "huber": lambda: cp.huber(r, setting) / 2,
        }.get(self.loss, lambda: cp.pos(m))()
        sides = [
            [A @ w >= np.maximum(low, -1e4), A @ w <= np.minimum(high, 1e4)]
            for A, low, high in self.all_limits
        ]
        if np.inf == self.C:
            stated = cp.Problem(
                cp.Minimize(penalty), [m <= 0, *(side for pair in sides for side in pair)]
            )
        else:
            objective = cp.Minimize(penalty + self.C * (self._weights + 0 * self.y) @ losses)
            stated = cp.Problem(objective, [side for pair in sides for side in pair])
        stated.solve("CLARABEL")
        return stated.value, w.value, [high.dual_value - low.dual_value for low, high in sides]

    @property
    def all_limits(self):
        return self.limits + ([(np.eye(self.X.shape[1]), *self.bounds)] if self.bounds else [])

    @property
    def _weights(self):
        return 1.0 if self.weight is None else self.weight

    def _penalty(self, w):
        costs = 1.0 if self.costs is None else self.costs
        if self.groups is not None:
            return sum(np.linalg.norm((costs * w)[self.groups == g]) for g in set(self.groups))
        return np.sum(costs * (self.l1_ratio * abs(w) + (1 - self.l1_ratio) / 2 * w * w))

    def _losses(self, m, s):
        setting = self.setting
        if self.loss == "chance":
            return np.maximum(m + KAPPA * s, 0)
        if self.loss == "logistic":  # of exact rows only
            return np.logaddexp(0, m - 1)
        if self.loss == "squared":
            return (m * m + s * s) / 2
        if self.loss == "epsilon":
            return _mean_hinge(m - setting, s) + _mean_hinge(-m - setting, s)
        if self.loss == "quantile":
            return setting * _mean_hinge(m, s) + (1 - setting) * _mean_hinge(-m, s)
        if self.loss == "huber":
            return _mean_huber(m, s, setting)
        return _mean_hinge(m, s) if self.loss == "hinge" else _mean_squared_hinge(m, s)


def _standard(m, s):
    return np.clip(m, -30 * s, 30 * s) / (s + 1e-300)


def _mean_hinge(m, s):
    z = _standard(m, s)
    return np.where(abs(m) < 30 * s, m * norm.cdf(z) + s * norm.pdf(z), np.maximum(m, 0))


def _mean_squared_hinge(m, s):
    z = _standard(m, s)
    near = (m * m + s * s) * norm.cdf(z) + m * s * norm.pdf(z)
    return np.where(abs(m) < 30 * s, near, (m * m + s * s) * (m > 0))


def _mean_huber(r, s, delta):
    """Huber's loss is the mean of δ·max(0, |r| - t) over t from 0 to δ, which cancels nowhere."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    t = delta * (nodes[:, None] + 1) / 2
    wide = delta / 2 * weights @ (_mean_hinge(r - t, s) + _mean_hinge(-r - t, s))
    outside = _mean_squared_hinge(abs(r) - delta, s) + _mean_squared_hinge(-abs(r) - delta, s)
    narrow = np.where(
        abs(r) - delta > 30 * s, delta * (abs(r) - delta / 2), (r * r + s * s - outside) / 2
    )
    return np.where(s > delta, wide, narrow)
