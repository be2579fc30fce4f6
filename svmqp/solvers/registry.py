"""The backends by name, and what each can solve."""

from collections.abc import Iterator

from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.solvers import newton, plan
from svmqp.solvers.backend import (
    ALIKE,
    EXPLICIT,
    GRAM_FITS,
    IN_MEMORY,
    QUADRATIC,
    Backend,
    Need,
    Stage,
)
from svmqp.solvers.numerics.linear_systems import MAX_SIDE
from svmqp.solvers.outside.registry import CVXOPT, through_cvxpy

_HINGE_IF_ON_DASK = Need(
    lambda p: p.in_memory or p.piecewise_linear, "on Dask it takes only piecewise linear losses"
)
_A_LOSS = Need(lambda p: not p.hard, "the hard margin has no loss to smooth")
_A_STEP = Need(
    newton.can_step,
    f"on Dask, with many constraints or your own penalty, it needs at most {MAX_SIDE:,} features",
)
_A_RIDGE = Need(lambda p: p.strongly_convex, "it needs some L2 penalty, to get w from alpha")
_A_KERNEL = Need(lambda p: not p.explicit, "it is for a kernel on exact rows")


def _native(name: str, *needs: Need, finds_overlap: bool = False, kernels: bool = False) -> Backend:
    return Backend(name, f"svmqp.solvers.{name}", needs, finds_overlap, kernels)


_BACKENDS = (
    _native("smo", _A_KERNEL, *QUADRATIC, kernels=True),
    _native("interior_point", *QUADRATIC, _HINGE_IF_ON_DASK, finds_overlap=True),
    _native("newton", ALIKE, _A_LOSS, _A_STEP),
    _native("coordinate_descent", ALIKE, IN_MEMORY, EXPLICIT, *QUADRATIC, _A_RIDGE),
    _native("projected_gradient", ALIKE, IN_MEMORY, GRAM_FITS),
    CVXOPT,
)
BY_NAME = {backend.name: backend for backend in _BACKENDS}


class _Automatic(Backend):
    def stages(self, program: Program) -> Iterator[Stage]:
        return plan.stages(program)


AUTO = _Automatic("auto", plan.__name__, finds_overlap=True)


def applicable(program: Program) -> list[str]:
    backends = BY_NAME | through_cvxpy()
    return [name for name, backend in backends.items() if not backend.obstacle(program)]


def choose(program: Program, name: str) -> Backend:
    """The backend of that name, if it can solve the program."""
    if name == "auto":
        if all(backend.obstacle(program) for backend in _BACKENDS):
            reasons = (f"{backend.name}: {backend.obstacle(program)}" for backend in _BACKENDS)
            raise InputError(f"No backend can solve this problem ({'; '.join(reasons)}).")
        return AUTO
    backend = _named(name) if isinstance(name, str) else None
    obstacle = backend.obstacle(program) if backend else "there is no such backend"
    if backend is None or obstacle:
        raise InputError(
            f"backend {name!r} cannot solve this problem: {obstacle}. "
            f"Use 'auto' or one of {applicable(program)}."
        )
    return backend


def _named(name: str) -> Backend | None:
    """Letter case does not matter."""
    family, colon, solver = name.partition(":")
    backends = through_cvxpy() if family.lower() == "cvxpy" else BY_NAME
    return backends.get(family.lower() + colon + solver.upper())
