"""The outside solvers as backends, with what each needs. Only asking for cvxpy's imports it."""

from functools import partial

from svmqp.program import Program
from svmqp.program.losses import HINGE
from svmqp.solvers.backend import GRAM_FITS, IN_MEMORY, QUADRATIC, Backend, Need

# cvxopt's matrices are held three times over, at 8 bytes a cell, in under 2 GiB.
_MOST_CVXOPT_CELLS = 2**26
# Each non-zero costs cvxpy over 100 bytes, so these take 2 GiB.
_MOST_CVXPY_CELLS = 2**24
# cvxpy hands CVXOPT dense matrices, and one step on this many cells takes a second.
_MOST_DENSE_CELLS = 2**22
# The non-zeros that one term adds: for a slack, for the planes of the expected hinge, and for the
# cones of any other loss that is averaged.
_SLACK_CELLS = 4
_PLANE_CELLS = 100
_QUADRATURE_CELLS = 1000
# A slack, the bound on its square, and one more for Huber's loss.
_CONE_VARIABLES = 3


def _averaged(program: Program) -> bool:
    return not program.samples.exact and program.loss.kappa is None


def _is_conic(program: Program) -> bool:
    parts = program.loss.quadratic, program.penalty.norms
    return None not in parts and not _averaged(program)


def _cvxpy_cells(program: Program) -> int:
    """The non-zeros of the program as cvxpy states it."""
    n, d = program.shape
    block = program.block
    per_term = _SLACK_CELLS
    if _averaged(program):
        per_term = _PLANE_CELLS if program.loss.quadratic == HINGE else _QUADRATURE_CELLS
    return block.X.copies * block.X.cells + block.noise.cells + per_term * n + d


def _dense_cells(program: Program) -> int:
    """The work of one dense step. Any loss but the hinge brings a cone, and more variables."""
    variables_a_term = (
        1 if not program.mixed and program.loss.quadratic == HINGE else _CONE_VARIABLES
    )
    return _cvxpy_cells(program) * program.shape[0] * variables_a_term**2


def _cvxopt_cells(program: Program) -> int:
    """The columns of G that belong to w, which are dense. A cone has up to d + 1 rows."""
    n, d = program.shape
    rows_a_term = 2 if program.samples.exact else d + 2
    return d * (rows_a_term * n + d + program.constraints.count)


CVXOPT = Backend(
    "cvxopt",
    "svmqp.solvers.outside.cvxopt_adapter",
    (
        IN_MEMORY,
        GRAM_FITS,
        Need(_is_conic, "this problem is neither a QP nor a chance constraint's cone program"),
        Need(
            lambda p: _cvxopt_cells(p) <= _MOST_CVXOPT_CELLS, "its matrices would take over 2 GiB"
        ),
    ),
    outside=True,
)
_FITS_CVXPY = Need(
    lambda p: _cvxpy_cells(p) <= _MOST_CVXPY_CELLS, "its matrices would take over 2 GiB"
)
_FITS_DENSE = Need(
    lambda p: _dense_cells(p) <= _MOST_DENSE_CELLS,
    "cvxpy gives it dense matrices, which would be too large",
)


def through_cvxpy() -> dict[str, Backend]:
    """Asking which solvers cvxpy has means importing it, which no other backend should wait for."""
    from svmqp.solvers.outside.cvxpy_abilities import has_cones_for, installed, is_expressed

    found = {}
    module = "svmqp.solvers.outside.cvxpy_adapter"
    expressed = Need(is_expressed, "your own loss or penalty needs a method expression() for cvxpy")
    for solver, takes_cones in installed().items():
        cones = Need(partial(has_cones_for, solver), "it lacks the cones of this loss or penalty")
        needs = [IN_MEMORY, GRAM_FITS, _FITS_CVXPY]
        needs += (expressed, cones) if takes_cones else QUADRATIC
        if solver == "CVXOPT":
            needs.append(_FITS_DENSE)
        for name in ["cvxpy"] * (solver == "CLARABEL") + [f"cvxpy:{solver}"]:
            found[name] = Backend(name, module, tuple(needs), arguments=(solver,), outside=True)
    return found
