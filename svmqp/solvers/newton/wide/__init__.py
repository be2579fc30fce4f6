"""Newton's step on data too wide for its Hessian to be formed. It is kept as rows: see `model`.

| The model has | The step comes |
| --- | --- |
| a ridge and no G w ≤ h, on few or dense rows | `by_factoring` a matrix over the rows |
| any other ridge | `by_rows`, which is coordinate ascent on its dual |
| no ridge | `by_columns`, which is coordinate descent on its weights |

Steps by coordinates are tried for about as long as factoring would take. Once they have failed, or
a stage has taken many steps, later ones come from the whole Hessian if that is not too large, and
else by factoring if that applies.
"""

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.covariance import Factor
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation
from svmqp.solvers.newton.dense import exact_step
from svmqp.solvers.newton.wide import by_columns, by_factoring, by_rows
from svmqp.solvers.newton.wide.model import RowModel
from svmqp.solvers.numerics.active_set import Step
from svmqp.solvers.numerics.dual_epoch import mostly_ridged
from svmqp.solvers.run import Run

# Up to the first width the whole Hessian is always the cheaper; up to the second it can be.
_NARROW = 300
_FAIRLY_NARROW = 1500
# So few rows are factored in less time than it takes to import Numba.
_FEW_ROWS = 1000
# Steps by coordinates get at least the first number of passes, and at most the second.
_LEAST_PASSES = 50
_MOST_PASSES = 1000


def may_go_without_hessian(program: Program) -> bool:
    most = MAX_SUBSAMPLE_CELLS // program.shape[1] * mostly_ridged(program)
    return (
        program.in_memory
        and (mostly_ridged(program) or bool(program.l1.any()))
        and program.constraints.count <= most
    )


def needs_no_hessian(program: Program) -> bool:
    """Whether a step is better found without the (d + 1)² matrix."""
    n, d = program.shape
    if d <= _NARROW or not may_go_without_hessian(program):
        return False
    block = program.block
    if d > _FAIRLY_NARROW or isinstance(block.noise.stored, Factor):
        return d > _FAIRLY_NARROW
    # Errors, or an L1 penalty on a smooth loss, make sparse rows several times quicker without it.
    stiff = block.exact and (mostly_ridged(program) or program.piecewise_linear)
    return (block.X.stored.is_sparse and not stiff) or (n < d and _can_factor(program))


def _can_factor(program: Program) -> bool:
    return mostly_ridged(program) and not program.constraints.count


class WideSteps:
    """The steps of one descent. Once they are not `trusted`, the whole Hessian is preferred."""

    is_estimate = False

    def __init__(self, program: Program, run: Run) -> None:
        self.program = program
        self.run = run
        self.trusted = True
        self._columns: by_columns.Columns | None = None
        many_and_sparse = program.block.X.stored.is_sparse and len(program.block.y) > _FEW_ROWS
        self._by_coordinates = many_and_sparse or not _can_factor(program)

    def __call__(self, here: Evaluation, mu: Array | None, first: bool) -> Step:
        if not self.trusted and len(here.u) <= _FAIRLY_NARROW:
            return exact_step(self.program, here, mu, self.run)
        model = RowModel(self.program, here, mu)
        if self._by_coordinates:
            step, converged = self._coordinate_step(model)
            self.trusted &= converged
            self._by_coordinates = converged or not _can_factor(self.program)
        else:
            step = by_factoring.minimum(model, self.run)
        if len(self.program.free) and not step.gap:
            # The proof is linear in what a step leaves on free weights, and that is in its length.
            return step._replace(gap=np.sqrt(model.diagonal @ step.delta**2 / here.size))
        return step

    def _coordinate_step(self, model: RowModel) -> tuple[Step, bool]:
        passes = np.clip(min(model.g.shape) ** 3 / model.g.cells, _LEAST_PASSES, _MOST_PASSES)
        if mostly_ridged(self.program):
            return by_rows.minimum(model, passes * model.g.cells, self.run)
        if self._columns is None or not self.program.block.exact:
            self._columns = by_columns.transposed(model.g.matrix)
        return by_columns.minimum(model, self._columns, passes * model.g.cells, self.run)
