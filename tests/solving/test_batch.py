"""Related problems on shared rows give what each gives on its own."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.svm import SVC

import svmqp
from svmqp import ExpectedHinge, Gaussians, HardMargin, Kernel, Model, Regression, SoftMargin
from svmqp.proof.many import Costs, Scored, Segments, bracket_many
from svmqp.solving.batch import InfeasibleTaskError, Tasks, solve_batch

X, MEMBER = make_blobs(120, 3, centers=4, cluster_std=4, random_state=0)
X = X / 4
TARGET = np.sin(X[:, 0]) + X[:, 1] / 2
WEIGHT = np.arange(120) % 4 / 2
KERNELS = {
    "linear": None,
    "rbf": Kernel.rbf(0.5),
    "poly": Kernel.polynomial(2, 0.3, 1),
    "function": Kernel(laplacian_kernel),
}


def scores(batch, rows):
    w, b, steps = batch.planes()
    return Model(w, b, np.arange(len(batch)), steps=steps, multi_class="ovr").scores(rows)


def statuses(batch):
    return [batch.report(k).status for k in range(len(batch))]


def joined(*parts):
    starts = np.cumsum(np.concatenate([[0], *(part.sizes for part in parts)]))
    columns = zip(*((part.rows, part.y, part.weight) for part in parts), strict=True)
    return Tasks(starts, *map(np.concatenate, columns))


def assert_as_singly(batch, build, data, tasks, name, values, keywords):
    assert statuses(batch) == ["optimal"] * len(tasks) * len(values)
    for k, found in enumerate(scores(batch, data).T):
        rows, y, weight = tasks.one(k // len(values))
        strength = {name: values[k % len(values)]}
        problem = build(data[rows], y, sample_weight=weight, **strength, **keywords)
        alone, proof = svmqp.solve(problem, tol=1e-8), batch.report(k).certificate
        assert proof.lower <= alone.certificate.upper and alone.certificate.lower <= proof.upper
        assert proof.gap == batch.gap[k] <= 1e-6
        assert proof.lower <= batch.objective[k] <= proof.upper
        assert batch.lengths[k] == pytest.approx(1 / alone.margin, rel=1e-2)
        assert np.ptp(found - alone.model.decision_function(data)) < 2e-2
        if problem.program.samples.exact:
            own = batch.w[k] if batch.w is not None else batch.coefficients[[k]].toarray()[0, rows]
            assert problem.objective(own, batch.b[k]) == pytest.approx(batch.objective[k], 1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "keywords", [{}, {"fit_intercept": False}, {"loss": "squared_hinge"}], ids=str
)
def test_classes_folds_and_values_are_proved_together(kernel, keywords):
    fold = np.where(np.arange(120) % 3 > 0, MEMBER % 2, -1)
    tasks = joined(Tasks.one_against_one(MEMBER % 3, WEIGHT), Tasks.one_against_one(fold))
    keywords, data = keywords | {"kernel": KERNELS[kernel]}, Gaussians(X)
    batch = solve_batch(SoftMargin, data, tasks, [3, 0.1], keywords)
    assert not batch.reports
    assert_as_singly(batch, SoftMargin, data, tasks, "C", [3, 0.1], keywords)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("loss", [None, svmqp.Quantile(0.8), svmqp.Huber(0.2)], ids=str)
def test_regressions_are_proved_together(kernel, loss):
    tasks = joined(*(Tasks.regression(TARGET, WEIGHT * (np.arange(120) % 2 == k)) for k in (0, 1)))
    keywords, data = {"kernel": KERNELS[kernel], "loss": loss}, Gaussians(X)
    batch = solve_batch(Regression, data, tasks, keywords=keywords, lams=[0.01, 0.1])
    assert not batch.reports
    assert_as_singly(batch, Regression, data, tasks, "lam", [0.01, 0.1], keywords)


@pytest.mark.parametrize(
    ("build", "keywords"),
    [
        (SoftMargin, {"penalty": "l1"}),
        (SoftMargin, {"bounds": (0, None)}),
        (ExpectedHinge, {}),
        (ExpectedHinge, {"kernel": Kernel.rbf(0.5, landmarks=10)}),
    ],
    ids=str,
)
def test_other_problems_are_solved_singly(build, keywords):
    tasks, data = Tasks.one_against_rest(MEMBER % 3), Gaussians(X, std=0.2)
    batch = solve_batch(build, data, tasks, [2, 1], keywords)
    assert len(batch.reports) == 6
    assert_as_singly(batch, build, data, tasks, "C", [2, 1], keywords)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("most_terms", [60, 1000])
def test_both_ways_make_one_model_that_is_svcs(monkeypatch, store, name, most_terms):
    monkeypatch.setattr("svmqp.solvers.plan.MAX_MEMBERS", most_terms)
    member = np.where(np.arange(120) < 20, 0, MEMBER)
    rows = rbf_kernel(X, X, 0.5) if name == "precomputed" else np.pad(X, [(0, 0), (0, 40)])
    kernel = KERNELS.get(name, Kernel.precomputed())
    tasks, data = Tasks.one_against_one(member), Gaussians(store(rows))
    batch = solve_batch(SoftMargin, data, tasks, [1], {"kernel": kernel})
    assert len(batch.reports) == np.sum(tasks.sizes > most_terms) == 3 * (most_terms == 60)
    peer = SVC(kernel=name, gamma=0.5, tol=1e-7, decision_function_shape="ovo").fit(rows, member)
    kept = pickle.loads(pickle.dumps(batch))
    np.testing.assert_allclose(-scores(kept, data), peer.decision_function(rows), atol=2e-3)
    np.testing.assert_allclose(scores(kept.take([4, 1]), data), scores(batch, data)[:, [4, 1]])
    assert np.unique(batch.coefficients.indices).tolist() == sorted(peer.support_)


def test_a_long_problem_is_proved_together():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1500, 2))
    member = (rows[:, 0] ** 2 + rng.standard_normal(1500) > 1).astype(int)
    tasks, keywords = Tasks.one_against_one(member), {"kernel": Kernel.rbf(0.5)}
    batch = solve_batch(SoftMargin, Gaussians(rows), tasks, [1], keywords)
    alone = svmqp.solve(SoftMargin(rows, member, **keywords))
    assert not batch.reports and batch.objective[0] == pytest.approx(alone.objective, rel=2e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_warm_start_saves_steps_and_a_limit_is_reported(kernel):
    stated = SoftMargin, Gaussians(X), Tasks.one_against_one(MEMBER)
    keywords = {"kernel": KERNELS[kernel]}
    cold = solve_batch(*stated, [1], keywords)
    warm = solve_batch(*stated, [1], keywords, warm_start=cold)
    assert warm.iterations.sum() < cold.iterations.sum() / 2
    cut = solve_batch(*stated, [1], keywords, max_iter=1)
    assert "max_iter" in cut.report(statuses(cut).index("inaccurate")).message


@pytest.mark.parametrize("keywords", [{}, {"penalty": "l1"}], ids=str)
def test_sparse_rows_of_a_million_columns(keywords):
    spread = sp.csr_array((np.ones(3), ([0, 1, 2], [5, 70, 999_999])), (3, 10**6))
    tasks, narrow = Tasks.one_against_one(MEMBER), X * (MEMBER[:, None] > [-1, -1, 1])
    wide = solve_batch(SoftMargin, Gaussians(sp.csr_array(narrow) @ spread), tasks, [1], keywords)
    plain = solve_batch(SoftMargin, Gaussians(narrow), tasks, [1], keywords)
    assert bool(wide.reports) == bool(keywords) and wide.w.nnz <= 17
    np.testing.assert_allclose((wide.w @ spread.T).toarray(), plain.w, atol=2e-3)


def test_a_textbook_example_gets_its_exact_answer():
    rows = Gaussians([[-2, -1], [-1, -1], [-1, -2], [1, 1], [1, 2], [2, 1]])
    batch = solve_batch(SoftMargin, rows, Tasks.one_against_one(np.arange(6) // 3), [1])
    assert batch.coefficients.toarray().tolist() == [[0, -0.25, 0, 0.25, 0, 0]]


def test_an_infeasible_pair_gives_its_rows():
    rows, member = np.array([[9.0], [0], [2], [1]]), np.array([0, 1, 1, 2])
    with pytest.raises(InfeasibleTaskError) as caught:
        solve_batch(HardMargin, Gaussians(rows), Tasks.one_against_one(member))
    assert (caught.value.task, caught.value.rows.tolist()) == (2, [1, 2, 3])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_any_multipliers_give_true_bounds(loss):
    rng, y = np.random.default_rng(0), 2.0 * (MEMBER % 2) - 1
    problem = SoftMargin(X, y, C=0.5, loss=loss)
    best = svmqp.solve(problem, tol=1e-10)
    noise = 10.0 ** rng.uniform(-9, 0, (200, 1)) * rng.standard_normal((200, 120))
    beta = y * best.alpha * (1 + noise)  # unbalanced, and some out of range
    beta[::2] = y * np.clip(y * beta[::2], 0, 0.5)
    dual = Scored(beta, beta @ X @ X.T, np.linalg.norm(X, axis=1), 1e-14, 0.0)
    stretch, b = 1 + np.abs(noise[:, :1]), best.b + noise[:, 1:2]
    costs = Costs(y, np.ones(120), problem.program.caps, problem.program.softness)
    found = bracket_many(Segments(np.array([0, 120])), costs, True, dual, stretch, b)
    reached = [
        problem.objective(t * (c @ X), t * e) for t, c, e in zip(stretch, beta, b, strict=True)
    ]
    assert (found.lower <= best.certificate.upper).all() and (found.upper[:, 0] >= reached).all()
    assert found.lower.max() == pytest.approx(found.upper.min(), rel=1e-6)
