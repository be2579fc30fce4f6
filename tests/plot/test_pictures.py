import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Polygon
from sklearn.datasets import load_iris

import svmqp
from problems.benchmarks.workloads import tall
from svmqp.estimators import GaussianScaler, LinearRelation, SVMClassifier
from svmqp.plot import boundary, convergence, iterates, matrices
from tests.oracles.known_answers import COURSE, XOR

pytestmark = pytest.mark.filterwarnings("error")

FOUR_POINTS = svmqp.solve(svmqp.HardMargin(*COURSE))


def drawn(ax, label):
    """The points of the curve or the scatter that has this name in the legend."""
    (artist,) = (a for a in ax.get_children() if a.get_label() == label)
    return np.asarray(artist.get_xydata() if artist in ax.lines else artist.get_offsets())


def test_the_plane_its_band_its_support_and_a_contrast():
    other, given = svmqp.perceptron(*COURSE), Figure().subplots()
    assert boundary(FOUR_POINTS, other, ax=given) is given
    assert drawn(given, "boundary") @ [1, -1] == pytest.approx(1)
    assert np.abs(drawn(given, "margin") @ [1, -1] - 1) == pytest.approx(1)
    assert drawn(given, "support vectors").tolist() == COURSE[0][:3].tolist()
    assert other.decision_function(drawn(given, "contrast")) == pytest.approx(0, abs=1e-9)


def test_each_ellipse_is_a_contour_of_its_gaussian():
    cov = np.array([[0.5, 0.3], [0.3, 0.25]])
    problem = svmqp.ExpectedHinge(svmqp.Gaussians(COURSE[0], cov=cov), COURSE[1])
    ellipses = boundary(svmqp.solve(problem), sigmas=2).findobj(Ellipse)
    assert len(ellipses) == 4
    for ellipse, mean in zip(ellipses, COURSE[0], strict=True):
        rim = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]]) - mean
        assert np.sum(rim @ np.linalg.inv(cov) * rim, axis=1) == pytest.approx(4)


def test_hulls_and_witness():
    ax = boundary(svmqp.solve(svmqp.HardMargin(*XOR)))
    assert len(ax.findobj(Polygon)) == 2
    assert drawn(ax, "witness") == pytest.approx(0.5)


def test_a_projection_keeps_distances_from_the_plane(noisy):
    data, y = noisy
    solution = svmqp.solve(svmqp.ExpectedHinge(data, y))
    ax = boundary(solution)
    assert "projection of 3 features" in ax.get_xlabel()
    assert drawn(ax, "class 1")[:, 0] == pytest.approx(solution.model.distance(data[y > 0]))


@pytest.mark.parametrize("kind", [svmqp.SoftMargin, svmqp.ExpectedHinge])
def test_a_kernel_is_drawn_as_contours(kind, noisy):
    options = {"C": 10, "kernel": svmqp.Kernel.rbf()}
    solution = svmqp.solve(kind(svmqp.Gaussians(XOR[0], std=0.1), XOR[1], **options))
    curve = drawn(boundary(solution), "boundary")
    assert np.abs(solution.model.decision_function(curve)).max() < 1e-3
    assert len(drawn(boundary(svmqp.solve(kind(*noisy, **options))), "boundary, in this slice"))


def test_many_rows_are_sampled():
    ax = boundary(svmqp.solve(svmqp.SoftMargin(*tall(6000, 2))))
    assert len(drawn(ax, "class 1.0")) < 2000 and "of 6,000 rows drawn" in ax.get_title()


@pytest.mark.parametrize("stretch", [0.6, 1.5, 50])
def test_users_text_stays_text_and_inside_the_figure(stretch):
    X = pd.DataFrame(COURSE[0] * [1, stretch], columns=[r"$\nonesuch$", "b"])
    solution = svmqp.solve(svmqp.HardMargin(X, [r"$\bad$", r"$\bad$", "ok", "ok"]))
    ax = boundary(solution, solution, contrast_label=r"_$\worse$")
    ax.figure.draw_without_rendering()
    assert r"_$\worse$" in [text.get_text().strip() for text in ax.get_legend().get_texts()]
    assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_tightbbox().corners())


def test_convergence_ends_at_the_certified_gap(noisy):
    comparison = svmqp.compare(svmqp.SoftMargin(*noisy), ["newton", "cvxopt"])
    ax = convergence(comparison)
    for name, solution in comparison.solutions.items():
        assert drawn(ax, name)[-1, 1] == solution.certificate.gap
    convergence(svmqp.solve(svmqp.HardMargin(*XOR))).figure.draw_without_rendering()


def test_matrices_show_the_signs():
    qp = FOUR_POINTS.problem.qp()
    shades = [np.sign(image.get_array().filled(0)).squeeze() for image in matrices(qp).images]
    for shade, matrix in zip(shades, (qp.Q, qp.p, qp.A, qp.c), strict=True):
        assert np.array_equal(shade, np.sign(matrix))
    large = matrices(svmqp.SoftMargin(*tall(5000, 3)).qp())
    assert max(image.get_array().size for image in large.images) < 10_000


