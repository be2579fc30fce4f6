"""The backends by name, what each can solve, and the rule by which `auto` chooses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module

from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.program.losses import GuardedHinge
from svmqp.proof.candidate import Candidate
from svmqp.solvers.numerics.linear_systems import MAX_SIDE
from svmqp.solvers.run import Run


@dataclass(frozen=True)
class Need:
    """Something that a backend requires of a program, and how to say that it is missing."""

    met_by: Callable[[Program], bool]
    otherwise: str


IN_MEMORY = Need(lambda p: p.in_memory, "it needs the rows in memory")
PLAIN_HINGE = Need(lambda p: p.piecewise_linear, "it takes only samples without errors")
NO_BOUNDS = Need(lambda p: p.box is None, "it takes no bounds on w")
EXPLICIT = Need(lambda p: p.explicit, "it takes no kernel on exact rows")
A_KERNEL = Need(lambda p: not p.explicit, "it is for a kernel on exact rows")
GRAM_FITS = Need(
    lambda p: p.explicit or p.samples.shape[0] <= 1000, "with a kernel it takes at most 1,000 rows"
)
A_LOSS = Need(lambda p: not (p.hard and p.in_memory), "the hard margin has no loss to smooth")
NARROW_IF_DENSE_STEPS = Need(
    lambda p: p.samples.shape[1] <= MAX_SIDE or (p.in_memory and p.box is None),
    f"with bounds, or on Dask, it needs at most {MAX_SIDE:,} features",
)
CONIC = Need(
    lambda p: p.piecewise_linear or isinstance(p.loss, GuardedHinge),
    "the expected hinge is neither a QP nor a cone program",
)
FITS_CVXOPT = Need(lambda p: _cvxopt_cells(p) <= 2**27, "its matrices would take more than 1 GiB")
FITS_CVXPY = Need(lambda p: _cvxpy_cells(p) <= 2**24, "its matrices would take more than 2 GiB")
FITS_DENSE_CVXPY = Need(
    lambda p: _cvxpy_cells(p) * p.samples.shape[0] <= 2**22,
    "cvxpy gives it dense matrices, which would be too large",
)


def _cvxpy_cells(program: Program) -> int:
    """The non-zeros of the program as cvxpy states it. Each costs it over 100 bytes."""
    (n, d), block = program.samples.shape, program.block
    per_row = 4 if CONIC.met_by(program) else 100  # the expected hinge's planes
    return block.X.cells + block.noise.cells + per_row * n + d


def _cvxopt_cells(program: Program) -> int:
    """The size of the dense matrix that cvxopt works on: with cones, that is all of G."""
    n, d = program.samples.shape
    return d * (n + d) if program.piecewise_linear else (n + d) * n * (d + 2)


@dataclass(frozen=True)
class Backend:
    """`module` has the generator `solve(program, run, *arguments)`, and is imported on first use.

    A backend that `finds_overlap` points to the rows in conflict when there is no hard margin.
    For the others that question is settled first. One that takes no `kernels` is given a factor of
    the kernel matrix as its rows.
    """

    name: str
    module: str
    needs: tuple[Need, ...]
    finds_overlap: bool = False
    arguments: tuple[str, ...] = ()
    kernels: bool = False

    def obstacle(self, program: Program) -> str | None:
        return next((need.otherwise for need in self.needs if not need.met_by(program)), None)

    def candidates(self, program: Program, run: Run) -> Iterator[Candidate]:
        return import_module(f"svmqp.solvers.{self.module}").solve(program, run, *self.arguments)


_BACKENDS = (
    Backend(
        "interior_point",
        "interior_point",
        (IN_MEMORY, EXPLICIT, PLAIN_HINGE, NO_BOUNDS),
        True,
    ),
    Backend("newton", "newton", (EXPLICIT, A_LOSS, NARROW_IF_DENSE_STEPS), True),
    Backend(
        "coordinate_descent",
        "coordinate_descent",
        (IN_MEMORY, EXPLICIT, PLAIN_HINGE, NO_BOUNDS),
        True,
    ),
    Backend("projected_gradient", "projected_gradient", (IN_MEMORY, EXPLICIT)),
    Backend("smo", "smo", (A_KERNEL,), True, kernels=True),
    Backend("cvxopt", "outside.cvxopt_adapter", (IN_MEMORY, GRAM_FITS, CONIC, FITS_CVXOPT)),
)
BY_NAME = {backend.name: backend for backend in _BACKENDS}


def _through_cvxpy() -> dict[str, Backend]:
    """Asking which solvers cvxpy has means importing it, which no other backend should wait for."""
    from svmqp.solvers.outside.cvxpy_calls import installed

    found = {}
    for solver, takes_cones in installed().items():
        needs = [IN_MEMORY, GRAM_FITS, FITS_CVXPY] + [PLAIN_HINGE] * (not takes_cones)
        needs += [FITS_DENSE_CVXPY] * (solver == "CVXOPT")
        for name in ["cvxpy"] * (solver == "CLARABEL") + [f"cvxpy:{solver}"]:
            found[name] = Backend(name, "outside.cvxpy_adapter", tuple(needs), arguments=(solver,))
    return found


def applicable(program: Program) -> list[str]:
    return _able(program, BY_NAME | _through_cvxpy())


def _able(program: Program, backends: dict[str, Backend]) -> list[str]:
    return [name for name, backend in backends.items() if not backend.obstacle(program)]


def _named(name: str) -> Backend | None:
    """Letter case does not matter."""
    family, colon, solver = name.partition(":")
    backends = _through_cvxpy() if family.lower() == "cvxpy" else BY_NAME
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
    if "coordinate_descent" in names and _factoring_is_dear(program):
        return BY_NAME["coordinate_descent"]
    return BY_NAME[names[0]]


def _factoring_is_dear(program: Program) -> bool:
    """A second-order step costs side² a row, and an epoch only the row's non-zeros."""
    n, side = program.samples.shape[0], min(program.samples.shape)
    return side > 300 or (side > 100 and side**2 * n > 2000 * program.block.X.cells)
