"""The kernels themselves, and what is refused."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel, polynomial_kernel, rbf_kernel

from svmqp import Kernel, SoftMargin, SvmqpError, solve
from svmqp.builders.kernels import feature_space
from svmqp.kernels import definiteness
from svmqp.kernels.products import (
    KernelProduct,
    doubled_times,
    kernel_matrix,
    summing_rounding,
)

STORAGE = pytest.mark.parametrize("store", [np.asarray, sp.csr_array])


@STORAGE
@pytest.mark.parametrize("store_right", [np.asarray, sp.csr_array])
def test_values_are_scikit_learns(rng, store, store_right):
    A, B = rng.standard_normal((30, 4)), rng.standard_normal((20, 4))
    pair = store(A), store_right(B)
    assert Kernel.rbf(0.3)(*pair) == pytest.approx(rbf_kernel(A, B, 0.3))
    assert Kernel.polynomial(5, 0.3, 2)(*pair) == pytest.approx(polynomial_kernel(A, B, 5, 0.3, 2))


def test_tiles_and_threads_cover_the_whole_matrix(rng):
    A, B, c = rng.standard_normal((1900, 3)), rng.standard_normal((700, 3)), rng.random((700, 2))
    expected = rbf_kernel(A, B, 0.5)
    np.testing.assert_allclose(kernel_matrix(Kernel.rbf(0.5), A, B), expected, atol=1e-13)
    np.testing.assert_allclose(KernelProduct(Kernel.rbf(0.5), B, c)(A), expected @ c)


@STORAGE
@pytest.mark.parametrize("apart", [5, 30, 1e4, 1e9])
def test_close_points_far_from_the_centre_stay_within_the_stated_rounding(rng, store, apart):
    X = rng.standard_normal((90, 3)) + apart * rng.integers(-1, 2, (90, 1))
    kernel = Kernel.rbf(1.0)
    error = np.abs(kernel(store(X), store(X)) - np.exp(-cdist(X, X, "sqeuclidean"))).max()
    assert error <= kernel.rounding(3, doubled=False)


@STORAGE
@pytest.mark.parametrize("apart", [0, 150, 1e9])
def test_doubled_rbf_values_stay_within_the_stated_rounding(rng, store, apart):
    X, kernel = rng.standard_normal((9, 3)) + apart * rng.integers(-1, 2, (9, 1)), Kernel.rbf(0.25)
    values = kernel.doubled(store(X), store(X))
    with localcontext(prec=60):
        for (i, j), high in np.ndenumerate(values.high):
            square = sum((Decimal(a) - Decimal(b)) ** 2 for a, b in zip(X[i], X[j], strict=True))
            found = Decimal(high) + Decimal(values.low[i, j])
            assert abs(found - (-square / 4).exp()) <= kernel.rounding(3, doubled=True) < 1e-21


@STORAGE
def test_doubled_polynomial_sums_stay_within_the_stated_rounding(rng, store):
    X = rng.standard_normal((300, 2)) * 10.0 ** rng.integers(-3, 4, (300, 2))
    kernel, c = Kernel.polynomial(3, 0.1, 1), rng.standard_normal(300) / np.abs(X).max(axis=1) ** 3
    sums, lengths = doubled_times(kernel, store(X[:4]), store(X), c), np.sqrt(kernel.diagonal(X))
    rounding = kernel.rounding(2, doubled=True) + summing_rounding(300, doubled=True)
    exactly = np.vectorize(Fraction, otypes=[object])
    true = (Fraction(0.1) * exactly(X[:4]) @ exactly(X).T + 1) ** 3 @ exactly(c)
    errors = np.abs(exactly(sums.high) + exactly(sums.low) - true)
    assert (errors <= rounding * lengths[:4] * (np.abs(c) @ lengths)).all() and rounding < 1e-26


@pytest.mark.parametrize("n", [1, 900])
def test_sparse_weights_give_the_dense_product(rng, n):
    A, B = rng.standard_normal((n, 3)), rng.standard_normal((700, 3))
    weights = sp.block_diag([rng.standard_normal((100, 2)) for _ in range(7)], format="csr")
    found = KernelProduct(Kernel.rbf(0.5), B, sp.csr_array(weights))(A)
    np.testing.assert_allclose(found, rbf_kernel(A, B, 0.5) @ weights, atol=1e-12)


@pytest.mark.parametrize("kernel", [Kernel.rbf(3.0), Kernel.polynomial(5, 0.3, 1)], ids=repr)
def test_a_long_tables_compiled_values_stay_within_the_stated_rounding(rng, kernel):
    X, w = rng.standard_normal((2100, 3)) + 1, rng.standard_normal(2100) * (rng.random(2100) < 0.2)
    space, rows = feature_space(kernel, X, np.ones(2100, bool)), rng.permutation(2100)[:600]
    gram, lengths = space.gram(rows), space.lengths
    error = np.abs(gram - kernel.doubled(X[rows], X[rows]).high)
    assert (error <= space.value_rounding(False) * np.outer(lengths[rows], lengths[rows])).all()
    error = np.abs(space.scores(w)[:300] - doubled_times(kernel, X[:300], X, w).high)
    assert (error <= space.rounding(w, False) * lengths[:300] * space.size(w)).all()


def test_a_users_function_may_write_to_its_arguments(moons):
    def scribbling(A, B):
        values = chi2_kernel(A, B)
        A[:], B[:] = -1, -1
        return values

    X, y = moons(60)
    X = np.abs(X)
    plain, written = (solve(SoftMargin(X, y, kernel=Kernel(f))) for f in (chi2_kernel, scribbling))
    assert written.objective == plain.objective and X.min() >= 0
    assert (written.model.decision_function(X) == plain.model.decision_function(X)).all()


@STORAGE
def test_named_gammas(moons, store):
    X, y = moons(40)
    X = np.maximum(X, 0)
    gammas = [SoftMargin(store(X), y, kernel=Kernel.rbf(g)).kernel.gamma for g in ("scale", "auto")]
    assert gammas == pytest.approx([1 / (2 * X.var()), 1 / 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Kernel(lambda A, B: np.tanh(A @ B.T)), "not positive semidefinite"),
        (lambda: Kernel(lambda A, B: -A @ B.T), "not positive semidefinite"),
        (lambda: Kernel(lambda A, B: A @ B.T - 1e-6), "not positive semidefinite"),
        (lambda: Kernel.polynomial(3, 1, -1), "not positive semidefinite"),
        (lambda: Kernel(lambda A, B: A @ B.T + A[:, :1]), "not symmetric"),
        (lambda: Kernel(lambda a, b: np.sum(a * b)), "must return shape"),
        (lambda: Kernel(lambda A, B: A @ B.T * np.nan), "NaN"),
        (lambda: Kernel.polynomial(400, 10, 1), "overflows on row"),
        (lambda: Kernel("rbf"), "takes a function"),
        (lambda: "rbf", r"Kernel.rbf\(\)"),
        (lambda: Kernel.rbf(0), "gamma"),
        (lambda: Kernel.rbf("wide"), "gamma"),
        (lambda: Kernel.polynomial(2.5), "degree"),
        (lambda: Kernel.polynomial(coef0=np.nan), "coef0"),
        (lambda: Kernel.rbf(landmarks=0), "landmarks"),
        (lambda: Kernel.rbf(errors="sampled"), "errors"),
    ],
)
def test_a_bad_kernel_is_refused(moons, make, message):
    with pytest.raises(SvmqpError, match=message):
        SoftMargin(*moons(40), kernel=make())


def test_every_group_of_a_long_table_is_checked(moons, monkeypatch):
    monkeypatch.setattr(definiteness, "MAX_CHECKED_TOGETHER", 10)
    X, y = moons(40)
    for row in (0, 17, 39):
        marked = np.column_stack([X, 10.0 * (np.arange(40) == row)])
        with pytest.raises(SvmqpError, match="not positive semidefinite"):
            SoftMargin(marked, y, kernel=Kernel(lambda A, B: A * [1, 1, -1] @ B.T))


@pytest.mark.parametrize("pair", [(0, 1), (3, 299), (150, 260)])
def test_one_bad_pair_in_a_long_table_is_found(monkeypatch, pair):
    monkeypatch.setattr(definiteness, "MAX_CHECKED_TOGETHER", 10)
    K, rows = np.eye(300), np.arange(300)
    K[pair] = K[pair[::-1]] = 1.01
    looked_up = Kernel(lambda A, B: K[A.astype(int), B.T.astype(int)])
    with pytest.raises(SvmqpError, match="not positive semidefinite"):
        SoftMargin(rows[:, None], rows % 2, kernel=looked_up)


def test_what_needs_w_is_refused(moons):
    X, y = moons(20)
    with pytest.raises(SvmqpError, match="bounds"):
        SoftMargin(X, y, kernel=Kernel.rbf(), bounds=(0, 1))
    problem = SoftMargin(X, y, kernel=Kernel.rbf())
    for request in (problem.qp, problem.to_cvxpy):
        with pytest.raises(SvmqpError, match="dual_qp"):
            request()
