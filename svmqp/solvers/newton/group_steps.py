"""Newton's step under a group lasso, by the primal-dual method of Chan, Golub and Mulet (1999).

Each ‖w_g‖ is rounded to s = sqrt(‖w_g‖² + ε²), and its gradient p = w_g/s is a variable of its own.
That keeps the inner steps good while ε falls to nothing. Unlike a `prox`, they do not mind how the
columns are scaled.
"""

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.program.evaluation import SHRINK, Evaluation
from svmqp.program.penalties import GroupNorms
from svmqp.solvers.newton.active_set import QuadraticModel, Step
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.run import Run

# The rounding ends at this share of the objective, for each group.
_LAST_BIAS = 1e-14
_MAX_ROUNDS = 150
# A group that is within this many ε of 0 is at 0: its ‖p‖ is clearly under 1.
_AT_ZERO = 1e3
# p stays in its unit ball, and goes this share of the way to the edge.
_TO_BOUNDARY = 0.9


def by_groups(program: Program, H: Array, here: Evaluation, mu: Array | None, run: Run) -> Step:
    penalty = program.penalty
    assert isinstance(penalty, GroupNorms)
    member = penalty.member
    costs = penalty.costs[member]
    together = member == member[:, None]
    # Δ is summed apart from u, whose rounding a sharp kink would magnify in the multipliers.
    delta = np.zeros(len(H))
    p = np.zeros(len(member))
    bias = here.size * SHRINK
    for _ in range(_MAX_ROUNDS):
        u = here.u + delta
        w = u[:-1]
        epsilon = bias / np.where(costs > 0, costs, 1.0)
        s = np.hypot(penalty.lengths(w)[member], epsilon)
        bend = together * np.outer(p, w / s)
        curvature = (np.eye(len(w)) - (bend + bend.T) / 2) * (costs / s)
        gradient = here.gradient + np.nan_to_num(H, posinf=0) @ delta
        gradient[:-1] += costs * w / s
        inner = H + np.pad(curvature, (0, 1))
        if program.constraints:
            step = QuadraticModel(inner, u, 0 * w, program.constraints, mu, run).minimum(gradient)
        else:
            step = Step(-cholesky_solver(inner)(gradient))
        mu = step.mu
        dw = step.delta[:-1]
        dp = (w + dw - p * (together @ (w * dw)) / s) / s - p
        p = p + np.fmin(1, _TO_BOUNDARY * _to_the_sphere(together, p, dp)) * dp
        delta += step.delta
        last = bias <= _LAST_BIAS * here.size
        if not -gradient @ step.delta > bias:
            if last or run.out_of_time:
                break
            bias *= SHRINK**2
    vanished = (s < _AT_ZERO * epsilon) & (costs > 0) & last
    return step._replace(delta=np.where(np.append(vanished, False), -here.u, delta))


def _to_the_sphere(together: Array, p: Array, dp: Array) -> Array:
    """The t at which each weight's group has ‖p + t·dp‖ = 1."""
    room = np.maximum(1 - together @ p**2, 0)
    along = together @ (p * dp)
    speed = together @ dp**2
    return (np.sqrt(along**2 + speed * room) - along) / speed
