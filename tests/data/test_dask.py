"""The same certified optimum from partitions as from memory."""

import os
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from astropy.utils.masked import Masked
from dask.callbacks import Callback
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_allclose

import svmqp
from problems.benchmarks.workloads import error_bars, separable, tall
from tests.oracles.verdicts import witness_holds

N = 6000
# Sorted by class and cut unevenly: some partitions hold one class, and one holds nothing.
CHUNKS = (1000, 0, 3, 2997, 2000)
KINDS = [svmqp.SoftMargin, svmqp.HardMargin, svmqp.ExpectedHinge, svmqp.ChanceConstrained]


def lazy(array):
    return da.from_array(array, (CHUNKS, *array.shape[1:]))


def arrays(kind):
    X, y = (separable if kind is svmqp.HardMargin else tall)(N, 4)
    return X[np.argsort(y)], error_bars(X), np.sort(y)


def both_problems(kind):
    X, std, y = arrays(kind)
    return (kind(svmqp.Gaussians(f(X), std=f(std)), f(y)) for f in (lazy, np.asarray))


def assert_same_optimum(on_dask, in_memory):
    solution, expected = svmqp.solve(on_dask), svmqp.solve(in_memory)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(expected.objective, rel=2e-6)
    return solution, expected


@pytest.mark.parametrize("kind", KINDS)
def test_uneven_empty_and_one_class_partitions(kind):
    assert_same_optimum(*both_problems(kind))


def test_per_row_results_stay_lazy():
    solution, expected = assert_same_optimum(*both_problems(svmqp.SoftMargin))
    X = arrays(svmqp.SoftMargin)[0]
    predicted = solution.model.predict(lazy(X))
    assert isinstance(solution.alpha, da.Array) and isinstance(predicted, da.Array)
    np.testing.assert_allclose(solution.alpha.compute(), expected.alpha, atol=1e-6)
    np.testing.assert_array_equal(predicted.compute(), expected.model.predict(X))


def test_a_filtered_frame_of_unknown_length():
    X, std, y = arrays(svmqp.ExpectedHinge)
    table = pd.DataFrame(np.hstack([X, std]), columns=[*"abcd", *(f"{x}_err" for x in "abcd")])
    table = table.assign(kind=np.where(y > 0, "star", "galaxy"), weight=1 + np.arange(N) % 3)
    frames = (frame[frame.a > -1] for frame in (dd.from_pandas(table, npartitions=4), table))
    assert_same_optimum(
        *(
            svmqp.ExpectedHinge(
                svmqp.Gaussians.from_frame(frame, list("abcd")),
                frame.kind,
                sample_weight=frame.weight,
            )
            for frame in frames
        )
    )


@pytest.mark.parametrize("label_partitions", [None, 5])
def test_parquet_files_whose_label_column_dask_would_merge(tmp_path, label_partitions):
    X, y = tall(N, 12)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(y > 0, "star", "galaxy"))
    dd.from_pandas(table, npartitions=14).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    labels = (
        frame.kind.repartition(npartitions=label_partitions) if label_partitions else frame.kind
    )
    for rows in (frame.drop(columns="kind"), svmqp.Gaussians.from_frame(frame)):
        assert_same_optimum(svmqp.SoftMargin(rows, labels), svmqp.SoftMargin(X, y))


def test_labels_in_memory_beside_chunks_of_unknown_size():
    X, y = tall(N, 4)
    names, kept = np.where(y > 0, "yes", "no").astype(object), X[:, 0] > 0
    on_dask = svmqp.SoftMargin(lazy(X)[lazy(kept)], names[kept], bounds=(0, None))
    assert_same_optimum(on_dask, svmqp.SoftMargin(X[kept], names[kept], bounds=(0, None)))


def test_overlapping_classes_get_a_witness():
    X, y = tall(N, 4)
    solution = svmqp.solve(svmqp.HardMargin(lazy(X), lazy(y)))
    assert solution.status == "infeasible"
    assert witness_holds(solution.certificate.witness.compute(), X, y, True)


def test_a_bad_cell_is_located():
    X, y = tall(N, 4)
    X[1001, 2] = np.nan
    with pytest.raises(svmqp.InputError, match="partition 2: X has NaN in row 1, column 2"):
        svmqp.SoftMargin(lazy(X), lazy(y))


@pytest.mark.parametrize("kind", KINDS[:3])
def test_the_passes_are_few(kind):
    passes = []
    with Callback(start=passes.append):
        svmqp.solve(next(both_problems(kind)))
    assert 2 <= len(passes) <= 12


