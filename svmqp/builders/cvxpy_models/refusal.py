"""Say which part of a cvxpy model cannot be taken, in the words that its author wrote."""

from typing import Any, NoReturn

import cvxpy as cp

from svmqp.display.words import joined
from svmqp.errors import InputError

# The functions whose classes cvxpy names otherwise.
_WRITTEN_AS = {
    "pnorm": "norm",
    "quad_over_lin": "sum_squares",
    "quadform": "quad_form",
    "addexpression": "a sum",
    "mulexpression": "a product",
    "multiply": "a product",
    "divexpression": "a quotient",
    "hingelosses": "expected_hinge",
    "expectedhingelosses": "expected_hinge",
    "gaussianhinge": "gaussian_hinge",
}


class RefusalError(InputError):
    """The model may be sound, but no backend takes it."""


def named(part: Any) -> str:
    """Such as "exp of w". A variable that was given no name goes by its shape."""
    if isinstance(part, cp.Variable):
        has_name = part.name() != f"var{part.id}"
        return part.name() if has_name else f"a variable of shape {part.shape}"
    kind = type(part).__name__.removesuffix("Approx").removesuffix("Atom")
    kind = kind if isinstance(part, cp.Constraint) else kind.lower()
    return f"{_WRITTEN_AS.get(kind, kind)} of {variables_of(part)}"


def variables_of(part: Any) -> str:
    return joined(dict.fromkeys(map(named, part.variables())), 3)


def refuse(part: Any, why: str) -> NoReturn:
    raise RefusalError(
        f"svmqp cannot take {part if isinstance(part, str) else named(part)}: {why}. "
        "Plain model.solve() takes any convex model, with cvxpy's own solvers."
    )
