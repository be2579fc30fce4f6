"""A program in words and symbols, in the form that the user stated."""

import numpy as np

from svmqp.display.tables import listing, number
from svmqp.program import Program
from svmqp.program.losses import RobustHinge


def formulation(program: Program, lam: float | None, uses_errors: bool) -> list[tuple[str, str]]:
    """Lines such as ("minimise", "½‖w‖²")."""
    margin = "yᵢ(w·xᵢ + b)" if program.intercept else "yᵢ(w·xᵢ)"
    if program.hard:
        return [("minimise", "½‖w‖²"), ("subject to", f"{margin} ≥ 1")]

    loss, symbols = "max(0, mᵢ)", [f"mᵢ = 1 - {margin}"]
    settings = f"C = {number(program.C)}" if lam is None else f"λ = {number(lam)}"
    if uses_errors:
        loss = "[mᵢ Φ(mᵢ/sᵢ) + sᵢ φ(mᵢ/sᵢ)]"
        symbols.append("sᵢ = √(wᵀΣᵢw)")
    if isinstance(program.loss, RobustHinge):
        loss, settings = "max(0, mᵢ + κsᵢ)", f"{settings},  κ = {number(program.loss.kappa)}"
    weighted = program.samples.reduce(lambda block: np.count_nonzero(block.weight != 1)) > 0
    total = f"∑ cᵢ {loss}" if weighted else f"∑ {loss}"
    mean = f"{total} / ∑ cᵢ" if weighted else f"{total} / n"

    lines = [("minimise", f"½‖w‖² + C {total}" if lam is None else f"½λ‖w‖² + {mean}")]
    if program.box is not None:
        low, high = (_side(side) for side in program.box)
        lines.append(("subject to", f"{low} ≤ w ≤ {high}".replace("inf", "∞")))
    return [*lines, ("where", ",  ".join(symbols)), ("with", settings)]


def _side(bound: np.ndarray) -> str:
    if (bound == bound[0]).all():
        return number(bound[0])
    return listing(bound[:4]).replace("]", ", …]" if len(bound) > 4 else "]")
