"""Wide sparse text, against multi-core LIBLINEAR.

python -m problems.benchmarks.text
"""

from functools import partial

import numpy as np

from problems.benchmarks.measuring import (
    best_of,
    built_and_proved,
    duration,
    heading,
    once,
    proved,
    row,
    run_parts,
)
from problems.benchmarks.workloads import text
from svmqp import SoftMargin


def text_against_liblinear():
    """LIBLINEAR's rows are converted beforehand, and our building is timed.

    It fits no intercept, so its excess is measured against our optimum without one.
    """
    from liblinear.liblinearutil import problem, train

    X, y = text(200_000, 500_000)
    theirs = problem(y, X)

    def fitted(options):
        model = train(theirs, f"{options} -m 2 -q")
        return np.ctypeslib.as_array(model.w, (X.shape[1],)) * model.get_labels()[0]

    heading(
        "`text(200_000, 500_000)`", "Ours", "LIBLINEAR", "Its time", "Its excess", "Times faster"
    )
    for name, keywords, ladder in [
        ("Hinge", {}, ["-s 3"]),
        (
            "Squared hinge with L1",
            {"loss": "squared_hinge", "penalty": "l1"},
            [f"-s 5 -e {tolerance}" for tolerance in (1e-3, 1e-4, 1e-5)],
        ),
    ]:
        build = partial(SoftMargin, X, y, **keywords)
        optimum = proved(build(fit_intercept=False))
        for options in ladder:
            seconds, w = best_of(3, fitted, options)
            excess = optimum.problem.objective(w) / optimum.objective - 1
            if excess <= 1e-6:
                break
        ours = min(once(built_and_proved, build) for _ in range(3))
        row(
            name, duration(ours), f"`{options} -m 2`", duration(seconds),
            f"{max(excess, 0):.0e}", f"{seconds / ours:.2g}",
        )  # fmt: skip


if __name__ == "__main__":
    run_parts(text_against_liblinear)
