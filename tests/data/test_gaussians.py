"""Every form of covariance against dense arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import svmqp
from svmqp.data.arrays import dense
from svmqp.data.covariance import Factor

N, D = 9, 4
rng = np.random.default_rng(0)
MEAN, W, U = rng.normal(size=(N, D)), rng.normal(size=D), rng.normal(size=D)
CELLS, FACTORS = rng.random((N, D)), rng.normal(size=(N, D, 2))
FULL = FACTORS @ FACTORS.swapaxes(1, 2)
FEW_CELLS = CELLS * (CELLS > 0.5)


def diagonal(variances):
    return np.broadcast_to(variances, (N, D))[:, :, None] * np.eye(D)


# name: (the argument, the dense covariances, the most numbers that may be stored)
FORMS = {
    "exact": ({}, diagonal(0), 1),
    "scalar": ({"std": 0.3}, diagonal(0.09), 1),
    "per feature": ({"var": CELLS[0]}, diagonal(CELLS[0]), D),
    "per row": ({"std": CELLS[:, :1]}, diagonal(CELLS[:, :1] ** 2), N),
    "per cell": ({"std": CELLS}, diagonal(CELLS**2), N * D),
    "variance per cell": ({"var": CELLS}, diagonal(CELLS), N * D),
    "sparse": ({"var": sp.csr_array(FEW_CELLS)}, diagonal(FEW_CELLS), (CELLS > 0.5).sum()),
    "shared full": ({"cov": FULL[0]}, np.tile(FULL[0], (N, 1, 1)), D * D),
    "full": ({"cov": FULL}, FULL, N * D * D),
    "shared factor": ({"factor": FACTORS[0]}, np.tile(FULL[0], (N, 1, 1)), D * 2),
    "factor": ({"factor": FACTORS}, FULL, N * D * 2),
}
each_form = pytest.mark.parametrize("form", FORMS)


def build(form):
    errors, covariances, _ = FORMS[form]
    return svmqp.Gaussians(sp.csr_array(MEAN) if form == "sparse" else MEAN, **errors), covariances


def close(found, expected):
    assert_allclose(np.broadcast_to(dense(found), expected.shape), expected, atol=1e-12)


@each_form
def test_storage_stays_compact(form):
    assert build(form)[0].noise.cells <= FORMS[form][2]


@each_form
def test_products(form):
    data, cov = build(form)
    noise, weights = data.noise, CELLS[:, 0]
    total = np.tensordot(weights, cov, 1)
    close(data.covariances(), cov)
    close(data.spread(W), np.sqrt(cov @ W @ W))
    close(noise.between(W, U), cov @ W @ U)
    close(noise.times(W), cov @ W)
    close(noise.sum(weights), total)
    close(noise.sum_times(weights, W), total @ W)
    close(noise.sum_diagonal(weights), np.diag(total))
    roots = noise.roots().toarray().reshape(1 if noise.shared else N, -1, D)
    close(roots.swapaxes(1, 2) @ roots, cov)


@each_form
@pytest.mark.parametrize("rows", [slice(2, 7), [5, 0, 5], np.arange(N) % 2 == 0, [-1]])
def test_rows_keep_their_errors(form, rows):
    data, cov = build(form)
    for part in (data[rows], data[rows, ...], pickle.loads(pickle.dumps(data))[rows]):
        close(part.mean, MEAN[rows])
        close(part.covariances(), cov[rows])


@each_form
@pytest.mark.parametrize("A", [FACTORS[1].T, W])
def test_affine(form, A):
    data, cov = build(form)
    shift, matrix = float(form != "sparse"), A if A.ndim == 2 else np.diag(A)
    moved = data.affine(A, shift)
    close(moved.mean, MEAN @ matrix.T + shift)
    close(moved.covariances(), matrix @ cov @ matrix.T)


@pytest.mark.parametrize("form", [form for form in FORMS if form != "sparse"])
def test_map_is_first_order(form):
    data, cov = build(form)
    mapped, slope = data.map(np.sin, np.cos), np.cos(MEAN)
    close(mapped.mean, np.sin(MEAN))
    close(mapped.covariances(), slope[:, :, None] * cov * slope[:, None, :])


@each_form
def test_every_form_solves_as_its_dense_covariances_do(form):
    data, cov = build(form)
    y = MEAN[:, 0] > 0
    for kind in (svmqp.ExpectedHinge, svmqp.ChanceConstrained):
        ours, full = (svmqp.solve(kind(X, y)) for X in (data, svmqp.Gaussians(MEAN, cov=cov)))
        assert ours.objective == pytest.approx(full.objective, rel=2e-6)


@pytest.mark.parametrize("cov", [np.zeros((2, 2)), [[1, 1], [1, 1]], [[1, 1], [1, 1 - 4e-16]]])
def test_singular_covariances_are_valid(cov):
    assert svmqp.Gaussians(np.ones((3, 2)), cov=cov).spread([1, -1]).max() < 1e-7


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"std": np.ones(N)}, r"std\[:, None\]"),
        ({"std": np.ones((2, 2))}, "std must have shape"),
        ({"var": -CELLS}, "row 0, column 0.*negative"),
        ({"var": np.where(CELLS == CELLS[3, 1], np.nan, CELLS)}, "NaN in row 3, column 1"),
        ({"std": np.inf}, "infinity"),
        ({"std": 1, "var": 1}, "std and var"),
        ({"cov": np.triu(np.ones((D, D)))}, "not symmetric"),
        ({"cov": FULL - np.eye(D) * (np.arange(N) == 6)[:, None, None]}, "row 6 is not positive"),
        ({"factor": np.ones((D + 1, 2))}, "factor must have shape"),
        ({"std": sp.csr_array(CELLS)}, "needs a sparse mean"),
    ],
)
def test_bad_errors_are_named(errors, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.Gaussians(MEAN, **errors)


def test_a_vector_is_ambiguous_in_a_square_table():
    with pytest.raises(ValueError, match="ambiguous"):
        svmqp.Gaussians(np.eye(3), std=np.ones(3))


def test_converting_to_an_array_is_refused():
    with pytest.raises(ValueError, match="would drop the errors"):
        np.asarray(build("scalar")[0])


def test_labelled_errors_follow_their_names():
    names, turned = list("abcd"), list("cadb")
    mean, std = pd.DataFrame(MEAN, columns=names), pd.DataFrame(CELLS, columns=names)
    for errors, expected in (
        ({"std": std[turned]}, diagonal(CELLS**2)),
        ({"var": std.iloc[0][turned]}, diagonal(CELLS[0])),
        ({"cov": pd.DataFrame(FULL[0], names, names).loc[turned, turned]}, FULL[[0] * N]),
        ({"factor": pd.DataFrame(FACTORS[0], names).loc[turned]}, FULL[[0] * N]),
    ):
        close(svmqp.Gaussians(mean, **errors).covariances(), expected)


@pytest.mark.parametrize("shape", [(7, 3, 2), (7, 120, 1), (7, 40, 3), (1, 12, 12)])
def test_small_and_large_factors_times_a_vector(shape):
    rng = np.random.default_rng(0)
    F, w = rng.normal(size=shape), rng.normal(size=shape[1])
    np.testing.assert_allclose(Factor(F, len(w)).times(w), F @ F.swapaxes(1, 2) @ w, atol=1e-11)
