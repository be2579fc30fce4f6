"""Changes of variables that make a program easier, each with its way back."""

from typing import Protocol

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.run import Run


class Reduction(Protocol):
    def program(self, program: Program) -> Program:
        """The program in the new variables."""

    def enter(self, point: Candidate) -> Candidate:
        """A warm start in the new variables."""

    def leave(self, point: Candidate) -> Candidate:
        """A backend's candidate in the old ones."""


def enter(frame: Reduction, run: Run) -> None:
    """Put the warm start in the backend's variables, and report its iterates in the user's."""
    run.start = run.start and frame.enter(run.start)
    if (report := run.on_iterate) is not None:

        def in_users_units(u: Array) -> None:
            point = frame.leave(Candidate(u[:-1], u[-1]))
            report(np.append(point.w, point.b))

        run.on_iterate = in_users_units
