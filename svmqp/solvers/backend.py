"""What a backend is, and the things that one may need of a program."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module

from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.run import Run

# Factoring a kernel matrix of this side takes well under a second.
_MAX_FACTORED_KERNEL = 1000


@dataclass(frozen=True)
class Need:
    """Something that a backend requires of a program, and how to say that it is missing."""

    met_by: Callable[[Program], bool]
    otherwise: str


IN_MEMORY = Need(lambda p: p.in_memory, "it needs the rows in memory")
USUAL_NORMS = Need(lambda p: p.penalty.norms is not None, "it takes only the built-in penalties")
QUADRATIC = (
    Need(lambda p: p.samples.exact, "it takes only samples without errors"),
    Need(lambda p: p.loss.quadratic is not None, "it takes only the built-in losses"),
    USUAL_NORMS,
)
EXPLICIT = Need(lambda p: p.explicit, "it takes no kernel on exact rows")
GRAM_FITS = Need(
    lambda p: p.explicit or p.samples.shape[1] <= _MAX_FACTORED_KERNEL,
    f"with a kernel it takes at most {_MAX_FACTORED_KERNEL:,} rows",
)


@dataclass(frozen=True)
class Backend:
    """`module` has the generator `solve(program, run, *arguments)`, and is imported on first use.

    A backend that `finds_overlap` points to the rows in conflict when there is no hard margin.
    For the others that question is settled first. One that takes no `kernels` is given a factor of
    the kernel matrix as its rows. An `outside` one is another library's, and takes `options`.
    If none of its candidates is accepted, its `successor` goes on.
    """

    name: str
    module: str
    needs: tuple[Need, ...]
    finds_overlap: bool = False
    arguments: tuple[str, ...] = ()
    kernels: bool = False
    outside: bool = False
    successor: "Backend | None" = None

    def obstacle(self, program: Program) -> str | None:
        return next((need.otherwise for need in self.needs if not need.met_by(program)), None)

    def candidates(self, program: Program, run: Run) -> Iterator[Candidate]:
        yield from import_module(self.module).solve(program, run, *self.arguments)
        if self.successor is not None:
            yield from self.successor.candidates(program, run)
