import io
import re
from contextlib import redirect_stdout
from dataclasses import replace
from xml.etree import ElementTree

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp

import svmqp
from problems.benchmarks.workloads import tall
from tests.oracles.known_answers import COURSE, XOR

FOUR_POINTS = svmqp.HardMargin(*COURSE)


def words(thing):
    return [line.split() for line in str(thing).splitlines()]


def test_a_qp_prints_as_labelled_matrices():
    assert str(FOUR_POINTS.qp()).endswith("""
Q   b  w1  w2    p
b   0   0   0    0
w1  0   1   0    0
w2  0   0   1    0

A          b  w1  w2     c
sample 1  -1   0   0  ≥  1
sample 2  -1  -2  -2  ≥  1
sample 3   1   2   0  ≥  1
sample 4   1   3   0  ≥  1""")
    soft = words(svmqp.SoftMargin(*COURSE).qp())
    assert ["A", "b", "w1", "w2", "ξ1", "ξ2", "ξ3", "ξ4", "c"] in soft


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_every_form_prints_on_a_narrow_stdout(noisy, encoding):
    soft = svmqp.SoftMargin(noisy[0], np.where(noisy[1] > 0, "雨", "dry"), lam=0.1)
    solution = svmqp.solve(soft)
    forms = [soft, soft.qp(), soft.dual_qp(), solution, solution.certificate, solution.kkt()]
    forms += [svmqp.ExpectedHinge(*noisy, kernel=svmqp.Kernel.rbf()), svmqp.compare(soft, "newton")]
    forms += [svmqp.ChanceConstrained(*noisy, bounds=(0, None)), solution.model]
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)):
        print(*forms[:-1])
        spelled = [str(form) for form in forms]
    assert ["sample", "30"] in [line[:2] for line in words(spelled[1])] and ">=" in spelled[1]
    assert len({len(line) for line in spelled[1].split("\n\n")[-1].splitlines()}) == 1
    assert "lambda = 0.1" in spelled[0] and r"\u96e8" in spelled[5]
    assert "\\" not in "".join(spelled[:5] + spelled[6:-1])


def test_a_large_qp_is_elided():
    qp = svmqp.SoftMargin(sp.eye_array(50_000), np.arange(50_000) % 2).qp()
    assert len(words(qp)) < 40 and "sample 50000" in str(qp) and "⋱" in str(qp)
    assert len(qp._repr_latex_()) < 4000


def test_latex_is_ascii_with_matching_braces_and_columns(noisy):
    soft = svmqp.SoftMargin(COURSE[0] * 1e-7, COURSE[1], lam=1e-9)
    chance = svmqp.ChanceConstrained(*noisy, bounds=(0, None))
    for thing in (soft, soft.qp(), soft.dual_qp(), chance, svmqp.ExpectedHinge(*noisy)):
        source = thing._repr_latex_()
        assert source.isascii() and source.count("{") == source.count("}")
        for columns, body in re.findall(r"\\begin\{array\}\{([lrc|]{2,})\}(.*?)\\end", source):
            assert {row.count("&") + 1 for row in body.split(r"\\")} == {
                len(columns.replace("|", ""))
            }
    assert r"2{\times}10^{-7}" in soft.qp()._repr_latex_()


def test_a_kernels_name_stays_text_in_latex():
    def dot(A, B):
        return A @ B.T

    dot.__name__ = r"my_dot}$\bad"
    source = svmqp.SoftMargin(*COURSE, kernel=svmqp.Kernel(dot))._repr_latex_()
    assert r"Kernel(my}\_\text{dot   bad)}" in source


def test_a_problem_shows_the_form_that_was_stated(noisy):
    assert "½‖w‖² + C ∑ max(0, mᵢ)" in str(svmqp.SoftMargin(*noisy, C=2))
    shown = str(svmqp.ChanceConstrained(*noisy, 0.8, "chebyshev", lam=0.1, bounds=(0, None)))
    assert "½λ‖w‖² + ∑ max(0, mᵢ + κsᵢ) / n" in shown
    assert "0 ≤ w ≤ ∞" in shown and "λ = 0.1,  κ = 2" in shown


