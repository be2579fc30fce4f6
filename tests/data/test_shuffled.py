"""Dask frames whose rows come in a new order each time, and data that changes between passes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import svmqp
from problems.benchmarks.shuffled import FEATURES, SHUFFLES, problem, table, verdicts

TABLE = table(900, seed=0)
X, Y = TABLE[FEATURES].to_numpy(), TABLE.label.to_numpy(str)


def shuffled(how="set_index"):
    return SHUFFLES[how](dd.from_pandas(TABLE, 3))


def test_the_optimum_is_that_of_the_rows_in_memory():
    assert list(verdicts(3)) == ["right"] * 3


def test_results_for_each_row_line_up_with_the_frame():
    frame, expected = shuffled(), svmqp.solve(problem(svmqp.ExpectedHinge, TABLE))
    data = svmqp.Gaussians(frame[FEATURES], std=frame[["c_err", "b_err", "a_err"]])
    solution = svmqp.solve(svmqp.ExpectedHinge(data, frame.label, sample_weight=frame.weight))
    model = solution.model
    ids, labels, spreads, alpha, support = dask.compute(
        frame.id, model.predict(frame), model.assess(data).spread, solution.alpha, solution.support
    )
    assert not ids.is_monotonic_increasing
    assert_array_equal(labels, model.predict(TABLE)[ids])
    assert_allclose(spreads, model.assess(TABLE).spread[ids])
    assert_allclose(alpha, expected.alpha[ids], atol=0.02)
    assert support[alpha > 0.01].all() and not support.all()
    joined = frame.assign(score=model.decision_function(data))[["id", "score"]].compute()
    assert_allclose(joined.score, model.decision_function(X)[joined.id])


def test_arrays_from_one_run_of_the_shuffle_are_accepted():
    cells = shuffled("shuffle")[[*FEATURES, "group"]].values
    found = svmqp.solve(svmqp.SoftMargin(cells[:, :3], cells[:, 3] > 20))
    expected = svmqp.solve(svmqp.SoftMargin(X, TABLE.group > 20))
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)


def test_what_is_shuffled_apart_is_refused_until_the_frame_is_persisted():
    def arguments(frame):
        yield frame[FEATURES].values, (frame.label == "star").astype(bool).values
        yield frame[FEATURES], frame.label.compute()
        yield frame[FEATURES].compute(), frame.label
        yield frame[FEATURES].compute().pipe(dd.from_pandas, 2, sort=False), frame.label

    for rows, labels in arguments(shuffled()):
        with pytest.raises(svmqp.InputError, match="would not line up"):
            svmqp.SoftMargin(rows, labels)
    expected = svmqp.SoftMargin(X, Y).objective([1, 2, 3])
    for rows, labels in arguments(shuffled().persist()):
        assert svmqp.SoftMargin(rows, labels).objective([1, 2, 3]) == pytest.approx(expected)


@pytest.mark.parametrize("changed", ["mean", "std", "y", "sample_weight"])
@pytest.mark.parametrize("change", ["swap", "cell", "drop"])
def test_data_that_changes_between_passes_is_refused(changed, change):
    given = {"mean": X + 1e3, "std": abs(X), "y": Y.copy(), "sample_weight": 1 + abs(X[:, 0])}
    lazy = {
        name: da.from_delayed(dask.delayed(lambda name=name: given[name])(), a.shape, a.dtype)
        for name, a in given.items()
    }
    data = svmqp.Gaussians(lazy["mean"], std=lazy["std"])
    stated = svmqp.ExpectedHinge(data, lazy["y"], sample_weight=lazy["sample_weight"])
    values, other = given[changed], (Y != Y[0]).argmax()
    if change == "swap":
        values[[0, other]] = values[[other, 0]]
    elif change == "cell":
        values.flat[0] = Y[other] if changed == "y" else values.flat[0] + 1e-3
    else:
        given.update({name: a[:-1] for name, a in given.items()})
    with pytest.raises(svmqp.InputError, match="Partition 0 does not hold the rows"):
        svmqp.solve(stated)


def test_a_change_in_the_last_digit_is_no_change():
    rng = np.random.default_rng(0)
    rows = da.from_array(X, (300, 3)).map_blocks(lambda x: x * (1 + 2e-16 * rng.choice(2, x.shape)))
    assert svmqp.solve(svmqp.SoftMargin(rows, Y)).status == "optimal"


def test_a_regression_on_a_shuffled_frame():
    frame = shuffled("shuffle")
    found, expected = (svmqp.solve(svmqp.Regression(f[["a", "b"]], f.c)) for f in (frame, TABLE))
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)
    ids, alpha = dask.compute(frame.id, found.alpha)
    assert_allclose(alpha, expected.alpha[ids], atol=1e-4)
