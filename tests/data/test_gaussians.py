"""Every form of covariance against dense arithmetic."""

import pickle

import astropy.units as u
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from astropy.table import MaskedColumn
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


def test_each_way_of_factorising_gives_the_matrices_or_names_the_row():
    F = np.random.default_rng(0).normal(size=(40, D, D)) * [[1e-9], [1], [1e9], [1]]
    F[12, 1], F[25, :, 1:] = 0, 0  # an exact feature, and a singular matrix
    cov, std = F @ F.mT, np.linalg.norm(F, axis=2)
    found = svmqp.Gaussians(np.ones((40, D)), cov=cov).covariances()
    assert (np.abs(found - cov) <= 1e-14 * std[:, :, None] * std[:, None]).all()
    for cell, value, message in [
        ((2, 3), 1e9, "row 37 is not symmetric"),
        ((2, 2), -1e18, "row 37 is not positive"),
        ((0, 1), np.nan, "NaN at index 37, 0, 1"),
        ((0, 1), np.inf, "infinity at index 37, 0, 1"),
        (([0, 1], [1, 0]), np.inf, "infinity at index 37, 0, 1"),
        ((3, 3), np.inf, "infinity at index 37, 3, 3"),
    ]:
        wrong = cov.copy()
        wrong[37, *cell] = value
        with pytest.raises(svmqp.InputError, match=message):
            svmqp.Gaussians(np.ones((40, D)), cov=wrong)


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


@each_form
@pytest.mark.parametrize("columns", [[2, 0], 1, slice(1, 3), W > 0, [3, 3], [-1]])
def test_columns_keep_their_errors(form, columns):
    data, cov = build(form)
    part, kept = data[2:, columns], np.atleast_1d(np.arange(D)[columns])
    close(part.mean, MEAN[2:, kept])
    close(part.covariances(), cov[2:, kept[:, None], kept])


@each_form
def test_std_and_a_frame_that_reads_back(form):
    data, cov = build(form)
    assert data.std.shape == (N, D)
    close(data.std, np.sqrt(np.einsum("nii->ni", cov)))
    again = svmqp.Gaussians.from_frame(data.to_frame())
    close(again.mean, MEAN)
    close(again.covariances(), cov)


def named(wrap=lambda frame: frame):
    mean = pd.DataFrame(np.exp(MEAN), columns=list("ugri"))
    return svmqp.Gaussians(wrap(mean), std=wrap(pd.DataFrame(CELLS)))


@pytest.mark.parametrize("wrap", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)])
def test_names_pass_through_columns_maps_and_colours(wrap):
    logs = named(wrap)[:, ["r", "g", "u"]].map(np.log, np.reciprocal, columns=["g", "r"])
    colour = pd.DataFrame({"g": [1], "r": [-1]}, index=["g-r"])
    for colours in (logs.affine([[-1, 1, 0]], names=["g-r"]), logs.affine(colour)):
        (frame,) = dask.compute(colours.to_frame())
        assert list(frame) == ["g-r", "g-r_err"]
        close(frame["g-r"], MEAN[:, 1] - MEAN[:, 2])
        close(frame["g-r_err"], np.hypot(*(CELLS / np.exp(MEAN))[:, 1:3].T))
    doubled = logs.affine({"u": 2}, shift=pd.Series({"g": 1}))[:, "u"]
    assert doubled.feature_names == ("u",)
    close(np.asarray(doubled.mean), 2 * np.exp(MEAN[:, :1]))
    close(np.asarray(doubled.std), 2 * CELLS[:, :1])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda data: data[:, "z"], "no column 'z'"),
        (lambda data: data[:, 4], "does not choose among 4"),
        (lambda data: data[:, []], "No column"),
        (lambda data: data["u"], r"data\[:, 'u'\]"),
        (lambda data: data.affine(np.eye(D))[:, "u"], "no names"),
        (lambda data: data.affine(np.eye(D), names="x"), "each of 4"),
        (lambda data: data.affine(1, names=["a", "a_err", "b", "c"]).to_frame(), "'a_err'"),
        (lambda data: data.affine(-1).map(np.log, np.reciprocal, "r"), "row 0, column 2.*domain"),
    ],
)
def test_bad_columns_are_named(use, message):
    with pytest.raises(svmqp.InputError, match=message):
        use(named())


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_a_gap_reaches_only_the_outputs_that_use_it(storage):
    data = svmqp.Gaussians(storage([[1, np.nan, 2], [3, 4, 5]]), std=0.1)
    moved = data.affine([[1, 0, -1], [0, 1, -1]])
    np.testing.assert_array_equal(dense(moved.mean), [[-1, np.nan], [-2, -1]])
    np.testing.assert_array_equal(dense(data.affine([1, 0, 2]).mean), [[1, 0, 4], [3, 0, 10]])
    np.testing.assert_array_equal(dense(data.affine(2).mean), [[2, np.nan, 4], [6, 8, 10]])


@pytest.mark.parametrize(
    ("unit", "errors"),
    [
        (u.Jy, {"std": 1000 * CELLS * u.mJy}),
        (u.Jy, {"std": list(1000 * CELLS * u.mJy)}),
        (u.Jy, {"std": CELLS}),
        (u.Jy, {"std": MaskedColumn(1000 * CELLS, unit="mJy")}),
        (u.Jy, {"var": (1000 * CELLS * u.mJy) ** 2}),
        (u.Jy, {"cov": 1e6 * diagonal(CELLS**2) * u.mJy**2}),
        (u.km, {"factor": 1000 * diagonal(CELLS) * u.m}),
        (u.ABmag, {"std": 1000 * CELLS * u.mmag}),
        (u.ABmag, {"std": CELLS * u.ABmag}),
        (u.one, {"std": 100 * CELLS * u.percent}),
    ],
)
def test_errors_take_the_unit_of_their_values(unit, errors):
    data = svmqp.Gaussians(MEAN * unit, **errors)
    close(data.mean, MEAN)
    close(data.std, CELLS)


@pytest.mark.parametrize(
    ("mean", "errors", "message"),
    [
        (MEAN * u.Jy, {"std": 1 * u.m}, "std is in m.*Jy"),
        (MEAN * u.Jy, {"var": 1 * u.Jy}, "var is in Jy"),
        (MEAN, {"std": 1 * u.mJy}, "mean has no unit"),
        ([W * u.Jy, W * u.mJy], {"std": 1}, "rows in Jy and in mJy"),
    ],
)
def test_units_that_do_not_agree_are_refused(mean, errors, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.Gaussians(mean, **errors)
