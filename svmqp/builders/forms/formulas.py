"""A program in words and symbols, in the form that the user stated."""

from typing import Any

import numpy as np

from svmqp.builders.forms.quadratic import split_equalities
from svmqp.data.arrays import Array
from svmqp.data.samples import Block
from svmqp.display.tables import listing, number
from svmqp.display.words import counted
from svmqp.program import Program
from svmqp.program.losses import RegressionLoss

# A bound that differs from feature to feature shows its first few.
_BOUNDS_SHOWN = 4


def formulation(
    program: Program,
    lam: float | None,
    factor: float,
    uses_errors: bool,
    residual_loss: RegressionLoss | None,
    feature_space: str | None,
) -> list[tuple[str, str]]:
    """Lines such as ("minimise", "½‖w‖²"). `factor` multiplies the objective.

    A regression has a `residual_loss`, and a kernel a `feature_space`, in words.
    """
    score = ("w·φ(xᵢ)" if feature_space else "w·xᵢ") + " + b" * program.intercept
    space = [("in", feature_space)] if feature_space else []
    mapped = ["φ(x)·φ(z) = k(x, z)"] * bool(feature_space)
    if program.hard:
        lines = [("minimise", _times(factor, program.penalty.formula()))]
        lines += [("subject to", f"yᵢ({score}) ≥ 1"), *_constraints(program, "and")]
        lines += [("where", each) for each in mapped]
        return lines + _own_parts(program, "") + space

    loss = program.loss
    settings = {"C": program.C} if lam is None else {"λ": lam}
    if residual_loss is not None:
        symbols = [f"rᵢ = yᵢ - ({score})"]
        settings = settings | residual_loss.settings
        term = (
            f"E {residual_loss.formula('rᵢ + sᵢZ')}" if uses_errors else residual_loss.formula("rᵢ")
        )
    else:
        symbols = [f"mᵢ = 1 - yᵢ({score})"]
        term = loss.formula("mᵢ", "sᵢ" if uses_errors else None)
        if loss.kappa is not None:
            settings["κ"] = loss.kappa
        elif uses_errors and feature_space:  # φ cannot be the normal density as well
            term = f"E {loss.formula('mᵢ + sᵢZ', None)}"
    symbols += ["sᵢ = √(wᵀΣᵢw)"] * uses_errors + ["Z ~ N(0, 1)"] * ("Z" in term) + mapped

    objective = _times(factor, _objective(program, term, lam is not None, residual_loss))
    lines = [
        ("minimise", objective),
        *_constraints(program, "subject to"),
        ("where", ",  ".join(symbols)),
    ]
    lines.append(
        ("with", ",  ".join(f"{name} = {number(size)}" for name, size in settings.items()))
    )
    return lines + _own_parts(program, term) + space


def _times(factor: float, objective: str) -> str:
    return objective if factor == 1 else f"{number(factor)} × [{objective}]"


def _objective(program: Program, term: str, averaged: bool, residual_loss: Any) -> str:
    costs = (1.0, 1.0) if residual_loss is None else residual_loss.costs

    def weighted_terms(block: Block) -> int:
        return int(np.sum(block.weight != np.where(block.y > 0, costs[1], costs[0])))

    weighted = program.samples.reduce(weighted_terms) > 0
    total = f"∑ cᵢ {term}" if weighted else f"∑ {term}"
    penalty = program.penalty.formula("λ" * averaged)
    loss = f"{total} / {'∑ cᵢ' if weighted else 'n'}" if averaged else f"C {total}"
    return loss if penalty == "0" else f"{penalty} + {loss}"


def _constraints(program: Program, lead: str) -> list[tuple[str, str]]:
    stated = []
    if program.box is not None:
        low, high = map(_side, program.box)
        stated.append(f"{low} ≤ w ≤ {high}".replace("inf", "∞"))
    if program.constraints.count:
        single, equal = (int(mask.sum()) for mask in split_equalities(program.constraints))
        stated += [f"G w ≤ h ({counted(single, 'row')})"] * bool(single)
        stated += [f"A w = a ({counted(equal, 'row')})"] * bool(equal)
    return [(lead, ",  ".join(stated))] * bool(stated)


def _own_parts(program: Program, term: str) -> list[tuple[str, str]]:
    """What the symbols ℓ and R stand for, in words."""
    parts = [f"the loss {program.loss.name}"] * ("ℓ" in term)
    parts += [f"the penalty {program.penalty.name}"] * ("R(" in program.penalty.formula())
    return [("for", " and ".join(parts))] * bool(parts)


def _side(bound: Array) -> str:
    if (bound == bound[0]).all():
        return number(bound[0])
    shown = listing(bound[:_BOUNDS_SHOWN])
    return shown.replace("]", ", …]") if len(bound) > _BOUNDS_SHOWN else shown
