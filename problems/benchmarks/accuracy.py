"""Do error bars raise held-out accuracy? Mean ± standard error over repeated 70/30 splits.

python -m problems.benchmarks.accuracy [--repeats 10] [--only WORD] [--kepler koi_cumulative.csv]
"""

import argparse
import warnings
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
from mlxtend.data import autompg_data
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from problems.benchmarks.workloads import remeasured
from svmqp import Gaussians
from svmqp.estimators import Deconvolver, GaussianScaler, SVMClassifier, SVMClassifierCV


def with_new_errors(X, y, seed):
    values, errors = remeasured(X, seed)
    return Gaussians(values, std=errors), y


def digits_3_and_8():
    X, y = load_digits(return_X_y=True)
    X, y = X[np.isin(y, (3, 8))], y[np.isin(y, (3, 8))]
    return X[:, X.std(axis=0) > 0], y


def car_origins():
    X, mpg = autompg_data()
    return np.column_stack([X[:, :6], mpg]), X[:, 6].astype(int)


def wdbc_with_its_errors(seed):
    X, y = load_breast_cancer(return_X_y=True)
    return Gaussians(X[:, :10], std=X[:, 10:20]), y


def kepler(path, seed):
    """Confirmed planets against false positives, on the columns that have error columns."""
    frame = pd.read_csv(path, comment="#").query("koi_disposition != 'CANDIDATE'")
    with warnings.catch_warnings(action="ignore"):  # it counts the missing errors
        data = Gaussians.from_frame(frame, [c for c in frame if f"{c}_err1" in frame])
    return data, frame["koi_disposition"].to_numpy(str)


def tables(kepler_path):
    """By name, a function from a seed to (Gaussians, labels)."""
    clean = {
        "WDBC": load_breast_cancer(return_X_y=True),
        "wine": load_wine(return_X_y=True),
        "iris": load_iris(return_X_y=True),
        "digits 3 and 8": digits_3_and_8(),
        "Auto MPG origin": car_origins(),
    }
    found = {f"{name}, remeasured": partial(with_new_errors, *Xy) for name, Xy in clean.items()}
    found["WDBC, its own errors"] = wdbc_with_its_errors
    return found | ({"Kepler, its own errors": partial(kepler, kepler_path)} if kepler_path else {})


def values_and_errors(data):
    return np.column_stack([data.mean, *map(data.spread, np.eye(data.shape[1]))])


def tuned_svm(*first):
    """Scaled, with its gaps filled and its C chosen from the same values as SVMClassifierCV's."""
    search = GridSearchCV(SVMClassifier(), {"C": SVMClassifierCV().Cs})
    return make_pipeline(*first, GaussianScaler(), Deconvolver(gaps_only=True), search)


METHODS = {
    "Plain SVM": tuned_svm(FunctionTransformer(attrgetter("mean"))),
    "Expected hinge": tuned_svm(),
    "Boosted trees, given the errors": make_pipeline(
        FunctionTransformer(values_and_errors), HistGradientBoostingClassifier(random_state=0)
    ),
    "`SVMClassifierCV`": SVMClassifierCV(),
    "Deconvolved RBF": SVMClassifierCV(kernel="rbf", deconvolve=True, noise_scales=[0]),
}


def accuracies(table, seed):
    data, y = table(seed)
    seen, held, y_seen, y_held = train_test_split(
        data, y, test_size=0.3, stratify=y, random_state=seed
    )
    return [method.fit(seen, y_seen).score(held, y_held) for method in METHODS.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10, help="splits of each table")
    parser.add_argument("--only", default="", help="keep the tables with this in their name")
    parser.add_argument("--kepler", type=Path, help="the NASA Exoplanet Archive's KOI table")
    options = parser.parse_args()
    print("| Table |", " | ".join(METHODS), "|\n|" + " --- |" * (len(METHODS) + 1))
    for name, table in tables(options.kepler).items():
        if options.only in name:
            runs = pd.DataFrame(accuracies(table, seed) for seed in range(options.repeats))
            cells = map("{:.3f} ± {:.3f}".format, runs.mean(), runs.sem())
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
