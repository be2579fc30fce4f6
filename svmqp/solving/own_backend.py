"""A solver of the user's own, whose answers are judged as they stand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.proof.judge import Judge
from svmqp.solvers import registry
from svmqp.solvers.run import AIM, Run
from svmqp.solving.certification import REFERENCE_TOL, checked_answer, judged
from svmqp.solving.driver import judge_backend
from svmqp.solving.reporting import build_solution
from svmqp.solving.solution import Solution

# Judging can cost more than a step. So a point is judged once the steps have grown by this factor:
# each of the first hundred, and then one in so many that the run is at most 1% too long.
_JUDGING_GROWTH = 1.01


@dataclass(frozen=True)
class Backend:
    """Your own solver, which goes wherever a backend's name goes.

    `function(problem)` returns (w, b), or yields one such pair for each iteration. The pairs are
    judged as `certify` judges them, and that takes none of the solver's time. The run ends at a
    pair that is within `tol`, or at a limit. The best pair is the solution, with no polish.
    The function is given no warm start.
    """

    name: str
    function: Callable[[Problem], Any]
    outside: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or not callable(self.function):
            raise InputError("Backend takes a name, and a function(problem) that gives (w, b).")

    def solve(self, problem: Problem, run: Run) -> Solution:
        program = problem.program
        judge = Judge(program, run.tol)
        run.backend = self.name
        with run.off_the_clock():
            aside = Run(min(REFERENCE_TOL, AIM * run.tol))
            reference = judge_backend(program, registry.choose(program, "auto"), aside)
        if reference.overlap is not None:
            return build_solution(problem, reference, run)

        def examine(w: Array, b: float) -> None:
            found = judged(program, w, b, reference)
            if judge.best is None or found.gap <= judge.best.gap:
                judge.best = found
            run.log(judge.best.gap, certified=True)

        next_judged = 0.0
        pending = None
        answers = self.function(problem)
        for answer in answers if isinstance(answers, Iterator) else [answers]:
            with run.off_the_clock():
                run.count(self.name)
                pending = w, b = self._checked(problem, answer)
                if run.iterations >= next_judged:
                    examine(w, b)
                    next_judged = np.floor(_JUDGING_GROWTH * run.iterations)
                    pending = None
                if run.on_iterate is not None:
                    run.on_iterate(np.append(w, b))
            if judge.optimal or run.exhausted:
                break
        with run.off_the_clock():
            if pending is not None:
                examine(*pending)
        if judge.best is None:
            raise InputError(f"The backend {self.name} yielded no (w, b).")
        return self._solution(problem, judge, run)

    def _checked(self, problem: Problem, answer: Any) -> tuple[Array, float]:
        try:
            if not isinstance(answer, tuple | list) or len(answer) != 2:
                raise InputError(f"it gave a {type(answer).__name__}.")
            return checked_answer(problem, *answer)
        except InputError as error:
            raise InputError(f"The backend {self.name} must give a pair (w, b): {error}") from None

    def _solution(self, problem: Problem, judge: Judge, run: Run) -> Solution:
        """The advice that suits svmqp's own backends is of no use for this one."""
        solution = build_solution(problem, judge, run)
        gap = solution.certificate.gap
        if judge.optimal or (run.exhausted and gap < np.inf):
            return solution
        fault = f"ended at a gap of {gap:.2g}, above tol={run.tol:g}"
        if gap == np.inf:
            unmet = "separates the classes" if problem.program.hard else "meets the constraints"
            fault = f"gave no point of finite objective that {unmet}"
        return replace(solution, summary=f"{self.name} {fault}.")
