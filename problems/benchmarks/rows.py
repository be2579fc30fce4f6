"""What it costs to take rows in, to fill their gaps, and to predict them.

python -m problems.benchmarks.rows [building] [populations] [predicting]
"""

import tracemalloc
from functools import partial

import numpy as np
from sklearn.svm import LinearSVC

import svmqp
from problems.benchmarks.measuring import best_of, duration, heading, row, run_parts
from problems.benchmarks.workloads import remeasured, tall, text
from svmqp.estimators import Deconvolver


def seconds(function, *arguments, repeats=5):
    return best_of(repeats, function, *arguments)[0]


def building():
    """A read is one product of the largest array with a vector."""
    X = tall(1_000_000, 50)[0]
    factors = np.random.default_rng(0).standard_normal((100_000, 20, 20))
    cov, std = factors @ factors.mT, np.abs(X)
    heading("Gaussians", "Time", "In reads")
    for name, build, arrays in [
        ("1,000,000 x 50 with errors", partial(svmqp.Gaussians, X, std=std), [X, std]),
        ("the same, `copy=False`", partial(svmqp.Gaussians, X, std=std, copy=False), [X, std]),
        ("100,000 full covariances, d = 20", partial(svmqp.Gaussians, cov[:, 0], cov=cov), [cov]),
    ]:
        tables = [array.reshape(len(array), -1) for array in arrays]
        read = sum(seconds(np.dot, table, np.ones(table.shape[1])) for table in tables)
        row(name, duration(ours := seconds(build)), f"{ours / read:.1f}")


def populations():
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((2000, 20)) @ rng.standard_normal((20, 600))
    wide += np.where(rng.random(wide.shape) < 0.01, np.nan, rng.standard_normal(wide.shape))
    values, errors = remeasured(tall(10_000, 16)[0])
    noisy = svmqp.Gaussians(values, std=errors)
    heading("`Deconvolver.fit_transform`", "Time")
    for name, options, data in [
        ("2,000 x 600 with 1% gaps", {"gaps_only": True}, wide),
        ("10,000 x 16 with heavy errors", {}, noisy),
        ("the same, 4 components", {"n_components": 4}, noisy),
    ]:
        row(name, duration(seconds(Deconvolver(**options).fit_transform, data, repeats=1)))


def predicting():
    rng, (X, _), words = np.random.default_rng(0), tall(200_000, 50), text(20_000, 1_000_000)[0]
    heading("`Model.predict`", "Time", "`LinearSVC` / ours", "Peak memory, MB")
    for name, rows, classes, multi_class in [
        ("200,000 x 50", X, 2, "ovo"),
        ("one row of it", X[:1], 2, "ovo"),
        ("20,000 sparse rows of a million columns, 20 classes", words, 20, "ovr"),
        ("one row of it", words[:1], 20, "ovr"),
        ("50,000 x 10, 100 classes, one against one", X[:50_000, :10].copy(), 100, "ovo"),
    ]:
        planes = classes if multi_class == "ovr" else classes * (classes - 1) // 2
        W, b = rng.standard_normal((planes, rows.shape[1])), rng.standard_normal(planes)
        w, offset = (W[0], b[0]) if classes == 2 else (W, b)
        model = svmqp.Model(w, offset, np.arange(classes), multi_class=multi_class)
        ours, ratio = seconds(model.predict, rows, repeats=20), ""
        if planes <= classes:
            peer = LinearSVC()
            vars(peer).update(coef_=np.asfortranarray(W), intercept_=b, classes_=model.classes)
            ratio = f"{seconds(peer.predict, rows, repeats=20) / ours:.2g}"
        tracemalloc.start()
        model.predict(rows)
        row(name, duration(ours), ratio, f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
        tracemalloc.stop()


if __name__ == "__main__":
    run_parts(building, populations, predicting)
