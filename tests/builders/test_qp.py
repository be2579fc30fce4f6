"""A QP as a problem: built, edited, solved, printed, saved, and turned back into a model."""

from dataclasses import replace

import cvxopt
import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import svmqp
from svmqp import QP, InputError, solve
from svmqp.cli import main

FOUR = svmqp.HardMargin([[0, 0], [2, 2], [2, 0], [3, 0]], [-1, -1, 1, 1])
rng = np.random.default_rng(0)
y = np.repeat([-1, 1], 12)
X = rng.standard_normal((24, 3)) + 0.6 * y[:, None]
APART = X + 2 * y[:, None]
TARGET = X @ [1.0, -2.0, 0.0] + 3 + rng.standard_normal(24)
WEIGHTS = np.append(0, rng.uniform(0.5, 2, 23))
RBF = svmqp.Kernel.rbf(0.5)
FAMILY = {
    "hard": svmqp.HardMargin(APART, y),
    "hard, l1": svmqp.HardMargin(APART, y, penalty="l1"),
    "hard, rbf": svmqp.HardMargin(X, y, kernel=RBF),
    "weighted": svmqp.SoftMargin(X, y, lam=0.1, sample_weight=WEIGHTS),
    "no free support vector": svmqp.SoftMargin(X, y, C=0.001),
    "squared, no b": svmqp.SoftMargin(
        sp.csr_array(X), y, loss="squared_hinge", fit_intercept=False
    ),
    "l1": svmqp.SoftMargin(X, y, penalty="l1"),
    "squared, l1": svmqp.SoftMargin(X, y, penalty="l1", loss="squared_hinge"),
    "a free weight": svmqp.SoftMargin(X, y, penalty_weights=[0, 1, 3]),
    "tube": svmqp.Regression(X, TARGET),
    "tube, rbf": svmqp.Regression(X, TARGET, kernel=RBF, sample_weight=WEIGHTS),
    "huber": svmqp.Regression(X, TARGET, loss=svmqp.Huber(0.5)),
    "lasso": svmqp.Regression(X, TARGET, loss="squared", penalty="l1", lam=0.2),
    "quantile": svmqp.Regression(X, TARGET, loss=svmqp.Quantile(0.3), penalty=None),
    "nu": svmqp.NuMargin(X, y, 0.6),
    "nu, rbf": svmqp.NuMargin(X, y, 0.6, kernel=RBF, sample_weight=WEIGHTS),
    "one class": svmqp.OneClass(X + 4, 0.3),
    "one class, rbf": svmqp.OneClass(X, 0.3, kernel=RBF),
}
LINEAR = {name: each for name, each in FAMILY.items() if each.kernel is None} | {
    "elastic, bounded": svmqp.SoftMargin(X, y, penalty=svmqp.ElasticNet(0.5), bounds=(0, 0.3))
}
INFEASIBLE = QP(np.eye(2), [0, 0], [[1, 1], [-1, -1]], [1, 0])
UNBOUNDED = QP(np.diag([1, 0]), [0, -1], [[1, 1]], [1])
# Maros and Mészáros's example, whose minimum is 8.371875 at (0.7625, 0.475).
EXAMPLE = """\
NAME          QPexample
ROWS
 N  obj
 G  r1
 L  r2
COLUMNS
    c1        r1                 2.0   r2                -1.0
    c1        obj                1.5
    c2        r1                 1.0   r2                 2.0
    c2        obj               -2.0
RHS
    rhs1      obj               -4.0
    rhs1      r1                 2.0   r2                 6.0
BOUNDS
 UP bnd1      c1                20.0
QUADOBJ
    c1        c1                 8.0
    c1        c2                 2.0
    c2        c2                10.0
ENDATA
"""


