"""Newton's step under a group lasso, by the primal-dual method of Chan, Golub and Mulet (1999).

Each ‖w_g‖ is rounded to s = sqrt(‖w_g‖² + ε²), and its gradient p = w_g/s is a variable of its own.
That keeps the inner steps good while ε falls to nothing. Unlike a `prox`, they do not mind how the
columns are scaled.
"""

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation
from svmqp.program.penalties import GroupNorms
from svmqp.solvers.numerics.active_set import Step, minimiser
from svmqp.solvers.run import Run

# The rounding of each group, as a share of the objective. The last is far under float64's digits,
# since a sharp kink in the loss magnifies whatever is left of a group that is then set to 0.
_BIASES = 10.0 ** -np.array([1, 2, 3.5, 5, 7, 10, 14, 19, 24])
_MAX_ROUNDS = 150
# A group that costs under this share of the objective is only what the rounding has left of 0.
_AT_ZERO = 1e-18
# p stays in its unit ball, and goes this share of the way to the edge.
_TO_BOUNDARY = 0.9


def by_groups(program: Program, H: Array, here: Evaluation, mu: Array | None, run: Run) -> Step:
    penalty = program.penalty
    assert isinstance(penalty, GroupNorms)
    member = penalty.member
    costs = penalty.costs[member]
    together = 1.0 * (member == member[:, None])
    # Each is summed apart, so that a short step and a vanishing group both keep their digits.
    w = here.u[:-1]
    delta = np.zeros(len(H))
    p = np.zeros(len(member))
    bias, *finer = here.size * _BIASES
    for _ in range(_MAX_ROUNDS):
        epsilon = bias / np.where(costs > 0, costs, 1.0)
        s = np.hypot(penalty.lengths(w)[member], epsilon)
        bend = together * np.outer(p * costs / s, w / (2 * s))
        gradient = here.gradient + H @ delta
        gradient[:-1] += costs * w / s
        inner = H + np.diag(np.append(costs / s, 0))
        inner[:-1, :-1] -= bend + bend.T
        step = minimiser(inner, np.append(w, 0), program.l1, program.constraints, mu, run)(gradient)
        mu = step.mu
        dw = step.delta[:-1]
        dp = (w + dw - p * (together @ (w * dw)) / s) / s - p
        p = p + np.fmin(1, _TO_BOUNDARY * _to_the_sphere(together, p, dp)) * dp
        w = w + dw
        delta += step.delta
        if not -gradient @ step.delta > max(bias, EPS * here.size):
            if not finer or run.out_of_time:
                break
            bias, *finer = finer
    vanished = (costs * penalty.lengths(w)[member] < _AT_ZERO * here.size) & (costs > 0)
    return step._replace(delta=np.where(np.append(vanished, False), -here.u, delta))


def _to_the_sphere(together: Array, p: Array, dp: Array) -> Array:
    """The t at which each weight's group has ‖p + t·dp‖ = 1."""
    room = np.maximum(1 - together @ p**2, 0)
    along = together @ (p * dp)
    speed = together @ dp**2
    return (np.sqrt(along**2 + speed * room) - along) / speed
