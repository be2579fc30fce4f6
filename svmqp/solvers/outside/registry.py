"""The outside solvers as backends, with what each needs. Nothing here imports one of them."""

from svmqp.program import Program
from svmqp.solvers.backend import GRAM_FITS, IN_MEMORY, Backend, Need


def _is_conic(program: Program) -> bool:
    return program.piecewise_linear or program.loss.kappa is not None


def _cvxpy_cells(program: Program) -> int:
    """The non-zeros of the program as cvxpy states it. Each costs it over 100 bytes."""
    (n, d), block = program.samples.shape, program.block
    per_row = 4 if _is_conic(program) else 100  # the expected hinge's planes
    return block.X.cells + block.noise.cells + per_row * n + d


def _cvxopt_cells(program: Program) -> int:
    """The size of the dense matrix that cvxopt works on: with cones, that is all of G."""
    n, d = program.samples.shape
    return d * (n + d) if program.piecewise_linear else (n + d) * n * (d + 2)


_PLAIN_HINGE = Need(lambda p: p.piecewise_linear, "it takes only samples without errors")
_CONIC = Need(_is_conic, "the expected hinge is neither a QP nor a cone program")
_FITS_CVXOPT = Need(lambda p: _cvxopt_cells(p) <= 2**27, "its matrices would take more than 1 GiB")
_FITS_CVXPY = Need(lambda p: _cvxpy_cells(p) <= 2**24, "its matrices would take more than 2 GiB")
_FITS_DENSE_CVXPY = Need(
    lambda p: _cvxpy_cells(p) * p.samples.shape[0] <= 2**22,
    "cvxpy gives it dense matrices, which would be too large",
)

CVXOPT = Backend(
    "cvxopt",
    "svmqp.solvers.outside.cvxopt_adapter",
    (IN_MEMORY, GRAM_FITS, _CONIC, _FITS_CVXOPT),
    takes_options=True,
)


def through_cvxpy() -> dict[str, Backend]:
    """Asking which solvers cvxpy has means importing it, which no other backend should wait for."""
    from svmqp.solvers.outside.cvxpy_calls import installed

    found, module = {}, "svmqp.solvers.outside.cvxpy_adapter"
    for solver, takes_cones in installed().items():
        needs = [IN_MEMORY, GRAM_FITS, _FITS_CVXPY] + [_PLAIN_HINGE] * (not takes_cones)
        needs += [_FITS_DENSE_CVXPY] * (solver == "CVXOPT")
        for name in ["cvxpy"] * (solver == "CLARABEL") + [f"cvxpy:{solver}"]:
            found[name] = Backend(name, module, tuple(needs), False, (solver,), takes_options=True)
    return found
