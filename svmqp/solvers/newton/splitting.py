"""Newton's step under any penalty that has a `prox`.

Douglas-Rachford splitting (Lions and Mercier, 1979) goes back and forth between the constrained
quadratic model and the `prox`, until the two agree. Anderson's extrapolation (Walker and Ni, 2011)
speeds that up.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation
from svmqp.solvers.numerics.active_set import Step, minimiser
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.run import Run

# Splitting ends once its two halves differ by this share of the step, or after so many rounds.
_ACCURACY = 1e-6
_MAX_ROUNDS = 1500
# Residuals older than this are nearly combinations of the newer ones.
_MEMORY = 25


def by_splitting(program: Program, H: Array, here: Evaluation, mu: Array | None, run: Run) -> Step:
    penalty = program.penalty
    w = here.u[:-1]
    # The split converges fastest with a stiffness between the curvatures of its two halves. The
    # lower quartile stands for the model's largest, since a few large ones hardly slow it.
    of_penalty = (penalty.value(w) + 1) / (w @ w + 1)
    spectrum = np.maximum(np.linalg.eigvalsh(np.nan_to_num(H[:-1, :-1])), 0) + of_penalty
    stiffness = np.sqrt(spectrum[0] * spectrum[len(w) // 4])
    H = H + np.diag(np.append(np.full(len(w), stiffness), 0))
    minimum = minimiser(H, here.u, program.l1, program.constraints, mu, run)

    def halves(z: Array) -> tuple[Step, Array]:
        step = minimum(here.gradient - stiffness * np.append(z, 0))
        return step, penalty.prox(w + 2 * step.delta[:-1] - z, 1 / stiffness)

    def residual(z: Array) -> tuple[Array, float]:
        step, point = halves(z)
        enough = _ACCURACY * np.linalg.norm(step.delta) + 4 * EPS * np.linalg.norm(w + z)
        return point - w - step.delta[:-1], np.inf if run.out_of_time else float(enough)

    step, point = halves(_fixed_point(residual, -penalty.subgradient(w) / stiffness))
    return step._replace(delta=np.where(np.append(point == 0, False), -here.u, step.delta))


def _fixed_point(residual: Callable[[Array], tuple[Array, float]], z: Array) -> Array:
    """A z whose residual is as short as `residual` says is enough.

    The plain iteration z + r never lengthens the residual. It is taken whenever extrapolation does.
    """
    history: deque[tuple[Array, Array]] = deque(maxlen=min(_MEMORY, len(z)) + 1)
    r, enough = residual(z)
    for _ in range(_MAX_ROUNDS):
        if not (size := np.linalg.norm(r)) > enough:
            break
        history.append((z, r))
        plain = z + r
        z = _extrapolated(*np.swapaxes(history, 0, 1))
        r, enough = residual(z)
        if not np.linalg.norm(r) < size:
            z = plain
            r, enough = residual(z)
    return z


def _extrapolated(points: Array, residuals: Array) -> Array:
    """The combination of rows z + r, with weights that sum to 1, whose r combine to the least."""
    changes = residuals - residuals[-1]
    shares = np.nan_to_num(cholesky_solver(changes @ changes.T)(changes @ residuals[-1]))
    return points[-1] + residuals[-1] - shares @ (points - points[-1] + changes)