@pytest.mark.parametrize("draw", [convergence, matrices])
def test_a_problem_is_not_a_thing_to_draw(draw):
    with pytest.raises(svmqp.InputError, match="not a HardMargin"):
        draw(FOUR_POINTS.problem)


def test_rows_go_with_a_model_alone():
    with pytest.raises(svmqp.InputError, match="estimator's model_"):
        boundary(SVMClassifier().fit(*COURSE), *COURSE)
    with pytest.raises(svmqp.InputError, match=r"boundary\(solution.model, X, y\)"):
        boundary(FOUR_POINTS, *COURSE)


def test_the_packages_help_needs_no_matplotlib(monkeypatch):
    assert "plot" in dir(svmqp)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "plot" not in dir(svmqp)


def test_a_problems_bare_rows():
    ax = boundary(FOUR_POINTS.problem)
    assert drawn(ax, "class 1").tolist() == [[2, 0], [3, 0]] and not ax.lines


def test_a_model_among_rows_whose_columns_are_in_another_order():
    X = pd.DataFrame(COURSE[0], columns=["a", "b"])
    model = svmqp.perceptron(X, COURSE[1], textbook=True)
    ax = boundary(model, X[["b", "a"]], [-1, 1, 1, 1])
    assert drawn(ax, "boundary") @ [2, -2] == pytest.approx(1)
    assert ax.get_xlabel() == "a" and "75.0% right" in ax.get_title()
    assert len(drawn(boundary(model, X), "class 1")) == 2
    with pytest.raises(svmqp.InputError, match="y has 7"):
        boundary(model, X, [7, 1, 1, 1])
    with pytest.raises(svmqp.InputError, match=r"boundary\(model, X, y\)"):
        boundary(model)


def test_a_model_of_three_classes():
    X, y = load_iris(return_X_y=True)
    model = SVMClassifier(kernel="linear").fit(X[:, 2:], y).model_
    ax = boundary(model, X[:, 2:], y)
    left, right = (model.predict(drawn(ax, "boundary") + step) for step in (-0.05, 0.05))
    assert (left != right).all() and len(drawn(ax, "class 2")) == 50


@pytest.fixture(scope="module")
def catalogue():
    """Its units differ, a flux has a long tail, some errors are huge, and one row is far out."""
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 600)
    table = pd.DataFrame({"noise": 1e3 * rng.standard_normal(1200)})
    table["index"] = 2 + 0.2 * rng.standard_normal(1200) + 0.4 * y
    table["flux"] = 1e-10 * np.exp(1.5 * rng.standard_normal(1200) - 2 * y)
    errors = table.std().to_numpy() * rng.lognormal(-3, 2, table.shape)
    table.loc[0, "index"] = 9
    return svmqp.Gaussians(table, std=errors), y


def test_a_catalogue_is_drawn_in_its_own_units_within_its_bulk(catalogue):
    data, y = catalogue
    scaler = GaussianScaler().fit(data)
    solution = svmqp.solve(svmqp.SoftMargin(scaler.transform(data), y))
    ax = boundary(solution, table=data, steps=[scaler.step_])
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == ("index", "flux", "log")
    assert 0.8 < ax.get_xlim()[0] < 1.6 and 2.8 < ax.get_xlim()[1] < 3.6
    assert "of 1,200 rows drawn" in ax.get_title() and 12 <= len(ax.findobj(Ellipse)) <= 60
    curve = drawn(ax, "boundary, in this slice")
    raw = np.column_stack([np.full(len(curve), np.median(data.mean[:, 0])), curve])
    assert np.abs(solution.model.decision_function(scaler.transform(raw))).max() < 0.02
    on_top = np.concatenate([marks.get_facecolor()[:1, 0] for marks in ax.collections[:24]])
    assert (np.diff(on_top) != 0).all()  # the classes take turns


def test_features_choose_the_axes(catalogue):
    problem = svmqp.ExpectedHinge(*catalogue)
    assert boundary(problem, features=["noise", 1]).get_ylabel() == "index"
    for features, message in [
        (["noise"], "features must give 2 of the 3"),
        ([0, 0], "features must give 2 of the 3"),
        (["noise", "colour"], "no column 'colour'"),
        ([0, 3], "3 does not choose among 3 features"),
    ]:
        with pytest.raises(svmqp.InputError, match=message):
            boundary(problem, features=features)


def test_columns_of_very_different_sizes_each_fill_their_axis():
    X = COURSE[0] * [1e4, 1e-15]
    assert boundary(svmqp.SoftMargin(X, COURSE[1])).get_ylim()[1] < 3e-15


def test_iterates_are_drawn_in_order():
    updates = []
    svmqp.perceptron(*COURSE, textbook=True, callback=updates.append)
    lines = iterates(FOUR_POINTS.problem, updates).lines
    assert lines[-1].get_xydata() @ [2, -2] == pytest.approx(1)
    assert lines[0].get_xydata()[:, 0] == pytest.approx(0, abs=1e-9)