def test_a_solution_and_its_certificate():
    solution = svmqp.solve(FOUR_POINTS)
    for line in (["status", "optimal"], ["w", "[1,", "-1]"], ["margin", "0.707107"]):
        assert line in words(solution)
    assert ["lower", "1"] in words(solution.certificate)
    refusal = svmqp.solve(svmqp.HardMargin(*XOR))
    assert "infeasible" in str(refusal) and "SoftMargin" in str(refusal)
    assert "[0.5, 0.5, 0.5, 0.5]" in str(refusal.certificate)
    assert "Kernel.rbf" in str(svmqp.solve(svmqp.HardMargin(*XOR, kernel=svmqp.Kernel.rbf())))


def test_a_large_solution_is_short():
    solution = svmqp.solve(svmqp.SoftMargin(*tall(500, 40)))
    assert len(words(solution)) < 12 and len(words(solution.kkt())) < 25
    assert len(solution.kkt().to_frame()) == 500


def test_a_solution_on_dask_prints_without_a_pass():
    solution = svmqp.solve(svmqp.SoftMargin(*map(da.from_array, COURSE)))
    assert "optimal" in str(solution) and "support" not in str(solution)
    with pytest.raises(svmqp.InputError, match="in memory"):
        solution.kkt()


def test_labels_stay_text():
    y = np.repeat(["<b>$x$", "\x1b[31m&"], 2)
    for thing in (
        svmqp.solve(svmqp.HardMargin(XOR[0], y)),
        svmqp.solve(svmqp.HardMargin(COURSE[0], y)).kkt(),
    ):
        assert "\x1b" not in str(thing)
        assert "<b>$x$" in "".join(ElementTree.fromstring(thing._repr_html_()).itertext())


@pytest.mark.parametrize("shift", [0, 1e9])
def test_kkt_of_the_four_points(shift):
    kkt = svmqp.solve(svmqp.HardMargin(COURSE[0] + shift, COURSE[1])).kkt()
    assert kkt.alpha == pytest.approx([0.5, 0.5, 1, 0])
    assert kkt.functional_margin == pytest.approx([1, 1, 1, 2])
    assert not kkt.slack.any()
    assert kkt.role.tolist() == ["on the margin"] * 3 + ["clear"]


@pytest.mark.parametrize("kernel", [None, svmqp.Kernel.rbf()])
def test_kkt_roles_agree_with_the_multipliers(kernel):
    (X, y), weight = tall(200, 3), np.arange(200) % 4
    solution = svmqp.solve(svmqp.SoftMargin(X, y, C=0.5, sample_weight=weight, kernel=kernel))
    kkt, margins = solution.kkt(), y * solution.model.decision_function(X)
    assert kkt.slack == pytest.approx(np.maximum(0, 1 - margins), abs=1e-9)
    assert len(set(kkt.role)) == 5
    assert np.array_equal(kkt.role == "unweighted", weight == 0)
    assert np.array_equal(kkt.role == "misclassified", (margins < 0) & (weight > 0))
    assert not kkt.alpha[kkt.role == "clear"].any()
    capped = np.isin(kkt.role, ["inside the margin", "misclassified"])
    assert kkt.alpha[capped] == pytest.approx(0.5 * weight[capped])


def test_kkt_slacks_add_up_to_the_expected_hinge(noisy):
    solution = svmqp.solve(svmqp.ExpectedHinge(*noisy))
    frame = solution.kkt().to_frame()
    assert solution.w @ solution.w / 2 + frame.slack.sum() == pytest.approx(solution.objective)
    assert frame.index[frame.role != "clear"].tolist() == solution.support.tolist()


def test_an_infeasible_problem_has_no_kkt_table():
    with pytest.raises(svmqp.NotSeparableError):
        svmqp.solve(svmqp.HardMargin(*XOR)).kkt()


def test_a_changed_qp_prints_every_row():
    qp = FOUR_POINTS.qp()
    more = replace(qp, A=np.vstack([qp.A, [0, 1, 0]]), c=[*qp.c, 1.5])
    assert "5 constraints" in str(more)
    assert words(more)[-1] == ["constraint", "5", "0", "1", "0", "≥", "1.5"]
    assert words(replace(qp, A=qp.A[1:], c=qp.c[1:]))[-1][:2] == ["constraint", "3"]
    with pytest.raises(svmqp.InputError, match="a row for each of the 3 entries of c"):
        str(replace(qp, c=qp.c[1:]))