def as_cvxopt(values):
    return cvxopt.matrix(np.array(values, float))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "kind", [list, np.matrix, sp.coo_matrix, as_cvxopt, lambda v: cvxopt.sparse(as_cvxopt(v))]
)
def test_any_kind_of_matrix_is_taken_and_can_be_edited(kind):
    qp = QP(kind([[2, 0], [0, 2]]), kind([0, 0]), kind([[1, 1]]), kind([1]))
    first = solve(qp)
    qp.c *= 3
    qp.A[0, 1] = 2
    assert_allclose(solve(qp, warm_start=first).u, [0.6, 1.2])
    assert_allclose([*first.u, *first.multipliers[0]], [0.5, 0.5, 1])
    assert not first.kkt().surplus.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Q": [[1, 1], [0, 1]]}, "Q is not symmetric"),
        ({"Q": [[1, 2], [2, 1]]}, "semidefinite"),
        ({"Q": np.eye(3)}, r"Q has shape \(3, 3\)"),
        ({"p": np.eye(2)}, "p must be a vector"),
        ({"c": [1, np.nan]}, "c has NaN at index 1"),
        ({"A": [[1, 1], [np.inf, 0]]}, "A has infinity in row 1, column 0"),
        ({"c": None}, "A has shape"),
        ({"c_eq": [1]}, "A_eq has shape"),
        ({"constant": np.nan}, "constant has NaN"),
    ],
)
def test_a_bad_qp_is_refused_by_name(change, message):
    with pytest.raises(InputError, match=message):
        solve(replace(INFEASIBLE, **change))


def test_a_solution_prints_under_its_own_labels():
    words = " ".join(str(solve(FOUR.qp())).split())
    assert "b -1 w [1, -1]" in words
    assert "sample 3 0 1 active sample 4 1 0 inactive" in words
    assert "multipliers: sample" in str(solve(FAMILY["l1"].qp()))
    assert "α1 below  α1 above" in str(FAMILY["tube"].dual_qp())


@pytest.mark.parametrize("name", LINEAR)
def test_the_primal_and_the_cvxpy_model_give_the_problems_answer(name):
    problem = LINEAR[name]
    native, found = solve(problem), solve(problem.qp())
    assert found.objective == pytest.approx(native.objective, rel=2e-6)
    model = problem.from_qp(found.u)
    assert problem.objective(model.w, model.b) == pytest.approx(native.objective, rel=2e-6)
    assert_allclose(model.w, native.w, atol=2e-3)
    assert solve(problem.to_cvxpy()[0]).objective == pytest.approx(native.objective, rel=2e-6)


@pytest.mark.parametrize("name", FAMILY)
def test_the_dual_gives_the_problems_model(name):
    problem = FAMILY[name]
    native, dual = solve(problem), problem.dual_qp()
    found = solve(dual)
    assert found.objective == pytest.approx(-native.objective, rel=2e-6)
    theirs = cvxopt.solvers.qp(**dual.to_cvxopt(), options={"show_progress": False})["x"]
    for alpha in (found.u, theirs):
        scores = problem.from_dual(alpha).decision_function(X)
        assert_allclose(scores, native.model.decision_function(X), atol=5e-3)


def test_alpha_and_alpha_times_y_are_told_apart():
    problem = FAMILY["hard, rbf"]
    found = solve(problem)
    assert "alpha times y" in svmqp.certify(problem, found.alpha, found.b).note
    assert "alpha times y" not in svmqp.certify(problem, found.alpha * y, found.b).note
    with pytest.raises(InputError, match="not alpha times y"):
        problem.from_dual(found.alpha * y)


def general_qps():
    root, p, A = rng.standard_normal((2, 4)), rng.standard_normal(4), rng.standard_normal((3, 4))
    box = np.vstack([np.eye(4), -np.eye(4), A]), -np.ones(11)
    mixed = FAMILY["weighted"].qp()
    mixed.Q[4:10, 4:10] = np.eye(6)
    return {
        "unconstrained": QP(root.T @ root + np.eye(4), p, constant=7),
        "linear": QP(None, p, *box),
        "singular": QP(root.T @ root, p, *box, np.ones((1, 4)), [1]),
        "an idle variable": QP(np.diag([1.0, 0]), [-1, 0], [[1, 0]], [2]),
        "mixed": mixed,
    }