@pytest.mark.parametrize("masked", [np.ma.array, Masked])
def test_masks_in_chunks_are_kept(masked):
    X, y = tall(12, 2)
    hidden = np.arange(12) == 7
    chunked = partial(da.from_array, asarray=False, name=False)
    rows = chunked(masked(X, mask=np.outer(hidden, [False, True])), (5, 1))
    with pytest.raises(svmqp.InputError, match="partition 1: X has NaN in row 2, column 1"):
        svmqp.SoftMargin(rows, y)
    labels = masked(y.astype(int), mask=hidden)
    for given in (labels, chunked(labels, 5), chunked(labels, 3)):
        with pytest.raises(svmqp.InputError, match="partition 1: y has no label in row 2"):
            svmqp.SoftMargin(da.from_array(X, (5, 2)), given)


def test_a_frame_of_mixed_types_is_read_as_in_memory():
    table = pd.DataFrame({"flag": [True, False] * 3, "count": range(6), "name": list("abcdef")})
    table = table.assign(spelled=list("123456"), day=pd.Timestamp(2020, 1, 1), count_err=0.5)
    lazily, expected = map(svmqp.Gaussians.from_frame, (dd.from_pandas(table, 2), table))
    assert lazily.feature_names == expected.feature_names == ("flag", "count", "spelled")
    np.testing.assert_array_equal([lazily.mean, lazily.std], [expected.mean, expected.std])


def test_labels_in_memory_are_copied():
    X, y = tall(12, 2)
    problem, expected = svmqp.SoftMargin(da.from_array(X, 5), y), svmqp.SoftMargin(X, y)
    y *= -1
    assert problem.objective([1, 2]) == pytest.approx(expected.objective([1, 2]))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (svmqp.Regression, {"loss": svmqp.Quantile(0.9), "penalty": "l1", "C": 0.01}),
        (svmqp.ExpectedRegression, {"loss": svmqp.Huber(1.0), "bounds": (0, None)}),
    ],
)
def test_a_regression(kind, options):
    X, std, _ = arrays(svmqp.SoftMargin)
    rng = np.random.default_rng(0)
    target, weight = 1e3 + X @ [1, -1, 0, 2] + rng.standard_t(3, N), rng.integers(3, size=N)
    weight[1000:1003] = 0  # the whole of a partition
    solution, expected = assert_same_optimum(
        *(
            kind(svmqp.Gaussians(f(X), std=f(std)), f(target), sample_weight=f(weight), **options)
            for f in (lazy, np.asarray)
        )
    )
    assert solution.alpha.shape == (N,)
    np.testing.assert_allclose(solution.alpha.compute(), expected.alpha, atol=1e-3)
    target[1001] = np.nan
    with pytest.raises(svmqp.InputError, match="partition 2: target has NaN at index 1"):
        kind(lazy(X), lazy(target))


class DieOnce(WorkerPlugin):
    """The first worker to begin its third task of ours exits on the spot."""

    def __init__(self, mark):
        self.mark, self.begun = mark, 0

    def transition(self, key, start, finish, **_):
        self.begun += finish == "executing" and "svmqp" in str(key)
        if self.begun >= 3 and not self.mark.exists():
            self.mark.touch()
            os._exit(1)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.mark.parametrize("kind", KINDS[:3])
def test_on_a_cluster(client, kind):
    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_run()
    assert_same_optimum(*both_problems(kind))
    assert tasks_run() > before


def test_a_worker_is_killed_during_the_solve(client, tmp_path):
    problems = list(both_problems(svmqp.ExpectedHinge))
    client.register_plugin(DieOnce(tmp_path / "died"))
    assert_same_optimum(*problems)
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize("rows", [slice(3, 20), slice(0, 0), [1, 5, 30], np.arange(40) % 3 > 0, -1])
def test_rows_chosen_on_dask_are_those_chosen_in_memory(rows):
    mean, std = np.random.default_rng(0).random((2, 40, 3))
    chosen = svmqp.Gaussians(da.from_array(mean, (7, 2)), std=da.from_array(std, (11, 3)))[rows]
    mean, std = (np.atleast_2d(each[rows]) for each in (mean, std))
    assert_allclose(chosen.mean.compute(), mean)
    assert_allclose(chosen.spread(np.ones(3)).compute(), np.linalg.norm(std, axis=1))
    assert_allclose(chosen.covariances().compute(), std[:, :, None] ** 2 * np.eye(3))
