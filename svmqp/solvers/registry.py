"""The backends by name, what each can solve, and the rule by which `auto` chooses."""

from dataclasses import replace

from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.solvers.backend import (
    EXPLICIT,
    GRAM_FITS,
    IN_MEMORY,
    QUADRATIC,
    USUAL_NORMS,
    Backend,
    Need,
)
from svmqp.solvers.interior_point import has_few_terms
from svmqp.solvers.numerics.linear_systems import MAX_SIDE
from svmqp.solvers.numerics.matrix_free import hessian_fits, may_go_matrix_free
from svmqp.solvers.outside.registry import CVXOPT, through_cvxpy

# An epoch costs a row's non-zeros, and a second-order step the square of the factored side. So
# coordinate descent wins past the first side, and past the second if that square is this many
# times the non-zeros. The speed benchmark has the grid on which these were set.
_WIDE, _FAIRLY_WIDE, _EPOCHS_A_SOLVE = 300, 100, 2000

_A_RIDGE = Need(lambda p: p.penalty.ridge > 0, "it needs some L2 penalty, to get w from alpha")
_A_KERNEL = Need(lambda p: not p.explicit, "it is for a kernel on exact rows")
_A_LOSS = Need(
    lambda p: not p.hard or (not p.in_memory and USUAL_NORMS.met_by(p)),
    "the hard margin has no loss to smooth",
)
_NARROW_IF_DENSE_STEPS = Need(
    lambda p: p.samples.shape[1] <= MAX_SIDE or may_go_matrix_free(p),
    f"on Dask, with many constraints or your own penalty, it needs at most {MAX_SIDE:,} features",
)


def _native(name: str, *needs: Need, finds_overlap: bool = True, kernels: bool = False) -> Backend:
    return Backend(name, f"svmqp.solvers.{name}", needs, finds_overlap, kernels=kernels)


# `auto` takes the first of these that applies, but for the exceptions in `_automatic`.
_BACKENDS = (
    _native("interior_point", IN_MEMORY, EXPLICIT, *QUADRATIC),
    _native("newton", EXPLICIT, _A_LOSS, _NARROW_IF_DENSE_STEPS),
    _native("coordinate_descent", IN_MEMORY, EXPLICIT, *QUADRATIC, _A_RIDGE),
    _native("smo", _A_KERNEL, kernels=True),
    _native("projected_gradient", IN_MEMORY, GRAM_FITS, finds_overlap=False),
    CVXOPT,
)
BY_NAME = {backend.name: backend for backend in _BACKENDS}


def applicable(program: Program) -> list[str]:
    return _able(program, BY_NAME | through_cvxpy())


def _able(program: Program, backends: dict[str, Backend]) -> list[str]:
    return [name for name, backend in backends.items() if not backend.obstacle(program)]


def _named(name: str) -> Backend | None:
    """Letter case does not matter."""
    family, colon, solver = name.partition(":")
    backends = through_cvxpy() if family.lower() == "cvxpy" else BY_NAME
    return backends.get(family.lower() + colon + solver.upper())


def choose(program: Program, name: str) -> Backend:
    """The backend of that name, if it can solve the program."""
    if name == "auto":
        return _automatic(program)
    backend = _named(name) if isinstance(name, str) else None
    obstacle = backend.obstacle(program) if backend else "there is no such backend"
    if backend is None or obstacle:
        raise InputError(
            f"backend {name!r} cannot solve this problem: {obstacle}. "
            f"Use 'auto' or one of {applicable(program)}."
        )
    return backend


def _automatic(program: Program) -> Backend:
    names = _able(program, BY_NAME)
    if not names:
        reasons = (f"{name}: {BY_NAME[name].obstacle(program)}" for name in BY_NAME)
        raise InputError(f"No backend can solve this problem ({'; '.join(reasons)}).")
    if "coordinate_descent" in names and _factoring_is_dear(program):
        return BY_NAME["coordinate_descent"]
    if "newton" in names and not program.piecewise_linear:
        # A proximal step is dear beside a pass over a few terms, unless factoring is dearer still.
        small = "interior_point" in names and has_few_terms(program) and hessian_fits(program)
        if small and not program.ridge_only:
            return replace(BY_NAME["interior_point"], successor=BY_NAME["newton"])
        return BY_NAME["newton"]
    return BY_NAME[names[0]]


def _factoring_is_dear(program: Program) -> bool:
    n, d = program.block.X.stored.shape
    side, cells = min(n, d), program.block.X.cells
    return side > _WIDE or (side > _FAIRLY_WIDE and side**2 * n > _EPOCHS_A_SOLVE * cells)
