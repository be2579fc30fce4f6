"""A program in words and symbols, in the form that the user stated."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmqp.builders.forms.quadratic import split_equalities
from svmqp.data.arrays import Array
from svmqp.data.samples import Block
from svmqp.display.tables import listing, number
from svmqp.display.words import counted
from svmqp.program import Program

# A bound that differs from feature to feature shows its first few.
_BOUNDS_SHOWN = 4


class Formula(NamedTuple):
    """What differs between problems. `row` says something of row i, with {} for its score."""

    objective: str
    row: str
    settings: dict[str, Any]


def formulation(
    program: Program, formula: Formula, factor: float, uses_errors: bool, space: str | None
) -> list[tuple[str, str]]:
    """Lines such as ("minimise", "½‖w‖²"). `factor` multiplies the objective.

    With a kernel, `space` is its feature space, in words.
    """
    objective = formula.objective
    row = formula.row.format(("w·φ(xᵢ)" if space else "w·xᵢ") + " + b" * program.intercept)
    symbols = {
        row: not program.hard,
        "sᵢ = √(wᵀΣᵢw)": uses_errors,
        "Z ~ N(0, 1)": "Z" in objective,
        "φ(x)·φ(z) = k(x, z)": space,
    }
    own = {
        f"the loss {program.loss.name}": "ℓ" in objective,
        f"the penalty {program.penalty.name}": "R(" in objective,
    }
    lines = {
        "minimise": objective if factor == 1 else f"{number(factor)} × [{objective}]",
        "subject to": ",  ".join([row] * program.hard + _constraints(program)),
        "where": ",  ".join(filter(symbols.get, symbols)),
        "with": ",  ".join(f"{name} = {number(size)}" for name, size in formula.settings.items()),
        "for": " and ".join(filter(own.get, own)),
        "in": space,
    }
    return [(word, text) for word, text in lines.items() if text]


def summed(program: Program, term: str, costs: tuple[float, float] = (1, 1)) -> tuple[str, str]:
    """The sum of a term over the rows, and that of their weights. Each sign has one of `costs`."""
    if program.samples.reduce(partial(_weighted_terms, costs)):
        return f"∑ cᵢ {term}", "∑ cᵢ"
    return f"∑ {term}", "n"


def _weighted_terms(costs: tuple[float, float], block: Block) -> Any:
    return np.count_nonzero(block.weight != np.where(block.y < 0, *costs))


def _constraints(program: Program) -> list[str]:
    stated = []
    if program.box is not None:
        low, high = map(_side, program.box)
        stated.append(f"{low} ≤ w ≤ {high}".replace("inf", "∞"))
    if program.constraints.count:
        kinds = zip(("G w ≤ h", "A w = a"), split_equalities(program.constraints), strict=True)
        stated += [
            f"{kind} ({counted(int(rows.sum()), 'row')})" for kind, rows in kinds if rows.any()
        ]
    return stated


def _side(bound: Array) -> str:
    if (bound == bound[0]).all():
        return number(bound[0])
    shown = listing(bound[:_BOUNDS_SHOWN])
    return shown.replace("]", ", …]") if len(bound) > _BOUNDS_SHOWN else shown
