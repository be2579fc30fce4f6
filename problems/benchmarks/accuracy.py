"""Held-out accuracy of the search and its peers, with every choice made inside each of five folds.

python -m problems.benchmarks.accuracy [--catalogues FOLDER] [--only WORD ...] [--times]
    [--shuffles COUNT]

The folder holds the files that problems/benchmarks/catalogues.py names. With --times it times one
search of each whole table against a grid search of the trees.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from problems.benchmarks.catalogues import READERS, catalogue
from problems.benchmarks.measuring import duration, heading, once, row
from problems.benchmarks.tables import keel_table, real_table
from problems.benchmarks.workloads import remeasured
from svmqp import Gaussians
from svmqp.estimators import Deconvolver, SVMClassifierCV

MOST_ROWS = 4_000
TREE_GRID = {"learning_rate": [0.03, 0.1, 0.3], "max_leaf_nodes": [15, 31]}


class MixtureForEachClass(ClassifierMixin, BaseEstimator):
    """A deconvolved mixture of four Gaussians for each class, and Bayes' rule. It takes no gaps."""

    def fit(self, data, y):
        self.classes_, self.counts_ = np.unique(y, return_counts=True)
        fit = partial(Deconvolver, n_components=4, max_iter=20)
        self.populations_ = [fit().fit(data[y == label]) for label in self.classes_]
        return self

    def predict_proba(self, data):
        logs = [log_density(population, data) for population in self.populations_]
        return softmax(np.transpose(logs) + np.log(self.counts_), axis=1)

    def predict(self, data):
        return self.classes_[self.predict_proba(data).argmax(axis=1)]


def log_density(population, data):
    """Of each measured row, up to a constant."""
    covariances = population.covariances_[:, None] + data.covariances()
    offsets = (data.mean - population.means_[:, None])[..., None]
    squares = (offsets * np.linalg.solve(covariances, offsets)).sum(axis=(2, 3))
    logs = -(squares + np.linalg.slogdet(covariances)[1]) / 2
    return logsumexp(logs, axis=0, b=population.weights_[:, None])


def values_and_errors(data):
    errors = np.where(np.isnan(data.mean), np.nan, data.std)
    return np.hstack([data.mean, errors[:, data.std.any(axis=0)]])


def given_the_errors(model):
    return make_pipeline(FunctionTransformer(values_and_errors), model)


def shortened(X, y):
    rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
    return X[rows], y[rows]


def with_new_errors(load):
    X, y = shortened(*load())
    values, errors = remeasured(X)
    return Gaussians(values, std=errors), y


def without_errors(name):
    X, y = shortened(*keel_table(name))
    return Gaussians(X), y


def wdbc_with_its_errors():
    X, y = load_breast_cancer(return_X_y=True)
    return Gaussians(X[:, :10], std=X[:, 10:20]), y


def tables(folder):
    """By name, a function that gives (Gaussians, labels)."""
    found = {name: partial(catalogue, name, folder) for name in READERS if folder}
    found["WDBC, its own errors"] = wdbc_with_its_errors
    for name in ("phoneme", "magic", "spambase", "segment", "vehicle"):
        found[f"{name}, no errors"] = partial(without_errors, name)
    clean = {name: partial(real_table, name) for name in ("penbased", "magic", "phoneme", "letter")}
    clean["WDBC"] = partial(load_breast_cancer, return_X_y=True)
    clean["wine"] = partial(load_wine, return_X_y=True)
    return found | {
        f"{name}, remeasured": partial(with_new_errors, load) for name, load in clean.items()
    }


def held_out(model, data, y, shuffles, notice=lambda fitted: None):
    """The accuracy and the log loss, averaged over the shuffles."""
    right, chances, scores = np.empty(len(y), bool), np.empty((len(y), len(set(y)))), []
    for seed in shuffles:
        for seen, held in StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y):
            notice(model.fit(data[seen], y[seen]))
            right[held] = model.predict(data[held]) == y[held]
            chances[held] = model.predict_proba(data[held])
        scores.append((right.mean(), log_loss(y, chances)))
    return np.mean(scores, axis=0)


def accuracies(name, data, y, shuffles):
    winners, judged = Counter(), partial(held_out, data=data, y=y, shuffles=shuffles)

    def notice(search):
        winners[search.cv_results_["candidate"][search.best_index_]] += 1

    plain = SVMClassifierCV(kernel="linear", deconvolve=False, noise_scales=[0])
    trees = judged(given_the_errors(HistGradientBoostingClassifier(random_state=0)))
    ours = judged(SVMClassifierCV(), notice=notice)
    mixture = f"{judged(MixtureForEachClass())[0]:.3f}" if "remeasured" in name else ""
    scores = f"{judged(plain)[0]:.3f}", f"{trees[0]:.3f}", mixture, f"{ours[0]:.3f}"
    return *scores, f"{trees[1]:.3f}, {ours[1]:.3f}", winners.most_common(1)[0][0]


def times(name, data, y):
    grid = given_the_errors(GridSearchCV(HistGradientBoostingClassifier(random_state=0), TREE_GRID))
    theirs, ours = once(grid.fit, data, y), once(SVMClassifierCV().fit, data, y)
    return duration(theirs), duration(ours), f"{theirs / ours:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catalogues", type=Path, help="a folder with the catalogues' files")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="tables with one of these in their name"
    )
    parser.add_argument("--times", action="store_true", help="time the search")
    parser.add_argument("--shuffles", type=int, default=1, help="how many times to draw folds")
    options = parser.parse_args()
    shuffles = range(1, options.shuffles + 1)
    measure = times if options.times else partial(accuracies, shuffles=shuffles)
    if options.times:
        SVMClassifierCV().fit(*wdbc_with_its_errors())  # compiles the loops
        heading("Table", "Rows", "Grid of trees", "Search", "Times faster")
    else:
        scores = "Plain SVM", "Trees", "Mixture for each class", "Search"
        heading("Table", "Rows", *scores, "Log loss: trees, search", "Chosen most often")
    for name, load in tables(options.catalogues).items():
        if any(word in name for word in options.only):
            data, y = load()
            row(name, f"{len(y):,}", *measure(name, data, y))


if __name__ == "__main__":
    main()
