"""The proximal Newton step: the minimum of a quadratic model plus the rest of the penalty."""

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.program import Program
from svmqp.solvers.numerics.anderson import fixed_point
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.numerics.model_minimum import QuadraticModel, Step
from svmqp.solvers.run import Run

# Splitting ends once its two halves differ by this share of the step, or after so many rounds.
_SPLIT_ACCURACY, _MAX_SPLITS = 1e-6, 1500


def model_step(
    program: Program, H: Array, u: Array, gradient: Array, mu: Array | None, run: Run
) -> Step:
    """H is as `QuadraticModel` takes it, and `mu` is a guess at the constraints' multipliers."""
    if program.ridge_only:
        return Step(-cholesky_solver(H)(gradient))
    if (norms := program.penalty.norms) is None:
        return _by_splitting(program, H, u, gradient, mu, run)
    return QuadraticModel(H, u, norms.l1, program.constraints, mu, run).minimum(gradient)


def _by_splitting(
    program: Program, H: Array, u: Array, gradient: Array, mu: Array | None, run: Run
) -> Step:
    """Douglas-Rachford splitting between the constrained model and the penalty's `prox`."""
    w, penalty, constraints = u[:-1], program.penalty, program.constraints
    # The split converges fastest with a stiffness between the curvatures of its two halves.
    own = (penalty.value(w) + 1) / (w @ w + 1)
    spectrum = np.maximum(np.linalg.eigvalsh(np.nan_to_num(H[:-1, :-1])), 0) + own
    stiffness = np.sqrt(spectrum[0] * spectrum[len(w) // 4])
    H = H + np.diag(np.append(np.full(len(w), stiffness), 0))
    inverse, model = cholesky_solver(H), QuadraticModel(H, u, 0.0, constraints, mu, run)

    def halves(z: Array) -> tuple[Step, Array]:
        pulled = gradient - stiffness * np.append(z, 0)
        step = model.minimum(pulled) if constraints else Step(-inverse(pulled))
        return step, penalty.prox(w + 2 * step.delta[:-1] - z, 1 / stiffness)

    def residual(z: Array) -> tuple[Array, float]:
        step, point = halves(z)
        enough = _SPLIT_ACCURACY * np.linalg.norm(step.delta) + 4 * EPS * np.linalg.norm(w + z)
        return point - w - step.delta[:-1], float(enough)

    starts = gradient[:-1] / stiffness, -penalty.subgradient(w) / stiffness
    start = min(starts, key=lambda z: np.linalg.norm(residual(z)[0]))
    step, point = halves(fixed_point(residual, start, _MAX_SPLITS))
    return step._replace(delta=np.where(np.append(point == 0, False), -u, step.delta))
