"""Problems on Dask frames that have been shuffled, judged against the same rows in memory."""

import warnings
from collections import Counter
from itertools import islice, product

import dask.dataframe as dd
import numpy as np
import pandas as pd

import svmqp
from problems.benchmarks.workloads import error_bars, separable, tall

FEATURES, GROUPS = list("abc"), 40
KINDS = (svmqp.SoftMargin, svmqp.ExpectedHinge, svmqp.HardMargin)
# The two objectives are each proved to 1e-6.
TOLERANCE = 2e-6


def _merged(frame):
    groups = pd.DataFrame({"group": range(GROUPS), "site": 0})
    return frame.merge(dd.from_pandas(groups, frame.npartitions), on="group")


SHUFFLES = {
    "set_index": lambda frame: frame.set_index("group"),
    "shuffle": lambda frame: frame.shuffle("group"),
    "merge": _merged,
    "sort_values": lambda frame: frame.sort_values("group"),
}


def table(rows, seed, overlapping=True):
    """Features with errors, a label, a weight, an id, and a key that many rows share."""
    X, y = (tall if overlapping else separable)(rows, len(FEATURES))
    rng = np.random.default_rng(seed)
    columns = FEATURES + [f"{name}_err" for name in FEATURES]
    return pd.DataFrame(np.hstack([X, error_bars(X)]), columns=columns).assign(
        label=np.where(y > 0, "star", "galaxy"),
        weight=rng.integers(1, 4, rows),
        id=range(rows),
        group=rng.integers(GROUPS, size=rows),
    )


def problem(kind, frame):
    if kind is svmqp.HardMargin:
        return kind(frame[FEATURES], frame.label)
    data = svmqp.Gaussians.from_frame(frame, FEATURES)
    return kind(data, frame.label, sample_weight=frame.weight)


def verdicts(count=None):
    """Yield "right", "undecided" or "false" for each shuffle, problem and number of partitions."""
    cases = product((3, 7), KINDS, SHUFFLES.values())
    for seed, (partitions, kind, shuffled) in enumerate(islice(cases, count)):
        rows = table(3000 + 100 * seed, seed, overlapping=kind is not svmqp.HardMargin or seed % 2)
        in_memory = problem(kind, rows)
        truth = svmqp.solve(in_memory)
        with warnings.catch_warnings(action="ignore", category=svmqp.ConvergenceWarning):
            found = svmqp.solve(problem(kind, shuffled(dd.from_pandas(rows, partitions))))
        if found.status == "inaccurate":
            yield "undecided"
        elif "infeasible" in (found.status, truth.status):
            yield "right" if found.status == truth.status else "false"
        else:
            objectives = [found.objective, in_memory.objective(found.w, found.b)]
            yield "right" if np.allclose(objectives, truth.objective, TOLERANCE, 0) else "false"


if __name__ == "__main__":
    print(dict(Counter(verdicts())))
