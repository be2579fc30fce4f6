"""Each problem against a simpler one that bounds its cost, and wide text against LIBLINEAR.

python -m problems.benchmarks.floors [floors] [text_against_liblinear]
"""

from functools import partial

import numpy as np

from problems.benchmarks.measuring import (
    best_of,
    built_and_proved,
    duration,
    heading,
    in_turns,
    once,
    proved,
    row,
    run_parts,
)
from problems.benchmarks.workloads import error_bars, tall, text
from svmqp import ChanceConstrained, ExpectedHinge, Gaussians, SoftMargin


def solving(build):
    """A timer of `solve` alone, on a newly built problem."""
    return lambda: once(proved, build())


def building_and_solving(build):
    return partial(once, built_and_proved, build)


def reading(*arrays):
    """A read is one product of each array with a vector."""
    tables = [array.reshape(len(array), -1) for array in arrays]
    return lambda: best_of(3, lambda: [table @ np.ones(table.shape[1]) for table in tables])[0]


def _text_with_errors():
    X, y = text(50_000, 100_000)
    noisy = Gaussians(X, std=0.3 * X)
    return solving(partial(ExpectedHinge, noisy, y)), solving(partial(SoftMargin, X, y))


def _full_covariances():
    X, y = tall(100_000, 20)
    factors = np.random.default_rng(1).standard_normal((100_000, 20, 20)) * error_bars(X)[..., None]
    cov = factors @ factors.mT / 20
    return building_and_solving(lambda: ExpectedHinge(Gaussians(X, cov=cov), y)), reading(cov)


def _chance_constraint():
    X, y = tall(100_000, 20)
    noisy = Gaussians(X, std=error_bars(X))
    return solving(partial(ChanceConstrained, noisy, y)), solving(partial(ExpectedHinge, noisy, y))


def _many_rows():
    X, y = tall(1_000_000, 50)
    V = error_bars(X) ** 2
    return solving(partial(ExpectedHinge, Gaussians(X, var=V, copy=False), y)), reading(X, V)


def floors():
    heading("Work", "Time", "Floor", "Its time", "Times the floor")
    for work, floor, timers in [
        ("Expected hinge, `text(50_000, 100_000)`, 30% errors", "soft margin", _text_with_errors),
        ("Full covariances, 100,000 x 20, building included", "one read", _full_covariances),
        ("Chance constraint, 100,000 x 20", "expected hinge", _chance_constraint),
        ("Expected hinge, 1,000,000 x 50", "one read", _many_rows),
    ]:
        ours, least = in_turns(*timers())
        row(work, duration(ours), floor, duration(least), f"{ours / least:.1f}")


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
        ours = min(building_and_solving(build)() for _ in range(3))
        row(
            name, duration(ours), f"`{options} -m 2`", duration(seconds),
            f"{max(excess, 0):.0e}", f"{seconds / ours:.2g}",
        )  # fmt: skip


if __name__ == "__main__":
    run_parts(floors, text_against_liblinear)