def by_clarabel(qp):
    qp = qp.checked()
    u = cp.Variable(len(qp.p))
    objective = cp.quad_form(u, cp.psd_wrap(qp.Q)) / 2 + qp.p @ u + qp.constant
    limits = [qp.A @ u >= qp.c] if len(qp.c) else []
    limits += [qp.A_eq @ u == qp.c_eq] if len(qp.c_eq) else []
    return cp.Problem(cp.Minimize(objective), limits).solve("CLARABEL")


@pytest.mark.parametrize("qp", (GENERAL := general_qps()).values(), ids=GENERAL)
def test_outside_solvers_take_any_qp(qp):
    names = ["interior_point", "cvxopt", "cvxpy"]
    assert set(names) <= set(svmqp.backends(qp))
    runs = svmqp.compare(qp, names).to_frame()
    assert list(runs.status) == ["optimal"] * 3
    assert_allclose(runs.objective, by_clarabel(qp), rtol=2e-6, atol=1e-8)


@pytest.mark.parametrize(("qp", "status"), [(INFEASIBLE, "infeasible"), (UNBOUNDED, "unbounded")])
def test_a_qp_without_a_minimum_is_compared(qp, status):
    comparison = svmqp.compare(qp, ["interior_point", "cvxopt", "cvxpy"])
    assert list(comparison.to_frame().status) == [status] * 3
    assert "certificate.witness" in str(comparison)
    assert solve(qp, "cvxopt", warm_start=comparison.solutions["cvxpy"]).status == status


def test_certify_takes_u_and_path_says_what_to_do():
    assert svmqp.certify(FOUR.qp(), [-1, 1, -1]).gap < 1e-9
    assert svmqp.certify(FOUR.qp(), [-2, 2, -2]).gap == pytest.approx(0.75)
    assert svmqp.certify(FOUR.qp(), [0, 0, 0]).upper == np.inf
    with pytest.raises(InputError, match="warm_start"):
        svmqp.path(FOUR.qp(), C=[1, 2])


@pytest.mark.parametrize("name", ["unconstrained", "linear", "singular", "an idle variable"])
def test_a_saved_qp_loads_as_it_was(name, tmp_path):
    GENERAL[name].save(tmp_path / "any.name")
    saved, loaded = GENERAL[name].checked(), QP.load(tmp_path / "any.name").checked()
    for field in ("Q", "p", "A", "c", "A_eq", "c_eq", "constant"):
        pair = [getattr(each, field) for each in (saved, loaded)]
        assert_allclose(*(each.toarray() if sp.issparse(each) else each for each in pair), 1e-14)


def test_an_mps_file_has_bounds_ranges_an_offset_and_a_sense(tmp_path, capsys):
    path = tmp_path / "EXAMPLE.QPS"
    path.write_text(EXAMPLE)
    assert_allclose(solve(QP.load(path)).u, [0.7625, 0.475], rtol=1e-5)
    assert main(["compare", str(path), "--backend", "cvxopt"]) == 0
    assert "8.37187" in capsys.readouterr().out
    # The most of 1.5 c1 - 2 c2 + 4, with 5 ≤ 2 c2 - c1 ≤ 6, is at (20, 12.5).
    linear = EXAMPLE.partition("QUADOBJ")[0].replace("BOUNDS", "RANGES\n    rng r2 1\nBOUNDS")
    for sense in ("OBJSENSE\n    MAX\n", "OBJSENSE MAXIMIZE\n"):
        path.write_text(linear.replace("ROWS", sense + "ROWS") + "ENDATA\n")
        assert solve(QP.load(path)).objective == pytest.approx(-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" UP bnd1", " UI bnd1", "makes c1 an integer"),
        ("c2        r1", "c2        r9", '"r9"'),
        ("ENDATA", "", "not a QP in MPS format"),
        (EXAMPLE, "a,b\n1,2\n", "not a QP in MPS format"),
    ],
)
def test_a_bad_mps_file_is_refused(old, new, message, tmp_path):
    (path := tmp_path / "bad.mps").write_text(EXAMPLE.replace(old, new))
    with pytest.raises(InputError, match=message):
        QP.load(path)