def test_convergence_against_iterations_gives_each_backend_its_own_mark(noisy):
    comparison = svmqp.compare(svmqp.SoftMargin(*noisy))
    ax = convergence(comparison, against="iterations")
    assert len({line.get_marker() for line in ax.lines[:-1]}) == len(comparison.solutions)
    assert drawn(ax, "cvxopt")[-1, 0] == comparison.solutions["cvxopt"].stats.iterations


@pytest.mark.parametrize("store", [np.asarray, da.from_array])
def test_a_regression_of_one_feature_has_its_line_and_tube(store):
    x, target = np.arange(6.0)[:, None], np.array([1, 3.2, 4.9, 7, 9.3, 11])
    problem = svmqp.Regression(store(x), store(target), loss=svmqp.EpsilonInsensitive(0.25), C=100)
    solution = svmqp.solve(problem)
    ax = boundary(solution)
    assert drawn(ax, "rows").tolist() == np.column_stack([x, target]).tolist()
    ends = drawn(ax, "prediction")
    assert ends[:, 1] == pytest.approx(solution.model.predict(ends[:, :1]))
    (tube,) = (a.get_paths()[0].vertices for a in ax.collections if a.get_label() == "no loss")
    assert np.abs(tube[:, 1] - solution.model.predict(tube[:, :1])) == pytest.approx(0.25)


def test_a_relation_has_its_equation_its_band_and_error_bars_both_ways():
    rng = np.random.default_rng(0)
    x, y_std = rng.normal(size=(40, 1)), np.full(40, 0.3)
    data, y = svmqp.Gaussians(x, std=0.1), rng.normal(2 * x[:, 0] - 5, 0.5)
    fitted = LinearRelation().fit(data, y, y_std=y_std)
    ax = boundary(fitted.model_, data, y, y_std=y_std, y_name="mass", ax=Figure().subplots())
    slope = f"({fitted.coef_[0]:.2f} ± {fitted.coef_std_[0]:.2f})"
    assert ax.get_title().startswith(f"mass = {slope} x1 + (-")
    across, up = (each.get_segments() for each in ax.collections if hasattr(each, "get_segments"))
    assert np.allclose(np.ptp(across, axis=1), [0.2, 0]) and np.allclose(
        np.ptp(up, axis=1), [0, 0.6]
    )
    inside = ax.collections[-1].get_paths()[0].contains_points(np.column_stack([x, y]))
    assert 0.85 <= inside.mean() <= 0.975


def test_a_regression_of_more_features_is_drawn_against_its_predictions(noisy):
    data, target = noisy[0], noisy[0].mean @ [1, 2, 0] + noisy[1]
    solution = svmqp.solve(svmqp.ExpectedRegression(data, target, loss=svmqp.Huber(1)))
    for ax in (boundary(solution), boundary(solution.model, data, target)):
        predicted = solution.model.predict(data)
        assert drawn(ax, "rows") == pytest.approx(np.column_stack([predicted, target]))
    assert boundary(solution, features=1).get_xlabel() == "feature 2"
    assert not boundary(solution.problem).lines


def test_the_conflict_in_a_shuffled_frame_shows_as_hulls():
    table = pd.DataFrame(XOR[0], columns=["a", "b"]).assign(y=XOR[1], key=[3, 0, 2, 1])
    shuffled = dd.from_pandas(table, 2).set_index("key")
    ax = boundary(svmqp.solve(svmqp.HardMargin(shuffled[["a", "b"]], shuffled["y"])))
    assert len(ax.findobj(Polygon)) == 2


def test_a_constant_model_says_so_and_has_no_margin():
    data = svmqp.Gaussians(np.arange(16.0).reshape(8, 2), std=50)
    ax = boundary(svmqp.solve(svmqp.ExpectedHinge(data, ["a"] * 6 + ["b"] * 2)))
    assert "all are predicted a" in ax.get_title() and not ax.lines


def test_only_a_model_that_has_a_margin_is_drawn_with_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    y = X.sum(axis=1) + rng.normal(size=40) > 0
    logistic = svmqp.solve(svmqp.SoftMargin(X, y, loss="logistic")).model.logistic()
    one_class = svmqp.solve(svmqp.OneClass(X + 3, 0.2))
    names = [
        ax.get_legend_handles_labels()[1]
        for ax in (svmqp.plot.boundary(logistic, X, y), svmqp.plot.boundary(one_class))
    ]
    assert names[0] == ["class False", "class True", "boundary", "25% and 75%"]
    assert names[1] == ["class 1", "support vectors", "boundary"]


def test_a_relations_band_covers_the_measured_rows_far_from_their_mean():
    true, noise, scatter = np.random.default_rng(0).standard_normal((3, 1000))
    x, target = true + noise, 2 * true + 0.3 * scatter
    data = svmqp.Gaussians(pd.DataFrame({"x": x}), std=1)
    ax = boundary(LinearRelation().fit(data, target).model_, data, target)
    (band,) = (a for a in ax.collections if "interval" in a.get_label())
    inside = band.get_paths()[0].contains_points(np.column_stack([x, target]))
    assert inside[abs(x) > 1.5].mean() == pytest.approx(0.9, abs=0.05)
