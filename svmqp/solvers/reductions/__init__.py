"""Changes of variables that make a program easier, each with its way back."""

from typing import Protocol

from svmqp.program import Program
from svmqp.proof.candidate import Candidate


class Reduction(Protocol):
    def program(self, program: Program) -> Program:
        """The program in the new variables."""

    def enter(self, point: Candidate) -> Candidate:
        """A warm start in the new variables."""

    def leave(self, point: Candidate) -> Candidate:
        """A backend's candidate in the old ones."""
