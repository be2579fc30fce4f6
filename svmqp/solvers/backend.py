"""What a backend is, and the things that one may need of a program."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import NamedTuple, TypeAlias

from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.records import record
from svmqp.solvers.reductions.conditioning import Frame, choose_frame
from svmqp.solvers.reductions.kernel_factor import Factored, factored
from svmqp.solvers.run import Run

Solver: TypeAlias = Callable[[Program, Run], Iterator[Candidate]]

# Factoring a kernel matrix of this side takes well under a second.
_MAX_FACTORED_KERNEL = 1000


class Stage(NamedTuple):
    """A solver, and the change of variables through which it sees the program."""

    reduction: Frame | Factored
    solver: Solver


@record
class Need:
    """Something that a backend requires of a program, and how to say that it is missing."""

    met_by: Callable[[Program], bool]
    otherwise: str


IN_MEMORY = Need(lambda p: p.in_memory, "it needs the rows in memory")
QUADRATIC = (
    Need(lambda p: p.samples.exact, "it takes only samples without errors"),
    Need(lambda p: p.loss.quadratic is not None, "it takes only the built-in losses"),
    Need(lambda p: p.penalty.norms is not None, "it takes only the built-in penalties"),
)
ALIKE = Need(lambda p: not p.mixed, "it takes only terms that all have the same loss")
EXPLICIT = Need(lambda p: p.explicit, "it takes no kernel on exact rows")
GRAM_FITS = Need(
    lambda p: p.explicit or p.samples.shape[1] <= _MAX_FACTORED_KERNEL,
    f"with a kernel it takes at most {_MAX_FACTORED_KERNEL:,} rows",
)


@record
class Backend:
    """`module` has the generator `solve(program, run, *arguments)`, and is imported on first use.

    A backend that `finds_overlap` points to the rows in conflict when there is no hard margin. For
    the others that question is settled first. One that takes no `kernels` is given a factor of the
    kernel matrix as its rows. An `outside` one is another library's, and takes `options`.
    """

    name: str
    module: str
    needs: tuple[Need, ...] = ()
    finds_overlap: bool = False
    kernels: bool = False
    outside: bool = False
    arguments: tuple[str, ...] = ()

    def obstacle(self, program: Program) -> str | None:
        return next((need.otherwise for need in self.needs if not need.met_by(program)), None)

    def stages(self, program: Program) -> Iterator[Stage]:
        """What to try in turn, until the certificate decides. A named backend has one stage."""
        as_it_is = program.explicit or self.kernels
        yield Stage(choose_frame(program) if as_it_is else factored(program), self._solve)

    def _solve(self, program: Program, run: Run) -> Iterator[Candidate]:
        return import_module(self.module).solve(program, run, *self.arguments)
