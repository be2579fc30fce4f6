"""The lower bound on a program's optimum, by weak duality.

Put a plane a·m + r·s - k under each term's loss, and scale one sign's planes until Σ αᵢyᵢ = 0,
where αᵢ = C·weightᵢ·aᵢ. Then for any μ ≥ 0, any vector t and any ε, the optimum is at least

    D = Σ C·weightᵢ (aᵢ·offsetᵢ - kᵢ) - μ·h + constant - R*(v)
    v = Σ C·weightᵢ (aᵢyᵢxᵢ - rᵢ Σᵢt / sqrt(tᵀΣᵢt + ε²)) - Gᵀμ - q

R* is the conjugate of the penalty within the box. No loss is negative, so a plane that is scaled
down is still under it: any share of (α, μ) gives a bound too. Where R* would be infinite,
see `free_weights`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.program import Program
from svmqp.program.ratios import ratio
from svmqp.proof.free_weights import corrected
from svmqp.proof.rounding import (
    DOUBLED_SUMMING_ERROR,
    RELATIVE_ALLOWANCE,
    ridge_allowance,
    summing_error,
)
from svmqp.proof.totals import Sum, TermCheck, Totals, rounded

# Far enough past the best multiple that rounding cannot hide the excess.
_BEYOND = 1.001


class Lower(NamedTuple):
    """The bound, and what was given up for rounding: for the hard margin, as a share of the bound.

    A term's balanced multiplier is α = class_scale[sign] · weight · a, and μ is multiplied by
    `multiple`.
    """

    bound: float
    allowance: float
    class_scale: Array
    conjugate: "Conjugate"
    multiple: float


class Conjugate(NamedTuple):
    """R*(v), and what rounding may add to it."""

    v: Array
    value: float
    allowance: float


def lower_bound(program: Program, totals: Totals, check: TermCheck, upper: float) -> Lower:
    """`upper` bounds the optimum, and so its penalty, unless there is a linear term."""
    class_scale, balanced = _balance(program, totals, check)
    constraints = program.constraints
    margin = program.samples.margin
    mass = balanced(totals.mass)
    error = mass * (DOUBLED_SUMMING_ERROR if check.doubled else summing_error(totals.depth))
    v = balanced(totals.signed_sum)
    v_error = np.zeros_like(v)
    parts = [margin * mass, balanced(totals.moment), -balanced(totals.intercepts)]
    allowance = error * (abs(margin) + program.samples.summary.targets.farthest_from(check.centre))
    if (mu := check.candidate.mu) is not None:
        v = v - constraints.G.T @ mu
        v_error = summing_error(len(mu)) * (constraints.sizes.T @ mu)
        parts.append(-mu @ constraints.h)
        allowance += summing_error(len(mu)) * (mu @ np.abs(constraints.h))
    if program.linear is not None:
        v = v - program.linear
        v_error += 2 * EPS * np.abs(program.linear)
    k = 1.0
    exact = program.redundant
    if check.loose:
        found = corrected(program, check.loose, totals.room, check.candidate, check.centre, v)
        if found is None:  # then only multipliers of 0 prove anything
            return Lower(-np.inf, 0.0, 0 * class_scale, Conjugate(0 * v, 0.0, 0.0), 0.0)
        v, doubt, cost, k = found
        v_error += doubt
        parts.append(-cost)
        exact = np.append(exact, check.loose.columns)
    linear = sum(parts) - allowance - RELATIVE_ALLOWANCE * sum(map(abs, parts))

    # With a ceiling above the optimum, a hard margin's bound falls past the best k.
    ceiling = 2 * upper if program.hard else upper - program.least

    def conjugate_at(k: float) -> Conjugate:
        return _conjugate(program, k * v, k * error, k * v_error, exact, ceiling, check.doubled)

    if program.hard:
        return _best_multiple(program, conjugate_at, class_scale, linear, upper)
    at_k = conjugate_at(k)
    bound = k * linear - at_k.value - at_k.allowance + program.constant
    bound -= EPS * abs(program.constant)
    return Lower(bound, allowance + at_k.allowance, k * class_scale, at_k, k)


def _balance(
    program: Program, totals: Totals, check: TermCheck
) -> tuple[Array, Callable[[Sum], Any]]:
    """Scale down the heavier sign's planes until Σαy = 0, unless b is among the free weights.

    It gives each sign's scale, and a function that adds up the two signs' sums at those.
    """
    mass = totals.mass
    heavy = int(rounded(mass[1] - mass[0]) > 0)
    light = 1 - heavy
    share = check.lifted(1.0)
    if program.intercept and not check.loose and rounded(mass[heavy]) > 0:
        share = mass[light] / mass[heavy]
    scale = np.full(2, program.alpha_scale, float)
    scale[heavy] *= rounded(share)
    return scale, lambda sums: program.alpha_scale * rounded(sums[light] + share * sums[heavy])


def _conjugate(
    program: Program,
    v: Array,
    error: float,
    v_error: Array,
    exact: Indices,
    ceiling: float,
    doubled: bool,
) -> Conjugate:
    """`error` bounds the sum of the errors in the α, and `v_error` what else is wrong with v.

    Neither applies to the columns that are `exact`.
    """
    penalty = program.boxed_penalty
    extent = program.extent
    if (u := penalty.maximiser(v)) is None:
        v_error = v_error + error * extent.sizes + RELATIVE_ALLOWANCE * np.abs(v)
        v_error[exact] = 0
        value = penalty.conjugate(v, ceiling)
        worst = penalty.conjugate(v + np.copysign(v_error, v), ceiling)
        allowance = max(worst - value, 0) + RELATIVE_ALLOWANCE * abs(value)
        if program.box is not None:
            # An error of the other sign gains at the box's point nearest to 0, and as far beyond as
            # a ridge lets it pull. With no penalty it gains at the far end.
            reach = np.abs(np.clip(0, *program.box)) + ratio(v_error, program.l2)
            boxed = np.setdiff1d(program.free, exact)
            reach[boxed] = np.abs(program.box).max(axis=0)[boxed]
            allowance += 2 * v_error @ reach
        return Conjugate(v, value, allowance)
    image, _, square_error = extent.image(u, doubled)
    value = v @ image - program.penalty_at(u, image)
    ridge = program.l2.min()
    allowance = ridge_allowance(error, extent.reach(u), extent.radius, ridge)
    allowance += square_error / 2 + RELATIVE_ALLOWANCE * np.abs(v) @ np.abs(image)
    if v_error.any():
        allowance += v_error @ (np.abs(u) + (v_error + 2 * error * extent.radius) / ridge)
    return Conjugate(v, value, allowance)


def _best_multiple(
    program: Program,
    conjugate_at: Callable[[float], Conjugate],
    class_scale: Array,
    mass: float,
    upper: float,
) -> Lower:
    """The hard margin's α has no cap, so any multiple k of it gives the bound k·Σα - R*(k·v)."""

    if program.ridge_only:  # R* is quadratic, and one evaluation gives it for every k
        v, value, allowance = conjugate_at(1.0)
        k = mass / (2 * (value + allowance)) if mass > 0 else 0.0
        allowance = k * (k * allowance)  # k² itself may underflow
        found = Conjugate(k * v, k * (k * value), allowance)
    else:
        k = 0.0
        if mass > 0 and 0 < upper < np.inf:  # k·Σα is w·∇R at the optimum: a small multiple of R
            most = upper / mass * (EPS**-0.5 if program.box else 8)  # but a bound can push harder
            k = _maximum(lambda k: k * mass - sum(conjugate_at(k)[1:]), most)
        found = conjugate_at(k)
        # A norm's best k stops just where its allowance would begin, so that is read further on.
        allowance = conjugate_at(_BEYOND * k).allowance
    share = allowance / (k * mass / 2) if k else float(mass > 0)
    return Lower(k * mass - found.value - found.allowance, share, k * class_scale, found, k)


def _maximum(concave: Callable[[float], float], most: float) -> float:
    """Where a concave function of 0 < k ≤ most is largest, by a ternary search on log k."""
    low = EPS * most
    high = most
    while high > low * (1 + 8 * EPS):
        third = (high / low) ** (1 / 3)
        if concave(low * third) < concave(high / third):
            low *= third
        else:
            high /= third
    return low
