from itertools import count

import numpy as np
import pytest

import svmqp
from tests.oracles.known_answers import COURSE, XOR

pytestmark = pytest.mark.filterwarnings("error")

SOFT = svmqp.SoftMargin(*COURSE, C=10)  # its optimum is 1, at w = (1, -1) and b = -1


def giving(answer):
    return svmqp.Backend("mine", lambda problem: answer)


def closing_in(problem):
    """It never ends, and it changes one array in place."""
    w = np.empty(2)
    for k in count(1):
        w[:] = np.array([1, -1]) * (1 + 1 / k)
        yield w, -(1 + 1 / k)


def test_a_right_answer_is_optimal():
    solution = svmqp.solve(SOFT, giving(([1, -1], -1)))
    assert (solution.status, solution.stats.backend) == ("optimal", "mine")


def test_a_near_answer_gets_no_polish():
    with pytest.warns(svmqp.ConvergenceWarning, match="mine ended at a gap of 0.002"):
        solution = svmqp.solve(SOFT, giving(([1.001, -1.001], -1.001)))
    assert [*solution.w, solution.b] == [1.001, -1.001, -1.001]
    assert solution.certificate.gap == pytest.approx(1 - 1.001**-2, rel=1e-5)


def test_iterates_are_taken_until_one_is_within_tol():
    seen, backend = [], svmqp.Backend("mine", closing_in)
    solution = svmqp.solve(SOFT, backend, tol=0.1, callback=seen.append)
    assert solution.stats.iterations == 19  # the first k with 1 - (1 + 1/k)⁻² ≤ 0.1
    assert (seen[0].iteration, seen[0].w.tolist(), seen[0].gap) == (1, [2, -2], pytest.approx(0.75))
    with pytest.warns(svmqp.ConvergenceWarning, match="max_iter=501"):
        assert svmqp.solve(SOFT, backend, max_iter=501).w[0] == 1 + 1 / 501


def test_an_answer_that_breaks_the_bounds_is_not_mended():
    problem = svmqp.SoftMargin(*COURSE, bounds=(0, None))
    with pytest.warns(svmqp.ConvergenceWarning, match="meets the constraints"):
        assert svmqp.solve(problem, giving(([1, -1], -1))).objective == np.inf


@pytest.mark.parametrize(
    "answer", [None, "ab", ([1], 0), ([np.nan, 0], 0), ([1, 0], "b"), ([1, 0], 0, 0), iter([])]
)
def test_rubbish_gets_a_row(answer):
    comparison = svmqp.compare(SOFT, ["auto", giving(answer)])
    assert comparison.to_frame().status.tolist() == ["optimal", "failed"]
    assert "mine failed: InputError: The backend mine" in str(comparison)


def test_an_error_reaches_the_caller_of_solve_and_a_row_of_compare():
    backend = svmqp.Backend("mine", lambda problem: 1 / 0)
    assert "ZeroDivisionError" in svmqp.compare(SOFT, backend).failures["mine"]
    with pytest.raises(ZeroDivisionError):
        svmqp.solve(SOFT, backend)


def test_hard_margins():
    wider = svmqp.compare(svmqp.HardMargin(*COURSE), giving(([2, -2], -1))).best
    assert (wider.status, wider.objective) == ("inaccurate", pytest.approx(4))
    assert svmqp.solve(svmqp.HardMargin(*XOR), giving(([1, 1], 0))).status == "infeasible"


def test_it_follows_a_path_and_needs_a_name_of_its_own():
    exact = giving(([1, -1], -1))
    assert [each.status for each in svmqp.path(SOFT, C=[2, 4], backend=exact)] == ["optimal"] * 2
    with pytest.raises(svmqp.InputError, match="Two backends are named 'mine'"):
        svmqp.compare(SOFT, [exact, giving(None)])
    with pytest.raises(svmqp.InputError, match="a name, and a function"):
        svmqp.Backend(closing_in, "mine")
