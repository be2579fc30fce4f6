"""The lower bound on a program's optimum, by weak duality.

Put a plane a·m + r·s - k under each term's loss, and scale one sign's planes until Σ αᵢyᵢ = 0,
where αᵢ = C·weightᵢ·aᵢ. Then for any μ ≥ 0, any vector t and any ε, the optimum is at least

    D = Σ C·weightᵢ (aᵢ·offsetᵢ - kᵢ) - μ·h - R*(v)
    v = Σ C·weightᵢ (aᵢyᵢxᵢ - rᵢ Σᵢt / sqrt(tᵀΣᵢt + ε²)) - Gᵀμ

R* is the conjugate of the penalty within the box.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.doubled import Doubled
from svmqp.program import Program
from svmqp.proof.rounding import RELATIVE_ALLOWANCE, ridge_allowance, summing_error
from svmqp.proof.totals import Totals

# The best multiple of a hard margin's α is sought over this many octaves, to float64's last digit.
_OCTAVES, _GOLDEN_STEPS = 64, 80
# Far enough past the best multiple that rounding cannot hide the excess.
_BEYOND = 1.001


class Lower(NamedTuple):
    """The bound, and what was given up for rounding: for the hard margin, as a share of the bound.

    A term's balanced multiplier is α = class_scale[sign] · weight · a.
    """

    bound: float
    allowance: float
    class_scale: Array
    conjugate: "Conjugate"


class Conjugate(NamedTuple):
    """R*(v), and what rounding may add to it.

    If only one u attains it, that is given with its `image`: u itself, or with a kernel, K u.
    """

    v: Array
    value: float
    allowance: float
    u: Array | None = None
    image: Array | None = None


def lower_bound(program: Program, totals: Totals, mu: Array | None, upper: float) -> Lower:
    """`upper` bounds the optimum, and so its penalty."""
    class_scale, v, moment = _balance(program, totals)
    mass, constraints = class_scale @ totals.mass.high, program.constraints
    error = mass * summing_error(totals.depth)
    if program.hard:
        return _best_multiple(program, totals, class_scale, v, mass, error, upper)
    margin, v_error = program.samples.margin, None
    parts = [margin * mass, moment, float(-class_scale @ totals.intercepts)]
    allowance = error * (abs(margin) + totals.target_size)
    if mu is not None:
        v, v_error = v - constraints.G.T @ mu, summing_error(len(mu)) * (constraints.sizes.T @ mu)
        parts.append(float(-mu @ constraints.h))
        allowance += summing_error(len(mu)) * (mu @ np.abs(constraints.h))
    conjugate = _conjugate(program, v, error, v_error, upper, doubled=not totals.depth)
    allowance += conjugate.allowance
    rounding = RELATIVE_ALLOWANCE * sum(map(abs, parts))
    bound = sum(parts) - conjugate.value - allowance - rounding
    return Lower(bound, allowance, class_scale, conjugate)


def _balance(program: Program, totals: Totals) -> tuple[Array, Array, float]:
    """Scale down the heavier sign's planes until Σαy = 0: (each sign's scale, v, Σ α·y·target).

    No loss is negative, so a plane under it is still under it when scaled down.
    """
    mass, shares = totals.mass, [Doubled(1.0), Doubled(1.0)]
    heavy = int((mass[1] - mass[0]).high > 0)
    if program.intercept and mass[heavy].high > 0:
        shares[heavy] = mass[1 - heavy] / mass[heavy]
    class_scale = program.alpha_scale * np.array([share.high for share in shares])

    def balanced(sums: Doubled) -> Array:
        if totals.depth:
            return class_scale @ sums.high
        return program.alpha_scale * (shares[0] * sums[0] + shares[1] * sums[1]).high

    return class_scale, balanced(totals.pull), float(balanced(totals.moment))


def _conjugate(
    program: Program, v: Array, error: float, v_error: Array | None, ceiling: float, doubled: bool
) -> Conjugate:
    """`error` bounds the sum of the errors in the α, and `v_error` what else is wrong with v."""
    penalty, extent = program.boxed_penalty, program.samples.summary.extent
    if (u := penalty.maximiser(v)) is None:
        v_error = _error_by_column(program, v, error) + (0 if v_error is None else v_error)
        value = penalty.conjugate(v, ceiling)
        worst = penalty.conjugate(v + np.copysign(v_error, v), ceiling)
        least_w = np.abs(program.constraints.clip(np.zeros_like(v)))
        return Conjugate(v, value, max(worst - value, 0) + 2 * float(v_error @ least_w))
    image, _, square_error = extent.image(u, doubled)
    value = v @ image - (penalty.value(u) if program.explicit else u @ image / 2)
    allowance = ridge_allowance(error, extent.reach(u), extent.radius, penalty.ridge)
    allowance += square_error / 2 + RELATIVE_ALLOWANCE * np.abs(v) @ np.abs(image)
    if v_error is not None:
        allowance += v_error @ (np.abs(u) + (v_error + 2 * error * extent.radius) / penalty.ridge)
    return Conjugate(v, value, allowance, u, image)


def _error_by_column(program: Program, v: Array, error: float) -> Array:
    extent = program.samples.summary.extent
    return error * np.maximum(-extent.low, extent.high) + RELATIVE_ALLOWANCE * np.abs(v)


def _best_multiple(
    program: Program, totals: Totals, class_scale: Array, v: Array, mass: float, error: float,
    upper: float,
) -> Lower:  # fmt: skip
    """The hard margin's α has no cap, so any multiple k of it gives the bound k·Σα - R*(k·v)."""
    doubled, mass = not totals.depth, mass - error

    def conjugate_at(k: float) -> Conjugate:
        # With a ceiling above the optimum, the bound falls past the best k and is not flat.
        return _conjugate(program, k * v, k * error, None, 2 * upper, doubled)

    if program.ridge_only:  # R* is quadratic, and one evaluation gives it for every k
        _, value, allowance, u, image = conjugate_at(1.0)
        assert u is not None and image is not None
        k = mass / (2 * (value + allowance)) if mass > 0 else 0.0
        allowance *= k * k
        found = Conjugate(k * v, k * k * value, allowance, k * u, k * image)
    else:
        k = 0.0
        if mass > 0 and upper < np.inf:  # k·Σα is w·∇R at the optimum: a small multiple of R
            k = _maximum(lambda k: k * mass - sum(conjugate_at(k)[1:3]), 8 * upper / mass)
        found = conjugate_at(k)
        # A norm's best k stops just where its allowance would begin, so that is read further on.
        allowance = conjugate_at(_BEYOND * k).allowance
    share = allowance / (k * mass / 2) if k else float(mass > 0)
    return Lower(k * mass - found.value - found.allowance, share, k * class_scale, found)


def _maximum(concave: Callable[[float], float], most: float) -> float:
    """Where a concave function of 0 < k ≤ most is largest, by golden sections of log k."""
    shrink = (np.sqrt(5) - 1) / 2
    low, high = -float(_OCTAVES), 0.0
    inner = low + shrink * (high - low)
    best = concave(most * 2**inner)
    for _ in range(_GOLDEN_STEPS):
        far = low if inner - low > high - inner else high
        trial = inner + (1 - shrink) * (far - inner)
        if (value := concave(most * 2**trial)) > best:
            inner, trial, best = trial, inner, value
        low, high = (trial, high) if trial < inner else (low, trial)
    return most * 2**inner
